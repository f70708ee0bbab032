//! What the work on all tables shares.

use std::io;
use std::sync::Arc;

use iceberg::spec::SnapshotRef;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::catalog::Catalog;
use super::loaded::Loaded;
use super::manifests::{Inventory, ManifestCache, Manifests};
use crate::config::ParquetOptions;
use crate::error::{Error, Result};
use crate::spool::SpillFile;
use crate::store::RetryPolicy;

pub struct Context {
    pub catalog: Arc<dyn Catalog>,
    /// For commits whose outcome is unknown.
    pub retries: RetryPolicy,
    pub parquet: ParquetOptions,
    pub has_maintenance: bool,
    /// It has no limit but the disk, since a commit cannot do with less.
    pub spill: Arc<SpillFile>,
    pub manifests: ManifestCache,
    /// What deduplication and compaction may take, of all tables together, in bytes.
    pub memory: usize,
    /// Counts that memory in kilobytes.
    pub free_memory: Semaphore,
}

impl Context {
    /// Waits until `bytes` of the memory are free, or all of it.
    pub async fn reserve(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        let kilobytes = bytes.min(self.memory) >> 10;
        self.free_memory.acquire_many(kilobytes as u32).await.ok()
    }

    pub fn manifests_of<'a>(&'a self, table: &'a Loaded) -> Manifests<'a> {
        Manifests {
            storage: &table.storage,
            cache: &self.manifests,
        }
    }

    /// All the files of `snapshot`, under the table's current schema.
    pub async fn inventory(
        &self,
        table: &Loaded,
        snapshot: Option<&SnapshotRef>,
    ) -> Result<Inventory> {
        let (metadata, snapshot) = (&table.metadata, snapshot.map(|snapshot| &**snapshot));
        let (manifests, schema) = (self.manifests_of(table), metadata.current_schema());
        Inventory::read(manifests, metadata, schema, snapshot, |_| true).await
    }

    pub fn spill_error(&self, error: io::Error) -> Error {
        self.spill.read_error("A table's commit", error)
    }
}
