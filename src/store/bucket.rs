//! Makes a store's single attempts reliable: retries, lost replies and the fallbacks for stores
//! that lack conditional writes or bulk delete.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Attempt, Body, Cursor, Label, Listed, NewObject, Problem, SentPart, Store, StoreError, Upload};
use crate::config::Retries;
use crate::failure::{Failure, Result};

pub const MAX_PARTS: u64 = 10_000;
/// Bounds sockets, descriptors and blocking threads alike.
pub const MAX_REQUESTS: usize = 32;
const PARTS_AT_ONCE: usize = 16;
const KEYS_PER_DELETE: usize = 1000;
const MAX_BACKOFF: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteMode {
    /// An existing object is never replaced.
    New,
    Replace,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Commit {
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
    retries: Retries,
    requests: Semaphore,
    /// Some stores take the condition on one kind of write only.
    conditional_put: AtomicBool,
    conditional_complete: AtomicBool,
    bulk_delete: AtomicBool,
    failed_abort: OnceLock<Failure>,
}

/// Counts one request's retries.
struct Backoff {
    retries: Retries,
    done: u32,
}

impl Backoff {
    /// Sleeps before the next try, or gives up with the failure to report.
    async fn wait(&mut self, error: StoreError) -> Result<(), StoreError> {
        if error.problem != Problem::Passing {
            return Err(error);
        }
        if self.done >= self.retries.max {
            let attempts = if self.done == 0 { "1 attempt".to_owned() } else { format!("{} attempts", self.done + 1) };
            let failure = Failure::transient(format!("{} Gave up after {attempts} (see max_retries).", error.failure));
            return Err(StoreError { failure, ..error });
        }
        let ceiling =
            self.retries.backoff.saturating_mul(1 << self.done.min(20)).min(MAX_BACKOFF.max(self.retries.backoff));
        self.done += 1;
        tokio::time::sleep(ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        Ok(())
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        error.failure
    }
}

impl Bucket {
    pub fn new(store: Arc<dyn Store>, retries: Retries) -> Self {
        let [conditional_put, conditional_complete, bulk_delete] = [true; 3].map(AtomicBool::new);
        Self {
            store,
            retries,
            requests: Semaphore::new(MAX_REQUESTS),
            conditional_put,
            conditional_complete,
            bulk_delete,
            failed_abort: OnceLock::new(),
        }
    }

    /// The first upload that had to be aborted and could not be.
    pub fn failed_abort(&self) -> Option<&Failure> {
        self.failed_abort.get()
    }

    async fn once<T>(&self, attempt: impl Future<Output = Attempt<T>>) -> Attempt<T> {
        let _permit = self.requests.acquire().await;
        attempt.await
    }

    async fn retrying<T, F: Future<Output = Attempt<T>>>(&self, attempt: impl Fn() -> F) -> Attempt<T> {
        let mut backoff = Backoff { retries: self.retries, done: 0 };
        loop {
            match self.once(attempt()).await {
                Ok(value) => return Ok(value),
                Err(error) => backoff.wait(error).await?,
            }
        }
    }

    pub async fn head(&self, key: &str) -> Result<Option<Label>> {
        Ok(self.retrying(|| self.store.head(key)).await?)
    }

    /// One HEAD, for callers that can go on without an answer.
    pub async fn glance(&self, key: &str) -> Option<Label> {
        self.once(self.store.head(key)).await.ok().flatten()
    }

    /// The objects under `prefix`, a page at a time.
    pub fn list<'a>(&'a self, prefix: &'a str) -> impl Stream<Item = Result<Vec<Listed>>> + 'a {
        stream::try_unfold(Some(Cursor::Start), move |cursor| async move {
            let Some(cursor) = cursor else { return Ok(None) };
            let listing = self.retrying(|| self.store.list(prefix, &cursor)).await?;
            if listing.next.as_ref() == Some(&cursor) {
                return Err(Failure::system(format!(
                    "The store's listing of {prefix:?} repeats a page. It must support ListObjectsV2."
                )));
            }
            Ok(Some((listing.objects, listing.next)))
        })
    }

    pub async fn put(&self, key: &str, body: Body, object: &NewObject, mode: WriteMode) -> Result<Commit> {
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
    ) -> Result<Commit> {
        // A creation under way is not cancelled, since only its reply tells what to abort.
        let create = || async {
            if cancel.is_cancelled() { Ok(None) } else { self.store.create_upload(key, object).await.map(Some) }
        };
        let Some(id) = self.retrying(create).await? else { return Ok(Commit::Abandoned) };
        let upload = Upload { key: key.to_owned(), id, object: object.clone() };
        let outcome =
            cancel.run_until_cancelled(self.send_parts(&upload, parts, mode)).await.unwrap_or(Ok(Commit::Abandoned));
        if !matches!(outcome, Ok(Commit::Stored))
            && let Err(error) = self.retrying(|| self.store.abort_upload(&upload)).await
        {
            self.failed_abort.get_or_init(|| error.failure);
        }
        outcome
    }

    /// Starts an upload and aborts it. If the abort fails, its failure is returned, and the upload
    /// is completed with `body`, so that a delete can remove it.
    pub async fn rehearse_abort(&self, key: &str, body: Body, object: &NewObject) -> Result<Option<Failure>> {
        let id = self.retrying(|| self.store.create_upload(key, object)).await?;
        let upload = Upload { key: key.to_owned(), id, object: object.clone() };
        let Err(refusal) = self.retrying(|| self.store.abort_upload(&upload)).await else { return Ok(None) };
        self.send_parts(&upload, stream::iter([Part { body, is_last: true }]), WriteMode::New).await?;
        Ok(Some(refusal.failure))
    }

    async fn send_parts(&self, upload: &Upload, parts: impl Stream<Item = Part>, mode: WriteMode) -> Result<Commit> {
        let (mut count, mut size, mut is_whole) = (0, 0, false);
        let send = |Part { body, is_last }| {
            let (number, offset) = (count + 1, size);
            (count, size, is_whole) = (number, offset + body.size(), is_last);
            self.retrying(move || self.store.put_part(upload, number, offset, body.clone()))
        };
        let mut sent: Vec<SentPart> = parts.map(send).buffer_unordered(PARTS_AT_ONCE).try_collect().await?;
        if !is_whole {
            return Ok(Commit::Abandoned);
        }
        sent.sort_unstable_by_key(|part| part.number);
        let complete = |if_absent| self.store.complete_upload(upload, &sent, if_absent);
        self.commit(&upload.key, &upload.object, mode, &self.conditional_complete, complete).await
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
    ) -> Result<Commit> {
        let is_ours = |label: &Label| label.file_id == object.label.file_id;
        let verdict = |label: Label| if is_ours(&label) { Commit::Stored } else { Commit::Taken };
        let mut if_absent = mode == WriteMode::New && supports_condition.load(Relaxed);
        let mut backoff = Backoff { retries: self.retries, done: 0 };
        let mut rejection = None;
        loop {
            let must_look = mode == WriteMode::New && !if_absent;
            // The rejection may have had another cause than the condition, which the HEAD's error would hide.
            let after_rejection = |failure: Failure| match &rejection {
                Some(rejection) => failure.at(format!("{rejection} A HEAD in place of If-None-Match failed too")),
                None => failure,
            };
            if must_look && let Some(label) = self.head(key).await.map_err(after_rejection)? {
                return Ok(verdict(label));
            }
            let Err(mut error) = self.once(send(if_absent)).await else {
                supports_condition.fetch_and(!must_look, Relaxed);
                return Ok(Commit::Stored);
            };
            match error.problem {
                // The condition is given up for the whole run, so one stray 400 is not enough.
                Problem::Rejected if if_absent => {
                    if_absent = rejection.replace(error.failure).is_none();
                    continue;
                }
                Problem::Taken => match self.head(key).await? {
                    Some(label) => return Ok(verdict(label)),
                    None => error.problem = Problem::Passing,
                },
                Problem::UploadGone if self.head(key).await?.as_ref().is_some_and(is_ours) => {
                    return Ok(Commit::Stored);
                }
                // Stores refuse a repeat of a finished write in many ways, and may hang up on a taken key.
                problem if problem == Problem::Passing || backoff.done > 0 => match self.glance(key).await {
                    Some(label) if is_ours(&label) => return Ok(Commit::Stored),
                    Some(label) if mode == WriteMode::New && label.file_id.is_some() => return Ok(Commit::Taken),
                    _ => {}
                },
                _ => {}
            }
            backoff.wait(error).await?;
        }
    }

    pub async fn delete(&self, keys: &[String]) -> Result<()> {
        for batch in keys.chunks(KEYS_PER_DELETE) {
            // What a bulk delete leaves is tried singly, which retries it and gives a clear error.
            let left = self.delete_in_bulk(batch).await;
            let delete = |key: String| async move { self.retrying(|| self.store.delete(&key)).await };
            stream::iter(left).map(delete).buffer_unordered(MAX_REQUESTS).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn delete_in_bulk(&self, keys: &[String]) -> Vec<String> {
        if self.bulk_delete.load(Relaxed) {
            match self.retrying(|| self.store.delete_many(keys)).await {
                Ok(left) => return left,
                Err(_) => self.bulk_delete.store(false, Relaxed),
            }
        }
        keys.to_vec()
    }
}
