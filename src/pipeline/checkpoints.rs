//! Keeps the messages of waiting checkpoints, and acknowledges them when the ledger says so.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;

use super::ids::{Ordinal, Scope, StreamId};
use super::ledger::{Hold, Ledger, Order};
use super::memory::{Reservation, Share};
use crate::error::Result;
use crate::spool::{SpillFile, Spool};

/// Tells a source's peer that records are durable.
pub trait Acknowledger: Send + Sync {
    /// Takes a checkpoint's message. Every record that the checkpoint covers is in a completed
    /// object. The checkpoints of one scope come in their order, each once. The message may be
    /// buffered.
    fn acknowledge(&self, message: &[u8]);

    /// Sends what is buffered, and may block for that. It is called several times a second. An
    /// error means that the peer has gone, and cancels the run.
    fn flush(&self) -> Result<()>;
}

pub struct Checkpoints {
    /// Each checkpoint's payload is the length of its message.
    ledger: Ledger<usize>,
    /// Each scope's messages, one after another, where they can be spilled.
    messages: HashMap<Scope, Spool>,
    message_memory: usize,
    memory: Reservation,
    acknowledger: Option<Arc<dyn Acknowledger>>,
    /// A dry run stores no record, so it acknowledges nothing.
    is_dry_run: bool,
}

impl Checkpoints {
    pub fn new(
        held: &Arc<Share>,
        acknowledger: Option<Arc<dyn Acknowledger>>,
        is_dry_run: bool,
    ) -> Self {
        Self {
            ledger: Ledger::default(),
            messages: HashMap::default(),
            message_memory: 0,
            memory: held.reserve(0),
            acknowledger,
            is_dry_run,
        }
    }

    /// Keeps later checkpoints waiting until the hold is released.
    pub fn hold(&mut self, stream: StreamId, ordinal: Ordinal) -> Hold {
        self.ledger.hold(stream, ordinal)
    }

    /// Call it only once the records are stored.
    pub fn release(&mut self, hold: Hold) {
        self.ledger.release(hold);
    }

    /// Whether a checkpoint has come that covers the first of the held records.
    pub fn is_awaited(&self, hold: &Hold) -> bool {
        self.ledger.is_awaited(hold)
    }

    /// The ordinal of the last checkpoint that covers the stream, or 0.
    pub fn last_of(&self, stream: StreamId) -> Ordinal {
        self.ledger.last_checkpoint(stream)
    }

    pub fn push(&mut self, scope: Scope, ordinal: Ordinal, message: &[u8]) {
        self.ledger.checkpoint(scope, ordinal, message.len());
        let messages = self.messages.entry(scope).or_default();
        self.message_memory -= messages.memory();
        messages.extend_from_slice(message);
        self.message_memory += messages.memory();
        self.account();
    }

    /// Fails if a message cannot be read back from the spill.
    pub fn acknowledge_due(&mut self, order: Order) -> io::Result<()> {
        let outcome = self.ledger.take_due(order, |scope, length| {
            let messages = self.messages.entry(scope).or_default();
            self.message_memory -= messages.memory();
            let message = messages.pop_front(length);
            self.message_memory += messages.memory();
            if let Some(acknowledger) = self.acknowledger.as_ref().filter(|_| !self.is_dry_run) {
                acknowledger.acknowledge(&message?);
            }
            Ok(())
        });
        self.account();
        outcome
    }

    pub fn flush(&self) -> Result<()> {
        self.acknowledger
            .as_ref()
            .map_or(Ok(()), |acknowledger| acknowledger.flush())
    }

    /// What [`Checkpoints::spill`] would free.
    pub fn spillable_memory(&self) -> usize {
        self.message_memory
    }

    pub fn spill(&mut self, file: &Arc<SpillFile>) -> io::Result<()> {
        let outcome = self
            .messages
            .values_mut()
            .try_for_each(|messages| messages.spill(file));
        self.message_memory = self.messages.values().map(Spool::memory).sum();
        self.account();
        outcome
    }

    fn account(&mut self) {
        self.memory
            .resize(self.message_memory + self.ledger.memory());
    }
}
