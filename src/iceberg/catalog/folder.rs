//! The catalog that needs no server, in Hadoop's layout.
//!
//! A commit creates `metadata/v<N>.metadata.json` on the condition that it is not there, and then
//! raises `version-hint.text` to N. The head is found by probing on from the hint.
//!
//! Old versions are deleted, so a writer that has stalled can create one again. But the hint passes
//! a version long before that goes, and never falls. So the hint is read again after each
//! probe and each commit, and one that is too far ahead puts the result in doubt.

use std::pin::pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use iceberg::spec::{TableMetadata, TableProperties};

use super::backend::{Catalog, Change, Verdict, delete_old_metadata};
use crate::error::{Error, Result};
use crate::iceberg::loaded::{Loaded, Parsed, to_json};
use crate::iceberg::names::Ident;
use crate::iceberg::storage::Storage;
use crate::store::{Bucket, Swap, probe_conditions};

pub struct FolderCatalog {
    storage: Storage,
    warehouse: String,
    deletes_old: bool,
}

/// One table's folder of metadata.
struct Versions<'a> {
    bucket: &'a Bucket,
    table: String,
}

struct Hint {
    /// `None` if the file holds no number.
    version: Option<u64>,
    etag: String,
}

fn lacking(evidence: &str) -> Error {
    Error::config(format!(
        "The store lacks the conditional writes that the Folder catalog needs. {evidence} Use a \
         store that has them, or a Glue or REST catalog."
    ))
}

impl FolderCatalog {
    pub fn new(storage: Storage, warehouse: &str, deletes_old: bool) -> Self {
        Self {
            storage,
            warehouse: warehouse.to_owned(),
            deletes_old,
        }
    }

    fn versions(&self, ident: &Ident) -> Versions<'_> {
        Versions {
            bucket: &self.storage.bucket,
            table: ident.folder(&self.warehouse),
        }
    }

    fn parse(&self, versions: &Versions, version: u64, bytes: &[u8]) -> Result<Loaded> {
        let url = versions.bucket.url(&versions.key(version));
        let parsed = Parsed::from_json(&url, bytes)?;
        let location = parsed.metadata.location();
        // Maintenance of a copy would delete the files of its original.
        if self.storage.key_of(location).ok() != Some(&versions.table) {
            return Err(Error::config(format!(
                "The table in {} was made at {location}. A table holds absolute paths, so it \
                 cannot be moved or copied. Write to it there, or remove this copy.",
                versions.bucket.url(&versions.table)
            )));
        }
        Ok(parsed.at(url, self.storage.clone(), version.into()))
    }
}

#[async_trait]
impl Catalog for FolderCatalog {
    async fn check(&self) -> Result<()> {
        // Readers pass over names that start with `_`, should a probe be left behind.
        let key = format!("{}_check_{}", self.warehouse, uuid::Uuid::new_v4().simple());
        probe_conditions(&self.storage.bucket, &key, lacking).await
    }

    async fn load(&self, ident: &Ident) -> Result<Option<Loaded>> {
        let versions = self.versions(ident);
        let mut hint = versions.hint().await?;
        loop {
            let hinted = hint.as_ref().and_then(|hint| hint.version);
            let head = versions.head_from(hinted).await?;
            hint = versions.hint().await?;
            let now_hinted = hint.as_ref().and_then(|hint| hint.version);
            match head {
                _ if now_hinted != hinted
                    && now_hinted > head.as_ref().map(|(version, _)| *version) => {}
                None if hinted.is_some() => return Err(versions.lost(hinted)),
                None => return Ok(None),
                Some((version, bytes)) => {
                    let table = self.parse(&versions, version, &bytes)?;
                    // Its writer may have died between the commit and the hint.
                    if !versions.bucket.is_dry_run() {
                        versions.raise_hint(hint, version).await?;
                    }
                    return Ok(Some(table));
                }
            }
        }
    }

    async fn create(&self, ident: &Ident, metadata: TableMetadata) -> Result<()> {
        self.versions(ident)
            .create(1, to_json(&metadata)?)
            .await
            .map(drop)
    }

