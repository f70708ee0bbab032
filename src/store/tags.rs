//! Tags stored objects. Tags are worth less than records, so a failure here stops nothing.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing::{debug, warn};

use super::backend::Tags;
use super::error::Attempt;
use super::requests::Requests;
use crate::telemetry::counted;

/// A consumer's other requests are retried without end.
const MAX_RETRIES: u32 = 3;

#[derive(Default)]
pub struct Tagger {
    failures: AtomicU64,
}

impl Tagger {
    pub async fn tag(&self, requests: &Requests, key: &str, tags: &Tags) {
        if tags.is_empty() {
            return;
        }
        let Err(error) = put_tags(requests, key, tags).await else {
            return;
        };
        if self.failures.fetch_add(1, Relaxed) == 0 {
            warn!(
                "{} The file is stored without its offset tags. Later ones are only counted.",
                error.explained
            );
        } else {
            debug!("{}", error.summary);
        }
    }

    pub fn log_total(&self) {
        let failures = self.failures.load(Relaxed);
        if failures > 1 {
            warn!("{} could not be tagged.", counted(failures, "file"));
        }
    }
}

async fn put_tags(requests: &Requests, key: &str, tags: &Tags) -> Attempt<()> {
    let _pending = requests.activity.begin();
    let mut backoff = requests.retries.backoff();
    let attempt = || requests.once(requests.store.put_tags(key, tags));
    for _ in 0..MAX_RETRIES {
        match attempt().await {
            Ok(()) => return Ok(()),
            Err(error) => backoff.wait(error).await?,
        }
    }
    attempt().await
}
