//! Imports, names and message indexes.

use std::sync::Arc;

use super::*;
use crate::testing::decoding::{decode, outline};

#[test]
fn indexes_skip_map_entries_and_each_type_has_one_schema() {
    let source = SchemaSource {
        version: Some(3),
        ..source(SAMPLE)
    };
    let decoder = ProtobufDecoder::new(&source, Dialect::Own, ProtobufOptions::default()).unwrap();
    let schema = |indexes: &[u8]| decode(&decoder, indexes).map(|decoded| decoded.schema);
    let nested = schema(&[4, 6, 0]).unwrap();
    assert_eq!(
        (nested.name.as_deref(), nested.version),
        (Some("sample.A.Data"), Some(3))
    );
    assert!(Arc::ptr_eq(
        &schema(&[0]).unwrap(),
        &schema(&[2, 0]).unwrap()
    ));
    for indexes in [
        &[][..],
        &[1],
        &[2],
        &[2, 12],
        &[2, 1],
        &[4, 6, 2],
        &[0xfe, 0x7f, 0],
    ] {
        assert!(
            schema(indexes)
                .unwrap_err()
                .starts_with("its message indexes")
        );
    }
}

#[test]
fn a_reference_is_found_by_name_and_wins_over_a_bundled_file() {
    let mut source = source(
        r#"syntax = "proto3"; import "shop/item.proto"; import "google/type/date.proto";
           message Order { shop.Item item = 1; google.type.Date day = 2; }"#,
    );
    assert!(refusal(&source).contains("shop/item.proto"));
    let references = [
        (
            "shop/item.proto",
            "package shop; message Item { optional uint32 id = 1; }",
        ),
        (
            "google/type/date.proto",
            "package google.type; message Date { optional string d = 1; }",
        ),
    ];
    source.references = references
        .map(|(name, text)| (name.into(), text.into()))
        .into();
    let decoder = ProtobufDecoder::new(&source, Dialect::Own, ProtobufOptions::default()).unwrap();
    let schema = decode(&decoder, &[0]).unwrap().schema;
    assert_eq!(outline(&schema), "{item: {id: int64}, day: {d: string}}");
}

#[test]
fn a_map_entry_that_is_spelt_out_is_a_map_and_has_an_index() {
    let text = "syntax = 'proto3'; message M { repeated Entry map = 1; repeated Odd odd = 2;
        message Entry { option map_entry = true; string key = 1; int32 value = 2; }
        message Odd { option map_entry = true; } }";
    let decoder = decoder(text, Dialect::Own);
    let outer = decode(&decoder, &[0, 0x0a, 0, 0x0a, 2, 0x10, 1, 0x12, 0]).unwrap();
    assert_eq!(outer.json, r#"{"map":{"":1},"odd":[{}]}"#);
    let nested = decode(&decoder, &[4, 0, 2]).unwrap().schema;
    assert_eq!(nested.name.as_deref(), Some("M.Odd"));
}

#[test]
fn the_file_system_is_not_read() {
    let error = refusal(&source(r#"import "src/connect/protobuf/sample.proto";"#));
    assert!(error.contains("not found"), "{error}");
}

#[test]
fn every_bundled_file_compiles() {
    let names = "CalendarPeriod Color Date DateTime DayOfWeek Decimal Expr Fraction Interval \
        LatLng LocalizedText Money Month PhoneNumber PostalAddress Quaternion TimeOfDay";
    for name in names.split(' ') {
        let file = match name {
            "CalendarPeriod" => "calendar_period".to_owned(),
            "LocalizedText" => "localized_text".to_owned(),
            "PhoneNumber" => "phone_number".to_owned(),
            "PostalAddress" => "postal_address".to_owned(),
            _ => name.to_lowercase(),
        };
        let text = format!(
            "import 'google/type/{file}.proto'; message M {{ optional google.type.{name} f = 1; }}"
        );
        let decoded = decode(&decoder(&text, Dialect::Own), &[0]).unwrap();
        assert_eq!(decoded.json, r#"{"f":null}"#);
    }
}

#[test]
fn options_need_no_import() {
    let text = r#"syntax = "proto3"; package io.shop; import "confluent/type/decimal.proto";
        option (some.file_option) = true;
        message M { option (other) = { a: 1 };
          confluent.type.Decimal d = 1 [(rules).min = 1,
            (confluent.field_meta).params = { key: 'scale' value: '4' }]; }
        enum E { option (other) = 1; X = 0 [(label) = "x"]; }"#;
    let decoded = decode(&decoder(text, Dialect::Own), &[0]).unwrap();
    assert_eq!(
        decoded.column("d"),
        "bytes Decimal { precision: None, scale: 4 }"
    );
}

#[test]
fn a_oneof_gives_way_to_a_field_of_its_name() {
    let text = "syntax = 'proto3'; message M { bool o_0 = 1; oneof o { bool a = 2; } }";
    let decoded = decode(&decoder(text, Dialect::Own), &[0]).unwrap();
    assert_eq!(decoded.json, r#"{"o_0_":null,"o_0":false}"#);
}

#[test]
fn a_syntax_error_has_its_line() {
    let error = refusal(&source("syntax = 'proto3';\nmessage M { int32 = 1; }"));
    assert!(
        error.starts_with("it is not valid Protobuf: (schema):2:"),
        "{error}"
    );
}
