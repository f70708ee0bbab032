//! Reads one boolean, number or text into its column.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::connect::decimal;
use crate::connect::logical::Logical;
use crate::connect::schema::{Kind, Schema};
use crate::connect::times::Time;
use crate::connect::value::Value;
use crate::json::{self, Json};
use crate::value::{integer, quoted_non_finite};

/// `None` if the column cannot hold it.
pub fn read<'a>(schema: &Schema, is_time: bool, json: Json<'a>) -> Option<Value<'a>> {
    Some(match (&schema.kind, json.kind()) {
        (Kind::Boolean, json::Kind::True) => Value::Bool(true),
        (Kind::Boolean, json::Kind::False) => Value::Bool(false),
        (Kind::String, json::Kind::String) if is_time => time(schema.logical?, json)?,
        (Kind::String, json::Kind::String) => Value::Text(json.text()?),
        (Kind::Bytes, json::Kind::String) => {
            Value::Bytes(BASE64_STANDARD.decode(&*json.text()?).ok()?.into())
        }
        (Kind::Float32, json::Kind::String | json::Kind::NonFinite) => {
            Value::Float(non_finite(json)? as f32)
        }
        (Kind::Float64, json::Kind::String | json::Kind::NonFinite) => {
            Value::Double(non_finite(json)?)
        }
        (_, json::Kind::Integer | json::Kind::Decimal) => number(schema, json)?,
        _ => return None,
    })
}

fn number(schema: &Schema, json: Json) -> Option<Value<'static>> {
    let digits = json.raw();
    Some(match (&schema.kind, schema.logical) {
        (Kind::Float32, _) => {
            Value::Float(digits.parse().ok().filter(|one: &f32| one.is_finite())?)
        }
        (Kind::Float64, _) => {
            Value::Double(digits.parse().ok().filter(|one: &f64| one.is_finite())?)
        }
        (Kind::Bytes, Some(Logical::Decimal { scale, .. })) => {
            Value::Bytes(decimal::from_text(digits, scale)?.into())
        }
        (kind, _) => Value::Int(integer(json).ok().filter(|&number| kind.holds(number))?),
    })
}

/// Java quotes a `NaN`, and Python does not.
fn non_finite(json: Json) -> Option<f64> {
    quoted_non_finite(json).or_else(|| json.raw().parse().ok())
}

/// A column of dates would drop a time of day in silence, so it takes none.
fn time(logical: Logical, json: Json<'_>) -> Option<Value<'_>> {
    let text = json.text()?;
    if logical == Logical::IsoDate && text.contains(':') {
        return None;
    }
    let value = Value::Text(text);
    Time::read(logical, &value).map(|_| value)
}
