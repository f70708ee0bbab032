//! Compares short byte strings without a call to `memcmp`, which costs more than the comparison.

/// Keys and dictionary values are mostly a word or two long.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            0 => true,
            length @ 1..4 => (a[0], a[length / 2], a[length - 1]) == (b[0], b[length / 2], b[length - 1]),
            4..8 => ends::<4>(a) == ends::<4>(b),
            8..=16 => ends::<8>(a) == ends::<8>(b),
            17..=32 => ends::<16>(a) == ends::<16>(b),
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_difference_in_any_byte_or_in_length_is_seen() {
        for length in 0..40 {
            let bytes = vec![7; length];
            assert!(super::same(&bytes, &bytes.clone()) && !super::same(&bytes, &vec![7; length + 1]));
            for place in 0..length {
                let mut other = bytes.clone();
                other[place] = 8;
                assert!(!super::same(&bytes, &other), "{length} {place}");
            }
        }
    }
}
