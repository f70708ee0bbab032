//! A store that reads another, and only logs what it would change there.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use tracing::info;

use super::backend::{Cursor, Listing, NewObject, SentPart, Store, Upload, Versioned};
use super::error::Attempt;
use super::metadata::ObjectMetadata;
use super::payload::Body;
use crate::sync::lock;

pub struct DryRun {
    store: Arc<dyn Store>,
    /// The bytes that each open upload has had.
    uploads: Mutex<HashMap<String, u64>>,
}

impl DryRun {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            uploads: Mutex::default(),
        }
    }

    fn log_stored(&self, key: &str, bytes: u64) {
        info!("Would store {} ({bytes} bytes)", self.url(key));
    }
}

#[async_trait]
impl Store for DryRun {
    fn url(&self, key: &str) -> String {
        self.store.url(key)
    }

    fn is_dry_run(&self) -> bool {
        true
    }

    async fn put(&self, key: &str, body: Body, _: &NewObject, _: bool) -> Attempt<()> {
        self.log_stored(key, body.size());
        Ok(())
    }

    async fn create_upload(&self, _: &str, _: &NewObject) -> Attempt<String> {
        Ok(uuid::Uuid::new_v4().to_string())
    }

    async fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        _: u64,
        body: Body,
    ) -> Attempt<SentPart> {
        *lock(&self.uploads).entry(upload.id.clone()).or_default() += body.size();
        Ok(SentPart {
            number,
            ..SentPart::default()
        })
    }

    async fn complete_upload(&self, upload: &Upload, _: &[SentPart], _: bool) -> Attempt<()> {
        let bytes = lock(&self.uploads).remove(&upload.id);
        self.log_stored(&upload.key, bytes.unwrap_or(0));
        Ok(())
    }

    async fn abort_upload(&self, upload: &Upload) -> Attempt<()> {
        lock(&self.uploads).remove(&upload.id);
        Ok(())
    }

    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>> {
        self.store.head(key).await
    }

    async fn get(&self, key: &str) -> Attempt<Option<Versioned>> {
        self.store.get(key).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Attempt<Option<Bytes>> {
        self.store.get_range(key, range).await
    }

    async fn swap(&self, key: &str, body: Bytes, _: Option<&str>) -> Attempt<String> {
        self.log_stored(key, body.len() as u64);
        Ok(String::new())
    }

    async fn list(&self, prefix: &str, cursor: &Cursor) -> Attempt<Listing> {
        self.store.list(prefix, cursor).await
    }

    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>> {
        for key in keys {
            self.delete(key).await?;
        }
        Ok(Vec::new())
    }

    async fn delete(&self, key: &str) -> Attempt<()> {
        info!("Would delete {}", self.url(key));
        Ok(())
    }
}
