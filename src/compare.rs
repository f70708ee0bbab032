//! Comparisons on the hot path, in forms that compile to a few wide instructions.

use wide::u8x32;

/// A short key as JSON spells it, up to its closing quote, to be compared in one step.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct QuotedKey {
    bytes: [u8; 32],
    /// A bit for each byte that counts. None is set for a key that is long or needs an escape.
    mask: u32,
}

impl QuotedKey {
    pub fn new(key: &[u8]) -> Self {
        let mut quoted = Self::default();
        let needs_escape = |byte: &u8| matches!(byte, b'"' | b'\\' | ..b' ');
        if key.len() < quoted.bytes.len() && !key.iter().any(needs_escape) {
            quoted.bytes[..key.len()].copy_from_slice(key);
            quoted.bytes[key.len()] = b'"';
            quoted.mask = u32::MAX >> (31 - key.len());
        }
        quoted
    }

    /// The text after the key, if `text` starts with it in quotes. `None` does not prove otherwise.
    #[inline(always)]
    pub fn after<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let (inside, length) = (text.strip_prefix(b"\"")?, self.mask.trailing_ones());
        inside
            .get(length as usize..)
            .filter(|_| self.starts(inside))
    }

    /// `source` starts after a string's opening quote. `false` does not prove that the string is
    /// another.
    #[inline(always)]
    pub fn starts(&self, source: &[u8]) -> bool {
        let equal = |bytes: &[u8; 32]| {
            u8x32::from(*bytes)
                .simd_eq(u8x32::from(self.bytes))
                .to_bitmask()
        };
        self.mask != 0
            && source
                .first_chunk()
                .is_some_and(|bytes| equal(bytes) & self.mask == self.mask)
    }
}

/// Keys and dictionary values are mostly a word or two long, where calling `memcmp` costs the most.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            0 => true,
            length @ 1..4 => {
                (a[0], a[length / 2], a[length - 1]) == (b[0], b[length / 2], b[length - 1])
            }
            4..8 => ends::<4>(a) == ends::<4>(b),
            8..=16 => ends::<8>(a) == ends::<8>(b),
            17..=32 => ends::<16>(a) == ends::<16>(b),
            _ => a == b,
        }
}

/// How many items are zero before the first that is not.
#[inline]
pub fn leading_zeros<T: Copy + Default + PartialEq>(items: &[T]) -> usize {
    let whole = 8 * items
        .as_chunks::<8>()
        .0
        .iter()
        .take_while(|group| **group == [T::default(); 8])
        .count();
    whole
        + items[whole..]
            .iter()
            .take_while(|item| **item == T::default())
            .count()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quoted_key_starts_only_its_own_string() {
        let starts = |key: &str, source: &str| {
            super::QuotedKey::new(key.as_bytes()).starts(format!("{source:40}").as_bytes())
        };
        assert!(starts("id", r#"id":1"#) && starts("", r#"":1"#));
        assert!(
            !starts("id", r#"ids":1"#) && !starts("id", r#"i":1"#) && !starts(r"a\", r#"a\"b":1"#)
        );
        assert!(!starts(r#"a":"b"#, r#"a":"b","#) && !starts(&"x".repeat(32), &"x".repeat(40)));
    }

    #[test]
    fn a_difference_in_any_byte_or_in_length_is_seen() {
        for length in 0..40 {
            let bytes = vec![7; length];
            assert!(
                super::same(&bytes, &bytes.clone()) && !super::same(&bytes, &vec![7; length + 1])
            );
            for place in 0..length {
                let mut other = bytes.clone();
                other[place] = 8;
                assert!(!super::same(&bytes, &other), "{length} {place}");
            }
        }
    }
}
