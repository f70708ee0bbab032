//! What several commands start with.

use std::path::Path;

use secrecy::ExposeSecret;
use tracing::warn;

use crate::config::{Config, Environment, JsonFile, TableOptions};
use crate::error::{Error, Result};
use crate::json::Document;
use crate::telemetry;

pub fn config_file(path: &Path) -> JsonFile<'_> {
    JsonFile {
        role: "config",
        named_by: "--config",
        path,
    }
}

pub fn load_config(path: &Path, environment: &Environment) -> Result<Config> {
    parse_config(&config_file(path).read()?, environment)
}

pub fn parse_config(document: &Document, environment: &Environment) -> Result<Config> {
    let config = Config::parse(&document.root().to_tree(Config::MAX_DEPTH), environment)?;
    adopt_config(&config);
    Ok(config)
}

/// Keeps its secrets out of the log, and logs its warnings.
pub fn adopt_config(config: &Config) {
    let of_catalog = config.table.as_ref().and_then(TableOptions::secret);
    for secret in config.access.secrets().iter().chain(of_catalog) {
        telemetry::hide_secret(secret.expose_secret());
    }
    warn_all(&config.warnings);
}

pub fn warn_all(warnings: &[String]) {
    warnings.iter().for_each(|warning| warn!("{warning}"));
}

/// Runs `work` with a runtime for the network, and does not wait for requests that it leaves
/// behind.
pub fn with_runtime<T>(
    environment: &Environment,
    work: impl FnOnce(&tokio::runtime::Runtime) -> Result<T>,
) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(environment.cores.div_ceil(4).min(4))
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| {
        Error::system(format!(
            "The connector could not start its threads: {error}."
        ))
    })?;
    let outcome = work(&runtime);
    runtime.shutdown_background();
    outcome
}
