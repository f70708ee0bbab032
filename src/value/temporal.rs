//! Reads dates and times in every spelling that needs no guess.
//!
//! The year comes first and has at least four digits, so `03/05/2024` and `99-12-31` are refused.

use super::change::CoercionError;
use super::zone::Zone;
pub use super::zone::civil;

const MICROS_PER_SECOND: i64 = 1_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
pub const MICROS_PER_DAY: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// A date as it was written, with its clock and zone if it had them.
#[derive(Debug)]
pub struct Moment {
    /// Days since 1970-01-01.
    pub days: i64,
    /// Microseconds since midnight.
    pub clock: Option<i64>,
    pub zone: Option<Zone>,
}

/// A time of day as it was written.
#[derive(Debug)]
pub struct TimeOfDay {
    clock: i64,
    pub zone: Option<Zone>,
}

impl Moment {
    #[inline]
    pub fn parse(text: &[u8]) -> Result<Self, CoercionError> {
        Self::parse_rfc_3339(text)
            .or_else(|| Self::parse_any(text))
            .ok_or(CoercionError::Unreadable)
    }

    #[inline]
    fn parse_rfc_3339(text: &[u8]) -> Option<Self> {
        let (days, rest) = fixed_date(text)?;
        if rest.is_empty() {
            return Some(Self {
                days,
                clock: None,
                zone: None,
            });
        }
        let (clock, offset) = fixed_clock(rest)?;
        Some(Self {
            days,
            clock: Some(clock),
            zone: offset.map(Zone::Offset),
        })
    }

    fn parse_any(text: &[u8]) -> Option<Self> {
        let text = text.trim_ascii();
        let before_christ = text.strip_suffix(b" BC");
        let mut rest = Cursor(before_christ.or(text.strip_suffix(b" AD")).unwrap_or(text));
        let (year, month, day) = rest.date()?;
        let year = if before_christ.is_some() {
            1 - year
        } else {
            year
        };
        let days = days_since_epoch(year, month, day)?;
        if rest.0.is_empty() {
            return Some(Self {
                days,
                clock: None,
                zone: None,
            });
        }
        rest.eat(b" ");
        let has_t = rest.eat(b"Tt");
        let TimeOfDay { clock, zone } = rest.time_of_day(has_t)?;
        Some(Self {
            days,
            clock: Some(clock),
            zone,
        })
    }

    /// The written date and clock, read as if they were UTC.
    #[inline]
    pub fn local_micros(&self) -> Result<i64, CoercionError> {
        let micros = self
            .days
            .checked_mul(MICROS_PER_DAY)
            .and_then(|micros| micros.checked_add(self.clock.unwrap_or(0)));
        micros.ok_or(CoercionError::OutOfRange)
    }

    /// Returns the instant. A value with no zone is taken as UTC.
    #[inline]
    pub fn utc_micros(&self) -> Result<i64, CoercionError> {
        let local = self.local_micros()?;
        let offset = match &self.zone {
            None => 0,
            Some(Zone::Offset(seconds)) => *seconds,
            Some(zone) => zone.offset_at(local).ok_or(CoercionError::Unreadable)?,
        };
        local
            .checked_sub(i64::from(offset) * MICROS_PER_SECOND)
            .ok_or(CoercionError::OutOfRange)
    }
}

impl TimeOfDay {
    pub fn parse(text: &[u8]) -> Result<Self, CoercionError> {
        Cursor(text.trim_ascii())
            .time_of_day(false)
            .ok_or(CoercionError::Unreadable)
    }

    pub fn local_micros(&self) -> i64 {
        self.clock % MICROS_PER_DAY
    }

    /// A named zone is refused: without a date, its offset is a guess.
    pub fn utc_micros(&self) -> Result<i64, CoercionError> {
        match self.zone {
            None => Ok(self.local_micros()),
            Some(Zone::Offset(seconds)) => Ok((self.clock
                - i64::from(seconds) * MICROS_PER_SECOND)
                .rem_euclid(MICROS_PER_DAY)),
            Some(_) => Err(CoercionError::Unreadable),
        }
    }
}

