//! Structs as Connect sees them. To Connect, a union is a struct with a field for each branch.

use std::sync::Arc;

use foldhash::HashSet;

use crate::connect::outcome::Outcome;
use crate::connect::schema::{Field, Kind, Schema};
use crate::connect::value::{Member, Value};
use crate::telemetry::shortened;

/// The fields of a struct, or the branches of a union.
pub fn children(schema: &Schema) -> Option<&[Field]> {
    match &schema.kind {
        Kind::Struct(fields) | Kind::Union(fields) => Some(fields),
        _ => None,
    }
}

pub fn child<'s>(schema: &'s Schema, name: &str) -> Option<&'s Arc<Schema>> {
    let field = children(schema)?.iter().find(|field| field.name == name);
    field.map(|field| &field.schema)
}

/// The schema of the member at `place`, if there is a schema.
pub fn child_at(schema: Option<&Schema>, place: usize) -> Option<&Schema> {
    Some(&children(schema?)?.get(place)?.schema)
}

/// The fields that go with [`members`].
pub fn fields(schema: &Schema) -> Outcome<Vec<Field>> {
    let optional = |branch: &Field| {
        Field::new(
            &branch.name,
            Schema::clone(&branch.schema).optional_if(true),
        )
    };
    match &schema.kind {
        Kind::Struct(fields) => Ok(fields.clone()),
        Kind::Union(branches) => Ok(branches.iter().map(optional).collect()),
        kind => Err(format!(
            "needs a struct, but found the type {}",
            kind.name()
        )),
    }
}

pub fn members<'a>(schema: Option<&Schema>, value: Value<'a>) -> Outcome<Vec<Member<'a>>> {
    match (schema.map(|schema| &schema.kind), value) {
        (None | Some(Kind::Struct(_)), Value::Struct(members)) => Ok(members),
        (Some(Kind::Union(branches)), Value::Branch(chosen, value)) => {
            let null = |branch: &Field| (branch.name.clone().into(), Value::Null);
            let mut members: Vec<Member> = branches.iter().map(null).collect();
            if let Some((_, member)) = members.get_mut(chosen) {
                *member = *value;
            }
            Ok(members)
        }
        (_, other) => Err(format!("needs an object, but found {}", described(&other))),
    }
}

/// A required struct of `fields`, with the name of `input`.
pub fn rebuilt(input: &Schema, fields: Vec<Field>) -> Outcome<Schema> {
    refuse_repeats(fields.iter().map(|field| &*field.name))?;
    Ok(Schema {
        name: input.name.clone(),
        version: input.version,
        ..Schema::required(Kind::Struct(fields))
    })
}

/// The struct `input`, with a new schema for each field for which `retype` gives one.
pub fn retyped(
    input: &Schema,
    retype: impl Fn(&Field) -> Outcome<Option<Schema>>,
) -> Outcome<Schema> {
    let mut fields = fields(input)?;
    for field in &mut fields {
        if let Some(schema) = retype(field)? {
            field.schema = Arc::new(schema);
        }
    }
    if matches!(&input.kind, Kind::Struct(old) if *old == fields) {
        return Ok(input.clone());
    }
    Ok(rebuilt(input, fields)?.optional_if(input.is_optional))
}

/// Changes the member `name` unless it is null. As in Connect, a plain object that lacks the
/// member gets it as a null. An error of `change` follows "cannot VERB the field NAME, which".
pub fn update<'a>(
    schema: Option<&Schema>,
    members: &mut Vec<Member<'a>>,
    name: &'a str,
    verb: &str,
    change: impl FnOnce(Option<&Schema>, Value<'a>) -> Outcome<Value<'a>>,
) -> Outcome<()> {
    match members
        .iter_mut()
        .enumerate()
        .find(|(_, (key, _))| key == name)
    {
        Some((_, (_, Value::Null))) => {}
        Some((place, (_, value))) => {
            *value = change(child_at(schema, place), std::mem::take(value))
                .map_err(|problem| format!("cannot {verb} the field {name}, which {problem}"))?;
        }
        None if schema.is_none() => members.push((name.into(), Value::Null)),
        None => {}
    }
    Ok(())
}

/// Replaces the member `name`, or else appends it.
pub fn put<'a>(members: &mut Vec<Member<'a>>, name: &'a str, value: Value<'a>) {
    match members.iter_mut().find(|(key, _)| key == name) {
        Some((_, old)) => *old = value,
        None => members.push((name.into(), value)),
    }
}

pub fn refuse_repeats<'n>(mut names: impl Iterator<Item = &'n str>) -> Outcome<()> {
    let mut seen = HashSet::default();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(format!(
            "would make two fields named {}",
            shortened(name, 100)
        )),
        None => Ok(()),
    }
}

/// The sort of a value, for an error that must not quote it.
pub fn described(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Int(_) | Value::Float(_) | Value::Double(_) | Value::Number(_) => "a number",
        Value::Text(_) => "text",
        Value::Bytes(_) => "binary data",
        Value::Array(_) => "an array",
        Value::Struct(_) => "a struct",
        Value::Map(_) => "a map",
        Value::Branch(..) => "a union",
        Value::Logical(..) => "a date or time",
    }
}
