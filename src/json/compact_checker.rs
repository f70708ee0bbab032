//! Checks, with no tape, that an object is compact JSON in which no key repeats.
//!
//! It learns which key follows which, so most keys take one comparison. `None` means that the scanner
//! must decide: the object may still be valid.

use foldhash::HashMap;

use super::reader;
use crate::compare::QuotedKey;

/// Data with ids for keys would fill it without end.
const MOST_MEMORY: usize = 1 << 20;
/// Learning is slow, so a full checker starts afresh only when it has lacked room this often.
const MOST_OVERFLOWS: usize = 4096;
const MOST_LEVELS: usize = 64;
/// The place that stands for the outermost object. No key of a text is taken for it.
const ROOT: usize = 0;

/// Keeps the keys that it has seen, as a tree. An array's items share the key of their array.
#[derive(Default)]
pub struct CompactChecker {
    keys: Vec<Key>,
    memory: usize,
    overflows: usize,
    /// How many objects have been started, which gives each a number.
    objects: u64,
}

#[derive(Default)]
struct Key {
    quoted: QuotedKey,
    /// The object that last had it.
    object: u64,
    /// The key that last came after it, and the one that last came first inside it.
    next: usize,
    first: usize,
    inner: HashMap<Box<[u8]>, usize>,
}

impl CompactChecker {
    /// Returns the text after the object. It gives up on one that has any of `refused` as a key of
    /// its own. Only a new key is compared with that list, so it must be the same in every call.
    ///
    /// `on_member` is called for each top-level member, with the text from its key onward and the
    /// text after its value. Returning `None` stops the check.
    pub fn read<'a>(
        &mut self,
        text: &'a [u8],
        refused: &[&str],
        on_member: impl FnMut(&'a [u8], &'a [u8]) -> Option<()>,
    ) -> Option<&'a [u8]> {
        if self.keys.is_empty() || self.overflows == MOST_OVERFLOWS {
            *self = Self::default();
            self.keys.push(Key::default());
        }
        let mut pass = Pass {
            checker: self,
            refused,
        };
        pass.object(ROOT, 0, text, on_member)
    }
}

struct Pass<'a> {
    checker: &'a mut CompactChecker,
    refused: &'a [&'a str],
}

