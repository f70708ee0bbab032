//! Writes a snapshot: its parent's files, less those that it removes, and those that it adds.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use foldhash::HashSet;
use futures_util::TryStreamExt;
use iceberg::spec::{
    DataFile, ManifestEntry, ManifestFile, ManifestStatus, Operation, SchemaRef, Snapshot,
    SnapshotRef, Summary,
};
use indexmap::IndexMap;

use super::sink::{ManifestSink, group_of};
use super::summary::Changes;
use crate::error::Result;
use crate::iceberg::manifests::{LiveFile, Specs};
use crate::iceberg::tiers::worth_merging;
use crate::iceberg::transaction::Draft;

/// Manifests of fewer bytes are merged, once there are this many of one kind.
const SMALL_MANIFEST: i64 = 256 << 10;
const MERGED_FROM: usize = 8;

/// What becomes of the parent's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inheritance {
    Keep,
    /// They are listed as deleted, without which Java's expiry would leave them for ever.
    Delete,
    /// They are not listed at all. Only a snapshot that never joins `main` may do that.
    Ignore,
}

pub struct SnapshotWriter<'a> {
    draft: &'a Draft<'a>,
    parent: Option<&'a SnapshotRef>,
    schema: &'a SchemaRef,
    sink: ManifestSink<'a>,
    changes: Changes,
    removed: HashSet<Arc<str>>,
    /// The manifests that list those.
    touched: HashSet<Arc<str>>,
    pub inheritance: Inheritance,
    /// New files are listed as existing ones. When Java's expiry drops a snapshot that never joined
    /// `main`, it deletes the files which that added, even if `main` has them now.
    pub hides_additions: bool,
    /// Unless it is set, it follows from what has changed.
    pub operation: Option<Operation>,
    pub properties: HashMap<String, String>,
}

impl<'a> SnapshotWriter<'a> {
    pub fn new(
        draft: &'a Draft<'a>,
        parent: Option<&'a SnapshotRef>,
        schema: &'a SchemaRef,
    ) -> Self {
        Self {
            draft,
            parent,
            schema,
            sink: ManifestSink::new(draft, Specs::new(&draft.base.metadata, schema)),
            changes: Changes::default(),
            removed: HashSet::default(),
            touched: HashSet::default(),
            inheritance: Inheritance::Keep,
            hides_additions: false,
            operation: None,
            properties: HashMap::new(),
        }
    }

    /// The snapshot whose files this one starts with.
    pub fn inherited(&self) -> Option<&'a Snapshot> {
        self.parent
            .filter(|_| self.inheritance == Inheritance::Keep)
            .map(|parent| &**parent)
    }

    pub fn schema(&self) -> &'a SchemaRef {
        self.schema
    }

    pub fn has_changes(&self) -> bool {
        self.changes.added != Default::default() || !self.removed.is_empty()
    }

    pub async fn add(&mut self, spec_id: i32, data_file: DataFile) -> Result<()> {
        self.changes.added.add(&data_file);
        let sequence = self.hides_additions.then(|| self.draft.sequence());
        let entry = ManifestEntry {
            status: if self.hides_additions {
                ManifestStatus::Existing
            } else {
                ManifestStatus::Added
            },
            snapshot_id: Some(self.draft.snapshot_id),
            sequence_number: sequence,
            file_sequence_number: sequence,
            data_file,
        };
        self.sink.push(spec_id, entry).await
    }

    pub fn remove(&mut self, file: &LiveFile) {
        self.removed.insert(file.url.clone());
        self.touched.insert(file.manifest.clone());
    }

    pub fn is_removed(&self, file: &LiveFile) -> bool {
        self.removed.contains(&file.url)
    }

    pub async fn finish(mut self) -> Result<Snapshot> {
        let (draft, parent_id) = (self.draft, self.parent.map(|parent| parent.snapshot_id()));
        let listed = self
            .parent
            .filter(|_| self.inheritance != Inheritance::Ignore);
        let list = draft
            .manifests()
            .live_list(listed.map(|parent| &**parent))
            .await?;
        let merged = self.to_merge(&list);
        let (rewritten, kept): (Vec<_>, Vec<_>) = list.into_iter().partition(|manifest| {
            let url = &*manifest.manifest_path;
            self.inheritance == Inheritance::Delete
                || self.touched.contains(url)
                || merged.contains(url)
        });
        self.rewrite(&rewritten).await?;
        let mut properties = self
            .changes
            .properties(self.inherited().map(Snapshot::summary));
        properties.extend(self.properties);
        let summary = Summary {
            operation: self.operation.unwrap_or(self.changes.operation()),
            additional_properties: properties,
        };
        Ok(Snapshot::builder()
            .with_snapshot_id(draft.snapshot_id)
            .with_parent_snapshot_id(parent_id)
            .with_sequence_number(draft.sequence())
            .with_manifest_list(self.sink.finish(parent_id, kept).await?)
            // Another writer's clock may be ahead of ours.
            .with_timestamp_ms(
                jiff::Timestamp::now()
                    .as_millisecond()
                    .max(draft.base.metadata.last_updated_ms()),
            )
            .with_summary(summary)
            .with_schema_id(self.schema.schema_id())
            .build())
    }

    /// The URLs of the small manifests that join the new ones.
    fn to_merge(&self, list: &[ManifestFile]) -> HashSet<String> {
        let files = |manifest: &ManifestFile| {
            u64::from(manifest.added_files_count.unwrap_or(0))
                + u64::from(manifest.existing_files_count.unwrap_or(0))
        };
        let mut groups = IndexMap::<_, Vec<&ManifestFile>>::new();
        for manifest in list {
            let is_touched = self.touched.contains(&*manifest.manifest_path);
            if self.draft.context.has_maintenance
                && manifest.manifest_length < SMALL_MANIFEST
                && !is_touched
            {
                groups.entry(group_of(manifest)).or_default().push(manifest);
            }
        }
        let choose = |mut group: Vec<&ManifestFile>| {
            group.sort_by_key(|manifest| files(manifest));
            let count = worth_merging(group.iter().map(|manifest| files(manifest)));
            group[..count]
                .iter()
                .map(|manifest| manifest.manifest_path.clone())
                .collect::<Vec<_>>()
        };
        groups
            .into_values()
            .filter(|group| group.len() >= MERGED_FROM)
            .flat_map(choose)
            .collect()
    }

    async fn rewrite(&mut self, manifests: &[ManifestFile]) -> Result<()> {
        let mut pieces = pin!(self.draft.manifests().entries(manifests));
        while let Some((manifest, entries)) = pieces.try_next().await? {
            for entry in entries.iter().filter(|entry| entry.is_alive()) {
                let mut entry = entry.clone();
                entry.status = ManifestStatus::Existing;
                if self.inheritance == Inheritance::Delete
                    || self.removed.contains(entry.file_path())
                {
                    self.changes.removed.add(&entry.data_file);
                    (entry.status, entry.snapshot_id) =
                        (ManifestStatus::Deleted, Some(self.draft.snapshot_id));
                }
                self.sink.push(manifest.partition_spec_id, entry).await?;
            }
        }
        Ok(())
    }
}
