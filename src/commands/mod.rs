//! The three commands, and what they share.

mod arguments;
mod check;
mod spec;
mod write;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use secrecy::ExposeSecret;
use tracing::warn;

use crate::airbyte::{Output, Streams, read_catalog};
use crate::config::{Config, Environment, JsonFile};
use crate::error::{Error, Result};
use crate::pipeline::{Plan, Reporter};
use crate::telemetry;
use arguments::Command;

/// Runs the command that `arguments` name, the first being the program's own name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let output = Arc::new(Output::new());
    exit_on_panic();
    let log = output.clone();
    telemetry::start_logging(move |level, message| log.log(level, message));
    let outcome = arguments::parse(arguments).and_then(|command| match command {
        Command::Spec => spec::run(&output),
        Command::Check { config, catalog } => {
            output.connection_status(&check::run(&config, catalog.as_deref()));
            Ok(())
        }
        Command::Write { config, catalog } => write::run(&config, &catalog, &output),
    });
    output.finish();
    match outcome.and_then(|()| output.check_open()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            output.error(&failure);
            ExitCode::FAILURE
        }
    }
}

/// A thread that died would leave the others waiting for ever.
fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let message = format!(
            "The connector hit a bug: {panic}. No STATE was echoed early, so the sync can be run again. Please report this."
        );
        Output::new().error(&Error::system(message));
        std::process::exit(1);
    }));
}

fn load_config(path: &Path, environment: &Environment) -> Result<Config> {
    // Deep enough for an `avro_schema` that is given as an object.
    const DEPTH: usize = 256;
    let config = Config::parse(
        &JsonFile {
            role: "config",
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

/// Adds the catalog's streams to `plan`.
fn load_catalog(path: &Path, config: &Config, plan: &mut Plan) -> Result<Streams> {
    let (catalog, outline) = JsonFile {
        role: "catalog",
        path,
    }
    .read_split()?;
    let (streams, warnings) = read_catalog(&catalog, outline.root(), |spec| {
        plan.add_stream(config, spec)
    })
    .map_err(|failure| failure.at(format!("In the catalog file {}", path.display())))?;
    warn_all(&warnings);
    Ok(streams)
}

fn warn_all(warnings: &[String]) {
    warnings.iter().for_each(|warning| warn!("{warning}"));
}

/// Runs `work` with a runtime for the network, and does not wait for requests that it leaves behind.
fn with_runtime<T>(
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
