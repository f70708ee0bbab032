//! Finds keys that repeat within an object. DuckDB and pyarrow refuse a JSON file that has one.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use indexmap::IndexMap;

use super::tape::{Json, Kind};
use super::text;

/// A Bloom filter of one record's keys, reused from record to record.
#[derive(Default)]
pub struct RepeatFilter(Vec<u64>);

impl RepeatFilter {
    /// Never misses a repeat, and seldom suspects a record that has none.
    pub fn suspects(&mut self, record: Json) -> bool {
        const MAX_WORDS: usize = 1 << 16;
        let count = record.tokens[0].span as usize;
        let words = count.next_power_of_two().min(MAX_WORDS);
        self.0.clear();
        self.0.resize(words, 0);
        let objects = record.tokens[..count]
            .iter()
            .zip(0..)
            .filter(|(token, _)| token.kind == Kind::Object);
        for (_, offset) in objects {
            for (key, _) in record.descendant(offset).members() {
                let mut hasher = FixedState::with_seed(offset.into()).build_hasher();
                hasher.write(&key.name());
                let hash = hasher.finish();
                let bits = [40, 46, 52, 58]
                    .iter()
                    .fold(0, |bits, shift| bits | 1 << (hash >> shift & 63));
                let word = &mut self.0[hash as usize & (words - 1)];
                if *word & bits == bits {
                    return true;
                }
                *word |= bits;
            }
        }
        false
    }
}

/// Appends `value` as compact JSON in which a repeated key has its first place and its last value.
pub fn push_without_repeats(value: Json, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::Array => {
            out.push(b'[');
            for item in value.children() {
                push_without_repeats(item, out);
                out.push(b',');
            }
            text::close(b']', out);
        }
        Kind::Object => {
            let members: IndexMap<_, _> = value
                .members()
                .map(|(key, member)| (key.name(), (key, member)))
                .collect();
            out.push(b'{');
            for (key, member) in members.into_values() {
                text::push_compact(key, out);
                out.push(b':');
                push_without_repeats(member, out);
                out.push(b',');
            }
            text::close(b'}', out);
        }
        _ => text::push_compact(value, out),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{MAX_DEPTH, Scanner};

    fn is_suspected(text: &str) -> bool {
        RepeatFilter::default().suspects(Scanner::default().scan(text, MAX_DEPTH).unwrap().root)
    }

    #[test]
    fn a_repeat_at_any_level_keeps_its_first_place_and_its_last_value() {
        for (given, kept) in [
            (r#"{"a":1,"b":2,"a":3}"#, r#"{"a":3,"b":2}"#),
            (r#"{"a":1,"\u0061":{}}"#, r#"{"a":{}}"#),
            (
                r#"{"l":[[],{"x":1.50,"y":{"x":0},"x":NaN}]}"#,
                r#"{"l":[[],{"x":null,"y":{"x":0}}]}"#,
            ),
        ] {
            let mut out = Vec::new();
            push_without_repeats(
                Scanner::default().scan(given, MAX_DEPTH).unwrap().root,
                &mut out,
            );
            assert!(is_suspected(given), "{given}");
            assert_eq!(String::from_utf8(out).unwrap(), kept);
        }
    }

    #[test]
    fn few_records_without_a_repeat_are_suspected() {
        let record = |seed: u32| {
            let members: Vec<String> = (0..10)
                .map(|key| format!(r#""field_{seed}_{key}":{{"id":1,"name":2}}"#))
                .collect();
            format!("{{{}}}", members.join(","))
        };
        assert!(
            (0..1000)
                .filter(|&seed| is_suspected(&record(seed)))
                .count()
                < 10
        );
    }
}
