//! The value rules: what each type takes. Anything that needs no guess is converted.

use std::borrow::Cow;
use std::ops::Range;

use super::change::CoercionError;
use super::number;
use super::record::ValueCounts;
use super::temporal::{self, Moment, TimeOfDay};
use super::wire::{self, PRESENT};
use crate::json::{Json, Kind, reader, text};
use crate::schema::{Plain, Slot, Source, Type, Unit};

/// Appends a null, unless the slot cannot hold one.
#[inline(always)]
pub(super) fn push_null(slot: &Slot, out: &mut Vec<u8>, counts: &mut ValueCounts) -> Option<()> {
    let branch = slot.null_branch?;
    if slot.tagged {
        wire::push_long(branch as i64, out);
    }
    counts.nulls += slot.columns;
    Some(())
}

/// Appends the branch and the value, as [`push_scalar`] would, if the value is in its type's usual
/// form. Returns whether it was.
#[inline(always)]
pub(super) fn push_plain(plain: Plain, value: Json, out: &mut Vec<u8>) -> bool {
    let long = match (plain, value.kind(), value.plain_text()) {
        (Plain::Text, _, Some(text)) => {
            out.push(PRESENT);
            wire::push_long(text.len() as i64, out);
            wire::push_first(text.len(), value.onward(), out);
            return true;
        }
        (Plain::Boolean, kind @ (Kind::True | Kind::False), _) => {
            out.extend_from_slice(&[PRESENT, u8::from(kind == Kind::True)]);
            return true;
        }
        (Plain::Double, Kind::Integer | Kind::Decimal, _) => {
            let Some((double, _)) = reader::short_double(value.raw_onward()) else {
                return false;
            };
            out.push(PRESENT);
            out.extend_from_slice(&double.to_le_bytes());
            return true;
        }
        (Plain::Long, Kind::Integer, _) => number::integer_token(value.raw_bytes()).ok(),
        (Plain::Date, _, Some(text)) => temporal::usual_days(text),
        (Plain::Instant, _, Some(text)) => temporal::usual_micros(text),
        _ => None,
    };
    if let Some(long) = long {
        out.push(PRESENT);
        wire::push_long(long, out);
    }
    long.is_some()
}

/// Appends `value` in Avro's binary encoding. After an error, the caller must discard what was
/// appended.
#[inline(always)]
pub(super) fn push_scalar(
    kind: &Type,
    value: Json,
    out: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
) -> Result<(), CoercionError> {
    match kind {
        Type::Text => match value.plain_text() {
            Some(plain) => wire::push_bytes(plain, out),
            None => push_written(text::push_text, value, out, scratch),
        },
        Type::Long => wire::push_long(integer(value)?, out),
        Type::Double => {
            out.extend_from_slice(&number::double(&decimal_text(value)?)?.to_le_bytes())
        }
        Type::Boolean => out.push(u8::from(boolean(value)?)),
        _ => return push_other(kind, value, out, scratch),
    }
    Ok(())
}

fn push_other(
    kind: &Type,
    value: Json,
    out: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
) -> Result<(), CoercionError> {
    match *kind {
        Type::Json(_) => push_written(text::push_compact, value, out, scratch),
        Type::Date => wire::push_long(narrow(Moment::parse(&string(value)?)?.days)?, out),
        // Only a supplied schema says in which unit a number counts.
        Type::Timestamp {
            source: Source::Supplied,
            ..
        } if value.is_number() => wire::push_long(integer(value)?, out),
        Type::Timestamp { zoned, unit, .. } => {
            let moment = Moment::parse(&string(value)?)?;
            let micros = if zoned {
                moment.utc_micros()?
            } else {
                moment.local_micros()?
            };
            wire::push_long(in_unit(micros, unit), out);
        }
        Type::Time { zoned, unit } => {
            let time = TimeOfDay::parse(&string(value)?)?;
            let micros = if zoned {
                time.utc_micros()?
            } else {
                time.local_micros()
            };
            wire::push_long(in_unit(micros, unit), out);
        }
        Type::Int => wire::push_long(narrow(integer(value)?)?, out),
        Type::Float => out.extend_from_slice(&number::float(&decimal_text(value)?)?.to_le_bytes()),
        Type::Bytes => wire::push_bytes(&string(value)?, out),
        Type::Fixed(size) => match string(value)? {
            bytes if bytes.len() == size => out.extend_from_slice(&bytes),
            _ => return Err(CoercionError::Unreadable),
        },
        Type::Uuid => {
            let id = uuid::Uuid::try_parse_ascii(&string(value)?)
                .map_err(|_| CoercionError::Unreadable)?;
            wire::push_bytes(
                id.hyphenated()
                    .encode_lower(&mut uuid::Uuid::encode_buffer())
                    .as_bytes(),
                out,
            );
        }
        Type::Enum(ref symbols) => {
            let name = string(value)?;
            let index = symbols
                .iter()
                .position(|symbol| *symbol.as_bytes() == *name)
                .ok_or(CoercionError::Unreadable)?;
            wire::push_long(index as i64, out);
        }
        Type::Decimal {
            precision,
            scale,
            size,
            fixed,
        } => {
            if !fixed {
                wire::push_long(size as i64, out);
            }
            let start = out.len();
            out.resize(start + size, 0);
            number::decimal(
                decimal_text(value)?.as_bytes(),
                precision,
                scale,
                &mut out[start..],
            )?;
        }
        _ => return Err(CoercionError::Unreadable),
    }
    Ok(())
}

