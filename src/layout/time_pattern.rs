//! Date patterns in the letters that Joda-Time and Java share, such as `'year'=YYYY/MM`.
//!
//! Where the two differ, Joda's meaning holds: `Y` is the calendar year and `x` the week's year.

use std::fmt::{self, Write};

use jiff::ZonedDateTime;
use pure_rust_locales::{Locale, locale_match};

const LETTERS: &str = "GCYyuxQMLwWDdFEeaHhKkmsSZXz";

pub enum TimePiece {
    Text(String),
    Field(TimeField),
}

/// A run of one letter. Its value is never empty and holds no slash.
#[derive(Debug, Clone, Copy)]
pub struct TimeField {
    letter: char,
    count: usize,
}

pub fn parse(pattern: &str) -> Result<Vec<TimePiece>, String> {
    const MAX_COUNT: usize = 20;
    let (mut pieces, mut is_quoted) = (Vec::new(), false);
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        if character == '\'' && characters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
        } else if is_quoted || !character.is_ascii_alphabetic() {
            pieces.push(TimePiece::Text(character.to_string()));
        } else if LETTERS.contains(character) {
            let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
            pieces.push(TimePiece::Field(TimeField {
                letter: character,
                count: count.min(MAX_COUNT),
            }));
        } else if let Some(likely) = from_strftime(pattern) {
            return Err(format!(
                "which is a strftime format, not a Joda pattern. You probably meant {likely}"
            ));
        } else {
            return Err(format!(
                "in which {character} is no pattern letter. Put plain words in single quotes, as \
                 in 'year'=yyyy"
            ));
        }
    }
    if is_quoted {
        return Err("in which a single quote is never closed".to_owned());
    }
    if pieces.is_empty() {
        return Err("whose pattern is empty. Give one such as yyyy/MM/dd".to_owned());
    }
    Ok(pieces)
}

/// The pattern for a format such as `%Y-%m-%d`; `None` if it is none.
pub fn from_strftime(format: &str) -> Option<String> {
    const FIELDS: [(&str, &str); 20] = [
        ("%Y", "yyyy"),
        ("%y", "yy"),
        ("%m", "MM"),
        ("%d", "dd"),
        ("%e", "d"),
        ("%H", "HH"),
        ("%I", "hh"),
        ("%M", "mm"),
        ("%S", "ss"),
        ("%j", "DDD"),
        ("%b", "MMM"),
        ("%B", "MMMM"),
        ("%a", "EEE"),
        ("%A", "EEEE"),
        ("%p", "a"),
        ("%G", "xxxx"),
        ("%V", "ww"),
        ("%z", "Z"),
        ("%F", "yyyy-MM-dd"),
        ("%T", "HH:mm:ss"),
    ];
    let (mut pattern, mut rest, mut has_field) = (String::new(), format, false);
    while let Some(first) = rest.chars().next() {
        let word = rest
            .find(|character: char| !character.is_ascii_alphabetic())
            .unwrap_or(rest.len());
        if let Some((specifier, letters)) = FIELDS
            .iter()
            .find(|(specifier, _)| rest.starts_with(specifier))
        {
            pattern.push_str(letters);
            rest = &rest[specifier.len()..];
            has_field = true;
        } else if word > 0 {
            pattern.extend(["'", &rest[..word], "'"]);
            rest = &rest[word..];
        } else {
            pattern.extend(Some(first).filter(|&first| first != '\''));
            rest = &rest[first.len_utf8()..];
        }
    }
    has_field.then_some(pattern)
}

impl fmt::Display for TimeField {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        (0..self.count).try_for_each(|_| out.write_char(self.letter))
    }
}

/// A few locales have a slash in a name, which would start a folder.
fn spell(name: &str) -> impl Iterator<Item = char> {
    name.trim()
        .chars()
        .map(|character| if character == '/' { '_' } else { character })
}

