//! A value of a primitive column, in one form for all the types that it may be widened from.

use std::cmp::Ordering;
use std::hash::Hasher;

use iceberg::spec::{Datum, PrimitiveLiteral, PrimitiveType};
use siphasher::sip128::{Hasher128, SipHasher13};

use crate::pipeline::TextOrder;
use crate::value::Scientific;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Scalar<'a> {
    #[default]
    Null,
    /// Also a boolean, a date, and a time in microseconds.
    Int(i64),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    Bytes(&'a [u8]),
}

/// Makes a row's identity: the hash of its key, whether it is a delete, and its cursor.
///
/// The hash stands for the key. It has 128 bits and a secret of its own in each run, so that no
/// input can be made to collide.
#[derive(Clone, Copy)]
pub struct KeyHasher(SipHasher13);

impl<'a> Scalar<'a> {
    /// A decimal from two's complement, with the highest byte first.
    pub fn decimal(bytes: &[u8]) -> Self {
        let sign = bytes
            .first()
            .map_or(0, |&first| i128::from(first as i8 >> 7));
        Self::Decimal(
            bytes
                .iter()
                .fold(sign, |sum, &byte| sum << 8 | i128::from(byte)),
        )
    }

    /// `None` for the types whose bounds are not used.
    pub fn of_bound(bound: &'a Datum) -> Option<Self> {
        Some(match bound.literal() {
            &PrimitiveLiteral::Int(number) => Self::Int(number.into()),
            &PrimitiveLiteral::Long(number) => Self::Int(number),
            &PrimitiveLiteral::Int128(unscaled) => Self::Decimal(unscaled),
            PrimitiveLiteral::String(text) => Self::Bytes(text.as_bytes()),
            PrimitiveLiteral::Binary(bytes) => Self::Bytes(bytes),
            _ => return None,
        })
    }

    /// `None` unless both are of one kind.
    pub fn compare(self, other: Scalar) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(one), Scalar::Int(other)) => Some(one.cmp(&other)),
            (Self::Decimal(one), Scalar::Decimal(other)) => Some(one.cmp(&other)),
            (Self::Bytes(one), Scalar::Bytes(other)) => Some(one.cmp(other)),
            _ => None,
        }
    }

    pub fn to_datum(self, kind: &PrimitiveType) -> iceberg::Result<Option<Datum>> {
        let read = |bytes: &[u8]| Datum::try_from_bytes(bytes, kind.clone()).map(Some);
        match (self, kind) {
            (Self::Null, _) => Ok(None),
            (Self::Int(flag), PrimitiveType::Boolean) => read(&[flag as u8]),
            (Self::Int(number), PrimitiveType::Int | PrimitiveType::Date) => {
                read(&(number as i32).to_le_bytes())
            }
            (Self::Int(number), _) => read(&number.to_le_bytes()),
            (Self::Float(number), PrimitiveType::Float) => read(&(number as f32).to_le_bytes()),
            (Self::Float(number), _) => read(&number.to_le_bytes()),
            (Self::Decimal(unscaled), _) => read(&unscaled.to_be_bytes()),
            (Self::Bytes(bytes), _) => read(bytes),
        }
    }

    /// Appends bytes that sort as the values do. A null has none, so it is the least.
    fn push_ordered(self, order: TextOrder, out: &mut Vec<u8>) {
        if self != Self::Null {
            out.push(1);
        }
        match self {
            Self::Null => {}
            Self::Int(number) => out.extend_from_slice(&(number ^ i64::MIN).to_be_bytes()),
            Self::Float(number) => out.extend_from_slice(&ordered_bits(number).to_be_bytes()),
            Self::Decimal(unscaled) => out.extend_from_slice(&(unscaled ^ i128::MIN).to_be_bytes()),
            Self::Bytes(bytes) if order == TextOrder::Numeric => push_by_value(bytes, out),
            Self::Bytes(bytes) => out.extend_from_slice(bytes),
        }
    }
}

