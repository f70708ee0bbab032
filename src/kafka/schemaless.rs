//! Makes rows of the values that have no schema once the converters and transforms have run.

use std::sync::Arc;

use super::converters::{Converted, Converters, Input};
use super::message::Message;
use super::messages::Messages;
use super::rows::RowBuffer;
use super::stream::{Rows, Stream, Version};
use crate::config::Format;
use crate::connect::{JsonStyle, JsonWriter, Notes, Outcome, Schema, SinkRecord, Value};
use crate::error::Result;
use crate::json::{Json, Scanner, text};
use crate::value::Path;

#[derive(Default)]
pub struct PlainRoom {
    value: Vec<u8>,
    key: Vec<u8>,
    scanner: Scanner,
    buffer: RowBuffer,
}

impl PlainRoom {
    pub fn row<'a>(
        &'a mut self,
        stream: &Stream,
        record: &'a SinkRecord,
        value: &Value,
        notes: &mut Notes,
    ) -> Outcome<Json<'a>> {
        let config = &stream.planner.config;
        let style = match config.output.format {
            Format::Json { .. } => config.values.style,
            _ => JsonStyle::default(),
        };
        let mut write = |schema: Option<&Schema>, value: &Value, out: &'a mut Vec<u8>| {
            let mut writer = JsonWriter {
                style,
                notes,
                out: text::cleared(out),
            };
            writer.push(schema, value, &Path::Root).map(|()| &out[..])
        };
        let key = match &record.key.value {
            _ if !config.values.has_kafka_columns => None,
            Value::Null => None,
            Value::Text(key) if !stream.rows.takes_json_keys() => Some(key.as_bytes()),
            Value::Bytes(key) if !stream.rows.takes_json_keys() => Some(&key[..]),
            key => Some(write(record.key.schema.as_deref(), key, &mut self.key)?),
        };
        let message = Message {
            partition: record.partition,
            offset: record.offset,
            timestamp: record.timestamp,
            key,
            value: Some(write(None, value, &mut self.value)?),
            headers: record
                .headers
                .iter()
                .map(|(name, value)| (&**name, value.as_deref()))
                .collect(),
        };
        let row = stream
            .rows
            .row(&message, &mut self.scanner, &mut self.buffer)?;
        row.ok_or_else(|| "it has no row".to_owned())
    }
}

pub fn fits(version: &Version, row: Json, value: &Value) -> bool {
    match &version.rows {
        _ if version.lacks_table() => false,
        Rows::Plain {
            inferred: Some(inferred),
            times,
        } => inferred.fits(row) && times.fit(value),
        _ => true,
    }
}

/// Widens the schema for all the stream's messages from `first` on. So a frame starts at most one
/// more file for a stream, however many fields it brings.
pub fn widen(stream: &Arc<Stream>, messages: &Messages, first: usize) -> Result<Arc<Version>> {
    let (mut converters, mut room, mut notes) = (
        Converters::default(),
        PlainRoom::default(),
        Notes::default(),
    );
    stream.widen(|inferred, columns| {
        for (split, message) in messages.from(first) {
            let input = Input {
                split,
                message: &message,
                schemas: &messages.schemas,
            };
            if split.topic.own.planner.stream == stream.planner.stream
                && let Ok(Some(Converted { record, .. })) = converters.convert(input, &mut notes)
                && (record.value.schema.is_none() || record.value.value.is_null())
                && *record.topic == *stream.planner.name
                && let Ok(row) = room.row(stream, &record, &record.value.value, &mut notes)
            {
                if !inferred.fits(row) {
                    inferred.widen(row);
                }
                columns.widen(&record.value.value);
            }
        }
    })
}
