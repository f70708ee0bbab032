use apache_avro::Schema as AvroSchema;
use serde_json::json;

use super::*;
use crate::connect::{Decoder, Dialect, JsonStyle, JsonWriter, Notes, SchemaSource};
use crate::json::Scanner;
use crate::value::{Path, wire};

fn decoder(schema: serde_json::Value, references: &[serde_json::Value]) -> AvroDecoder {
    let references = references
        .iter()
        .map(|schema| (String::new(), schema.to_string()));
    let source = SchemaSource {
        text: schema.to_string(),
        references: references.collect(),
        version: None,
    };
    AvroDecoder::new(&source).unwrap()
}

fn record(fields: serde_json::Value) -> serde_json::Value {
    json!({"type": "record", "name": "R", "namespace": "shop", "fields": fields})
}

/// Also checks that the value is encoded as it came.
fn as_json(decoder: &AvroDecoder, body: &[u8]) -> Result<String, String> {
    let (mut scanner, mut notes, mut out, mut again) =
        (Scanner::default(), Notes::default(), Vec::new(), Vec::new());
    let data = decoder.decode(body, &mut scanner, &mut notes)?;
    decoder
        .writer
        .encode(
            &data.value,
            crate::connect::Dialect::Own,
            &mut Notes::default(),
            &mut again,
        )
        .unwrap();
    assert_eq!(again, body);
    let mut writer = JsonWriter {
        style: JsonStyle::default(),
        notes: &mut notes,
        out: &mut out,
    };
    writer.push(data.schema.as_deref(), &data.value, &Path::Root)?;
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn a_recursive_type_keeps_its_logical_types() {
    let day = json!({"type": "int", "logicalType": "date"});
    let list = decoder(
        record(json!([{"name": "day", "type": day}, {"name": "next", "type": ["R", "null"]}])),
        &[],
    );
    assert_eq!(
        as_json(&list, &[2, 0, 4, 2]).unwrap(),
        r#"{"day":"1970-01-02","next":{"day":"1970-01-03","next":null}}"#
    );
    assert_eq!(
        as_json(&list, &[0; 100_000]).unwrap_err(),
        "it nests over 200 levels"
    );
}

#[test]
fn a_reference_is_defined_at_its_first_use() {
    let size = json!({"type": "enum", "name": "Size", "namespace": "other", "symbols": ["S", "L"], "doc": "Sizes"});
    let fields = json!([{"name": "a", "type": "other.Size", "default": "S"}, {"name": "b", "type": ["null", "other.Size"]}]);
    let order = decoder(record(fields), std::slice::from_ref(&size));
    assert_eq!(as_json(&order, &[2, 2, 0]).unwrap(), r#"{"a":"L","b":"S"}"#);
    let text: serde_json::Value = order.writer.to_text(Dialect::Own).unwrap().parse().unwrap();
    assert_eq!(
        text,
        record(
            json!([{"name": "a", "type": size, "default": "S"}, {"name": "b", "type": ["null", "other.Size"]}])
        )
    );
    AvroSchema::parse(text).unwrap();
}

#[test]
fn claims_of_gigabytes_and_other_damage_are_errors() {
    let mut huge = Vec::new();
    wire::push_long(1 << 40, &mut huge);
    for (kind, body, error) in [
        (json!("string"), &huge[..], "its field f is cut short"),
        (
            json!({"type": "array", "items": "null"}),
            &huge,
            "it has or claims too many values for its size, absent fields included",
        ),
        (json!("string"), &[1], "its field f is cut short"),
        (json!("string"), &[2, 0xff], "its field f is not UTF-8 text"),
        (
            json!("int"),
            &huge,
            "its field f is cut short, or is out of its type's range",
        ),
        (
            json!(["null", "int"]),
            &[1],
            "its field f names a branch that its union lacks",
        ),
        (json!("int"), &[2, 2], "it goes on after its last field"),
    ] {
        assert_eq!(
            as_json(
                &decoder(record(json!([{"name": "f", "type": kind}])), &[]),
                body
            )
            .unwrap_err(),
            error
        );
    }
}

#[test]
fn types_that_double_at_each_level_stay_small() {
    let mut kind = json!("int");
    for level in 0..20 {
        let again = if level == 0 {
            json!("int")
        } else {
            json!(format!("T{}", level - 1))
        };
        kind = json!({"type": "record", "name": format!("T{level}"), "fields": [{"name": "a", "type": kind}, {"name": "b", "type": again}]});
    }
    assert!(
        format!("{:?}", decoder(kind, &[]).schema)
            .matches("Field")
            .count()
            <= 20_000
    );
}
