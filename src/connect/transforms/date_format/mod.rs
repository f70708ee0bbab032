//! Java's SimpleDateFormat, in UTC, in American English and in the Gregorian calendar.

mod parse;
mod pattern;
mod print;

use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

use self::pattern::Token;
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;

#[derive(Default)]
pub struct DateFormat {
    tokens: Vec<Token>,
    /// A year of two digits lies in the century that starts here.
    century_start: DateTime,
}

impl DateFormat {
    /// An error follows the setting's name.
    pub fn new(pattern: &str) -> Outcome<Self> {
        Ok(Self {
            tokens: pattern::tokens(pattern)?,
            century_start: Offset::UTC
                .to_datetime(Timestamp::now())
                .saturating_sub(80.years()),
        })
    }

    /// The format in which Connect writes a date, a time or a timestamp.
    pub fn iso(logical: Logical) -> &'static Self {
        static FORMATS: LazyLock<[DateFormat; 3]> = LazyLock::new(|| {
            ["yyyy-MM-dd", "HH:mm:ss.SSSX", "yyyy-MM-dd'T'HH:mm:ss.SSSX"]
                .map(|pattern| DateFormat::new(pattern).unwrap_or_default())
        });
        match logical {
            Logical::Date => &FORMATS[0],
            Logical::Time(_) => &FORMATS[1],
            _ => &FORMATS[2],
        }
    }

    /// What the pattern most likely does not mean. Each follows the setting's name.
    pub fn slips(&self, is_read: bool) -> impl Iterator<Item = &'static str> {
        let has = |letters: &str| {
            self.tokens.iter().any(|token| match token {
                Token::Letters(letter, _) => letters.contains(*letter),
                _ => false,
            })
        };
        let slips = [
            (
                is_read && has("Yw"),
                "has Y or w, which count weeks and cannot be read. Use y for the year",
            ),
            (
                !is_read && has("Y") && !has("w"),
                "has Y, the year of the week, which differs around New Year. Use y for the year",
            ),
            (
                has("D") && has("ML"),
                "has D, the day of the year, beside a month. Use d for the day of the month",
            ),
            (
                has("hK") && !has("a"),
                "has an hour from a dial of 12, and no a for AM or PM. Use H for 0 to 23",
            ),
        ];
        slips
            .into_iter()
            .filter_map(|(is_made, slip)| is_made.then_some(slip))
    }

    /// An error of this and of `parse` follows the word "which".
    pub fn print(&self, millis: i64) -> Outcome<String> {
        print::print(&self.tokens, millis)
            .ok_or_else(|| "lies outside the years 1 to 9999".to_owned())
    }

    /// Milliseconds since 1970.
    pub fn parse(&self, text: &str) -> Outcome<i64> {
        parse::parse(&self.tokens, text, self.century_start)
            .ok_or_else(|| "is not a valid time in the format that is set".to_owned())
    }
}
