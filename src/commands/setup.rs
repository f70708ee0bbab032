//! What several commands start with.

use std::path::Path;

use secrecy::ExposeSecret;
use tracing::warn;

use crate::config::{Config, Environment, JsonFile};
use crate::error::{Error, Result};
use crate::telemetry;

pub fn load_config(path: &Path, environment: &Environment) -> Result<Config> {
    // Deep enough for an `avro_schema` that is given as an object.
    const DEPTH: usize = 256;
    let config = Config::parse(
        &JsonFile {
            role: "config",
            named_by: "--config",
            path,
        }
        .read()?
        .root()
        .to_tree(DEPTH),
        environment,
    )?;
    config
        .access
        .secrets()
        .iter()
        .for_each(|secret| telemetry::hide_secret(secret.expose_secret()));
    warn_all(&config.warnings);
    Ok(config)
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
