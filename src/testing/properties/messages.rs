//! Any schema and any message give an error, or a value that fits its schema and can be stored.
//!
//! An input is a schema, a tab, and a message in which `%00` stands for a byte.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use percent_encoding::percent_decode;
use serde_json::json;

use super::file::{self, Stream};
use super::{page_index, read_back};
use crate::config::{AvroCodec, Format, ParquetCodec, ParquetOptions, StreamSettings};
use crate::connect::avro::AvroDecoder;
use crate::connect::envelope::{Envelope, Schemas};
use crate::connect::json_schema::JsonSchemaDecoder;
use crate::connect::protobuf::{ProtobufDecoder, ProtobufOptions};
use crate::connect::{
    ColumnRules, Data, Decoder, Dialect, Field, JsonStyle, JsonWriter, Kind, Notes, RowWriter,
    Schema, SchemaSource, Value,
};
use crate::format::RowForm;
use crate::json::{MAX_DEPTH, Scanner};
use crate::schema::{Style, Target};
use crate::value::{EncodedRow, Path, ValueCounts};

const DIALECTS: [Dialect; 2] = [Dialect::Own, Dialect::Confluent];
/// Reading back a row of many columns or items would take most of a fuzzer's time.
const MOST_READ_BACK: usize = 2000;

/// Compiling takes far longer than decoding.
static SAMPLE: LazyLock<[ProtobufDecoder; 2]> = LazyLock::new(|| {
    let source = source(include_str!("../../connect/protobuf/sample.proto"));
    DIALECTS
        .map(|dialect| ProtobufDecoder::new(&source, dialect, ProtobufOptions::default()).unwrap())
});

fn source(text: &str) -> SchemaSource {
    SchemaSource {
        text: text.to_owned(),
        ..SchemaSource::default()
    }
}

pub fn parts(input: &[u8]) -> Option<(SchemaSource, Vec<u8>)> {
    let tab = memchr::memchr(b'\t', input)?;
    let schema = source(str::from_utf8(&input[..tab]).ok()?);
    Some((schema, percent_decode(&input[tab + 1..]).collect()))
}

/// Like the next three, it returns `None` if the schema or the message is refused.
pub fn avro(input: &[u8]) -> Option<()> {
    let (source, body) = parts(input)?;
    let decoder = AvroDecoder::new(&source).ok()?;
    for dialect in DIALECTS {
        for target in [Target::Avro, Target::Parquet] {
            is_transcoded(&decoder, &body, dialect, target);
        }
    }
    let (mut scanner, mut again) = (Scanner::default(), Vec::new());
    let data = decoder
        .decode(&body, &mut scanner, &mut Notes::default())
        .ok()?;
    decoder
        .writer
        .encode(&data.value, Dialect::Own, &mut Notes::default(), &mut again)
        .unwrap();
    DIALECTS
        .iter()
        .try_for_each(|&dialect| store(&data, dialect))
}

/// If it is, then to the row that its decoded record gives.
pub fn is_transcoded(decoder: &AvroDecoder, body: &[u8], dialect: Dialect, target: Target) -> bool {
    let stored = match dialect {
        Dialect::Own => Schema::clone(&decoder.schema),
        Dialect::Confluent => decoder.schema.with_native_types(),
    };
    let columns = rules(dialect, target).fields(stored.fields());
    let row = |write: &mut dyn FnMut(&mut RowWriter) -> Option<()>| {
        let (mut bytes, mut notes) = (Vec::new(), Notes::default());
        let mut writer = RowWriter {
            out: &mut bytes,
            notes: &mut notes,
            style: JsonStyle::default(),
            counts: ValueCounts::default(),
        };
        write(&mut writer)?;
        let counts = format!("{:?}", writer.counts);
        Some((bytes, counts, notes.0))
    };
    let direct = row(&mut |writer| {
        decoder
            .transcode(body, &columns, &stored, 0..2, writer)
            .map(drop)
    });
    let mut decoded = |writer: &mut RowWriter| {
        let mut scanner = Scanner::default();
        let data = decoder.decode(body, &mut scanner, writer.notes).ok()?;
        writer
            .members(&columns, &stored, &data.value, &Path::Root)
            .ok()
    };
    assert!(direct.is_none() || direct == row(&mut decoded));
    direct.is_some()
}

fn rules(dialect: Dialect, target: Target) -> ColumnRules {
    let spelling = StreamSettings::default().spelling();
    ColumnRules {
        dialect,
        style: Style { target, spelling },
        is_coerced: false,
    }
}

/// With no schema, the message is one of `sample.proto`.
pub fn protobuf(input: &[u8]) -> Option<()> {
    let (source, body) = parts(input)?;
    for (dialect, sample) in DIALECTS.into_iter().zip(&*SAMPLE) {
        if source.text.is_empty() {
            decode(sample, &body, dialect)?;
        } else {
            let decoder = ProtobufDecoder::new(&source, dialect, ProtobufOptions::default());
            decode(&decoder.ok()?, &body, dialect)?;
        }
    }
    Some(())
}

pub fn json_schema(input: &[u8]) -> Option<()> {
    let (source, body) = parts(input)?;
    DIALECTS.iter().try_for_each(|&dialect| {
        decode(
            &JsonSchemaDecoder::new(&source, dialect).ok()?,
            &body,
            dialect,
        )
    })
}

