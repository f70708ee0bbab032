//! Snappy for blocks of rows, which looks only for longer matches than the `snap` crate does.
//!
//! That is faster on rows, and their output is a little larger: see `docs/performance.md`. Parquet's
//! pages keep the crate, since a column's values are often shorter than these matches.

use std::hint::select_unpredictable;

use super::lz77::{self, match_end, same_before, word_at};
use crate::value::wire;

const HASH_BITS: u32 = 14;
/// After each run of this many literals, the search takes longer steps.
const PATIENCE: usize = 32;
/// A shorter run of literals is copied as this many bytes, which saves a call to `memcpy`.
const SHORT_RUN: usize = 32;

/// Keeps its table from block to block.
pub struct RowSnappy {
    /// Where each hash was last seen. A copy reaches back 64 KB, so a place's low bits are enough.
    seen: Box<[u16; 1 << HASH_BITS]>,
}

impl Default for RowSnappy {
    fn default() -> Self {
        Self {
            seen: Box::new([0; _]),
        }
    }
}

impl RowSnappy {
    /// What [`RowSnappy::compress`] needs for an input of this length.
    pub fn room_for(length: usize) -> usize {
        length + length / 32 + 2 * SHORT_RUN
    }

    /// Returns how much of `room` it has filled. The input must be shorter than 4 GB.
    #[inline(never)]
    pub fn compress(&mut self, input: &[u8], room: &mut [u8]) -> usize {
        let (seen, hash) = (&mut self.seen, lz77::hash::<7, HASH_BITS>);
        seen.fill(0);
        let mut length = Vec::new();
        wire::push_varint(input.len() as u64, &mut length);
        room[..length.len()].copy_from_slice(&length);
        let (mut filled, mut at, mut covered) = (length.len(), 1, 0);
        while let Some(word) = word_at(input, at) {
            let place = std::mem::replace(&mut seen[hash(word)], at as u16);
            let distance = usize::from((at as u16).wrapping_sub(place)).max(1);
            let earlier = at.wrapping_sub(distance);
            if word_at(input, earlier).is_none_or(|old| old as u32 != word as u32) {
                // The next place is only noted. A match there is mostly found from the one after.
                seen[hash(word >> 8)] = (at + 1) as u16;
                at += lz77::step(at - covered, PATIENCE);
                continue;
            }
            let first = covered.max(at - same_before(input, at, earlier));
            let end = match_end(input, at, distance, usize::MAX).max(at + 4);
            filled = write_literals(&input[covered..], first - covered, room, filled);
            filled = write_copy(end - first, distance, room, filled);
            (at, covered) = (end, end);
        }
        write_long_literals(&input[covered..], room, filled)
    }
}

/// Writes the first `count` bytes of `text`. Like the other writers, it returns where it has ended.
#[inline(always)]
fn write_literals(text: &[u8], count: usize, room: &mut [u8], at: usize) -> usize {
    match text.first_chunk::<SHORT_RUN>() {
        Some(more) if count <= SHORT_RUN => {
            let place = &mut room[at..=at + SHORT_RUN];
            place[0] = (count as u8).wrapping_sub(1) << 2;
            place[1..].copy_from_slice(more);
            at + count + usize::from(count > 0)
        }
        _ => write_long_literals(&text[..count], room, at),
    }
}

#[inline(never)]
fn write_long_literals(bytes: &[u8], room: &mut [u8], at: usize) -> usize {
    let Some(last) = bytes.len().checked_sub(1) else {
        return at;
    };
    // From 60 on, the tag says how many bytes after it hold the length.
    let width = if last < 60 {
        0
    } else {
        last.ilog2() as usize / 8 + 1
    };
    room[at] = (if width == 0 { last } else { 59 + width } as u8) << 2;
    room[at + 1..][..4].copy_from_slice(&(last as u32).to_le_bytes());
    let start = at + 1 + width;
    room[start..][..bytes.len()].copy_from_slice(bytes);
    start + bytes.len()
}

/// `length` is at least 4.
#[inline(always)]
fn write_copy(mut length: usize, distance: usize, room: &mut [u8], mut at: usize) -> usize {
    let in_three_bytes = |length: usize| 2 | (length - 1) << 2 | distance << 8;
    while length > 64 {
        room[at..at + 4].copy_from_slice(&(in_three_bytes(60) as u32).to_le_bytes());
        (at, length) = (at + 3, length - 60);
    }
    let is_short = (length < 12) & (distance < 2048);
    let in_two_bytes = 1 | (length - 4) << 2 | (distance >> 8) << 5 | (distance & 0xff) << 8;
    let code = select_unpredictable(is_short, in_two_bytes, in_three_bytes(length));
    room[at..at + 4].copy_from_slice(&(code as u32).to_le_bytes());
    at + 3 - usize::from(is_short)
}