/// In a column of JSON text, a number may be in quotes.
fn push_by_value(text: &[u8], out: &mut Vec<u8>) {
    let unquoted = text
        .strip_prefix(b"\"")
        .and_then(|rest| rest.strip_suffix(b"\""));
    match Scientific::parse(unquoted.unwrap_or(text)) {
        Some(zero) if zero.digits.is_empty() => out.push(1),
        Some(number) => {
            let (sign, mask) = if number.is_negative { (0, !0) } else { (2, 0) };
            let exponent = (number.exponent ^ i64::MIN).to_be_bytes();
            let size = exponent.iter().chain(&number.digits).chain(&[0]);
            out.push(sign);
            out.extend(size.map(|byte| byte ^ mask));
        }
        None => {
            out.push(3);
            out.extend_from_slice(text);
        }
    }
}

/// Both zeros are one value, and every NaN is one that is greater than all others.
fn ordered_bits(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    match number {
        _ if number.is_nan() => u64::MAX,
        ..0.0 => !bits,
        _ => bits | 1 << 63,
    }
}

impl KeyHasher {
    pub fn random() -> Self {
        Self(SipHasher13::new_with_key(uuid::Uuid::new_v4().as_bytes()))
    }

    #[inline]
    pub fn hash<'a>(self, key: impl Iterator<Item = Scalar<'a>>) -> u128 {
        let mut hasher = self.0;
        for value in key {
            hasher.write_u8((value != Scalar::Null).into());
            match value {
                Scalar::Null => {}
                Scalar::Int(number) => hasher.write_i64(number),
                Scalar::Float(number) => hasher.write_u64(ordered_bits(number)),
                Scalar::Decimal(unscaled) => hasher.write_i128(unscaled),
                Scalar::Bytes(bytes) => {
                    hasher.write_u32(bytes.len() as u32);
                    hasher.write(bytes);
                }
            }
        }
        hasher.finish128().as_u128()
    }

    #[inline]
    pub fn push_identity(
        hash: u128,
        is_delete: bool,
        cursor: Scalar,
        order: TextOrder,
        out: &mut Vec<u8>,
    ) {
        out.extend_from_slice(&hash.to_le_bytes());
        out.push(is_delete.into());
        cursor.push_ordered(order, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cursors_sort_as_their_values_do() {
        let ints = [i64::MIN, -1, 0, 1, 256, i64::MAX]
            .map(Scalar::Int)
            .to_vec();
        let floats = [
            f64::NEG_INFINITY,
            -2.5,
            -1e-300,
            0.0,
            1e-300,
            3.0,
            f64::INFINITY,
            f64::NAN,
        ]
        .map(Scalar::Float)
        .to_vec();
        let decimals = [&[0x80, 0][..], &[0xff], &[0], &[0, 0xff]]
            .map(Scalar::decimal)
            .to_vec();
        let texts = [&b""[..], b"\0", b"a", b"ab", b"b"]
            .map(Scalar::Bytes)
            .to_vec();
        let numbers = "-1e30 -10 -9.51 -9.5 -0.01 0 0.02 0.1 0.11 9 \"10\" 11 1e30 2024-01-01 a";
        let numbers = numbers
            .split(' ')
            .map(|text| Scalar::Bytes(text.as_bytes()));
        let plain = [ints, floats, decimals, texts].map(|values| (values, TextOrder::Bytewise));
        for (values, order) in plain
            .into_iter()
            .chain([(numbers.collect(), TextOrder::Numeric)])
        {
            let ordered = |value: Scalar| {
                let mut bytes = Vec::new();
                value.push_ordered(order, &mut bytes);
                bytes
            };
            let all: Vec<_> = [Scalar::Null]
                .into_iter()
                .chain(values)
                .map(ordered)
                .collect();
            assert!(all.is_sorted_by(|one, next| one < next), "{all:?}");
        }
    }

    #[test]
    fn keys_differ_where_their_fields_do() {
        let hasher = KeyHasher::random();
        let hash = |key: [Scalar; 2]| hasher.hash(key.into_iter());
        let (null, text) = (Scalar::Null, |text: &'static str| {
            Scalar::Bytes(text.as_bytes())
        });
        let keys = [
            [text("ab"), text("")],
            [text("a"), text("b")],
            [text("ab"), null],
            [null, text("ab")],
            [null, null],
        ];
        assert_eq!(
            keys.map(hash)
                .iter()
                .collect::<foldhash::HashSet<_>>()
                .len(),
            keys.len()
        );
        assert_eq!(
            hash([Scalar::Float(0.0), null]),
            hash([Scalar::Float(-0.0), null])
        );
    }
}
