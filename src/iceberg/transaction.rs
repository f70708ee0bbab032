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
use super::doubts::{Doubts, Fate};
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
    /// An earlier attempt may have landed: its reply was lost, or was a server's refusal.
    pub follows_doubt: bool,
    /// The URLs of the files that only this attempt needs.
    written: RefCell<Vec<String>>,
}

pub struct Outcome {
    /// The version that the change made, or a later one.
    pub table: Loaded,
    /// `Dropped` means that the last attempt found nothing to change, and no earlier one will land.
    pub fate: Fate,
    /// A reply was lost, so the attempt that has landed need not be the last.
    pub was_in_doubt: bool,
}

impl<'a> Draft<'a> {
    pub fn sequence(&self) -> i64 {
        self.base.metadata.next_sequence_number()
    }

    pub fn manifests(&self) -> Manifests<'a> {
        self.context.manifests_of(self.base)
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
                "The table {} was dropped while it was being written to. The next run starts \
                 afresh.",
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
        let snapshot_id = random_snapshot_id();
        let mut doubts = Doubts::new(snapshot_id);
        let (mut backoff, mut conflicts) = (context.retries.backoff(), 0);
        let (mut base, mut follows_doubt) = (self.load(context).await?, false);
        loop {
            let draft = Draft {
                context,
                base: &base,
                snapshot_id,
                follows_doubt,
                written: RefCell::default(),
            };
            let prepared = prepare(&draft).await;
            let mut written = draft.written.into_inner();
            let verdict = match prepared {
                Ok(Some(builder)) => {
                    let change = builder.build().explained(INVALID_CHANGE)?;
                    context.catalog.commit(&self.ident, &base, change).await?
                }
                Ok(None) => {
                    base.storage.delete(written).await;
                    let fate = match doubts.has_snapshots() {
                        true => Fate::Unknown,
                        false => Fate::Dropped,
                    };
                    return Ok(Outcome::new(base, fate, &doubts));
                }
                Err(error) => Verdict::Failed(error),
            };
            let mut refused_sequence = None;
            let failure = match verdict {
                Verdict::Committed(table) => {
                    doubts.delete_unused(&table).await;
                    return Ok(Outcome::new(*table, Fate::Landed, &doubts));
                }
                Verdict::Failed(error) => Some(error),
                Verdict::Rejected {
                    error,
                    metadata_file,
                } => {
                    follows_doubt = true;
                    refused_sequence =
                        (!written.is_empty()).then(|| base.metadata.next_sequence_number());
                    doubts.add_metadata_file(&base, metadata_file, true);
                    Some(error)
                }
                Verdict::Unknown {
                    outage,
                    metadata_file,
                } => {
                    follows_doubt = true;
                    doubts.add_snapshot(&base, std::mem::take(&mut written));
                    doubts.add_metadata_file(&base, metadata_file, false);
                    match outage {
                        Some(outage) => {
                            backoff.wait(outage).await?;
                            None
                        }
                        None => Some(self.unconfirmed()),
                    }
                }
            };
            if failure.is_some() {
                wait_after(conflicts).await;
                conflicts += 1;
            }
            let earlier = std::mem::replace(&mut base, self.load(context).await?);
            let fate = doubts.judge(&base, refused_sequence);
            // Even a rejected attempt may be the one that has landed.
            match fate {
                Fate::Dropped => base.storage.delete(written).await,
                Fate::Landed | Fate::Unknown => doubts.add_snapshot(&earlier, written),
            }
            doubts.delete_unused(&base).await;
            if fate != Fate::Dropped {
                return Ok(Outcome::new(base, fate, &doubts));
            }
            if let Some(error) = failure {
                let has_moved = earlier.url != base.url || earlier.metadata != base.metadata;
                if conflicts > retry_limit(error.kind, has_moved) {
                    return Err(error);
                }
                debug!(
                    "{error} Retrying on the latest version of the table {}.",
                    self.ident
                );
            }
        }
    }

    fn unconfirmed(&self) -> Error {
        Error::transient(format!(
            "The catalog has neither confirmed nor refused a commit to the table {}, and the table \
             does not show it. Check any proxy in front of the catalog.",
            self.ident
        ))
    }
}

impl Outcome {
    fn new(table: Loaded, fate: Fate, doubts: &Doubts) -> Self {
        Self {
            table,
            fate,
            was_in_doubt: doubts.has_snapshots(),
        }
    }
}

fn random_snapshot_id() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low) as i64 & i64::MAX
}

/// Waits a random time, so that writers which have clashed do not clash again. `conflicts` counts
/// the earlier ones.
async fn wait_after(conflicts: u32) {
    if conflicts > 0 {
        let ceiling = FIRST_WAIT.saturating_mul(1 << conflicts.min(10));
        tokio::time::sleep(ceiling.min(MAX_WAIT).mul_f64(fastrand::f64())).await;
    }
}

/// If the table `has_moved`, any failure may be only that the version was stale, as when its files
/// have expired.
fn retry_limit(kind: ErrorKind, has_moved: bool) -> u32 {
    match kind {
        ErrorKind::Transient if has_moved => MAX_CONFLICTS,
        ErrorKind::Transient => 3,
        _ if has_moved => 10,
        _ => 0,
    }
}
