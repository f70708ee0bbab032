//! Finds repeated text, with one guess for every other place.

use wide::u8x32;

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
                at += 2 + (at - covered) / PATIENCE;
                continue;
            }
            let first = covered.max(at - same_before(input, at, earlier));
            let end = match_end(input, at, distance).clamp(at + 4, first + LONGEST);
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
fn word_at(input: &[u8], at: usize) -> Option<u64> {
    if at >= input.len().saturating_sub(7) {
        return None;
    }
    Some(u64::from_le_bytes(input[at..at + 8].try_into().ok()?))
}

#[inline(always)]
fn hash(word: u64) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    ((word << (64 - 8 * HASHED_BYTES)).wrapping_mul(GOLDEN_RATIO) >> (64 - HASH_BITS)) as usize
}

/// How many bytes are the same before two places, up to eight.
#[inline(always)]
fn same_before(input: &[u8], at: usize, earlier: usize) -> usize {
    let before = |at: usize| word_at(input, at.wrapping_sub(8));
    match (before(at), before(earlier)) {
        (Some(new), Some(old)) => (new ^ old).leading_zeros() as usize / 8,
        _ => 0,
    }
}

/// How far the text from `at` on repeats that which is `distance` before it. Near the end of the
/// input it stops short.
#[inline(always)]
fn match_end(input: &[u8], mut at: usize, distance: usize) -> usize {
    let limit = at + LONGEST;
    let lane = |at: usize| Some(u8x32::from(*input.get(at..)?.first_chunk::<32>()?));
    while at < limit
        && let (Some(new), Some(old)) = (lane(at), lane(at - distance))
    {
        let equal = new.simd_eq(old).to_bitmask();
        if equal != u32::MAX {
            return at + equal.trailing_ones() as usize;
        }
        at += 32;
    }
    at
}
