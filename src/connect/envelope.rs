//! Reads JsonConverter's envelope, in which each message carries its schema beside its payload.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::{HashMap, HashSet};

use super::decimal;
use super::decoder::{Allowance, Notes};
use super::logical::Logical;
use super::outcome::Outcome;
use super::record::Data;
use super::schema::{Field, Kind, Schema};
use super::type_names::logical_named;
use super::value::Value;
use crate::json::{self, Json};
use crate::telemetry::shortened;
use crate::value::{Finding, Path, quoted_non_finite};

const MAX_DEPTH: usize = 100;

/// The schemas that have been read, by their text. It grows, so keep one only for a while.
#[derive(Default)]
pub struct Schemas(HashMap<Box<[u8]>, Arc<Schema>>);

/// An envelope's two parts.
#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    schema: Json<'a>,
    pub payload: Json<'a>,
}

impl<'a> Envelope<'a> {
    /// `None` unless `message` has a schema, a payload and nothing else.
    pub fn open(message: Json<'a>) -> Option<Self> {
        let part = |name| Some(message.members().find(|(key, _)| key.is(name))?.1);
        let envelope = Self {
            schema: part("schema")?,
            payload: part("payload")?,
        };
        (message.members().count() == 2).then_some(envelope)
    }

    /// If not, the payload is plain JSON.
    pub fn has_schema(&self) -> bool {
        !self.schema.is_null()
    }

    pub fn decode(self, known: &mut Schemas, notes: &mut Notes) -> Outcome<Data<'a>> {
        if !self.has_schema() {
            return Ok(Data {
                schema: None,
                value: Value::of_json(self.payload),
            });
        }
        let schema = match known.0.get(self.schema.raw_bytes()) {
            Some(schema) => schema.clone(),
            None => {
                let schema = Arc::new(read_schema(self.schema, 0)?);
                known
                    .0
                    .insert(self.schema.raw_bytes().into(), schema.clone());
                schema
            }
        };
        let value = if self.payload.is_null() {
            Value::Null
        } else {
            PayloadReader::new(self.payload, notes).value(
                &schema,
                Some(self.payload),
                &Path::Root,
            )?
        };
        Ok(Data {
            schema: Some(schema),
            value,
        })
    }
}

fn read_schema(json: Json, depth: usize) -> Outcome<Schema> {
    if depth > MAX_DEPTH {
        return Err(format!("its schema nests over {MAX_DEPTH} levels"));
    }
    let text = |key| json.get(key).and_then(Json::text);
    let part = |key| {
        json.get(key)
            .ok_or_else(|| format!("its schema lacks a member {key}"))
    };
    let inner = |key| read_schema(part(key)?, depth + 1).map(Arc::new);
    let kind = match &*text("type").unwrap_or_default() {
        "boolean" => Kind::Boolean,
        "int8" => Kind::Int8,
        "int16" => Kind::Int16,
        "int32" => Kind::Int32,
        "int64" => Kind::Int64,
        "float" => Kind::Float32,
        "double" => Kind::Float64,
        "string" => Kind::String,
        "bytes" => Kind::Bytes,
        "array" => Kind::Array(inner("items")?),
        "map" => Kind::Map {
            keys: inner("keys")?,
            values: inner("values")?,
        },
        "struct" => Kind::Struct(read_fields(part("fields")?, depth)?),
        other => {
            return Err(format!(
                "its schema has the type {:?}, which is none of Connect's",
                shortened(other, 40)
            ));
        }
    };
    let name = text("name").map(String::from);
    let parameter = |key: &str| {
        let value = json.get("parameters")?.get(key)?;
        str::from_utf8(&value.name()).ok()?.parse().ok()
    };
    let schema = Schema {
        logical: name
            .as_ref()
            .and_then(|name| logical_named(name, &kind, parameter)),
        is_optional: json
            .get("optional")
            .is_some_and(|flag| flag.kind() == json::Kind::True),
        version: json
            .get("version")
            .and_then(|number| number.raw().parse().ok()),
        name,
        ..Schema::required(kind)
    };
    let default = json.get("default").and_then(|default| {
        let value = PayloadReader::new(default, &mut Notes::default()).value(
            &schema,
            Some(default),
            &Path::Root,
        );
        value.ok().map(Value::into_owned)
    });
    Ok(schema.with_default(default))
}

fn read_fields(list: Json, depth: usize) -> Outcome<Vec<Field>> {
    if list.kind() != json::Kind::Array {
        return Err("its schema has a struct whose fields are no list".to_owned());
    }
    let mut names = HashSet::default();
    let field = |entry: Json| {
        let name = entry.get("field").and_then(Json::text);
        let name = name
            .ok_or("its schema has a field with no name")?
            .into_owned();
        if !names.insert(name.clone()) {
            return Err(format!(
                "its schema has the field {} twice",
                shortened(&name, 100)
            ));
        }
        Ok(Field::new(name, read_schema(entry, depth + 1)?))
    };
    list.children().map(field).collect()
}

struct PayloadReader<'n> {
    allowance: Allowance,
    notes: &'n mut Notes,
}

