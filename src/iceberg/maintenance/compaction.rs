//! Merges small files, rewrites those with many deleted rows, and drops delete files that apply to
//! nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use iceberg::spec::{DataFile, MAIN_BRANCH, Operation, TableMetadataBuilder};
use tracing::{info, warn};

use super::plan::{Effort, groups};
use super::rewrite::rewrite;
use crate::error::Result;
use crate::iceberg::context::Context;
use crate::iceberg::doubts::Fate;
use crate::iceberg::manifests::{Inventory, LiveFile};
use crate::iceberg::snapshot::SnapshotWriter;
use crate::iceberg::transaction::{Draft, Target};
use crate::telemetry::counted;

struct Rewritten {
    /// The URL of each file, with those of the delete files that were applied to it.
    inputs: Vec<(Arc<str>, BTreeSet<Arc<str>>)>,
    spec_id: i32,
    output: Option<DataFile>,
    /// Another writer has changed one of the inputs.
    is_stale: bool,
}

/// The columns in `measured` keep their statistics however wide the table is.
pub async fn compact(
    context: &Context,
    target: &Target,
    effort: Effort,
    measured: &[i32],
) -> Result<()> {
    let table = target.load(context).await?;
    let inventory = context
        .inventory(&table, table.head_of(MAIN_BRANCH))
        .await?;
    let mut done = Vec::new();
    for group in groups(&table, &inventory, effort) {
        let _memory = context.reserve(context.memory).await;
        match rewrite(context, &table, &inventory, &group, measured).await {
            Ok(output) => done.push(Rewritten {
                inputs: group
                    .iter()
                    .map(|file| (file.url.clone(), delete_urls(&inventory, file)))
                    .collect(),
                spec_id: group.first().map_or(0, |file| file.partition.spec_id),
                output,
                is_stale: false,
            }),
            Err(error) => {
                warn!(
                    "Some files of the table {} could not be compacted. {error}",
                    target.ident
                );
                break;
            }
        }
    }
    if done.is_empty() && inventory.dangling(|_| true).is_empty() {
        return Ok(());
    }
    drop(inventory);
    let outcome = target
        .transact(context, async |draft| replace(draft, &mut done).await)
        .await?;
    if outcome.fate == Fate::Unknown {
        return Ok(());
    }
    // An earlier attempt, which had more of them, may be the one that has landed.
    let has_landed = |group: &&Rewritten| {
        outcome.fate == Fate::Landed && (!group.is_stale || outcome.was_in_doubt)
    };
    let (landed, unused): (Vec<_>, Vec<_>) = done.iter().partition(has_landed);
    table
        .storage
        .delete(
            unused
                .iter()
                .flat_map(|group| &group.output)
                .map(DataFile::file_path),
        )
        .await;
    if !landed.is_empty() {
        let inputs = counted(
            landed.iter().map(|group| group.inputs.len() as u64).sum(),
            "data file",
        );
        let outputs = landed.iter().flat_map(|group| &group.output).count();
        info!("Table {}: compacted {inputs} into {outputs}.", target.ident);
    }
    Ok(())
}

/// A group counts only while its files have just the deletes that they had when they were read.
async fn replace(
    draft: &Draft<'_>,
    groups: &mut [Rewritten],
) -> Result<Option<TableMetadataBuilder>> {
    let table = draft.base;
    let main = table.head_of(MAIN_BRANCH);
    let inventory = draft.context.inventory(table, main).await?;
    let live: HashMap<&str, &LiveFile> = inventory
        .data
        .iter()
        .map(|file| (&*file.url, file))
        .collect();
    let mut snapshot = SnapshotWriter::new(draft, main, table.metadata.current_schema());
    for group in groups.iter_mut().filter(|group| !group.is_stale) {
        let unchanged = |(url, deletes): &(Arc<str>, BTreeSet<_>)| {
            live.get(&**url)
                .filter(|file| delete_urls(&inventory, file) == *deletes)
        };
        let Some(inputs) = group
            .inputs
            .iter()
            .map(unchanged)
            .collect::<Option<Vec<_>>>()
        else {
            group.is_stale = true;
            continue;
        };
        inputs.into_iter().for_each(|file| snapshot.remove(file));
        if let Some(output) = &group.output {
            snapshot.add(group.spec_id, output.clone()).await?;
        }
    }
    for dangling in inventory.dangling(|file| !snapshot.is_removed(file)) {
        snapshot.remove(dangling);
    }
    if !snapshot.has_changes() {
        return Ok(None);
    }
    snapshot.operation = Some(Operation::Replace);
    draft
        .advance(MAIN_BRANCH, snapshot.finish().await?)
        .map(Some)
}

fn delete_urls(inventory: &Inventory, file: &LiveFile) -> BTreeSet<Arc<str>> {
    inventory
        .deletes_of(file)
        .all()
        .map(|delete| delete.url.clone())
        .collect()
}