/// The days since 1970 of a date like `2024-03-05`.
#[inline]
pub fn usual_days(text: &[u8]) -> Option<i64> {
    fixed_date(text)
        .filter(|(_, rest)| rest.is_empty())
        .map(|(days, _)| days)
}

/// The instant of a timestamp in RFC 3339's form, whose four digits of year cannot overflow.
#[inline]
pub fn usual_micros(text: &[u8]) -> Option<i64> {
    let (days, rest) = fixed_date(text)?;
    let (clock, offset) = fixed_clock(rest)?;
    Some(days * MICROS_PER_DAY + clock - i64::from(offset.unwrap_or(0)) * MICROS_PER_SECOND)
}

/// Nearly every value has RFC 3339's form, so that is tried first, at fixed places.
#[inline(always)]
fn fixed_date(text: &[u8]) -> Option<(i64, &[u8])> {
    let (&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2], rest) = text.split_first_chunk()? else {
        return None;
    };
    let [century, year, month, day] = digit_pairs([y1, y2, y3, y4, m1, m2, d1, d2])?;
    let year = century * 100 + year;
    if year == 0 {
        return None;
    }
    Some((days_since_epoch(year, month, day)?, rest))
}

/// Reads what follows the date: the clock, and the offset if there is one.
#[inline(always)]
fn fixed_clock(text: &[u8]) -> Option<(i64, Option<i32>)> {
    let (&[b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2], rest) = text.split_first_chunk()?
    else {
        return None;
    };
    let [hour, minute, second, _] = digit_pairs([h1, h2, m1, m2, s1, s2, b'0', b'0'])?;
    let mut rest = Cursor(rest);
    let clock = micros_of_day(hour, minute, second, rest.fraction())?;
    let offset = match rest.0 {
        b"" => None,
        b"Z" | b"+00:00" => Some(0),
        offset => Some(Cursor(offset).whole_offset()?),
    };
    Some((clock, offset))
}