impl<'n> PayloadReader<'n> {
    fn new(payload: Json, notes: &'n mut Notes) -> Self {
        Self {
            allowance: Allowance::for_message(payload.raw_bytes()),
            notes,
        }
    }

    fn value<'a>(
        &mut self,
        schema: &Schema,
        json: Option<Json<'a>>,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        let Some(json) = json.filter(|json| !json.is_null()) else {
            return match &schema.default {
                _ if schema.is_optional => Ok(Value::Null),
                Some(default) => Ok(default.clone()),
                None => Err(format!(
                    "its field {path} is missing or null, but is not optional"
                )),
            };
        };
        let value = match (&schema.kind, json.kind()) {
            (Kind::Array(items), json::Kind::Array) => {
                let item = |(index, item)| self.value(items, Some(item), &Path::Index(path, index));
                let items: Outcome<_> = json.children().enumerate().map(item).collect();
                Some(Value::Array(items?))
            }
            (Kind::Map { keys, values }, _) => self.map(keys, values, json, path)?,
            (Kind::Struct(fields), json::Kind::Object) => Some(self.members(fields, json, path)?),
            _ => scalar(schema, json),
        };
        value.ok_or_else(|| {
            let place = match path {
                Path::Root => "its payload".to_owned(),
                _ => format!("its field {path}"),
            };
            let wanted = schema.name.as_deref().filter(|_| schema.logical.is_some());
            format!(
                "{place} does not fit the type {}",
                wanted.unwrap_or(schema.kind.name())
            )
        })
    }

    fn members<'a>(
        &mut self,
        fields: &[Field],
        object: Json<'a>,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        self.allowance.take(fields.len())?;
        let mut found = vec![None; fields.len()];
        for (place, (key, member)) in object.members().enumerate() {
            // A converter writes the fields in the schema's order.
            let is_in_order = fields.get(place).is_some_and(|field| key.is(&field.name));
            let place = Some(place)
                .filter(|_| is_in_order)
                .or_else(|| fields.iter().position(|field| key.is(&field.name)));
            let name = key.text().unwrap_or_default();
            match place {
                Some(place) => found[place] = Some((name, member)),
                None => self
                    .notes
                    .add(Finding::NotInSchema, &Path::Field(path, &name)),
            }
        }
        let member = |(field, found): (&Field, Option<_>)| {
            let (name, json) = found.unzip();
            let value = self.value(&field.schema, json, &Path::Field(path, &field.name))?;
            Ok((name.unwrap_or_else(|| field.name.clone().into()), value))
        };
        let members: Outcome<_> = fields.iter().zip(found).map(member).collect();
        members.map(Value::Struct)
    }

    fn map<'a>(
        &mut self,
        keys: &Schema,
        values: &Schema,
        json: Json<'a>,
        path: &Path,
    ) -> Outcome<Option<Value<'a>>> {
        let pair = |entry: Json<'a>| match entry.children().collect::<Vec<_>>()[..] {
            [key, value] if entry.kind() == json::Kind::Array => Some((key, value)),
            _ => None,
        };
        let entries: Option<Vec<_>> = match json.kind() {
            json::Kind::Object => Some(json.members().collect()),
            json::Kind::Array => json.children().map(pair).collect(),
            _ => None,
        };
        let entry = |(index, (key, value))| {
            let path = Path::Index(path, index);
            Ok((
                self.value(keys, Some(key), &path)?,
                self.value(values, Some(value), &path)?,
            ))
        };
        let map = |entries: Vec<_>| {
            entries
                .into_iter()
                .enumerate()
                .map(entry)
                .collect::<Outcome<_>>()
        };
        Ok(entries.map(map).transpose()?.map(Value::Map))
    }
}

fn scalar<'a>(schema: &Schema, json: Json<'a>) -> Option<Value<'a>> {
    let real = || match json.kind() {
        json::Kind::String => quoted_non_finite(json),
        _ => json.raw().parse::<f64>().ok(),
    };
    Some(match (&schema.kind, json.kind()) {
        (Kind::Boolean, json::Kind::True) => Value::Bool(true),
        (Kind::Boolean, json::Kind::False) => Value::Bool(false),
        (Kind::Float32, _) => {
            let narrow: f32 = json.raw().parse().ok().or_else(|| Some(real()? as f32))?;
            Value::Float(
                Some(narrow).filter(|_| real().map(f64::is_finite) == Some(narrow.is_finite()))?,
            )
        }
        (Kind::Float64, _) => Value::Double(real()?),
        (Kind::String, _) => Value::Text(json.text()?),
        (Kind::Bytes, json::Kind::String) => {
            Value::Bytes(BASE64_STANDARD.decode(&*json.text()?).ok()?.into())
        }
        (Kind::Bytes, json::Kind::Integer | json::Kind::Decimal) => match schema.logical? {
            Logical::Decimal { scale, .. } => {
                Value::Bytes(decimal::from_text(json.raw(), scale)?.into())
            }
            _ => return None,
        },
        (kind, json::Kind::Integer | json::Kind::Decimal) => Value::Int(
            crate::value::integer(json)
                .ok()
                .filter(|&number| kind.holds(number))?,
        ),
        _ => return None,
    })
}
