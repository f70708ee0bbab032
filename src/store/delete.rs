//! Deletes objects in bulk, or one by one on a store that lacks bulk deletes.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream};
use tracing::warn;

use super::error::REFUSALS_AS_EVIDENCE;
use super::error::StoreErrorKind;
use super::requests::{MAX_REQUESTS, Requests};
use crate::error::Result;

/// S3's limit for one request.
const KEYS_PER_DELETE: usize = 1000;

#[derive(Default)]
pub struct Deleter {
    /// How many bulk deletes in a row the store has refused.
    bulk_refusals: AtomicU32,
}

impl Deleter {
    /// Calls `on_deleted` with each key that is gone, also if a later one fails.
    pub async fn delete(
        &self,
        requests: &Requests,
        keys: &[String],
        mut on_deleted: impl FnMut(&str),
    ) -> Result<()> {
        for batch in keys.chunks(KEYS_PER_DELETE) {
            let left = self.delete_in_bulk(requests, batch).await;
            let is_left: HashSet<&String> = left.iter().collect();
            for key in batch.iter().filter(|key| !is_left.contains(key)) {
                on_deleted(key);
            }
            // What a bulk delete leaves is tried singly, which retries it and gives a clear error.
            let delete = |key: String| async move {
                requests
                    .retrying(|| requests.store.delete(&key))
                    .await
                    .map(|()| key)
            };
            let mut deletes = stream::iter(left)
                .map(delete)
                .buffer_unordered(MAX_REQUESTS);
            while let Some(key) = deletes.try_next().await? {
                on_deleted(&key);
            }
        }
        Ok(())
    }

    /// Returns the keys that are not known to be gone.
    async fn delete_in_bulk(&self, requests: &Requests, keys: &[String]) -> Vec<String> {
        if self.bulk_refusals.load(Relaxed) >= REFUSALS_AS_EVIDENCE {
            return keys.to_vec();
        }
        let error = match requests.retrying(|| requests.store.delete_many(keys)).await {
            Ok(left) => {
                self.bulk_refusals.store(0, Relaxed);
                return left;
            }
            Err(error) => error,
        };
        let evidence = match error.kind {
            StoreErrorKind::Unsupported => REFUSALS_AS_EVIDENCE,
            StoreErrorKind::Rejected => 1,
            _ => 0,
        };
        let before = self.bulk_refusals.fetch_add(evidence, Relaxed);
        if before < REFUSALS_AS_EVIDENCE && before + evidence >= REFUSALS_AS_EVIDENCE {
            warn!(
                "{} The store lacks bulk deletes, so objects are deleted one by one from now on.",
                error.summary
            );
        } else {
            requests
                .retries
                .log(&error, "Deleting these objects one by one.");
        }
        keys.to_vec()
    }
}
