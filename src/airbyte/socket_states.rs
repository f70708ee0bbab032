//! In socket mode a STATE may come before its records, and before earlier STATEs. It names its
//! records by their partition id and says how many there are. It waits here until all have come,
//! and until the STATE with the id before its own has gone on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracing::warn;

use super::messages::State;
use super::plan::SyncPlan;
use super::socket_acknowledgements::{Acknowledgements, Due, StateText};
use super::socket_totals::Amount;
use super::states::States;
use crate::error::{Error, Result};
use crate::pipeline::{Command, Origin, Scope, StreamId};
use crate::telemetry::Examples;

pub struct SocketStates {
    plan: Arc<SyncPlan>,
    /// The records that no checkpoint covers yet, by partition id and stream.
    uncovered: HashMap<String, BTreeMap<StreamId, Amount>>,
    acknowledgements: Acknowledgements,
    queues: HashMap<Scope, Queue>,
    /// Those without a place in a queue. They go on when the input has ended.
    unordered: Vec<Waiting>,
    has_warned: bool,
}

#[derive(Default)]
struct Queue {
    /// The id of the last STATE that went on.
    last_id: u64,
    by_id: BTreeMap<u64, Waiting>,
    /// The next STATE is short of at least this many records, so until then it need not be counted.
    short_of: u64,
}

struct Waiting {
    scope: Scope,
    text: StateText,
    partitions: Box<[String]>,
    /// `None` if the STATE does not say how many records it covers.
    expected: Option<u64>,
}

impl Waiting {
    fn covers(&self, stream: StreamId) -> bool {
        self.scope == Scope::All || self.scope == Scope::Stream(stream)
    }

    /// A STATE without a partition id stands for the records that have none.
    fn partitions(&self) -> impl Iterator<Item = &str> {
        self.partitions
            .iter()
            .map(String::as_str)
            .chain(self.partitions.is_empty().then_some(""))
    }
}

impl States for SocketStates {
    fn add_records(&mut self, stream: StreamId, count: u64, origin: Origin) {
        let streams = match self.uncovered.get_mut(origin.group) {
            Some(streams) => streams,
            None => self.uncovered.entry(origin.group.to_owned()).or_default(),
        };
        let amount = streams.entry(stream).or_default();
        amount.records += count;
        amount.bytes += origin.bytes;
        for scope in [Scope::Stream(stream), Scope::All] {
            let Some(queue) = self.queues.get_mut(&scope) else {
                continue;
            };
            queue.short_of = queue.short_of.saturating_sub(count);
            if queue.short_of == 0 {
                self.release_complete(scope);
            }
        }
    }

    fn add_state(&mut self, state: State) {
        let (scope, id) = (state.scope, state.coverage.id);
        let state = Waiting {
            scope,
            text: self.acknowledgements.keep(state.object),
            partitions: state.coverage.partitions,
            expected: state.coverage.records,
        };
        let queue = self.queues.entry(scope).or_default();
        match id.filter(|id| *id > queue.last_id && !queue.by_id.contains_key(id)) {
            // Unknown streams share a scope, so their ids mean nothing.
            _ if scope == Scope::Unknown => self.unordered.push(state),
            Some(id) => {
                queue.by_id.insert(id, state);
                self.release_complete(scope);
            }
            None => {
                self.unordered.push(state);
                self.warn_once("has no id, or one that an earlier STATE had");
            }
        }
    }

    fn finish(&mut self) -> Result<()> {
        let mut problems = Examples::default();
        let queues: BTreeMap<Scope, Queue> = self.queues.drain().collect();
        let scopes: HashSet<Scope> = queues.keys().copied().collect();
        for (scope, queue) in queues {
            for (next_id, (id, state)) in (queue.last_id + 1..).zip(queue.by_id) {
                let outcome = if id == next_id {
                    self.release_at_end(state)
                } else {
                    Err("never came".to_owned())
                };
                if let Err(problem) = outcome {
                    problems.push(format!("STATE {next_id}{} {problem}", self.describe(scope)));
                    break;
                }
            }
        }
        for state in std::mem::take(&mut self.unordered) {
            let scope = state.scope;
            if problems.is_empty()
                && let Err(problem) = self.release_at_end(state)
            {
                problems.push(format!("a STATE{} {problem}", self.describe(scope)));
            }
        }
        if problems.is_empty() {
            self.review_leftovers(&scopes, &mut problems);
        }
        if problems.is_empty() {
            return Ok(());
        }
        Err(Error::transient(format!(
            "The source closed its sockets early: {problems}. No old data was deleted. Look for \
             the cause in the source's log, and run the sync again."
        )))
    }

    fn next_checkpoint(&mut self) -> Result<Option<Command>> {
        self.acknowledgements.pop()
    }

