//! What our deflate and our snappy both need to find repeated text.

use wide::u8x32;

#[inline(always)]
pub fn word_at(input: &[u8], at: usize) -> Option<u64> {
    if at >= input.len().saturating_sub(7) {
        return None;
    }
    Some(u64::from_le_bytes(input[at..at + 8].try_into().ok()?))
}

/// A number of `BITS` bits from the word's first `BYTES` bytes.
#[inline(always)]
pub fn hash<const BYTES: u32, const BITS: u32>(word: u64) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    ((word << (64 - 8 * BYTES)).wrapping_mul(GOLDEN_RATIO) >> (64 - BITS)) as usize
}

/// How far to move on after a miss. It grows with the run of `literals`, to pass quickly over random
/// bytes, and has a limit, so that the rows after them still find a match.
#[inline(always)]
pub fn step(literals: usize, patience: usize) -> usize {
    const LONGEST: usize = 32;
    let step = 2 + literals / patience;
    // With `min`, every step would wait for the comparison.
    if step > LONGEST {
        std::hint::cold_path();
        return LONGEST;
    }
    step
}

/// How many bytes are the same before two places, up to eight.
#[inline(always)]
pub fn same_before(input: &[u8], at: usize, earlier: usize) -> usize {
    let before = |at: usize| word_at(input, at.wrapping_sub(8));
    match (before(at), before(earlier)) {
        (Some(new), Some(old)) => (new ^ old).leading_zeros() as usize / 8,
        _ => 0,
    }
}

/// How far the text from `at` on repeats that which is `distance` before it. It stops soon after
/// `limit`, and short of the input's end.
#[inline(always)]
pub fn match_end(input: &[u8], mut at: usize, distance: usize, limit: usize) -> usize {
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
