//! Tells a store that hangs from one that has nothing to do.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

#[derive(Default)]
pub struct Activity(Mutex<State>);

#[derive(Default)]
struct State {
    pending: usize,
    ended: u64,
    /// When a request last ended, or the first pending one began.
    since: Option<Instant>,
}

/// A request, with all its retries, that is pending until this is dropped.
pub struct Pending<'a>(&'a Activity);

impl Activity {
    pub fn begin(&self) -> Pending<'_> {
        let mut state = lock(&self.0);
        state.pending += 1;
        if state.since.is_none() {
            state.since = Some(Instant::now());
        }
        Pending(self)
    }

    pub fn ended(&self) -> u64 {
        lock(&self.0).ended
    }

    /// How long requests have been pending without any of them ending.
    pub fn stalled_for(&self) -> Duration {
        lock(&self.0)
            .since
            .map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        state.pending -= 1;
        state.ended += 1;
        state.since = (state.pending > 0).then(Instant::now);
    }
}
