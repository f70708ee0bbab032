//! Stdout, which carries protocol messages only.

use std::io::{BufWriter, Write};
use std::sync::Mutex;

use indicatif::ProgressBar;
use serde_json::{Value, json};
use tracing::Level;

use super::stdio::Stdout;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::Acknowledger;
use crate::sync::lock;
use crate::telemetry::redact;

pub struct Output {
    state: Mutex<State>,
    progress_line: ProgressBar,
}

struct State {
    stdout: BufWriter<Stdout>,
    /// Once a write has failed, no later message may seem to follow it.
    error: Option<String>,
}

impl Output {
    /// Each message is printed above `progress_line`.
    pub fn new(progress_line: ProgressBar) -> Self {
        let state = State {
            stdout: BufWriter::new(Stdout),
            error: None,
        };
        Self {
            state: Mutex::new(state),
            progress_line,
        }
    }

    fn write(&self, pieces: &[&[u8]], flush: bool) {
        let mut state = lock(&self.state);
        if state.error.is_none() {
            let stdout = &mut state.stdout;
            let written = pieces.iter().try_for_each(|piece| stdout.write_all(piece));
            let needs_flush = flush && !stdout.buffer().is_empty();
            let outcome = written.and_then(|()| {
                if needs_flush {
                    self.progress_line.suspend(|| stdout.flush())
                } else {
                    Ok(())
                }
            });
            state.error = outcome.err().map(|error| error.to_string());
        }
    }

    fn send(&self, message: &Value) {
        self.write(&[message.to_string().as_bytes(), b"\n"], true);
    }

    pub fn spec(&self, spec: &Value) {
        self.send(&json!({"type": "SPEC", "spec": spec}));
    }

    pub fn connection_status(&self, outcome: &Result<()>) {
        let status = match outcome {
            Ok(()) => json!({"status": "SUCCEEDED"}),
            Err(error) => json!({"status": "FAILED", "message": redact(&error.message)}),
        };
        self.send(&json!({"type": "CONNECTION_STATUS", "connectionStatus": status}));
    }

    pub fn error(&self, error: &Error) {
        let failure_type = match error.kind {
            ErrorKind::Config => "config_error",
            ErrorKind::Transient => "transient_error",
            ErrorKind::System => "system_error",
        };
        let causes: Vec<String> = error
            .causes()
            .map(|cause| redact(&cause.to_string()))
            .collect();
        let mut message = redact(&error.message);
        if error.kind == ErrorKind::Transient && !message.contains("the sync again") {
            message.push_str(" To go on, run the sync again.");
        }
        let mut body = json!({"message": message, "failure_type": failure_type});
        if !causes.is_empty() {
            body["internal_message"] = causes.join(": ").into();
        }
        let now = jiff::Timestamp::now().as_millisecond();
        let trace = json!({"type": "ERROR", "emitted_at": now, "error": body});
        self.send(&json!({"type": "TRACE", "trace": trace}));
    }

    pub fn log(&self, level: Level, message: &str) {
        self.send(&json!({"type": "LOG", "log": {"level": level.as_str(), "message": message}}));
    }
}

impl Acknowledger for Output {
    fn acknowledge(&self, message: &[u8]) {
        self.write(&[message], false);
    }

    fn flush(&self) -> Result<()> {
        self.write(&[], true);
        match &lock(&self.state).error {
            None => Ok(()),
            Some(error) => Err(Error::transient(format!(
                "Stdout was closed ({error}), so no STATE can be echoed. Run the sync again."
            ))),
        }
    }
}