/// The unread rest of a text.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// Skips the next byte if it is one of these, and returns whether it was.
    #[inline]
    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.0.first().is_some_and(|byte| any_of.contains(byte));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    /// Skips one of the bytes, or returns `None` if the text does not go on with one.
    #[inline]
    fn require(&mut self, any_of: &[u8]) -> Option<()> {
        let found = self.eat(any_of);
        if found { Some(()) } else { None }
    }

    /// Skips the word, in any case, and returns whether it was there.
    fn eat_word(&mut self, word: &str) -> bool {
        let found = self
            .0
            .get(..word.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    #[inline]
    fn digit_count(&self) -> usize {
        self.0
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    }

    /// Takes as many digits as there are, up to `most`.
    #[inline]
    fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        let (digits, rest) = self.0.split_at(self.digit_count().min(most));
        self.0 = rest;
        (digits.len() >= least).then(|| {
            digits
                .iter()
                .fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
        })
    }

    fn date(&mut self) -> Option<(i64, i64, i64)> {
        const SEPARATORS: &[u8] = b"-/. ";
        let has_sign = self.eat(b"+");
        let date = if !has_sign && self.digit_count() == 8 {
            (self.number(4, 4)?, self.number(2, 2)?, self.number(2, 2)?)
        } else {
            let year = self.number(4, 7)?;
            self.require(SEPARATORS)?;
            let month = self.number(1, 2).or_else(|| self.month_name())?;
            self.require(SEPARATORS)?;
            // With no separator before the clock, `2024-03-510:20` could be cut in two ways.
            if !matches!(self.digit_count(), 1 | 2 | 4) {
                return None;
            }
            (year, month, self.number(1, 2)?)
        };
        (date.0 > 0).then_some(date)
    }

    fn month_name(&mut self) -> Option<i64> {
        let index = MONTHS
            .iter()
            .position(|name| self.eat_word(name) || self.eat_word(&name[..3]))?;
        Some(index as i64 + 1)
    }

    /// `102030` is a clock only after a `T`; alone it could be a count of seconds.
    fn time_of_day(&mut self, allow_compact: bool) -> Option<TimeOfDay> {
        let (mut hour, minute, second) = if allow_compact && self.digit_count() == 6 {
            (
                self.number(2, 2)?,
                self.number(2, 2)?,
                Some(self.number(2, 2)?),
            )
        } else {
            let hour = self.number(1, 2)?;
            self.require(b":")?;
            let minute = self.number(2, 2)?;
            let has_second = self.eat(b":");
            let second = if has_second {
                Some(self.number(2, 2)?)
            } else {
                None
            };
            (hour, minute, second)
        };
        let fraction = if second.is_some() { self.fraction() } else { 0 };
        self.eat(b" ");
        if let Some(half) = self.half_of_day() {
            if !(1..=12).contains(&hour) {
                return None;
            }
            hour = hour % 12 + half;
        }
        let clock = micros_of_day(hour, minute, second.unwrap_or(0), fraction)?;
        Some(TimeOfDay {
            clock,
            zone: if self.0.is_empty() {
                None
            } else {
                Some(self.zone()?)
            },
        })
    }

    fn half_of_day(&mut self) -> Option<i64> {
        // `America/Lima` starts with the same letters.
        if self.0.get(2).is_some_and(|&next| next != b' ') {
            return None;
        }
        let half = if self.eat_word("AM") {
            0
        } else if self.eat_word("PM") {
            12
        } else {
            return None;
        };
        self.eat(b" ");
        Some(half)
    }

    /// Reads a fraction of a second as microseconds. Further digits are dropped.
    #[inline(always)]
    fn fraction(&mut self) -> i64 {
        let [b'.' | b',', digits @ ..] = self.0 else {
            return 0;
        };
        self.0 = digits;
        let (mut micros, mut scales) = (0, [100_000, 10_000, 1000, 100, 10, 1].iter());
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0 {
            let scale = scales.next().unwrap_or(&0);
            micros += i64::from(digit - b'0') * scale;
            self.0 = rest;
        }
        micros
    }

    /// Reads the rest of the text as a zone.
    fn zone(&self) -> Option<Zone> {
        if let Some((offset, region)) = self.0.strip_suffix(b"]").and_then(split_at_bracket) {
            return plain_zone(if offset.is_empty() { region } else { offset });
        }
        plain_zone(self.0)
    }

    /// Seconds east of UTC, if the rest is an offset and nothing more.
    fn whole_offset(mut self) -> Option<i32> {
        let sign = if self.eat(b"-") {
            -1
        } else {
            self.require(b"+")?;
            1
        };
        if !matches!(self.digit_count(), 1 | 2 | 4 | 6) {
            return None;
        }
        let mut seconds = self.number(1, 2)? * 3600;
        for unit in [60, 1] {
            if !self.0.is_empty() {
                self.eat(b":");
                seconds += self.number(2, 2).filter(|&count| count < 60)? * unit;
            }
        }
        (self.0.is_empty() && seconds <= 18 * 3600).then_some(sign * seconds as i32)
    }
}

fn plain_zone(text: &[u8]) -> Option<Zone> {
    offset(text).map(Zone::Offset).or_else(|| Zone::named(text))
}

/// Seconds east of UTC, from `Z`, `+07:00`, `GMT+7` and the like.
pub fn offset(text: &[u8]) -> Option<i32> {
    let mut rest = Cursor(text);
    let has_prefix = ["UTC", "GMT", "UT", "Z"]
        .iter()
        .any(|word| rest.eat_word(word));
    if has_prefix && rest.0.is_empty() {
        return Some(0);
    }
    rest.whole_offset()
}

fn split_at_bracket(text: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'[', text).map(|at| (&text[..at], &text[at + 1..]))
}

/// Checks and reads eight digits at once, as four numbers.
#[inline(always)]
fn digit_pairs(digits: [u8; 8]) -> Option<[i64; 4]> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let values = u64::from_le_bytes(digits) ^ (u64::from(b'0') * EACH);
    // A byte is a digit if it has no high bits, even after adding 6.
    if (values | values.wrapping_add(6 * EACH)) & (0xf0 * EACH) != 0 {
        return None;
    }
    let pairs = values * 10 + (values >> 8);
    Some([0, 16, 32, 48].map(|shift| (pairs >> shift & 0xff) as i64))
}

