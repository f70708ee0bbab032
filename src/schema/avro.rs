//! Writes a type tree that came from a catalog as an Avro schema, with upstream's record names.

use foldhash::HashSet;
use serde_json::{Value, json};

use super::{Field, Slot, Type, Unit, names};

/// A record's name is the last step of its path, and its namespace is the other steps reversed.
pub struct SchemaWriter {
    path: Vec<String>,
    full_names: HashSet<String>,
}

impl SchemaWriter {
    pub fn new(namespace: Option<&str>, stream: &str) -> Self {
        let namespace = namespace.filter(|namespace| !namespace.is_empty()).unwrap_or("default");
        Self { path: vec![namespace.to_owned(), stream.to_owned()], full_names: HashSet::default() }
    }

    pub fn record(&mut self, fields: &[Field]) -> Value {
        let mut steps = self.path.iter().rev();
        let mut name = names::sanitise(steps.next().map_or("", String::as_str));
        let namespace = steps.flat_map(|step| step.split('.')).map(names::sanitise).collect::<Vec<_>>().join(".");
        let full = |name: &str| format!("{namespace}.{name}");
        if self.full_names.contains(&full(&name)) {
            name = names::with_suffix(&name, |name| self.full_names.contains(&full(name)));
        }
        self.full_names.insert(full(&name));
        let mut record = json!({"type": "record", "name": name, "namespace": namespace});
        record["fields"] = self.fields(fields).into();
        record
    }

    pub fn fields(&mut self, fields: &[Field]) -> Vec<Value> {
        fields.iter().map(|field| self.field(field)).collect()
    }

    fn field(&mut self, field: &Field) -> Value {
        let mut entry = json!({"name": field.column});
        entry["type"] = self.slot(&field.key, &field.slot);
        if field.column != field.key {
            entry["doc"] = field.key.as_str().into();
        }
        if field.slot.null_branch.is_some() {
            entry["default"] = Value::Null;
        }
        entry
    }

    fn slot(&mut self, step: &str, slot: &Slot) -> Value {
        self.path.push(step.to_owned());
        let mut branches: Vec<Value> = slot.options.iter().map(|option| self.kind(option)).collect();
        self.path.pop();
        if let Some(place) = slot.null_branch {
            branches.insert(place, "null".into());
        }
        if slot.tagged { branches.into() } else { branches.pop().unwrap_or_default() }
    }

    fn kind(&mut self, kind: &Type) -> Value {
        let logical = |name: &str| json!({"type": kind.avro_base(), "logicalType": name});
        match kind {
            Type::Record(record) => self.record(&record.fields),
            Type::Array(items) => {
                let mut array = json!({"type": "array"});
                array["items"] = self.slot("items", items);
                array
            }
            Type::Date => logical("date"),
            Type::Timestamp { unit: Unit::Millis, .. } => logical("timestamp-millis"),
            Type::Timestamp { .. } => logical("timestamp-micros"),
            Type::Time { .. } => logical("time-micros"),
            Type::Uuid => logical("uuid"),
            plain => plain.avro_base().into(),
        }
    }
}
