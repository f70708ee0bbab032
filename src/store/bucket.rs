//! Makes a store's single attempts reliable: retries, lost replies and the fallbacks for stores
//! that lack conditional writes or bulk delete.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashSet;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::activity::Activity;
use super::retry::RetryPolicy;
use super::{
    Attempt, Body, Cursor, Listed, NewObject, ObjectMetadata, SentPart, Store, StoreError,
    StoreErrorKind, Upload,
};
use crate::config::Retries;
use crate::error::{Error, Result};

pub const MAX_PARTS: u64 = 10_000;
/// Bounds sockets, descriptors and blocking threads alike.
pub const MAX_REQUESTS: usize = 32;
const PARTS_AT_ONCE: usize = 16;
const KEYS_PER_DELETE: usize = 1000;
/// A request may be refused once by accident, so one refusal proves nothing.
const REFUSALS_AS_EVIDENCE: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteMode {
    /// An existing object is never replaced.
    New,
    Replace,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WriteOutcome {
    Stored,
    /// The key is another writer's.
    Taken,
    /// The upload was stopped. Nothing was stored, unless its last request was already under way.
    Abandoned,
}

pub struct Part {
    pub body: Body,
    pub is_last: bool,
}

pub struct Bucket {
    store: Arc<dyn Store>,
    retries: RetryPolicy,
    requests: Semaphore,
    activity: Activity,
    /// Some stores take the condition on one kind of write only.
    conditional_put: AtomicBool,
    conditional_complete: AtomicBool,
    /// How many bulk deletes in a row the store has refused.
    bulk_delete_refusals: AtomicU32,
    failed_abort: OnceLock<Error>,
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        error.failure
    }
}

impl Bucket {
    pub fn new(store: Arc<dyn Store>, retries: Retries) -> Self {
        Self {
            store,
            retries: RetryPolicy::new(retries),
            requests: Semaphore::new(MAX_REQUESTS),
            activity: Activity::default(),
            conditional_put: AtomicBool::new(true),
            conditional_complete: AtomicBool::new(true),
            bulk_delete_refusals: AtomicU32::new(0),
            failed_abort: OnceLock::new(),
        }
    }

    pub fn url(&self, key: &str) -> String {
        self.store.url(key)
    }

    /// How long requests have been pending without any of them ending.
    pub fn stalled_for(&self) -> Duration {
        self.activity.stalled_for()
    }

    /// Warns of what went wrong without ending the run. Call it after the last request.
    pub fn log_troubles(&self) {
        self.retries.log_totals();
        if let Some(failure) = self.failed_abort.get() {
            warn!(
                "An unfinished upload stays in the bucket until a lifecycle rule removes it. {failure}"
            );
        }
    }

    async fn once<T>(&self, attempt: impl Future<Output = Attempt<T>>) -> Attempt<T> {
        let _permit = self.requests.acquire().await;
        let outcome = attempt.await;
        self.retries.observe(&outcome);
        outcome
    }

    async fn retrying<T, F: Future<Output = Attempt<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Attempt<T> {
        let (_pending, mut backoff) = (self.activity.begin(), self.retries.backoff());
        loop {
            match self.once(attempt()).await {
                Ok(value) => return Ok(value),
                Err(error) => backoff.wait(error).await?,
            }
        }
    }

    pub async fn head(&self, key: &str) -> Result<Option<ObjectMetadata>> {
        Ok(self.retrying(|| self.store.head(key)).await?)
    }

    /// One HEAD, for callers that can go on without an answer.
    pub async fn try_head(&self, key: &str) -> Option<ObjectMetadata> {
        self.once(self.store.head(key)).await.ok().flatten()
    }

    /// The objects under `prefix`, a page at a time.
    pub fn list<'a>(&'a self, prefix: &'a str) -> impl Stream<Item = Result<Vec<Listed>>> + 'a {
        stream::try_unfold(Some(Cursor::Start), move |cursor| async move {
            let Some(cursor) = cursor else {
                return Ok(None);
            };
            let listing = self.retrying(|| self.store.list(prefix, &cursor)).await?;
            if listing.next.as_ref() == Some(&cursor) {
                return Err(Error::system(format!(
                    "The store's listing of {prefix:?} repeats a page. It must support ListObjectsV2."
                )));
            }
            Ok(Some((listing.objects, listing.next)))
        })
    }

    pub async fn put(
        &self,
        key: &str,
        body: Body,
        object: &NewObject,
        mode: WriteMode,
    ) -> Result<WriteOutcome> {
        self.commit(key, object, mode, &self.conditional_put, |if_absent| {
            self.store.put(key, body.clone(), object, if_absent)
        })
        .await
    }

