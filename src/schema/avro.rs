//! Writes a type tree as an Avro schema, with the record names of
//! Airbyte's connector.
//!
//! It writes text, since a JSON tree of a wide schema would take several times the memory.

use foldhash::HashSet;
use serde_json::Value;

use super::names::{self, Spelling};
use super::types::{Field, Slot, Type, Unit};

/// Readers would take a use of the primitive for the record of that name.
const PRIMITIVES: [&str; 8] = [
    "null", "boolean", "int", "long", "float", "double", "bytes", "string",
];

/// A record's name is the last step of its path, and its namespace is the other steps reversed.
pub struct SchemaWriter<'a> {
    path: Vec<&'a str>,
    spelling: Spelling,
    full_names: HashSet<String>,
    text: String,
}

impl<'a> SchemaWriter<'a> {
    pub fn new(namespace: Option<&'a str>, stream: &'a str, spelling: Spelling) -> Self {
        let namespace = namespace
            .filter(|namespace| !namespace.is_empty())
            .unwrap_or("default");
        Self {
            path: vec![namespace, stream],
            spelling,
            full_names: HashSet::default(),
            text: String::new(),
        }
    }

    /// The schema of the stream's record.
    pub fn record(mut self, fields: impl IntoIterator<Item = &'a Field>) -> String {
        self.push_record(fields);
        self.text
    }

    /// The schema of a file of bare values.
    pub fn value(mut self, slot: &'a Slot) -> String {
        let name = self.path.pop().unwrap_or_default();
        self.push_slot(name, slot);
        self.text
    }

    /// The `fields` of the stream's record, as a JSON array.
    pub fn fields(mut self, fields: impl IntoIterator<Item = &'a Field>) -> String {
        self.push_fields(fields);
        self.text
    }

    /// The namespace and the name of a record at the present path, which no earlier record has.
    pub fn claim_name(&mut self) -> (String, String) {
        let mut steps = self.path.iter().rev();
        let mut name = self.spelling.avro_name(steps.next().unwrap_or(&""));
        if PRIMITIVES.contains(&name.as_str()) {
            name.push('_');
        }
        let is_split = self.spelling == Spelling::Cleaned;
        let parts =
            steps.flat_map(|step| step.split(move |character| is_split && character == '.'));
        let namespace = parts
            .map(|part| self.spelling.avro_name(part))
            .collect::<Vec<_>>()
            .join(".");
        let full = |name: &str| format!("{namespace}.{name}");
        if self.full_names.contains(&full(&name)) {
            name = names::with_suffix(&name, |name| self.full_names.contains(&full(name)));
        }
        self.full_names.insert(full(&name));
        (namespace, name)
    }

    fn push_record(&mut self, fields: impl IntoIterator<Item = &'a Field>) {
        self.start_named("record", "fields");
        self.push_fields(fields);
        self.text.push('}');
    }

    /// Leaves the object open, before the value of `member`.
    fn start_named(&mut self, kind: &str, member: &str) {
        let (namespace, name) = self.claim_name();
        self.text.push_str(&format!(
            r#"{{"type":"{kind}","name":"{name}","namespace":"{namespace}","{member}":"#
        ));
    }

    fn push_fields(&mut self, fields: impl IntoIterator<Item = &'a Field>) {
        self.text.push('[');
        for (index, field) in fields.into_iter().enumerate() {
            self.text.extend([
                if index == 0 { "" } else { "," },
                r#"{"name":""#,
                &field.column,
                r#"","type":"#,
            ]);
            self.push_slot(&field.key, &field.slot);
            if field.column != field.key {
                self.text
                    .extend([r#","doc":"#, &Value::from(field.key.as_str()).to_string()]);
            }
            if field.slot.null_branch.is_some() {
                self.text.push_str(r#","default":null"#);
            }
            self.text.push('}');
        }
        self.text.push(']');
    }

    fn push_slot(&mut self, step: &'a str, slot: &'a Slot) {
        let mut branches: Vec<Option<&Type>> = slot.options.iter().map(Some).collect();
        if let Some(place) = slot.null_branch {
            branches.insert(place, None);
        }
        self.path.push(step);
        self.text.push_str(if slot.tagged { "[" } else { "" });
        for (index, branch) in branches.into_iter().enumerate() {
            self.text.push_str(if index == 0 { "" } else { "," });
            match branch {
                Some(kind) => self.push_type(kind),
                None => self.text.push_str(r#""null""#),
            }
        }
        self.text.push_str(if slot.tagged { "]" } else { "" });
        self.path.pop();
    }

    fn push_type(&mut self, kind: &'a Type) {
        let logical = match kind {
            Type::Record(record) => return self.push_record(&record.fields),
            Type::Array(items) => {
                self.text.push_str(r#"{"type":"array","items":"#);
                self.push_slot("items", items);
                return self.text.push('}');
            }
            Type::Map(values) => {
                self.text.push_str(r#"{"type":"map","values":"#);
                self.push_slot("values", values);
                return self.text.push('}');
            }
            Type::Enum(symbols) => {
                self.start_named("enum", "symbols");
                return self
                    .text
                    .extend([&Value::from(symbols.clone()).to_string(), "}"]);
            }
            Type::Fixed(size) => {
                self.start_named("fixed", "size");
                return self.text.extend([&size.to_string(), "}"]);
            }
            Type::Decimal {
                precision, scale, ..
            } => {
                let size = format!(r#""precision":{precision},"scale":{scale}"#);
                let text = format!(r#"{{"type":"bytes","logicalType":"decimal",{size}}}"#);
                return self.text.push_str(&text);
            }
            Type::Date => "date",
            Type::Timestamp {
                unit: Unit::Millis, ..
            } => "timestamp-millis",
            Type::Timestamp { .. } => "timestamp-micros",
            Type::Time {
                unit: Unit::Millis, ..
            } => "time-millis",
            Type::Time { .. } => "time-micros",
            Type::Uuid => "uuid",
            plain => return self.text.extend(["\"", plain.avro_base(), "\""]),
        };
        self.text.extend([
            r#"{"type":""#,
            kind.avro_base(),
            r#"","logicalType":""#,
            logical,
            r#""}"#,
        ]);
    }
}