    async fn commit(&self, ident: &Ident, base: &Loaded, change: Change) -> Result<Verdict> {
        let (versions, bytes) = (self.versions(ident), to_json(&change.metadata)?);
        let version = base.handle.as_u64().unwrap_or(0) + 1;
        let is_created = versions.create(version, bytes.clone()).await?;
        let hint = versions.hint().await?;
        let lead = hint
            .as_ref()
            .and_then(|hint| hint.version)
            .unwrap_or(0)
            .saturating_sub(version);
        if !is_created && lead < kept_versions(base) {
            let taken =
                format!("Another writer has committed version {version} of the table {ident}.");
            return Ok(Verdict::Failed(Error::transient(taken)));
        }
        if !is_created || lead >= kept_versions(base) {
            return Ok(Verdict::unknown(None));
        }
        versions.raise_hint(hint, version).await?;
        if self.deletes_old {
            delete_old_metadata(base, &change).await;
        }
        Ok(Verdict::Committed(Box::new(
            self.parse(&versions, version, &bytes)?,
        )))
    }
}

/// A version is not deleted before the hint is this far beyond it.
fn kept_versions(table: &Loaded) -> u64 {
    let set = table.property(TableProperties::PROPERTY_METADATA_PREVIOUS_VERSIONS_MAX);
    let default = TableProperties::PROPERTY_METADATA_PREVIOUS_VERSIONS_MAX_DEFAULT as u64;
    set.and_then(|count| count.parse().ok())
        .unwrap_or(default)
        .max(1)
}

impl Versions<'_> {
    fn key(&self, version: u64) -> String {
        format!("{}/metadata/v{version}.metadata.json", self.table)
    }

    fn hint_key(&self) -> String {
        format!("{}/metadata/version-hint.text", self.table)
    }

    fn lost(&self, hinted: Option<u64>) -> Error {
        Error::config(format!(
            "{} names version {}, which is missing. Restore that file. To go on from the latest \
             version that is left, or with a new table if none is, delete the hint.",
            self.bucket.url(&self.hint_key()),
            hinted.unwrap_or(0)
        ))
    }

    async fn hint(&self) -> Result<Option<Hint>> {
        Ok(self.bucket.get(&self.hint_key()).await?.map(|found| Hint {
            version: String::from_utf8_lossy(&found.body).trim().parse().ok(),
            etag: found.version,
        }))
    }

    /// Probes on from `hinted`, or else from the highest version in a listing.
    async fn head_from(&self, hinted: Option<u64>) -> Result<Option<(u64, Bytes)>> {
        let mut version = match hinted {
            Some(version) => version,
            None => self.highest_listed().await?,
        };
        while self.bucket.is_taken(&self.key(version + 1)).await? {
            version += 1;
        }
        if version == 0 {
            return Ok(None);
        }
        let found = self.bucket.get(&self.key(version)).await?;
        Ok(found.map(|found| (version, found.body)))
    }

    async fn highest_listed(&self) -> Result<u64> {
        let prefix = format!("{}/metadata/v", self.table);
        let number = |key: &str| {
            key.strip_prefix(&prefix)?
                .strip_suffix(".metadata.json")?
                .parse()
                .ok()
        };
        let (mut pages, mut highest) = (pin!(self.bucket.list(&prefix)), 0);
        while let Some(page) = pages.try_next().await? {
            highest = page
                .iter()
                .filter_map(|object| number(&object.key))
                .fold(highest, u64::max);
        }
        Ok(highest)
    }

    /// Tells whether the version was still free.
    async fn create(&self, version: u64, bytes: Bytes) -> Result<bool> {
        match self.bucket.swap(&self.key(version), bytes, None).await? {
            Swap::Done(_) => Ok(true),
            Swap::Conflict => Ok(false),
            Swap::Refused(error) => Err(lacking(&error.message)),
        }
    }

    /// `hint` is the last that was read.
    async fn raise_hint(&self, mut hint: Option<Hint>, version: u64) -> Result<()> {
        while hint.as_ref().and_then(|hint| hint.version) < Some(version) {
            let expected = hint.as_ref().map(|hint| hint.etag.as_str());
            match self
                .bucket
                .swap(&self.hint_key(), version.to_string().into(), expected)
                .await?
            {
                Swap::Done(_) => {
                    self.delete_checksum().await;
                    break;
                }
                Swap::Conflict => hint = self.hint().await?,
                Swap::Refused(error) => return Err(lacking(&error.message)),
            }
        }
        Ok(())
    }

    /// Hadoop leaves a checksum beside a local hint, and refuses a hint that does not match it.
    async fn delete_checksum(&self) {
        if self.bucket.url("").starts_with("file:") {
            let key = format!("{}/metadata/.version-hint.text.crc", self.table);
            self.bucket.delete_unused(&[key]).await;
        }
    }
}
