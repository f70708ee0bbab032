//! The scanner accepts what `serde_json` accepts, and reads the same value. What the compact checker
//! takes is valid, compact and free of repeated keys.

use serde_json::Value;

use crate::json::{CompactChecker, Scanner, push_without_repeats, text};

/// The deepest nesting that `serde_json` accepts.
const DEPTH: usize = 127;

pub fn check(input: &[u8]) {
    let line = String::from_utf8_lossy(input);
    check_compact(&line);
    let (standard, has_non_finite) = as_standard_json(&line);
    let mut scanner = Scanner::default();
    let (scanned, expected) = match (
        scanner.scan(&line, DEPTH),
        serde_json::from_str::<Value>(&standard),
    ) {
        (Ok(scanned), Ok(expected)) => (scanned, expected),
        (Err(error), Err(_)) => return assert!(error.offset <= line.len()),
        // `1e999` is valid JSON, which `serde_json` cannot hold.
        (Ok(_), Err(error)) if error.to_string().starts_with("number out of range") => return,
        (ours, theirs) => panic!(
            "the scanner gives {:?}, and serde_json {theirs:?}",
            ours.err()
        ),
    };
    assert_eq!(scanned.has_non_finite, has_non_finite);
    assert_eq!(scanned.root.to_tree(DEPTH), expected);
    let mut compact = Vec::new();
    text::push_compact(scanned.root, &mut compact);
    assert_eq!(serde_json::from_slice::<Value>(&compact).unwrap(), expected);
    let compact = String::from_utf8(compact).unwrap();
    let mut between_strings = segments(&compact).filter(|segment| !segment.starts_with('"'));
    assert!(
        !between_strings.any(|segment| segment.contains([' ', '\t', '\r', '\n'])),
        "{compact} holds spaces"
    );
}

/// Returns whether it is taken. A second reading expects the keys of the first, and must agree.
pub(super) fn check_compact(line: &str) -> bool {
    let (mut checker, padded) = (CompactChecker::default(), format!("{line}{:32}", ""));
    let mut read = || checker.read(padded.as_bytes(), &[], |_, _| Some(()));
    let rest = read();
    assert_eq!(read(), rest);
    let Some(rest) = rest else {
        return false;
    };
    let (object, mut rewritten) = (&padded[..padded.len() - rest.len()], Vec::new());
    let mut scanner = Scanner::default();
    let scanned = scanner.scan(object, DEPTH).unwrap();
    push_without_repeats(scanned.root, &mut rewritten);
    assert_eq!(str::from_utf8(&rewritten), Ok(object));
    true
}

/// Makes the scanner's two repairs by other means, and tells whether there was a `NaN` or an
/// `Infinity`.
fn as_standard_json(line: &str) -> (String, bool) {
    let (mut standard, mut has_non_finite) = (String::new(), false);
    for segment in segments(line) {
        if segment.starts_with('"') {
            push_without_lone_surrogates(segment, &mut standard);
        } else {
            let finite = segment
                .replace("-Infinity", " null")
                .replace("Infinity", " null")
                .replace("NaN", " null");
            has_non_finite |= finite != segment;
            standard.push_str(&finite);
        }
    }
    (standard, has_non_finite)
}

/// Splits JSON text into its quoted strings and the text between them.
fn segments(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = if rest.as_bytes().first()? == &b'"' {
            let mut is_escaped = true;
            let is_closing = |byte| {
                let is_plain = !is_escaped;
                is_escaped = is_plain && byte == b'\\';
                is_plain && byte == b'"'
            };
            rest.bytes().position(is_closing).map(|quote| quote + 1)
        } else {
            rest.find('"')
        };
        let segment;
        (segment, rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(segment)
    })
}

fn push_without_lone_surrogates(mut rest: &str, out: &mut String) {
    let unit = |text: &str, at: usize| {
        u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok()
    };
    while let Some(first) = rest.chars().next() {
        let (length, replacement) = match (unit(rest, 0), unit(rest, 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => (12, None),
            (Some(0xD800..0xE000), _) => (6, Some("\u{FFFD}")),
            _ if rest.starts_with(r"\\") => (2, None),
            _ => (first.len_utf8(), None),
        };
        out.push_str(replacement.unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
}
