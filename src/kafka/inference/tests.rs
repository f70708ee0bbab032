use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;
use crate::json::{Document, Scanner};
use crate::testing::properties::one_pass::fields_of;
use crate::value::{OnePass, RecordText};

fn inferred(pinned: &[&str], rows: impl IntoIterator<Item = String>) -> Inferred {
    let pinned = pinned.iter().map(ToString::to_string).collect();
    let mut inferred = Inferred::new(false, pinned, std::iter::empty());
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| Document::parse(row).unwrap())
        .collect();
    for row in &rows {
        if !inferred.fits(row.root()) {
            inferred.widen(row.root());
        }
    }
    assert!(rows.iter().all(|row| inferred.fits(row.root())));
    inferred
}

fn type_of(pinned: &[&str], values: &[&str]) -> Value {
    let rows = values.iter().map(|value| format!(r#"{{"v":{value}}}"#));
    inferred(pinned, rows)
        .properties()
        .get("v")
        .cloned()
        .unwrap_or_default()
}

#[test]
fn a_type_widens_only_where_nothing_is_lost() {
    let [long, double, text] = ["integer", "number", "string"].map(|name| json!({"type": name}));
    for (values, expected) in [
        (&["null"][..], json!({"type": "null"})),
        (&["null", "1", "9007199254740993"], long),
        (&["1", "1.5", "9007199254740992", "\"NaN\""], double.clone()),
        (&["\"Infinity\"", "2"], double),
        (&["\"NaN\"", "\"a\""], text.clone()),
        (&["9007199254740993", "1.5"], json!(true)),
        (&["9223372036854775807", "1.5"], json!(true)),
        (&["9223372036854775808"], json!(true)),
        (&["1.5", "1e999"], json!(true)),
        (&["1", "\"1\""], json!(true)),
        (&["true", "0"], json!(true)),
        (&["{\"a\":1}", "[]"], json!(true)),
        (&["[]"], json!({"type": "array", "items": text})),
        (
            &["[]", "[1,\"a\"]"],
            json!({"type": "array", "items": true}),
        ),
    ] {
        assert_eq!(type_of(&[], values), expected, "{values:?}");
        let reversed: Vec<&str> = values.iter().rev().copied().collect();
        assert_eq!(type_of(&[], &reversed), expected, "{reversed:?}");
    }
}

#[test]
fn an_odd_value_does_not_undo_a_pinned_object() {
    let expected = json!({"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "boolean"}}});
    assert_eq!(
        type_of(
            &["v.a"],
            &["7", r#"{"a":1,"b":true}"#, "\"x\"", r#"{"a":"2"}"#]
        ),
        expected
    );
}

#[test]
fn an_empty_list_does_not_keep_a_pinned_object_from_its_type() {
    let expected = json!({"type": "object", "properties": {"a": {"type": "integer"}}});
    assert_eq!(type_of(&["v.a"], &["[]", r#"{"a":1}"#, "[]"]), expected);
}

#[test]
fn a_pinned_key_with_a_dot_leaves_the_field_of_its_first_part_alone() {
    for rows in [
        &[r#"{"v":"api","v.a":"x"}"#][..],
        &[r#"{"v.a":"x"}"#, r#"{"v":"api"}"#],
        &[r#"{"v":null}"#, r#"{"v.a":"x"}"#, r#"{"v":"api"}"#],
    ] {
        let inferred = inferred(&["v.a"], rows.iter().map(ToString::to_string));
        assert_eq!(inferred.properties()["v"], json!({"type": "string"}));
    }
}

#[test]
fn keys_that_never_stop_growing_are_bounded_and_a_wide_object_is_not() {
    let nested = inferred(
        &[],
        (0..500).map(|n| format!(r#"{{"id":1,"by_user":{{"u{n}":1}}}}"#)),
    );
    assert_eq!(
        (&nested.properties()["by_user"], nested.limits.fields),
        (&json!(true), 2)
    );
    let top = inferred(&[], (0..1500).map(|n| format!(r#"{{"id":1,"u{n}":1}}"#)));
    assert!(top.is_full() && top.properties().len() == MAX_TOP_KEYS);
    let wide: Map<String, Value> = (0..1500).map(|n| (format!("c{n}"), json!(1))).collect();
    let wide = inferred(&[], [json!({"v": wide}).to_string()]);
    assert_eq!(
        wide.properties()["v"]["properties"]
            .as_object()
            .unwrap()
            .len(),
        1500
    );
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn every_row_that_was_seen_fits(rows in prop::collection::vec(any_value(), 1..8), pin in "v|v\\.a|w") {
        let inferred = inferred(&[&pin], rows.iter().map(|row| json!({"v": row}).to_string()));
        prop_assert_eq!(inferred.limits.fields, Shape::Object(inferred.root).field_count());
    }
}

#[test]
fn a_row_that_a_settled_schema_reads_in_one_pass_fits_it() {
    let mut runner = TestRunner::deterministic();
    let mut row = || json!({"v": any_value().new_tree(&mut runner).unwrap().current()}).to_string();
    let (others, mut read): (Vec<_>, _) = ((0..300).map(|_| row()).collect(), 0);
    for _ in 0..300 {
        let inferred = inferred(&[], [row()]);
        if !inferred.is_settled() {
            continue;
        }
        let schema = Document::of(&json!({"properties": inferred.properties()}));
        let fields = fields_of(schema.root()).unwrap();
        for other in &others {
            let text = RecordText {
                onward: &format!("{other:80}"),
                length: other.len(),
                emitted_at: 0,
                converts: false,
            };
            if OnePass::default()
                .read(&fields, text, &mut Scanner::default())
                .is_some()
            {
                read += 1;
                let document = Document::parse(other.clone()).unwrap();
                assert!(
                    inferred.fits(document.root()),
                    "{other} in {}",
                    schema.root().raw()
                );
            }
        }
    }
    assert!(read > 1000, "only {read} rows were read");
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaves = [
        Value::Null,
        json!(true),
        json!(1),
        json!(i64::MAX),
        json!(u64::MAX),
        json!(0.5),
        json!("NaN"),
        json!("a"),
    ];
    prop::sample::select(leaves.to_vec()).prop_recursive(4, 16, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("[ab]", inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}
