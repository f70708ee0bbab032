//! Writes a time as a pattern says.

use std::fmt::Write;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::pattern::{EPOCH, MONTHS, Token, WEEKDAYS};

pub fn print(tokens: &[Token], millis: i64) -> Option<String> {
    let time = EPOCH.checked_add(SignedDuration::from_millis(millis)).ok();
    let time = time.filter(|time| time.year() >= 1)?;
    let mut out = String::new();
    for &token in tokens {
        match token {
            Token::Literal(character) => out.push(character),
            Token::Fraction(count) => {
                write!(out, "{:03}", time.millisecond()).ok()?;
                out.extend(std::iter::repeat_n('0', count.saturating_sub(3)));
            }
            Token::Letters(letter, count) if token.is_number() => {
                let mut number = number(time, letter)?;
                if matches!((letter, count), ('y' | 'Y', 2)) {
                    number %= 100;
                }
                let digits = number.to_string();
                out.extend(std::iter::repeat_n('0', count.saturating_sub(digits.len())));
                out.push_str(&digits);
            }
            Token::Letters(letter, count) => out.push_str(word(time, letter, count > 3)),
        }
    }
    Some(out)
}

fn number(time: DateTime, letter: char) -> Option<i16> {
    // A week starts on Sunday, and belongs to the year of its Saturday.
    let saturday = || {
        let days = 6 - i64::from(time.weekday().to_sunday_zero_offset());
        time.checked_add(SignedDuration::from_hours(24 * days)).ok()
    };
    let hour = i16::from(time.hour());
    Some(match letter {
        'y' => time.year(),
        'Y' => saturday()?.year(),
        'w' => (saturday()?.day_of_year() + 6) / 7,
        'M' | 'L' => time.month().into(),
        'd' => time.day().into(),
        'D' => time.day_of_year(),
        'u' => time.weekday().to_monday_one_offset().into(),
        'H' => hour,
        'k' => (hour + 23) % 24 + 1,
        'K' => hour % 12,
        'h' => (hour + 11) % 12 + 1,
        'm' => time.minute().into(),
        's' => time.second().into(),
        _ => time.millisecond(),
    })
}

fn word(time: DateTime, letter: char, is_long: bool) -> &'static str {
    let sized = |name: &'static str| if is_long { name } else { &name[..3] };
    match letter {
        'M' | 'L' => sized(MONTHS[time.month() as usize - 1]),
        'E' => sized(WEEKDAYS[time.weekday().to_monday_zero_offset() as usize]),
        'a' if time.hour() < 12 => "AM",
        'a' => "PM",
        'z' if is_long => "Coordinated Universal Time",
        'z' => "UTC",
        'Z' => "+0000",
        _ => "Z",
    }
}
