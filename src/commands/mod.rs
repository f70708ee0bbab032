//! The commands, and the two ways in which they report.

mod arguments;
mod catalog;
mod check;
mod console;
#[cfg(feature = "kafka")]
mod consume;
mod ddl;
mod probe;
mod reporter;
mod setup;
mod signals;
mod spec;
mod tables;
mod write;

use std::ffi::OsString;
use std::process::ExitCode;

use indicatif::ProgressBar;

use crate::error::{Error, Result};
use crate::telemetry::{self, Progress};
use arguments::{Command, OutputStyle};
use console::Purpose;
use reporter::Reporter;

/// Runs the command that `arguments` name, the first being the program's own name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let (command, style) = arguments::parse(arguments);
    let purpose = match (&command, style) {
        (Ok(Command::Catalog(_)), _) => Some(Purpose::Json),
        (Ok(Command::Ddl(_)), _) => Some(Purpose::Sql),
        (_, OutputStyle::Json) => Some(Purpose::JsonLog),
        (Ok(Command::Consume(_)), OutputStyle::Text) => Some(Purpose::Service),
        (_, OutputStyle::Text) => Some(Purpose::Log),
        (_, OutputStyle::Airbyte) => None,
    };
    let progress_line = Progress::live_line();
    let reporter = Reporter::new(purpose, progress_line.clone());
    exit_on_panic(purpose);
    let log = reporter.clone();
    telemetry::start_logging(move |level, message| log.log(level, message));
    let outcome = command.and_then(|command| dispatch(command, &reporter, &progress_line));
    progress_line.finish_and_clear();
    match outcome.and_then(|()| reporter.acknowledger().flush()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            reporter.error(&error);
            ExitCode::FAILURE
        }
    }
}

fn dispatch(command: Command, reporter: &Reporter, progress_line: &ProgressBar) -> Result<()> {
    match command {
        Command::Spec(_) => spec::run(reporter),
        Command::Check(arguments) => check::run(&arguments, reporter),
        Command::Write(arguments) => write::run(&arguments, reporter, progress_line),
        #[cfg(feature = "kafka")]
        Command::Consume(arguments) => consume::run(&arguments),
        #[cfg(not(feature = "kafka"))]
        Command::Consume(_) => Err(Error::config(
            "This build has no consume command. Build it with the feature kafka.",
        )),
        Command::Catalog(arguments) => catalog::run(&arguments),
        Command::Ddl(arguments) => ddl::run(&arguments),
    }
}

/// A thread that died would leave the others waiting for ever.
fn exit_on_panic(purpose: Option<Purpose>) {
    std::panic::set_hook(Box::new(move |panic| {
        let message = format!(
            "The connector hit a bug: {panic}. Nothing was acknowledged early, so it can be run \
             again. Please report this."
        );
        // The thread may hold the locks of the usual reporter.
        Reporter::new(purpose, ProgressBar::hidden()).error(&Error::system(message));
        std::process::exit(1);
    }));
}
