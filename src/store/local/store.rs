//! The [`Store`] trait on a local folder.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use tracing::debug;

use super::errors::explain;
use super::folders::{Condition, Folders};
use crate::error::Result;
use crate::store::backend::{Cursor, Listing, NewObject, SentPart, Store, Upload, Versioned};
use crate::store::error::{Attempt, StoreErrorKind};
use crate::store::metadata::ObjectMetadata;
use crate::store::payload::Body;

pub struct LocalStore(Arc<Folders>);

impl LocalStore {
    pub fn open(root: &Path, bucket: &str) -> Result<Self> {
        let folders = Folders::open(root, bucket)?;
        folders.remove_stale_uploads();
        Ok(Self(Arc::new(folders)))
    }

    /// Creates and removes nothing.
    pub fn open_to_read(root: &Path, bucket: &str) -> Result<Self> {
        Ok(Self(Arc::new(Folders::find(root, bucket)?)))
    }

    /// Runs `work` on a blocking thread, where it finishes even if the future is dropped.
    async fn run<T: Send + 'static>(
        &self,
        action: &'static str,
        key: &str,
        work: impl FnOnce(&Folders, &str) -> io::Result<T> + Send + 'static,
    ) -> Attempt<T> {
        let (folders, owned_key) = (self.0.clone(), key.to_owned());
        let started = Instant::now();
        let outcome = tokio::task::spawn_blocking(move || work(&folders, &owned_key)).await;
        let outcome = outcome.unwrap_or_else(|error| Err(error.into()));
        debug!(
            "Request to {action} {}: {} in {} ms.",
            self.url(key),
            outcome
                .as_ref()
                .map_or_else(ToString::to_string, |_| "done".to_owned()),
            started.elapsed().as_millis()
        );
        outcome.map_err(|error| explain(action, &self.0.objects.join(key), error))
    }
}

#[async_trait]
impl Store for LocalStore {
    fn url(&self, key: &str) -> String {
        format!("file://{}/{key}", self.0.objects.display())
    }

    async fn put(&self, key: &str, body: Body, object: &NewObject, if_absent: bool) -> Attempt<()> {
        let metadata = object.metadata.clone();
        self.run("write", key, move |folders, key| {
            folders.put(key, &body, &metadata, Condition::absent_if(if_absent))
        })
        .await
    }

    async fn create_upload(&self, key: &str, _: &NewObject) -> Attempt<String> {
        self.run("write", key, |folders, key| {
            folders.object(key).and_then(|_| folders.create())
        })
        .await
    }

    async fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        offset: u64,
        body: Body,
    ) -> Attempt<SentPart> {
        let id = upload.id.clone();
        self.run("write", &upload.key, move |folders, _| {
            folders.write_at(&id, offset, &body)
        })
        .await?;
        Ok(SentPart {
            number,
            ..SentPart::default()
        })
    }

    async fn flush_upload(&self, upload: &Upload) -> Attempt<()> {
        let id = upload.id.clone();
        self.run("write", &upload.key, move |folders, _| folders.flush(&id))
            .await
    }

    async fn complete_upload(
        &self,
        upload: &Upload,
        _: &[SentPart],
        if_absent: bool,
    ) -> Attempt<()> {
        let (id, metadata) = (upload.id.clone(), upload.object.metadata.clone());
        let published = self.run("write", &upload.key, move |folders, key| {
            folders.publish(&id, key, &metadata, Condition::absent_if(if_absent))
        });
        published.await.map_err(|mut error| {
            let cause = error
                .explained
                .causes()
                .find_map(|cause| cause.downcast_ref());
            if cause.map(io::Error::kind) == Some(io::ErrorKind::NotFound) {
                error.kind = StoreErrorKind::UploadGone;
            }
            error
        })
    }

    async fn abort_upload(&self, upload: &Upload) -> Attempt<()> {
        let id = upload.id.clone();
        self.run("discard the unfinished", &upload.key, move |folders, _| {
            folders.discard(&id)
        })
        .await
    }

    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>> {
        self.run("read the metadata of", key, Folders::head).await
    }

    async fn get(&self, key: &str) -> Attempt<Option<Versioned>> {
        self.run("read", key, Folders::get).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Attempt<Option<Bytes>> {
        self.run("read", key, move |folders, key| {
            folders.get_range(key, range)
        })
        .await
    }

    async fn swap(&self, key: &str, body: Bytes, expected: Option<&str>) -> Attempt<String> {
        let expected = expected.map(str::to_owned);
        self.run("write", key, move |folders, key| {
            folders.swap(key, body, expected.as_deref())
        })
        .await
    }

    async fn list(&self, prefix: &str, cursor: &Cursor) -> Attempt<Listing> {
        let after = if let Cursor::After(key) = cursor {
            key.clone()
        } else {
            String::new()
        };
        self.run("list", prefix, move |folders, prefix| {
            folders.list(prefix, &after)
        })
        .await
    }

    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>> {
        let keys = keys.to_vec();
        self.run("delete in", "", |folders, _| {
            let mut left = Vec::new();
            for key in keys {
                let deleted = folders.delete(&key);
                if deleted.is_err() {
                    left.push(key);
                }
            }
            Ok(left)
        })
        .await
    }

    async fn delete(&self, key: &str) -> Attempt<()> {
        self.run("delete", key, Folders::delete).await
    }
}
