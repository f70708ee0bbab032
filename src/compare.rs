//! Comparisons on the hot path, in forms that compile to a few wide instructions.

/// Keys and dictionary values are mostly a word or two long, where calling `memcmp` costs the most.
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

/// How many items are zero before the first that is not.
#[inline]
pub fn leading_zeros<T: Copy + Default + PartialEq>(items: &[T]) -> usize {
    let whole = 8 * items.as_chunks::<8>().0.iter().take_while(|group| **group == [T::default(); 8]).count();
    whole + items[whole..].iter().take_while(|item| **item == T::default()).count()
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
