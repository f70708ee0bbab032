//! The commit that shows an overwrite's rows, and hides those that they replace.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use iceberg::spec::{
    DataFile, MAIN_BRANCH, ManifestContentType, Operation, Schema, SchemaRef, Snapshot,
    SnapshotRef, SnapshotReference, SnapshotRetention, TableMetadataBuilder,
};
use tracing::info;

use super::staging::{Stage, Staging};
use crate::error::{Error, Result};
use crate::iceberg::binding::TableBinding;
use crate::iceberg::delta::{Delta, Listing, NewFile, key_columns};
use crate::iceberg::error::{Explained, INVALID_CHANGE};
use crate::iceberg::files::read_positions;
use crate::iceberg::loaded::Loaded;
use crate::iceberg::manifests::{Inventory, LiveFile, Manifests, Partition};
use crate::iceberg::rows::KeyHasher;
use crate::iceberg::snapshot::{Inheritance, SnapshotWriter};
use crate::iceberg::transaction::Draft;
use crate::spool::Spool;
use crate::telemetry::counted;

pub struct Publisher<'a> {
    pub staging: &'a Staging,
    pub binding: &'a Arc<TableBinding>,
    pub hasher: KeyHasher,
    /// What a dry run would have staged: the bytes in each partition.
    pub pretended: HashMap<Partition, u64>,
    /// The staged files of an overwrite of partitions, with the snapshot that they are from.
    pub delta: Option<(i64, Delta)>,
}

/// Fails if the table has files whose partitions cannot be compared with those of `spec_id`.
pub async fn check_specs(
    manifests: Manifests<'_>,
    table: &Loaded,
    snapshot: Option<&Snapshot>,
    spec_id: i32,
) -> Result<()> {
    let list = manifests
        .live_list(snapshot.filter(|_| is_partitioned(table, spec_id)))
        .await?;
    if list.iter().any(|manifest| {
        manifest.content == ManifestContentType::Data && manifest.partition_spec_id != spec_id
    }) {
        return Err(Error::config(
            "The table has files from another partition_by, so overwrite_scope partition cannot \
             tell which of their rows to replace. Restore partition_by, or overwrite the whole \
             table once, with overwrite_scope stream.",
        ));
    }
    Ok(())
}

