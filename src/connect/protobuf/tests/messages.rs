//! The values that messages become.

use serde_json::json;

use super::*;
use crate::connect::{Logical, Outcome, Value};
use crate::testing::decoding::{Decoded, decode, outline};
use crate::value::Finding;

fn read(dialect: Dialect, indexes: &[u8], fields: &str) -> Outcome<Decoded> {
    decode(&decoder(SAMPLE, dialect), &body(indexes, fields))
}

#[test]
fn namesakes_an_empty_member_a_struct_and_recursion_all_get_columns() {
    let fields = r#"first { id: 1 } second { name: "b" } ping {}
        details { fields { key: "k" value { list_value { values: [
            { number_value: 1 }, { number_value: 0.5 }, { null_value: NULL_VALUE }, {},
            { bool_value: false }, { struct_value {} }, { string_value: "s" }] } } } }
        parent { known { at { seconds: 1 } count { value: 7 } } }"#;
    for dialect in [Dialect::Own, Dialect::Confluent] {
        let event = read(dialect, EVENT, fields).unwrap();
        assert_eq!(event.column("first"), "{id: int32, codes: [int32]}");
        assert_eq!(event.column("second"), "{name: string, is_new: boolean}");
        assert_eq!(
            [event.column("details"), event.column("parent")],
            ["any", "any"]
        );
        assert!(
            event
                .json
                .starts_with(r#"{"action_0":{"ping":{},"text":null,"known":null},"#)
        );
        assert!(
            event
                .json
                .contains(r#""details":{"k":[1,0.5,null,null,false,{},"s"]}"#)
        );
        let known = &event.tree()["parent"]["action_0"]["known"];
        assert_eq!(
            (&known["at"], &known["count"]),
            (&json!("1970-01-01T00:00:01Z"), &json!(7))
        );
    }
}

#[test]
fn well_known_types_have_each_dialects_columns() {
    let fields = r#"at { seconds: -1 nanos: 123456000 } day { year: 2024 month: 3 day: 5 }
        time { hours: 10 minutes: 20 seconds: 30 nanos: 1 } price { value: "\x0f" scale: 1 }
        amount { value: "\xff" scale: 3 } note {} count { value: 5 } tiny: -128"#;
    let own = read(Dialect::Own, KNOWN, fields).unwrap();
    assert_eq!(
        own.json,
        concat!(
            r#"{"at":"1969-12-31T23:59:59.123456Z","day":"2024-03-05","time":"10:20:30","#,
            r#""price":1.50,"amount":-0.001,"note":"","count":5,"tiny":-128,"values":[],"#,
            r#""more":{}}"#
        )
    );
    assert_eq!(own.notes, [(Finding::Rounded, "time".to_owned())]);
    assert_eq!(own.column("time"), "int64 Time(Micros)");
    assert_eq!(
        own.column("count"),
        "bytes Decimal { precision: Some(20), scale: 0 }"
    );
    assert_eq!(
        [own.column("tiny"), own.column("more")],
        ["int8", "<string, any>"]
    );

    let theirs = read(Dialect::Confluent, KNOWN, fields).unwrap();
    let natives = theirs
        .schema
        .fields()
        .iter()
        .filter_map(|one| one.schema.native_logical());
    let price = Logical::Decimal {
        precision: Some(9),
        scale: 2,
    };
    assert!(natives.eq([Logical::TIMESTAMP, Logical::Date, Logical::TIME, price]));
    assert_eq!(theirs.value.get("at"), Some(&Value::Int(-877)));
    assert_eq!(theirs.notes.len(), 2);
    assert_eq!(theirs.column("count"), "int64");
    assert_eq!(theirs.column("more"), "[{key: string, value: any}]");
}

#[test]
fn a_value_that_its_column_cannot_hold_is_an_error() {
    for (fields, error) in [
        (
            "count { value: 9223372036854775808 }",
            "count.value is too large",
        ),
        ("at { nanos: -1 }", "at is a timestamp that is out of range"),
        ("at { seconds: 9223372036854775807 }", "at is a timestamp"),
        ("day { month: 3 day: 5 }", "day is not a whole, valid date"),
        ("day { year: 2023 month: 2 day: 29 }", "day is not a whole"),
        ("time { hours: 24 nanos: 1 }", "time is not a valid time"),
        (
            r#"price { value: "\x01" scale: 3 }"#,
            "price is a decimal that does not fit",
        ),
        (
            r#"price { value: "\x01" scale: -2147483648 }"#,
            "price is a decimal",
        ),
        ("tiny: 128", "tiny does not fit an int8"),
    ] {
        let found = read(Dialect::Confluent, KNOWN, fields).unwrap_err();
        assert!(found.starts_with(&format!("its field {error}")), "{found}");
    }
}

#[test]
fn absent_fields_are_zero_or_null_and_no_number_is_lost() {
    let plain = read(
        Dialect::Own,
        PLAIN,
        "long_unsigned: 18446744073709551615 sizes: [1, 7]",
    );
    let tree = plain.unwrap().tree();
    let found = [
        "int",
        "text",
        "size",
        "maybe",
        "choice_0",
        "long_unsigned",
        "sizes",
    ];
    assert_eq!(
        json!(found.map(|name| &tree[name])),
        json!([0, "", "SMALL", null, null, u64::MAX, ["LARGE", "7"]])
    );
}

#[test]
fn unknown_fields_are_noted_by_number() {
    // Field 9 inside `first`, and then a group that is field 15.
    let body = [0, 0x0a, 2, 0x48, 1, 0x7b, 0x08, 1, 0x7c];
    let notes = decode(&decoder(SAMPLE, Dialect::Own), &body).unwrap().notes;
    assert_eq!(
        notes,
        ["15", "first.9"].map(|name| (Finding::NotInSchema, name.to_owned()))
    );
}

#[test]
fn proto2_has_groups_and_an_absent_field_is_null_whatever_its_default() {
    let text = r#"message Old {
        optional int32 a_b = 1 [default = -7]; optional string aB = 2; required bool must = 3;
        repeated group Item = 4 { optional Level level = 5 [default = HIGH]; }
        map<int32, Level> levels = 6; optional uint64 most = 7 [default = 18446744073709551615];
        enum Level { option allow_alias = true; LOW = 1; HIGH = 2; LEAST = 1; }
        extensions 100 to 200; }"#;
    let body = [0, 0x23, 0x28, 1, 0x24, 0x23, 0x24, 0x32, 0];
    assert_eq!(
        decode(&decoder(text, Dialect::Own), &body).unwrap().json,
        concat!(
            r#"{"a_b":null,"aB":null,"must":null,"item":[{"level":"LOW"},{"level":null}],"#,
            r#""levels":[{"key":0,"value":"LOW"}],"most":null}"#
        )
    );
}

#[test]
fn the_converters_options_change_columns() {
    let text = r#"syntax = "proto3"; import "google/protobuf/wrappers.proto"; enum E { X = 0; }
        message M { E e = 1; oneof o { bool a = 2; bool b = 3; }
          google.protobuf.BoolValue w = 4; }"#;
    let columns = |change: fn(&mut ProtobufOptions)| {
        let mut options = ProtobufOptions::default();
        change(&mut options);
        let decoder = ProtobufDecoder::new(&source(text), Dialect::Confluent, options).unwrap();
        outline(&decode(&decoder, &[0, 0x18, 1, 0x22, 0]).unwrap().schema)
    };
    assert_eq!(
        columns(|_| {}),
        "{o_0: {a: boolean, b: boolean}, e: string, w: boolean}"
    );
    assert_eq!(
        columns(|options| options.flatten_unions = true),
        "{e: string, a: boolean, b: boolean, w: boolean}"
    );
    assert!(columns(|options| options.generate_index_for_unions = false).starts_with("{o: "));
    assert!(columns(|options| options.int_for_enums = true).contains("e: int32"));
    let wrapped = columns(|options| options.wrapper_for_raw_primitives = false);
    assert!(wrapped.ends_with("w: {value: boolean}}"));
}
