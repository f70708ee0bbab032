//! A view in DuckDB. It has the declared columns and whatever others the files have, by name, so
//! it still holds when the source adds or drops one.

use serde_json::{Value, json};

use super::columns::{Column, Columns, SqlType};
use super::partitions::Partition;
use super::sql::{Engine, Script, indented, literal, quoted};
use super::table::Table;
use super::{current, hive};
use crate::config::{CsvOptions, Format, JsonLayout, TextCodec};
use crate::layout::DEFAULT_PARTITION;

const ENGINE: Engine = Engine::Duckdb;
/// The column in which the reader gives each row's file.
const FILE: &str = "_airbyte_file_url";

pub fn write(table: &Table, script: &mut Script) {
    let partitions: Vec<&Partition> = table.partitions().collect();
    let columns = Columns::new(ENGINE, table, &partitions, script);
    let query = if table.format.is_typed() {
        with_declared(
            &columns.stored,
            type_name,
            from_files(table, &columns, "", script),
        )
    } else {
        script.note(
            "A value that does not fit its declared type is read as null, and a column that is not \
             declared as text. Inside an object or an array, only the declared fields are read, \
             and a fraction in an integer is rounded. Run these again when the source changes a \
             type.",
        );
        let as_text = if matches!(table.format, Format::Json { .. }) {
            " ->> '$'"
        } else {
            ""
        };
        let texts = with_declared(
            &columns.stored,
            |_| "VARCHAR".to_owned(),
            from_files(table, &columns, as_text, script),
        );
        let conversions: Vec<String> = columns.stored.iter().filter_map(conversion).collect();
        match conversions[..] {
            [] => texts,
            _ => format!(
                "SELECT * REPLACE (\n{}\n) FROM (\n{texts}\n)",
                indented(conversions)
            ),
        }
    };
    script.add(format!(
        "CREATE OR REPLACE VIEW {} AS\n{query}",
        quoted(&table.name)
    ));
    current::write(ENGINE, table, &columns, script);
}

/// Adds the declared columns that no file has yet.
fn with_declared(columns: &[Column], type_name: fn(&SqlType) -> String, query: String) -> String {
    if columns.is_empty() {
        return query;
    }
    let null = |column: &Column| {
        format!(
            "NULL::{} AS {}",
            type_name(&column.kind),
            quoted(&column.name)
        )
    };
    format!(
        "SELECT\n{}\nWHERE false\nUNION ALL BY NAME\n{query}",
        indented(columns.iter().map(null))
    )
}

/// `suffix` is applied to each column of the files.
fn from_files(table: &Table, columns: &Columns, suffix: &str, script: &mut Script) -> String {
    let (function, mut arguments) = reader(table, columns, script);
    arguments.insert(0, literal(&pattern(table)));
    // DuckDB's own would also take folders above the table's for partitions, and let a folder's
    // value hide a column of the same name.
    arguments.push("hive_partitioning = false".to_owned());
    // A stream with no records has no file.
    arguments.push("allow_empty = true".to_owned());
    let select = |selected: Vec<String>, arguments: Vec<String>| {
        format!(
            "SELECT\n{}\nFROM {function}(\n{}\n)",
            indented(selected),
            indented(arguments)
        )
    };
    if columns.partitions.is_empty() {
        return select(vec![format!("COLUMNS(*){suffix}")], arguments);
    }
    arguments.push(format!("filename = {}", literal(FILE)));
    let names = columns
        .partitions
        .iter()
        .map(|column| column.name.to_lowercase());
    let others: Vec<String> = names
        .chain([FILE.to_owned()])
        .map(|name| literal(&name))
        .collect();
    let url = quoted(FILE);
    let mut selected = vec![
        format!(
            "COLUMNS(lambda name: lower(name) NOT IN ({})){suffix}",
            others.join(", ")
        ),
        // With no file, the reader gives no such column, and this one stands in for it.
        format!("NULL::VARCHAR AS {url}"),
    ];
    let depths = (2..table.folders.len() + 2).rev();
    let folders = table
        .folders
        .iter()
        .zip(depths)
        .filter_map(|(folder, depth)| Some((folder.partition.as_ref()?, depth)));
    selected.extend(
        folders
            .zip(&columns.partitions)
            .map(|((partition, depth), column)| partition_value(partition, depth, column)),
    );
    format!(
        "SELECT * EXCLUDE ({url}) FROM (\n{}\n)",
        select(selected, arguments)
    )
}

