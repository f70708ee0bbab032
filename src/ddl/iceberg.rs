//! How each engine opens a sync's Iceberg tables. They have their own schemas, so nothing is
//! created.

use foldhash::HashSet;

use super::sql::{Engine, Script, comment, literal, quoted};
use crate::config::{CatalogSettings, Config, Endpoint, Login, RestSettings, TableOptions};
use crate::error::{Error, Result};
use crate::layout::warehouse_folder;
use crate::schema::names::with_suffix;
use crate::store;

/// The catalog's name in the engine.
const CATALOG: &str = "lake";

pub struct IcebergTable {
    pub stream: String,
    pub namespace: String,
    pub name: String,
    /// The URL of its folder, unless its catalog chooses another.
    pub location: String,
}

pub fn iceberg_statements(
    engine: Engine,
    config: &Config,
    options: &TableOptions,
    tables: &[IcebergTable],
) -> Result<String> {
    let (catalog, mut setup) = (&options.catalog, Script::default());
    setup.note("Run these once a sync has created the tables.");
    if matches!(config.access.endpoint, Endpoint::Custom(_)) {
        setup.note(format!(
            "{engine} needs the store's endpoint and credentials."
        ));
    }
    match engine {
        Engine::Athena => athena(catalog, &mut setup)?,
        Engine::Trino => trino(catalog, &mut setup),
        Engine::Duckdb => duckdb(catalog, &mut setup),
        Engine::Spark => spark(config, catalog, &mut setup)?,
    }
    let (mut text, mut views) = (setup.to_string(), HashSet::default());
    for table in tables {
        let mut script = Script::default();
        let name = format!(
            "{}.{}",
            engine.name(&table.namespace),
            engine.name(&table.name)
        );
        match (engine, catalog) {
            (Engine::Duckdb, CatalogSettings::Folder) => {
                let is_taken = |name: &str| views.contains(&name.to_lowercase());
                let view = if is_taken(&table.name) {
                    with_suffix(&table.name, is_taken)
                } else {
                    table.name.clone()
                };
                let path = table
                    .location
                    .strip_prefix("file://")
                    .unwrap_or(&table.location);
                script.add(format!(
                    "CREATE OR REPLACE VIEW {} AS SELECT * FROM iceberg_scan({})",
                    quoted(&view),
                    literal(path)
                ));
                views.insert(view.to_lowercase());
            }
            (Engine::Trino, CatalogSettings::Folder) => {
                let [schema, own] = [&table.namespace, &table.name].map(|name| name.to_lowercase());
                script.add(format!("CREATE SCHEMA IF NOT EXISTS {}", quoted(&schema)));
                script.add(format!(
                    "CALL system.register_table({}, {}, {})",
                    literal(&schema),
                    literal(&own),
                    literal(&table.location)
                ));
            }
            (Engine::Athena | Engine::Trino, _) => {
                script.add(format!("SELECT * FROM {name} LIMIT 10"))
            }
            (Engine::Duckdb | Engine::Spark, _) => {
                script.add(format!("SELECT * FROM {CATALOG}.{name} LIMIT 10"))
            }
        }
        text += &format!("\n{}{script}", comment(&format!("Stream {}", table.stream)));
    }
    Ok(text)
}

fn athena(catalog: &CatalogSettings, script: &mut Script) -> Result<()> {
    let is_in_glue = match catalog {
        CatalogSettings::Folder => false,
        CatalogSettings::Glue(_) => true,
        CatalogSettings::Rest(rest) => match &rest.login {
            Login::SigV4(service) => service == "glue" || service == "s3tables",
            _ => false,
        },
    };
    if !is_in_glue {
        return Err(Error::config(
            "Athena finds Iceberg tables only through Glue. Set format.catalog.catalog_type to \
             Glue, or use another engine.",
        ));
    }
    script.note("Athena finds the tables in Glue by itself, with their latest columns and rows.");
    Ok(())
}

