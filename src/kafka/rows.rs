//! Makes a row, which is JSON, of a message.

use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashSet;
use serde_json::Value;

use super::kafka_columns::{self, HEADERS, KEY};
use super::message::Message;
use super::settings::{ConsumeConfig, Converter, OnTombstone};
use super::text_decoder::TextDecoder;
use crate::config::{Format, StreamSettings};
use crate::connect::Outcome;
use crate::json::{Json, Kind, MAX_DEPTH, Scanned, Scanner, text};
use crate::schema::{ColumnType, Type, names};

/// The column of a value that is no object.
const VALUE: &str = "value";
pub const TOMBSTONE: &str = "it is a tombstone, and behavior.on.null.values is fail";

/// Each converter is `Json`, `String` or `Bytes`.
#[derive(Clone, Copy)]
struct Settings {
    value: Converter,
    key: Converter,
    header: Converter,
    has_kafka_columns: bool,
    on_tombstone: OnTombstone,
}

pub struct RowMaker {
    text_decoder: Arc<TextDecoder>,
    settings: Settings,
    /// Whether a row must be an object.
    needs_object: bool,
    is_typed: bool,
}

/// Room for a row that is not its message's own text.
#[derive(Default)]
pub struct RowBuffer {
    bytes: Vec<u8>,
    scanner: Scanner,
}

impl RowBuffer {
    /// The scanned value, with quotes around any bare `NaN` or `Infinity`.
    pub fn strict<'a>(&'a mut self, scanned: Scanned<'a>) -> Outcome<Json<'a>> {
        if !scanned.has_non_finite {
            return Ok(scanned.root);
        }
        push_json(scanned.root, true, text::cleared(&mut self.bytes));
        Ok(scan("row", &self.bytes, &mut self.scanner)?.root)
    }
}

