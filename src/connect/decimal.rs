//! Decimals, which travel as an unscaled number in big-endian two's complement.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::outcome::Outcome;
use super::value::Value;

/// PostgreSQL's longest has 61 KB. The time to convert one grows with the square of its length.
const MAX_BYTES: usize = 64 << 10;
/// A larger scale is not spelt out in zeros.
const MAX_PLAIN_SCALE: u64 = 20_000;

/// The exact value, as a JSON number.
pub fn to_text(unscaled: &[u8], scale: i32) -> Outcome<String> {
    if unscaled.len() > MAX_BYTES {
        return Err(format!("is a decimal of over {MAX_BYTES} bytes"));
    }
    let digits = BigInt::from_signed_bytes_be(unscaled);
    Ok(if u64::from(scale.unsigned_abs()) > MAX_PLAIN_SCALE {
        format!("{digits}e{}", -i64::from(scale))
    } else {
        BigDecimal::new(digits, scale.into()).to_plain_string()
    })
}

/// The unscaled number, unless `text` is no number or `scale` would round it.
pub fn from_text(text: &str, scale: i32) -> Option<Vec<u8>> {
    let number: BigDecimal = Some(text)
        .filter(|text| text.len() <= MAX_BYTES)?
        .parse()
        .ok()?;
    if number.fractional_digit_count().abs_diff(scale.into()) > MAX_PLAIN_SCALE {
        return None;
    }
    let scaled = number.with_scale(scale.into());
    (scaled == number).then(|| scaled.into_bigint_and_scale().0.to_signed_bytes_be())
}

/// The unscaled number and the scale of Debezium's `VariableScaleDecimal`.
pub fn variable<'a>(value: &'a Value) -> Option<(&'a [u8], i32)> {
    match value {
        Value::Struct(members) => match &members[..] {
            [(_, Value::Int(scale)), (_, Value::Bytes(unscaled))] => {
                Some((unscaled, (*scale).try_into().ok()?))
            }
            _ => None,
        },
        _ => None,
    }
}

/// Appends the number in exactly `size` bytes, unless it has more than `precision` digits.
pub fn push_sized(unscaled: &[u8], precision: u32, size: usize, out: &mut Vec<u8>) -> Option<()> {
    let is_negative = unscaled.first().is_some_and(|first| first & 0x80 != 0);
    let sign = if is_negative { 0xff } else { 0 };
    let fits = match (unscaled.len(), 10u128.checked_pow(precision)) {
        (..=16, limit) => {
            let mut bytes = [sign; 16];
            bytes[16 - unscaled.len()..].copy_from_slice(unscaled);
            limit.is_none_or(|limit| i128::from_be_bytes(bytes).unsigned_abs() < limit)
        }
        _ => {
            let limit = BigInt::from(10).pow(precision);
            BigInt::from_signed_bytes_be(unscaled).magnitude() < limit.magnitude()
        }
    };
    if !fits {
        return None;
    }
    out.resize(out.len() + size.saturating_sub(unscaled.len()), sign);
    out.extend_from_slice(&unscaled[unscaled.len().saturating_sub(size)..]);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_bytes_agree_and_nothing_is_rounded() {
        assert_eq!(from_text("-12.34", 2), Some(vec![0xfb, 0x2e]));
        assert_eq!(to_text(&[0xfb, 0x2e], 2).unwrap(), "-12.34");
        assert_eq!(
            to_text(&from_text("1.5e1", 3).unwrap(), 3).unwrap(),
            "15.000"
        );
        assert_eq!(to_text(&[7], -2).unwrap(), "700");
        assert_eq!(to_text(&[7], i32::MIN).unwrap(), "7e2147483648");
        assert_eq!(
            (from_text("0.125", 2), from_text("1e999999999", 0)),
            (None, None)
        );
    }

    #[test]
    fn a_number_is_padded_or_trimmed_to_its_size_and_never_wraps() {
        let sized = |unscaled: &[u8], precision, size| {
            let mut out = Vec::new();
            push_sized(unscaled, precision, size, &mut out).map(|()| out)
        };
        assert_eq!(sized(&[0xfb, 0x2e], 4, 3), Some(vec![0xff, 0xfb, 0x2e]));
        assert_eq!(sized(&[0xff; 20], 2, 1), Some(vec![0xff]));
        assert_eq!(sized(&[], 2, 1), Some(vec![0]));
        assert_eq!((sized(&[100], 2, 1), sized(&[1; 20], 38, 16)), (None, None));
    }
}
