//! Progress: a log line now and then, and a live line on a terminal.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracing::info;

use crate::sync::lock;

const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// What holds a run up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bottleneck {
    Input,
    Store,
    Memory,
    Workers,
}

impl Bottleneck {
    const ALL: [Self; 4] = [Self::Input, Self::Store, Self::Memory, Self::Workers];

    fn describe(self) -> &'static str {
        match self {
            Self::Input => "Waiting for input.",
            Self::Store => "Waiting for the store.",
            Self::Memory => "Waiting for memory: open files are moving to the temp folder.",
            Self::Workers => "Busy converting records.",
        }
    }
}

pub struct Progress {
    started: Instant,
    state: Mutex<State>,
    line: ProgressBar,
    is_silent: bool,
}

struct State {
    records: u64,
    bytes: u64,
    last_logged: Instant,
    /// How often each bottleneck has been reported since then.
    reports: [u32; Bottleneck::ALL.len()],
}

impl Progress {
    /// A live line on stderr, which draws nothing unless that is a terminal. It stays empty until
    /// a `Progress` takes it, so that it cannot land in the output of a command that has none.
    pub fn live_line() -> ProgressBar {
        ProgressBar::new_spinner().with_style(line_style(""))
    }

    /// `line` draws the live line, unless it is hidden.
    pub fn new(line: ProgressBar) -> Self {
        // It is cut to the terminal's width, since a line that wraps cannot be erased cleanly.
        line.set_style(line_style("{spinner} {wide_msg}"));
        let started = Instant::now();
        let state = State {
            records: 0,
            bytes: 0,
            last_logged: started,
            reports: Default::default(),
        };
        Self {
            started,
            state: Mutex::new(state),
            line,
            is_silent: false,
        }
    }

    /// For a source that reports its own progress.
    pub fn silent() -> Self {
        let mut progress = Self::new(ProgressBar::hidden());
        progress.is_silent = true;
        progress
    }

    pub fn add_input(&self, total_records: u64, more_bytes: u64) {
        let mut state = lock(&self.state);
        state.records = total_records;
        state.bytes += more_bytes;
    }

    /// Call it several times a second. The log names the commonest bottleneck of each interval.
    pub fn report(&self, bottleneck: Bottleneck) {
        if self.is_silent {
            return;
        }
        let mut state = lock(&self.state);
        let megabytes = state.bytes as f64 / f64::from(1 << 20);
        let rate = megabytes / self.started.elapsed().as_secs_f64();
        let totals = format!(
            "Read {} records, {megabytes:.1} MB, at {rate:.1} MB/s.",
            state.records
        );
        self.line
            .set_message(format!("{totals} {}", bottleneck.describe()));
        state.reports[bottleneck as usize] += 1;
        if state.last_logged.elapsed() >= LOG_INTERVAL {
            let commonest = Bottleneck::ALL
                .into_iter()
                .max_by_key(|&kind| state.reports[kind as usize]);
            info!("{totals} {}", commonest.unwrap_or(bottleneck).describe());
            state.last_logged = Instant::now();
            state.reports = Default::default();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.line.finish_and_clear();
    }
}

fn line_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tracing::level_filters::LevelFilter;

    use super::*;
    use crate::telemetry::subscriber;

    #[test]
    fn the_log_names_the_commonest_bottleneck_of_each_interval() {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let sink = lines.clone();
        let log = subscriber(LevelFilter::INFO, move |_, line| {
            lock(&sink).push(line.to_owned())
        });
        let _default = tracing::subscriber::set_default(log);
        let progress = Progress::new(ProgressBar::hidden());
        for (commonest, named) in [
            (Bottleneck::Memory, "Waiting for memory"),
            (Bottleneck::Store, "Waiting for the store"),
            (Bottleneck::Input, "Waiting for input"),
        ] {
            progress.report(commonest);
            progress.report(commonest);
            lock(&progress.state).last_logged -= LOG_INTERVAL;
            progress.report(Bottleneck::Workers);
            let logged = std::mem::take(&mut *lock(&lines));
            assert!(
                matches!(&logged[..], [line] if line.contains(named)),
                "{logged:?}"
            );
        }
    }
}
