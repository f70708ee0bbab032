//! How other threads wake the sequencer.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::ids::{FileId, SplitId, StreamId};
use crate::error::Result;
use crate::store::{Bucket, StagedUpload};

/// Tells one upload from the others of its run.
pub type UploadId = u64;

/// Where a file's bytes have gone.
pub struct Uploaded {
    pub key: String,
    /// Set if the object appears only once a committer completes this.
    pub staged: Option<Box<StagedUpload>>,
    /// The key that it should have had was taken.
    pub is_renamed: bool,
}

/// What is left of a file that no commit will name.
pub enum Unwanted {
    Staged(Box<StagedUpload>),
    /// A table's file, with its key.
    Stored(Arc<Bucket>, String),
}

pub enum Event {
    /// One of the file's blocks has been encoded.
    Encoded(FileId),
    /// Holds `None` if the upload was abandoned.
    UploadEnded(UploadId, Result<Option<Uploaded>>),
    /// The committer is done with a commit of this many files, and wants some removed.
    CommitEnded {
        split: SplitId,
        files: usize,
        unwanted: Vec<Unwanted>,
    },
    /// The table of a stream that has checkpoints is done with a commit.
    Committed(StreamId, Result<()>),
    /// Input has arrived, or memory has been freed.
    Wake,
}

#[derive(Clone)]
pub struct EventSender(Sender<Event>);

pub fn channel() -> (EventSender, Receiver<Event>) {
    let (sender, receiver) = unbounded();
    (EventSender(sender), receiver)
}

impl EventSender {
    pub fn send(&self, event: Event) {
        // Nobody listens once the run has ended, and then no event matters.
        let _ = self.0.send(event);
    }
}
