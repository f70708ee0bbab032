//! Sends the request that makes an object appear, and settles whether it worked.
//!
//! Whenever the outcome of an attempt is unclear, the file id on the key decides, so that rows are
//! neither repeated nor lost.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing::warn;

use super::backend::NewObject;
use super::error::REFUSALS_AS_EVIDENCE;
use super::error::{Attempt, StoreError, StoreErrorKind};
use super::metadata::ObjectMetadata;
use super::requests::Requests;
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteMode {
    /// An existing object is never replaced.
    New,
    Replace,
}

#[derive(Debug, Clone)]
pub enum WriteOutcome {
    Stored,
    /// The key is another writer's.
    Taken,
    /// The upload was stopped. Nothing was stored, unless its last request was already under way.
    Abandoned,
    /// The store no longer has the upload, and the key does not hold its object.
    Gone(Error),
}

impl WriteOutcome {
    pub(super) fn unless_gone(self) -> Result<Self> {
        match self {
            Self::Gone(error) => Err(error),
            outcome => Ok(outcome),
        }
    }
}

/// Remembers whether the store takes `If-None-Match` on one kind of write.
#[derive(Default)]
pub struct ConditionSupport {
    is_lacking: AtomicBool,
}

/// The last request of one write: a PUT, or the completion of an upload.
pub struct Commit<'a> {
    pub requests: &'a Requests,
    pub condition: &'a ConditionSupport,
    pub key: &'a str,
    pub object: &'a NewObject,
    pub mode: WriteMode,
}

impl Commit<'_> {
    /// Calls `send` until the outcome is known. Its argument says whether to send the condition.
    pub async fn run<F: Future<Output = Attempt<()>>>(
        &self,
        send: impl Fn(bool) -> F,
    ) -> Result<WriteOutcome> {
        let Self {
            requests,
            key,
            mode,
            ..
        } = *self;
        let _pending = requests.activity.begin();
        let mut backoff = requests.retries.backoff();
        let mut if_absent = mode == WriteMode::New && !self.condition.is_lacking.load(Relaxed);
        let mut refusals: Vec<StoreError> = Vec::new();
        loop {
            let needs_head = mode == WriteMode::New && !if_absent;
            if needs_head {
                let existing = self.head_in_place_of_condition(refusals.last()).await?;
                if let Some(metadata) = existing {
                    return Ok(self.outcome_for(&metadata));
                }
            }
            let attempt = requests.once(send(if_absent)).await;
            let Err(mut error) = attempt else {
                if needs_head && let Some(refusal) = refusals.last() {
                    self.review_condition(refusal, send(true)).await;
                }
                return Ok(WriteOutcome::Stored);
            };
            let existing = match error.kind {
                StoreErrorKind::Unsupported | StoreErrorKind::Rejected if if_absent => {
                    if_absent = refusals.len() + 1 < REFUSALS_AS_EVIDENCE as usize;
                    let next_step = if if_absent {
                        "Retrying."
                    } else {
                        "Retrying with a HEAD in place of If-None-Match."
                    };
                    requests.retries.log(&error, next_step);
                    refusals.push(error);
                    continue;
                }
                StoreErrorKind::Taken => match requests.occupant(key).await? {
                    Some(metadata) => return Ok(self.outcome_for(&metadata)),
                    None => {
                        error.kind = StoreErrorKind::Retryable;
                        None
                    }
                },
                StoreErrorKind::UploadGone => match requests.occupant(key).await? {
                    Some(metadata) if self.is_ours(&metadata) => Some(metadata),
                    _ => return Ok(WriteOutcome::Gone(error.explained)),
                },
                // Stores refuse a repeat of a finished write in many ways, and may hang up on a
                // taken key.
                kind if kind == StoreErrorKind::Retryable || backoff.has_retried() => {
                    requests.try_head(key).await
                }
                _ => None,
            };
            match existing {
                Some(metadata) if self.is_ours(&metadata) => {
                    requests
                        .retries
                        .log(&error, "The object was stored all the same.");
                    return Ok(WriteOutcome::Stored);
                }
                Some(metadata) if mode == WriteMode::New && metadata.file_id.is_some() => {
                    return Ok(WriteOutcome::Taken);
                }
                _ => backoff.wait(error).await?,
            }
        }
    }

    fn is_ours(&self, existing: &ObjectMetadata) -> bool {
        existing.file_id == self.object.metadata.file_id
    }

    fn outcome_for(&self, existing: &ObjectMetadata) -> WriteOutcome {
        if self.is_ours(existing) {
            WriteOutcome::Stored
        } else {
            WriteOutcome::Taken
        }
    }

    /// An error also quotes `refusal`, whose cause may have been something other than the
    /// condition.
    async fn head_in_place_of_condition(
        &self,
        refusal: Option<&StoreError>,
    ) -> Result<Option<ObjectMetadata>> {
        let with_refusal = |error: Error| match refusal {
            Some(refusal) => error.at(format!(
                "{} A HEAD in place of If-None-Match failed too",
                refusal.explained
            )),
            None => error,
        };
        self.requests.occupant(self.key).await.map_err(with_refusal)
    }

    /// Decides whether the store lacks conditional writes, after it refused a write with the
    /// condition and took it without. `repeat` is the conditional write once more. The key is taken
    /// by now, and a store that knows the condition says so.
    async fn review_condition(
        &self,
        refusal: &StoreError,
        repeat: impl Future<Output = Attempt<()>>,
    ) {
        if refusal.kind != StoreErrorKind::Unsupported {
            let repeated = self.requests.once(repeat).await;
            let is_refused_again = repeated.is_err_and(|error| {
                matches!(
                    error.kind,
                    StoreErrorKind::Unsupported | StoreErrorKind::Rejected
                )
            });
            if !is_refused_again {
                return;
            }
        }
        let was_known = self.condition.is_lacking.swap(true, Relaxed);
        if !was_known {
            warn!(
                "The store refuses If-None-Match ({}), so such writes now check their key with a \
                 HEAD first. If several writers use one folder at once, put {{uuid}} in \
                 file_name_pattern.",
                refusal.cause
            );
        }
    }
}
