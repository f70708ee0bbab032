//! MaskField: replaces the values of fields with an empty one, or with a replacement.

use std::sync::Once;

use tracing::warn;

use super::edit::{Edit, Metadata};
use super::options::Options;
use super::{numbers, structs};
use crate::connect::decimal;
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Kind, Schema};
use crate::connect::value::Value;

pub struct MaskField {
    fields: Vec<String>,
    replacement: Option<String>,
    /// The name of the setting that lists the fields.
    setting: String,
    warning: Once,
}

impl MaskField {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        let fields = options.list("fields");
        if fields.is_empty() {
            return Err(options.missing("fields", "the names of the fields to mask"));
        }
        let replacement = options.text("replacement");
        if replacement.as_deref() == Some("") {
            return Err(options.says("replacement", "is empty. Remove it, or give it a value"));
        }
        Ok(Self {
            fields,
            replacement,
            setting: options.name("fields"),
            warning: Once::new(),
        })
    }

    /// An error follows the word "which".
    fn mask<'a>(&'a self, schema: Option<&Schema>, value: Value<'a>) -> Outcome<Value<'a>> {
        let replacement = self.replacement.as_deref();
        let kind = schema.map(|schema| &schema.kind);
        let digits = replacement.unwrap_or("0");
        let integer = || {
            let fits = |&number: &i64| kind.is_none_or(|kind| kind.holds(number));
            numbers::truncated(digits).filter(fits).map(Value::Int)
        };
        // These have an empty value, but take no replacement.
        let empty = |value| replacement.is_none().then_some(value);
        let text = Value::Text(replacement.unwrap_or_default().into());
        let masked = match (schema.and_then(Schema::native_logical), &value) {
            _ if kind == Some(&Kind::Any) => Some(text),
            (Some(Logical::Decimal { scale, .. }), _) => {
                decimal::from_text(digits, scale).map(|unscaled| Value::Bytes(unscaled.into()))
            }
            (Some(_), _) => empty(Value::Int(0)),
            _ if schema.is_some_and(|schema| schema.logical == Some(Logical::VariableDecimal)) => {
                decimal::from_text(digits, 0).map(|unscaled| {
                    let value = Value::Bytes(unscaled.into());
                    Value::Struct(vec![
                        ("scale".into(), Value::Int(0)),
                        ("value".into(), value),
                    ])
                })
            }
            (_, Value::Text(_)) => Some(text),
            (_, Value::Int(_)) => integer(),
            (_, Value::Number(old)) if numbers::is_integer(old) => integer(),
            (_, Value::Number(_) | Value::Double(_)) => {
                numbers::parse_float(digits).map(Value::Double)
            }
            (_, Value::Float(_)) => numbers::parse_float(digits).map(Value::Float),
            (_, Value::Bool(_)) => empty(Value::Bool(false)),
            (_, Value::Bytes(_)) => empty(Value::Bytes(Vec::new().into())),
            (_, Value::Array(_)) => empty(Value::Array(Vec::new())),
            (_, Value::Map(_)) => empty(Value::Map(Vec::new())),
            (_, Value::Logical(logical, _)) => {
                empty(Value::Logical(*logical, Box::new(Value::Int(0))))
            }
            (_, Value::Struct(_)) if schema.is_none() => empty(Value::Struct(Vec::new())),
            (_, other) => return Err(format!("is {}", structs::described(other))),
        };
        masked.ok_or_else(|| "has a type that cannot hold the replacement".to_owned())
    }
}

/// `None` if a mask fits the schema. It is no symbol of an enum, no UUID and no ISO time.
fn masked_schema(input: &Schema) -> Option<Schema> {
    let kind = match input.kind {
        Kind::Fixed(_) if input.native_logical().is_some() => {
            return Some(Schema {
                kind: Kind::Bytes,
                ..input.clone()
            });
        }
        Kind::Enum(_) | Kind::Any => Kind::String,
        Kind::Fixed(_) => Kind::Bytes,
        Kind::String | Kind::Bytes if input.logical != input.native_logical() => input.kind.clone(),
        _ => return None,
    };
    Some(Schema::required(kind).optional_if(input.is_optional))
}

impl Edit for MaskField {
    fn schema(&self, input: &Schema) -> Outcome<Schema> {
        // Connect says nothing, and a misspelt name leaves its field in clear.
        if let Some(name) = self
            .fields
            .iter()
            .find(|name| structs::child(input, name).is_none())
        {
            self.warning.call_once(|| {
                warn!(
                    "The setting {} names {name}, which a record's schema lacks at its top level, \
                     so nothing is masked for it. Check its spelling.",
                    self.setting
                );
            });
        }
        structs::retyped(input, |field| {
            Ok(masked_schema(&field.schema).filter(|_| self.fields.contains(&field.name)))
        })
    }

    fn value<'a>(
        &'a self,
        input: Option<&Schema>,
        value: Value<'a>,
        _: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>> {
        let mut members = structs::members(input, value)?;
        for name in &self.fields {
            structs::update(input, &mut members, name, "mask", |schema, value| {
                self.mask(schema, value)
            })?;
        }
        Ok(Value::Struct(members))
    }
}
