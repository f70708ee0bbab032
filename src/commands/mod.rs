//! The three commands, and what they share.

mod arguments;
mod check;
mod spec;
mod write;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use crate::config::{Config, Environment, read_json_file};
use crate::engine::Reporter;
use crate::failure::{Failure, Result};
use crate::protocol::Output;
use arguments::Command;

/// Runs the command that `arguments` name, the first being the program's own name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let output = Arc::new(Output::new());
    exit_on_panic();
    let outcome = arguments::parse(arguments).and_then(|command| match command {
        Command::Spec => spec::run(&output),
        Command::Check { config } => {
            output.connection_status(&check::run(&config, &output));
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
        Output::new().error(&Failure::system(message));
        std::process::exit(1);
    }));
}

fn load_config(path: &Path, environment: &Environment, output: &Output) -> Result<Config> {
    // Deep enough for an `avro_schema` that is given as an object.
    const DEPTH: usize = 256;
    let config = read_json_file("config", path, |json| Config::parse(&json.to_tree(DEPTH), environment))?;
    output.hide(config.access.secrets());
    output.warn_all(&config.warnings);
    Ok(config)
}

/// Runs `work` with a runtime for the network, and does not wait for requests that it leaves behind.
fn with_runtime<T>(environment: &Environment, work: impl FnOnce(&tokio::runtime::Runtime) -> Result<T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(environment.cores.div_ceil(4).min(4))
        .enable_all()
        .build();
    let runtime =
        runtime.map_err(|error| Failure::system(format!("The connector could not start its threads: {error}.")))?;
    let outcome = work(&runtime);
    runtime.shutdown_background();
    outcome
}
