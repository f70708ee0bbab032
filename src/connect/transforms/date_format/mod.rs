//! Java's SimpleDateFormat, in UTC, in American English and in the Gregorian calendar.

mod parse;
mod pattern;
mod print;

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::Offset;

use self::pattern::Token;
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;

#[derive(Default)]
pub struct DateFormat {
    tokens: Vec<Token>,
    /// A year of two digits lies in the century that starts with this one.
    first_year: i64,
}

impl DateFormat {
    /// An error follows the setting's name.
    pub fn new(pattern: &str) -> Outcome<Self> {
        Ok(Self {
            tokens: pattern::tokens(pattern)?,
            first_year: i64::from(Offset::UTC.to_datetime(Timestamp::now()).year()) - 80,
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

    /// If so, it can print but not parse.
    pub fn has_weeks(&self) -> bool {
        self.tokens
            .iter()
            .any(|token| matches!(token, Token::Letters('Y' | 'w', _)))
    }

    /// An error of this and of `parse` follows the word "which".
    pub fn print(&self, millis: i64) -> Outcome<String> {
        print::print(&self.tokens, millis)
            .ok_or_else(|| "lies outside the years 1 to 9999".to_owned())
    }

    /// Milliseconds since 1970.
    pub fn parse(&self, text: &str) -> Outcome<i64> {
        parse::parse(&self.tokens, text, self.first_year)
            .ok_or_else(|| "is not a valid time in the format that is set".to_owned())
    }
}
