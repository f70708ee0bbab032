//! Time zones as values name them.

use jiff::tz::{AmbiguousOffset, TimeZone};

/// Abbreviations with several common meanings.
const AMBIGUOUS: [&str; 7] = ["ADT", "AST", "BST", "GST", "IST", "NST", "SST"];
/// An abbreviation, a region that uses it, and its offset in minutes.
const ABBREVIATIONS: [(&str, &str, i32); 37] = [
    ("EST", "America/New_York", -300),
    ("EDT", "America/New_York", -240),
    ("CST", "America/Chicago", -360),
    ("CDT", "America/Chicago", -300),
    ("MST", "America/Phoenix", -420),
    ("MDT", "America/Denver", -360),
    ("PST", "America/Los_Angeles", -480),
    ("PDT", "America/Los_Angeles", -420),
    ("AKST", "America/Anchorage", -540),
    ("AKDT", "America/Anchorage", -480),
    ("HST", "Pacific/Honolulu", -600),
    ("WET", "Europe/Lisbon", 0),
    ("WEST", "Europe/Lisbon", 60),
    ("CET", "Europe/Paris", 60),
    ("CEST", "Europe/Paris", 120),
    ("EET", "Europe/Athens", 120),
    ("EEST", "Europe/Athens", 180),
    ("MSK", "Europe/Moscow", 180),
    ("SAST", "Africa/Johannesburg", 120),
    ("WAT", "Africa/Lagos", 60),
    ("CAT", "Africa/Maputo", 120),
    ("EAT", "Africa/Nairobi", 180),
    ("PKT", "Asia/Karachi", 300),
    ("WIB", "Asia/Jakarta", 420),
    ("WITA", "Asia/Makassar", 480),
    ("WIT", "Asia/Jayapura", 540),
    ("HKT", "Asia/Hong_Kong", 480),
    ("SGT", "Asia/Singapore", 480),
    ("JST", "Asia/Tokyo", 540),
    ("KST", "Asia/Seoul", 540),
    ("AWST", "Australia/Perth", 480),
    ("ACST", "Australia/Darwin", 570),
    ("ACDT", "Australia/Adelaide", 630),
    ("AEST", "Australia/Brisbane", 600),
    ("AEDT", "Australia/Sydney", 660),
    ("NZST", "Pacific/Auckland", 720),
    ("NZDT", "Pacific/Auckland", 780),
];

#[derive(Debug)]
pub enum Zone {
    /// Seconds east of UTC.
    Offset(i32),
    Region(TimeZone),
    /// An abbreviation is valid only while its region has this offset, since `PST` in July may mean
    /// either hour.
    Abbreviation(TimeZone, i32),
    Ambiguous,
}

impl Zone {
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        let name = str::from_utf8(name).ok()?;
        match ABBREVIATIONS.iter().find(|(letters, ..)| *letters == name) {
            Some((_, region, minutes)) => Some(Zone::Abbreviation(
                TimeZone::get(region).ok()?,
                minutes * 60,
            )),
            None if name.contains('/') => TimeZone::get(name)
                .ok()
                .filter(|zone| !zone.is_unknown())
                .map(Zone::Region),
            None => AMBIGUOUS.contains(&name).then_some(Zone::Ambiguous),
        }
    }

    /// Seconds east of UTC when clocks there show `local_micros`.
    pub(super) fn offset_at(&self, local_micros: i64) -> Option<i32> {
        let candidates = |region: &TimeZone| {
            Some(
                match region.to_ambiguous_timestamp(civil(local_micros)?).offset() {
                    AmbiguousOffset::Unambiguous { offset } => [offset.seconds(); 2],
                    AmbiguousOffset::Gap { before, after }
                    | AmbiguousOffset::Fold { before, after } => {
                        [before.seconds(), after.seconds()]
                    }
                },
            )
        };
        match self {
            Zone::Offset(seconds) => Some(*seconds),
            Zone::Region(region) => Some(candidates(region)?[0]),
            Zone::Abbreviation(region, seconds) => {
                candidates(region)?.contains(seconds).then_some(*seconds)
            }
            Zone::Ambiguous => None,
        }
    }
}

/// The date and clock that `micros` since 1970 make on a clock with no zone.
pub fn civil(micros: i64) -> Option<jiff::civil::DateTime> {
    Some(TimeZone::UTC.to_datetime(jiff::Timestamp::from_microsecond(micros).ok()?))
}