impl Publisher<'_> {
    pub async fn prepare(&mut self, draft: &Draft<'_>) -> Result<Option<TableMetadataBuilder>> {
        let head = match self.staging.stage(draft.base)? {
            Stage::Published => return Ok(None),
            Stage::Staged(head) => Some(head),
            Stage::Unstarted => None,
        };
        let is_dry_run = draft.base.storage.bucket.is_dry_run();
        if self.staging.overwrite.min_percent > 0 || is_dry_run {
            self.compare_sizes(draft, head).await?;
        }
        let builder = match head {
            _ if is_dry_run => return Ok(None),
            _ if self.staging.is_whole() => self.replace_all(draft, head).await?,
            Some(head) => self.replace_partitions(draft, head).await?,
            None => draft.base.builder(),
        };
        self.staging.end(draft.base, builder).map(Some)
    }

    /// Moves `main` to the branch's head. To copy its manifests into a new snapshot would let
    /// Trino's expiry delete live files.
    async fn replace_all(
        &self,
        draft: &Draft<'_>,
        head: Option<&SnapshotRef>,
    ) -> Result<TableMetadataBuilder> {
        let table = draft.base;
        let schema = known_schema(table, &self.binding.schema)?;
        let builder = match (head, table.head_of(MAIN_BRANCH)) {
            (Some(head), _) => {
                let retention = table
                    .refs
                    .get(MAIN_BRANCH)
                    .map(|main| main.retention.clone());
                let reference = SnapshotReference::new(
                    head.snapshot_id(),
                    retention.unwrap_or(SnapshotRetention::branch(None, None, None)),
                );
                table
                    .builder()
                    .set_ref(MAIN_BRANCH, reference)
                    .explained(INVALID_CHANGE)?
            }
            (None, Some(main)) if !draft.manifests().live_list(Some(main)).await?.is_empty() => {
                let mut snapshot = SnapshotWriter::new(draft, Some(main), schema);
                snapshot.inheritance = Inheritance::Delete;
                draft.advance(MAIN_BRANCH, snapshot.finish().await?)?
            }
            (None, _) => table.builder(),
        };
        builder
            .set_current_schema(schema.schema_id())
            .explained(INVALID_CHANGE)
    }

    /// Adds the staged files to `main`, whose other partitions may have changed meanwhile.
    async fn replace_partitions(
        &mut self,
        draft: &Draft<'_>,
        head: &SnapshotRef,
    ) -> Result<TableMetadataBuilder> {
        let (table, main) = (draft.base, draft.base.head_of(MAIN_BRANCH));
        for snapshot in [Some(head), main] {
            check_specs(
                draft.manifests(),
                table,
                snapshot.map(|snapshot| &**snapshot),
                self.binding.spec_id,
            )
            .await?;
        }
        let known = self
            .delta
            .take()
            .filter(|(id, _)| *id == head.snapshot_id());
        let staged = match known {
            Some(known) => known,
            None => (
                head.snapshot_id(),
                Delta::new(self.staged_files(draft, head).await?, self.hasher),
            ),
        };
        let (_, delta) = self.delta.insert(staged);
        let written: HashSet<Partition> = delta
            .files
            .iter()
            .map(|file| file.partition.clone())
            .collect();
        let old = draft.context.inventory(table, main).await?;
        let mut snapshot = SnapshotWriter::new(draft, main, table.metadata.current_schema());
        let is_replaced = |file: &LiveFile| is_in(table, file, &written);
        for file in old
            .data
            .iter()
            .filter(|file| is_replaced(file))
            .chain(old.dangling(|file| !is_replaced(file)))
        {
            snapshot.remove(file);
        }
        let _memory = draft.context.reserve(delta.memory()).await;
        delta.write(draft, &mut snapshot).await?;
        snapshot.operation = Some(Operation::Overwrite);
        snapshot
            .properties
            .insert("replace-partitions".to_owned(), "true".to_owned());
        // This tells expiry that the snapshot has files which are not its parent's, and not new.
        snapshot.properties.insert(
            "source-snapshot-id".to_owned(),
            head.snapshot_id().to_string(),
        );
        draft.advance(MAIN_BRANCH, snapshot.finish().await?)
    }

    /// A key may have moved from a partition that stays, so the keys are read back.
    async fn staged_files(&self, draft: &Draft<'_>, head: &Snapshot) -> Result<Vec<NewFile>> {
        let (context, table, schema) = (
            draft.context,
            draft.base,
            draft.base.metadata.current_schema(),
        );
        let mut listed = HashMap::<String, DataFile>::default();
        let keep = |file: &DataFile| {
            listed
                .insert(file.file_path().to_owned(), file.clone())
                .is_none()
        };
        let staged =
            Inventory::read(draft.manifests(), &table.metadata, schema, Some(head), keep).await?;
        let (columns, mut files, mut earlier) = (
            key_columns(table, schema, self.binding, self.hasher)?,
            Vec::new(),
            0,
        );
        for file in &staged.data {
            let deletes: Vec<_> = staged.deletes_of(file).all().collect();
            let identities = match &columns {
                Some(columns) => {
                    columns
                        .identities(context, &table.storage, file, earlier)
                        .await?
                }
                None => Spool::default().freeze(),
            };
            earlier += file.rows;
            let Some(listing) = listed.remove(&*file.url) else {
                continue;
            };
            files.push(NewFile {
                url: file.url.to_string(),
                partition: file.partition.clone(),
                rows: file.rows,
                bytes: file.bytes,
                masked: read_positions(context, &table.storage, &deletes, &file.url).await?,
                binding: self.binding.clone(),
                identities,
                listing: Listing::Staged(Box::new(listing)),
                is_withdrawn: false,
            });
        }
        Ok(files)
    }

    /// Applies `min_overwrite_percent`, and says what a dry run would replace.
    async fn compare_sizes(&self, draft: &Draft<'_>, head: Option<&SnapshotRef>) -> Result<()> {
        let (context, table) = (draft.context, draft.base);
        let new = context.inventory(table, head).await?;
        let old = context.inventory(table, table.head_of(MAIN_BRANCH)).await?;
        let written: HashSet<Partition> = new
            .data
            .iter()
            .map(|file| &file.partition)
            .chain(self.pretended.keys())
            .cloned()
            .collect();
        let replaced: Vec<_> = old
            .data
            .iter()
            .filter(|file| self.staging.is_whole() || is_in(table, file, &written))
            .collect();
        let new_bytes = new
            .data
            .iter()
            .map(|file| new.live_bytes(file))
            .chain(self.pretended.values().copied())
            .sum::<u64>();
        let old_bytes: u64 = replaced.iter().map(|file| old.live_bytes(file)).sum();
        let percent = self.staging.overwrite.min_percent;
        if u128::from(new_bytes) * 100 < u128::from(old_bytes) * u128::from(percent) {
            return Err(Error::config(format!(
                "The new rows take {new_bytes} bytes, which is less than min_overwrite_percent, \
                 {percent}%, of the {old_bytes} bytes that they would replace. So the table keeps \
                 its old rows. If the stream has really shrunk, lower that setting for one sync."
            )));
        }
        if draft.base.storage.bucket.is_dry_run() {
            let files = counted(replaced.len() as u64, "data file");
            info!(
                "Would replace {files} of {old_bytes} bytes in the table at {}",
                draft.base.metadata.location()
            );
        }
        Ok(())
    }
}

fn is_partitioned(table: &Loaded, spec_id: i32) -> bool {
    let spec = table.metadata.partition_spec_by_id(spec_id);
    spec.is_some_and(|spec| !spec.is_unpartitioned())
}

/// The one partition of a table that has none is all of it, whatever spec a file has.
fn is_in(table: &Loaded, file: &LiveFile, partitions: &HashSet<Partition>) -> bool {
    let is_everything = |any: &Partition| !is_partitioned(table, any.spec_id);
    partitions.contains(&file.partition) || partitions.iter().next().is_some_and(is_everything)
}

/// The table's own copy of `schema`, which has its id.
pub fn known_schema<'a>(table: &'a Loaded, schema: &Schema) -> Result<&'a SchemaRef> {
    let same = table
        .metadata
        .schemas_iter()
        .filter(|known| known.as_struct() == schema.as_struct());
    let current = table.metadata.current_schema_id();
    same.max_by_key(|known| (known.schema_id() == current, known.schema_id()))
        .ok_or_else(|| {
            Error::transient(
                "Another writer has removed the schema of the overwrite from the table. The \
                 next run adds it again.",
            )
        })
}