/// `24:00:00` is the next midnight. A leap second has no value to store.
#[inline]
fn micros_of_day(hour: i64, minute: i64, second: i64, fraction: i64) -> Option<i64> {
    let micros = ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + fraction;
    (minute < 60 && second < 60 && micros <= MICROS_PER_DAY).then_some(micros)
}

/// Counts days in the proleptic Gregorian calendar. `jiff` cannot do it, since its years stop at
/// 9999.
#[inline(always)]
fn days_since_epoch(year: i64, month: i64, day: i64) -> Option<i64> {
    const DAYS_BEFORE_MONTH: [i64; 13] =
        [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    const DAYS_BEFORE_1970: i64 = 719_162;
    let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let before = |month: i64| {
        Some(
            DAYS_BEFORE_MONTH.get(usize::try_from(month - 1).ok()?)? + i64::from(leap && month > 2),
        )
    };
    let day_of_year = before(month)? + day - 1;
    if day < 1 || day_of_year >= before(month + 1)? {
        return None;
    }
    let past = year - 1;
    Some(
        past * 365 + past.div_euclid(4) - past.div_euclid(100) + past.div_euclid(400) + day_of_year
            - DAYS_BEFORE_1970,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instant(text: &str) -> Result<i64, CoercionError> {
        Moment::parse(text.as_bytes())?.utc_micros()
    }

    #[test]
    fn spellings_of_one_instant() {
        for text in [
            "2024-03-05T10:20:30Z",
            "2024-03-05t10:20:30z",
            "2024-03-05 T10:20:30",
            "2024-03-0510:20:30",
            "2024.3.5 10:20:30.",
            "2024 March 5 10:20:30 GMT",
            "20240305T102030Z",
            " 2024-03-05 10:20:30,0 AD ",
            "2024-03-05T12:20:30+2",
            "2024-03-05T15:50:45+05:30:15",
            "2024-03-05 17:20:30 GMT+07",
            "2024-03-05 05:20:30 EST",
            "2024-03-05 11:20:30 CET",
            "2024-03-05 05:20:30 America/New_York",
            "2024-03-05T11:20:30+01:00[Europe/Paris]",
            "2024-03-05T11:20:30[Europe/Paris]",
            "2024-03-05 10:20:30 AM",
            "2024-03-05 1:20:30 pm +0300",
            "2024-03-05T10:20:30.000000999Z",
        ] {
            assert_eq!(instant(text), Ok(1_709_634_030_000_000), "{text}");
        }
    }

    #[test]
    fn guesses_are_refused() {
        for text in [
            "",
            "2024",
            "24-03-05",
            "03/05/2024",
            "0000-01-01",
            "-0001-01-01",
            "2023-02-29",
            "2024-13-01",
            "2024-03-32",
            "2024-03-510:20",
            "2024-03-05T24:00:01",
            "2024-03-05T10:20:60",
            "2024-03-05T10:20:30+19:00",
            "2024-03-05 10:20:30 IST",
            "2024-07-05 10:20:30 PST",
            "2024-03-05 13:20 PM",
            "2024-03-05T",
            "1709634030",
            "2024-03-05T10:20:30+530",
            "2024-03-05 10:20:30 Mars/Olympus",
        ] {
            assert_eq!(instant(text), Err(CoercionError::Unreadable), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_zone_does_not_spoil_the_written_date_and_clock() {
        assert_eq!(
            Moment::parse(b"2024-03-05 10:20:30 IST")
                .unwrap()
                .local_micros(),
            Ok(1_709_634_030_000_000)
        );
    }

    #[test]
    fn far_years_are_exact_or_flagged() {
        assert_eq!(Moment::parse(b"+10000-01-01").unwrap().days, 2_932_897);
        assert_eq!(Moment::parse(b"0044-03-15 BC").unwrap().days, -735_160);
        assert_eq!(
            instant("+300000-01-01T00:00:00Z"),
            Err(CoercionError::OutOfRange)
        );
    }

    #[test]
    fn a_time_in_a_named_zone_has_no_utc_value() {
        let time = TimeOfDay::parse(b"10:20:30 PST").unwrap();
        assert_eq!(
            (time.utc_micros(), time.local_micros()),
            (Err(CoercionError::Unreadable), 37_230_000_000)
        );
    }
}
