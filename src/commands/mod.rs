//! The three commands.

mod arguments;
mod check;
mod probe;
mod setup;
mod spec;
mod write;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use crate::airbyte::Output;
use crate::error::Error;
use crate::pipeline::Acknowledger;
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
    match outcome.and_then(|()| output.flush()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output.error(&error);
            ExitCode::FAILURE
        }
    }
}

/// A thread that died would leave the others waiting for ever.
fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let message = format!(
            "The connector hit a bug: {panic}. No STATE was echoed early, so the sync can be run \
             again. Please report this."
        );
        Output::new().error(&Error::system(message));
        std::process::exit(1);
    }));
}
