//! The reliable operations on a store, which the rest of the crate uses.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::backend::{Cursor, Listed, NewObject, Store, Tags, Upload, Versioned};
use super::commit::{Commit, ConditionSupport};
use super::commit::{WriteMode, WriteOutcome};
use super::delete::Deleter;
use super::dry_run::DryRun;
use super::metadata::ObjectMetadata;
use super::multipart::{self, Part, StagedUpload};
use super::payload::Body;
use super::requests::Requests;
use super::swap::{self, Swap};
use super::tags::Tagger;
use crate::config::Retries;
use crate::error::{Error, Result};

/// A store with retries, recovery from lost replies, and fallbacks for the features that it lacks.
pub struct Bucket {
    requests: Requests,
    /// Some stores take `If-None-Match` on one kind of write only.
    conditional_put: ConditionSupport,
    conditional_complete: ConditionSupport,
    deleter: Deleter,
    tagger: Tagger,
    first_abort_error: OnceLock<Error>,
    has_undeleted: OnceLock<()>,
}

impl Bucket {
    pub fn new(store: Arc<dyn Store>, retries: Retries) -> Self {
        Self {
            requests: Requests::new(store, retries),
            conditional_put: ConditionSupport::default(),
            conditional_complete: ConditionSupport::default(),
            deleter: Deleter::default(),
            tagger: Tagger::default(),
            first_abort_error: OnceLock::new(),
            has_undeleted: OnceLock::new(),
        }
    }

    /// A bucket on another store, with the same retries. It changes nothing if this one does not.
    pub fn like_this(&self, store: Arc<dyn Store>) -> Self {
        let store = if self.is_dry_run() {
            Arc::new(DryRun::new(store))
        } else {
            store
        };
        Self::new(store, self.retry_settings())
    }

    pub fn retry_settings(&self) -> Retries {
        self.requests.retries.settings
    }

    /// Where a user finds `key`, such as `s3://bucket/key`.
    pub fn url(&self, key: &str) -> String {
        self.requests.store.url(key)
    }

    /// Whether writes and deletes are only logged.
    pub fn is_dry_run(&self) -> bool {
        self.requests.store.is_dry_run()
    }

    /// How long requests have been pending without any of them ending.
    pub fn stalled_for(&self) -> Duration {
        self.requests.activity.stalled_for()
    }

    /// How many requests have ended, with all their retries.
    pub fn requests_ended(&self) -> u64 {
        self.requests.activity.ended()
    }

    /// How many attempts have failed and were followed up.
    pub fn retries(&self) -> u64 {
        self.requests.retries.total()
    }

    /// Warns of what went wrong without ending the run. Call it after the last request.
    pub fn log_troubles(&self) {
        self.requests.retries.log_totals();
        self.tagger.log_total();
        if let Some(error) = self.first_abort_error.get() {
            warn!(
                "An unfinished upload stays in the bucket until a lifecycle rule removes it. \
                 {error}"
            );
        }
    }

    /// Returns the metadata of the object at `key`, or `None` if there is no object.
    pub async fn head(&self, key: &str) -> Result<Option<ObjectMetadata>> {
        self.requests.head(key).await
    }

    /// Whether there is an object at `key`, even one whose metadata is under another SSE-C key.
    pub async fn is_taken(&self, key: &str) -> Result<bool> {
        Ok(self.requests.occupant(key).await?.is_some())
    }

    /// Sends one HEAD, for callers that can go on without an answer.
    pub async fn try_head(&self, key: &str) -> Option<ObjectMetadata> {
        self.requests.try_head(key).await
    }

    /// The objects under `prefix`, a page at a time.
    pub fn list<'a>(&'a self, prefix: &'a str) -> impl Stream<Item = Result<Vec<Listed>>> + 'a {
        let requests = &self.requests;
        stream::try_unfold(Some(Cursor::Start), move |cursor| async move {
            let Some(cursor) = cursor else {
                return Ok(None);
            };
            let listing = requests
                .retrying(|| requests.store.list(prefix, &cursor))
                .await?;
            if listing.next.as_ref() == Some(&cursor) {
                return Err(Error::system(format!(
                    "The store's listing of {prefix:?} repeats a page. It must support \
                     ListObjectsV2."
                )));
            }
            Ok(Some((listing.objects, listing.next)))
        })
    }

    /// Writes an object in one request. It is durable once this returns [`WriteOutcome::Stored`].
    pub async fn put(
        &self,
        key: &str,
        body: Body,
        object: &NewObject,
        mode: WriteMode,
    ) -> Result<WriteOutcome> {
        let requests = &self.requests;
        let commit = Commit {
            requests,
            condition: &self.conditional_put,
            key,
            object,
            mode,
        };
        commit
            .run(|if_absent| requests.store.put(key, body.clone(), object, if_absent))
            .await?
            .unless_gone()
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
        let Some(staged) = self.stage(key, parts, object, cancel).await? else {
            return Ok(WriteOutcome::Abandoned);
        };
        let completing =
            multipart::complete(&self.requests, &self.conditional_complete, &staged, mode);
        let outcome = cancel
            .run_until_cancelled(completing)
            .await
            .unwrap_or(Ok(WriteOutcome::Abandoned));
        if !matches!(outcome, Ok(WriteOutcome::Stored)) {
            self.abort(&staged.upload).await;
        }
        outcome.and_then(WriteOutcome::unless_gone)
    }

