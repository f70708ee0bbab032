//! Reads every logical type of time as one of three, with Debezium's infinities made finite.

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::logical::{Logical, TimeUnit};
use super::value::Value;
use crate::value::temporal::{Moment, TimeOfDay};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;
/// 0001-01-01 and 9999-12-31.
const FIRST_DAY: i64 = -719_162;
const LAST_DAY: i64 = 2_932_896;
/// From these on, Debezium means an infinity.
pub const INFINITE_COUNT: u64 = 9_223_372_036_825_200_000;
pub const INFINITE_DAYS: u64 = 2_146_033_979;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Time {
    /// Days since 1970.
    Date(i64),
    /// Nanoseconds since midnight. MySQL's may lie outside a day.
    OfDay(i128),
    /// Nanoseconds since 1970.
    Stamp { nanos: i128, is_local: bool },
}

impl Time {
    /// Also tells whether the value was an infinity or 24:00. `None` if it is no such time.
    #[inline]
    pub fn read(logical: Logical, value: &Value) -> Option<(Self, bool)> {
        Some(match (logical, value) {
            (Logical::Date, &Value::Int(days)) if days.unsigned_abs() < INFINITE_DAYS => {
                (Self::Date(days), false)
            }
            (Logical::Date, &Value::Int(days)) => Self::infinite_date(days > 0),
            (Logical::Time(unit), &Value::Int(count)) => {
                Self::of_day(i128::from(count) * unit.nanos(), unit)
            }
            (Logical::Timestamp { unit, is_local }, &Value::Int(count)) => {
                if count.unsigned_abs() >= INFINITE_COUNT {
                    return Some(Self::infinite_stamp(count > 0, unit, is_local));
                }
                let nanos = i128::from(count) * unit.nanos();
                (Self::Stamp { nanos, is_local }, false)
            }
            (_, Value::Text(text)) => return Self::parse(logical, text),
            _ => return None,
        })
    }

    fn parse(logical: Logical, text: &str) -> Option<(Self, bool)> {
        let is_infinite = text
            .trim_start_matches(['+', '-'])
            .eq_ignore_ascii_case("infinity");
        let is_positive = !text.starts_with('-');
        Some(match logical {
            Logical::IsoDate if is_infinite => Self::infinite_date(is_positive),
            Logical::IsoDate => {
                let moment = Moment::parse(text.trim_end_matches('Z').as_bytes()).ok()?;
                (Self::Date(moment.days), false)
            }
            Logical::IsoTime if text.starts_with("24:00") => {
                Self::of_day(NANOS_PER_DAY, TimeUnit::Micros)
            }
            Logical::IsoTime => {
                let micros = TimeOfDay::parse(text.as_bytes()).ok()?.utc_micros().ok()?;
                (
                    Self::OfDay(i128::from(micros) * 1000 + odd_nanos(text)),
                    false,
                )
            }
            Logical::IsoTimestamp { is_local } if is_infinite => {
                Self::infinite_stamp(is_positive, TimeUnit::Micros, is_local)
            }
            Logical::IsoTimestamp { is_local } => {
                let micros = Moment::parse(text.as_bytes()).ok()?.utc_micros().ok()?;
                let nanos = i128::from(micros) * 1000 + odd_nanos(text);
                (Self::Stamp { nanos, is_local }, false)
            }
            _ => return None,
        })
    }

    fn of_day(nanos: i128, unit: TimeUnit) -> (Self, bool) {
        if nanos == NANOS_PER_DAY {
            (Self::OfDay(nanos - last_step(unit)), true)
        } else {
            (Self::OfDay(nanos), false)
        }
    }

    fn infinite_date(is_positive: bool) -> (Self, bool) {
        (
            Self::Date(if is_positive { LAST_DAY } else { FIRST_DAY }),
            true,
        )
    }

    fn infinite_stamp(is_positive: bool, unit: TimeUnit, is_local: bool) -> (Self, bool) {
        let nanos = if is_positive {
            i128::from(LAST_DAY + 1) * NANOS_PER_DAY - last_step(unit)
        } else {
            i128::from(FIRST_DAY) * NANOS_PER_DAY
        };
        (Self::Stamp { nanos, is_local }, true)
    }