/// The input is Connect's JSON envelope alone.
pub fn envelope(input: &[u8]) -> Option<()> {
    let mut scanner = Scanner::default();
    let root = scanner
        .scan(str::from_utf8(input).ok()?, MAX_DEPTH)
        .ok()?
        .root;
    let data = Envelope::open(root)?.decode(&mut Schemas::default(), &mut Notes::default());
    let data = data.ok().filter(|data| !data.value.is_null())?;
    DIALECTS
        .iter()
        .try_for_each(|&dialect| store(&data, dialect))
}

fn decode(decoder: &impl Decoder, body: &[u8], dialect: Dialect) -> Option<()> {
    let mut scanner = Scanner::default();
    store(
        &decoder
            .decode(body, &mut scanner, &mut Notes::default())
            .ok()?,
        dialect,
    )
}

fn store(Data { schema, value }: &Data, dialect: Dialect) -> Option<()> {
    let schema = schema.as_ref().filter(|_| !value.is_null())?;
    assert!(fits(schema, value), "{value:?} does not fit {schema:?}");
    let (mut text, mut notes) = (Vec::new(), Notes::default());
    let mut writer = JsonWriter {
        style: JsonStyle {
            dialect,
            has_numeric_decimals: false,
        },
        notes: &mut notes,
        out: &mut text,
    };
    writer.push(Some(schema), value, &Path::Root).ok()?;
    Scanner::default()
        .scan(str::from_utf8(&text).unwrap(), MAX_DEPTH)
        .unwrap();
    if text.len() > MOST_READ_BACK {
        return Some(());
    }
    let mut row_schema = Schema::required(Kind::Struct(vec![Field::new("value", schema.clone())]));
    if dialect == Dialect::Confluent {
        row_schema = row_schema.with_native_types();
    }
    let row = Value::Struct(vec![("value".into(), value.clone())]);
    [Target::Avro, Target::Parquet]
        .into_iter()
        .try_for_each(|target| read_back_row(&row_schema, &row, dialect, target))
}

fn read_back_row(schema: &Schema, row: &Value, dialect: Dialect, target: Target) -> Option<()> {
    let settings = StreamSettings {
        metadata_columns: false,
        ..StreamSettings::default()
    };
    let rules = rules(dialect, target);
    let (fields, mut bytes): (Arc<[_]>, _) = (rules.fields(schema.fields()).into(), Vec::new());
    let mut writer = RowWriter {
        out: &mut bytes,
        notes: &mut Notes::default(),
        style: JsonStyle::default(),
        counts: ValueCounts::default(),
    };
    if let Err(problem) = writer.members(&fields, schema, row, &Path::Root) {
        assert!(!problem.contains("does not fit"), "{problem}");
        return None;
    }
    let counts = writer.counts;
    let format = match target {
        Target::Avro => Format::Avro(AvroCodec::None),
        Target::Parquet | Target::Iceberg => Format::Parquet(ParquetOptions {
            codec: ParquetCodec::Uncompressed,
            row_group_size: 1 << 20,
            page_size: 24,
            dictionary_size: Some(48),
        }),
    };
    let stream = Stream {
        name: "orders",
        schema: &json!({}),
        settings: &settings,
        records: &[],
        rows_per_block: 2,
        blocks_per_group: 2,
    };
    let records = (0..3).map(|_| {
        (
            "{}",
            Some(EncodedRow {
                bytes: &bytes,
                gaps: &[],
                counts,
            }),
        )
    });
    let written = file::write_rows(&format, &stream, RowForm::Fields(fields), records).unwrap();
    let rows = match target {
        Target::Avro => read_back::avro(&written.bytes, &[]),
        Target::Parquet | Target::Iceberg => {
            page_index::check(&written.bytes);
            read_back::parquet(&written.bytes, &[])
        }
    };
    assert_eq!(rows.len(), 3);
    Some(())
}

/// What every writer relies on.
pub fn fits(schema: &Schema, value: &Value) -> bool {
    match (&schema.kind, value) {
        (_, Value::Null) => schema.is_optional,
        (Kind::Any, _)
        | (Kind::Boolean, Value::Bool(_))
        | (Kind::Float32, Value::Float(_))
        | (Kind::Float64, Value::Double(_))
        | (Kind::String, Value::Text(_))
        | (Kind::Bytes, Value::Bytes(_)) => true,
        (kind, Value::Int(number)) => kind.holds(*number),
        (Kind::Enum(symbols), Value::Text(text)) => symbols.iter().any(|symbol| symbol == text),
        (Kind::Fixed(size), Value::Bytes(bytes)) => bytes.len() == *size,
        (Kind::Array(schema), Value::Array(items)) => items.iter().all(|item| fits(schema, item)),
        (Kind::Map { keys, values }, Value::Map(entries)) => entries
            .iter()
            .all(|(key, value)| fits(keys, key) && fits(values, value)),
        (Kind::Union(branches), Value::Branch(place, value)) => {
            branches.len() > 1 && fits(&branches[*place].schema, value)
        }
        (Kind::Struct(fields), Value::Struct(members)) => {
            let names: HashSet<_> = fields.iter().map(|field| &field.name).collect();
            let mut pairs = fields.iter().zip(members);
            (names.len(), members.len()) == (fields.len(), fields.len())
                && pairs
                    .all(|(field, (name, value))| field.name == *name && fits(&field.schema, value))
        }
        _ => false,
    }
}
