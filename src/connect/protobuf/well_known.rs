//! The messages that stand for one value, such as a time, a decimal or a piece of JSON.

use std::borrow::Cow;

use jiff::civil::Date;
use protox::prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::field_meta::FieldMeta;
use crate::connect::decimal;
use crate::connect::decoder::Dialect;
use crate::connect::logical::{Logical, TimeUnit};
use crate::connect::value::{Member, Value};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// Beyond this, a count of microseconds would overflow or be taken for an infinity.
const MAX_SECONDS: u64 = 9_000_000_000_000;
/// Every whole number up to this is exact as a double.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WellKnown {
    Wrapper,
    Timestamp(TimeUnit),
    Date,
    TimeOfDay(TimeUnit),
    Decimal {
        precision: Option<u32>,
        scale: i32,
    },
    /// A decimal whose field declares no scale, so each value keeps its own.
    VariableDecimal,
    JsonObject,
    JsonList,
    JsonValue,
}

/// A value, and whether it lost a fraction of a second. An error can follow "its field x".
type Converted<'a> = Result<(Value<'a>, bool), &'static str>;

impl WellKnown {
    /// A message that has such a name and other fields is an ordinary one.
    pub fn of(message: &MessageDescriptor, dialect: Dialect, meta: FieldMeta) -> Option<Self> {
        let unit = match dialect {
            Dialect::Own => TimeUnit::Micros,
            Dialect::Confluent => TimeUnit::Millis,
        };
        let (known, types): (_, &[_]) = match message.full_name() {
            "google.protobuf.BoolValue" => (Self::Wrapper, &["bool"]),
            "google.protobuf.BytesValue" => (Self::Wrapper, &["bytes"]),
            "google.protobuf.DoubleValue" => (Self::Wrapper, &["double"]),
            "google.protobuf.FloatValue" => (Self::Wrapper, &["float"]),
            "google.protobuf.Int32Value" => (Self::Wrapper, &["int32"]),
            "google.protobuf.Int64Value" => (Self::Wrapper, &["int64"]),
            "google.protobuf.StringValue" => (Self::Wrapper, &["string"]),
            "google.protobuf.UInt32Value" => (Self::Wrapper, &["uint32"]),
            "google.protobuf.UInt64Value" => (Self::Wrapper, &["uint64"]),
            "google.protobuf.Timestamp" => (Self::Timestamp(unit), &["int64", "int32"]),
            "google.type.Date" => (Self::Date, &["int32"; 3]),
            "google.type.TimeOfDay" => (Self::TimeOfDay(unit), &["int32"; 4]),
            "confluent.type.Decimal" => (Self::decimal(meta), &["bytes", "uint32", "int32"]),
            "google.protobuf.Struct" => (Self::JsonObject, &["map<string>"]),
            "google.protobuf.ListValue" => (Self::JsonList, &["repeated google.protobuf.Value"]),
            "google.protobuf.Value" => (
                Self::JsonValue,
                &[
                    "oneof google.protobuf.NullValue",
                    "oneof double",
                    "oneof string",
                    "oneof bool",
                    "oneof google.protobuf.Struct",
                    "oneof google.protobuf.ListValue",
                ],
            ),
            _ => return None,
        };
        let declared = &message.descriptor_proto().field;
        let is_standard = declared.len() == types.len()
            && message.oneofs().len() <= 1
            && (declared.iter().zip(types).zip(1..)).all(|((field, wanted), number)| {
                let found = message.get_field(number);
                found.is_some_and(|one| one.name() == field.name() && type_of(&one) == *wanted)
            });
        is_standard.then_some(known)
    }

    fn decimal(
        FieldMeta {
            precision, scale, ..
        }: FieldMeta,
    ) -> Self {
        scale.map_or(Self::VariableDecimal, |scale| Self::Decimal {
            precision,
            scale,
        })
    }

    pub fn is_json(message: &MessageDescriptor) -> bool {
        matches!(
            Self::of(message, Dialect::Own, FieldMeta::default()),
            Some(Self::JsonObject | Self::JsonList | Self::JsonValue)
        )
    }

    pub fn logical(self) -> Option<Logical> {
        Some(match self {
            Self::Timestamp(unit) => Logical::instant(unit),
            Self::Date => Logical::Date,
            Self::TimeOfDay(unit) => Logical::Time(unit),
            Self::Decimal { precision, scale } => Logical::Decimal { precision, scale },
            Self::VariableDecimal => Logical::VariableDecimal,
            Self::Wrapper | Self::JsonObject | Self::JsonList | Self::JsonValue => return None,
        })
    }

