//! Where objects go: one small trait of single attempts, and a [`Bucket`] that makes them reliable.

mod activity;
mod bucket;
mod local;
mod metadata;
mod payload;
mod retry;
mod s3;

use std::sync::Arc;

use async_trait::async_trait;

pub use bucket::{Bucket, MAX_PARTS, MAX_REQUESTS, Part, WriteMode, WriteOutcome};
pub use metadata::ObjectMetadata;
pub use payload::{Body, FileRange, Payload};

use crate::config::{Config, Endpoint, Environment};
use crate::error::{Error, Result};

/// What can be done about a failed request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreErrorKind {
    /// Worth another try. The request may have taken effect.
    Retryable,
    /// A conditional write found the key taken.
    Taken,
    /// The multipart upload can no longer be completed, unless it has been already.
    UploadGone,
    /// The store says that it lacks something that the request asks for; a plainer one may work.
    Unsupported,
    /// The store refused the request for a reason that is not known here; a plainer one may work.
    Rejected,
    /// A refusal that gives no reason. A wrong clock causes one, and the next attempt corrects that.
    Unexplained,
    Permanent,
}

#[derive(Debug, Clone)]
pub struct StoreError {
    pub problem: StoreErrorKind,
    /// What to tell the user if nothing else helps.
    pub failure: Error,
    /// What happened, without the remedy, for the warning about a retry.
    pub summary: String,
    /// The operation and the kind of failure, such as `PutObject: 503 SlowDown`. Retries are counted by it.
    pub cause: String,
    /// The reply shows that there is a store at the endpoint.
    pub is_from_store: bool,
}

impl StoreError {
    pub fn new(problem: StoreErrorKind, failure: Error) -> Self {
        Self {
            problem,
            summary: failure.message.clone(),
            cause: format!("{problem:?}"),
            is_from_store: true,
            failure,
        }
    }
}

pub type Attempt<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone)]
pub struct NewObject {
    pub label: ObjectMetadata,
    pub content_type: &'static str,
}

/// A multipart upload in progress.
#[derive(Debug, Clone)]
pub struct Upload {
    pub key: String,
    pub id: String,
    pub object: NewObject,
}

#[derive(Debug, Clone, Default)]
pub struct SentPart {
    pub number: u32,
    pub etag: Option<String>,
    pub crc32: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Listed {
    pub key: String,
    /// Opaque; it changes when the key is written again.
    pub version: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cursor {
    Start,
    Token(String),
    After(String),
}

pub struct Listing {
    pub objects: Vec<Listed>,
    pub next: Option<Cursor>,
}

/// Each call is one attempt. With `if_absent`, a write fails as [`StoreErrorKind::Taken`] if the key exists.
#[async_trait]
pub trait Store: Send + Sync {
    /// Where a user finds `key`, such as `s3://bucket/key`.
    fn url(&self, key: &str) -> String;
    async fn put(&self, key: &str, body: Body, object: &NewObject, if_absent: bool) -> Attempt<()>;
    /// Returns the upload's id.
    async fn create_upload(&self, key: &str, object: &NewObject) -> Attempt<String>;
    async fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        offset: u64,
        body: Body,
    ) -> Attempt<SentPart>;
    async fn complete_upload(
        &self,
        upload: &Upload,
        parts: &[SentPart],
        if_absent: bool,
    ) -> Attempt<()>;
    async fn abort_upload(&self, upload: &Upload) -> Attempt<()>;
    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>>;
    async fn list(&self, prefix: &str, cursor: &Cursor) -> Attempt<Listing>;
    /// Returns the keys that were not deleted.
    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>>;
    async fn delete(&self, key: &str) -> Attempt<()>;
}

pub async fn connect(config: &Config, environment: &Environment) -> Result<Arc<dyn Store>> {
    Ok(match &config.access.endpoint {
        Endpoint::Folder(folder) => {
            if environment.in_image {
                local::require_mounted_local(folder)?;
            }
            Arc::new(local::LocalStore::open(folder, &config.access.bucket)?)
        }
        _ => Arc::new(s3::S3Store::connect(config).await?),
    })
}
