//! When a failed request is tried again, and what the log says of it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::error::{Attempt, StoreError, StoreErrorKind};
use crate::config::Retries;
use crate::error::ErrorKind;
use crate::sync::lock;
use crate::telemetry::{counted, listed};

const MAX_WAIT: Duration = Duration::from_secs(20);
/// Without `max_retries`, a store that has answered before is given at least this long, and this
/// many retries.
const OUTAGE: Duration = Duration::from_secs(150);
const MIN_RETRIES: u32 = 8;
/// Past those retries, a small `retry_backoff_ms` must not hammer the store for the whole outage.
const MIN_LATE_WAIT: Duration = Duration::from_secs(1);
/// An endpoint that has never answered is probably wrong, so the first of these limits ends the
/// retries.
const FIRST_CONTACT: Duration = Duration::from_secs(20);
const FIRST_CONTACT_RETRIES: u32 = 6;
/// Retries with one cause get at most one warning in this time.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// The retry settings and counts that all requests to one store share.
pub struct RetryPolicy {
    pub settings: Retries,
    has_answered: AtomicBool,
    by_cause: Mutex<IndexMap<String, RetryCount>>,
}

struct RetryCount {
    total: u64,
    last_warning: Instant,
}

/// The retries of one request.
pub struct Backoff<'a> {
    policy: &'a RetryPolicy,
    retries: u32,
    first_error: Option<Instant>,
    has_retried_refusal: bool,
}

impl RetryPolicy {
    pub fn new(settings: Retries) -> Self {
        Self {
            settings,
            has_answered: AtomicBool::new(false),
            by_cause: Mutex::default(),
        }
    }

    pub fn backoff(&self) -> Backoff<'_> {
        Backoff {
            policy: self,
            retries: 0,
            first_error: None,
            has_retried_refusal: false,
        }
    }

    /// Notes whether the store has ever answered. Call it with the outcome of every attempt.
    pub fn observe<T>(&self, outcome: &Attempt<T>) {
        if outcome
            .as_ref()
            .err()
            .is_none_or(|error| error.is_from_store)
        {
            self.has_answered.store(true, Relaxed);
        }
    }

    /// Logs a failed attempt that does not end its request. `next_step` is a sentence on what
    /// happens instead.
    pub fn log(&self, error: &StoreError, next_step: &str) {
        let (now, summary) = (Instant::now(), &error.summary);
        let mut by_cause = lock(&self.by_cause);
        let count = by_cause.entry(error.cause.clone()).or_insert(RetryCount {
            total: 0,
            last_warning: now,
        });
        count.total += 1;
        if count.total == 1 {
            warn!("{summary} {next_step}");
        } else if now - count.last_warning >= WARNING_INTERVAL {
            count.last_warning = now;
            warn!(
                "{summary} {next_step} This has happened {} times so far.",
                count.total
            );
        } else {
            debug!("{summary} {next_step}");
        }
    }

    pub fn total(&self) -> u64 {
        lock(&self.by_cause).values().map(|count| count.total).sum()
    }

    /// Logs the number of retries for each cause, if some had no warning of their own.
    pub fn log_totals(&self) {
        let by_cause = lock(&self.by_cause);
        if by_cause.values().any(|count| count.total > 1) {
            let total = by_cause.values().map(|count| count.total).sum();
            let causes = by_cause
                .iter()
                .map(|(cause, count)| format!("{cause} ({})", counted(count.total, "time")));
            warn!(
                "{} failed and had to be followed up: {}.",
                counted(total, "request"),
                listed(causes)
            );
        }
    }
}

