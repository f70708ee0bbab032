//! Compares a stored row with its record, without the connector's own value rules.

use std::collections::BTreeSet;

use serde_json::Value;

use super::dates;
use super::read_back::{Columns, Stored};
use crate::schema::{Field, Slot, Type, Unit, names};

/// The paths of a record's values that its row does not hold.
#[derive(Default)]
pub struct LostPaths {
    pub nulled: BTreeSet<String>,
    pub undeclared: BTreeSet<String>,
    is_supplied: bool,
}

/// Panics if a value was stored as another.
pub fn compare(record: &Value, row: &Columns, fields: &[Field], is_supplied: bool) -> LostPaths {
    let mut lost = LostPaths {
        is_supplied,
        ..LostPaths::default()
    };
    lost.fields(record, row, fields, "");
    lost
}

impl LostPaths {
    fn fields(&mut self, object: &Value, stored: &Columns, fields: &[Field], prefix: &str) {
        let object = &if self.is_supplied {
            respelled(object, fields)
        } else {
            object.clone()
        };
        let keys = object.as_object().unwrap().keys();
        let undeclared = keys.filter(|key| fields.iter().all(|field| field.key != **key));
        self.undeclared
            .extend(undeclared.map(|key| format!("{prefix}{key}")));
        for field in fields
            .iter()
            .filter(|field| field.default.is_none() || !object[&field.key].is_null())
        {
            let stored = stored.get(&field.column).unwrap_or(&Stored::Null);
            self.slot(
                &object[&field.key],
                stored,
                &field.slot,
                format!("{prefix}{}", field.key),
            );
        }
    }

    fn slot(&mut self, value: &Value, stored: &Stored, slot: &Slot, path: String) {
        let Stored::Option(option, stored) = stored else {
            if !value.is_null() {
                self.nulled.insert(path);
            }
            return;
        };
        match (&slot.options[*option], &**stored, value) {
            (Type::Record(record), Stored::Record(stored), Value::Object(_)) => {
                self.fields(value, stored, &record.fields, &format!("{path}."));
            }
            (Type::Array(slot), Stored::List(stored), Value::Array(items))
                if stored.len() == items.len() =>
            {
                for (index, (item, stored)) in items.iter().zip(stored).enumerate() {
                    self.slot(item, stored, slot, format!("{path}.[{index}]"));
                }
            }
            (Type::Map(slot), Stored::Map(stored), Value::Object(entries))
                if stored.len() == entries.len() =>
            {
                for (key, value) in entries {
                    self.slot(value, &stored[key], slot, format!("{path}.{key}"));
                }
            }
            (kind, stored, _) => {
                assert!(
                    !value.is_null() && is_same(kind, stored, value),
                    "{path}: {value} became {kind:?} {stored:?}"
                );
            }
        }
    }
}

/// The object with the keys that a supplied schema spells in another way renamed.
fn respelled(object: &Value, fields: &[Field]) -> Value {
    let mut renamed = serde_json::Map::new();
    for (key, value) in object.as_object().unwrap() {
        let name = names::sanitise(key);
        let is_free = object.get(&name).is_none() && !renamed.contains_key(&name);
        let is_renamed = is_free && fields.iter().any(|field| field.key == name);
        renamed.insert(if is_renamed { name } else { key.clone() }, value.clone());
    }
    renamed.into()
}

/// Compact JSON, with control characters in upper-case hexadecimal as Airbyte's connector writes
/// them.
pub fn json_text(value: &Value) -> String {
    let upper = |part: &str| {
        (0..0x20).fold(part.to_owned(), |text, code| {
            text.replace(&format!(r"\u{code:04x}"), &format!(r"\u{code:04X}"))
        })
    };
    value
        .to_string()
        .split(r"\\")
        .map(upper)
        .collect::<Vec<_>>()
        .join(r"\\")
}

fn is_same(kind: &Type, stored: &Stored, value: &Value) -> bool {
    let json = json_text(value);
    let text = value.as_str().unwrap_or(&json);
    let number = text.trim_ascii();
    // Spellings that only this connector reads are left to the tests of its parser.
    let unless_unknown =
        |expected: Option<i64>, stored| value.is_string() && expected.is_none_or(|it| it == stored);
    let in_unit = |micros: i64, unit| {
        if unit == Unit::Millis {
            micros.div_euclid(1000)
        } else {
            micros
        }
    };
    match (kind, stored) {
        (Type::Json(_), Stored::Text(stored)) => *stored == json,
        (Type::Text | Type::Enum(_), Stored::Text(stored)) => stored == text,
        (Type::Uuid, Stored::Text(stored)) => text
            .parse::<uuid::Uuid>()
            .is_ok_and(|id| id.to_string() == *stored),
        (Type::Bytes | Type::Fixed(_), Stored::Bytes(stored)) => stored == text.as_bytes(),
        (Type::Boolean, Stored::Boolean(stored)) => {
            number.eq_ignore_ascii_case(&stored.to_string())
        }
        (Type::Double, &Stored::Number(stored)) => number.parse() == Ok(stored),
        (Type::Float, &Stored::Number(stored)) => number.parse() == Ok(stored as f32),
        (Type::Long | Type::Int, &Stored::Integer(stored)) => is_integer(number, stored),
        (Type::Timestamp { .. }, &Stored::Integer(stored)) if value.is_number() => {
            is_integer(number, stored)
        }
        (Type::Date, &Stored::Integer(stored)) => {
            unless_unknown(text.parse().ok().and_then(dates::days), stored)
        }
        (&Type::Timestamp { zoned, unit, .. }, &Stored::Integer(stored)) => {
            let local = text
                .parse()
                .ok()
                .and_then(dates::local_micros)
                .filter(|_| !zoned || !text.contains(['[', '+']));
            let instant = text.parse().ok().map(dates::micros).filter(|_| zoned);
            unless_unknown(
                instant.or(local).map(|micros| in_unit(micros, unit)),
                stored,
            )
        }
        (&Type::Time { zoned, unit }, &Stored::Integer(stored)) => {
            let local = text
                .parse()
                .ok()
                .filter(|_| !zoned || !text.contains(['[', '+', '-']));
            unless_unknown(
                local.map(|time| in_unit(dates::micros_of_day(time), unit)),
                stored,
            )
        }
        (&Type::Decimal { scale, .. }, Stored::Bytes(bytes)) => {
            let fill = if bytes[0] < 0x80 { 0 } else { 0xff };
            let digits = bytes.iter().skip_while(|&&byte| byte == fill);
            let unscaled = digits.fold(-f64::from(fill & 1), |value, &byte| {
                value * 256.0 + f64::from(byte)
            });
            let expected = number.parse::<f64>().unwrap() * 10f64.powi(scale as i32);
            !expected.is_finite() || (unscaled - expected).abs() <= expected.abs() * 1e-9
        }
        _ => false,
    }
}

fn is_integer(text: &str, stored: i64) -> bool {
    text.parse().map_or_else(
        |_| text.parse() == Ok(stored as f64),
        |exact: i64| exact == stored,
    )
}
