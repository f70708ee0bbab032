//! Cast: changes the type of fields, or of a whole key or value.

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;

use super::date_format::DateFormat;
use super::edit::{Edit, Metadata};
use super::options::Options;
use super::{numbers, structs, timestamp_converter};
use crate::connect::decimal;
use crate::connect::decoder::Notes;
use crate::connect::json::{JsonStyle, JsonWriter};
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Kind, Schema};
use crate::connect::value::Value;
use crate::value::Path;

const TARGETS: [(&str, &Kind); 8] = [
    ("int8", &Kind::Int8),
    ("int16", &Kind::Int16),
    ("int32", &Kind::Int32),
    ("int64", &Kind::Int64),
    ("float32", &Kind::Float32),
    ("float64", &Kind::Float64),
    ("boolean", &Kind::Boolean),
    ("string", &Kind::String),
];

pub enum Cast {
    Whole(&'static Kind),
    Fields(IndexMap<String, &'static Kind>),
}

impl Cast {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        let wanted = "one type, or a list of field:type";
        let entries = options.list("spec");
        let mut fields = IndexMap::new();
        for entry in &entries {
            match entry.split(':').map(str::trim).collect::<Vec<_>>()[..] {
                [kind] if entries.len() == 1 => {
                    return options.choose("spec", kind, &TARGETS).map(Self::Whole);
                }
                [name, kind] => {
                    fields.insert(name.to_owned(), options.choose("spec", kind, &TARGETS)?)
                }
                _ => {
                    return Err(options.says("spec", &format!("has {entry:?}. Set it to {wanted}")));
                }
            };
        }
        if fields.is_empty() {
            return Err(options.missing("spec", wanted));
        }
        Ok(Self::Fields(fields))
    }
}

impl Edit for Cast {
    fn schema(&self, input: &Schema) -> Outcome<Schema> {
        match self {
            Self::Whole(target) => Ok(cast_schema(input, target)),
            Self::Fields(targets) => structs::retyped(input, |field| {
                let target = targets.get(&field.name);
                Ok(target.map(|target| cast_schema(&field.schema, target)))
            }),
        }
    }

    fn value<'a>(
        &'a self,
        input: Option<&Schema>,
        value: Value<'a>,
        _: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>> {
        match self {
            Self::Whole(target) => cast(input, value, target)
                .map_err(|problem| format!("cannot cast its input, which {problem}")),
            Self::Fields(targets) => {
                let mut members = structs::members(input, value)?;
                for (name, target) in targets {
                    structs::update(input, &mut members, name, "cast", |schema, value| {
                        cast(schema, value, target)
                    })?;
                }
                Ok(Value::Struct(members))
            }
        }
    }
}

/// A default that cannot be cast is left out.
fn cast_schema(input: &Schema, target: &Kind) -> Schema {
    let default = input.default.clone();
    Schema::required(target.clone())
        .optional_if(input.is_optional)
        .with_default(default.and_then(|default| cast(Some(input), default, target).ok()))
}

/// An error follows the word "which".
fn cast<'a>(schema: Option<&Schema>, value: Value<'a>, target: &Kind) -> Outcome<Value<'a>> {
    if schema.is_some_and(|schema| schema.kind == Kind::Any) {
        return cast_opaque(value, target);
    }
    let is_variable = schema.is_some_and(|schema| schema.logical == Some(Logical::VariableDecimal));
    let variable = decimal::variable(&value)
        .filter(|_| is_variable)
        .map(|(unscaled, scale)| (unscaled.to_vec(), scale));
    let (logical, value) = match value {
        _ if let Some((unscaled, scale)) = variable => {
            let precision = None;
            (
                Some(Logical::Decimal { precision, scale }),
                Value::Bytes(unscaled.into()),
            )
        }
        Value::Logical(logical, value) => (Some(logical), *value),
        value => (schema.and_then(Schema::native_logical), value),
    };
    if *target == Kind::String {
        return to_text(logical, value);
    }
    let value = match (logical, value) {
        (Some(Logical::Decimal { scale, .. }), Value::Bytes(unscaled)) => {
            Value::Number(decimal::to_text(&unscaled, scale)?.into())
        }
        (_, Value::Bool(flag)) => Value::Int(flag.into()),
        (_, Value::Float(number)) => Value::Double(number.into()),
        (_, value) => value,
    };
    let cast = match target {
        Kind::Boolean => to_boolean(&value).map(Value::Bool),
        Kind::Float32 => to_float(&value).map(Value::Float),
        Kind::Float64 => to_double(&value).map(Value::Double),
        _ => to_integer(&value)
            .filter(|&number| target.holds(number))
            .map(Value::Int),
    };
    cast.ok_or_else(|| does_not_fit(&value, target))
}