impl Pass<'_> {
    /// Like the other readers here, it returns the text after the value.
    fn object<'a>(
        &mut self,
        parent: usize,
        level: usize,
        text: &'a [u8],
        mut on_member: impl FnMut(&'a [u8], &'a [u8]) -> Option<()>,
    ) -> Option<&'a [u8]> {
        let mut text = text.strip_prefix(b"{").filter(|_| level < MOST_LEVELS)?;
        if let [b'}', rest @ ..] = text {
            return Some(rest);
        }
        self.checker.objects += 1;
        let object = self.checker.objects;
        let (mut previous, mut expected) = (None, self.checker.keys[parent].first);
        loop {
            let (place, rest) = match self.checker.keys[expected].quoted.after(text) {
                Some(rest) => (expected, rest),
                None => self.other_key(parent, previous, text)?,
            };
            let key = &mut self.checker.keys[place];
            let is_repeated = std::mem::replace(&mut key.object, object) == object;
            if is_repeated {
                return None;
            }
            (previous, expected) = (Some(place), key.next);
            let rest = self.value(place, level, rest.strip_prefix(b":")?)?;
            on_member(text, rest)?;
            match rest {
                [b',', rest @ ..] => text = rest,
                rest => return rest.strip_prefix(b"}"),
            }
        }
    }

    /// Reads a key that was not the expected one, and expects it there from now on.
    #[inline(never)]
    fn other_key<'a>(
        &mut self,
        parent: usize,
        previous: Option<usize>,
        text: &'a [u8],
    ) -> Option<(usize, &'a [u8])> {
        let (name, rest) = reader::plain_string(text)?;
        let place = match self.checker.keys[parent].inner.get(name) {
            Some(&place) => place,
            None => self.learn(parent, name)?,
        };
        match previous {
            Some(previous) => self.checker.keys[previous].next = place,
            None => self.checker.keys[parent].first = place,
        }
        Some((place, rest))
    }

    #[cold]
    fn learn(&mut self, parent: usize, name: &[u8]) -> Option<usize> {
        if parent == ROOT && self.refused.iter().any(|own| own.as_bytes() == name) {
            return None;
        }
        // Twice its size covers spare room, and its entry in the parent's map.
        let memory = self.checker.memory + 2 * size_of::<Key>() + name.len();
        if memory > MOST_MEMORY {
            self.checker.overflows += 1;
            return None;
        }
        self.checker.memory = memory;
        let keys = &mut self.checker.keys;
        let place = keys.len();
        keys[parent].inner.insert(name.into(), place);
        keys.push(Key {
            quoted: QuotedKey::new(name),
            ..Key::default()
        });
        Some(place)
    }

    #[inline(always)]
    fn value<'a>(&mut self, place: usize, level: usize, text: &'a [u8]) -> Option<&'a [u8]> {
        match text.first()? {
            b'"' => reader::after_compact_string(text),
            b'{' => self.object(place, level + 1, text, |_, _| Some(())),
            b'[' => self.array(place, level + 1, text),
            b'n' => text.strip_prefix(b"null"),
            b't' | b'f' => Some(reader::boolean(text)?.1),
            _ => reader::after_number(text),
        }
    }

    #[inline(never)]
    fn array<'a>(&mut self, place: usize, level: usize, text: &'a [u8]) -> Option<&'a [u8]> {
        let mut text = text.strip_prefix(b"[").filter(|_| level < MOST_LEVELS)?;
        if let [b']', rest @ ..] = text {
            return Some(rest);
        }
        loop {
            match self.value(place, level, text)? {
                [b',', rest @ ..] => text = rest,
                rest => return rest.strip_prefix(b"]"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The room after the object lets its keys be compared in one step.
    fn takes(checker: &mut CompactChecker, object: &str) -> bool {
        let text = format!("{object}{:32}", "");
        let rest = checker.read(text.as_bytes(), &["own"], |_, _| Some(()));
        rest.is_some_and(|rest| rest.len() == 32)
    }

    #[test]
    fn keys_are_taken_whether_they_are_new_expected_or_in_another_order() {
        let (checker, long) = (&mut CompactChecker::default(), "k".repeat(40));
        let first = format!(r#"{{"a":1,"{long}":[{{"a":"\"\n","b":-0.5e+3}},[{{}}]],"":true}}"#);
        assert!(takes(checker, &first) && takes(checker, &first));
        let other = format!(r#"{{"":null,"{long}":{{"b":[],"a":false}}}}"#);
        assert!(takes(checker, &other) && takes(checker, "{}") && takes(checker, &first));
    }

    #[test]
    fn what_the_scanner_would_change_or_refuse_is_given_up() {
        let checker = &mut CompactChecker::default();
        assert!(takes(checker, r#"{"a":{"a":1,"own":2},"b":1}"#));
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        let values = r#"01|1.|-|.5|1e|+1|NaN|-Infinity|tru|nul|"\/"|"\u00e9"|"\x"| 1|1 |[1,]|[1}|"#;
        for value in values
            .split('|')
            .chain([&*deep, "\"\t\"", r#"{"a":1,"a":2}"#])
        {
            let object = format!(r#"{{"a":{value}}}"#);
            assert!(!takes(checker, &object), "{value}");
        }
        for object in [
            r#"{"a":{"a":1},"b":1,"a":2}"#,
            r#"{"a":1,"\u0061":2}"#,
            r#"{"a":1,"own":2}"#,
            r#"{"a":1,}"#,
            "[]",
        ] {
            assert!(!takes(checker, object), "{object}");
        }
    }

    #[test]
    fn a_full_checker_keeps_its_keys_for_a_while_and_then_learns_again() {
        let checker = &mut CompactChecker::default();
        let mut takes_id = |id: usize| takes(checker, &format!(r#"{{"by_id":{{"{id}":1}}}}"#));
        let room = (0..).take_while(|&id| takes_id(id)).count();
        assert!((2000..MOST_MEMORY / size_of::<Key>()).contains(&room));
        assert!(takes_id(0));
        assert_eq!((1..).find(|_| takes_id(room)), Some(MOST_OVERFLOWS));
    }
}
