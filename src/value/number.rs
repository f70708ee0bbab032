//! Reads numbers exactly, from JSON numbers and from strings.

use super::change::CoercionError;

/// `sign × digits × 10^exponent`, where the digits are those of `whole` and then `fraction`.
struct DecimalParts<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> DecimalParts<'a> {
    fn parse(text: &'a [u8]) -> Result<Self, CoercionError> {
        let (negative, rest) = split_sign(text.trim_ascii());
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest
            .strip_prefix(b".")
            .map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (negative, rest) = split_sign(rest);
                let (digits @ [_, ..], []) = split_digits(rest) else {
                    return Err(CoercionError::Unreadable);
                };
                // Far beyond any type's range, and far from overflowing.
                let size = digits.iter().fold(0, |size, digit| {
                    (size * 10 + i64::from(digit - b'0')).min(1 << 40)
                });
                if negative { -size } else { size }
            }
            _ => return Err(CoercionError::Unreadable),
        };
        if whole.is_empty() && fraction.is_empty() {
            return Err(CoercionError::Unreadable);
        }
        Ok(Self {
            negative,
            whole,
            fraction,
            exponent: exponent - fraction.len() as i64,
        })
    }

    /// The digits of the value times `10^scale`, if that is whole and has at most `precision`.
    fn unscaled(
        &self,
        scale: u32,
        precision: u32,
    ) -> Result<impl Iterator<Item = u8>, CoercionError> {
        let all = self
            .whole
            .iter()
            .chain(self.fraction)
            .map(|digit| digit - b'0');
        let leading = all.clone().take_while(|&digit| digit == 0).count();
        let trailing = all.clone().rev().take_while(|&digit| digit == 0).count();
        let significant =
            (self.whole.len() + self.fraction.len()).saturating_sub(leading + trailing);
        let zeros = if significant == 0 {
            0
        } else {
            self.exponent + trailing as i64 + i64::from(scale)
        };
        if zeros < 0 {
            return Err(CoercionError::Unreadable);
        }
        if significant as i64 + zeros > i64::from(precision) {
            return Err(CoercionError::OutOfRange);
        }
        Ok(all
            .skip(leading)
            .take(significant)
            .chain(std::iter::repeat_n(0, zeros as usize)))
    }
}

/// A number in one form for all its spellings: `0.digits × 10^exponent`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Scientific {
    pub is_negative: bool,
    /// In ASCII, with no zero at either end. Zero has none.
    pub digits: Vec<u8>,
    pub exponent: i64,
}

impl Scientific {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let parts = DecimalParts::parse(text).ok()?;
        let all = parts.whole.iter().chain(parts.fraction).copied();
        let mut digits: Vec<u8> = all.skip_while(|&digit| digit == b'0').collect();
        let exponent = parts.exponent + digits.len() as i64;
        let Some(last) = digits.iter().rposition(|&digit| digit != b'0') else {
            return Some(Self::default());
        };
        digits.truncate(last + 1);
        Some(Self {
            is_negative: parts.negative,
            digits,
            exponent,
        })
    }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Reads a JSON integer token.
#[inline]
pub fn integer_token(token: &[u8]) -> Result<i64, CoercionError> {
    let (negative, digits) = split_sign(token);
    if digits.len() > 18 {
        return integer(token);
    }
    let size = digits
        .iter()
        .fold(0, |size, digit| size * 10 + i64::from(digit & 0xf));
    Ok(if negative { -size } else { size })
}

/// Reads any spelling of a whole number, such as `+007`, `7.0` or `1e3`, and never by way of a
/// float.
pub fn integer(text: &[u8]) -> Result<i64, CoercionError> {
    let number = DecimalParts::parse(text)?;
    let size = number
        .unscaled(0, 19)?
        .fold(0, |size, digit| size * 10 + i128::from(digit));
    i64::try_from(if number.negative { -size } else { size }).map_err(|_| CoercionError::OutOfRange)
}

/// Whether `text` is a number in decimal notation, which `NaN` and `inf` are not.
pub fn is_decimal(text: &str) -> bool {
    DecimalParts::parse(text.as_bytes()).is_ok()
}

