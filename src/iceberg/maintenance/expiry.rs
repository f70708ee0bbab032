//! Expires snapshots, and then deletes the files that only they held.

use foldhash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestFile, SnapshotRef, TableMetadata};
use indexmap::{IndexMap, IndexSet};
use tracing::info;

use super::retention;
use crate::error::Result;
use crate::iceberg::context::Context;
use crate::iceberg::loaded::Loaded;
use crate::iceberg::manifests::{Manifests, has_live_files};
use crate::iceberg::storage::is_under;
use crate::iceberg::transaction::{Draft, Target};
use crate::telemetry::counted;

const LISTS_AT_ONCE: usize = 8;

/// What a commit has tried to expire.
#[derive(Default)]
struct Dropped {
    snapshots: IndexMap<i64, SnapshotRef>,
    /// The URLs of their statistics files, by snapshot.
    statistics: Vec<(i64, String)>,
}

pub async fn expire(context: &Context, target: &Target) -> Result<()> {
    let (mut dropped, mut is_in_doubt) = (Dropped::default(), false);
    let prepare = async |draft: &Draft| {
        let (table, mut builder) = (draft.base, draft.base.builder());
        is_in_doubt = draft.follows_doubt;
        if !is_in_doubt {
            // If another writer has expired them meanwhile, it deletes their files.
            dropped = Dropped::default();
        }
        let expired = retention::expired(table, jiff::Timestamp::now().as_millisecond())?;
        if expired.refs.is_empty() && expired.snapshots.is_empty() {
            return Ok(None);
        }
        builder = expired
            .refs
            .iter()
            .fold(builder, |builder, name| builder.remove_ref(name));
        for snapshot in expired.snapshots {
            let id = snapshot.snapshot_id();
            let of_columns = table
                .metadata
                .statistics_for_snapshot(id)
                .map(|file| &file.statistics_path);
            let of_partitions = table
                .metadata
                .partition_statistics_for_snapshot(id)
                .map(|file| &file.statistics_path);
            dropped.statistics.extend(
                of_columns
                    .into_iter()
                    .chain(of_partitions)
                    .map(|url| (id, url.clone())),
            );
            builder = builder
                .remove_statistics(id)
                .remove_partition_statistics(id);
            dropped.snapshots.insert(id, snapshot);
        }
        let ids: Vec<i64> = dropped.snapshots.keys().copied().collect();
        Ok(Some(builder.remove_snapshots(&ids)))
    };
    let table = target.transact(context, prepare).await?.table;
    dropped
        .snapshots
        .retain(|id, _| table.metadata.snapshot_by_id(*id).is_none());
    if dropped.snapshots.is_empty() {
        return Ok(());
    }
    let mut unused = match unused_files(context, &table, &dropped).await {
        Err(error) if is_in_doubt => {
            info!(
                "Table {}: another writer seems to have expired the same snapshots, so their files \
                 are left to it. {error}",
                target.ident
            );
            return Ok(());
        }
        unused => unused?,
    };
    // A file that was imported from elsewhere is not the table's to delete.
    unused.retain(|url| is_under(url, table.metadata.location()));
    table.storage.delete(&unused).await;
    let snapshots = counted(dropped.snapshots.len() as u64, "snapshot");
    info!(
        "Table {}: expired {snapshots}, and deleted {}.",
        target.ident,
        counted(unused.len() as u64, "file")
    );
    Ok(())
}

/// The URLs of the files that the dropped snapshots have, and `table` does not.
async fn unused_files(
    context: &Context,
    table: &Loaded,
    dropped: &Dropped,
) -> Result<IndexSet<String>> {
    let manifests = context.manifests_of(table);
    let newest = dropped
        .snapshots
        .values()
        .map(|snapshot| snapshot.sequence_number())
        .max()
        .unwrap_or(0);
    let kept = lists(manifests, witnesses(table, newest)).await?;
    let mut gone = lists(manifests, dropped.snapshots.values()).await?;
    gone.retain(|url, _| !kept.contains_key(url));

    let mut unused = IndexSet::new();
    let with_files = |list: &IndexMap<String, ManifestFile>| {
        list.values()
            .filter(|manifest| has_live_files(manifest))
            .cloned()
            .collect::<Vec<_>>()
    };
    manifests
        .for_each_live(&with_files(&gone), |_, entry| {
            unused.insert(entry.file_path().to_owned());
            Ok(())
        })
        .await?;
    if !unused.is_empty() {
        manifests
            .for_each_live(&with_files(&kept), |_, entry| {
                unused.swap_remove(entry.file_path());
                Ok(())
            })
            .await?;
    }
    unused.extend(gone.into_keys());
    unused.extend(
        dropped
            .snapshots
            .values()
            .map(|snapshot| snapshot.manifest_list().to_owned()),
    );
    let statistics = dropped
        .statistics
        .iter()
        .filter(|(id, _)| dropped.snapshots.contains_key(id));
    unused.extend(statistics.map(|(_, url)| url.clone()));
    let still_used = metadata_files(&table.metadata);
    unused.retain(|url| !still_used.contains(url.as_str()));
    Ok(unused)
}

/// The manifests of all `snapshots`, by URL.
async fn lists<'a>(
    manifests: Manifests<'_>,
    snapshots: impl Iterator<Item = &'a SnapshotRef>,
) -> Result<IndexMap<String, ManifestFile>> {
    let reading = stream::iter(snapshots)
        .map(|snapshot| manifests.list(snapshot))
        .buffered(LISTS_AT_ONCE);
    let add = async |mut all: IndexMap<_, _>, list: Vec<ManifestFile>| {
        all.extend(
            list.into_iter()
                .map(|manifest| (manifest.manifest_path.clone(), manifest)),
        );
        Ok(all)
    };
    reading.try_fold(IndexMap::new(), &add).await
}

/// The snapshots that together have every file which any snapshot of `table` shares with one that
/// has expired. There are a few, where the table may have thousands.
///
/// A snapshot has its parent's files and new ones. So it is enough to look at those that have no
/// parent, those that are older than the `newest` that has expired, and those that have taken their
/// files from another. The heads are there for a writer that adds an old file again unannounced.
fn witnesses(table: &Loaded, newest: i64) -> impl Iterator<Item = &SnapshotRef> {
    let metadata = &table.metadata;
    let mut chosen: Vec<_> = metadata
        .snapshots()
        .filter(|snapshot| {
            snapshot
                .parent_snapshot_id()
                .and_then(|id| metadata.snapshot_by_id(id))
                .is_none()
                || snapshot.sequence_number() <= newest
                || snapshot
                    .summary()
                    .additional_properties
                    .contains_key("source-snapshot-id")
                || table
                    .refs
                    .values()
                    .any(|reference| reference.snapshot_id == snapshot.snapshot_id())
        })
        .collect();
    chosen.sort_by_key(|snapshot| snapshot.sequence_number());
    chosen.into_iter()
}

/// The files that the metadata itself names.
fn metadata_files(metadata: &TableMetadata) -> HashSet<&str> {
    let of_columns = metadata
        .statistics_iter()
        .map(|file| file.statistics_path.as_str());
    let of_partitions = metadata
        .partition_statistics_iter()
        .map(|file| file.statistics_path.as_str());
    metadata
        .snapshots()
        .map(|snapshot| snapshot.manifest_list())
        .chain(of_columns)
        .chain(of_partitions)
        .collect()
}
