//! Flatten: lifts the fields of nested structs to the top, and joins their names.

use std::borrow::Cow;

use super::edit::{Edit, Metadata};
use super::options::Options;
use super::structs;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Field, Kind, Schema};
use crate::connect::value::{Member, Value};
use crate::telemetry::shortened;

pub struct Flatten {
    delimiter: String,
}

impl Flatten {
    pub fn new(options: &mut Options) -> Self {
        let delimiter = options.text("delimiter").unwrap_or_else(|| ".".to_owned());
        Self { delimiter }
    }

    fn joined<'a>(&self, prefix: Option<&str>, name: Cow<'a, str>) -> Cow<'a, str> {
        match prefix {
            Some(prefix) => [prefix, &self.delimiter, &name].concat().into(),
            None => name,
        }
    }

    /// A field inherits its parent's optionality, and its part of the parent's default.
    fn push_fields(
        &self,
        parent: &Schema,
        prefix: Option<&str>,
        out: &mut Vec<Field>,
    ) -> Outcome<()> {
        for field in structs::fields(parent)? {
            let name = self.joined(prefix, field.name.as_str().into());
            let inherited = parent.default.as_ref().and_then(|all| all.get(&field.name));
            let schema = Schema::clone(&field.schema)
                .optional_if(parent.is_optional || field.schema.is_optional)
                .with_default(field.schema.default.as_ref().or(inherited).cloned());
            match schema.kind {
                Kind::Struct(_) | Kind::Union(_) => self.push_fields(&schema, Some(&name), out)?,
                Kind::Map { .. } => {
                    let name = shortened(&name, 100);
                    return Err(format!("cannot flatten the field {name}, which is a map"));
                }
                _ => out.push(Field::new(name, schema)),
            }
        }
        Ok(())
    }

    fn push_members<'a>(
        &self,
        schema: Option<&Schema>,
        parent: Value<'a>,
        prefix: Option<&str>,
        out: &mut Vec<Member<'a>>,
    ) -> Outcome<()> {
        let members = match schema.and_then(structs::children) {
            Some(fields) if parent.is_null() => {
                let null = |field: &Field| (field.name.clone().into(), Value::Null);
                fields.iter().map(null).collect()
            }
            _ => structs::members(schema, parent)?,
        };
        for (place, (name, value)) in members.into_iter().enumerate() {
            let (name, child) = (self.joined(prefix, name), structs::child_at(schema, place));
            let is_nested = match child {
                Some(child) => structs::children(child).is_some(),
                None => matches!(value, Value::Struct(_)),
            };
            if is_nested {
                self.push_members(child, value, Some(&name), out)?;
            } else {
                out.push((name, value));
            }
        }
        Ok(())
    }
}

impl Edit for Flatten {
    fn schema(&self, input: &Schema) -> Outcome<Schema> {
        let mut fields = Vec::new();
        self.push_fields(input, None, &mut fields)?;
        structs::rebuilt(input, fields)
    }

    fn value<'a>(
        &'a self,
        input: Option<&Schema>,
        value: Value<'a>,
        _: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>> {
        let mut members = Vec::new();
        self.push_members(input, value, None, &mut members)?;
        if input.is_none() {
            structs::refuse_repeats(members.iter().map(|(name, _)| &**name))?;
        }
        Ok(Value::Struct(members))
    }
}