/// `depth` is the folder's place from the end of the key.
fn partition_value(partition: &Partition, depth: usize, column: &Column) -> String {
    let start = partition
        .label
        .as_ref()
        .map_or(1, |label| label.chars().count() + 2);
    let folder = format!("split_part({}, '/', -{depth})", quoted(FILE));
    let text = format!("nullif(url_decode(substr({folder}, {start})), '{DEFAULT_PARTITION}')");
    let value = match &column.kind {
        SqlType::Text => text,
        kind => format!("TRY_CAST({text} AS {})", type_name(kind)),
    };
    format!("{value} AS {}", quoted(&column.name))
}

fn pattern(table: &Table) -> String {
    let escape = |text: &str| {
        text.replace('[', "[[]")
            .replace('*', "[*]")
            .replace('?', "[?]")
    };
    let location = table
        .location
        .strip_prefix("file://")
        .unwrap_or(&table.location);
    let mut glob = table.glob(escape);
    // Files from before a change of compression belong to the table too.
    if table.text_codec().is_some() && table.has_usual_extension() {
        glob = format!("{}*", glob.trim_end_matches(".gz").trim_end_matches(".zst"));
    }
    // Unlike the other engines, DuckDB would also look into `_manifests`.
    let may_fit_manifests = glob.starts_with("*/") && glob.trim_end_matches('*').ends_with(".json");
    if may_fit_manifests {
        glob.insert_str(0, "[!_]");
    }
    escape(location) + &glob
}

fn reader(table: &Table, columns: &Columns, script: &mut Script) -> (&'static str, Vec<String>) {
    let (function, mut arguments) = match table.format {
        Format::Parquet(_) => ("read_parquet", vec!["union_by_name = true".to_owned()]),
        Format::Avro(_) => {
            script.note("DuckDB needs its extension avro for this view.");
            ("read_avro", vec!["union_by_name = true".to_owned()])
        }
        Format::Json {
            layout, flattened, ..
        } => {
            let has_fixed_columns = table.has_metadata && !flattened;
            (
                "read_json",
                json_arguments(
                    *layout,
                    has_fixed_columns.then_some(&columns.stored),
                    script,
                ),
            )
        }
        Format::Csv { options, .. } => {
            ("read_csv", csv_arguments(options, &columns.stored, script))
        }
    };
    let compression = table.text_codec().filter(|_| !table.has_usual_extension());
    arguments.extend(compression.map(|codec| match codec {
        TextCodec::None => "compression = 'uncompressed'".to_owned(),
        TextCodec::Gzip(_) => "compression = 'gzip'".to_owned(),
        TextCodec::Zstd(_) => "compression = 'zstd'".to_owned(),
    }));
    (function, arguments)
}

fn json_arguments(
    layout: JsonLayout,
    fixed: Option<&Vec<Column>>,
    script: &mut Script,
) -> Vec<String> {
    let format = if layout == JsonLayout::Array {
        "array"
    } else {
        "newline_delimited"
    };
    let mut arguments = vec![format!("format = '{format}', records = true")];
    match fixed {
        Some(columns) => arguments.push(columns_argument(columns, "JSON")),
        None => {
            // A sample would miss a column that few rows have.
            script.note(
                "To find the columns, each query first reads all files. For a large table, write \
                 Parquet.",
            );
            let detection = [
                "union_by_name = true, maximum_depth = 1",
                "sample_size = -1, maximum_sample_files = -1",
                "map_inference_threshold = -1, field_appearance_threshold = 0",
            ];
            arguments.extend(detection.map(str::to_owned));
        }
    }
    arguments
}