enum Parsed<'a> {
    Json(Scanned<'a>),
    Text(Cow<'a, str>),
    Null,
}

impl RowMaker {
    /// Unless the config's messages are plain, it is given values that were written as JSON after
    /// the transforms, and keys too if they are more than text or bytes.
    pub fn new(
        text_decoder: Arc<TextDecoder>,
        config: &ConsumeConfig,
        stream: &StreamSettings,
    ) -> Self {
        let (values, format) = (&config.values, &config.output.format);
        let takes_any_value = matches!(format, Format::Json { .. })
            && !(stream.metadata_columns
                || stream.drop_partition_fields
                || values.has_kafka_columns);
        let own_or_json =
            |converter: Converter, is_own| if is_own { converter } else { Converter::Json };
        let has_own_keys = values.key.converter.is_plain() && !values.transforms.uses_keys();
        Self {
            text_decoder,
            settings: Settings {
                value: own_or_json(
                    values.value.converter,
                    values.is_plain(&config.files, stream),
                ),
                key: own_or_json(values.key.converter, has_own_keys),
                header: values.header,
                has_kafka_columns: values.has_kafka_columns,
                on_tombstone: values.on_tombstone,
            },
            needs_object: !takes_any_value,
            is_typed: format.is_typed(),
        }
    }

    pub fn takes_json_keys(&self) -> bool {
        self.settings.key == Converter::Json
    }

    /// Whether a value that is a JSON object is its own row.
    pub fn keeps_objects(&self) -> bool {
        let is_json = !matches!(self.settings.value, Converter::String | Converter::Bytes);
        is_json && !self.settings.has_kafka_columns
    }

    pub fn has_bytes(&self) -> bool {
        !self.byte_columns().is_empty()
    }

    /// The JSON Schema of each of Kafka's columns whose type needs no inference.
    pub fn fixed_columns(&self) -> Vec<(&'static str, Value)> {
        let is_fixed = |name: &str| {
            self.settings.has_kafka_columns && (name != KEY || self.settings.key != Converter::Json)
        };
        kafka_columns::NAMES
            .into_iter()
            .zip(kafka_columns::json_schemas())
            .filter(|(name, _)| is_fixed(name))
            .collect()
    }

    /// The columns whose text is the base64 of bytes, which JSON Schema cannot say.
    pub fn byte_columns(&self) -> Vec<ColumnType> {
        let Settings {
            value,
            key,
            header,
            has_kafka_columns,
            ..
        } = self.settings;
        let columns = [
            (value, VALUE.to_owned()),
            (key, KEY.to_owned()),
            (header, format!("{HEADERS}.value")),
        ];
        let of_bytes = columns
            .into_iter()
            .take(if has_kafka_columns { 3 } else { 1 })
            .filter(|(converter, _)| *converter == Converter::Bytes);
        of_bytes
            .map(|(_, path)| ColumnType {
                path,
                kind: Type::Bytes,
            })
            .collect()
    }

    /// Returns `None` for a tombstone that is skipped.
    #[inline]
    pub fn row<'a>(
        &self,
        message: &Message<'a>,
        scanner: &'a mut Scanner,
        buffer: &'a mut RowBuffer,
    ) -> Outcome<Option<Json<'a>>> {
        let has_columns = self.settings.has_kafka_columns;
        let value = parse("value", self.settings.value, message.value, scanner)?;
        match (&value, self.settings.on_tombstone) {
            (
                Parsed::Json(Scanned {
                    root,
                    has_non_finite: false,
                }),
                _,
            ) if !has_columns && (root.kind() == Kind::Object || !self.needs_object) => {
                Ok(Some(*root))
            }
            (Parsed::Null, OnTombstone::Skip | OnTombstone::Report) => Ok(None),
            (Parsed::Null, OnTombstone::Fail) => Err(TOMBSTONE.to_owned()),
            _ => self.rebuild(&value, message, buffer).map(Some),
        }
    }

    #[inline(never)]
    fn rebuild<'a>(
        &self,
        value: &Parsed,
        message: &Message,
        buffer: &'a mut RowBuffer,
    ) -> Outcome<Json<'a>> {
        let out = text::cleared(&mut buffer.bytes);
        if self.needs_object {
            out.push(b'{');
            self.push_fields(value, out);
            if self.settings.has_kafka_columns {
                self.push_columns(message, &mut buffer.scanner, out)?;
            }
            text::close(b'}', out);
        } else {
            value.push(out);
        }
        Ok(scan("row", out, &mut buffer.scanner)?.root)
    }

    fn push_fields(&self, value: &Parsed, out: &mut Vec<u8>) {
        let object = match value {
            Parsed::Null => return,
            Parsed::Json(scanned) if scanned.root.kind() == Kind::Object => scanned,
            other => {
                push_name(VALUE, out);
                other.push(out);
                return out.push(b',');
            }
        };
        let renamed = |name: &str| {
            let keys: HashSet<_> = object.root.members().map(|(key, _)| key.name()).collect();
            names::with_suffix(name, |name| keys.contains(name.as_bytes()))
        };
        let mut new_names = kafka_columns::NAMES.map(|name| (name, None));
        for (key, member) in object.root.members() {
            match new_names
                .iter_mut()
                .find(|(name, _)| self.settings.has_kafka_columns && key.is(name))
            {
                Some((name, new)) => push_name(new.get_or_insert_with(|| renamed(name)), out),
                None => {
                    out.extend_from_slice(key.raw_bytes());
                    out.push(b':');
                }
            }
            push_json(member, object.has_non_finite, out);
            out.push(b',');
        }
    }

    fn push_columns(
        &self,
        message: &Message,
        scanner: &mut Scanner,
        out: &mut Vec<u8>,
    ) -> Outcome<()> {
        let [topic, partition, offset, timestamp, key, headers] = kafka_columns::NAMES;
        let start_next = |name, out: &mut Vec<u8>| {
            out.push(b',');
            push_name(name, out);
        };
        push_name(topic, out);
        text::push_quoted(&self.text_decoder.topic, out);
        start_next(partition, out);
        text::push_integer(message.partition, out);
        start_next(offset, out);
        text::push_integer(message.offset, out);
        start_next(timestamp, out);
        match (
            message.timestamp,
            message.timestamp.map(jiff::Timestamp::from_millisecond),
        ) {
            (Some(_), Some(Ok(time))) if self.is_typed => text::push_quoted(&time.to_string(), out),
            (Some(millis), _) => text::push_integer(millis, out),
            (None, _) => out.extend_from_slice(b"null"),
        }
        start_next(key, out);
        self.label("key", self.settings.key, message.key, scanner)?
            .push(out);
        start_next(headers, out);
        out.push(b'[');
        for &(name, value) in &message.headers {
            out.extend_from_slice(br#"{"key":"#);
            self.label("header", Converter::String, Some(name), scanner)?
                .push(out);
            out.extend_from_slice(br#","value":"#);
            self.label("header", self.settings.header, value, scanner)?
                .push(out);
            out.extend_from_slice(b"},");
        }
        text::close(b']', out);
        Ok(())
    }

    fn label<'a>(
        &self,
        part: &str,
        converter: Converter,
        bytes: Option<&'a [u8]>,
        scanner: &'a mut Scanner,
    ) -> Outcome<Parsed<'a>> {
        let (Converter::String, Some(bytes)) = (converter, bytes) else {
            return parse(part, converter, bytes, scanner);
        };
        Ok(Parsed::Text(self.text_decoder.text(part, bytes)))
    }
}

