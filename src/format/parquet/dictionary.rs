//! A column chunk's dictionary, which the blocks of a row group fill in turn.

use std::hash::BuildHasher;
use std::sync::{Condvar, Mutex};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::column::Values;
use super::plan::LeafKind;
use crate::sync::{lock, wait_while};

/// After this many values, a dictionary with more entries than this is given up. Both points
/// mean some 50,000 distinct values or more, where indices cost about what they save.
const CHECKPOINTS: [(usize, u32); 2] = [(2048, 2016), (32_768, 24_000)];

#[derive(Default)]
pub struct Dictionary {
    /// In PLAIN encoding, as the dictionary page holds them.
    pub values: Vec<u8>,
    pub count: u32,
    /// Whether any page refers to it.
    pub is_used: bool,
    /// Readers expect no dictionary page after a plain one, so this is final.
    is_closed: bool,
    seen: usize,
    table: HashTable<Entry>,
    hasher: RandomState,
}

struct Entry {
    start: u32,
    end: u32,
    index: u32,
}

impl Dictionary {
    /// Fills `indices` for a page. If the page would pass `limit`, or the dictionary does not pay,
    /// it stays as it was and takes no more.
    pub fn index(
        &mut self,
        plain: &[u8],
        kind: LeafKind,
        limit: usize,
        is_only_page: bool,
        indices: &mut Vec<u32>,
    ) -> bool {
        if self.is_closed {
            return false;
        }
        let before = (self.values.len(), self.count);
        indices.clear();
        let fits = match kind.width() {
            Some(8) => self.add_all(plain.as_chunks::<8>().0.iter().map(|value| &value[..]), limit, indices),
            _ => self.add_all(Values::new(plain, kind), limit, indices),
        };
        const PAGE_HEADER: usize = 32;
        let size = self.values.len() + indices.len() * usize::from(self.index_width()) / 8 + PAGE_HEADER;
        if fits && (!is_only_page || size < plain.len()) {
            self.is_used = true;
            return true;
        }
        self.values.truncate(before.0);
        self.values.shrink_to_fit();
        (self.count, self.is_closed, self.table) = (before.1, true, HashTable::new());
        false
    }

    #[inline(always)]
    fn add_all<'a>(&mut self, plain: impl Iterator<Item = &'a [u8]>, limit: usize, indices: &mut Vec<u32>) -> bool {
        let Self { values, count, seen, table, hasher, .. } = self;
        for value in plain {
            let hash = hasher.hash_one(value);
            let known = table.find(hash, |entry| values[entry.start as usize..entry.end as usize] == *value);
            indices.push(known.map_or(*count, |entry| entry.index));
            if known.is_none() {
                if values.len() + value.len() > limit {
                    return false;
                }
                let entry =
                    Entry { start: values.len() as u32, end: (values.len() + value.len()) as u32, index: *count };
                values.extend_from_slice(value);
                table.insert_unique(hash, entry, |entry| {
                    hasher.hash_one(&values[entry.start as usize..entry.end as usize])
                });
                *count += 1;
            }
            *seen += 1;
            if CHECKPOINTS.iter().any(|&(after, most)| *seen == after && *count > most) {
                return false;
            }
        }
        true
    }

    pub fn index_width(&self) -> u8 {
        super::hybrid::bit_width(self.count.saturating_sub(1)).max(1)
    }

    pub fn memory(&self) -> usize {
        self.values.capacity() + self.table.allocation_size()
    }
}

/// Lets the blocks of a row group use a dictionary in their order, whichever thread packs them.
/// Each column has its own, so blocks follow each other through the columns as in a pipeline.
#[derive(Default)]
pub struct SharedDictionary {
    state: Mutex<Turn>,
    changed: Condvar,
}

#[derive(Default)]
struct Turn {
    current: u32,
    waiting: u32,
    dictionary: Dictionary,
}

impl SharedDictionary {
    pub fn in_turn<T>(&self, turn: u32, work: impl FnOnce(&mut Dictionary) -> T) -> T {
        let mut state = lock(&self.state);
        state.waiting += 1;
        let mut state = wait_while(&self.changed, state, |state| state.current != turn);
        state.waiting -= 1;
        let result = work(&mut state.dictionary);
        state.current += 1;
        if state.waiting > 0 {
            self.changed.notify_all();
        }
        result
    }
}
