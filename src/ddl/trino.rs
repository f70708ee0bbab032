//! A table in Trino's Hive connector, in the current catalog and schema.

use super::columns::{Column, Columns, SqlType};
use super::sql::{Engine, Script, indented, literal, quoted};
use super::table::Table;
use super::{current, hive};
use crate::config::Format;

const ENGINE: Engine = Engine::Trino;

pub fn write(table: &Table, script: &mut Script) {
    let partitions = table.hive_partitions();
    let columns = Columns::new(ENGINE, table, &partitions, script);
    if !hive::has_columns(table, &columns, script) {
        return;
    }
    hive::note_trinos_limits(ENGINE, table, script);
    if partitions.len() < table.folders.len() {
        script.note(
            "Warning: the files lie in folders that are no partitions. Unless the catalog has \
             hive.recursive-directories=true, Trino finds no rows.",
        );
    }
    let mut properties = vec![format!("external_location = {}", literal(&table.location))];
    properties.extend(format_properties(table, &columns));
    if !partitions.is_empty() {
        let names = partitions
            .iter()
            .map(|partition| literal(&partition.name.to_lowercase()));
        properties.push(format!(
            "partitioned_by = ARRAY[{}]",
            names.collect::<Vec<_>>().join(", ")
        ));
    }
    script.add(format!(
        "CREATE TABLE IF NOT EXISTS {} (\n{}\n) WITH (\n{}\n)",
        quoted(&table.name),
        indented(columns.all().map(declaration)),
        indented(properties)
    ));
    current::write(ENGINE, table, &columns, script);
    if !partitions.is_empty() {
        script.note("Run the CALL again after each sync that adds or empties a partition.");
        script.add(format!(
            "CALL system.sync_partition_metadata(\n  schema_name => current_schema, \
             table_name => {}, mode => 'FULL', case_sensitive => false)",
            literal(&table.name.to_lowercase())
        ));
    }
}

fn format_properties(table: &Table, columns: &Columns) -> Vec<String> {
    let character = |code: u32| format!("U&'\\{code:04X}'");
    match table.format {
        Format::Parquet(_) => vec!["format = 'PARQUET'".to_owned()],
        Format::Avro(_) => vec![
            "format = 'AVRO'".to_owned(),
            format!(
                "avro_schema_literal = {}",
                literal(&hive::avro_reader_schema(table, columns))
            ),
        ],
        // The format JSON fails on an object in a column of text.
        Format::Json { .. } => vec!["format = 'OPENX_JSON'".to_owned()],
        Format::Csv { options, .. } => {
            let separator = match options.delimiter {
                byte if byte.is_ascii_control() => character(byte.into()),
                byte => literal(&char::from(byte).to_string()),
            };
            let mut properties = vec![
                "format = 'CSV'".to_owned(),
                format!("csv_separator = {separator}"),
                format!("csv_escape = {}", character(hive::CSV_ESCAPE.into())),
            ];
            properties.extend(
                options
                    .include_header
                    .then(|| format!("skip_header_line_count = {}", hive::header_lines(table))),
            );
            properties
        }
    }
}

fn declaration(column: &Column) -> String {
    format!("{} {}", quoted(&column.name), type_name(&column.kind))
}

fn type_name(kind: &SqlType) -> String {
    let name = match kind {
        SqlType::Boolean => "boolean",
        SqlType::Int => "integer",
        SqlType::Long | SqlType::Time => "bigint",
        SqlType::Float => "real",
        SqlType::Double => "double",
        SqlType::Text | SqlType::Json => "varchar",
        SqlType::Binary => "varbinary",
        SqlType::Date => "date",
        SqlType::Instant | SqlType::LocalTimestamp => "timestamp",
        SqlType::Decimal(precision, scale) => &format!("decimal({precision},{scale})"),
        SqlType::Array(items) => &format!("array({})", type_name(items)),
        SqlType::Map(values) => &format!("map(varchar, {})", type_name(values)),
        SqlType::Struct(fields) => &format!(
            "row({})",
            fields
                .iter()
                .map(declaration)
                .collect::<Vec<_>>()
                .join(", ")
        ),
    };
    name.to_owned()
}
