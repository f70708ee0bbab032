//! Reads a scanned message into a value.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::fit::Chooser;
use super::scalar;
use super::shape::{Alternative, Form, Object, Shape};
use crate::connect::decoder::{Allowance, Notes};
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Kind, Schema};
use crate::connect::value::Value;
use crate::json::{self, Json};
use crate::value::{Finding, Path};

pub fn read<'a>(shape: &'a Shape, json: Json<'a>, notes: &mut Notes) -> Outcome<Value<'a>> {
    let mut reader = JsonSchemaReader {
        allowance: Allowance::for_message(json.raw_bytes()),
        chooser: Chooser::for_message(json.raw_bytes()),
        notes,
    };
    reader.value(shape, json, &Path::Root)
}

struct JsonSchemaReader<'n> {
    allowance: Allowance,
    chooser: Chooser,
    notes: &'n mut Notes,
}

impl JsonSchemaReader<'_> {
    fn value<'a>(&mut self, shape: &'a Shape, json: Json<'a>, path: &Path) -> Outcome<Value<'a>> {
        match (&shape.form, json.kind()) {
            (_, json::Kind::Null) => Ok(Value::Null),
            (Form::Any, _) => Ok(Value::of_json(json)),
            (Form::Scalar { is_time, .. }, _) => {
                let value = scalar::read(&shape.schema, *is_time, json);
                // An exponent can make a long decimal of a few bytes.
                if let Some(Value::Bytes(bytes)) = &value {
                    self.allowance.take(bytes.len() / 8)?;
                }
                value.ok_or_else(|| mismatch(&shape.schema, path))
            }
            (Form::Array(item), json::Kind::Array) => {
                let item = |(index, one)| self.value(item, one, &Path::Index(path, index));
                let items: Outcome<_> = json.children().enumerate().map(item).collect();
                items.map(Value::Array)
            }
            (Form::Map(value), json::Kind::Object) => self.map(value, json, path),
            (Form::Entries(entry), json::Kind::Array) => self.entries(entry, json, path),
            (Form::Object(object), json::Kind::Object) => {
                self.object(&shape.schema, object, json, path)
            }
            (Form::Union(among), _) => self.union(&shape.schema, among, json, path),
            _ => Err(mismatch(&shape.schema, path)),
        }
    }

    /// Of repeated keys, the last wins.
    fn object<'a>(
        &mut self,
        schema: &'a Schema,
        object: &'a Object,
        json: Json<'a>,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        let fields = schema.fields();
        self.allowance.take(fields.len())?;
        let absent = fields
            .iter()
            .map(|field| (Cow::from(&field.name), Value::Null));
        let mut members: Vec<_> = absent.collect();
        for (key, member) in json.members() {
            if let Some(&place) = object.places.get(&*key.name()) {
                let path = Path::Field(path, &fields[place].name);
                members[place].1 = self.value(&object.properties[place], member, &path)?;
            } else {
                let name = key.text().unwrap_or_default();
                self.notes
                    .add(Finding::NotInSchema, &Path::Field(path, &name));
            }
        }
        Ok(Value::Struct(members))
    }

    /// A key is data, so a path has the entry's place instead.
    fn map<'a>(&mut self, shape: &'a Shape, json: Json<'a>, path: &Path) -> Outcome<Value<'a>> {
        let mut entries = IndexMap::with_hasher(foldhash::fast::RandomState::default());
        for (index, (key, member)) in json.members().enumerate() {
            let value = self.value(shape, member, &Path::Index(path, index))?;
            entries.insert(key.text().unwrap_or_default(), value);
        }
        let entries = entries
            .into_iter()
            .map(|(key, value)| (Value::Text(key), value));
        Ok(Value::Map(entries.collect()))
    }

    fn entries<'a>(&mut self, shape: &'a Shape, json: Json<'a>, path: &Path) -> Outcome<Value<'a>> {
        let mut entries = Vec::new();
        for (index, entry) in json.children().enumerate() {
            let path = Path::Index(path, index);
            let (mut key, mut value) = (Value::Null, Value::Null);
            if let Value::Struct(members) = self.value(shape, entry, &path)? {
                for (name, member) in members {
                    *(if name == "key" { &mut key } else { &mut value }) = member;
                }
            }
            if key.is_null() {
                return Err(format!("{} is a map's entry with no key", subject(&path)));
            }
            entries.push((key, value));
        }
        Ok(Value::Map(entries))
    }

    fn union<'a>(
        &mut self,
        schema: &Schema,
        among: &'a [Alternative],
        json: Json<'a>,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        let chosen = self.chooser.choose(among, json);
        if self.chooser.is_exhausted() {
            return Err("it has too many values to try in the branches of its unions".to_owned());
        }
        if !matches!(schema.kind, Kind::Union(_)) {
            // With one column for all, any alternative can name the field that does not fit.
            return self.value(&chosen.unwrap_or(&among[0]).shape, json, path);
        }
        let chosen =
            chosen.ok_or_else(|| format!("{} fits no branch of its union", subject(path)))?;
        let value = self.value(&chosen.shape, json, path)?;
        Ok(Value::Branch(chosen.branch, Box::new(value)))
    }
}

fn subject(path: &Path) -> String {
    match path {
        Path::Root => "it".to_owned(),
        _ => format!("its field {path}"),
    }
}

#[cold]
fn mismatch(schema: &Schema, path: &Path) -> String {
    let wanted = match (schema.logical, &schema.kind) {
        (Some(Logical::Decimal { scale, .. }), _) => &format!("decimal with scale {scale}"),
        (Some(Logical::IsoDate), _) => "date",
        (Some(Logical::IsoTimestamp { .. }), _) => "date-time",
        (_, Kind::Struct(_)) => "object",
        (_, kind) => kind.name(),
    };
    format!("{} does not fit the type {wanted}", subject(path))
}