#[inline]
fn parse<'a>(
    part: &str,
    converter: Converter,
    bytes: Option<&'a [u8]>,
    scanner: &'a mut Scanner,
) -> Outcome<Parsed<'a>> {
    let Some(bytes) = bytes else {
        return Ok(Parsed::Null);
    };
    Ok(match converter {
        Converter::String => Parsed::Text(utf8(part, bytes)?.into()),
        Converter::Bytes => Parsed::Text(BASE64_STANDARD.encode(bytes).into()),
        _ => scan_message(part, Some(bytes), scanner)?.map_or(Parsed::Null, Parsed::Json),
    })
}

/// `None` if the part is missing, empty or `null`.
#[inline]
pub fn scan_message<'a>(
    part: &str,
    bytes: Option<&'a [u8]>,
    scanner: &'a mut Scanner,
) -> Outcome<Option<Scanned<'a>>> {
    let bytes = bytes.unwrap_or_default();
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match bytes.trim_ascii() {
        b"" | b"null" => Ok(None),
        _ => scan(part, bytes, scanner).map(Some),
    }
}

#[inline]
pub fn utf8<'a>(part: &str, bytes: &'a [u8]) -> Outcome<&'a str> {
    simdutf8::basic::from_utf8(bytes)
        .map_err(|_| format!("its {part} is not UTF-8 text{}", hint(bytes)))
}

#[inline]
fn scan<'a>(part: &str, bytes: &'a [u8], scanner: &'a mut Scanner) -> Outcome<Scanned<'a>> {
    let scanned = scanner.scan(utf8(part, bytes)?, MAX_DEPTH);
    scanned.map_err(|error| format!("its {part} is not JSON: {error}{}", hint(bytes)))
}

fn hint(bytes: &[u8]) -> &'static str {
    match bytes {
        [0, _, _, _, _, ..] => {
            " (it starts as Schema Registry's messages do, which need AvroConverter, \
             ProtobufConverter or JsonSchemaConverter)"
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, _, 0, ..] => " (it looks like UTF-16)",
        [0x1f, 0x8b, ..] => " (it looks like gzip)",
        _ => "",
    }
}

impl Parsed<'_> {
    fn push(&self, out: &mut Vec<u8>) {
        match self {
            Self::Json(scanned) => push_json(scanned.root, scanned.has_non_finite, out),
            Self::Text(text) => text::push_quoted(text, out),
            Self::Null => out.extend_from_slice(b"null"),
        }
    }
}

fn push_name(name: &str, out: &mut Vec<u8>) {
    text::push_quoted(name, out);
    out.push(b':');
}

/// A bare `NaN` or `Infinity` is not JSON, and gets quotes so that it is not lost.
fn push_json(value: Json, has_non_finite: bool, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::NonFinite => text::push_quoted(value.raw(), out),
        kind @ (Kind::Array | Kind::Object) if has_non_finite => {
            let is_object = kind == Kind::Object;
            out.push(if is_object { b'{' } else { b'[' });
            for (place, child) in value.children().enumerate() {
                push_json(child, true, out);
                out.push(if is_object && place % 2 == 0 {
                    b':'
                } else {
                    b','
                });
            }
            text::close(if is_object { b'}' } else { b']' }, out);
        }
        _ => out.extend_from_slice(value.raw_bytes()),
    }
}