fn csv_arguments(options: &CsvOptions, columns: &[Column], script: &mut Script) -> Vec<String> {
    let delimiter = literal(&char::from(options.delimiter).to_string());
    let mut arguments = vec![format!(
        r#"delim = {delimiter}, quote = '"', escape = '"', new_line = '\r\n', comment = '', skip = 0"#
    )];
    if options.include_header {
        arguments.push("header = true, union_by_name = true, all_varchar = true".to_owned());
    } else {
        hive::note_positions(script);
        arguments.push(format!(
            "header = false, auto_detect = false, {}",
            columns_argument(columns, "VARCHAR")
        ));
    }
    match &options.null_text {
        Some(text) => arguments.push(format!(
            "nullstr = {}, allow_quoted_nulls = false",
            literal(text)
        )),
        None => script.note(
            "Empty text is read as null, since the files do not tell them apart. Set null_text if \
             they must.",
        ),
    }
    arguments
}

fn columns_argument(columns: &[Column], kind: &str) -> String {
    let pairs: Vec<String> = columns
        .iter()
        .map(|column| format!("{}: '{kind}'", literal(&column.name)))
        .collect();
    format!("columns = {{{}}}", pairs.join(", "))
}

/// Turns a column of text into its type.
fn conversion(column: &Column) -> Option<String> {
    let name = quoted(&column.name);
    let value = match &column.kind {
        SqlType::Text => return None,
        SqlType::Instant => current::duckdb_instant(&name),
        SqlType::Array(_) | SqlType::Struct(_) => {
            format!(
                "TRY(from_json({name}, {}))",
                literal(&structure(&column.kind).to_string())
            )
        }
        // A cast alone would round 7.5 to 8.
        SqlType::Long => format!(
            "CASE WHEN TRY_CAST({name} AS DOUBLE) % 1 = 0 THEN TRY_CAST({name} AS BIGINT) END"
        ),
        kind => format!("TRY_CAST({name} AS {})", type_name(kind)),
    };
    Some(format!("{value} AS {name}"))
}

/// A type in the form that `from_json` takes.
fn structure(kind: &SqlType) -> Value {
    match kind {
        SqlType::Array(items) => json!([structure(items)]),
        SqlType::Struct(fields) => fields
            .iter()
            .map(|field| (field.name.clone(), structure(&field.kind)))
            .collect(),
        other => type_name(other).into(),
    }
}

fn type_name(kind: &SqlType) -> String {
    let name = match kind {
        SqlType::Boolean => "BOOLEAN",
        SqlType::Int => "INTEGER",
        SqlType::Long => "BIGINT",
        SqlType::Float => "FLOAT",
        SqlType::Double => "DOUBLE",
        SqlType::Text => "VARCHAR",
        SqlType::Json => "JSON",
        SqlType::Binary => "BLOB",
        SqlType::Date => "DATE",
        // Parquet's times are marked as UTC.
        SqlType::Time => "TIMETZ",
        SqlType::Instant => "TIMESTAMPTZ",
        SqlType::LocalTimestamp => "TIMESTAMP",
        SqlType::Decimal(precision, scale) => &format!("DECIMAL({precision},{scale})"),
        SqlType::Array(items) => &format!("{}[]", type_name(items)),
        SqlType::Map(values) => &format!("MAP(VARCHAR, {})", type_name(values)),
        SqlType::Struct(fields) => {
            let field =
                |field: &Column| format!("{} {}", quoted(&field.name), type_name(&field.kind));
            &format!(
                "STRUCT({})",
                fields.iter().map(field).collect::<Vec<_>>().join(", ")
            )
        }
    };
    name.to_owned()
}
