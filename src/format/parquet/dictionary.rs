//! A column chunk's dictionary, which the blocks of a row group fill in turn.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::column::Values;
use super::hybrid;
use super::leaf::LeafKind;
use crate::compare::same;

/// Each pair is a number of values and a number of entries. A dictionary that passes the entries
/// within that many values is given up. Both pairs suggest 50,000 distinct values or more, where
/// indices cost about as much as they save.
const CUTOFFS: [(usize, u32); 2] = [(2048, 2016), (32_768, 24_000)];

/// A chunk with few values gains little unless its first ones already repeat.
const NARROW_CUTOFFS: [(usize, u32); 1] = [(260, 256)];
const TINY_CUTOFFS: [(usize, u32); 1] = [(66, 64)];

/// What is known of the chunk that a page belongs to.
#[derive(Debug, Clone, Copy)]
pub struct ChunkHints {
    /// The most that the dictionary page may hold.
    pub limit: usize,
    /// The column's share of a full row group, in bytes.
    pub chunk_size: u64,
    pub is_only_page: bool,
}

#[derive(Clone, Copy)]
struct Limits<'a> {
    size: usize,
    cutoffs: &'a [(usize, u32)],
}

#[derive(Default)]
pub struct Dictionary {
    /// The entries in PLAIN encoding, as the dictionary page holds them.
    pub values: Vec<u8>,
    pub count: u32,
    /// Whether any page refers to it.
    pub is_used: bool,
    /// Readers expect no dictionary-encoded page after a plain one, so it never opens again.
    is_closed: bool,
    seen: usize,
    table: HashTable<Entry>,
    hasher: RandomState,
}

struct Entry {
    /// The value itself if it takes four or eight bytes, and otherwise its hash.
    word: u64,
    start: u32,
    index: u32,
}

impl Dictionary {
    /// Fills `indices` for a page. Returns false if the dictionary would pass its limit or save no
    /// space. It then keeps its earlier entries, and is closed to later pages.
    pub fn index(
        &mut self,
        plain: &[u8],
        kind: LeafKind,
        hints: ChunkHints,
        indices: &mut Vec<u32>,
    ) -> bool {
        let ChunkHints {
            limit,
            chunk_size,
            is_only_page,
        } = hints;
        const PAGE_HEADER: usize = 32;
        if self.is_closed {
            return false;
        }
        let (size_before, count_before) = (self.values.len(), self.count);
        indices.clear();
        let hasher = self.hasher.clone();
        if self.count == 0 {
            let expected = (plain.len() / 8).min(100);
            self.table
                .reserve(expected, |entry| hasher.hash_one(entry.word));
        }
        let expected_size = if is_only_page {
            plain.len() as u64
        } else {
            chunk_size
        };
        let cutoffs = match expected_size {
            ..16_384 => &TINY_CUTOFFS[..],
            16_384..262_144 => &NARROW_CUTOFFS,
            _ => &CUTOFFS,
        };
        let limits = Limits {
            size: limit,
            cutoffs,
        };
        let fits = match kind.width() {
            Some(8) => self.add_all::<true>(
                plain
                    .as_chunks()
                    .0
                    .iter()
                    .map(|value| (u64::from_le_bytes(*value), &value[..])),
                limits,
                indices,
            ),
            Some(4) => self.add_all::<true>(
                plain
                    .as_chunks()
                    .0
                    .iter()
                    .map(|value| (u32::from_le_bytes(*value).into(), &value[..])),
                limits,
                indices,
            ),
            _ => self.add_all::<false>(
                Values::new(plain, kind).map(|value| (hash_bytes(&hasher, value), value)),
                limits,
                indices,
            ),
        };
        let size =
            self.values.len() + indices.len() * usize::from(self.index_width()) / 8 + PAGE_HEADER;
        if fits && (!is_only_page || size < plain.len()) {
            self.is_used = true;
            return true;
        }
        self.values.truncate(size_before);
        self.values.shrink_to_fit();
        self.count = count_before;
        self.is_closed = true;
        self.table = HashTable::new();
        false
    }

    /// Returns false once a limit is passed. `EXACT` says that equal words mean equal values.
    #[inline(always)]
    fn add_all<'a, const EXACT: bool>(
        &mut self,
        plain: impl Iterator<Item = (u64, &'a [u8])>,
        limits: Limits,
        indices: &mut Vec<u32>,
    ) -> bool {
        let Self {
            values,
            count,
            seen,
            table,
            hasher,
            ..
        } = self;
        for (word, value) in plain {
            let hash = hasher.hash_one(word);
            let is_stored_at = |start: usize| {
                values
                    .get(start..start + value.len())
                    .is_some_and(|stored| same(stored, value))
            };
            if let Some(entry) = table.find(hash, |entry| {
                entry.word == word && (EXACT || is_stored_at(entry.start as usize))
            }) {
                indices.push(entry.index);
                continue;
            }
            let place = *seen + indices.len();
            if values.len() + value.len() > limits.size
                || limits
                    .cutoffs
                    .iter()
                    .any(|&(within, most)| *count == most && place < within)
            {
                return false;
            }
            table.insert_unique(
                hash,
                Entry {
                    word,
                    start: values.len() as u32,
                    index: *count,
                },
                |entry| hasher.hash_one(entry.word),
            );
            values.extend_from_slice(value);
            indices.push(*count);
            *count += 1;
        }
        *seen += indices.len();
        true
    }

    pub fn index_width(&self) -> u8 {
        hybrid::bit_width(self.count.saturating_sub(1)).max(1)
    }

    pub fn memory(&self) -> usize {
        self.values.capacity() + self.table.allocation_size()
    }
}

#[inline(always)]
fn hash_bytes(state: &RandomState, bytes: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(bytes);
    hasher.finish()
}
