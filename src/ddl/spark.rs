//! A table of one of Spark's own data sources.

use super::columns::Columns;
use super::sql::{Engine, Script, backticked, hive_literal};
use super::table::Table;
use super::{current, hive};
use crate::config::{Format, JsonLayout, ParquetCodec, TextCodec};

const ENGINE: Engine = Engine::Spark;

pub fn write(table: &Table, script: &mut Script) {
    // Spark looks either for partitions or through all folders, and never both.
    let mut partitions = table.hive_partitions();
    let is_recursive = partitions.len() < table.folders.len();
    if is_recursive {
        partitions.clear();
    }
    let columns = Columns::new(ENGINE, table, &partitions, script);
    if !hive::has_columns(table, &columns, script) {
        return;
    }
    note_limits(table, script);
    let (source, mut options) = data_source(table.format);
    options.extend(is_recursive.then(|| ("recursiveFileLookup", "true".to_owned())));
    let [name, current_name] =
        [&table.name, &table.current_name].map(|name| ENGINE.catalog_name(name));
    let mut statement = format!(
        "CREATE TABLE IF NOT EXISTS {} (\n{}\n)\nUSING {source}",
        backticked(&name),
        hive::column_list(ENGINE, columns.all())
    );
    if !options.is_empty() {
        statement += &format!("\nOPTIONS (\n{}\n)", hive::properties(&options));
    }
    if !partitions.is_empty() {
        let names: Vec<String> = partitions
            .iter()
            .map(|partition| backticked(&partition.name))
            .collect();
        statement += &format!("\nPARTITIONED BY ({})", names.join(", "));
    }
    let location = match table.location.strip_prefix("s3://") {
        Some(rest) => format!("s3a://{rest}"),
        None => table.location.clone(),
    };
    script.add(format!("{statement}\nLOCATION {}", hive_literal(&location)));
    let has_view = current::write(ENGINE, table, &columns, script);
    if name != table.name {
        script.note(format!(
            "Spark's catalog takes only letters, digits and _ in a name, so the table is {name}, \
             and a temporary view has the stream's name."
        ));
        script.add(alias(&table.name, &name));
        if has_view {
            script.add(alias(&table.current_name, &current_name));
        }
    }
    if !partitions.is_empty() {
        script
            .note("Run MSCK REPAIR TABLE again after each sync that adds or empties a partition.");
        script.add(format!(
            "MSCK REPAIR TABLE {} SYNC PARTITIONS",
            backticked(&name)
        ));
    }
}

fn alias(name: &str, target: &str) -> String {
    format!(
        "CREATE OR REPLACE TEMPORARY VIEW {} AS SELECT * FROM {}",
        backticked(name),
        backticked(target)
    )
}

fn data_source(format: &Format) -> (&'static str, Vec<(&'static str, String)>) {
    let is_multiline = ("multiLine", "true".to_owned());
    // A timestamp with no zone is in UTC, whatever the session's zone is.
    let in_utc = ("timeZone", "UTC".to_owned());
    match format {
        Format::Parquet(_) => ("parquet", Vec::new()),
        Format::Avro(_) => ("avro", Vec::new()),
        Format::Json {
            layout: JsonLayout::Array,
            ..
        } => ("json", vec![in_utc, is_multiline]),
        Format::Json { .. } => ("json", vec![in_utc]),
        Format::Csv { options, .. } => {
            // Spark reads escapes in the separator once more.
            let separator = char::from(options.delimiter)
                .to_string()
                .replace('\\', "\\\\");
            let mut all = vec![
                ("header", options.include_header.to_string()),
                ("sep", separator),
                ("escape", "\"".to_owned()),
                is_multiline,
                in_utc,
            ];
            all.extend(options.null_text.clone().map(|text| ("nullValue", text)));
            ("csv", all)
        }
    }
}

fn note_limits(table: &Table, script: &mut Script) {
    match table.format {
        Format::Avro(_) => script.note("Spark needs the package spark-avro for this table."),
        Format::Parquet(options) if options.codec == ParquetCodec::Brotli => script
            .note("Warning: Spark has no BROTLI codec unless you add one. Use SNAPPY or ZSTD."),
        Format::Parquet(_) => {}
        Format::Json { .. } | Format::Csv { .. } => {
            script.note("A value that does not fit its declared type is read as null.")
        }
    }
    if matches!(table.format, Format::Csv { .. }) {
        hive::note_positions(script);
    }
    if matches!(table.text_codec(), Some(TextCodec::Zstd(_))) {
        script.note("Spark may need Hadoop's native library to read .zst files.");
    }
}
