//! One partition's state object, and the steps of a commit.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tracing::warn;

use super::bookmark::{Bookmark, TableFinder};
use super::brokers::{Brokers, Committed, retry_transient};
use super::files::Files;
use super::mark::{self, GroupOffset};
use super::state::State;
use super::topic_checks::TopicChecks;
use crate::error::Result;
use crate::kafka::partition::Partition;
use crate::kafka::settings::{CommitSettings, Delivery};
use crate::store::{Bucket, MAX_REQUESTS, StagedUpload, Swap, WriteOutcome};

/// While another process completes an upload, a store may show neither the upload nor its object.
const COMPLETE_ATTEMPTS: u32 = 4;
const COMPLETE_RETRY_WAIT: Duration = Duration::from_millis(500);

/// What the commits of all partitions share.
pub struct Protocol {
    pub bucket: Arc<Bucket>,
    pub brokers: Arc<dyn Brokers>,
    pub settings: CommitSettings,
    /// Set if the format is Iceberg.
    pub tables: Option<Arc<dyn TableFinder>>,
    pub topic_checks: TopicChecks,
}

pub struct Journal<'a> {
    pub protocol: &'a Protocol,
    pub partition: &'a Partition,
    key: String,
}

/// What this consumer last wrote to the state.
pub struct Head {
    pub next: i64,
    pub topic_id: Option<String>,
    /// `None` if there is no state object.
    pub version: Option<String>,
}

impl Head {
    /// Adopts `state` if it was written, which gave it a `version`. Returns whether it was.
    fn move_to(&mut self, state: &State, version: Option<String>) -> bool {
        let is_moved = version.is_some();
        if is_moved {
            (self.next, self.version) = (state.next, version);
        }
        is_moved
    }
}

impl Protocol {
    /// Whether the group's offset shows that every record before `end` is in the bucket.
    pub fn has_reached(&self, partition: &Partition, committed: Committed, end: i64) -> bool {
        let journal = Journal::new(self, partition);
        match GroupOffset::read(Some(committed)) {
            Ok(GroupOffset::Marked { offset, address }) => {
                offset >= end && address == journal.address()
            }
            Ok(GroupOffset::Unmarked(offset)) => offset >= end && !journal.is_kept(),
            Ok(GroupOffset::Absent) | Err(_) => false,
        }
    }
}

impl<'a> Journal<'a> {
    pub fn new(protocol: &'a Protocol, partition: &'a Partition) -> Self {
        let Partition { topic, number } = partition;
        let key = format!("{}{topic}/{number}.state", protocol.settings.state_folder);
        Self {
            protocol,
            partition,
            key,
        }
    }

    /// Whether there is a state. For delivery at least once, the group's offset is all that counts.
    pub fn is_kept(&self) -> bool {
        self.protocol.settings.delivery == Delivery::ExactlyOnce
    }

    /// Where the state is. The endpoint is left out, since one store can have several.
    pub fn address(&self) -> String {
        match &self.protocol.tables {
            Some(tables) => tables.address_of(&self.partition.topic),
            None => format!("{}/{}", self.protocol.settings.bucket, self.key),
        }
    }

