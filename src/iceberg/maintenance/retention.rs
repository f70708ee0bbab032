//! Which snapshots and references a table's retention lets go, by the rules of Iceberg's
//! specification. Nothing here does I/O.

use foldhash::HashSet;
use iceberg::spec::{MAIN_BRANCH, SnapshotRef, SnapshotRetention};

use crate::error::{Error, Result};
use crate::iceberg::loaded::Loaded;
use crate::iceberg::overwrite::is_staging_branch;

const FIVE_DAYS_MS: i64 = 5 * 24 * 3_600_000;

#[derive(Default)]
pub struct Expired {
    pub refs: Vec<String>,
    pub snapshots: Vec<SnapshotRef>,
}

/// A property that cannot be read must not pass for the default, which may keep less.
fn number(table: &Loaded, name: &str, default: i64) -> Result<i64> {
    let parse = |text: &str| {
        text.trim().parse().map_err(|_| {
            Error::config(format!(
                "Its property {name} is {text:?}, but must be a whole number."
            ))
        })
    };
    table.property(name).map_or(Ok(default), parse)
}

pub fn expired(table: &Loaded, now_ms: i64) -> Result<Expired> {
    // Such a table may share its files with another.
    if table
        .property("gc.enabled")
        .is_some_and(|flag| flag.eq_ignore_ascii_case("false"))
    {
        return Ok(Expired::default());
    }
    let max_age = number(table, "history.expire.max-snapshot-age-ms", FIVE_DAYS_MS)?;
    let min_count = number(table, "history.expire.min-snapshots-to-keep", 1)?;
    let max_ref_age = number(table, "history.expire.max-ref-age-ms", i64::MAX)?;
    let is_older =
        |snapshot: &SnapshotRef, age: i64| snapshot.timestamp_ms() <= now_ms.saturating_sub(age);
    let (mut expired, mut kept, mut reached) =
        (Expired::default(), HashSet::default(), HashSet::default());
    for (name, reference) in &table.refs {
        let Some(head) = table.metadata.snapshot_by_id(reference.snapshot_id) else {
            continue;
        };
        let (ref_age, history) = match reference.retention {
            SnapshotRetention::Tag { max_ref_age_ms } => (max_ref_age_ms, None),
            SnapshotRetention::Branch {
                min_snapshots_to_keep,
                max_snapshot_age_ms,
                max_ref_age_ms,
            } => (
                max_ref_age_ms,
                Some((
                    min_snapshots_to_keep.map_or(min_count, i64::from),
                    max_snapshot_age_ms.unwrap_or(max_age),
                )),
            ),
        };
        let ref_age = ref_age.unwrap_or(if is_staging_branch(name) {
            max_age
        } else {
            max_ref_age
        });
        if name != MAIN_BRANCH && is_older(head, ref_age) {
            expired.refs.push(name.clone());
            continue;
        }
        kept.insert(head.snapshot_id());
        let Some((min_count, max_age)) = history else {
            continue;
        };
        let parent =
            |child: &&SnapshotRef| table.metadata.snapshot_by_id(child.parent_snapshot_id()?);
        let mut is_kept = true;
        for (count, ancestor) in (0..)
            .zip(std::iter::successors(Some(head), parent).take(table.metadata.snapshots().len()))
        {
            is_kept &= count < min_count || !is_older(ancestor, max_age);
            if is_kept {
                kept.insert(ancestor.snapshot_id());
            }
            reached.insert(ancestor.snapshot_id());
        }
    }
    let has_expired = |snapshot: &&SnapshotRef| {
        let id = snapshot.snapshot_id();
        !kept.contains(&id) && (reached.contains(&id) || is_older(snapshot, max_age))
    };
    expired.snapshots = table
        .metadata
        .snapshots()
        .filter(has_expired)
        .cloned()
        .collect();
    expired
        .snapshots
        .sort_by_key(|snapshot| snapshot.sequence_number());
    Ok(expired)
}
