//! Adds the fields of a message's key to its row, and to the row's schema.

use std::borrow::Cow;
use std::sync::Arc;

use crate::connect::{Data, Field, Kind, Schema, Value};

/// The column of a value that is no struct.
const VALUE: &str = "value";
/// Past this many schemas, a batch makes them again.
const MAX_KNOWN: usize = 16;

/// The schemas that rows have got by taking fields from their keys, so that equal ones are the
/// same.
#[derive(Default)]
pub struct KnownSchemas(Vec<Arc<Schema>>);

/// Adds fields of the key to a row, which becomes a struct if it is none.
pub fn extend(
    row: &mut Data,
    key_schema: Option<&Arc<Schema>>,
    added: &[(&str, &Value)],
    known: &mut KnownSchemas,
) {
    let (mut members, fields) = match std::mem::take(&mut row.value) {
        Value::Null => (
            Vec::new(),
            key_schema.filter(|_| !added.is_empty()).map(|_| Vec::new()),
        ),
        Value::Struct(members) => (
            members,
            row.schema.as_ref().map(|schema| schema.fields().to_vec()),
        ),
        whole => (
            vec![(VALUE.into(), whole)],
            row.schema
                .clone()
                .map(|schema| vec![Field::new(VALUE, schema)]),
        ),
    };
    members.extend(added.iter().map(|(name, value)| {
        (
            Cow::Owned((*name).to_owned()),
            Value::clone(value).into_owned(),
        )
    }));
    row.schema = fields.map(|mut fields| {
        for (name, value) in members.iter_mut().skip(fields.len()) {
            let declared = key_schema.and_then(|key| match key.fields() {
                [] => Some(key.clone()),
                of_key => Some(
                    of_key
                        .iter()
                        .find(|field| field.name == *name)?
                        .schema
                        .clone(),
                ),
            });
            fields.push(Field::new(
                &**name,
                declared.unwrap_or_else(|| Arc::new(give_type(value))),
            ));
        }
        known.share(Schema::required(Kind::Struct(fields)))
    });
    row.value = Value::Struct(members);
}

/// The schema for a field of plain JSON in a row that has a schema.
fn give_type(value: &mut Value) -> Schema {
    if let Value::Number(digits) = value
        && let Ok(whole) = digits.parse()
    {
        *value = Value::Int(whole);
    }
    Schema::optional(match value {
        Value::Int(_) => Kind::Int64,
        Value::Bool(_) => Kind::Boolean,
        Value::Text(_) | Value::Null => Kind::String,
        _ => Kind::Any,
    })
}

impl KnownSchemas {
    fn share(&mut self, schema: Schema) -> Arc<Schema> {
        if let Some(same) = self.0.iter().find(|known| ***known == schema) {
            return same.clone();
        }
        if self.0.len() >= MAX_KNOWN {
            self.0.clear();
        }
        self.0.push_mut(Arc::new(schema)).clone()
    }
}
