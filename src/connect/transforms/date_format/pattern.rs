//! The parts of a pattern, and the words that it can stand for.

use jiff::civil::DateTime;

use crate::connect::outcome::Outcome;

const LETTERS: &str = "yYMLwdDEuaHkKhmsSzZX";
pub const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

#[derive(Clone, Copy)]
pub enum Token {
    Literal(char),
    /// A letter, and how often it stands in a row.
    Letters(char, usize),
    /// `S` after the seconds and a decimal point. Elsewhere it counts milliseconds.
    Fraction(usize),
}

impl Token {
    pub fn is_number(self) -> bool {
        match self {
            Self::Literal(_) | Self::Letters('E' | 'a' | 'z' | 'Z' | 'X', _) => false,
            Self::Letters('M' | 'L', count) => count < 3,
            Self::Letters(..) | Self::Fraction(_) => true,
        }
    }
}

pub fn tokens(pattern: &str) -> Outcome<Vec<Token>> {
    let (mut tokens, mut is_quoted) = (Vec::new(), false);
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        if character == '\'' && characters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
            continue;
        }
        if is_quoted || !character.is_ascii_alphabetic() {
            tokens.push(Token::Literal(character));
            continue;
        }
        let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
        if !LETTERS.contains(character) || (character == 'X' && count > 3) {
            let run = character.to_string().repeat(count);
            return Err(format!(
                "has {run}, which is not supported. Use the letters {LETTERS}, and put other text \
                 in single quotes"
            ));
        }
        tokens.push(match (character, &tokens[..]) {
            ('S', [.., Token::Letters('s', _), Token::Literal('.' | ',')]) => {
                Token::Fraction(count)
            }
            _ => Token::Letters(character, count),
        });
    }
    if is_quoted {
        return Err("opens a quote that it does not close. Close it".to_owned());
    }
    Ok(tokens)
}
