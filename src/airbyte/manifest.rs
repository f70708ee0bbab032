//! Manifests, which tell readers when a sync of a stream has ended and which files are its data.
//! Later releases must keep their keys and their form.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::info;

use super::file_list::{FileList, ListedFile};
use super::overflow::Overflow;
use super::overwrite::Inventory;
use super::plan::{SyncPlan, SyncStream};
use super::written::StreamFiles;
use crate::digest::fingerprint;
use crate::error::{Error, Result};
use crate::layout::manifest_subfolder;
use crate::spool::Spool;
use crate::store::{Body, Bucket, MAX_REQUESTS, NewObject, ObjectMetadata, WriteMode};

const VERSION: u32 = 1;
const LATEST: &str = "latest.json";
/// Past this, the text of a manifest is spilled.
const MAX_TEXT_MEMORY: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Complete,
    Failed,
}

pub struct Manifests<'a> {
    pub plan: &'a SyncPlan,
    pub bucket: &'a Bucket,
    pub overflow: &'a Overflow,
}

impl Manifests<'_> {
    /// Fails if a later release wrote a stream's `latest.json`, whose readers expect its form.
    pub async fn check_versions(&self) -> Result<()> {
        let check = async |stream: &SyncStream| {
            let key = self.key(stream, LATEST);
            let metadata = self.bucket.try_head(&key).await.unwrap_or_default();
            match metadata
                .manifest_version
                .filter(|&version| version > VERSION)
            {
                None => Ok(()),
                Some(version) => Err(Error::config(format!(
                    "The manifest {} has version {version}, and this release writes version \
                     {VERSION}. Use the later release that wrote it, or delete that file.",
                    self.bucket.url(&key)
                ))),
            }
        };
        let streams = self
            .plan
            .streams
            .iter()
            .filter(|_| self.plan.writes_manifests);
        stream::iter(streams)
            .map(check)
            .buffer_unordered(MAX_REQUESTS)
            .try_collect()
            .await
    }

    /// Writes the run's manifest, and then `latest.json` if the stream is complete. `inventory` is
    /// what an overwrite keeps and what it is about to delete.
    pub async fn write(
        &self,
        stream: &SyncStream,
        status: Status,
        written: &mut StreamFiles,
        inventory: Option<&mut Inventory>,
    ) -> Result<()> {
        if !self.plan.writes_manifests {
            return Ok(());
        }
        let body: Body = Arc::new(self.text(stream, status, written, inventory)?.freeze());
        let (started, run_id) = (self.plan.started_at.as_millisecond(), &self.plan.run_id);
        let mut key = self.key(stream, &format!("{started}-{run_id}.json"));
        self.put(stream, &key, body.clone()).await?;
        if status == Status::Complete {
            key = self.key(stream, LATEST);
            self.put(stream, &key, body).await?;
        }
        if !self.bucket.is_dry_run() {
            info!(
                "Stream {}: wrote the manifest {}",
                stream.plan.name,
                self.bucket.url(&key)
            );
        }
        Ok(())
    }

    fn key(&self, stream: &SyncStream, name: &str) -> String {
        let subfolder = manifest_subfolder(stream.namespace.as_deref(), &stream.name);
        format!("{}{subfolder}{name}", self.plan.manifest_folder)
    }

    async fn put(&self, stream: &SyncStream, key: &str, body: Body) -> Result<()> {
        let metadata = ObjectMetadata {
            manifest_version: Some(VERSION),
            // No stream has this hash, so a release that knows no manifests keeps them too.
            stream: Some("manifest".to_owned()),
            file_id: Some(format!("{}-manifest", self.plan.run_id)),
            ..ObjectMetadata::default()
        };
        let object = NewObject {
            metadata,
            content_type: "application/json",
        };
        let outcome = self
            .bucket
            .put(key, body, &object, WriteMode::Replace)
            .await;
        outcome.map(drop).map_err(|error| {
            error.at(format!(
                "The manifest of stream {} could not be written, so of its files none was deleted",
                stream.plan.name
            ))
        })
    }

    fn text(
        &self,
        stream: &SyncStream,
        status: Status,
        written: &mut StreamFiles,
        inventory: Option<&mut Inventory>,
    ) -> Result<Spool> {
        let mut text = Text {
            spool: Spool::default(),
            overflow: self.overflow,
            is_first: true,
        };
        let head = json!({
            "version": VERSION,
            "status": status,
            "namespace": stream.namespace,
            "stream": stream.name,
            "sync_id": stream.sync_id,
            "generation_id": stream.generation(),
            "records": written.total.rows,
        });
        text.push("{\n");
        for (name, value) in head.as_object().into_iter().flatten() {
            text.push(&format!("  \"{name}\": {value},\n"));
        }
        let (kept, old) = inventory
            .map(|inventory| (&mut inventory.kept, &mut inventory.old))
            .unzip();
        drop_replaced_copies(&mut written.list)?;
        text.push("  \"entries\": [");
        for list in kept.into_iter().chain([&mut written.list]) {
            list.for_each(|file| text.push_item(&self.entry(file)))?;
        }
        text.end_list();
        text.push(",\n  \"replaces\": [");
        if let Some(old) = old {
            old.for_each(|file| text.push_item(&self.bucket.url(&file.key).into()))?;
        }
        text.end_list();
        text.push("\n}\n");
        Ok(text.spool)
    }

    fn entry(&self, file: &ListedFile) -> Value {
        let mut meta = json!({"content_length": file.size});
        if let Some(rows) = file.rows {
            meta["record_count"] = rows.into();
        }
        json!({"url": self.bucket.url(&file.key), "meta": meta})
    }
}

/// A file that was transferred twice is in the bucket once, as its last copy.
fn drop_replaced_copies(files: &mut FileList) -> Result<()> {
    let transferred = |file: &ListedFile| file.is_transferred().then(|| fingerprint(&[&file.key]));
    let mut copies = HashMap::<_, u32>::default();
    files.for_each(|file| {
        if let Some(id) = transferred(file) {
            *copies.entry(id).or_default() += 1;
        }
    })?;
    files.retain(
        |file| match transferred(file).and_then(|id| copies.get_mut(&id)) {
            Some(left) => {
                *left -= 1;
                *left == 0
            }
            None => true,
        },
    )
}

/// A manifest as JSON, with one line for each file.
struct Text<'a> {
    spool: Spool,
    overflow: &'a Overflow,
    /// The open list has no item yet.
    is_first: bool,
}

impl Text<'_> {
    fn push(&mut self, text: &str) {
        self.spool.extend_from_slice(text.as_bytes());
        if self.spool.memory() > MAX_TEXT_MEMORY {
            self.overflow.spill(&mut self.spool);
        }
    }

    fn push_item(&mut self, item: &Value) {
        let comma = if self.is_first { "" } else { "," };
        self.is_first = false;
        self.push(&format!("{comma}\n    {item}"));
    }

    fn end_list(&mut self) {
        self.push(if self.is_first { "]" } else { "\n  ]" });
        self.is_first = true;
    }
}
