//! Decodes a message with its converters, and passes it through the transforms.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use super::bad_record::{RecordError, Stage};
use super::key_fields::KnownSchemas;
use super::message::{Message, Part};
use super::rows::{scan_message, utf8};
use super::schema_id;
use super::schemas::{Resolved, SchemaTable};
use super::settings::{Converter, ValueSettings};
use super::split::Split;
use crate::connect::avro::{AvroDecoder, WriterSchema};
use crate::connect::envelope::{self, Envelope};
use crate::connect::transforms::Memo;
use crate::connect::{Data, Decoder, Kind, Notes, Outcome, Schema, SinkRecord, Value};
use crate::json::Scanner;

static TEXT: LazyLock<Arc<Schema>> = LazyLock::new(|| Arc::new(Schema::optional(Kind::String)));
static BYTES: LazyLock<Arc<Schema>> = LazyLock::new(|| Arc::new(Schema::optional(Kind::Bytes)));

/// One worker's buffers, for one batch of messages.
#[derive(Default)]
pub struct Converters {
    key: PartReader,
    value: PartReader,
    memo: Memo,
    upserted: KnownSchemas,
}

#[derive(Default)]
struct PartReader {
    scanner: Scanner,
    envelopes: envelope::Schemas,
    /// Protobuf's indexes from a header, and then the body.
    joined: Vec<u8>,
}

pub struct Converted<'a> {
    pub record: SinkRecord<'a>,
    pub origin: Option<Origin<'a>>,
    /// It deletes its key from a deduplicated table.
    pub is_delete: bool,
}

/// What the value came as, if the transforms have left that valid.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Avro(&'a Arc<WriterSchema>),
    /// JSON text, which may have more fields than its schema.
    Json(&'a [u8]),
}

/// A message with what it takes to read it.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub split: &'a Split,
    pub message: &'a Message<'a>,
    pub schemas: &'a SchemaTable,
}

impl<'a> Input<'a> {
    /// The decoder and the body of an Avro value, if nothing else of the message is used.
    #[inline]
    pub fn bare_avro(self) -> Option<(&'a AvroDecoder, &'a [u8])> {
        let settings = &self.split.topic.config.values;
        let is_bare =
            !settings.reads_keys && !settings.reads_headers && settings.transforms.is_empty();
        if !is_bare || settings.value.converter != Converter::Avro {
            return None;
        }
        let (id, body) = schema_id::find(self.message, Part::Value).ok()??;
        match &**self.schemas.get(&(self.split.id, Part::Value, id))? {
            Resolved::Avro(decoder) => Some((decoder, body.bytes)),
            _ => None,
        }
    }
}

impl Converters {
    /// Returns `None` if a transform has dropped the record.
    pub fn convert<'a>(
        &'a mut self,
        input: Input<'a>,
        notes: &mut Notes,
    ) -> Result<Option<Converted<'a>>, RecordError> {
        let (settings, message): (&ValueSettings, _) =
            (&input.split.topic.config.values, input.message);
        let mut record = SinkRecord {
            topic: Cow::Borrowed(&input.split.partition.topic),
            partition: message.partition,
            offset: message.offset,
            timestamp: message.timestamp,
            ..SinkRecord::default()
        };
        if settings.reads_keys {
            let key = self
                .key
                .read(settings.key.converter, Part::Key, input, notes);
            (record.key, _) = key.map_err(|reason| Stage::KeyConverter.failure(reason))?;
        }
        let value = self
            .value
            .read(settings.value.converter, Part::Value, input, notes);
        let mut origin;
        (record.value, origin) = value.map_err(|reason| Stage::ValueConverter.failure(reason))?;
        if settings.reads_headers {
            let headers = message.headers.iter();
            record.headers = headers
                .map(|&(name, value)| (name.into(), value.map(Cow::from)))
                .collect();
        }
        if settings.transforms.is_empty() {
            return for_table(record, origin, input.split, &mut self.upserted).map(Some);
        }
        let decoded = record.value.schema.as_ref().map(Arc::as_ptr);
        let transformed = settings.transforms.apply(record, &mut self.memo);
        let Some(record) = transformed.map_err(|reason| Stage::Transformation.failure(reason))?
        else {
            return Ok(None);
        };
        origin = origin.filter(|origin| match origin {
            Origin::Avro(_) => record.value.schema.as_ref().map(Arc::as_ptr) == decoded,
            Origin::Json(_) => !settings.transforms.changes_values(),
        });
        for_table(record, origin, input.split, &mut self.upserted).map(Some)
    }
}

