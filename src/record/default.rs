//! Encodes the defaults of a supplied Avro schema, which Avro spells in a JSON of its own.

use serde_json::Value;

use super::wire;
use crate::schema::{Slot, Type};

/// The default in Avro's binary encoding; `None` if no branch takes it.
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
        Type::Int | Type::Date => wire::push_long(i32::try_from(value.as_i64()?).ok()?.into(), &mut out),
        Type::Long | Type::Timestamp { .. } | Type::Time { .. } => wire::push_long(value.as_i64()?, &mut out),
        Type::Float => out.extend((value.as_f64()? as f32).to_le_bytes()),
        Type::Double => out.extend(value.as_f64()?.to_le_bytes()),
        Type::Text | Type::Json(_) | Type::Uuid => wire::push_bytes(value.as_str()?.as_bytes(), &mut out),
        Type::Bytes => wire::push_bytes(&latin_1(value)?, &mut out),
        Type::Fixed(size) => out = latin_1(value).filter(|bytes| bytes.len() == *size)?,
        Type::Enum(symbols) => wire::push_long(symbols.iter().position(|symbol| value == symbol)? as i64, &mut out),
        Type::Decimal { size, fixed, .. } => {
            let bytes = latin_1(value)?;
            if !fixed {
                wire::push_long(*size as i64, &mut out);
            }
            let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { 0xff } else { 0 };
            out.extend(std::iter::repeat_n(sign, size.checked_sub(bytes.len())?).chain(bytes));
        }
        Type::Record(record) => {
            for field in &record.fields {
                out.extend(match (value.as_object()?.get(&field.key), &field.default) {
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

/// Avro spells bytes as a string of the code points 0 to 255.
fn latin_1(value: &Value) -> Option<Vec<u8>> {
    value.as_str()?.chars().map(|character| u8::try_from(character).ok()).collect()
}
