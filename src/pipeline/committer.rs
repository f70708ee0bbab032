//! The stage between a split's files and their readers.

use super::events::{Event, EventSender};
use super::ids::SplitId;
use super::uploads::DataFile;

/// Makes each split's files count, together with the offset that they reach.
pub trait Committer: Send + Sync {
    /// Whether files come as staged uploads, which the committer completes. Otherwise each is
    /// stored as soon as it closes.
    fn stages_files(&self) -> bool;

    /// Runs on the sequencer's thread, so it must not block. A split's commits come in order, and
    /// the next comes only once this one has been dropped.
    ///
    /// Dropping a commit says nothing of its success. If it has failed, the source must discard the
    /// split, and the committer must drop the split's later commits untouched.
    fn commit(&self, commit: Commit);
}

/// All of a split's records from the offset of its previous commit up to `offset`.
pub struct Commit {
    pub split: SplitId,
    /// The offset to read next.
    pub offset: i64,
    /// The uploads that are still in here when this is dropped are aborted, and a table's files are
    /// deleted. So take them out before any request that may name them to another process.
    pub files: Vec<DataFile>,
    /// The split has ended.
    pub is_last: bool,
    file_count: usize,
    events: EventSender,
}

impl Commit {
    pub(super) fn new(
        split: SplitId,
        offset: i64,
        files: Vec<DataFile>,
        is_last: bool,
        events: EventSender,
    ) -> Self {
        Self {
            split,
            offset,
            file_count: files.len(),
            files,
            is_last,
            events,
        }
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        let unwanted = self.files.drain(..).filter_map(DataFile::into_unwanted);
        self.events.send(Event::CommitEnded {
            split: self.split,
            files: self.file_count,
            unwanted: unwanted.collect(),
        });
    }
}