    fn cover_every_record(&self) -> bool {
        self.uncovered.is_empty()
    }
}

impl SocketStates {
    pub fn new(plan: Arc<SyncPlan>, acknowledgements: Acknowledgements) -> Self {
        Self {
            acknowledgements,
            plan,
            uncovered: HashMap::default(),
            queues: HashMap::default(),
            unordered: Vec::new(),
            has_warned: false,
        }
    }

    /// How many of the STATE's records have come.
    fn received(&self, state: &Waiting) -> u64 {
        let amounts = state
            .partitions()
            .filter_map(|partition| self.uncovered.get(partition))
            .flatten();
        amounts
            .filter(|(stream, _)| state.covers(**stream))
            .map(|(_, amount)| amount.records)
            .sum()
    }

    /// Lets the scope's next STATEs go on, for as long as each has exactly its records.
    fn release_complete(&mut self, scope: Scope) {
        let mut queue = self.queues.remove(&scope).unwrap_or_default();
        queue.short_of = u64::MAX;
        while let Some(next) = queue
            .by_id
            .first_entry()
            .filter(|next| *next.key() == queue.last_id + 1)
        {
            let (state, received) = (next.get(), self.received(next.get()));
            match state.expected {
                None => self.warn_once("has no sourceStats.recordCount"),
                Some(1..) if state.partitions.is_empty() => self.warn_once("has no partition_id"),
                // The count no longer shows that its own records are among those that have come.
                Some(expected) if received > expected => {
                    self.warn_once("has more records than its sourceStats.recordCount says")
                }
                Some(expected) if received < expected => queue.short_of = expected - received,
                Some(_) => {
                    self.release(next.remove(), received);
                    queue.last_id += 1;
                    continue;
                }
            }
            break;
        }
        self.queues.insert(scope, queue);
    }

    /// With all input taken, only missing records can hold a STATE back.
    fn release_at_end(&mut self, state: Waiting) -> Result<(), String> {
        let received = self.received(&state);
        let expected = state
            .expected
            .filter(|_| state.scope != Scope::Unknown)
            .unwrap_or(received);
        if received < expected {
            return Err(format!("has only {received} of its {expected} records"));
        }
        self.release(state, expected);
        Ok(())
    }

    /// A source that sends STATEs sends one for each partition. So records without theirs may be
    /// the start of a partition that was cut off, whatever status came on another socket.
    fn review_leftovers(&self, scopes_with_states: &HashSet<Scope>, problems: &mut Examples) {
        let partitions = self
            .uncovered
            .iter()
            .filter(|(partition, _)| !partition.is_empty());
        let streams: BTreeSet<StreamId> = partitions
            .flat_map(|(_, streams)| streams.keys().copied())
            .collect();
        for id in streams {
            if ![Scope::Stream(id), Scope::All]
                .iter()
                .any(|scope| scopes_with_states.contains(scope))
            {
                continue;
            }
            let (stream, name) = (&self.plan.streams[id], &self.plan.streams[id].plan.name);
            if stream.replaces.is_any() {
                problems.push(format!("stream {name} has records whose STATE never came"));
            } else {
                warn!(
                    "Stream {name} has records whose STATE never came, so the next sync may \
                     repeat them."
                );
            }
        }
    }

    /// Counts `records` of the STATE's records as covered, and queues its acknowledgement.
    fn release(&mut self, state: Waiting, records: u64) {
        let (mut left, mut amounts) = (records, Vec::new());
        for partition in state.partitions() {
            let Some(streams) = self.uncovered.get_mut(partition) else {
                continue;
            };
            for (&stream, amount) in streams
                .iter_mut()
                .filter(|(stream, _)| state.covers(**stream))
            {
                let records = left.min(amount.records);
                let bytes = if records == amount.records {
                    amount.bytes
                } else {
                    amount.bytes / amount.records * records
                };
                left -= records;
                amount.records -= records;
                amount.bytes -= bytes;
                amounts.push((stream, Amount { records, bytes }));
            }
            streams.retain(|_, amount| amount.records > 0);
            if streams.is_empty() {
                self.uncovered.remove(partition);
            }
        }
        self.acknowledgements.push(Due {
            scope: state.scope,
            text: state.text,
            amounts,
            records,
        });
    }

    fn describe(&self, scope: Scope) -> String {
        match scope {
            Scope::Stream(stream) => format!(" of stream {}", self.plan.streams[stream].plan.name),
            Scope::All | Scope::Unknown => String::new(),
        }
    }

    fn warn_once(&mut self, problem: &str) {
        if !self.has_warned {
            self.has_warned = true;
            warn!(
                "A STATE {problem}, so it is echoed only when the input has ended, and a failed \
                 sync starts further back. Report this to the source's maintainers."
            );
        }
    }
}
