//! A message's place, key and headers, as columns beside its value or in files of their own.

use std::sync::Arc;

use serde_json::json;

use super::settings::Converter;
use super::text_decoder::TextDecoder;
use crate::connect::{Field, Kind, Logical, Schema, SinkRecord, Value};
use crate::schema::names;

pub const KEY: &str = "_kafka_key";
pub const HEADERS: &str = "_kafka_headers";
pub const NAMES: [&str; 6] = [
    "_kafka_topic",
    "_kafka_partition",
    "_kafka_offset",
    "_kafka_timestamp",
    KEY,
    HEADERS,
];

/// A key with no schema is stored as JSON text.
pub fn key_schema(own: Option<&Arc<Schema>>) -> Schema {
    own.map_or(Schema::optional(Kind::Any), |own| Schema::clone(own))
}

pub fn headers_schema(converter: Converter) -> Schema {
    let value = if converter == Converter::Bytes {
        Kind::Bytes
    } else {
        Kind::String
    };
    let fields = vec![
        Field::new("key", Schema::required(Kind::String)),
        Field::new("value", Schema::optional(value)),
    ];
    Schema::required(Kind::Array(Arc::new(Schema::required(Kind::Struct(
        fields,
    )))))
}

pub fn headers<'a>(
    record: &'a SinkRecord,
    converter: Converter,
    text_decoder: &TextDecoder,
) -> Value<'a> {
    let headers = record.headers.iter().map(|(name, value)| {
        let value = value.as_deref().map(|bytes| match converter {
            Converter::Bytes => Value::Bytes(bytes.into()),
            _ => Value::Text(text_decoder.text("header", bytes)),
        });
        let name = Value::Text(text_decoder.text("header", name));
        Value::Struct(vec![
            ("key".into(), name),
            ("value".into(), value.unwrap_or_default()),
        ])
    });
    Value::Array(headers.collect())
}

/// Appends the columns. A field of the value's own that has one of their names gets a suffix.
pub fn add_fields(
    fields: &mut Vec<Field>,
    key: Option<&Arc<Schema>>,
    header: Converter,
    is_typed: bool,
) {
    for place in 0..fields.len() {
        if NAMES.contains(&fields[place].name.as_str()) {
            let is_taken = |name: &str| fields.iter().any(|field| field.name == name);
            fields[place].name = names::with_suffix(&fields[place].name, is_taken);
        }
    }
    let [text, long] = [Kind::String, Kind::Int64].map(Schema::required);
    let time = if is_typed {
        Schema::of_logical(Kind::Int64, Logical::TIMESTAMP)
    } else {
        long.clone()
    };
    let schemas = [
        text,
        long.clone(),
        long,
        time,
        key_schema(key),
        headers_schema(header),
    ];
    let columns = NAMES.into_iter().zip(schemas);
    fields.extend(columns.map(|(name, schema)| Field::new(name, schema.optional_if(true))));
}

/// The columns' types beside a plain JSON value, with a key that is text.
pub fn json_schemas() -> [serde_json::Value; 6] {
    let [text, long] = ["string", "integer"].map(|name| json!({"type": name}));
    let time = json!({"type": "string", "format": "date-time"});
    let header = json!({"type": "object", "properties": {"key": text, "value": text}});
    let headers = json!({"type": "array", "items": header});
    [text.clone(), long.clone(), long, time, text, headers]
}

pub fn values<'a>(
    record: &'a SinkRecord,
    header: Converter,
    text_decoder: &'a TextDecoder,
) -> [Value<'a>; 6] {
    [
        Value::Text((*text_decoder.topic).into()),
        Value::Int(record.partition.into()),
        Value::Int(record.offset),
        record.timestamp.map(Value::Int).unwrap_or_default(),
        record.key.value.clone(),
        headers(record, header, text_decoder),
    ]
}
