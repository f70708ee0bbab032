//! Keeps the text of waiting checkpoints beside the ledger, where it can be spilled.

use std::io;
use std::sync::Arc;

use super::ledger::{Ledger, Order};
use super::seam::{Reporter, Scope};
use crate::spool::{SpillFile, Spool};

pub struct Checkpoints {
    /// Each checkpoint's payload is the length of its text.
    pub ledger: Ledger<usize>,
    /// For each of the ledger's queues.
    texts: Vec<Spool>,
    text_memory: usize,
}

impl Checkpoints {
    pub fn new(streams: usize) -> Self {
        let ledger = Ledger::new(streams);
        Self {
            texts: (0..ledger.queue_count())
                .map(|_| Spool::default())
                .collect(),
            ledger,
            text_memory: 0,
        }
    }

    pub fn push(&mut self, scope: Scope, line: u64, body: &[u8]) {
        let texts = &mut self.texts[self.ledger.checkpoint(scope, line, body.len())];
        self.text_memory -= texts.memory();
        texts.extend_from_slice(body);
        self.text_memory += texts.memory();
    }

    pub fn hand_back(&mut self, order: Order, reporter: &dyn Reporter) -> io::Result<()> {
        let outcome = self.ledger.take_due(order, |due| {
            reporter.acknowledge(&self.texts[due.queue].pop_front(due.payload)?, due.records);
            Ok(())
        });
        self.recount();
        outcome
    }

    pub fn spill(&mut self, file: &Arc<SpillFile>) -> io::Result<()> {
        let outcome = self
            .texts
            .iter_mut()
            .try_for_each(|texts| texts.spill(file));
        self.recount();
        outcome
    }

    fn recount(&mut self) {
        self.text_memory = self.texts.iter().map(Spool::memory).sum();
    }

    pub fn text_memory(&self) -> usize {
        self.text_memory
    }

    pub fn memory(&self) -> usize {
        self.text_memory + self.ledger.memory()
    }
}