    /// Uploads `parts` in parallel. Unless the object is stored, the upload is aborted: on an
    /// error, on `cancel`, and when the parts end without a last one.
    pub async fn put_parts(
        &self,
        key: &str,
        parts: impl Stream<Item = Part>,
        object: &NewObject,
        mode: WriteMode,
        cancel: &CancellationToken,
    ) -> Result<WriteOutcome> {
        // A creation under way is not cancelled, since only its reply tells what to abort.
        let create = || async {
            if cancel.is_cancelled() {
                Ok(None)
            } else {
                self.store.create_upload(key, object).await.map(Some)
            }
        };
        let Some(id) = self.retrying(create).await? else {
            return Ok(WriteOutcome::Abandoned);
        };
        let upload = Upload {
            key: key.to_owned(),
            id,
            object: object.clone(),
        };
        let outcome = cancel
            .run_until_cancelled(self.send_parts(&upload, parts, mode))
            .await
            .unwrap_or(Ok(WriteOutcome::Abandoned));
        if !matches!(outcome, Ok(WriteOutcome::Stored))
            && let Err(error) = self.retrying(|| self.store.abort_upload(&upload)).await
        {
            self.failed_abort.get_or_init(|| error.failure);
        }
        outcome
    }

    /// Starts an upload and aborts it. If the abort fails, its failure is returned, and the upload
    /// is completed with `body`, so that a delete can remove it.
    pub async fn rehearse_abort(
        &self,
        key: &str,
        body: Body,
        object: &NewObject,
    ) -> Result<Option<Error>> {
        let id = self
            .retrying(|| self.store.create_upload(key, object))
            .await?;
        let upload = Upload {
            key: key.to_owned(),
            id,
            object: object.clone(),
        };
        let Err(refusal) = self.retrying(|| self.store.abort_upload(&upload)).await else {
            return Ok(None);
        };
        self.send_parts(
            &upload,
            stream::iter([Part {
                body,
                is_last: true,
            }]),
            WriteMode::New,
        )
        .await?;
        Ok(Some(refusal.failure))
    }

    async fn send_parts(
        &self,
        upload: &Upload,
        parts: impl Stream<Item = Part>,
        mode: WriteMode,
    ) -> Result<WriteOutcome> {
        let (mut count, mut size, mut is_whole) = (0, 0, false);
        let send = |Part { body, is_last }| {
            let (number, offset) = (count + 1, size);
            (count, size, is_whole) = (number, offset + body.size(), is_last);
            self.retrying(move || self.store.put_part(upload, number, offset, body.clone()))
        };
        let mut sent: Vec<SentPart> = parts
            .map(send)
            .buffer_unordered(PARTS_AT_ONCE)
            .try_collect()
            .await?;
        if !is_whole {
            return Ok(WriteOutcome::Abandoned);
        }
        sent.sort_unstable_by_key(|part| part.number);
        let complete = |if_absent| self.store.complete_upload(upload, &sent, if_absent);
        self.commit(
            &upload.key,
            &upload.object,
            mode,
            &self.conditional_complete,
            complete,
        )
        .await
    }