fn does_not_fit(value: &Value, target: &Kind) -> String {
    format!(
        "is {} that does not fit the type {}",
        structs::described(value),
        target.name()
    )
}

/// A value of any type is stored as JSON text, so that text is all that it can become.
fn cast_opaque<'a>(value: Value<'a>, target: &Kind) -> Outcome<Value<'a>> {
    if *target != Kind::String {
        return Err("has no single type, and so can only become a string".to_owned());
    }
    let mut text = Vec::new();
    let mut writer = JsonWriter {
        style: JsonStyle::default(),
        notes: &mut Notes::default(),
        out: &mut text,
    };
    writer
        .push(None, &value, &Path::Root)
        .map_err(|_| "cannot be written as JSON")?;
    Ok(Value::Text(
        String::from_utf8_lossy(&text).into_owned().into(),
    ))
}

fn to_boolean(value: &Value) -> Option<bool> {
    match value {
        Value::Text(text) => Some(text.eq_ignore_ascii_case("true")),
        Value::Number(digits) => Some(numbers::truncated(digits) != Some(0)),
        _ => to_double(value)
            .filter(|number| !number.is_nan())
            .map(|number| number.abs() >= 1.0),
    }
}

fn to_integer(value: &Value) -> Option<i64> {
    match value {
        Value::Int(number) => Some(*number),
        Value::Double(number) if number.is_finite() => (*number as i128).try_into().ok(),
        Value::Number(digits) => numbers::truncated(digits),
        Value::Text(text) => text.parse().ok(),
        _ => None,
    }
}

fn to_float(value: &Value) -> Option<f32> {
    match value {
        Value::Int(number) => Some(*number as f32),
        Value::Double(wide) => {
            Some(*wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite())
        }
        Value::Number(text) | Value::Text(text) => numbers::parse_float(text),
        _ => None,
    }
}

fn to_double(value: &Value) -> Option<f64> {
    match value {
        Value::Int(number) => Some(*number as f64),
        Value::Double(number) => Some(*number),
        Value::Number(text) | Value::Text(text) => numbers::parse_float(text),
        _ => None,
    }
}

fn to_text(logical: Option<Logical>, value: Value) -> Outcome<Value> {
    let text = match (logical, value) {
        (Some(Logical::Decimal { scale, .. }), Value::Bytes(unscaled)) => {
            numbers::decimal_text(&unscaled, scale)?
        }
        (Some(logical), Value::Int(count)) => {
            DateFormat::iso(logical).print(timestamp_converter::millis_of(logical, count))?
        }
        (_, text @ Value::Text(_)) => return Ok(text),
        (_, Value::Bool(flag)) => flag.to_string(),
        (_, Value::Int(number)) => number.to_string(),
        (_, Value::Float(number)) => numbers::float_text(number),
        (_, Value::Double(number)) => numbers::float_text(number),
        (_, Value::Number(digits)) => numbers::plain_number_text(&digits),
        (_, Value::Bytes(bytes)) => BASE64_STANDARD.encode(bytes),
        (_, other) => return Err(does_not_fit(&other, &Kind::String)),
    };
    Ok(Value::Text(text.into()))
}
