//! Commits a change to a table that others may be changing too.
//!
//! A change is made afresh from each version that it is tried on, so it is never rebased blindly.
//! All its attempts have one snapshot id, by which a commit whose reply was lost is recognised.

use std::cell::RefCell;
use std::time::Duration;

use bytes::Bytes;
use iceberg::spec::{Snapshot, TableMetadataBuilder};
use tracing::debug;

use super::catalog::Verdict;
use super::context::Context;
use super::error::{Explained, INVALID_CHANGE};
use super::loaded::Loaded;
use super::manifests::Manifests;
use super::names::Ident;
use crate::error::{Error, ErrorKind, Result};
use crate::spool::Spool;

const MAX_CONFLICTS: u32 = 200;
const FIRST_WAIT: Duration = Duration::from_millis(20);
const MAX_WAIT: Duration = Duration::from_secs(2);

/// A table that has been opened, in its catalog.
pub struct Target {
    pub ident: Ident,
    pub uuid: uuid::Uuid,
}

/// One attempt at a change.
pub struct Draft<'a> {
    pub context: &'a Context,
    pub base: &'a Loaded,
    pub snapshot_id: i64,
    /// An earlier attempt's reply was lost.
    pub follows_lost_reply: bool,
    /// The URLs of the files that only this attempt needs.
    written: RefCell<Vec<String>>,
}

pub struct Outcome {
    /// The version that the change made, or a later one.
    pub table: Loaded,
    pub fate: Fate,
    /// A reply was lost, so the attempt that has landed need not be the last.
    pub was_in_doubt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Landed,
    /// The last attempt found nothing to change, and no earlier one has landed or will.
    Dropped,
    /// An attempt may have landed and expired since, or may yet land.
    Unknown,
}

/// An attempt whose reply was lost.
struct Doubt {
    sequence: i64,
    written: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn sequence(&self) -> i64 {
        self.base.metadata.next_sequence_number()
    }

    pub fn manifests(&self) -> Manifests<'a> {
        Manifests {
            storage: &self.base.storage,
            cache: &self.context.manifests,
        }
    }

    /// Writes a file that is deleted again unless this attempt lands.
    pub async fn write(&self, url: &str, bytes: Spool, content_type: &'static str) -> Result<()> {
        self.written.borrow_mut().push(url.to_owned());
        self.base.storage.write(url, bytes, content_type).await
    }

    pub async fn write_bytes(
        &self,
        url: &str,
        bytes: Bytes,
        content_type: &'static str,
    ) -> Result<()> {
        self.written.borrow_mut().push(url.to_owned());
        self.base
            .storage
            .write_bytes(url, bytes, content_type)
            .await
    }

    /// The change that makes `snapshot` the head of `branch`.
    pub fn advance(&self, branch: &str, snapshot: Snapshot) -> Result<TableMetadataBuilder> {
        self.base
            .builder()
            .set_branch_snapshot(snapshot, branch)
            .explained(INVALID_CHANGE)
    }
}

impl Target {
    pub async fn load(&self, context: &Context) -> Result<Loaded> {
        match context.catalog.load(&self.ident).await? {
            Some(table) if table.metadata.uuid() == self.uuid => Ok(table),
            _ => Err(Error::transient(format!(
                "The table {} was dropped while it was being written to. The next run starts afresh.",
                self.ident
            ))),
        }
    }

