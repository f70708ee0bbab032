//! Reads one number, text or run of bytes.

use super::plan::{Scalar, Symbols};
use super::well_known::unsigned_bytes;
use super::wire::{Payload, WireResult, unzigzag};
use crate::connect::value::Value;

/// As in every Protobuf library, a 32-bit type reads the low half of a longer number.
#[inline]
pub fn read<'a>(
    scalar: Scalar,
    Payload { bits, bytes }: Payload<'a>,
    enums: &'a [Symbols],
) -> WireResult<Value<'a>> {
    let low = bits as u32;
    let signed = low.cast_signed();
    Ok(match scalar {
        Scalar::Bool => Value::Bool(bits != 0),
        Scalar::Int8 if i8::try_from(signed).is_err() => return Err("does not fit an int8"),
        Scalar::Int16 if i16::try_from(signed).is_err() => return Err("does not fit an int16"),
        Scalar::Int8 | Scalar::Int16 | Scalar::Int32 => Value::Int(signed.into()),
        Scalar::Sint32 => Value::Int(unzigzag(low.into())),
        Scalar::Uint32 => Value::Int(low.into()),
        Scalar::Int64 => Value::Int(bits.cast_signed()),
        Scalar::Sint64 => Value::Int(unzigzag(bits)),
        Scalar::Uint64AsInt64 => {
            Value::Int(i64::try_from(bits).map_err(|_| "is too large for its int64 column")?)
        }
        Scalar::Uint64AsDecimal => unsigned_bytes(bits),
        Scalar::Float => Value::Float(f32::from_bits(low)),
        Scalar::Double => Value::Double(f64::from_bits(bits)),
        Scalar::String => {
            let text = simdutf8::basic::from_utf8(bytes).map_err(|_| "is not valid UTF-8")?;
            Value::Text(text.into())
        }
        Scalar::Bytes => Value::Bytes(bytes.into()),
        // A number with no name is kept as its digits, which no name can be.
        Scalar::Enum(place) => Value::Text(match enums[place].get(&signed) {
            Some(symbol) => symbol.into(),
            None => signed.to_string().into(),
        }),
    })
}