/// Applies the rules of the topic's table, if it has one.
#[inline]
fn for_table<'a>(
    mut record: SinkRecord<'a>,
    origin: Option<Origin<'a>>,
    split: &Split,
    known: &mut KnownSchemas,
) -> Result<Converted<'a>, RecordError> {
    let topic = &split.topic;
    if let Some(table) = topic
        .table
        .as_deref()
        .filter(|table| *table != record.topic)
    {
        return Err(Stage::Transformation.failure(format!(
            "a transform has routed it to {}, but all of a topic's records must go to the table \
             {table}, which keeps its offsets. Route by the topic's name alone",
            record.topic
        )));
    }
    let Some(upsert) = &topic.upsert else {
        return Ok(Converted {
            record,
            origin,
            is_delete: false,
        });
    };
    let is_delete = upsert.apply(&mut record, topic.config.values.has_kafka_columns, known);
    Ok(Converted {
        is_delete: is_delete.map_err(|reason| Stage::Put.failure(reason))?,
        record,
        origin: None,
    })
}

impl PartReader {
    fn read<'a>(
        &'a mut self,
        converter: Converter,
        part: Part,
        input: Input<'a>,
        notes: &mut Notes,
    ) -> Outcome<(Data<'a>, Option<Origin<'a>>)> {
        let bytes = input.message.part(part);
        let typed = |schema: &Arc<Schema>, value: Option<Value<'a>>| Data {
            schema: Some(schema.clone()),
            value: value.unwrap_or_default(),
        };
        let data = match converter {
            Converter::Bytes => typed(&BYTES, bytes.map(|bytes| Value::Bytes(bytes.into()))),
            Converter::String if part == Part::Key => typed(
                &TEXT,
                bytes.map(|bytes| Value::Text(input.split.topic.text_decoder.text("key", bytes))),
            ),
            Converter::String => {
                let text = bytes.map(|bytes| utf8(part.name(), bytes)).transpose()?;
                typed(&TEXT, text.map(|text| Value::Text(text.into())))
            }
            Converter::Json | Converter::Envelope => {
                match scan_message(part.name(), bytes, &mut self.scanner)? {
                    None => Data::default(),
                    Some(scanned) if converter == Converter::Json => Data {
                        schema: None,
                        value: Value::of_json(scanned.root),
                    },
                    Some(scanned) => {
                        let envelope = Envelope::open(scanned.root).ok_or_else(|| {
                            format!(
                                "its {part} is not Connect's envelope of a schema and a payload. \
                                 For plain JSON, set {part}.converter.schemas.enable to false"
                            )
                        })?;
                        envelope.decode(&mut self.envelopes, notes)?
                    }
                }
            }
            Converter::Avro | Converter::Protobuf | Converter::JsonSchema => {
                return self.read_registered(converter, part, input, notes);
            }
        };
        Ok((data, None))
    }

    fn read_registered<'a>(
        &'a mut self,
        converter: Converter,
        part: Part,
        input: Input<'a>,
        notes: &mut Notes,
    ) -> Outcome<(Data<'a>, Option<Origin<'a>>)> {
        let Some((id, body)) = schema_id::find(input.message, part)? else {
            return Ok((Data::default(), None));
        };
        let mut bytes = body.bytes;
        if converter == Converter::Protobuf && !body.indexes.is_empty() {
            self.joined = [body.indexes, bytes].concat();
            bytes = &self.joined;
        }
        let (decoder, origin): (&dyn Decoder, _) = match input
            .schemas
            .get(&(input.split.id, part, id))
            .map(Arc::as_ref)
        {
            Some(Resolved::Avro(decoder)) => (decoder, Some(Origin::Avro(&decoder.writer))),
            Some(Resolved::Other(decoder)) => {
                let is_typed = input.split.topic.config.output.format.is_typed();
                let can_be_row =
                    converter == Converter::JsonSchema && !(is_typed && decoder.has_entry_lists());
                (&**decoder, can_be_row.then_some(Origin::Json(bytes)))
            }
            Some(Resolved::Unusable(reason)) => return Err(reason.clone()),
            None => return Err(format!("its {id} was not fetched")),
        };
        let data = decoder.decode(bytes, &mut self.scanner, notes);
        let mut data =
            data.map_err(|problem| format!("its {part} does not fit {id}: {problem}"))?;
        // A schema that allows anything says no more than plain JSON does.
        data.schema
            .take_if(|schema| schema.kind == Kind::Any && converter != Converter::Avro);
        Ok((data, origin))
    }
}