/// The length comes first, and is known only once the text is written.
fn push_written(
    write: fn(Json, &mut Vec<u8>),
    value: Json,
    out: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
) {
    write(value, text::cleared(scratch));
    wire::push_bytes(scratch, out);
}

#[inline(always)]
fn string(value: Json<'_>) -> Result<Cow<'_, [u8]>, CoercionError> {
    if value.kind() == Kind::String {
        Ok(value.name())
    } else {
        Err(CoercionError::Unreadable)
    }
}

#[inline]
fn boolean(value: Json) -> Result<bool, CoercionError> {
    match value.kind() {
        Kind::True => Ok(true),
        Kind::False => Ok(false),
        _ => match string(value)?.trim_ascii() {
            word if word.eq_ignore_ascii_case(b"true") => Ok(true),
            word if word.eq_ignore_ascii_case(b"false") => Ok(false),
            _ => Err(CoercionError::Unreadable),
        },
    }
}

#[inline(always)]
pub fn integer(value: Json) -> Result<i64, CoercionError> {
    match value.kind() {
        Kind::Integer => number::integer_token(value.raw_bytes()),
        Kind::Decimal => number::integer(value.raw_bytes()),
        _ => number::integer(&string(value)?),
    }
}

#[inline]
fn decimal_text(value: Json<'_>) -> Result<Cow<'_, str>, CoercionError> {
    if value.is_number() {
        return Ok(Cow::Borrowed(value.raw()));
    }
    match value.text().filter(|text| number::is_decimal(text)) {
        Some(Cow::Borrowed(text)) => Ok(Cow::Borrowed(text.trim_ascii())),
        Some(Cow::Owned(text)) => Ok(Cow::Owned(text.trim_ascii().to_owned())),
        None => Err(CoercionError::Unreadable),
    }
}

/// The milliseconds from 1973 to the end of 9999. A number that lands outside them is probably in
/// another unit than was assumed.
pub const LIKELY_MILLIS: Range<i128> = 94_694_400_000..253_402_300_800_000;

/// Nanoseconds since 1970, from a number or a string of digits in which each unit is `unit_nanos`
/// long.
#[inline]
pub fn epoch_nanos(value: Json, unit_nanos: i64) -> Option<i128> {
    if let Ok(whole) = integer(value) {
        return Some(i128::from(whole) * i128::from(unit_nanos));
    }
    let units = number::double(&decimal_text(value).ok()?)
        .ok()
        .filter(|units| units.abs() < 1e25)?;
    // A double holds today's seconds to a few hundred nanoseconds, so a fraction is rounded to
    // microseconds.
    let fraction_micros = ((units - units.floor()) * unit_nanos as f64 / 1000.0).round();
    Some(units.floor() as i128 * i128::from(unit_nanos) + fraction_micros as i128 * 1000)
}

fn narrow(value: i64) -> Result<i64, CoercionError> {
    i32::try_from(value)
        .map(i64::from)
        .map_err(|_| CoercionError::OutOfRange)
}

#[inline]
fn in_unit(micros: i64, unit: Unit) -> i64 {
    match unit {
        Unit::Millis => micros.div_euclid(1000),
        Unit::Micros => micros,
    }
}