impl TimeField {
    pub fn push(self, time: &ZonedDateTime, locale: Locale, out: &mut String) {
        if let Some(names) = self.names(locale) {
            let index = match self.letter {
                'E' => time.weekday().to_sunday_zero_offset(),
                'a' => time.hour() / 12,
                'G' => i8::from(time.year() > 0),
                _ => time.month() - 1,
            };
            return out.extend(
                names
                    .get(index as usize)
                    .into_iter()
                    .flat_map(|name| spell(name)),
            );
        }
        // Writing to a `String` cannot fail.
        let _ = match (self.letter, self.count) {
            ('S', count) => write!(
                out,
                "{:0<count$.count$}",
                format!("{:03}", time.millisecond())
            ),
            ('X', _) if time.offset().is_zero() => write!(out, "Z"),
            ('X', 1) => write!(out, "{:.3}", time.strftime("%z").to_string()),
            ('Z', 1) | ('X', 2) => write!(out, "{}", time.strftime("%z")),
            ('Z', 2) | ('X', _) => write!(out, "{}", time.strftime("%:z")),
            ('Z', _) => write!(out, "{}", time.strftime("%Q").to_string().replace('/', "_")),
            ('z', _) => write!(out, "{}", time.strftime("%Z")),
            (_, width) => write!(out, "{:0width$}", self.number(time)),
        };
    }

    fn number(self, time: &ZonedDateTime) -> i16 {
        let year = |year: i16| {
            if self.count == 2 {
                year.rem_euclid(100)
            } else {
                year
            }
        };
        match self.letter {
            'Y' | 'y' | 'u' => year(time.year()),
            'x' => year(time.date().iso_week_date().year()),
            'C' => time.year() / 100,
            'D' => time.day_of_year(),
            letter => i16::from(match letter {
                'Q' => (time.month() + 2) / 3,
                'M' | 'L' => time.month(),
                'w' => time.date().iso_week_date().week(),
                'W' => {
                    (time.day() - 1
                        + time
                            .date()
                            .first_of_month()
                            .weekday()
                            .to_sunday_zero_offset())
                        / 7
                        + 1
                }
                'F' => (time.day() - 1) / 7 + 1,
                'd' => time.day(),
                'e' => time.weekday().to_monday_one_offset(),
                'H' => time.hour(),
                'k' => (time.hour() + 23) % 24 + 1,
                'K' => time.hour() % 12,
                'h' => (time.hour() + 11) % 12 + 1,
                'm' => time.minute(),
                _ => time.second(),
            }),
        }
    }

    fn names(self, locale: Locale) -> Option<&'static [&'static str]> {
        Some(match (self.letter, self.count) {
            ('M' | 'L', 3) => locale_match!(locale => LC_TIME::ABMON),
            ('M' | 'L', 4..) => locale_match!(locale => LC_TIME::MON),
            ('E', ..4) => locale_match!(locale => LC_TIME::ABDAY),
            ('E', _) => locale_match!(locale => LC_TIME::DAY),
            ('a', _) => Some(locale_match!(locale => LC_TIME::AM_PM))
                .filter(|names| names.iter().all(|name| !name.trim().is_empty()))
                .unwrap_or(&["AM", "PM"]),
            ('G', _) => &["BC", "AD"],
            _ => return None,
        })
    }

    /// A regular expression for every value of the field.
    pub fn pattern(self, locale: Locale) -> String {
        if let Some(names) = self.names(locale) {
            return format!(
                "(?:{})",
                names
                    .iter()
                    .map(|name| regex_lite::escape(&String::from_iter(spell(name))))
                    .collect::<Vec<_>>()
                    .join("|")
            );
        }
        let count = self.count;
        match self.letter {
            'Z' | 'X' | 'z' => "[A-Za-z0-9_:+-]+".to_owned(),
            'S' => format!(r"\d{{{count}}}"),
            'Y' | 'y' | 'u' | 'x' | 'C' if count != 2 || self.letter == 'C' => {
                format!(r"(?:\d{{{count},{0}}}|-\d{{1,{0}}})", count.max(4))
            }
            'D' => format!(r"\d{{{count},{}}}", count.max(3)),
            _ => format!(r"\d{{{count},{}}}", count.max(2)),
        }
    }
}
