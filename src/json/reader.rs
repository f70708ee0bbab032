//! Reads the usual forms of JSON values from the front of a text, with no tape.
//!
//! Each function returns what it has read and the text after it. `None` says only that the text
//! does not start with that form. It may still be valid, which is for the scanner to say.

use super::search::{next_non_digit, next_special};

/// Takes a bracket, a comma or a colon, and the one space that some printers put after it.
#[inline(always)]
pub fn mark(mark: u8, text: &[u8]) -> Option<&[u8]> {
    match text {
        [first, b' ', rest @ ..] if *first == mark => Some(rest),
        [first, rest @ ..] if *first == mark => Some(rest),
        _ => None,
    }
}

/// A string with no escapes.
#[inline(always)]
pub fn plain_string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let inside = text.strip_prefix(b"\"")?;
    let (string, rest) = inside.split_at_checked(next_special(inside, 0))?;
    Some((string, rest.strip_prefix(b"\"")?))
}

/// The text after a string that has only the escapes of the compact form.
#[inline(always)]
pub fn after_compact_string(text: &[u8]) -> Option<&[u8]> {
    let mut inside = text.strip_prefix(b"\"")?;
    loop {
        match inside.get(next_special(inside, 0)..)? {
            [b'"', rest @ ..] => return Some(rest),
            [
                b'\\',
                b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't',
                rest @ ..,
            ] => inside = rest,
            _ => return None,
        }
    }
}

/// The text after a number of any length.
#[inline(always)]
pub fn after_number(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let mut rest = match text {
        [b'0', rest @ ..] => rest,
        _ => after_digits(text)?,
    };
    if let [b'.', fraction @ ..] = rest {
        rest = after_digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => {
            after_digits(exponent)
        }
        _ => Some(rest),
    }
}

#[inline(always)]
fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let count = next_non_digit(text, 0);
    text.get(count..).filter(|_| count > 0)
}

#[inline(always)]
pub fn boolean(text: &[u8]) -> Option<(bool, &[u8])> {
    // The values often alternate at random, so the word is chosen with no branch.
    let is_true = text.first() == Some(&b't');
    let (word, rest) = text.get(usize::from(!is_true)..)?.split_first_chunk()?;
    let expected = if is_true { b"true" } else { b"alse" };
    (word == expected && is_true | (text[0] == b'f')).then_some((is_true, rest))
}

/// An integer of up to 15 digits.
#[inline(always)]
pub fn integer(text: &[u8]) -> Option<(i64, &[u8])> {
    let (sign, whole, rest) = whole_part(text)?;
    (!matches!(rest.first(), Some(b'.' | b'e' | b'E'))).then_some((sign * whole.value, rest))
}

/// A number of up to 15 digits and no exponent. Its digits and its power of ten are both exact as
/// doubles, so one division rounds it correctly.
#[inline(always)]
pub fn short_double(text: &[u8]) -> Option<(f64, &[u8])> {
    let (sign, whole, rest) = whole_part(text)?;
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => digits(rest)?,
        _ => (Digits { value: 0, count: 0 }, rest),
    };
    if whole.count + fraction.count > 15 || matches!(rest.first(), Some(b'e' | b'E')) {
        return None;
    }
    let scale = POWERS_OF_TEN[fraction.count];
    let digits = sign * (whole.value * scale + fraction.value);
    Some((digits as f64 / scale as f64, rest))
}

const POWERS_OF_TEN: [i64; 16] = {
    let (mut powers, mut place) = ([1; 16], 1);
    while place < powers.len() {
        powers[place] = powers[place - 1] * 10;
        place += 1;
    }
    powers
};

struct Digits {
    value: i64,
    count: usize,
}

#[inline(always)]
fn whole_part(text: &[u8]) -> Option<(i64, Digits, &[u8])> {
    let is_negative = text.first() == Some(&b'-');
    let text = &text[usize::from(is_negative)..];
    let (whole, rest) = digits(text)?;
    // JSON allows no zero in front of other digits.
    if (text[0] == b'0') & (whole.count > 1) {
        return None;
    }
    Some((if is_negative { -1 } else { 1 }, whole, rest))
}

/// From one to 15 digits.
#[inline(always)]
fn digits(text: &[u8]) -> Option<(Digits, &[u8])> {
    let mut read = eight_digits(text)?;
    if read.count == 8 {
        let more = eight_digits(&text[8..]).filter(|more| more.count < 8)?;
        read.value = read.value * POWERS_OF_TEN[more.count] + more.value;
        read.count += more.count;
    }
    (read.count > 0).then(|| {
        let rest = &text[read.count..];
        (read, rest)
    })
}

/// Reads all of them at once, since a loop would end after an unpredictable number of rounds.
#[inline(always)]
fn eight_digits(text: &[u8]) -> Option<Digits> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let word = u64::from_le_bytes(*text.first_chunk()?) ^ (EACH * 0x30);
    let others = (word | word.wrapping_add(EACH * 0x76)) & (EACH * 0x80);
    let count = others.trailing_zeros() / 8;
    // Each step joins neighbours: to pairs, to fours, and to all eight.
    let mut value = word.unbounded_shl(64 - 8 * count);
    value = value.wrapping_mul(10).wrapping_add(value >> 8) & 0x00ff_00ff_00ff_00ff;
    value = value.wrapping_mul(100).wrapping_add(value >> 16) & 0x0000_ffff_0000_ffff;
    value = value.wrapping_mul(10_000).wrapping_add(value >> 32) & 0xffff_ffff;
    Some(Digits {
        value: value as i64,
        count: count as usize,
    })
}
