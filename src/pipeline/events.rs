//! How other threads wake the sequencer.

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::ids::FileId;
use crate::error::Result;

/// Tells one upload from the others of its run.
pub type UploadId = u64;

pub enum Event {
    /// One of the file's blocks has been encoded.
    Encoded(FileId),
    /// Holds the object's key, or `None` if the upload was abandoned.
    UploadEnded(UploadId, Result<Option<String>>),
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
