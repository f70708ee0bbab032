//! ExtractField: replaces a struct with one of its fields.

use super::edit::{Edit, Metadata};
use super::options::Options;
use super::structs;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Kind, Schema};
use crate::connect::value::Value;

pub struct ExtractField {
    field: String,
    path: Vec<String>,
}

impl ExtractField {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        let field = options.required("field", "the name of the field to extract")?;
        let is_path = options.choice("field.syntax.version", &[("V1", false), ("V2", true)])?;
        let path = match is_path {
            Some(true) => split_path(&field).ok_or_else(|| {
                options.says("field", "opens a backtick that it does not close. Close it")
            })?,
            _ => vec![field.clone()],
        };
        Ok(Self { field, path })
    }
}

/// Dots part the names. Backticks wrap a name that has dots, and end before a dot or at the end.
fn split_path(mut rest: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    loop {
        let end = if let Some(wrapped) = rest.strip_prefix('`') {
            let closes = |&at: &usize| {
                let after = &wrapped[at + 1..];
                after.is_empty() || (after.starts_with('.') && !wrapped[..at].ends_with('\\'))
            };
            let close = wrapped.match_indices('`').map(|(at, _)| at).find(closes)?;
            names.push(wrapped[..close].replace("\\`.", "`.").replace(".\\`", ".`"));
            close + 2
        } else {
            let end = rest.find('.').unwrap_or(rest.len());
            names.push(rest[..end].to_owned());
            end
        };
        match rest[end..].strip_prefix('.') {
            Some(next) => rest = next,
            None => return Some(names),
        }
    }
}

impl Edit for ExtractField {
    fn schema(&self, input: &Schema) -> Outcome<Schema> {
        let (mut schema, mut may_be_null) = (input, false);
        for name in &self.path {
            may_be_null |= matches!(schema.kind, Kind::Union(_));
            schema = structs::child(schema, name)
                .ok_or_else(|| format!("finds no field {} in the schema", self.field))?;
            may_be_null |= schema.is_optional;
        }
        Ok(schema.clone().optional_if(may_be_null))
    }

    fn value<'a>(
        &'a self,
        mut input: Option<&Schema>,
        mut value: Value<'a>,
        _: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>> {
        for name in &self.path {
            if value.is_null() {
                break;
            }
            let members = structs::members(input, value)
                .map_err(|problem| format!("{problem} on the way to the field {}", self.field))?;
            let member = members.into_iter().find(|(key, _)| key == name);
            value = member.map(|(_, value)| value).unwrap_or_default();
            input = input.and_then(|schema| Some(&**structs::child(schema, name)?));
        }
        Ok(value)
    }

    fn takes_null(&self) -> bool {
        true
    }
}
