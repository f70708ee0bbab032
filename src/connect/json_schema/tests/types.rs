//! The columns that keywords give, and the values that they take.

use super::*;
use crate::connect::{Logical, Value};
use crate::value::Finding;

fn order() -> Node {
    json!({"title": "Order", "type": "object", "required": ["id"], "properties": {
        "id": {"type": "integer", "minimum": 5},
        "tags": {"type": "array", "items": {"type": "string"}},
        "rates": {"additionalProperties": {"type": "number"}},
        "extra": {},
    }})
}

#[test]
fn keywords_give_columns() {
    for (schema, expected) in [
        (json!(true), "any"),
        (json!({"type": "null"}), "any"),
        (json!({"type": "object"}), "any"),
        (
            json!({"type": "object", "additionalProperties": false}),
            "{}",
        ),
        (
            json!({"patternProperties": {"a": {}}, "additionalProperties": false}),
            "any",
        ),
        (json!({"type": ["null", "boolean"]}), "boolean"),
        (json!({"enum": ["a", null]}), "string"),
        (json!({"enum": [1, 2.5]}), "double"),
        (json!({"const": 1}), "int64"),
        (json!({"type": "array"}), "[any]"),
        (json!({"items": [{"type": "string"}]}), "[any]"),
        (
            json!({"prefixItems": [{}], "items": {"type": "string"}}),
            "[any]",
        ),
        (
            json!({"allOf": [{"type": "number"}, {"type": ["integer", "string"]}]}),
            "int64",
        ),
        (json!({"type": "integer", "connect.type": "int8"}), "int8"),
        (
            json!({"type": "number", "connect.type": "float32"}),
            "float",
        ),
        (json!({"type": "string", "connect.type": "bytes"}), "bytes"),
        (json!({"type": "string", "format": "uuid"}), "string"),
        (
            order(),
            "{id: int64, tags: [string], rates: <string, double>, extra: any}",
        ),
    ] {
        assert_eq!(columns(&schema), expected, "{schema}");
    }
}

#[test]
fn fields_come_in_the_schemas_order_and_undeclared_ones_are_noted() {
    let body = "\u{feff} {\"extra\": [1e400], \"new\": 1, \"id\": 9, \"id\": 1.0,
        \"rates\": {\"a\": 1, \"a\": NaN}}\n";
    let source = SchemaSource {
        version: Some(2),
        ..source(&order().to_string())
    };
    let decoder = JsonSchemaDecoder::new(&source, Dialect::Own).unwrap();
    let order = decode(&decoder, body.as_bytes()).unwrap();
    assert_eq!(
        order.json,
        r#"{"id":1,"tags":null,"rates":{"a":"NaN"},"extra":[1e400]}"#
    );
    assert_eq!(order.notes, [(Finding::NotInSchema, "new".to_owned())]);
    assert_eq!(
        (order.schema.name.as_deref(), order.schema.version),
        (Some("Order"), Some(2))
    );
    assert_eq!(decode(&decoder, b" null ").unwrap().value, Value::Null);
}

#[test]
fn an_error_names_the_field_and_quotes_no_value() {
    for (body, error) in [
        (r#"{"id": "7"}"#, "its field id does not fit the type int64"),
        (r#"{"id": 1.5}"#, "its field id does not fit the type int64"),
        (
            r#"{"id": 9223372036854775808}"#,
            "its field id does not fit the type int64",
        ),
        (
            r#"{"tags": ["a", 1]}"#,
            "its field tags.[1] does not fit the type string",
        ),
        (
            r#"{"rates": {"k": 1e999}}"#,
            "its field rates.[0] does not fit the type double",
        ),
        ("[]", "it does not fit the type object"),
    ] {
        assert_eq!(read(&order(), body).unwrap_err(), error);
    }
}

#[test]
fn a_cut_or_deep_message_is_an_error() {
    on_small_stack(|| {
        let decoder = JsonSchemaDecoder::new(&source(&order().to_string()), Dialect::Own).unwrap();
        let body = r#"{"id": 12, "tags": ["é\n"], "extra": {"a": [true]}}"#.as_bytes();
        for length in 0..body.len() {
            assert!(
                decode(&decoder, &body[..length])
                    .unwrap_err()
                    .starts_with("it is not valid")
            );
        }
        let nested = |depth| format!("{}1{}", r#"{"extra":"#.repeat(depth), "}".repeat(depth));
        assert!(decode(&decoder, nested(200).as_bytes()).is_ok());
        let error = decode(&decoder, nested(50_000).as_bytes()).unwrap_err();
        assert_eq!(error, "it nests over 200 levels");
    });
}

#[test]
fn only_our_dialect_reads_formats() {
    let schema = json!({"properties": {
        "at": {"type": "string", "format": "date-time"}, "on": {"type": "string", "format": "date"},
    }});
    let own = read(
        &schema,
        r#"{"at": "2024-03-05T10:00:00+02:00", "on": "2024-03-05"}"#,
    );
    assert_eq!(
        own.unwrap().json,
        r#"{"at":"2024-03-05T08:00:00Z","on":"2024-03-05"}"#
    );
    for body in [r#"{"at": "soon"}"#, r#"{"on": "2024-03-05T10:00:00Z"}"#] {
        assert!(
            read(&schema, body)
                .unwrap_err()
                .contains("does not fit the type date")
        );
        let theirs = read_as(Dialect::Confluent, &schema, body).unwrap();
        assert_eq!(outline(&theirs.schema), "{at: string, on: string}");
    }
}

#[test]
fn connects_own_keywords_give_its_types_and_its_order() {
    let schema = json!({"type": "object", "properties": {
        "by_id": {"connect.index": 2, "type": "array", "connect.type": "map", "items": {
            "properties": {"value": {"type": "string"}, "key": {"type": "integer"}}}},
        "day": {"connect.index": 1, "oneOf": [{"type": "null"},
            {"type": "integer", "title": "org.apache.kafka.connect.data.Date"}]},
        "price": {"connect.index": 0, "type": "number", "connect.type": "bytes",
            "title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "2"}},
    }});
    for price in ["12.34", r#""BNI=""#] {
        let body = format!(r#"{{"day":19787,"price":{price},"by_id":[{{"key":1,"value":"a"}}]}}"#);
        let row = read_as(Dialect::Confluent, &schema, &body).unwrap();
        assert_eq!(
            row.json,
            r#"{"price":12.34,"day":"2024-03-05","by_id":[{"key":1,"value":"a"}]}"#
        );
        assert_eq!(
            row.schema.fields()[1].schema.native_logical(),
            Some(Logical::Date)
        );
        assert_eq!(row.column("by_id"), "<int64, string>");
    }
    assert!(
        read(&schema, r#"{"price": 0.001}"#)
            .unwrap_err()
            .ends_with("decimal with scale 2")
    );
    assert!(
        read(&schema, r#"{"by_id": [{}]}"#)
            .unwrap_err()
            .ends_with("with no key")
    );
}

#[test]
fn a_schemas_own_version_counts() {
    let schema = json!({"type": "string", "connect.version": 7});
    assert_eq!(read(&schema, "null").unwrap().schema.version, Some(7));
}