    /// Calls `prepare` on the latest version until its change lands, or it returns none. A change
    /// with no snapshot must find that it has landed by itself. After an error, it may have landed.
    pub async fn transact(
        &self,
        context: &Context,
        mut prepare: impl AsyncFnMut(&Draft) -> Result<Option<TableMetadataBuilder>>,
    ) -> Result<Outcome> {
        let snapshot_id = (uuid::Uuid::new_v4().as_u64_pair().1
            ^ uuid::Uuid::new_v4().as_u64_pair().0) as i64
            & i64::MAX;
        let (mut doubts, mut backoff, mut conflicts) = (Vec::new(), context.retries.backoff(), 0);
        let (mut base, mut follows_lost_reply) = (self.load(context).await?, false);
        loop {
            let draft = Draft {
                context,
                base: &base,
                snapshot_id,
                follows_lost_reply,
                written: RefCell::default(),
            };
            let verdict = match prepare(&draft).await {
                Ok(Some(builder)) => Some(
                    context
                        .catalog
                        .commit(
                            &self.ident,
                            &base,
                            builder.build().explained(INVALID_CHANGE)?,
                        )
                        .await?,
                ),
                Ok(None) => None,
                Err(error) => Some(Verdict::Rejected(error)),
            };
            let written = draft.written.into_inner();
            let refusal = match verdict {
                Some(Verdict::Committed(table)) => {
                    return Ok(landed(*table, snapshot_id, doubts).await);
                }
                Some(Verdict::Unknown(error)) => {
                    follows_lost_reply = true;
                    if !written.is_empty() {
                        doubts.push(Doubt {
                            sequence: base.metadata.next_sequence_number(),
                            written,
                        });
                    }
                    if let Some(error) = error {
                        backoff.wait(error).await?;
                    }
                    None
                }
                Some(Verdict::Rejected(error)) => {
                    base.storage.delete(written).await;
                    if conflicts > 0 {
                        let ceiling = FIRST_WAIT
                            .saturating_mul(1 << conflicts.min(10))
                            .min(MAX_WAIT);
                        tokio::time::sleep(ceiling.mul_f64(fastrand::f64())).await;
                    }
                    conflicts += 1;
                    Some(error)
                }
                None => {
                    base.storage.delete(written).await;
                    let fate = if doubts.is_empty() {
                        Fate::Dropped
                    } else {
                        Fate::Unknown
                    };
                    return Ok(Outcome {
                        table: base,
                        fate,
                        was_in_doubt: !doubts.is_empty(),
                    });
                }
            };
            let earlier = std::mem::replace(&mut base, self.load(context).await?);
            match judge(&base, snapshot_id, &doubts) {
                Fate::Landed => return Ok(landed(base, snapshot_id, doubts).await),
                Fate::Unknown => {
                    return Ok(Outcome {
                        table: base,
                        fate: Fate::Unknown,
                        was_in_doubt: true,
                    });
                }
                Fate::Dropped => {}
            }
            if let Some(error) = refusal {
                // Any failure may be only that the version was stale, as when its files have expired.
                let has_moved = earlier.url != base.url || earlier.metadata != base.metadata;
                let most = match error.kind {
                    ErrorKind::Transient if has_moved => MAX_CONFLICTS,
                    ErrorKind::Transient => 3,
                    _ if has_moved => 10,
                    _ => 0,
                };
                if conflicts > most {
                    return Err(error);
                }
                debug!(
                    "{error} Retrying on the latest version of the table {}.",
                    self.ident
                );
            }
        }
    }
}

/// What `table` shows of the attempts whose replies were lost. `Dropped` means not so far: one that
/// lands later makes the next attempt fail, since both rest on the same references.
fn judge(table: &Loaded, snapshot_id: i64, doubts: &[Doubt]) -> Fate {
    let snapshots = || table.metadata.snapshots();
    if snapshots().any(|snapshot| {
        snapshot.snapshot_id() == snapshot_id || snapshot.parent_snapshot_id() == Some(snapshot_id)
    }) {
        return Fate::Landed;
    }
    // No two snapshots have one sequence number, so another's shows that ours did not get it.
    let is_settled = |doubt: &Doubt| {
        doubt.sequence > table.metadata.last_sequence_number()
            || snapshots().any(|snapshot| snapshot.sequence_number() == doubt.sequence)
    };
    if doubts.iter().all(is_settled) {
        Fate::Dropped
    } else {
        Fate::Unknown
    }
}

/// Deletes the files of the attempts that did not land, if it can tell which those are.
async fn landed(table: Loaded, snapshot_id: i64, doubts: Vec<Doubt>) -> Outcome {
    let was_in_doubt = !doubts.is_empty();
    if let Some(snapshot) = table.metadata.snapshot_by_id(snapshot_id) {
        let is_other = |doubt: &Doubt| {
            doubt
                .written
                .iter()
                .all(|url| url != snapshot.manifest_list())
        };
        let unused: Vec<String> = doubts
            .into_iter()
            .filter(is_other)
            .flat_map(|doubt| doubt.written)
            .collect();
        table.storage.delete(unused).await;
    }
    Outcome {
        table,
        fate: Fate::Landed,
        was_in_doubt,
    }
}
