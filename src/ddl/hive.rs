//! What the engines that keep their tables in a Hive catalog have in common.

use foldhash::HashSet;
use serde_json::Value;

use super::columns::{Column, Columns, SqlType};
use super::sql::{Engine, Script, backticked, hive_literal, indented};
use super::table::Table;
use crate::config::{AvroCodec, Format, ParquetCodec};

/// OpenCSV drops its escape character, which is a backslash unless it is given another. It cannot
/// be turned off, so it gets one that text seldom has.
pub const CSV_ESCAPE: char = '\u{1}';

/// Athena's and Spark's list of columns.
pub fn column_list<'a>(engine: Engine, columns: impl Iterator<Item = &'a Column>) -> String {
    indented(columns.map(|column| {
        format!(
            "{} {}",
            backticked(&column.name),
            type_name(engine, &column.kind)
        )
    }))
}

fn type_name(engine: Engine, kind: &SqlType) -> String {
    let name = match kind {
        SqlType::Boolean => "boolean",
        SqlType::Int => "int",
        SqlType::Long | SqlType::Time => "bigint",
        SqlType::Float => "float",
        SqlType::Double => "double",
        SqlType::Text | SqlType::Json => "string",
        SqlType::Binary => "binary",
        SqlType::Date => "date",
        SqlType::LocalTimestamp if engine == Engine::Spark => "timestamp_ntz",
        SqlType::Instant | SqlType::LocalTimestamp => "timestamp",
        SqlType::Decimal(precision, scale) => &format!("decimal({precision},{scale})"),
        SqlType::Array(items) => &format!("array<{}>", type_name(engine, items)),
        SqlType::Map(values) => &format!("map<string,{}>", type_name(engine, values)),
        SqlType::Struct(fields) => {
            let field = |field: &Column| {
                format!(
                    "{}:{}",
                    backticked(&field.name),
                    type_name(engine, &field.kind)
                )
            };
            &format!(
                "struct<{}>",
                fields.iter().map(field).collect::<Vec<_>>().join(",")
            )
        }
    };
    name.to_owned()
}

pub fn properties(pairs: &[(impl AsRef<str>, String)]) -> String {
    indented(
        pairs.iter().map(|(key, value)| {
            format!("{} = {}", hive_literal(key.as_ref()), hive_literal(value))
        }),
    )
}

/// Whether there is anything to declare. A table of JSON objects that have no declared fields and
/// no metadata has no column.
pub fn has_columns(table: &Table, columns: &Columns, script: &mut Script) -> bool {
    if matches!(table.format, Format::Json { .. }) && table.columns.declared.is_empty() {
        script.note(
            "Warning: the source declares no fields, so the table has no column for any of them.",
        );
    }
    if columns.stored.is_empty() {
        script.note("Warning: no table is made, since it would have no column.");
    }
    !columns.stored.is_empty()
}

/// The schema by which Trino reads the files. Without one it finds no field that has a capital in
/// its name.
pub fn avro_reader_schema(table: &Table, columns: &Columns) -> String {
    let text = table.columns.avro_schema.as_deref().unwrap_or_default();
    let Ok(mut schema) = serde_json::from_str::<Value>(text) else {
        // It is nested too deeply to be parsed, and is valid as it is.
        return text.to_owned();
    };
    let is_partition = |field: &Value| {
        let name = field["name"].as_str().unwrap_or_default();
        columns
            .partitions
            .iter()
            .any(|partition| partition.name.eq_ignore_ascii_case(name))
    };
    if let Some(fields) = schema["fields"].as_array_mut() {
        fields.retain(|field| !is_partition(field));
    }
    simplify(&mut schema);
    schema.to_string()
}

/// Makes numbers of the times that are declared as numbers, and drops what a reader does not need.
fn simplify(schema: &mut Value) {
    match schema {
        Value::Array(branches) => branches.iter_mut().for_each(simplify),
        Value::Object(members) => {
            members.shift_remove("doc");
            // Two fields that differ only in case would fail every query.
            if let Some(Value::Array(fields)) = members.get_mut("fields") {
                let mut names = HashSet::default();
                fields.retain(|field| names.insert(field["name"].to_string().to_lowercase()));
            }
            let logical = members.get("logicalType").and_then(Value::as_str);
            match logical.unwrap_or_default() {
                "local-timestamp-millis" => members["logicalType"] = "timestamp-millis".into(),
                name if name.ends_with("-micros") || matches!(name, "time-millis" | "uuid") => {
                    members.shift_remove("logicalType");
                }
                _ => {}
            }
            let inner = members
                .iter_mut()
                .filter(|(key, _)| matches!(key.as_str(), "type" | "fields" | "items" | "values"));
            inner.for_each(|(_, schema)| simplify(schema));
        }
        _ => {}
    }
}

/// What Trino's Hive connector, and so Athena, does not read as it was written.
pub fn note_trinos_limits(engine: Engine, table: &Table, script: &mut Script) {
    match table.format {
        Format::Csv { .. } => {
            script.note(format!(
                "Warning: {engine} splits a CSV row at a line break in a value. It reads every \
                 column as text, and null as empty text. It would drop backslashes, so the escape \
                 character is set to U+0001."
            ));
            note_positions(script);
        }
        Format::Parquet(options) if options.codec == ParquetCodec::Brotli => {
            script.note(format!(
                "Warning: {engine} cannot read Parquet with BROTLI, so queries will fail. Use \
                 SNAPPY or ZSTD."
            ));
        }
        Format::Avro(AvroCodec::Xz(_)) => {
            script.note(format!(
                "Warning: {engine} cannot read Avro with xz, so queries will fail. Use snappy or \
                 zstandard."
            ));
        }
        Format::Parquet(_) => script.note(format!(
            "{engine} shows timestamps in UTC, to the millisecond."
        )),
        Format::Json { .. } => script
            .note("A value that does not fit its declared type fails the query that reads it."),
        Format::Avro(_) => {}
    }
}

/// Trino splits CSV into lines first, so a line break in a column's name lengthens the header.
pub fn header_lines(table: &Table) -> usize {
    let names = table.columns.stored.iter().map(|field| &field.column);
    let breaks = |name: &String| name.replace("\r\n", "\n").matches(['\r', '\n']).count();
    1 + names.map(breaks).sum::<usize>()
}

pub fn note_positions(script: &mut Script) {
    script.note(
        "Warning: CSV is read by position. Once the source adds or drops a column, earlier files \
         are misread until the stream is overwritten.",
    );
}
