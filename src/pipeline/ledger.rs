//! Decides when a checkpoint may be acknowledged: once every record that it covers is stored.
//!
//! Whatever has unstored records, a file or an attachment, holds the ordinal of its first one. A
//! checkpoint is due when nothing in its scope holds an earlier ordinal. Nothing here does I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use foldhash::HashMap;

use super::ids::{Ordinal, Scope, StreamId};

/// Proof of unstored records. It cannot be copied, so it is released at most once.
#[derive(Debug)]
pub struct Hold {
    stream: StreamId,
    ordinal: Ordinal,
}

/// Whether one stream's checkpoints may overtake another's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    OfInput,
    #[default]
    PerStream,
}

#[derive(Default)]
pub struct Ledger<T> {
    all_holds: Counts<Ordinal>,
    stream_holds: Counts<(StreamId, Ordinal)>,
    /// Only the scopes that have a waiting checkpoint.
    waiting: HashMap<Scope, VecDeque<(Ordinal, T)>>,
    waiting_count: usize,
    last_checkpoint: HashMap<Scope, Ordinal>,
}

/// An ordered set in which a key may be several times.
#[derive(Default)]
struct Counts<K>(BTreeMap<K, u32>);

impl<K: Ord> Counts<K> {
    fn add(&mut self, key: K) {
        *self.0.entry(key).or_default() += 1;
    }

    fn remove(&mut self, key: &K) {
        match self.0.get_mut(key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.0.remove(key),
        }
    }
}

impl<T: Copy> Ledger<T> {
    pub fn hold(&mut self, stream: StreamId, ordinal: Ordinal) -> Hold {
        self.all_holds.add(ordinal);
        self.stream_holds.add((stream, ordinal));
        Hold { stream, ordinal }
    }

    /// Call it only once the records are stored.
    pub fn release(&mut self, hold: Hold) {
        self.all_holds.remove(&hold.ordinal);
        self.stream_holds.remove(&(hold.stream, hold.ordinal));
    }

    pub fn checkpoint(&mut self, scope: Scope, ordinal: Ordinal, payload: T) {
        self.waiting
            .entry(scope)
            .or_default()
            .push_back((ordinal, payload));
        self.waiting_count += 1;
        self.last_checkpoint.insert(scope, ordinal);
    }

    /// Whether a checkpoint has come that covers the first of the held records.
    pub fn is_awaited(&self, hold: &Hold) -> bool {
        self.last_checkpoint(hold.stream) > hold.ordinal
    }

    /// The ordinal of the last checkpoint that covers the stream, or 0.
    pub fn last_checkpoint(&self, stream: StreamId) -> Ordinal {
        let last = |scope| self.last_checkpoint.get(&scope).copied().unwrap_or(0);
        last(Scope::Stream(stream)).max(last(Scope::All))
    }

    pub fn memory(&self) -> usize {
        // A queue's capacity may be twice its length.
        self.waiting_count * size_of::<(Ordinal, T)>() * 2
    }

    fn is_held_back(&self, scope: Scope, ordinal: Ordinal) -> bool {
        match scope {
            Scope::Stream(stream) => self
                .stream_holds
                .0
                .range((stream, 0)..(stream, ordinal))
                .next()
                .is_some(),
            Scope::All | Scope::Unknown => self.all_holds.0.range(..ordinal).next().is_some(),
        }
    }

