//! Finds repeated text, with one guess for every other place.

use crate::format::lz77::{self, match_end, same_before, word_at};

/// How far back a match may copy from, and how much.
const WINDOW: usize = 32 << 10;
const LONGEST: usize = 258;
const HASH_BITS: u32 = 15;
/// In rows of text, a shorter match often hides a longer one.
const HASHED_BYTES: u32 = 6;
/// After each run of this many literals, the search takes longer steps.
const PATIENCE: usize = 128;

/// Some literals, and then a copy of earlier text.
#[derive(Debug, Clone, Copy)]
pub struct Match {
    pub literals: u32,
    pub length: u16,
    pub distance: u16,
}

pub struct Matcher {
    /// Where each hash was last seen. The low bits of a place are enough within the window.
    seen: Box<[u16; 1 << HASH_BITS]>,
    found: Vec<Match>,
}

impl Default for Matcher {
    fn default() -> Self {
        Self {
            seen: Box::new([0; _]),
            found: Vec::new(),
        }
    }
}

impl Matcher {
    /// Forgets the last input, so that the same input gives the same bytes on any worker.
    pub fn reset(&mut self) {
        self.seen.fill(0);
    }

    /// The matches from `start` on. They may copy from before it.
    #[inline(never)]
    pub fn find(&mut self, input: &[u8], start: usize) -> &[Match] {
        let Self { seen, found } = self;
        found.clear();
        let (mut at, mut covered) = (start.max(1), start);
        while let Some(word) = word_at(input, at) {
            let place = std::mem::replace(&mut seen[hash(word)], at as u16);
            // A place that has left the window wraps into it, and is then just a bad guess. A test
            // for that would be a branch that the CPU cannot predict.
            let distance = (at - 1).wrapping_sub(place.into()) % WINDOW + 1;
            let earlier = at.wrapping_sub(distance);
            if word_at(input, earlier).is_none_or(|old| old as u32 != word as u32) {
                // The next place is only noted. A match there is mostly found from the one after.
                seen[hash(word >> 8)] = (at + 1) as u16;
                at += lz77::step(at - covered, PATIENCE);
                continue;
            }
            let first = covered.max(at - same_before(input, at, earlier));
            let end = match_end(input, at, distance, at + LONGEST).clamp(at + 4, first + LONGEST);
            found.push(Match {
                literals: (first - covered) as u32,
                length: (end - first) as u16,
                distance: distance as u16,
            });
            // Later matches mostly start near the ends of this one.
            seen[hash(word >> 8)] = (at + 1) as u16;
            if let Some(word) = word_at(input, end - 2) {
                seen[hash(word)] = (end - 2) as u16;
                seen[hash(word >> 8)] = (end - 1) as u16;
            }
            (at, covered) = (end, end);
        }
        found
    }
}

#[inline(always)]
fn hash(word: u64) -> usize {
    lz77::hash::<HASHED_BYTES, HASH_BITS>(word)
}
