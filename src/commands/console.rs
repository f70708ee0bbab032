//! Plain lines for a person, in place of protocol messages.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use console::style;
use indicatif::ProgressBar;
use serde_json::json;
use tracing::Level;

use crate::airbyte::Stdout;
use crate::ddl::comment;
use crate::error::{Error, Result};
use crate::pipeline::Acknowledger;
use crate::telemetry::{on_one_line, redact};

/// What stdout is for. Whatever has no place there goes to stderr, as errors always do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// What the command is doing, without its warnings.
    Log,
    /// One JSON document.
    Json,
    /// Statements, with warnings as comments.
    Sql,
    /// Stdout is unused. The log goes to stderr, with the time on each line.
    Service,
    /// Stdout is unused. The log goes to stderr, as one JSON object a line.
    JsonLog,
}

pub struct Console {
    purpose: Purpose,
    progress_line: ProgressBar,
    has_dropped_state: AtomicBool,
}

impl Console {
    pub fn new(purpose: Purpose, progress_line: ProgressBar) -> Self {
        Self {
            purpose,
            progress_line,
            has_dropped_state: AtomicBool::new(false),
        }
    }

    pub fn log(&self, level: Level, message: &str) {
        let line = on_one_line(message);
        let now = || format!("{:.3}", jiff::Timestamp::now());
        match (level, self.purpose) {
            (_, Purpose::Service) => {
                self.print(io::stderr(), &format!("{} {level:<5} {line}\n", now()))
            }
            (_, Purpose::JsonLog) => {
                let entry = json!({"time": now(), "level": level.as_str(), "message": message});
                self.print(io::stderr(), &format!("{entry}\n"));
            }
            (Level::WARN, Purpose::Sql) => {
                self.print(Stdout, &comment(&format!("Warning: {message}")))
            }
            (Level::WARN, _) => {
                let label = style("warning:").for_stderr().yellow().bold();
                self.print(io::stderr(), &format!("{label} {line}\n"));
            }
            (Level::ERROR, _) => {
                let label = style("error:").for_stderr().red().bold();
                self.print(io::stderr(), &format!("{label} {line}\n"));
            }
            (_, Purpose::Log) => self.print(Stdout, &format!("{line}\n")),
            _ => self.print(io::stderr(), &format!("{line}\n")),
        }
    }

    pub fn error(&self, error: &Error) {
        self.log(Level::ERROR, &redact(&error.message));
    }

    /// Says how a command has ended, whatever `LOG_LEVEL` is.
    pub fn conclude(&self, message: &str) {
        if self.purpose == Purpose::JsonLog {
            return self.log(Level::INFO, &redact(message));
        }
        let line = style(on_one_line(&redact(message))).bold();
        self.print(Stdout, &format!("{line}\n"));
    }

    pub fn has_dropped_state(&self) -> bool {
        self.has_dropped_state.load(Relaxed)
    }

    fn print(&self, mut stream: impl Write, text: &str) {
        // Nothing depends on these lines, so a reader that leaves, as `head` does, stops no sync.
        let _ = self
            .progress_line
            .suspend(|| stream.write_all(text.as_bytes()));
    }
}

/// A person has no use for an acknowledged STATE. `--save-state` is the way to keep it.
impl Acknowledger for Console {
    fn acknowledge(&self, _: &[u8]) {
        self.has_dropped_state.store(true, Relaxed);
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }
}

/// Prints a command's result, of which no part may be lost.
pub fn print_result(text: &str) -> Result<()> {
    Stdout.write_all(text.as_bytes()).map_err(|error| {
        Error::system(format!(
            "The output is incomplete, since stdout could not be written: {error}."
        ))
        .caused_by(error)
    })
}