/// Rounds decimal notation to the nearest double. Negative zero becomes zero, as in Airbyte's
/// connector.
#[inline]
pub fn double(text: &str) -> Result<f64, CoercionError> {
    let value: f64 = text.parse().map_err(|_| CoercionError::Unreadable)?;
    if value.is_finite() {
        Ok(value + 0.0)
    } else {
        Err(CoercionError::OutOfRange)
    }
}

pub fn float(text: &str) -> Result<f32, CoercionError> {
    let value: f32 = text.parse().map_err(|_| CoercionError::Unreadable)?;
    if value.is_finite() {
        Ok(value + 0.0)
    } else {
        Err(CoercionError::OutOfRange)
    }
}

/// Fills `out` with the unscaled value, in big-endian two's complement. It never rounds.
pub fn decimal(
    text: &[u8],
    precision: u32,
    scale: u32,
    out: &mut [u8],
) -> Result<(), CoercionError> {
    let number = DecimalParts::parse(text)?;
    out.fill(0);
    for digit in number.unscaled(scale, precision)? {
        let mut carry = if number.negative {
            -i32::from(digit)
        } else {
            i32::from(digit)
        };
        for byte in out.iter_mut().rev() {
            carry += i32::from(*byte) * 10;
            *byte = carry as u8;
            carry >>= 8;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::reader;

    #[test]
    fn integers_are_exact_in_every_spelling() {
        for (text, value) in [
            ("+007", 7),
            ("7.0", 7),
            ("1e3", 1000),
            ("1200e-2", 12),
            (" 5 ", 5),
            ("0e999", 0),
            ("-0.0", 0),
        ] {
            assert_eq!(integer(text.as_bytes()), Ok(value), "{text}");
        }
        assert_eq!(integer(b"9007199254740993.0"), Ok(9_007_199_254_740_993));
        assert_eq!(integer_token(b"-9223372036854775808"), Ok(i64::MIN));
        for text in ["", "-", ".", "7.5", "1e", "1e-1", "0x10", "1,000", "1 2"] {
            assert_eq!(
                integer(text.as_bytes()),
                Err(CoercionError::Unreadable),
                "{text}"
            );
        }
        for text in ["9223372036854775808", "1e19", "1e99999999999999999999"] {
            assert_eq!(
                integer(text.as_bytes()),
                Err(CoercionError::OutOfRange),
                "{text}"
            );
        }
    }

    #[test]
    fn decimals_keep_every_digit_or_are_refused() {
        let read = |text: &str| {
            let mut out = [0; 16];
            decimal(text.as_bytes(), 30, 2, &mut out).map(|()| i128::from_be_bytes(out))
        };
        assert_eq!(
            read("12345678901234567890.12"),
            Ok(1_234_567_890_123_456_789_012)
        );
        assert_eq!(read("-2.560"), Ok(-256));
        assert_eq!(read("-1e27"), Ok(-(10i128.pow(29))));
        assert_eq!(read("0.001"), Err(CoercionError::Unreadable));
        assert_eq!(read("1e28"), Err(CoercionError::OutOfRange));
    }

    #[test]
    fn a_short_double_is_the_one_that_the_general_way_gives() {
        let short_double = |text: &str| {
            let followed = format!("{text},\"next\":1");
            reader::short_double(followed.as_bytes()).map(|(double, _)| double.to_bits())
        };
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [whole, fraction] = [(); 2].map(|()| random.u64(..) >> random.u32(20..64));
            let text = format!(
                "{}{whole}.{fraction:03}",
                if random.bool() { "-" } else { "" }
            );
            let digits = text.bytes().filter(u8::is_ascii_digit).count();
            let expected = (digits < 16).then(|| double(&text).unwrap().to_bits());
            assert_eq!(short_double(&text), expected, "{text}");
        }
        assert_eq!(
            ["-0.0", "7", "1e3"].map(short_double),
            [Some(0), Some(7f64.to_bits()), None]
        );
    }

    #[test]
    fn overflow_is_flagged_rather_than_infinite() {
        assert_eq!(double("1e400"), Err(CoercionError::OutOfRange));
        assert_eq!(float("1e39"), Err(CoercionError::OutOfRange));
        assert!(double("-0.0").unwrap().is_sign_positive());
    }
}
