//! Reads a time as a pattern says. As in Java, text after the pattern's end is ignored.

use jiff::civil::{Date, DateTime};

use super::pattern::{EPOCH, MONTHS, Token, WEEKDAYS};

/// With their hours east of UTC.
const ZONES: [(&str, i64); 12] = [
    ("Coordinated Universal Time", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("Z", 0),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

#[derive(Default)]
struct Parts {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    /// Whether the hour is on a dial of 24, so that AM and PM say nothing more.
    is_hour_of_day: bool,
    is_afternoon: bool,
    minute: i64,
    second: i64,
    milli: i64,
    offset_minutes: i64,
}

pub fn parse(tokens: &[Token], text: &str, century_start: DateTime) -> Option<i64> {
    let (mut input, mut parts) = (Input(text), Parts::default());
    let (first_year, mut may_be_last_year) = (i64::from(century_start.year()), false);
    for (place, &token) in tokens.iter().enumerate() {
        // Only a number that touches the next one has a fixed width.
        let touches = tokens.get(place + 1).is_some_and(|next| next.is_number());
        let width = |count| if touches { count } else { usize::MAX };
        if !matches!(token, Token::Literal(_)) {
            input.0 = input.0.trim_start_matches([' ', '\t']);
        }
        match token {
            Token::Literal(character) => input.0 = input.0.strip_prefix(character)?,
            Token::Fraction(count) => {
                parts.milli = format!("{:0<3.3}", input.digits(width(count))?)
                    .parse()
                    .ok()?;
            }
            Token::Letters(letter, count) if token.is_number() => {
                let digits = input.digits(width(count))?;
                let mut number: i64 = digits.parse().ok()?;
                if letter == 'y' && count <= 2 && digits.len() == 2 {
                    number = first_year + (number - first_year).rem_euclid(100);
                    may_be_last_year = number == first_year;
                }
                parts.set(letter, number)?;
            }
            Token::Letters('M' | 'L', _) => parts.month = Some(input.name(&MONTHS)? + 1),
            Token::Letters('E', _) => _ = input.name(&WEEKDAYS)?,
            Token::Letters('a', _) => parts.is_afternoon = input.name(&["AM", "PM"])? == 1,
            Token::Letters(..) => parts.offset_minutes = input.zone()?,
        }
    }
    if may_be_last_year
        && i128::from(parts.millis()?) < century_start.duration_since(EPOCH).as_millis()
    {
        parts.year = Some(first_year + 100);
    }
    parts.millis()
}

impl Parts {
    /// 24:00 and a leap second are allowed. So is an hour past 12 under `h`, a common slip.
    fn set(&mut self, letter: char, number: i64) -> Option<()> {
        match (letter, number) {
            ('y', 1..) => self.year = Some(number),
            ('M' | 'L', _) => self.month = Some(number),
            ('d', _) => self.day = Some(number),
            ('D', _) => self.day_of_year = Some(number),
            ('u', 1..=7) => {}
            ('k', 24) => (self.hour, self.is_hour_of_day) = (0, true),
            ('H' | 'k', ..=24) | ('h' | 'K', 13..=23) => {
                (self.hour, self.is_hour_of_day) = (number, true)
            }
            ('h', 12) => self.hour = 0,
            ('h' | 'K', ..=12) => self.hour = number,
            ('m', ..=59) => self.minute = number,
            ('s', ..=60) => self.second = number,
            ('S', ..=999) => self.milli = number,
            _ => return None,
        }
        Some(())
    }

    fn millis(&self) -> Option<i64> {
        let year = self.year.unwrap_or(1970).try_into().ok()?;
        let month = self.month.unwrap_or(1).try_into().ok()?;
        let mut date = Date::new(year, month, self.day.unwrap_or(1).try_into().ok()?).ok()?;
        if let Some(day) = self.day_of_year {
            date = date.with().day_of_year(day.try_into().ok()?).build().ok()?;
        }
        let half = if self.is_afternoon && !self.is_hour_of_day {
            12
        } else {
            0
        };
        let hours = date.duration_since(EPOCH.date()).as_hours() + self.hour + half;
        let minutes = hours * 60 + self.minute - self.offset_minutes;
        Some((minutes * 60 + self.second) * 1000 + self.milli)
    }
}

/// The text that is still to be read.
struct Input<'a>(&'a str);

impl<'a> Input<'a> {
    fn digits(&mut self, most: usize) -> Option<&'a str> {
        let count = self
            .0
            .bytes()
            .take(most)
            .take_while(u8::is_ascii_digit)
            .count();
        let (digits, rest) = self.0.split_at(count);
        self.0 = rest;
        Some(digits).filter(|digits| !digits.is_empty())
    }

    /// Passes `word`, in either case, if it comes next.
    fn skip(&mut self, word: &str) -> bool {
        let start = self.0.get(..word.len());
        let is_next = start.is_some_and(|start| start.eq_ignore_ascii_case(word));
        if is_next {
            self.0 = &self.0[word.len()..];
        }
        is_next
    }

    /// The place of the name that comes next, in full or as its first three letters.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let is_next = |name: &&str| self.skip(name) || self.skip(name.get(..3).unwrap_or(name));
        names.iter().position(is_next)?.try_into().ok()
    }

    /// Minutes east of UTC, from a name, an offset, or GMT and an offset.
    fn zone(&mut self) -> Option<i64> {
        let named = ZONES
            .iter()
            .find(|(name, _)| self.skip(name))
            .map(|(_, hours)| hours * 60);
        let sign = match named {
            None | Some(0) if self.skip("+") => 1,
            None | Some(0) if self.skip("-") => -1,
            _ => return named,
        };
        let hours: i64 = self.digits(2)?.parse().ok()?;
        self.skip(":");
        let minutes: i64 = self.digits(2).unwrap_or("0").parse().ok()?;
        (hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes))
    }
}

#[cfg(test)]
mod tests {
    use super::super::pattern::tokens;
    use super::*;

    #[test]
    fn a_year_of_two_digits_lies_within_a_century_of_the_start() {
        let start = DateTime::constant(1946, 7, 1, 0, 0, 0, 0);
        let read = |pattern, text| parse(&tokens(pattern).unwrap(), text, start).unwrap();
        for (short, long) in [
            ("46-06-30", "2046-06-30"),
            ("46-07-01", "1946-07-01"),
            ("45-12-31", "2045-12-31"),
            ("47-01-01", "1947-01-01"),
        ] {
            assert_eq!(read("yy-MM-dd", short), read("yyyy-MM-dd", long), "{short}");
        }
    }
}
