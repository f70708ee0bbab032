//! A column chunk's dictionary, which the blocks of a row group fill in turn.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::column::{Values, text_prefix};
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
    /// How many values the pages that use it have, and their size in PLAIN encoding.
    seen: usize,
    seen_bytes: usize,
    table: HashTable<Entry>,
    hasher: RandomState,
}

/// The longest text that an entry holds itself, after one byte for its length.
const INLINE: usize = 11;

/// A large dictionary does not fit the CPU's cache, so most values are compared within the entry.
struct Entry {
    /// A short value itself. For a longer one, [`LONG`] with its hash, and its start in `values`.
    head: u64,
    tail: u32,
    index: u32,
}

/// No short text's key has these bits, since they are its length.
const LONG: u64 = 0xff;

/// A value, and what an entry for it holds. Only a short value has a tail.
struct Lookup<'a> {
    value: &'a [u8],
    head: u64,
    tail: Option<u32>,
}

impl Dictionary {
    /// One that refuses every page.
    pub fn closed() -> Self {
        Self {
            is_closed: true,
            ..Self::default()
        }
    }

    /// Whether it is large, and its values repeat so seldom that a codec would do about as well.
    pub fn is_wasted(&self) -> bool {
        const LARGE: usize = 32 << 10;
        self.values.len() >= LARGE.max(self.seen_bytes / 3)
    }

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
            self.table.reserve(expected, |entry| entry.hash(&hasher));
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
            Some(8) => self.add_all(numbers(plain, u64::from_le_bytes), limits, indices),
            Some(4) => self.add_all(numbers(plain, u32::from_le_bytes), limits, indices),
            Some(_) => {
                let values = Values::new(plain, kind).map(|value| long(&hasher, value));
                self.add_all(values, limits, indices)
            }
            None => self.add_all(texts(plain, &hasher), limits, indices),
        };
        let size =
            self.values.len() + indices.len() * usize::from(self.index_width()) / 8 + PAGE_HEADER;
        if fits && (!is_only_page || size < plain.len()) {
            self.is_used = true;
            self.seen_bytes += plain.len();
            return true;
        }
        self.values.truncate(size_before);
        self.values.shrink_to_fit();
        self.count = count_before;
        self.is_closed = true;
        self.table = HashTable::new();
        false
    }

    /// Returns false once a limit is passed.
    #[inline(always)]
    fn add_all<'a>(
        &mut self,
        plain: impl Iterator<Item = Lookup<'a>>,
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
        for Lookup { value, head, tail } in plain {
            let hash = hash_key(hasher, head, tail);
            let is_stored_at = |start: usize| {
                values
                    .get(start..start + value.len())
                    .is_some_and(|stored| same(stored, value))
            };
            let found = match tail {
                Some(tail) => table.find(hash, |entry| (entry.head, entry.tail) == (head, tail)),
                None => table.find(hash, |entry| {
                    entry.head == head && is_stored_at(entry.tail as usize)
                }),
            };
            if let Some(entry) = found {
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
                    head,
                    tail: tail.unwrap_or(values.len() as u32),
                    index: *count,
                },
                |entry| entry.hash(hasher),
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

impl Entry {
    fn hash(&self, hasher: &RandomState) -> u64 {
        let is_short = self.head & LONG != LONG;
        hash_key(hasher, self.head, is_short.then_some(self.tail))
    }
}

#[inline(always)]
fn hash_key(hasher: &RandomState, head: u64, tail: Option<u32>) -> u64 {
    hasher.hash_one((head, tail.unwrap_or(0)))
}

/// A number's tail is zero, so its hash is the same even if its head looks like a long value's.
#[inline(always)]
fn numbers<T: Into<u64>, const N: usize>(
    plain: &[u8],
    read: impl Fn([u8; N]) -> T,
) -> impl Iterator<Item = Lookup<'_>> {
    plain.as_chunks().0.iter().map(move |value| Lookup {
        value,
        head: read(*value).into(),
        tail: Some(0),
    })
}

#[inline(always)]
fn texts<'a>(mut plain: &'a [u8], hasher: &RandomState) -> impl Iterator<Item = Lookup<'a>> {
    std::iter::from_fn(move || {
        let (length, onward) = plain.split_first_chunk()?;
        let length = u32::from_le_bytes(*length) as usize;
        let value = plain.split_off(..4 + length)?;
        if length > INLINE {
            return Some(long(hasher, value));
        }
        let key = text_prefix(length, onward) | (length as u128) << 32;
        Some(Lookup {
            value,
            head: (key >> 32) as u64,
            tail: Some((key >> 96) as u32),
        })
    })
}

#[inline(always)]
fn long<'a>(state: &RandomState, value: &'a [u8]) -> Lookup<'a> {
    let mut hasher = state.build_hasher();
    hasher.write(value);
    Lookup {
        value,
        head: hasher.finish() | LONG,
        tail: None,
    }
}
