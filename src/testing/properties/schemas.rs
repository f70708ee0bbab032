//! Any schema gives Avro and Parquet files that read back and agree, and that lose no value in
//! silence.

use std::collections::BTreeSet;

use serde_json::Value;

use super::file::{self, Stream};
use super::read_back::{self, Columns, Stored};
use super::{page_index, statistics, survival};
use crate::config::{AvroCodec, Format, ParquetCodec, ParquetOptions, StreamSettings};
use crate::error::ErrorKind;
use crate::json::Document;
use crate::schema::{self, Field, StreamSchema, Style, Target, supplied};
use crate::value::encode_default;

const OUR_COLUMNS: [&str; 5] = [
    "_airbyte_raw_id",
    "_airbyte_extracted_at",
    "_airbyte_meta",
    "_airbyte_generation_id",
    "_airbyte_rescued",
];
/// An Avro schema takes up to four levels of JSON for each of the type's, and its reader stops at
/// 128.
const READABLE_DEPTH: usize = 30;

/// The input is a JSON array: a schema, then records. A valid Avro record schema is used as
/// `avro_schema`.
pub fn check(input: &[u8]) {
    unchanged_records(input);
}

/// Runs the check, and returns the places of the records that were stored with no change. Returns
/// `None` if the input or its schema is refused.
pub(super) fn unchanged_records(input: &[u8]) -> Option<BTreeSet<usize>> {
    let Ok(Value::Array(mut records)) = serde_json::from_slice(input) else {
        return None;
    };
    if records.is_empty() || depth(&records[0]) > READABLE_DEPTH {
        return None;
    }
    let schema = records.remove(0);
    records.retain(Value::is_object);
    let avro_schema = Some(schema.clone()).filter(|schema| schema["type"] == "record");
    if avro_schema
        .as_ref()
        .is_some_and(|schema| supplied::validate(schema).is_err())
    {
        return None;
    }
    let settings = StreamSettings {
        avro_schema,
        rescue_column: true,
        ..StreamSettings::default()
    };
    let name = schema["title"].as_str().unwrap_or("users");
    let stream = Stream {
        name,
        schema: &schema,
        settings: &settings,
        records: &records,
        rows_per_block: 2,
        blocks_per_group: 2,
    };
    let options = ParquetOptions {
        codec: ParquetCodec::Uncompressed,
        row_group_size: 1 << 20,
        page_size: 24,
        dictionary_size: Some(48),
    };
    round_trip(&stream, AvroCodec::None, options)
}

/// The stream must have the metadata and rescue columns. Returns the places of the records that
/// were stored with no change in both formats, or `None` if its `avro_schema` is refused.
pub(super) fn round_trip(
    stream: &Stream,
    codec: AvroCodec,
    options: ParquetOptions,
) -> Option<BTreeSet<usize>> {
    let avro = Table::of(stream, &Format::Avro(codec));
    let parquet = Table::of(stream, &Format::Parquet(options));
    let (avro, parquet) = avro.zip(parquet)?;
    assert_eq!(avro.kept, parquet.kept);
    // Each format stores as JSON text the unions that only it cannot express.
    for field in avro
        .fields
        .iter()
        .filter(|field| parquet.fields.contains(field))
    {
        for (avro, parquet) in avro.rows.iter().zip(&parquet.rows) {
            assert_eq!(
                avro.get(&field.column),
                parquet.get(&field.column),
                "{}",
                field.key
            );
        }
    }
    Some(&avro.unchanged(stream) & &parquet.unchanged(stream))
}

struct Table {
    /// Empty if the whole record is in one column.
    fields: Vec<Field>,
    rows: Vec<Columns>,
    kept: Vec<usize>,
}

impl Table {
    fn of(stream: &Stream, format: &Format) -> Option<Self> {
        let written = match file::write(format, stream) {
            Err(error) if stream.settings.avro_schema.is_some() => {
                assert_eq!(error.kind, ErrorKind::Config, "{error}");
                assert!(error.message.contains("avro_schema"), "{error}");
                return None;
            }
            written => written.unwrap(),
        };
        let target = if matches!(format, Format::Avro(_)) {
            Target::Avro
        } else {
            Target::Parquet
        };
        let mut fields = match &stream.settings.avro_schema {
            Some(schema) => supplied::fields(schema, encode_default).unwrap(),
            None => {
                let style = Style {
                    target,
                    spelling: stream.settings.spelling(),
                };
                let declared = StreamSchema::read(Document::of(stream.schema).root(), None);
                declared
                    .into_fields(style, &[], &OUR_COLUMNS)
                    .unwrap_or_default()
            }
        };
        let wanted: Vec<&str> = fields.iter().map(|field| field.column.as_str()).collect();
        for (column, field) in schema::names::distinct(&wanted, &OUR_COLUMNS, str::to_owned)
            .into_iter()
            .zip(&mut fields)
        {
            field.column = column;
        }
        let rows = if target == Target::Avro {
            read_back::avro(&written.bytes, &fields)
        } else {
            statistics::check(&written.bytes);
            page_index::check(&written.bytes);
            read_back::parquet(&written.bytes, &fields)
        };
        assert_eq!(rows.len(), written.kept.len());
        Some(Self {
            fields,
            rows,
            kept: written.kept,
        })
    }

    /// Asserts that the change entries name exactly the nulled values, and that all lost ones are
    /// rescued.
    fn unchanged(&self, stream: &Stream) -> BTreeSet<usize> {
        let is_unchanged = |&(&place, row): &(&usize, &Columns)| {
            let record = &stream.records[place];
            if self.fields.is_empty() && stream.settings.avro_schema.is_none() {
                assert_eq!(
                    row["_airbyte_data"],
                    Stored::Text(survival::json_text(record))
                );
                return true;
            }
            let lost = survival::compare(
                record,
                row,
                &self.fields,
                stream.settings.avro_schema.is_some(),
            );
            assert_eq!(changed_paths(row), lost.nulled, "{record}");
            assert_eq!(
                rescued_paths(row),
                &lost.nulled | &lost.undeclared,
                "{record}"
            );
            lost.nulled.is_empty()
        };
        self.kept
            .iter()
            .zip(&self.rows)
            .filter(is_unchanged)
            .map(|(&place, _)| place)
            .collect()
    }
}

fn changed_paths(row: &Columns) -> BTreeSet<String> {
    let member = |record: &Stored, name: &str| match record {
        Stored::Record(members) => members[name].clone(),
        other => panic!("{other:?} is no record"),
    };
    let Stored::List(changes) = member(&row["_airbyte_meta"], "changes") else {
        panic!("{row:?} has no changes")
    };
    let path = |change| match member(change, "field") {
        Stored::Text(path) => path,
        other => panic!("{other:?} is no path"),
    };
    changes.iter().map(path).collect()
}

fn rescued_paths(row: &Columns) -> BTreeSet<String> {
    let Some(Stored::Text(text)) = row.get("_airbyte_rescued") else {
        return BTreeSet::new();
    };
    serde_json::from_str::<serde_json::Map<_, _>>(text)
        .unwrap()
        .into_iter()
        .map(|(path, _)| path)
        .collect()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
