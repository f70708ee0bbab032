//! Column names: made valid for Avro, and kept apart from each other.

use std::ops::RangeFrom;

use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::digest::sha256_hex;

/// What becomes of a name that a key or a format cannot hold as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// As in Airbyte's connector, where different names can come out the same.
    Cleaned,
    /// The result depends on the name alone.
    Preserved,
}

impl Spelling {
    pub fn avro_name(self, name: &str) -> String {
        const HASH_DIGITS: usize = 6;
        let clean = sanitise(name);
        if self == Spelling::Preserved && clean != name {
            format!("{clean}_{}", sha256_hex(name, HASH_DIGITS))
        } else {
            clean
        }
    }
}

/// Splits letters from their accents and drops the accents.
pub fn without_marks(name: &str) -> impl Iterator<Item = char> {
    name.nfkd()
        .filter(|&character| !is_combining_mark(character))
}

/// A name as Airbyte's connector spells it in Avro and Parquet.
pub fn sanitise(name: &str) -> String {
    let is_valid = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if name.bytes().all(is_valid) && name.starts_with(|first: char| !first.is_ascii_digit()) {
        return name.to_owned();
    }
    let mut clean = String::with_capacity(name.len());
    let mut in_whitespace = false;
    for character in without_marks(name) {
        let is_whitespace = character.is_ascii_whitespace() || character == '\u{b}';
        if !(is_whitespace && in_whitespace) {
            clean.push(if character.is_ascii_alphanumeric() {
                character
            } else {
                '_'
            });
        }
        in_whitespace = is_whitespace;
    }
    if clean
        .chars()
        .next()
        .is_none_or(|first| first.is_ascii_digit())
    {
        clean.insert(0, '_');
    }
    clean
}

/// A distinct name for each key, none of them `reserved`. A key that is already valid keeps its
/// name; then each other key gets its own spelling, if free; the rest get `_1`, `_2` and so on.
pub fn distinct(keys: &[&str], reserved: &[&str], spell: impl Fn(&str) -> String) -> Vec<String> {
    let mut names: Vec<String> = keys.iter().map(|key| spell(key)).collect();
    let mut taken: HashSet<String> = reserved.iter().map(|&name| name.to_owned()).collect();
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by_key(|&index| names[index] != keys[index]);
    order.retain(|&index| !taken.insert(names[index].clone()));
    order.sort_unstable();
    // Thousands of names in another script may all have one spelling, so each counts on from its
    // last.
    let mut numbers = HashMap::<String, RangeFrom<u64>>::default();
    for index in order {
        let name = &names[index];
        let mut candidates = numbers
            .entry(name.clone())
            .or_insert(1..)
            .map(|number| format!("{name}_{number}"));
        names[index] = candidates
            .find(|candidate| taken.insert(candidate.clone()))
            .unwrap_or_default();
    }
    names
}

/// The first of `name_1`, `name_2`, ... that is free.
pub fn with_suffix(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    (1u64..)
        .map(|number| format!("{name}_{number}"))
        .find(|name| !is_taken(name))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_match_airbytes_connector() {
        for (name, clean) in [
            ("café au \t lait", "cafe_au_lait"),
            ("2nd.try", "_2nd_try"),
            ("ø", "_"),
            ("", "_"),
            ("a__b", "a__b"),
        ] {
            assert_eq!(sanitise(name), clean);
        }
    }

    #[test]
    fn a_valid_name_is_never_taken_from_its_owner() {
        let names = distinct(
            &["a-b", "a_b", "a b", "a_b_1", "id", "x!"],
            &["id"],
            sanitise,
        );
        assert_eq!(names, ["a_b_2", "a_b", "a_b_3", "a_b_1", "id_1", "x_"]);
    }

    #[test]
    fn many_names_with_one_spelling_are_numbered_in_order() {
        let keys: Vec<String> = ('一'..).take(10_000).map(String::from).collect();
        let names = distinct(
            &keys.iter().map(String::as_str).collect::<Vec<_>>(),
            &["__2"],
            sanitise,
        );
        assert_eq!(
            [&names[0], &names[1], &names[2], &names[9_999]],
            ["_", "__1", "__3", "__10000"]
        );
    }
}
