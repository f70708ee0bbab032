//! Tries a store's conditional writes, on an object that it then deletes.

use tracing::warn;

use super::bucket::Bucket;
use super::swap::Swap;
use crate::error::{Error, Result};

/// Fails unless the store keeps the conditions of a write. `key` must be free. `lacking` makes the
/// error from a sentence on what the store did.
pub async fn probe_conditions(
    bucket: &Bucket,
    key: &str,
    lacking: fn(&str) -> Error,
) -> Result<()> {
    let probe = Probe {
        bucket,
        key,
        lacking,
    };
    let first = probe.swap(None).await?;
    let outcome = probe.try_conditions(first).await;
    delete_probe(bucket, key).await;
    outcome
}

pub async fn delete_probe(bucket: &Bucket, key: &str) {
    if let Err(error) = bucket.delete(&[key.to_owned()], |_| {}).await {
        warn!("The probe {key} stays in the bucket, where it does no harm. {error}");
    }
}

struct Probe<'a> {
    bucket: &'a Bucket,
    key: &'a str,
    lacking: fn(&str) -> Error,
}

impl Probe<'_> {
    async fn try_conditions(&self, first: Option<String>) -> Result<()> {
        let lacking = self.lacking;
        let Some(first) = first else {
            return Err(lacking("It calls a free key taken."));
        };
        if self.swap(None).await?.is_some() {
            return Err(lacking("It ignores If-None-Match."));
        }
        if self.swap(Some(&first)).await?.is_none() {
            return Err(lacking("It refuses an If-Match of the right ETag."));
        }
        if self.swap(Some(&first)).await?.is_some() {
            return Err(lacking("It ignores If-Match."));
        }
        Ok(())
    }

    /// Returns the new version, or `None` after a conflict.
    async fn swap(&self, expected: Option<&str>) -> Result<Option<String>> {
        let body = format!(r#"{{"probe":"{}"}}"#, uuid::Uuid::new_v4());
        match self.bucket.swap(self.key, body.into(), expected).await? {
            Swap::Done(version) => Ok(Some(version)),
            Swap::Conflict => Ok(None),
            Swap::Refused(error) => Err((self.lacking)(&error.message)),
        }
    }
}
