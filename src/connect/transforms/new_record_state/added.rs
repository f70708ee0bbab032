//! A part of a change event that is copied to the row or to a header.

use std::borrow::Cow;

use crate::connect::decoder::Notes;
use crate::connect::json::{JsonStyle, JsonWriter};
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Field, Schema};
use crate::connect::transforms::options::Options;
use crate::connect::transforms::structs;
use crate::connect::value::Value;
use crate::value::Path;

pub struct Added {
    /// The envelope's struct that holds the field, unless the envelope itself does.
    parent: Option<String>,
    field: String,
    /// Its name in the output.
    pub name: String,
}

impl Added {
    /// Reads a list whose entries are `field` or `struct.field`, each with an optional `:name`.
    pub fn list(options: &mut Options, option: &str) -> Outcome<Vec<Self>> {
        let prefix = options.text(&format!("{option}.prefix"));
        let prefix = prefix.as_deref().unwrap_or("__");
        let entries = options.list(option);
        let read = |entry: &String| {
            Self::new(entry, prefix).ok_or_else(|| {
                let problem = format!(
                    "has {entry:?}. Write field or struct.field, and :name after it to rename it"
                );
                options.says(option, &problem)
            })
        };
        entries.iter().map(read).collect()
    }

    fn new(entry: &str, prefix: &str) -> Option<Self> {
        let (path, name) = match entry.split(':').collect::<Vec<_>>()[..] {
            [path] => (path, path.replace('.', "_")),
            [path, name] if !name.is_empty() => (path, name.to_owned()),
            _ => return None,
        };
        let (parent, field) = match path.split('.').collect::<Vec<_>>()[..] {
            [field @ ("op" | "ts_ms" | "ts_us" | "ts_ns" | "source" | "transaction")] => {
                (None, field)
            }
            [field @ ("id" | "total_order" | "data_collection_order")] => {
                (Some("transaction"), field)
            }
            [field] => (Some("source"), field),
            [parent, field] => (Some(parent), field),
            _ => return None,
        };
        Some(Self {
            parent: parent.map(str::to_owned),
            field: field.to_owned(),
            name: format!("{prefix}{name}"),
        })
    }

    pub fn is_operation(&self) -> bool {
        self.parent.is_none() && self.field == "op"
    }

    fn schema<'s>(&self, envelope: &'s Schema) -> Option<&'s Schema> {
        let parent = match &self.parent {
            Some(parent) => structs::child(envelope, parent)?,
            None => envelope,
        };
        let field = parent
            .fields()
            .iter()
            .find(|field| field.name == self.field)?;
        Some(&field.schema)
    }

    /// `None` if the envelope has no such field, and then `value` is `None` too. The fields of
    /// `source` differ between databases, but a struct that does not exist is a mistake.
    pub fn field(&self, envelope: &Schema) -> Outcome<Option<Field>> {
        if let Some(parent) = &self.parent
            && structs::child(envelope, parent).is_none()
        {
            return Err(format!("finds no struct {parent} for add.fields"));
        }
        let optional = |schema: &Schema| schema.clone().optional_if(true).with_default(None);
        let schema = self.schema(envelope).map(optional);
        Ok(schema.map(|schema| Field::new(&self.name, schema)))
    }

    pub fn value<'v, 'a>(
        &self,
        schema: Option<&Schema>,
        envelope: &'v Value<'a>,
    ) -> Option<&'v Value<'a>> {
        if let Some(schema) = schema {
            self.schema(schema)?;
        }
        let parent = match &self.parent {
            Some(parent) => envelope.get(parent)?,
            None => envelope,
        };
        if parent.is_null() {
            Some(parent)
        } else {
            parent.get(&self.field)
        }
    }
}

/// Text goes in a header as it is, and any other value as JSON.
pub fn header_bytes(value: &Value) -> Outcome<Option<Cow<'static, [u8]>>> {
    let mut bytes = Vec::new();
    match value {
        Value::Null => return Ok(None),
        Value::Text(text) => bytes.extend_from_slice(text.as_bytes()),
        _ => {
            let mut writer = JsonWriter {
                style: JsonStyle::default(),
                notes: &mut Notes::default(),
                out: &mut bytes,
            };
            writer.push(None, value, &Path::Root)?;
        }
    }
    Ok(Some(bytes.into()))
}
