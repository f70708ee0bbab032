//! Lets the blocks of a row group use each column's dictionary in their order, on any threads.
//!
//! Each column has its own lock, so blocks follow each other through the columns as in a pipeline.

use std::io;
use std::sync::{Arc, Condvar, Mutex};

use super::dictionary::Dictionary;
use crate::sync::{lock, wait_while};

/// What a column carries from block to block.
#[derive(Default)]
pub struct ColumnState {
    pub dictionary: Dictionary,
    /// Null rows that wait for the column's next page. In a wide stream most columns are null for
    /// whole blocks, and a page for each block would be wasted.
    pub pending_nulls: u32,
    pub has_page: bool,
}

#[derive(Default)]
pub struct SharedColumn {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The number of the block that may use `state` now.
    current: u32,
    /// How many threads wait. Waking nobody would still cost a system call for each column.
    waiting: u32,
    /// The earliest block that was dropped before it had used this column.
    first_dropped: Option<u32>,
    state: ColumnState,
}

impl Queue {
    fn follows_dropped_block(&self, number: u32) -> bool {
        self.first_dropped.is_some_and(|dropped| dropped < number)
    }
}

/// Issues the turns of one row group.
pub struct Turns {
    columns: Arc<[SharedColumn]>,
    issued: u32,
}

impl Turns {
    pub fn new(columns: usize) -> Self {
        Self {
            columns: (0..columns).map(|_| SharedColumn::default()).collect(),
            issued: 0,
        }
    }

    /// Call it before the first turn is issued.
    pub fn forgo_dictionary(&mut self, column: usize) {
        lock(&self.columns[column].queue).state.dictionary = Dictionary::closed();
    }

    /// Returns the turn of the row group's next block.
    pub fn issue(&mut self) -> Turn {
        let number = self.issued;
        self.issued += 1;
        Turn {
            columns: self.columns.clone(),
            number,
            next_column: 0,
        }
    }
}

/// One block's right to use each column once, from the first column to the last.
///
/// Dropping it gives up the columns that it has not used. The row group then lacks rows and cannot
/// be written, so later blocks fail instead of waiting. Earlier blocks are not affected, which
/// keeps the original failure first in the file's order.
pub struct Turn {
    columns: Arc<[SharedColumn]>,
    number: u32,
    next_column: usize,
}

impl Turn {
    /// Waits until every earlier block has used the next column, and runs `work` on that column.
    pub fn with_next_column<T>(
        &mut self,
        work: impl FnOnce(&mut ColumnState) -> T,
    ) -> io::Result<T> {
        let Some(column) = self.columns.get(self.next_column) else {
            return Err(io::Error::other(
                "a block has more columns than its row group",
            ));
        };
        let mut queue = lock(&column.queue);
        queue.waiting += 1;
        let mut queue = wait_while(&column.changed, queue, |queue| {
            queue.current != self.number && !queue.follows_dropped_block(self.number)
        });
        queue.waiting -= 1;
        if queue.follows_dropped_block(self.number) {
            return Err(io::Error::other(
                "an earlier block of the row group was not encoded",
            ));
        }
        let result = work(&mut queue.state);
        queue.current += 1;
        self.next_column += 1;
        if queue.waiting > 0 {
            column.changed.notify_all();
        }
        Ok(result)
    }
}

impl Drop for Turn {
    /// This never waits for a turn, so blocks may be dropped in any order and on any thread.
    fn drop(&mut self) {
        for column in self.columns.iter().skip(self.next_column) {
            let mut queue = lock(&column.queue);
            if !queue.follows_dropped_block(self.number) {
                queue.first_dropped = Some(self.number);
            }
            if queue.waiting > 0 {
                column.changed.notify_all();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::{Duration, Instant};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    #[test]
    fn dropping_a_turn_midway_wakes_the_block_that_waits_for_it() {
        let mut turns = Turns::new(2);
        let (mut first, mut second) = (turns.issue(), turns.issue());
        first.with_next_column(|_| ()).unwrap();
        let (sender, outcomes) = mpsc::channel();
        thread::spawn(move || {
            let succeeded = [(); 2].map(|()| second.with_next_column(|_| ()).is_ok());
            sender.send(succeeded).unwrap();
        });
        let start = Instant::now();
        while lock(&turns.columns[1].queue).waiting == 0 {
            assert!(start.elapsed() < TIMEOUT, "the second block never waited");
            thread::yield_now();
        }
        drop(first);
        assert_eq!(outcomes.recv_timeout(TIMEOUT), Ok([true, false]));
    }

    #[test]
    fn dropping_a_turn_neither_waits_for_earlier_blocks_nor_fails_them() {
        let (sender, outcomes) = mpsc::channel();
        thread::spawn(move || {
            let mut turns = Turns::new(1);
            let [first, second, third, fourth] = [(); 4].map(|()| turns.issue());
            drop(second);
            drop(fourth);
            let succeeded = [third, first].map(|mut turn| turn.with_next_column(|_| ()).is_ok());
            sender.send(succeeded).unwrap();
        });
        assert_eq!(outcomes.recv_timeout(TIMEOUT), Ok([false, true]));
    }
}
