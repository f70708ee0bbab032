//! InsertField: adds a record's topic, partition, offset or timestamp, or a fixed text.

use super::edit::{Edit, Metadata};
use super::options::Options;
use super::structs;
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Field, Kind, Schema};
use crate::connect::value::Value;

pub struct InsertField(Vec<Insertion>);

struct Insertion {
    name: String,
    is_optional: bool,
    source: Source,
}

enum Source {
    Topic,
    Partition,
    Offset,
    Timestamp,
    Static(String),
}

impl InsertField {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        let text = options.text("static.value");
        let lacks_text = text.is_none();
        let sources = [
            ("topic.field", Source::Topic),
            ("partition.field", Source::Partition),
            ("offset.field", Source::Offset),
            ("timestamp.field", Source::Timestamp),
            ("static.field", Source::Static(text.unwrap_or_default())),
        ];
        let mut insertions = Vec::new();
        for (option, source) in sources {
            let Some(name) = options.non_empty(option) else {
                continue;
            };
            if lacks_text && matches!(source, Source::Static(_)) {
                return Err(options.missing("static.value", "the text of static.field"));
            }
            insertions.push(Insertion {
                name: name.strip_suffix(['!', '?']).unwrap_or(&name).to_owned(),
                is_optional: !name.ends_with('!'),
                source,
            });
        }
        if insertions.is_empty() {
            let problem = "is InsertField, but no field is named. Set its topic.field, \
                           partition.field, offset.field, timestamp.field or static.field";
            return Err(options.says("type", problem));
        }
        Ok(Self(insertions))
    }
}

impl Edit for InsertField {
    fn schema(&self, input: &Schema) -> Outcome<Schema> {
        let mut fields = structs::fields(input)?;
        for insertion in &self.0 {
            let schema = match insertion.source {
                Source::Topic | Source::Static(_) => Schema::required(Kind::String),
                Source::Partition => Schema::required(Kind::Int32),
                Source::Offset => Schema::required(Kind::Int64),
                Source::Timestamp => Schema::of_logical(Kind::Int64, Logical::TIMESTAMP),
            };
            fields.push(Field::new(
                &insertion.name,
                schema.optional_if(insertion.is_optional),
            ));
        }
        structs::rebuilt(input, fields)
    }

    fn value<'a>(
        &'a self,
        input: Option<&Schema>,
        value: Value<'a>,
        metadata: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>> {
        let mut members = structs::members(input, value)?;
        for Insertion {
            name,
            is_optional,
            source,
        } in &self.0
        {
            let value = match source {
                Source::Topic => Value::Text(metadata.topic.clone()),
                Source::Partition => Value::Int(metadata.partition.into()),
                Source::Offset => Value::Int(metadata.offset),
                Source::Static(text) => Value::Text(text.into()),
                Source::Timestamp => match (metadata.timestamp.map(Value::Int), input) {
                    (Some(millis), _) => millis,
                    (None, None) => continue,
                    (None, Some(_)) if *is_optional => Value::Null,
                    (None, Some(_)) => {
                        return Err(format!("has no timestamp for the required field {name}"));
                    }
                },
            };
            structs::put(&mut members, name, value);
        }
        Ok(Value::Struct(members))
    }
}
