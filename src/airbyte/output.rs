//! Stdout, which carries protocol messages only, and the progress line on a terminal.

use std::io::{BufWriter, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use serde_json::{Value, json};
use tracing::{Level, info};

use super::stdio::Stdout;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{Bottleneck, Progress, Reporter};
use crate::sync::lock;
use crate::telemetry::redact;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);
const BOTTLENECKS: [(Bottleneck, &str); 4] = [
    (Bottleneck::Input, "Waiting for input."),
    (Bottleneck::Store, "Waiting for the store."),
    (
        Bottleneck::Memory,
        "Waiting for memory: open files are moving to the temp folder.",
    ),
    (Bottleneck::Workers, "Busy converting records."),
];

pub struct Output {
    state: Mutex<State>,
    started: Instant,
    /// Draws nothing unless stderr is a terminal.
    progress_line: ProgressBar,
}

struct State {
    stdout: BufWriter<Stdout>,
    /// Once a write has failed, no later message may seem to follow it.
    error: Option<String>,
    last_progress: Instant,
    /// How often each of [`BOTTLENECKS`] was reported since then.
    samples: [u32; BOTTLENECKS.len()],
}

impl Output {
    pub fn new() -> Self {
        let started = Instant::now();
        let state = State {
            stdout: BufWriter::new(Stdout),
            error: None,
            last_progress: started,
            samples: Default::default(),
        };
        Self {
            state: Mutex::new(state),
            started,
            progress_line: ProgressBar::new_spinner(),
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

    pub fn spec(&self, spec: Value) {
        self.send(&json!({"type": "SPEC", "spec": spec}));
    }

    pub fn connection_status(&self, outcome: &Result<()>) {
        let status = match outcome {
            Ok(()) => json!({"status": "SUCCEEDED"}),
            Err(failure) => json!({"status": "FAILED", "message": redact(&failure.message)}),
        };
        self.send(&json!({"type": "CONNECTION_STATUS", "connectionStatus": status}));
    }

    pub fn error(&self, failure: &Error) {
        let failure_type = match failure.kind {
            ErrorKind::Config => "config_error",
            ErrorKind::Transient => "transient_error",
            ErrorKind::System => "system_error",
        };
        let causes: Vec<String> = failure
            .causes()
            .map(|cause| redact(&cause.to_string()))
            .collect();
        let mut error = json!({"message": redact(&failure.message), "failure_type": failure_type});
        if !causes.is_empty() {
            error["internal_message"] = causes.join(": ").into();
        }
        self.send(&json!({"type": "TRACE", "trace": {"type": "ERROR", "emitted_at": jiff::Timestamp::now().as_millisecond(), "error": error}}));
    }

    pub fn log(&self, level: Level, message: &str) {
        self.send(&json!({"type": "LOG", "log": {"level": level.as_str(), "message": message}}));
    }

    pub fn finish(&self) {
        self.progress_line.finish_and_clear();
    }
}

impl Reporter for Output {
    /// `body` holds the members of the STATE, each followed by a comma.
    fn acknowledge(&self, body: &[u8], records: u64) {
        let stats = format!("\"destinationStats\":{{\"recordCount\":{records}.0}}}}}}\n");
        self.write(
            &[br#"{"type":"STATE","state":{"#, body, stats.as_bytes()],
            false,
        );
    }

    fn progress(
        &self,
        Progress {
            records,
            bytes,
            waiting_for,
        }: Progress,
    ) {
        let megabytes = bytes as f64 / f64::from(1 << 20);
        let rate = megabytes / self.started.elapsed().as_secs_f64();
        let totals = format!("Read {records} records, {megabytes:.1} MB, at {rate:.1} MB/s.");
        let now = BOTTLENECKS
            .iter()
            .position(|(kind, _)| *kind == waiting_for)
            .unwrap_or_default();
        self.progress_line
            .set_message(format!("{totals} {}", BOTTLENECKS[now].1));
        let mut state = lock(&self.state);
        state.samples[now] += 1;
        if state.last_progress.elapsed() >= PROGRESS_INTERVAL {
            state.last_progress = Instant::now();
            let samples = std::mem::take(&mut state.samples);
            drop(state);
            let commonest = (0..samples.len())
                .max_by_key(|&index| samples[index])
                .unwrap_or(now);
            info!("{totals} {}", BOTTLENECKS[commonest].1);
        }
    }

    fn check_open(&self) -> Result<()> {
        self.write(&[], true);
        match &lock(&self.state).error {
            None => Ok(()),
            Some(error) => Err(Error::transient(format!(
                "Stdout was closed ({error}), so no STATE can be echoed. Run the sync again."
            ))),
        }
    }
}