impl Backoff<'_> {
    pub fn has_retried(&self) -> bool {
        self.retries > 0
    }

    /// Sleeps before the next attempt, or gives up with the error to report.
    pub async fn wait(&mut self, error: StoreError) -> Result<(), StoreError> {
        let first_error = self.first_error.unwrap_or_else(Instant::now);
        self.first_error = Some(first_error);
        let failing_for = first_error.elapsed();
        let is_exhausted = self.is_exhausted(failing_for);
        match error.kind {
            StoreErrorKind::Retryable if is_exhausted => {
                return Err(self.give_up(error, failing_for));
            }
            StoreErrorKind::Retryable => {}
            StoreErrorKind::Unexplained if !is_exhausted && !self.has_retried_refusal => {
                self.has_retried_refusal = true
            }
            _ => return Err(error),
        }
        let delay = self.next_delay();
        self.retries += 1;
        self.policy.log(
            &error,
            &format!("Retrying in {:.1} s.", delay.as_secs_f64()),
        );
        tokio::time::sleep(delay).await;
        Ok(())
    }

    fn is_exhausted(&self, failing_for: Duration) -> bool {
        let Retries {
            max, is_endless, ..
        } = self.policy.settings;
        let has_answered = self.policy.has_answered.load(Relaxed);
        match max {
            _ if is_endless && has_answered => false,
            Some(max) => self.retries >= max,
            None if has_answered => self.retries >= MIN_RETRIES && failing_for >= OUTAGE,
            None => self.retries >= FIRST_CONTACT_RETRIES || failing_for >= FIRST_CONTACT,
        }
    }

    fn next_delay(&self) -> Duration {
        let Retries { max, backoff, .. } = self.policy.settings;
        let mut ceiling = backoff
            .saturating_mul(1 << self.retries.min(20))
            .min(MAX_WAIT.max(backoff));
        if max.is_none() && self.retries >= MIN_RETRIES {
            ceiling = ceiling.max(MIN_LATE_WAIT);
        }
        ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    fn give_up(&self, mut error: StoreError, failing_for: Duration) -> StoreError {
        let attempts = counted(u64::from(self.retries) + 1, "attempt");
        let seconds = failing_for.as_secs();
        error.explained.kind = ErrorKind::Transient;
        error.explained.message +=
            &format!(" Gave up after {attempts} in {seconds} s (see max_retries).");
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    /// How many attempts a request that always fails gets, and over what time.
    async fn persist(
        kind: StoreErrorKind,
        is_from_store: bool,
        max: Option<u32>,
        backoff_ms: u64,
    ) -> (u32, Duration) {
        let settings = Retries {
            max,
            is_endless: false,
            backoff: Duration::from_millis(backoff_ms),
            timeout: Duration::MAX,
        };
        let (policy, started) = (RetryPolicy::new(settings), Instant::now());
        let error = StoreError {
            is_from_store,
            ..StoreError::new(kind, Error::transient("down"))
        };
        policy.observe::<()>(&Err(error.clone()));
        let mut backoff = policy.backoff();
        while backoff.wait(error.clone()).await.is_ok() {}
        (backoff.retries + 1, started.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn by_default_a_store_that_has_answered_gets_minutes_and_a_silent_endpoint_seconds() {
        for backoff_ms in [0, 10, 200] {
            let (attempts, time) = persist(StoreErrorKind::Retryable, true, None, backoff_ms).await;
            assert!(
                (150..=170).contains(&time.as_secs()) && attempts < 320,
                "{attempts} in {time:?}"
            );
            assert!(
                persist(StoreErrorKind::Retryable, false, None, backoff_ms)
                    .await
                    .1
                    .as_secs()
                    < 13
            );
        }
    }

    #[tokio::test]
    async fn giving_up_keeps_the_cause() {
        let policy = RetryPolicy::new(Retries {
            max: Some(0),
            is_endless: false,
            backoff: Duration::ZERO,
            timeout: Duration::MAX,
        });
        let error = Error::system("Down.").caused_by("connection reset");
        let error = StoreError::new(StoreErrorKind::Retryable, error);
        let error = Error::from(policy.backoff().wait(error).await.unwrap_err());
        assert_eq!(error.kind, ErrorKind::Transient);
        assert!(
            error
                .causes()
                .map(ToString::to_string)
                .eq(["connection reset"])
        );
    }

    #[tokio::test(start_paused = true)]
    async fn max_retries_is_exact_and_an_unexplained_refusal_gets_one_retry() {
        assert_eq!(
            persist(StoreErrorKind::Retryable, true, Some(3), 200)
                .await
                .0,
            4
        );
        assert_eq!(
            persist(StoreErrorKind::Retryable, false, Some(30), 200)
                .await
                .0,
            31
        );
        assert_eq!(
            persist(StoreErrorKind::Unexplained, true, None, 200)
                .await
                .0,
            2
        );
        assert_eq!(
            persist(StoreErrorKind::Unexplained, true, Some(0), 200)
                .await
                .0,
            1
        );
        assert_eq!(
            persist(StoreErrorKind::Permanent, true, None, 200).await.0,
            1
        );
    }
}