    /// Sends the request that makes an object appear. Whenever it is unclear whether an attempt
    /// worked, the file id on the key decides, so that rows are neither repeated nor lost.
    async fn commit<F: Future<Output = Attempt<()>>>(
        &self,
        key: &str,
        object: &NewObject,
        mode: WriteMode,
        supports_condition: &AtomicBool,
        send: impl Fn(bool) -> F,
    ) -> Result<WriteOutcome> {
        let is_ours = |label: &ObjectMetadata| label.file_id == object.label.file_id;
        let verdict = |label: ObjectMetadata| {
            if is_ours(&label) {
                WriteOutcome::Stored
            } else {
                WriteOutcome::Taken
            }
        };
        let mut if_absent = mode == WriteMode::New && supports_condition.load(Relaxed);
        let (_pending, mut backoff) = (self.activity.begin(), self.retries.backoff());
        let mut refusals: Vec<StoreError> = Vec::new();
        loop {
            let must_look = mode == WriteMode::New && !if_absent;
            // The refusal may have had another cause than the condition, which the HEAD's error would hide.
            let after_refusal = |failure: Error| match refusals.last() {
                Some(refusal) => failure.at(format!(
                    "{} A HEAD in place of If-None-Match failed too",
                    refusal.failure
                )),
                None => failure,
            };
            if must_look && let Some(label) = self.head(key).await.map_err(after_refusal)? {
                return Ok(verdict(label));
            }
            let Err(mut error) = self.once(send(if_absent)).await else {
                if must_look && let Some(refusal) = refusals.last() {
                    self.review_condition(refusal, supports_condition, send(true))
                        .await;
                }
                return Ok(WriteOutcome::Stored);
            };
            let found = match error.problem {
                StoreErrorKind::Unsupported | StoreErrorKind::Rejected if if_absent => {
                    if_absent = refusals.len() + 1 < REFUSALS_AS_EVIDENCE as usize;
                    let next_step = if if_absent {
                        "Retrying."
                    } else {
                        "Retrying with a HEAD in place of If-None-Match."
                    };
                    self.retries.log(&error, next_step);
                    refusals.push(error);
                    continue;
                }
                StoreErrorKind::Taken => match self.head(key).await? {
                    Some(label) => return Ok(verdict(label)),
                    None => {
                        error.problem = StoreErrorKind::Retryable;
                        None
                    }
                },
                StoreErrorKind::UploadGone => self.head(key).await?.filter(is_ours),
                // Stores refuse a repeat of a finished write in many ways, and may hang up on a taken key.
                problem if problem == StoreErrorKind::Retryable || backoff.has_retried() => {
                    self.try_head(key).await
                }
                _ => None,
            };
            match found {
                Some(label) if is_ours(&label) => {
                    self.retries
                        .log(&error, "The object was stored all the same.");
                    return Ok(WriteOutcome::Stored);
                }
                Some(label) if mode == WriteMode::New && label.file_id.is_some() => {
                    return Ok(WriteOutcome::Taken);
                }
                _ => backoff.wait(error).await?,
            }
        }
    }

    /// Decides whether the store lacks conditional writes, after it refused a write with the condition and took it
    /// without. `repeat` is the conditional write once more: the key is taken by now, and a store that knows the
    /// condition says so.
    async fn review_condition(
        &self,
        refusal: &StoreError,
        supports_condition: &AtomicBool,
        repeat: impl Future<Output = Attempt<()>>,
    ) {
        let is_lacking = refusal.problem == StoreErrorKind::Unsupported
            || self.once(repeat).await.is_err_and(|error| {
                matches!(
                    error.problem,
                    StoreErrorKind::Unsupported | StoreErrorKind::Rejected
                )
            });
        if !is_lacking {
            return;
        }
        let was_supported = supports_condition.swap(false, Relaxed);
        if was_supported {
            warn!(
                "The store refuses If-None-Match ({}), so such writes now check their key with a HEAD first. \
                 If several syncs write to one folder at once, put {{uuid}} in file_name_pattern.",
                refusal.cause
            );
        }
    }

    /// Calls `on_deleted` with each key that is gone, also if a later one fails.
    pub async fn delete(&self, keys: &[String], mut on_deleted: impl FnMut(&str)) -> Result<()> {
        for batch in keys.chunks(KEYS_PER_DELETE) {
            let left = self.delete_in_bulk(batch).await;
            let is_left: HashSet<&String> = left.iter().collect();
            batch
                .iter()
                .filter(|key| !is_left.contains(key))
                .for_each(|key| on_deleted(key));
            // What a bulk delete leaves is tried singly, which retries it and gives a clear error.
            let delete = |key: String| async move {
                self.retrying(|| self.store.delete(&key))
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
    async fn delete_in_bulk(&self, keys: &[String]) -> Vec<String> {
        if self.bulk_delete_refusals.load(Relaxed) >= REFUSALS_AS_EVIDENCE {
            return keys.to_vec();
        }
        let error = match self.retrying(|| self.store.delete_many(keys)).await {
            Ok(left) => {
                self.bulk_delete_refusals.store(0, Relaxed);
                return left;
            }
            Err(error) => error,
        };
        let evidence = match error.problem {
            StoreErrorKind::Unsupported => REFUSALS_AS_EVIDENCE,
            StoreErrorKind::Rejected => 1,
            _ => 0,
        };
        let before = self.bulk_delete_refusals.fetch_add(evidence, Relaxed);
        if before < REFUSALS_AS_EVIDENCE && before + evidence >= REFUSALS_AS_EVIDENCE {
            warn!(
                "{} The store lacks bulk deletes, so objects are deleted one by one from now on.",
                error.summary
            );
        } else {
            self.retries
                .log(&error, "Deleting these objects one by one.");
        }
        keys.to_vec()
    }
}
