//! `oneOf`, `anyOf` and lists of types.

use super::*;
use crate::connect::Value;

fn branch(schema: &Node, body: &str) -> usize {
    match read(schema, body).unwrap().value {
        Value::Branch(place, _) => place,
        other => panic!("{other:?} is no branch"),
    }
}

#[test]
fn only_alternatives_that_differ_make_a_union() {
    let either = json!([{"required": ["a"]}, {"required": ["b"]}]);
    for (schema, expected) in [
        (
            json!({"anyOf": [{"type": "null"}, {"type": "string"}]}),
            "string",
        ),
        (
            json!({"oneOf": [{"const": "a"}, {"const": "b"}, false]}),
            "string",
        ),
        (
            json!({"properties": {"a": {"type": "string"}}, "oneOf": either}),
            "{a: string}",
        ),
        (json!({"oneOf": [{"type": "string"}, {}]}), "any"),
        (
            json!({"oneOf": [{"type": ["string", "null", "integer"]}, {"const": 1}]}),
            "(string: string | int64: int64)",
        ),
    ] {
        assert_eq!(columns(&schema), expected, "{schema}");
    }
}

#[test]
fn confluents_branches_are_numbered() {
    let schema = json!({"oneOf": [{"type": "null"}, {"type": "string"}, {"type": "boolean"}]});
    assert_eq!(
        outline(&read_as(Dialect::Confluent, &schema, "true").unwrap().schema),
        "(io.confluent.connect.json.OneOf.field.0: string | \
         io.confluent.connect.json.OneOf.field.1: boolean)"
    );
}

#[test]
fn confluents_branches_keep_their_numbers_after_two_of_one_type() {
    let schema = json!({"oneOf": [
        {"type": "string", "format": "date"}, {"type": "string"}, {"type": "integer"},
    ]});
    let value = read_as(Dialect::Confluent, &schema, "7").unwrap().value;
    assert!(matches!(value, Value::Branch(2, _)), "{value:?}");
}

#[test]
fn a_number_goes_to_a_float_only_if_that_keeps_its_digits() {
    let real = |width| json!({"type": "number", "connect.type": width});
    let schema = json!({"oneOf": [real("float32"), real("float64")]});
    let bodies = ["0.1", "0.1234567890123", "16777217", "NaN"];
    assert_eq!(bodies.map(|body| branch(&schema, body)), [0, 1, 1, 0]);
}

#[test]
fn a_scalar_goes_to_the_branch_that_keeps_it_exactly() {
    let schema = json!({"oneOf": [
        {"type": "number"}, {"type": "integer"}, {"type": "string", "format": "date"},
        {"type": "string"},
    ]});
    let bodies = [
        "1.5",
        "9007199254740993",
        r#""2024-03-05""#,
        r#""soon""#,
        r#""NaN""#,
    ];
    assert_eq!(bodies.map(|body| branch(&schema, body)), [0, 1, 2, 3, 3]);
    assert_eq!(
        read(&schema, "[]").unwrap_err(),
        "it fits no branch of its union"
    );
}

#[test]
fn an_object_goes_to_the_branch_that_really_fits() {
    let schema = json!({"properties": {"id": {"type": "integer"}}, "oneOf": [
        {"title": "Cat", "properties": {"kind": {"const": "cat"}}},
        {"title": "Dog", "properties": {"kind": {"enum": ["dog", "pup"]}}},
        {"required": ["size"], "properties": {"size": {"type": "integer"}, "a": {}}},
        {"properties": {"size": {"type": "string"}, "a": {}}},
        {"properties": {"inner": {"properties": {"a": {}}}}},
        {"properties": {"inner": {"properties": {"b": {}}}}},
    ]});
    assert!(columns(&schema).starts_with("(Cat: {id: int64, kind: string} | Dog: "));
    for (body, place) in [
        (r#"{"id": 1, "kind": "cat"}"#, 0),
        (r#"{"kind": "pup", "new": 1}"#, 1),
        (r#"{"size": 1}"#, 2),
        (r#"{"size": "s"}"#, 3),
        (r#"{"a": 1}"#, 3),
        (r#"{"inner": {"b": 1}}"#, 5),
    ] {
        assert_eq!(branch(&schema, body), place, "{body}");
    }
}

#[test]
fn choices_that_multiply_become_untyped() {
    on_small_stack(|| {
        let choice = json!({"oneOf": [{"minimum": 1}, {"maximum": 0}]});
        for count in [40, 5000] {
            assert_eq!(
                columns(&json!({"type": "integer", "allOf": vec![&choice; count]})),
                "any"
            );
        }
    });
}

#[test]
fn the_search_for_branches_is_limited() {
    let branches: Vec<_> = (0..3000).map(|number| json!({"const": number})).collect();
    let mut branches = json!(branches);
    branches[0] = json!({"type": "string"});
    let body = json!(vec![-1; 3000]).to_string();
    let error = read(&json!({"items": {"oneOf": branches}}), &body).unwrap_err();
    assert!(error.contains("too many values"), "{error}");
}
