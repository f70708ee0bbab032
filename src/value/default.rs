//! Encodes the defaults of a supplied Avro schema, which Avro spells in a JSON of its own.

use serde_json::Value;

use super::temporal::MICROS_PER_DAY;
use super::{number, wire};
use crate::schema::{Slot, Type, Unit};

/// Returns the default in Avro's binary encoding, or `None` if no branch takes it.
pub fn encode_default(slot: &Slot, value: &Value) -> Option<Vec<u8>> {
    let (branch, body) = if value.is_null() {
        (slot.null_branch?, Vec::new())
    } else {
        slot.options
            .iter()
            .enumerate()
            .find_map(|(index, option)| Some((slot.branch_of(index), encode(option, value)?)))?
    };
    let mut out = Vec::new();
    if slot.tagged {
        wire::push_long(branch as i64, &mut out);
    }
    out.extend(body);
    Some(out)
}

fn encode(kind: &Type, value: &Value) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    match kind {
        Type::Boolean => out.push(u8::from(value.as_bool()?)),
        Type::Int | Type::Date => {
            wire::push_long(i32::try_from(value.as_i64()?).ok()?.into(), &mut out)
        }
        Type::Long | Type::Timestamp { .. } => wire::push_long(value.as_i64()?, &mut out),
        Type::Time { unit, .. } => {
            let day = if *unit == Unit::Millis {
                MICROS_PER_DAY / 1000
            } else {
                MICROS_PER_DAY
            };
            wire::push_long(
                value.as_i64().filter(|time| (0..day).contains(time))?,
                &mut out,
            );
        }
        Type::Float => out.extend(
            number::float(&value.as_number()?.to_string())
                .ok()?
                .to_le_bytes(),
        ),
        Type::Double => out.extend(
            number::double(&value.as_number()?.to_string())
                .ok()?
                .to_le_bytes(),
        ),
        Type::Text | Type::Json(_) | Type::Uuid => {
            wire::push_bytes(value.as_str()?.as_bytes(), &mut out)
        }
        Type::Bytes => wire::push_bytes(&latin_1(value)?, &mut out),
        Type::Fixed(size) => out = latin_1(value).filter(|bytes| bytes.len() == *size)?,
        Type::Enum(symbols) => wire::push_long(
            symbols.iter().position(|symbol| value == symbol)? as i64,
            &mut out,
        ),
        Type::Decimal {
            precision,
            size,
            fixed,
            ..
        } => {
            if !fixed {
                wire::push_long(*size as i64, &mut out);
            }
            out.extend(decimal(&latin_1(value)?, *precision, *size)?);
        }
        Type::Record(record) => {
            let members = value.as_object()?;
            for field in &record.fields {
                out.extend(match (members.get(&field.key), &field.default) {
                    (None, Some(default)) => default.clone(),
                    (given, _) => encode_default(&field.slot, given.unwrap_or(&Value::Null))?,
                });
            }
        }
        // One block for each item is valid, and needs no count.
        Type::Array(items) => {
            for item in value.as_array()? {
                wire::push_long(1, &mut out);
                out.extend(encode_default(items, item)?);
            }
            out.push(0);
        }
        Type::Map(values) => {
            for (key, item) in value.as_object()? {
                wire::push_long(1, &mut out);
                wire::push_bytes(key.as_bytes(), &mut out);
                out.extend(encode_default(values, item)?);
            }
            out.push(0);
        }
    }
    Some(out)
}

/// Resizes a number in two's complement to `size` bytes. Returns `None` if it has more digits than
/// `precision`.
fn decimal(bytes: &[u8], precision: u32, size: usize) -> Option<Vec<u8>> {
    let is_negative = bytes.first().is_some_and(|&first| first >= 0x80);
    let mut padded = vec![if is_negative { 0xff } else { 0 }; size];
    padded.extend_from_slice(bytes);
    let mut limit = vec![0; padded.len()];
    let nines = format!(
        "{}{}",
        if is_negative { "-" } else { "" },
        "9".repeat(precision as usize)
    );
    number::decimal(nines.as_bytes(), precision, 0, &mut limit).ok()?;
    let fits = if is_negative {
        padded >= limit
    } else {
        padded <= limit
    };
    fits.then(|| padded.split_off(bytes.len()))
}

/// Avro spells bytes as a string of the code points 0 to 255.
fn latin_1(value: &Value) -> Option<Vec<u8>> {
    value
        .as_str()?
        .chars()
        .map(|character| u8::try_from(character).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_that_its_type_cannot_hold_is_refused() {
        let two_digits = Type::Decimal {
            precision: 2,
            scale: 1,
            size: 1,
            fixed: true,
        };
        let time = Type::Time {
            zoned: true,
            unit: Unit::Millis,
        };
        for (kind, value, expected) in [
            (&two_digits, json!("c"), Some(vec![99])),
            (&two_digits, json!("d"), None),
            (&two_digits, json!("\u{9d}"), Some(vec![-99i8 as u8])),
            (&two_digits, json!("\u{9c}"), None),
            (&two_digits, json!("\0\0\u{1}"), Some(vec![1])),
            (&two_digits, json!("\u{1}\0"), None),
            (&time, json!(1), Some(vec![2])),
            (&time, json!(-1), None),
            (&time, json!(86_400_000), None),
            (&Type::Float, json!(2), Some(2f32.to_le_bytes().into())),
            (&Type::Float, json!(1e300), None),
        ] {
            assert_eq!(encode(kind, &value), expected, "{kind:?} {value}");
        }
    }
}