fn trino(catalog: &CatalogSettings, script: &mut Script) {
    const REGISTERED: &str = "Use an Iceberg catalog that has \
         iceberg.register-table-procedure.enabled=true. A table \
         that is registered stays at the version that it had then, whose files expire after five \
         days. To see later rows, call system.unregister_table and register it again. Never write \
         to it, expire its snapshots or drop it from Trino, which would delete files that the \
         connector needs. With a Glue or REST catalog, none of this is so.";
    script.note(match catalog {
        CatalogSettings::Folder => REGISTERED.to_owned(),
        CatalogSettings::Glue(_) => "Use a catalog that has connector.name=iceberg and \
                                     iceberg.catalog.type=glue."
            .to_owned(),
        CatalogSettings::Rest(rest) => {
            let warehouse = rest
                .warehouse
                .as_ref()
                .map(|name| format!(", iceberg.rest-catalog.warehouse={name}"));
            format!(
                "Use a catalog that has connector.name=iceberg, iceberg.catalog.type=rest{} and \
                 iceberg.rest-catalog.uri={} .{}",
                warehouse.unwrap_or_default(),
                rest.uri,
                login_note(rest)
            )
        }
    });
}

fn duckdb(catalog: &CatalogSettings, script: &mut Script) {
    script.note("DuckDB needs its extension iceberg, and for S3 a secret of type s3.");
    match catalog {
        CatalogSettings::Folder => {}
        CatalogSettings::Glue(glue) => {
            let account = literal(glue.id.as_deref().unwrap_or(":"));
            script.add(format!(
                "ATTACH {account} AS {CATALOG} (TYPE iceberg, ENDPOINT_TYPE 'glue')"
            ));
        }
        CatalogSettings::Rest(rest) => {
            let authorization = match rest.login {
                Login::None => "none",
                Login::SigV4(_) => "sigv4",
                Login::Token(_) | Login::OAuth(_) => {
                    script.note(
                        "It also needs a secret of type iceberg, with the catalog's token or \
                         client.",
                    );
                    "oauth2"
                }
            };
            let (warehouse, uri) = (
                literal(rest.warehouse.as_deref().unwrap_or_default()),
                literal(&rest.uri),
            );
            script.add(format!(
                "ATTACH {warehouse} AS {CATALOG} (TYPE iceberg, ENDPOINT {uri}, \
                 AUTHORIZATION_TYPE '{authorization}')"
            ));
        }
    }
}

fn spark(config: &Config, catalog: &CatalogSettings, script: &mut Script) -> Result<()> {
    let warehouse =
        store::bucket_url(config)? + &warehouse_folder(&config.bucket_path).unwrap_or_default();
    script.note(
        "Spark needs iceberg-spark-runtime. It cannot read a table that has a column of the type \
         time, so make those strings with column_types.",
    );
    let options = match catalog {
        CatalogSettings::Folder => {
            script.note(
                "For S3 it also needs hadoop-aws, with fs.s3.impl set to \
                 org.apache.hadoop.fs.s3a.S3AFileSystem. It must not write to a table while the \
                 connector does; that takes a Glue or REST catalog.",
            );
            vec![
                ("type", Some("hadoop")),
                ("warehouse", Some(warehouse.as_str())),
            ]
        }
        CatalogSettings::Glue(glue) => {
            script.note("It also needs iceberg-aws-bundle.");
            vec![
                ("type", Some("glue")),
                ("warehouse", Some(warehouse.as_str())),
                ("glue.id", glue.id.as_deref()),
                ("glue.endpoint", glue.endpoint.as_deref()),
            ]
        }
        CatalogSettings::Rest(rest) => {
            script.note(format!(
                "For S3 it also needs iceberg-aws-bundle.{}",
                login_note(rest)
            ));
            vec![
                ("type", Some("rest")),
                ("uri", Some(rest.uri.as_str())),
                ("warehouse", rest.warehouse.as_deref()),
            ]
        }
    };
    script.add(format!(
        "SET spark.sql.catalog.{CATALOG} = org.apache.iceberg.spark.SparkCatalog"
    ));
    for (name, value) in options
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    {
        script.add(format!(
            "SET spark.sql.catalog.{CATALOG}.{name} = {}",
            Engine::Spark.name(value)
        ));
    }
    Ok(())
}

fn login_note(rest: &RestSettings) -> &'static str {
    match rest.login {
        Login::None => "",
        _ => " Give the engine its own login to the catalog.",
    }
}