    /// Uploads `parts` in parallel, and leaves the upload open. It is aborted instead on an error,
    /// on `cancel`, and when the parts end without a last one.
    pub async fn stage(
        &self,
        key: &str,
        parts: impl Stream<Item = Part>,
        object: &NewObject,
        cancel: &CancellationToken,
    ) -> Result<Option<StagedUpload>> {
        let requests = &self.requests;
        // A creation under way is not cancelled, since only its reply tells what to abort.
        let create = || async {
            if cancel.is_cancelled() {
                Ok(None)
            } else {
                requests.store.create_upload(key, object).await.map(Some)
            }
        };
        let Some(id) = requests.retrying(create).await? else {
            return Ok(None);
        };
        let upload = Upload {
            key: key.to_owned(),
            id,
            object: object.clone(),
            customer_key_id: requests.store.customer_key_id(),
        };
        let sending = multipart::send(requests, &upload, parts);
        match cancel.run_until_cancelled(sending).await {
            Some(Ok(Some(parts))) => Ok(Some(StagedUpload::new(upload, parts))),
            unfinished => {
                self.abort(&upload).await;
                unfinished.transpose().map(|_| None)
            }
        }
    }

    /// Whether `upload` was created under an SSE-C key that this run does not have. Such an upload
    /// can be neither completed nor, if it has been, recognised.
    pub fn lacks_key_of(&self, upload: &Upload) -> bool {
        let own = self.requests.store.customer_key_id();
        upload.customer_key_id.is_some() && upload.customer_key_id != own
    }

    /// Makes a staged upload's object appear, unless the key is taken. It is safe to repeat, also
    /// from other processes and at the same time.
    pub async fn complete(&self, staged: &StagedUpload) -> Result<WriteOutcome> {
        let condition = &self.conditional_complete;
        let outcome = multipart::complete(&self.requests, condition, staged, WriteMode::New).await;
        if outcome.is_ok() {
            return outcome;
        }
        // Stores refuse in many ways to complete an upload that another process has completed.
        let Upload { key, object, .. } = &staged.upload;
        match self.head(key).await {
            Ok(Some(found)) if found.file_id == object.metadata.file_id => Ok(WriteOutcome::Stored),
            _ => outcome,
        }
    }

    /// Adds tags to a stored object. A failure is only logged.
    pub async fn tag(&self, key: &str, tags: &Tags) {
        self.tagger.tag(&self.requests, key, tags).await
    }

    /// Discards an upload. The first failure is kept for [`Bucket::log_troubles`].
    pub async fn abort(&self, upload: &Upload) {
        if let Err(error) = multipart::abort(&self.requests, upload).await {
            self.first_abort_error.get_or_init(|| error.into());
        }
    }

    /// Reads a small object, or returns `None` if there is none.
    pub async fn get(&self, key: &str) -> Result<Option<Versioned>> {
        let requests = &self.requests;
        Ok(requests.retrying(|| requests.store.get(key)).await?)
    }

    /// Reads a part of an object, or returns `None` if there is no object. The range must not be
    /// empty, and must lie within the object.
    pub async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let (requests, wanted) = (&self.requests, range.end - range.start);
        match requests
            .retrying(|| requests.store.get_range(key, range.clone()))
            .await?
        {
            Some(bytes) if bytes.len() as u64 != wanted => Err(Error::system(format!(
                "The store gave {} bytes of {} where {wanted} were asked for. Either the object \
                 has been cut short, or the store ignores the Range header.",
                bytes.len(),
                self.url(key)
            ))),
            found => Ok(found),
        }
    }

    /// Writes a small object if the key holds the `expected` version, or with `None` no object.
    /// `body` must differ from every other that the key has held.
    pub async fn swap(&self, key: &str, body: Bytes, expected: Option<&str>) -> Result<Swap> {
        swap::swap(&self.requests, key, body, expected).await
    }

    /// Starts an upload and aborts it. If the abort fails, its error is returned, and the upload is
    /// completed with `body`, so that a delete can remove it.
    pub async fn rehearse_abort(
        &self,
        key: &str,
        body: Body,
        object: &NewObject,
    ) -> Result<Option<Error>> {
        let requests = &self.requests;
        let id = requests
            .retrying(|| requests.store.create_upload(key, object))
            .await?;
        let upload = Upload {
            key: key.to_owned(),
            id,
            object: object.clone(),
            customer_key_id: requests.store.customer_key_id(),
        };
        let aborted = multipart::abort(requests, &upload).await;
        let Err(abort_error) = aborted else {
            return Ok(None);
        };
        let parts = stream::iter([Part {
            body,
            is_last: true,
        }]);
        let parts = multipart::send(requests, &upload, parts).await?;
        let parts = parts.unwrap_or_default();
        let staged = StagedUpload::new(upload, parts);
        self.complete(&staged).await?.unless_gone()?;
        Ok(Some(abort_error.into()))
    }

    /// Deletes objects that nothing refers to. A failure is only logged.
    pub async fn delete_unused(&self, keys: &[String]) {
        let Err(error) = self.delete(keys, |_| {}).await else {
            return;
        };
        let is_first = self.has_undeleted.set(()).is_ok();
        if is_first {
            warn!(
                "Some files that nothing uses stay in the bucket, where they only take room. \
                 {error}"
            );
        }
    }

    /// Deletes `keys`, and calls `on_deleted` with each that is gone, even if a later one fails.
    pub async fn delete(&self, keys: &[String], on_deleted: impl FnMut(&str)) -> Result<()> {
        self.deleter.delete(&self.requests, keys, on_deleted).await
    }
}