    /// Whether it lies in the years 1 to 9999, or in a day.
    pub fn is_in_range(self) -> bool {
        let days = i128::from(FIRST_DAY)..=LAST_DAY.into();
        match self {
            Self::Date(day) => days.contains(&day.into()),
            Self::OfDay(nanos) => (0..NANOS_PER_DAY).contains(&nanos),
            Self::Stamp { nanos, .. } => days.contains(&nanos.div_euclid(NANOS_PER_DAY)),
        }
    }

    /// ISO 8601, or `None` past the year 9999 or outside a day.
    pub fn to_text(self) -> Option<String> {
        let since_1970 = |nanos: i128| {
            let seconds = nanos.div_euclid(1_000_000_000).try_into().ok()?;
            let passed = SignedDuration::new(seconds, nanos.rem_euclid(1_000_000_000) as i32);
            DateTime::constant(1970, 1, 1, 0, 0, 0, 0)
                .checked_add(passed)
                .ok()
        };
        Some(match self {
            Self::Date(days) => since_1970(i128::from(days) * NANOS_PER_DAY)?
                .date()
                .to_string(),
            Self::OfDay(nanos @ 0..NANOS_PER_DAY) => since_1970(nanos)?.time().to_string(),
            Self::OfDay(_) => return None,
            Self::Stamp { nanos, is_local } => {
                format!("{}{}", since_1970(nanos)?, if is_local { "" } else { "Z" })
            }
        })
    }
}

/// No file holds less than a microsecond.
fn last_step(unit: TimeUnit) -> i128 {
    unit.nanos().max(1000)
}

/// The seventh to ninth digits of the fraction of a second.
fn odd_nanos(text: &str) -> i128 {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let digits = fraction.bytes().take_while(u8::is_ascii_digit).skip(6);
    let weighed = digits.zip([100, 10, 1]);
    weighed
        .map(|(digit, weight)| i128::from(digit - b'0') * weight)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(logical: Logical, value: Value) -> (String, bool) {
        let (time, is_clamped) = Time::read(logical, &value).unwrap();
        (time.to_text().unwrap(), is_clamped)
    }

    #[test]
    fn infinities_and_the_end_of_a_day_are_clamped() {
        let zoned = Logical::IsoTimestamp { is_local: false };
        for (logical, value, text) in [
            (Logical::Date, Value::Int(2_146_033_979), "9999-12-31"),
            (Logical::Date, Value::Int(-2_147_472_691), "0001-01-01"),
            (
                Logical::TIMESTAMP,
                Value::Int(9_223_372_036_825_200_000),
                "9999-12-31T23:59:59.999Z",
            ),
            (
                Logical::local(TimeUnit::Nanos),
                Value::Int(i64::MIN),
                "0001-01-01T00:00:00",
            ),
            (
                zoned,
                Value::Text("infinity".into()),
                "9999-12-31T23:59:59.999999Z",
            ),
            (
                Logical::Time(TimeUnit::Micros),
                Value::Int(86_400_000_000),
                "23:59:59.999999",
            ),
            (
                Logical::IsoTime,
                Value::Text("24:00:00Z".into()),
                "23:59:59.999999",
            ),
        ] {
            assert_eq!(shown(logical, value), (text.to_owned(), true));
        }
    }

    #[test]
    fn other_times_keep_every_digit() {
        let zoned = Logical::IsoTimestamp { is_local: false };
        for (logical, value, text) in [
            (
                zoned,
                Value::Text("2024-03-05T10:20:30.123456789+02:00".into()),
                "2024-03-05T08:20:30.123456789Z",
            ),
            (
                Logical::IsoDate,
                Value::Text("2024-03-05Z".into()),
                "2024-03-05",
            ),
            (
                Logical::local(TimeUnit::Micros),
                Value::Int(-1),
                "1969-12-31T23:59:59.999999",
            ),
            (Logical::Date, Value::Int(FIRST_DAY - 1), "0000-12-31"),
        ] {
            assert_eq!(shown(logical, value), (text.to_owned(), false));
        }
    }
}
