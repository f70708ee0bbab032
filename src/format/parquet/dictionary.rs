//! A column chunk's dictionary, which the blocks of a row group fill in turn.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::column::Values;
use super::hybrid;
use super::leaf::LeafKind;
use crate::compare::same;

/// Within this many values, a dictionary that passes this many entries is given up. Both points
/// mean some 50,000 distinct values or more, where indices cost about what they save.
const CHECKPOINTS: [(usize, u32); 2] = [(2048, 2016), (32_768, 24_000)];

/// A chunk with few values gains little unless its first ones already repeat.
const NARROW_CHECKPOINTS: [(usize, u32); 1] = [(260, 256)];
const TINY_CHECKPOINTS: [(usize, u32); 1] = [(66, 64)];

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
    checkpoints: &'a [(usize, u32)],
}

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
    /// A number itself, or the hash of anything else.
    word: u64,
    start: u32,
    index: u32,
}

impl Dictionary {
    /// Fills `indices` for a page. If the page would pass `limit`, or the dictionary does not pay,
    /// it stays as it was and takes no more.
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
        let before = (self.values.len(), self.count);
        indices.clear();
        let hasher = self.hasher.clone();
        self.table.reserve(
            if self.count == 0 {
                (plain.len() / 8).min(100)
            } else {
                0
            },
            |entry| hasher.hash_one(entry.word),
        );
        let checkpoints = match if is_only_page {
            plain.len() as u64
        } else {
            chunk_size
        } {
            ..16_384 => &TINY_CHECKPOINTS[..],
            16_384..262_144 => &NARROW_CHECKPOINTS,
            _ => &CHECKPOINTS,
        };
        let limits = Limits {
            size: limit,
            checkpoints,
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
        self.values.truncate(before.0);
        self.values.shrink_to_fit();
        (self.count, self.is_closed, self.table) = (before.1, true, HashTable::new());
        false
    }

    /// `EXACT` says that equal words mean equal values.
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
                    .checkpoints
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
