//! Keeps the text of the STATEs that wait in socket mode, and makes their acknowledgements one at a
//! time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::overflow::Overflow;
use super::plan::SyncPlan;
use super::socket_totals::{Amount, Totals};
use super::states::acknowledgement;
use crate::error::{Error, Result};
use crate::json::Document;
use crate::pipeline::{Command, Reservation, Scope, Share, StreamId};
use crate::spool::{Spool, tight};

pub struct Acknowledgements {
    totals: Totals,
    due: VecDeque<Due>,
    /// Texts that do not fit in here are spilled.
    memory: Arc<Share>,
    overflow: Arc<Overflow>,
}

/// A STATE as a JSON object, in memory or on disk.
pub struct StateText {
    json: Spool,
    _memory: Reservation,
}

/// A STATE whose records have all been taken.
pub struct Due {
    pub scope: Scope,
    pub text: StateText,
    /// What it covers of each stream.
    pub amounts: Vec<(StreamId, Amount)>,
    /// The count that its acknowledgement reports.
    pub records: u64,
}

impl Acknowledgements {
    pub fn new(plan: Arc<SyncPlan>, memory_limit: usize, overflow: Arc<Overflow>) -> Self {
        Self {
            totals: Totals::new(plan),
            due: VecDeque::new(),
            memory: Share::new(memory_limit),
            overflow,
        }
    }

    pub fn keep(&self, object: Vec<u8>) -> StateText {
        let mut json = Spool::default();
        json.push(tight(object));
        if !self.memory.has_room_for(json.memory()) {
            self.overflow.spill(&mut json);
        }
        StateText {
            _memory: self.memory.reserve(json.memory()),
            json,
        }
    }

    pub fn push(&mut self, state: Due) {
        self.due.push_back(state);
    }

    /// The checkpoint of the oldest STATE that is due.
    pub fn pop(&mut self) -> Result<Option<Command>> {
        let Some(state) = self.due.pop_front() else {
            return Ok(None);
        };
        for (stream, amount) in state.amounts {
            self.totals.add(stream, amount);
        }
        let bytes = self
            .overflow
            .read_back("A waiting STATE", state.text.json)?;
        let json = Document::parse(String::from_utf8_lossy(&bytes).into()).map_err(|error| {
            Error::system(format!(
                "A waiting STATE could not be read again: {}. Check the disk that holds the temp \
                 folder.",
                error.kind
            ))
        })?;
        let object = self.totals.add_to(state.scope, json.root());
        Ok(Some(Command::Checkpoint {
            scope: state.scope,
            message: acknowledgement(&object, state.records),
        }))
    }
}
