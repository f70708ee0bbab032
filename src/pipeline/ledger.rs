//! Decides when a checkpoint may be handed back: once every record that it covers is stored.
//!
//! Places are line numbers. Whatever has unstored records, a file or a transfer, holds the line of
//! its first one. A checkpoint is due when nothing in its scope holds an earlier line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use super::seam::Scope;

/// Proof of unstored records. It cannot be copied, so it is released at most once.
#[derive(Debug)]
pub struct Hold {
    stream: usize,
    line: u64,
}

/// Whether one stream's checkpoints may overtake another's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    OfInput,
    PerStream,
}

#[derive(Debug)]
pub struct Due<T> {
    pub queue: usize,
    /// Since the checkpoint before.
    pub records: u64,
    pub payload: T,
}

pub struct Ledger<T> {
    /// One for each stream, then one for checkpoints that cover all streams, and one for those of unknown streams.
    queues: Vec<Queue<T>>,
    waiting: usize,
}

struct Queue<T> {
    /// How many holds each line has.
    holds: BTreeMap<u64, u32>,
    checkpoints: VecDeque<Waiting<T>>,
    /// Records since the last checkpoint that covers the stream.
    uncovered: u64,
    last_checkpoint: u64,
}

struct Waiting<T> {
    line: u64,
    records: u64,
    payload: T,
}

impl<T> Ledger<T> {
    pub fn new(streams: usize) -> Self {
        let queue = |_| Queue {
            holds: BTreeMap::new(),
            checkpoints: VecDeque::new(),
            uncovered: 0,
            last_checkpoint: 0,
        };
        Self {
            queues: (0..streams + 2).map(queue).collect(),
            waiting: 0,
        }
    }

    pub fn queue_count(&self) -> usize {
        self.queues.len()
    }

    fn shared(&self) -> usize {
        self.queues.len() - 2
    }

    fn unknown(&self) -> usize {
        self.queues.len() - 1
    }

    pub fn count(&mut self, stream: usize, records: u64) {
        self.queues[stream].uncovered += records;
    }

    pub fn hold(&mut self, stream: usize, line: u64) -> Hold {
        for queue in [stream, self.shared()] {
            *self.queues[queue].holds.entry(line).or_default() += 1;
        }
        Hold { stream, line }
    }

    /// Call it only once the records are stored.
    pub fn release(&mut self, hold: Hold) {
        for queue in [hold.stream, self.shared()] {
            let holds = &mut self.queues[queue].holds;
            if let Some(count @ 2..) = holds.remove(&hold.line) {
                holds.insert(hold.line, count - 1);
            }
        }
    }

    /// Returns the queue that the checkpoint waits in.
    pub fn checkpoint(&mut self, scope: Scope, line: u64, payload: T) -> usize {
        let (queue, covered) = match scope {
            Scope::Stream(stream) => (stream, stream..stream + 1),
            Scope::All => (self.shared(), 0..self.shared()),
            Scope::Unknown => (self.unknown(), 0..0),
        };
        let mut records = 0;
        for stream in &mut self.queues[covered] {
            records += std::mem::take(&mut stream.uncovered);
            stream.last_checkpoint = line;
        }
        self.queues[queue].checkpoints.push_back(Waiting {
            line,
            records,
            payload,
        });
        self.waiting += 1;
        queue
    }

    /// Whether a checkpoint has come that covers the first of the held records.
    pub fn is_awaited(&self, hold: &Hold) -> bool {
        hold.line < self.queues[hold.stream].last_checkpoint
    }

    pub fn covers_every_record(&self) -> bool {
        self.queues.iter().all(|queue| queue.uncovered == 0)
    }

    pub fn memory(&self) -> usize {
        // A queue's capacity may be twice its length.
        self.waiting * size_of::<Waiting<T>>() * 2
    }