    /// Hands `take` the checkpoints that are due, earliest first. One that it fails on stays.
    pub fn take_due<E>(
        &mut self,
        order: Order,
        mut take: impl FnMut(Scope, T) -> Result<(), E>,
    ) -> Result<(), E> {
        let first = |(&scope, queue): (&Scope, &VecDeque<(Ordinal, T)>)| {
            Some(Reverse((queue.front()?.0, scope)))
        };
        let mut firsts: BinaryHeap<_> = self.waiting.iter().filter_map(first).collect();
        while let Some(Reverse((ordinal, scope))) = firsts.pop() {
            if self.is_held_back(scope, ordinal) {
                match (scope, order) {
                    (Scope::All, _) | (Scope::Stream(_), Order::OfInput) => break,
                    (Scope::Unknown, _) | (Scope::Stream(_), Order::PerStream) => continue,
                }
            }
            let Some(queue) = self.waiting.get_mut(&scope) else {
                continue;
            };
            if let Some(&(_, payload)) = queue.front() {
                take(scope, payload)?;
                queue.pop_front();
                self.waiting_count -= 1;
            }
            match queue.front() {
                Some(&(next, _)) => firsts.push(Reverse((next, scope))),
                None => _ = self.waiting.remove(&scope),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const STREAMS: usize = 3;

    #[derive(Debug, Clone)]
    enum Step {
        Record { stream: usize, opens_file: bool },
        Checkpoint(Scope),
        Store(prop::sample::Index),
        Poll(Order),
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            6 => (0..STREAMS, any::<bool>()).prop_map(|(stream, opens_file)| Step::Record { stream, opens_file }),
            3 => (0..STREAMS).prop_map(|stream| Step::Checkpoint(Scope::Stream(stream))),
            1 => prop_oneof![Just(Scope::All), Just(Scope::Unknown)].prop_map(Step::Checkpoint),
            3 => any::<prop::sample::Index>().prop_map(Step::Store),
            3 => prop_oneof![Just(Order::OfInput), Just(Order::PerStream)].prop_map(Step::Poll),
        ]
    }

    fn covers(scope: Scope, stream: usize) -> bool {
        scope == Scope::All || scope == Scope::Stream(stream)
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn checkpoints_are_never_early_and_always_in_order(steps in prop::collection::vec(step(), 0..80)) {
            let mut model = Model::default();
            for (ordinal, step) in (1..).zip(steps) {
                model.apply(ordinal, step)?;
            }
            while let Some(hold) = model.files.pop() {
                model.ledger.release(hold);
            }
            model.poll(Order::OfInput)?;
            prop_assert!(model.waiting.is_empty() && model.ledger.memory() == 0);
        }
    }

    /// The ledger, beside plain lists of what it should know.
    #[derive(Default)]
    struct Model {
        ledger: Ledger<Ordinal>,
        files: Vec<Hold>,
        waiting: Vec<(Ordinal, Scope)>,
    }

    impl Model {
        fn apply(&mut self, ordinal: Ordinal, step: Step) -> Result<(), TestCaseError> {
            match step {
                Step::Record { stream, opens_file } => {
                    if opens_file || self.files.iter().all(|hold| hold.stream != stream) {
                        self.files.push(self.ledger.hold(stream, ordinal));
                    }
                }
                Step::Checkpoint(scope) => {
                    self.ledger.checkpoint(scope, ordinal, ordinal);
                    self.waiting.push((ordinal, scope));
                }
                Step::Store(_) if self.files.is_empty() => {}
                Step::Store(index) => self
                    .ledger
                    .release(self.files.remove(index.index(self.files.len()))),
                Step::Poll(order) => self.poll(order)?,
            }
            Ok(())
        }

        fn poll(&mut self, order: Order) -> Result<(), TestCaseError> {
            let Self {
                ledger,
                files,
                waiting,
            } = self;
            let is_early = |at, scope| {
                files
                    .iter()
                    .any(|hold| covers(scope, hold.stream) && hold.ordinal < at)
            };
            ledger.take_due(order, |scope, at| {
                let place = waiting
                    .iter()
                    .position(|&known| known == (at, scope))
                    .unwrap();
                waiting.remove(place);
                prop_assert!(!is_early(at, scope));
                let may_overtake = |other| match (scope, other) {
                    (Scope::Stream(own), Scope::Stream(other)) => {
                        own != other && order == Order::PerStream
                    }
                    (_, other) => other == Scope::Unknown && scope != Scope::Unknown,
                };
                prop_assert!(
                    waiting[..place]
                        .iter()
                        .all(|&(_, other)| may_overtake(other))
                );
                Ok(())
            })?;
            if let Some(&(at, scope)) = waiting.iter().find(|(_, scope)| *scope != Scope::Unknown) {
                prop_assert!(
                    is_early(at, scope),
                    "a checkpoint that is due was kept back"
                );
            }
            Ok(())
        }
    }
}
