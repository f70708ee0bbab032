//! The trait that each kind of store implements, and the types of its requests and replies.

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use super::error::Attempt;
use super::metadata::ObjectMetadata;
use super::payload::Body;

/// An object's tags, as keys and values.
pub type Tags = Vec<(String, String)>;

/// What is stored with an object besides its bytes.
#[derive(Debug, Clone)]
pub struct NewObject {
    pub metadata: ObjectMetadata,
    pub content_type: &'static str,
}

/// A multipart upload in progress.
#[derive(Debug, Clone)]
pub struct Upload {
    pub key: String,
    pub id: String,
    pub object: NewObject,
    /// The [`Store::customer_key_id`] under which it was created.
    pub customer_key_id: Option<String>,
}

/// A part that the store has accepted, with what it needs to complete the upload.
#[derive(Debug, Clone, Default)]
pub struct SentPart {
    pub number: u32,
    pub etag: Option<String>,
    pub crc32: Option<String>,
}

/// A small object that is replaced only by [`Store::swap`].
#[derive(Debug, Clone)]
pub struct Versioned {
    pub body: Bytes,
    /// An opaque value, such as an ETag. Two writes of the same bytes may share one.
    pub version: String,
}

/// An object in a listing.
#[derive(Debug, Clone)]
pub struct Listed {
    pub key: String,
    pub size: u64,
    /// An opaque value that changes when the key is written again.
    pub version: String,
}

/// Where a page of a listing starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cursor {
    Start,
    Token(String),
    After(String),
}

/// One page of a listing. The last page has no `next`.
pub struct Listing {
    pub objects: Vec<Listed>,
    pub next: Option<Cursor>,
}

/// An object store. Each call is one attempt, with no retries.
///
/// Calls may run at the same time, and only a call that has returned is ordered before later ones.
/// Dropping a call's future stops the wait, but the request may still take effect, even later. So
/// may a request that failed as [`Retryable`](super::StoreErrorKind::Retryable).
#[async_trait]
pub trait Store: Send + Sync {
    /// Where a user finds `key`, such as `s3://bucket/key`. This sends no request.
    fn url(&self, key: &str) -> String;

    /// Whether writes and deletes are only logged. Such a store keeps none of the promises below
    /// about them, so nothing may be acknowledged on its word.
    fn is_dry_run(&self) -> bool {
        false
    }

    /// Tells the SSE-C key of new objects from any other, without giving it away. The objects of
    /// [`Store::swap`] and [`Store::get`] never have one, so that they outlive a change of key.
    fn customer_key_id(&self) -> Option<String> {
        None
    }

    /// Writes a whole object. On success it is durable, and later calls see it with its metadata.
    ///
    /// No reader sees part of an object, even if the call fails or is cancelled. With `if_absent`,
    /// the call fails as [`Taken`](super::StoreErrorKind::Taken) if the key exists.
    async fn put(&self, key: &str, body: Body, object: &NewObject, if_absent: bool) -> Attempt<()>;

    /// Starts a multipart upload and returns its id. Nothing appears at `key`, and it is not
    /// reserved.
    ///
    /// Avoid cancelling this call, since an upload cannot be aborted without its id.
    async fn create_upload(&self, key: &str, object: &NewObject) -> Attempt<String>;

    /// Sends the part that starts at byte `offset` of the object. Parts are numbered from 1.
    ///
    /// Parts may be sent in any order and at the same time. A part that failed or was cancelled may
    /// be sent again. Its bytes do not count as stored until the upload is completed.
    async fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        offset: u64,
        body: Body,
    ) -> Attempt<SentPart>;

    /// Follows the last part. Once it succeeds, the parts outlast a crash of this machine.
    async fn flush_upload(&self, _: &Upload) -> Attempt<()> {
        Ok(())
    }

    /// Makes the object appear, with the promises of [`Store::put`]. `parts` must hold every part,
    /// in order of number.
    ///
    /// If the call fails or is cancelled, the upload may have been completed all the same. A second
    /// call can then fail, so only [`Store::head`] tells what happened.
    async fn complete_upload(
        &self,
        upload: &Upload,
        parts: &[SentPart],
        if_absent: bool,
    ) -> Attempt<()>;

    /// Discards an upload's parts. It succeeds if the upload is already gone, and never removes a
    /// completed object, so it is safe to repeat after an error or a cancellation.
    async fn abort_upload(&self, upload: &Upload) -> Attempt<()>;

    /// Gives an object `tags`, beside those that every new object gets. It is safe to repeat. A
    /// store that keeps no tags does nothing.
    async fn put_tags(&self, _key: &str, _tags: &Tags) -> Attempt<()> {
        Ok(())
    }

    /// Returns the metadata of the object at `key`, or `None` if there is no object.
    ///
    /// It sees every write and delete that has returned. It changes nothing, so it is safe to
    /// cancel.
    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>>;

    /// Reads a whole object into memory, or returns `None` if there is no object.
    ///
    /// It sees every swap that has returned, and is safe to cancel.
    async fn get(&self, key: &str) -> Attempt<Option<Versioned>>;

    /// Reads a part of an object that never changes, or returns `None` if there is no object. The
    /// range must not be empty, and must lie within the object.
    async fn get_range(&self, key: &str, range: Range<u64>) -> Attempt<Option<Bytes>>;

    /// Writes a small JSON object, with the promises of [`Store::put`], and returns its version.
    ///
    /// It fails as [`Taken`](super::StoreErrorKind::Taken) unless the key holds the `expected`
    /// version, or with `None` no object. Of several calls that expect one version, one succeeds.
    async fn swap(&self, key: &str, body: Bytes, expected: Option<&str>) -> Attempt<String>;

    /// Returns one page of the objects whose keys start with `prefix`. It is safe to cancel.
    ///
    /// A page before the last may be empty, and not every store sorts its keys. The pages are not a
    /// snapshot: an object that is written or deleted meanwhile may or may not be in them.
    async fn list(&self, prefix: &str, cursor: &Cursor) -> Attempt<Listing>;

    /// Deletes up to 1,000 keys in any order, and returns those that are not known to be gone.
    ///
    /// It is not atomic. After an error or a cancellation, any of the keys may be gone. Each delete
    /// is as durable as [`Store::delete`].
    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>>;

    /// Deletes an object. A missing key is not an error, so the call is safe to repeat after an
    /// error or a cancellation.
    ///
    /// On success, later calls do not see the object. A local folder does not flush the delete to
    /// disk, so a power failure can undo it.
    async fn delete(&self, key: &str) -> Attempt<()>;
}
