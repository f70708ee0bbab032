//! Finds bytes many at a time.

use wide::u8x16;

/// The first quote, backslash or control character from `at` on, or the length.
#[inline(always)]
pub(super) fn next_special(bytes: &[u8], at: usize) -> usize {
    let in_lane = |lane: u8x16| {
        lane.simd_eq(u8x16::splat(b'"'))
            | lane.simd_eq(u8x16::splat(b'\\'))
            | lane.min(u8x16::splat(0x1f)).simd_eq(lane)
    };
    first_where(bytes, at, in_lane, |byte| {
        matches!(byte, b'"' | b'\\' | 0..=0x1f)
    })
}

/// The first byte from `at` on that is no digit, or the length.
#[inline(always)]
pub(super) fn next_non_digit(bytes: &[u8], at: usize) -> usize {
    let in_lane = |lane: u8x16| (lane - u8x16::splat(b'0')).simd_gt(u8x16::splat(9));
    first_where(bytes, at, in_lane, |byte| !byte.is_ascii_digit())
}

/// Tests 16 bytes at a time, or a shorter text one by one.
#[inline(always)]
fn first_where(
    bytes: &[u8],
    mut at: usize,
    in_lane: impl Fn(u8x16) -> u8x16,
    in_tail: impl Fn(u8) -> bool,
) -> usize {
    if let Some(last) = bytes.len().checked_sub(16) {
        let found_from = |start: usize| {
            bytes[start..]
                .first_chunk()
                .map_or(0, |lane| in_lane(u8x16::from_array(*lane)).to_bitmask())
        };
        while at <= last {
            let found = found_from(at);
            if found != 0 {
                return at + found.trailing_zeros() as usize;
            }
            at += 16;
        }
        // The last 16 bytes overlap some that were already tested.
        let found = (found_from(last) | 1 << 16) >> (at - last).min(16);
        return at + found.trailing_zeros() as usize;
    }
    while bytes.get(at).is_some_and(|&byte| !in_tail(byte)) {
        at += 1;
    }
    at
}