    /// Makes the value from the message's fields, which are in the order of their numbers.
    pub fn convert(self, mut members: Vec<Member<'_>>) -> Converted<'_> {
        let numbers = [0, 1, 2, 3].map(|place| match members.get(place) {
            Some(&(_, Value::Int(number))) => number,
            _ => 0,
        });
        let first = members.first_mut().map(|(_, value)| std::mem::take(value));
        let value = match (self, first.unwrap_or_default()) {
            (Self::Timestamp(unit), _) => return timestamp(numbers, unit),
            (Self::TimeOfDay(unit), _) => return time_of_day(numbers, unit),
            (Self::Date, _) => date(numbers).ok_or("is not a whole, valid date")?,
            (Self::Decimal { scale, .. }, unscaled) => {
                rescaled(decimal_bytes(unscaled), numbers[2], scale)
                    .ok_or("is a decimal that does not fit the declared scale")?
            }
            (Self::VariableDecimal, unscaled) => Value::Struct(vec![
                ("scale".into(), Value::Int(numbers[2])),
                ("value".into(), Value::Bytes(decimal_bytes(unscaled))),
            ]),
            (Self::JsonObject, Value::Map(entries)) => json_object(entries),
            (Self::JsonValue, _) => json_value(members),
            (Self::Wrapper | Self::JsonList | Self::JsonObject, value) => value,
        };
        Ok((value, false))
    }
}

fn type_of(field: &FieldDescriptor) -> String {
    let name = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            return format!("map<{:?}>", entry.map_entry_key_field().kind());
        }
        Kind::Message(message) => message.full_name().to_owned(),
        Kind::Enum(enumeration) => enumeration.full_name().to_owned(),
        scalar => format!("{scalar:?}"),
    };
    match field.containing_oneof() {
        Some(_) => format!("oneof {name}"),
        None if field.is_list() => format!("repeated {name}"),
        None => name,
    }
}

/// The number as the unscaled value of a decimal.
pub fn unsigned_bytes(number: u64) -> Value<'static> {
    let bytes = u128::from(number).to_be_bytes();
    // One more bit than the number has keeps the sign positive.
    let length = (u64::BITS - number.leading_zeros()) as usize / 8 + 1;
    Value::Bytes(bytes[bytes.len() - length..].to_vec().into())
}

fn count(seconds: i64, nanos: i64, unit: TimeUnit) -> Option<(Value<'static>, bool)> {
    if seconds.unsigned_abs() > MAX_SECONDS || !(0..NANOS_PER_SECOND).contains(&nanos) {
        return None;
    }
    let step = unit.nanos() as i64;
    let count = seconds.checked_mul(NANOS_PER_SECOND / step)? + nanos / step;
    Some((Value::Int(count), nanos % step != 0))
}

fn timestamp([seconds, nanos, ..]: [i64; 4], unit: TimeUnit) -> Converted<'static> {
    count(seconds, nanos, unit).ok_or("is a timestamp that is out of range")
}

/// Google allows 24:00 and a leap second.
fn time_of_day([hours, minutes, seconds, nanos]: [i64; 4], unit: TimeUnit) -> Converted<'static> {
    let total = (hours * 60 + minutes) * 60 + seconds;
    let is_valid = hours >= 0
        && (0..60).contains(&minutes)
        && (0..=60).contains(&seconds)
        && (total, nanos) <= (86_400, 0);
    let time = count(total, nanos, unit).filter(|_| is_valid);
    time.ok_or("is not a valid time of day")
}

/// A zero stands for a missing part, as in a birthday with no year. No column of dates holds that.
fn date([year, month, day, _]: [i64; 4]) -> Option<Value<'static>> {
    let year = i16::try_from(year).ok().filter(|&year| year > 0)?;
    let date = Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    let passed = date.duration_since(Date::constant(1970, 1, 1));
    Some(Value::Int(passed.as_hours() / 24))
}

/// Java cannot read a number of no bytes.
fn decimal_bytes(value: Value<'_>) -> Cow<'_, [u8]> {
    match value {
        Value::Bytes(bytes) if !bytes.is_empty() => bytes,
        _ => Cow::Borrowed(&[0]),
    }
}

fn rescaled(unscaled: Cow<'_, [u8]>, from: i64, to: i32) -> Option<Value<'_>> {
    if from == i64::from(to) {
        return Some(Value::Bytes(unscaled));
    }
    let text = decimal::to_text(&unscaled, from.try_into().ok()?).ok()?;
    Some(Value::Bytes(decimal::from_text(&text, to)?.into()))
}

fn json_object<'a>(entries: Vec<(Value<'a>, Value<'a>)>) -> Value<'a> {
    let member = |(key, value)| match key {
        Value::Text(name) => Some((name, value)),
        _ => None,
    };
    Value::Struct(entries.into_iter().filter_map(member).collect())
}

/// The first member stands for null. A whole number is written without a fraction.
fn json_value(members: Vec<Member<'_>>) -> Value<'_> {
    let mut values = members.into_iter().skip(1).map(|(_, value)| value);
    match values.find(|value| !value.is_null()).unwrap_or_default() {
        Value::Double(number)
            if number.abs() <= MAX_EXACT && (number as i64 as f64).total_cmp(&number).is_eq() =>
        {
            Value::Int(number as i64)
        }
        value => value,
    }
}