    /// Hands `take` the checkpoints that are due, earliest first. One that it fails on stays.
    pub fn take_due<E>(
        &mut self,
        order: Order,
        mut take: impl FnMut(Due<T>) -> Result<(), E>,
    ) -> Result<(), E>
    where
        T: Copy,
    {
        let head = |queues: &[Queue<T>], index: usize| {
            Some(Reverse((queues[index].checkpoints.front()?.line, index)))
        };
        let mut heads: BinaryHeap<_> = (0..self.queues.len())
            .filter_map(|index| head(&self.queues, index))
            .collect();
        while let Some(Reverse((line, index))) = heads.pop() {
            // An unknown stream may be one of ours in disguise, so it waits for all of them. None of them waits for it.
            let holds = &self.queues[index.min(self.shared())].holds;
            if holds
                .first_key_value()
                .is_some_and(|(&held, _)| held < line)
            {
                if index == self.shared() || (order == Order::OfInput && index != self.unknown()) {
                    break;
                }
                continue;
            }
            let queue = &mut self.queues[index];
            if let Some(&Waiting {
                records, payload, ..
            }) = queue.checkpoints.front()
            {
                take(Due {
                    queue: index,
                    records,
                    payload,
                })?;
                queue.checkpoints.pop_front();
                self.waiting -= 1;
            }
            if queue.checkpoints.is_empty() {
                queue.checkpoints.shrink_to(16);
            }
            heads.extend(head(&self.queues, index));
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
        fn checkpoints_are_never_early_always_in_order_and_their_counts_add_up(steps in prop::collection::vec(step(), 0..80)) {
            let mut ledger = Ledger::new(STREAMS);
            let mut files: Vec<(Hold, Vec<u64>)> = Vec::new();
            let mut uncounted: Vec<usize> = Vec::new();
            let mut waiting: Vec<(u64, Scope, u64)> = Vec::new();
            let store_all = std::iter::repeat_n(None, steps.len()).chain([Some(Step::Poll(Order::OfInput))]);
            for (line, step) in (1..).zip(steps.into_iter().map(Some).chain(store_all)) {
                match step {
                    Some(Step::Record { stream, opens_file }) => {
                        ledger.count(stream, 1);
                        uncounted.push(stream);
                        match files.iter_mut().find(|(hold, _)| hold.stream == stream && !opens_file) {
                            Some((_, lines)) => lines.push(line),
                            None => files.push((ledger.hold(stream, line), vec![line])),
                        }
                    }
                    Some(Step::Checkpoint(scope)) => {
                        ledger.checkpoint(scope, line, line);
                        waiting.push((line, scope, uncounted.extract_if(.., |&mut stream| covers(scope, stream)).count() as u64));
                    }
                    Some(Step::Store(index)) if !files.is_empty() => ledger.release(files.remove(index.index(files.len())).0),
                    Some(Step::Store(_)) => {}
                    None => files.pop().into_iter().for_each(|(hold, _)| ledger.release(hold)),
                    Some(Step::Poll(order)) => {
                        let is_early = |at: u64, scope| files.iter().any(|(hold, lines)| covers(scope, hold.stream) && lines[0] < at);
                        ledger.take_due(order, |due| {
                            let place = waiting.iter().position(|(at, ..)| *at == due.payload).unwrap();
                            let (at, scope, records) = waiting.remove(place);
                            prop_assert!(!is_early(at, scope));
                            prop_assert_eq!(due.records, records);
                            let may_overtake = |other: Scope| matches!((scope, other), (Scope::Stream(a), Scope::Stream(b)) if a != b);
                            let is_unknown = |other: Scope| other == Scope::Unknown && scope != Scope::Unknown;
                            let may_overtake = |other| is_unknown(other) || (order == Order::PerStream && may_overtake(other));
                            prop_assert!(waiting[..place].iter().all(|(_, other, _)| may_overtake(*other)));
                            Ok(())
                        })?;
                        if let Some(&(at, scope, _)) = waiting.iter().find(|(_, scope, _)| *scope != Scope::Unknown) {
                            prop_assert!(is_early(at, scope), "a checkpoint that is due was kept back");
                        }
                    }
                }
                prop_assert_eq!(ledger.covers_every_record(), uncounted.is_empty());
            }
            prop_assert!(waiting.is_empty());
        }
    }
}
