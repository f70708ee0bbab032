//! Cleans up after an overwrite that was not published, so that a later attempt can build on it.

use std::ops::Range;

use foldhash::HashMap;
use iceberg::spec::TableMetadataBuilder;

use super::staging::{Staging, staged_schema};
use crate::error::Result;
use crate::iceberg::delta::Delta;
use crate::iceberg::rows::KeyHasher;
use crate::iceberg::snapshot::SnapshotWriter;
use crate::iceberg::transaction::Draft;

/// Deletes the `uncovered` rows, which the source will send again, or drops the whole branch if no
/// run can resume it.
pub async fn withdraw(
    draft: &Draft<'_>,
    staging: &Staging,
    uncovered: &HashMap<String, Range<u32>>,
) -> Result<Option<TableMetadataBuilder>> {
    let table = draft.base;
    let Some(head) = table.head_of(&staging.branch) else {
        return Ok(None);
    };
    if staging.overwrite.generation.is_none() {
        return Ok(Some(table.builder().remove_ref(&staging.branch)));
    }
    let schema = staged_schema(table, head)?;
    let mut snapshot = SnapshotWriter::new(draft, Some(head), &schema);
    snapshot.hides_additions = !staging.is_whole();
    let delta = Delta::new(Vec::new(), KeyHasher::random());
    delta.take_back(draft, &mut snapshot, uncovered).await?;
    if !snapshot.has_changes() {
        return Ok(None);
    }
    draft
        .advance(&staging.branch, snapshot.finish().await?)
        .map(Some)
}
