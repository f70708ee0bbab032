//! Stdout, which carries protocol messages only, and the progress line on a terminal.

use std::io::{BufWriter, Write};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::stdio::Stdout;
use crate::engine::{Level, Reporter};
use crate::failure::{Failure, FailureKind, Result};
use crate::sync::lock;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);
/// Hiding a shorter secret would garble every message that has the same letters in it.
const MIN_HIDDEN: usize = 8;

pub struct Output {
    state: Mutex<State>,
    secrets: OnceLock<Vec<SecretString>>,
    started: Instant,
    /// Draws nothing unless stderr is a terminal.
    progress_line: ProgressBar,
}

struct State {
    stdout: BufWriter<Stdout>,
    /// Once a write has failed, no later message may seem to follow it.
    error: Option<String>,
    last_progress: Instant,
}

impl Output {
    pub fn new() -> Self {
        let started = Instant::now();
        let state = State { stdout: BufWriter::new(Stdout), error: None, last_progress: started };
        Self { state: Mutex::new(state), secrets: OnceLock::new(), started, progress_line: ProgressBar::new_spinner() }
    }

    /// A store's error may quote a credential, so these are cut from every later message.
    pub fn hide(&self, secrets: Vec<SecretString>) {
        self.secrets.get_or_init(|| secrets);
    }

    fn redact(&self, message: &str) -> String {
        let secrets = self.secrets.get().into_iter().flatten().map(ExposeSecret::expose_secret);
        secrets
            .filter(|secret| secret.len() >= MIN_HIDDEN)
            .fold(message.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    fn write(&self, pieces: &[&[u8]], flush: bool) {
        let mut state = lock(&self.state);
        if state.error.is_none() {
            let stdout = &mut state.stdout;
            let written = pieces.iter().try_for_each(|piece| stdout.write_all(piece));
            let needs_flush = flush && !stdout.buffer().is_empty();
            let outcome =
                written.and_then(|()| if needs_flush { self.progress_line.suspend(|| stdout.flush()) } else { Ok(()) });
            state.error = outcome.err().map(|error| error.to_string());
        }
    }

    fn send(&self, message: &Value) {
        self.write(&[message.to_string().as_bytes(), b"\n"], true);
    }

    pub fn spec(&self, spec: Value) {
        self.send(&json!({"type": "SPEC", "spec": spec}));
    }

    pub fn connection_status(&self, outcome: &Result<()>) {
        let status = match outcome {
            Ok(()) => json!({"status": "SUCCEEDED"}),
            Err(failure) => json!({"status": "FAILED", "message": self.redact(&failure.message)}),
        };
        self.send(&json!({"type": "CONNECTION_STATUS", "connectionStatus": status}));
    }

    pub fn error(&self, failure: &Failure) {
        let failure_type = match failure.kind {
            FailureKind::Config => "config_error",
            FailureKind::Transient => "transient_error",
            FailureKind::System => "system_error",
        };
        let error = json!({"message": self.redact(&failure.message), "failure_type": failure_type});
        self.send(&json!({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": jiff::Timestamp::now().as_millisecond(), "error": error}}));
    }

    pub fn warn_all(&self, warnings: &[String]) {
        for warning in warnings {
            self.log(Level::Warning, warning);
        }
    }

    pub fn finish(&self) {
        self.progress_line.finish_and_clear();
    }
}

impl Reporter for Output {
    /// `body` holds the members of the STATE, each followed by a comma.
    fn acknowledge(&self, body: &[u8], records: u64) {
        let stats = format!("\"destinationStats\":{{\"recordCount\":{records}.0}}}}}}\n");
        self.write(&[br#"{"type":"STATE","state":{"#, body, stats.as_bytes()], false);
    }

    fn log(&self, level: Level, message: &str) {
        let level = if level == Level::Warning { "WARN" } else { "INFO" };
        self.send(&json!({"type": "LOG", "log": {"level": level, "message": self.redact(message)}}));
    }

    fn progress(&self, records: u64, bytes: u64) {
        let megabytes = bytes as f64 / f64::from(1 << 20);
        let text = format!(
            "Read {records} records, {megabytes:.1} MB, at {:.1} MB/s.",
            megabytes / self.started.elapsed().as_secs_f64()
        );
        let mut state = lock(&self.state);
        if state.last_progress.elapsed() >= PROGRESS_INTERVAL {
            state.last_progress = Instant::now();
            drop(state);
            self.log(Level::Info, &text);
        }
        self.progress_line.set_message(text);
    }

    fn check_open(&self) -> Result<()> {
        self.write(&[], true);
        match &lock(&self.state).error {
            None => Ok(()),
            Some(error) => Err(Failure::transient(format!(
                "Stdout was closed ({error}), so no STATE can be echoed. Run the sync again."
            ))),
        }
    }
}
