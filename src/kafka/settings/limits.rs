//! Fits the values that Java's consumer takes into librdkafka's narrower limits. They only tune
//! the client, so the nearest value that is allowed changes no record.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

const INT: u64 = i32::MAX as u64;
const FIVE_MINUTES: u64 = 300_000;
const HOUR: u64 = 3_600_000;
const IDLE: &str = "connections.max.idle.ms";
const FIRST_BACKOFF: &str = "reconnect.backoff.ms";
const LONGEST_BACKOFF: &str = "reconnect.backoff.max.ms";

/// In librdkafka's names.
const RANGES: [(&str, RangeInclusive<u64>); 15] = [
    (IDLE, 0..=INT),
    // The fetcher gives message.max.bytes this value too, and that starts at 1000.
    ("fetch.max.bytes", 1000..=INT - 512),
    ("fetch.message.max.bytes", 1..=1_000_000_000),
    ("fetch.min.bytes", 1..=100_000_000),
    ("fetch.wait.max.ms", 0..=FIVE_MINUTES),
    ("heartbeat.interval.ms", 1..=HOUR),
    ("max.poll.interval.ms", 1..=24 * HOUR),
    ("metadata.recovery.rebootstrap.trigger.ms", 0..=INT),
    (FIRST_BACKOFF, 0..=HOUR),
    (LONGEST_BACKOFF, 0..=HOUR),
    ("retry.backoff.max.ms", 1..=FIVE_MINUTES),
    ("retry.backoff.ms", 1..=FIVE_MINUTES),
    ("session.timeout.ms", 1..=HOUR),
    ("socket.connection.setup.timeout.ms", 1000..=INT),
    ("socket.timeout.ms", 10..=FIVE_MINUTES),
];

pub fn clamp(key: &str, number: u64) -> u64 {
    match RANGES.iter().find(|(name, _)| *name == key) {
        Some((_, range)) => number.clamp(*range.start(), *range.end()),
        None => number,
    }
}

/// Any value but a number that is out of range stays as it is, for librdkafka to judge.
pub fn fitted(key: &str, value: String) -> String {
    match value.parse() {
        Ok(number) if clamp(key, number) != number => clamp(key, number).to_string(),
        // Java keeps idle connections open with -1, and librdkafka with 0.
        Err(_) if key == IDLE && value == "-1" => "0".to_owned(),
        _ => value,
    }
}

/// Gives the first wait for a connection its default, and keeps it within the longest. librdkafka
/// refuses one that is longer, even if either is its own default.
pub fn settle_backoffs(properties: &mut BTreeMap<String, String>) {
    /// It is Java's default. Half of it passes between the first two connections.
    const DEFAULT_FIRST: u64 = 50;
    const DEFAULT_LONGEST: u64 = 10_000;
    let given = |key| properties.get(key).and_then(|text| text.parse().ok());
    let first = given(FIRST_BACKOFF).unwrap_or(DEFAULT_FIRST);
    let (key, millis) = match given(LONGEST_BACKOFF) {
        Some(longest) if first > longest => (FIRST_BACKOFF, longest),
        None if first > DEFAULT_LONGEST => (LONGEST_BACKOFF, first),
        _ if !properties.contains_key(FIRST_BACKOFF) => (FIRST_BACKOFF, first),
        _ => return,
    };
    properties.insert(key.to_owned(), millis.to_string());
}
