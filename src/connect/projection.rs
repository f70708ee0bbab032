//! Fits a value to another version of its schema, for `schema.compatibility`.

use super::decoder::Notes;
use super::schema::{Field, Kind, Schema};
use super::value::Value;
use crate::value::{Finding, Path};

/// `None` if the value would change, other than by gaining or losing fields or by a promotion.
pub fn project<'a>(
    value: Value<'a>,
    from: &Schema,
    to: &Schema,
    path: &Path,
    notes: &mut Notes,
) -> Option<Value<'a>> {
    if value.is_null() {
        return to.is_optional.then_some(value);
    }
    if from.logical != to.logical {
        return None;
    }
    Some(match (value, &from.kind, &to.kind) {
        (Value::Struct(members), Kind::Struct(old), Kind::Struct(new)) => {
            let mut left: Vec<_> = old.iter().zip(members).map(Some).collect();
            let mut member = |Field { name, schema }: &Field| {
                let found = left
                    .iter_mut()
                    .find_map(|entry| entry.take_if(|(old, _)| old.name == *name));
                Some(match found {
                    Some((old, (key, value))) => (
                        key,
                        project(value, &old.schema, schema, &Path::Field(path, name), notes)?,
                    ),
                    None if schema.is_optional => (name.clone().into(), Value::Null),
                    None => (name.clone().into(), schema.default.clone()?),
                })
            };
            let members = new.iter().map(&mut member).collect::<Option<_>>()?;
            for (_, (name, _)) in left
                .iter()
                .flatten()
                .filter(|(_, (_, value))| !value.is_null())
            {
                notes.add(Finding::Projected, &Path::Field(path, name));
            }
            Value::Struct(members)
        }
        (Value::Array(items), Kind::Array(old), Kind::Array(new)) => {
            let item = |item| project(item, old, new, &Path::Index(path, 0), notes);
            Value::Array(items.into_iter().map(item).collect::<Option<_>>()?)
        }
        (
            Value::Map(entries),
            Kind::Map { keys, values: old },
            Kind::Map {
                keys: same,
                values: new,
            },
        ) if keys == same => {
            let entry =
                |(key, value)| Some((key, project(value, old, new, &Path::Index(path, 0), notes)?));
            Value::Map(entries.into_iter().map(entry).collect::<Option<_>>()?)
        }
        (Value::Branch(place, value), Kind::Union(old), Kind::Union(new)) => {
            let old = old.get(place)?;
            let place = new.iter().position(|branch| branch.name == old.name)?;
            Value::Branch(
                place,
                Box::new(project(
                    *value,
                    &old.schema,
                    &new[place].schema,
                    path,
                    notes,
                )?),
            )
        }
        (Value::Text(text), Kind::Enum(_), Kind::Enum(symbols))
            if symbols.iter().any(|symbol| *symbol == text) =>
        {
            Value::Text(text)
        }
        (Value::Int(number), _, Kind::Float64)
            if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS =>
        {
            Value::Double(number as f64)
        }
        (Value::Int(number), _, Kind::Float32)
            if number.unsigned_abs() <= 1 << f32::MANTISSA_DIGITS =>
        {
            Value::Float(number as f32)
        }
        (Value::Int(number), _, kind) if kind.holds(number) => Value::Int(number),
        (Value::Float(number), _, Kind::Float64) => Value::Double(number.into()),
        (value, old, new) if old == new => value,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(fields: Vec<(&str, Schema)>) -> Schema {
        Schema::required(Kind::Struct(
            fields
                .into_iter()
                .map(|(name, schema)| Field::new(name, schema))
                .collect(),
        ))
    }

    fn members(members: Vec<(&'static str, Value<'static>)>) -> Value<'static> {
        Value::Struct(
            members
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
        )
    }

    #[test]
    fn fields_come_and_go_and_only_a_required_one_gets_its_default() {
        let seven = |schema: Schema| schema.with_default(Some(Value::Int(7)));
        let old = record(vec![
            ("gone", Schema::required(Kind::Int32)),
            ("id", Schema::required(Kind::Int32)),
        ]);
        let new = record(vec![
            ("id", Schema::required(Kind::Float64)),
            ("optional", seven(Schema::optional(Kind::Int32))),
            ("required", seven(Schema::required(Kind::Int32))),
        ]);
        let (value, mut notes) = (
            members(vec![("gone", Value::Int(1)), ("id", Value::Int(2))]),
            Notes::default(),
        );
        let wanted = members(vec![
            ("id", Value::Double(2.0)),
            ("optional", Value::Null),
            ("required", Value::Int(7)),
        ]);
        assert_eq!(
            project(value, &old, &new, &Path::Root, &mut notes),
            Some(wanted)
        );
        assert_eq!(notes.0, [(Finding::Projected, "gone".to_owned())]);
    }

    #[test]
    fn a_value_that_would_change_is_not_projected() {
        let long = Schema::optional(Kind::Int64);
        for (value, to) in [
            (Value::Int(1 << 40), Schema::optional(Kind::Int32)),
            (Value::Int(i64::MAX), Schema::optional(Kind::Float64)),
            (Value::Int(1), Schema::optional(Kind::String)),
            (
                Value::Null,
                Schema::required(Kind::Int64).with_default(Some(Value::Int(7))),
            ),
        ] {
            assert_eq!(
                project(value, &long, &to, &Path::Root, &mut Notes::default()),
                None
            );
        }
    }
}
