//! SQL that makes each stream's files a table. Nothing here does I/O.
//!
//! A [`Table`] says what a stream's files hold and where they are, whatever the engine. Each
//! engine's file turns that into statements, and says in comments what the engine would misread.

mod athena;
mod columns;
mod current;
mod duckdb;
mod hive;
mod iceberg;
mod partitions;
mod spark;
mod sql;
mod table;
mod trino;

pub use iceberg::{IcebergTable, iceberg_statements};
pub use sql::{Engine, comment};
pub use table::{Identity, Table};

use crate::config::{Config, Endpoint, Format, JsonLayout};
use crate::error::{Error, Result};
use sql::Script;

/// The statements for all tables.
pub fn statements(engine: Engine, config: &Config, mut tables: Vec<Table>) -> Result<String> {
    refuse_unreadable(engine, config)?;
    table::name_apart(&mut tables);
    let mut text = comment(&introduction(engine, config));
    for table in &tables {
        let mut script = Script::default();
        let write = match engine {
            Engine::Athena => athena::write,
            Engine::Trino => trino::write,
            Engine::Duckdb => duckdb::write,
            Engine::Spark => spark::write,
        };
        table.add_notes(engine, &tables, &mut script);
        write(table, &mut script);
        text += &format!("\n{}{script}", comment(&format!("Stream {}", table.stream)));
    }
    Ok(text)
}

fn refuse_unreadable(engine: Engine, config: &Config) -> Result<()> {
    if engine == Engine::Athena && matches!(config.access.endpoint, Endpoint::Folder(_)) {
        return Err(Error::config(
            "Athena reads only S3, and s3_endpoint names a local folder. Use a config for the \
             bucket, or --engine duckdb.",
        ));
    }
    if engine.is_trino()
        && matches!(
            config.format,
            Format::Json {
                layout: JsonLayout::Array,
                ..
            }
        )
    {
        return Err(Error::config(format!(
            "{engine} cannot read files that hold a JSON array. Write JSON Lines or Parquet, or \
             use --engine duckdb or spark."
        )));
    }
    Ok(())
}

fn introduction(engine: Engine, config: &Config) -> String {
    const KEPT: &str =
        "A table that exists is kept. To give it new columns, drop it first; its files stay.";
    let mut text = match engine {
        Engine::Athena => format!("Run each statement by itself, in the tables' database. {KEPT}"),
        Engine::Trino => {
            format!("Run these in a schema of a Hive catalog, once each stream has a file. {KEPT}")
        }
        Engine::Spark => format!("Run these in the tables' database. {KEPT}"),
        Engine::Duckdb => "Run these in DuckDB 2.0 or later. A stream that has no file gets an \
                           empty view, to which DuckDB adds a column named empty."
            .to_owned(),
    };
    match (&config.access.endpoint, engine) {
        (Endpoint::Custom(_), Engine::Athena) => {
            text += " Athena reads only Amazon S3, whatever s3_endpoint says."
        }
        (Endpoint::Custom(_), _) => {
            text += &format!(" {engine} needs the store's endpoint and credentials.")
        }
        (Endpoint::Aws, Engine::Duckdb) => {
            text += " DuckDB needs a secret of type s3 for the bucket."
        }
        _ => {}
    }
    text
}
