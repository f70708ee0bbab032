//! The date parser reads RFC 3339 and its other spellings, and never disagrees with `jiff` on a
//! text that both read.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use regex_lite::Regex;

use crate::value::temporal::{MICROS_PER_DAY, Moment, TimeOfDay};

/// This leaves out what is refused on purpose: leap seconds, and offsets that no place has.
static RFC_3339: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"\d{4}-\d\d-\d\d";
    let clock = r"([01]\d|2[0-3]):\d\d:[0-5]\d(\.\d{1,9})?";
    let offset = r"(Z|[+-](0\d|1[0-7]):[0-5]\d)";
    Regex::new(&format!("(?i)^{date}[T ]{clock}{offset}$")).unwrap()
});

pub fn check(input: &[u8]) {
    let text = str::from_utf8(input).unwrap_or_default();
    let moment = Moment::parse(input).ok();
    let instant = moment.as_ref().and_then(|moment| moment.utc_micros().ok());
    let expected = text.parse::<Timestamp>().ok().map(micros);
    // There is no year 0 here, and `jiff` stops just short of the end of 9999.
    if RFC_3339.is_match(text) && !text.starts_with("0000") && !text.starts_with("9999-12-3") {
        assert_eq!(instant, expected);
        if let Ok(timestamp) = text.parse() {
            assert_other_spellings_are_read(timestamp);
        }
    }
    assert_agree(instant, expected);
    assert_agree(
        moment
            .as_ref()
            .and_then(|moment| moment.local_micros().ok()),
        text.parse().ok().and_then(local_micros),
    );
    assert_agree(
        moment.map(|moment| moment.days),
        text.parse().ok().and_then(days),
    );
    if let Ok(time) = TimeOfDay::parse(input) {
        let mut readings = time.utc_micros().into_iter().chain([time.local_micros()]);
        assert!(readings.all(|micros| (0..MICROS_PER_DAY).contains(&micros)));
        assert_agree(
            Some(time.local_micros()),
            text.parse().ok().map(micros_of_day),
        );
    }
}

/// Has `jiff` write the instant in forms other than RFC 3339, each of which the parser must read.
fn assert_other_spellings_are_read(instant: Timestamp) {
    // The sign in this zone's name is reversed: it is two hours east of UTC.
    let local = TimeZone::get("Etc/GMT-2").unwrap().to_datetime(instant);
    if local.year() < 1 {
        return;
    }
    for pattern in [
        "%Y%m%dT%H%M%S,%6f+0200",
        "%Y/%-m/%-d %-H:%M:%S.%6f GMT+2",
        "%Y.%m.%d %H:%M:%S.%6f Etc/GMT-2",
        "%Y-%b-%-d %-I:%M:%S.%6f %p +02",
        "%Y %B %d %H:%M:%S.%6f+02:00[Etc/GMT-2] AD",
    ] {
        let text = local.strftime(pattern).to_string();
        let read = Moment::parse(text.as_bytes()).and_then(|moment| moment.utc_micros());
        assert_eq!(read, Ok(micros(instant)), "{text}");
    }
    for pattern in ["%H:%M:%S.%6f", "%-I:%M:%S,%6f %p"] {
        let text = local.strftime(pattern).to_string();
        let read = TimeOfDay::parse(text.as_bytes()).map(|time| time.local_micros());
        assert_eq!(read, Ok(micros_of_day(local.time())), "{text}");
    }
}

fn assert_agree(ours: Option<i64>, theirs: Option<i64>) {
    if ours.is_some() && theirs.is_some() {
        assert_eq!(ours, theirs);
    }
}

pub(super) fn micros(instant: Timestamp) -> i64 {
    instant.as_nanosecond().div_euclid(1000) as i64
}

pub(super) fn local_micros(clock: DateTime) -> Option<i64> {
    TimeZone::UTC.to_timestamp(clock).ok().map(micros)
}

pub(super) fn days(date: Date) -> Option<i64> {
    Some(local_micros(date.into())? / MICROS_PER_DAY)
}

pub(super) fn micros_of_day(time: Time) -> i64 {
    time.duration_since(Time::midnight()).as_micros() as i64
}
