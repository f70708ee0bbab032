//! Numbers as Java reads and writes them.

use std::fmt::{Debug, UpperExp};
use std::str::FromStr;

use bigdecimal::{BigDecimal, ToPrimitive};

use crate::connect::decimal;
use crate::connect::outcome::Outcome;

/// The time to parse a number exactly grows with the square of its length.
const MAX_DIGITS: usize = 1 << 16;

/// Whether a number of plain JSON is written as an integer.
pub fn is_integer(digits: &str) -> bool {
    !digits.contains(['.', 'e', 'E'])
}

/// The number without its fraction, if that fits.
pub fn truncated(digits: &str) -> Option<i64> {
    if let Ok(number) = digits.parse() {
        return Some(number);
    }
    // The estimate keeps a huge exponent from being spelt out.
    match digits.parse::<f64>().ok()?.abs() {
        ..0.5 => Some(0),
        ..1e19 => exact(digits)?.with_scale(0).to_i64(),
        _ => None,
    }
}

fn exact(digits: &str) -> Option<BigDecimal> {
    Some(digits)
        .filter(|digits| digits.len() <= MAX_DIGITS)?
        .parse()
        .ok()
}

/// `None` if the text is no number, or is a finite one that is too large.
pub fn parse_float<T: FromStr + Copy + Into<f64>>(text: &str) -> Option<T> {
    let text = text.trim();
    if matches!(
        text.strip_prefix(['+', '-']).unwrap_or(text),
        "NaN" | "Infinity"
    ) {
        return text.parse().ok();
    }
    let number: T = text
        .strip_suffix(['f', 'F', 'd', 'D'])
        .unwrap_or(text)
        .parse()
        .ok()?;
    Some(number).filter(|&number| number.into().is_finite())
}

pub fn float_text<T: Debug + UpperExp + Copy + Into<f64>>(number: T) -> String {
    let wide: f64 = number.into();
    if wide.is_infinite() {
        return if wide > 0.0 { "Infinity" } else { "-Infinity" }.to_owned();
    }
    if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') {
        text
    } else {
        text.replace('E', ".0E")
    }
}

/// Java would hold a fraction as a double. The digits stay as they are if a double loses some.
pub fn plain_number_text(digits: &str) -> String {
    let as_double = || {
        let double = parse_float::<f64>(digits).filter(|_| !is_integer(digits))?;
        let text = float_text(double);
        (exact(&text)? == exact(digits)?).then_some(text)
    };
    as_double().unwrap_or_else(|| digits.to_owned())
}

/// It has an exponent if the scale is negative, or if the number is below a millionth.
pub fn decimal_text(unscaled: &[u8], scale: i32) -> Outcome<String> {
    let integer = decimal::to_text(unscaled, 0)?;
    let digit_count = integer.trim_start_matches('-').len();
    let exponent = digit_count as i64 - 1 - i64::from(scale);
    if scale >= 0 && exponent >= -6 {
        return decimal::to_text(unscaled, scale);
    }
    let (first, rest) = integer.split_at(integer.len() + 1 - digit_count);
    let point = if rest.is_empty() { "" } else { "." };
    Ok(format!("{first}{point}{rest}E{exponent:+}"))
}