    fn bookmark(&self) -> Option<Bookmark<'_>> {
        let tables = self.protocol.tables.as_deref()?;
        Some(Bookmark {
            tables,
            partition: self.partition,
        })
    }

    /// Returns the state and its version.
    pub async fn read(&self) -> Result<Option<(State, String)>> {
        let bucket = &self.protocol.bucket;
        if !self.is_kept() {
            return Ok(None);
        }
        if let Some(bookmark) = self.bookmark() {
            return bookmark.read().await;
        }
        let Some(found) = bucket.get(&self.key).await? else {
            return Ok(None);
        };
        Ok(Some((
            State::decode(&found.body, &bucket.url(&self.key))?,
            found.version,
        )))
    }

    /// Replaces the state that `head` knows, and moves `head` on. Returns `false` if another
    /// consumer has replaced that state.
    pub async fn swap(&self, head: &mut Head, state: &State) -> Result<bool> {
        if let Some(bookmark) = self.bookmark() {
            return Ok(head.move_to(
                state,
                bookmark.swap(head.version.as_deref(), state, None).await?,
            ));
        }
        if self.is_kept() {
            let swapping =
                self.protocol
                    .bucket
                    .swap(&self.key, state.encode()?, head.version.as_deref());
            match swapping.await? {
                Swap::Done(version) => head.version = Some(version),
                Swap::Conflict => return Ok(false),
                Swap::Refused(error) => return Err(error),
            }
        }
        head.next = state.next;
        Ok(true)
    }

    /// Makes `files`, which hold the records from `head` up to `next`, appear. Returns `false` if
    /// the partition must be recovered, which then decides whether they have.
    pub async fn commit(&self, head: &mut Head, next: i64, mut files: Files) -> Result<bool> {
        let intent = State {
            topic_id: head.topic_id.clone(),
            next,
            from: head.next,
            files: std::mem::take(&mut files.uploads),
        };
        let is_swapped = match self.bookmark() {
            Some(bookmark) => {
                let version = bookmark
                    .swap(head.version.as_deref(), &intent, Some(files))
                    .await?;
                head.move_to(&intent, version)
            }
            None => self.swap(head, &intent).await?,
        };
        if !is_swapped {
            warn!(
                "{}: another consumer has taken the partition over, so what this one had read \
                 from offset {} on is left to that one.",
                self.partition, intent.from
            );
            // If the intent landed after all, whoever replaced it has completed its uploads first.
            self.abort(&intent.files).await;
            return Ok(false);
        }
        if intent.files.is_empty() {
            return Ok(true);
        }
        if self.complete(&intent.files).await?.is_some() {
            return Ok(false);
        }
        self.swap(
            head,
            &State {
                from: next,
                files: Vec::new(),
                ..intent
            },
        )
        .await
    }

    /// Completes every upload that can be. Returns a sentence on the first that cannot.
    pub async fn complete(&self, files: &[StagedUpload]) -> Result<Option<String>> {
        let completing: Vec<_> = files.iter().map(|file| self.complete_one(file)).collect();
        let outcomes = stream::iter(completing).buffer_unordered(MAX_REQUESTS);
        outcomes
            .try_fold(None, |first, problem| async { Ok(first.or(problem)) })
            .await
    }

    async fn complete_one(&self, file: &StagedUpload) -> Result<Option<String>> {
        let bucket = &self.protocol.bucket;
        let url = || bucket.url(&file.upload.key);
        if bucket.lacks_key_of(&file.upload) {
            return Ok(Some(format!(
                "{} was uploaded under another sse_customer_key. One run with that key finishes \
                 the commit, and then nothing needs a reset.",
                url()
            )));
        }
        for _ in 0..COMPLETE_ATTEMPTS {
            match bucket.complete(file).await? {
                WriteOutcome::Stored => {
                    // The state still lists the file, so after a crash its successor tags it.
                    bucket.tag(&file.upload.key, &file.tags).await;
                    return Ok(None);
                }
                WriteOutcome::Taken => {
                    return Ok(Some(format!("Another writer has taken the key {}.", url())));
                }
                WriteOutcome::Gone(_) | WriteOutcome::Abandoned => {
                    tokio::time::sleep(COMPLETE_RETRY_WAIT).await
                }
            }
        }
        Ok(Some(format!(
            "The store has neither the object {} nor its upload: the upload has expired or was \
             aborted, or something has moved the object.",
            url()
        )))
    }

    pub async fn abort(&self, files: &[StagedUpload]) {
        let bucket = &self.protocol.bucket;
        let aborting: Vec<_> = files
            .iter()
            .map(|file| bucket.abort(&file.upload))
            .collect();
        stream::iter(aborting)
            .buffer_unordered(MAX_REQUESTS)
            .count()
            .await;
    }

    /// Makes one attempt to set the group's offset.
    pub async fn mark(&self, offset: i64) -> Result<()> {
        let committed = if self.is_kept() {
            mark::marked(offset, &self.address())
        } else {
            Committed {
                offset,
                metadata: String::new(),
            }
        };
        self.protocol
            .brokers
            .commit(self.partition, committed)
            .await
    }

    pub async fn group_offset(&self) -> Result<GroupOffset> {
        GroupOffset::read(
            retry_transient(|| self.protocol.brokers.committed(self.partition)).await?,
        )
    }
}
