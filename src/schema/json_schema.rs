//! Reads a stream's JSON Schema. It never fails: what it cannot type is stored as JSON text.

use foldhash::HashSet;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::union::{self, Declared, Target};
use super::{Field, JsonShape, Source, Type, Unit};

/// Objects and arrays below this level are stored as JSON text.
const MAX_LEVELS: usize = 64;
/// Unions and references add no level, but they do add to the stack.
const MAX_STEPS: usize = 400;
/// References that fan out can describe millions of columns in a few lines.
const MAX_REFERENCED_NODES: usize = 50_000;
const UNIONS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
const UNKNOWN: Declared = Declared::Scalar(Type::Json(JsonShape::Unknown));

/// The top-level fields in catalog order, without `left_out`; `None` if the schema declares none.
pub fn declared_fields(schema: &Value, target: Target, left_out: &[String], reserved: &[&str]) -> Option<Vec<Field>> {
    let mut properties = root_properties(schema);
    if properties.is_empty() {
        return None;
    }
    properties.retain(|(key, _)| !left_out.contains(key));
    Some(union::fields(properties, target, reserved, 1))
}

/// The top-level keys in catalog order.
pub fn declared_names(schema: &Value) -> Vec<String> {
    root_properties(schema).into_iter().map(|(key, _)| key).collect()
}

/// Whether the field at `path` is declared as a date or a timestamp.
pub fn is_temporal_field(schema: &Value, path: &[String]) -> bool {
    let mut options = root_options(schema);
    for step in path {
        options = union::merged_properties(options).into_iter().find(|(key, _)| key == step).unwrap_or_default().1;
    }
    options.iter().any(|option| matches!(option, Declared::Scalar(Type::Date | Type::Timestamp { .. })))
}

fn root_properties(schema: &Value) -> Vec<(String, Vec<Declared>)> {
    union::merged_properties(root_options(schema))
}

/// Upstream reads only the first of `type`, `$ref` and a union. That must hold for a field, whose
/// column's type depends on it, but a root that has no fields that way may have them in the others.
fn root_options(schema: &Value) -> Vec<Declared> {
    let mut reader = Reader::new(schema);
    let mut options = reader.read(schema, 0, 0);
    if let Some(keywords) = schema.as_object()
        && !options.iter().any(|option| matches!(option, Declared::Object(_)))
    {
        options.push(reader.object(keywords, 0, 1));
        options.extend(schema["$ref"].as_str().into_iter().flat_map(|reference| reader.referenced(reference, 0, 1)));
        let members = UNIONS.iter().filter_map(|keyword| keywords.get(*keyword)).flat_map(one_or_many);
        options.extend(members.flat_map(|member| reader.read(member, 0, 1)));
    }
    options
}

struct Reader<'a> {
    root: &'a Value,
    /// The schemas being read through a reference, to spot recursion.
    trail: Vec<&'a Value>,
    referenced_nodes: usize,
}

impl<'a> Reader<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, trail: vec![root], referenced_nodes: 0 }
    }

    /// The types that a value may have. Null is always allowed, and is not listed.
    fn read(&mut self, schema: &'a Value, level: usize, steps: usize) -> Vec<Declared> {
        self.referenced_nodes += usize::from(self.trail.len() > 1);
        let Some(keywords) = schema.as_object().filter(|_| steps < MAX_STEPS) else { return vec![UNKNOWN] };
        let keyword = |name| keywords.get(name).filter(|value| !value.is_null());
        let steps = steps + 1;
        if let Some(names) = keyword("type") {
            // A repeated `object` or `array` would be read twice at every level.
            let mut seen = HashSet::default();
            let mut names: Vec<&Value> = one_or_many(names).iter().collect();
            names.retain(|name| name.as_str().is_none_or(|name| seen.insert(name)));
            if names.is_empty() {
                return vec![UNKNOWN];
            }
            return names.into_iter().flat_map(|name| self.named(name, keywords, level, steps)).collect();
        }
        if let Some(reference) = keyword("$ref") {
            return self.referenced(reference.as_str().unwrap_or_default(), level, steps);
        }
        match UNIONS.into_iter().find_map(keyword).map(one_or_many) {
            Some([]) => vec![UNKNOWN],
            Some(options) => options.iter().flat_map(|option| self.read(option, level, steps)).collect(),
            None => vec![self.object(keywords, level, steps)],
        }
    }

    fn named(
        &mut self,
        name: &'a Value,
        keywords: &'a Map<String, Value>,
        level: usize,
        steps: usize,
    ) -> Vec<Declared> {
        let text = |keyword| keywords.get(keyword).and_then(Value::as_str).unwrap_or_default();
        let airbyte_type = text("airbyte_type");
        let scalar = match name {
            Value::Null => return Vec::new(),
            Value::Object(_) => return self.read(name, level, steps),
            _ => match (name.as_str().unwrap_or_default(), text("format")) {
                ("null", _) => return Vec::new(),
                ("object", _) => return vec![self.object(keywords, level, steps)],
                ("array", _) => return vec![self.array(keywords, level, steps)],
                ("string", "date") => Type::Date,
                ("string", "date-time") => timestamp(airbyte_type != "timestamp_without_timezone"),
                ("string", "time") => time(airbyte_type != "time_without_timezone"),
                ("string", _) => Type::Text,
                ("integer" | "int", _) => Type::Long,
                ("number", _) if airbyte_type == "integer" => Type::Long,
                ("number", _) => Type::Double,
                ("boolean", _) => Type::Boolean,
                _ => return vec![UNKNOWN],
            },
        };
        vec![Declared::Scalar(scalar)]
    }

    fn object(&mut self, keywords: &'a Map<String, Value>, level: usize, steps: usize) -> Declared {
        match keywords.get("properties").and_then(Value::as_object) {
            Some(properties) if !properties.is_empty() && level <= MAX_LEVELS => Declared::Object(
                properties.iter().map(|(key, schema)| (key.clone(), self.read(schema, level + 1, steps))).collect(),
            ),
            _ => Declared::Scalar(Type::Json(JsonShape::Object)),
        }
    }

    fn array(&mut self, keywords: &'a Map<String, Value>, level: usize, steps: usize) -> Declared {
        match keywords.get("items").filter(|items| !items.is_null()).map(one_or_many) {
            Some(items) if !items.is_empty() && level <= MAX_LEVELS => {
                Declared::Array(items.iter().flat_map(|item| self.read(item, level + 1, steps)).collect())
            }
            _ => Declared::Scalar(Type::Json(JsonShape::Array)),
        }
    }

    fn referenced(&mut self, reference: &str, level: usize, steps: usize) -> Vec<Declared> {
        if let Some(name) = reference.strip_prefix("WellKnownTypes.json#/definitions/") {
            return vec![well_known(name).map_or(UNKNOWN, Declared::Scalar)];
        }
        let target = reference
            .strip_prefix('#')
            .and_then(|pointer| self.root.pointer(&percent_decode_str(pointer).decode_utf8_lossy()));
        let is_new = |target: &&Value| !self.trail.iter().any(|seen| std::ptr::eq(*seen, *target));
        let Some(target) = target.filter(is_new).filter(|_| self.referenced_nodes < MAX_REFERENCED_NODES) else {
            return vec![UNKNOWN];
        };
        self.trail.push(target);
        let options = self.read(target, level, steps);
        self.trail.pop();
        options
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn timestamp(zoned: bool) -> Type {
    Type::Timestamp { zoned, unit: Unit::Micros, source: Source::Catalog }
}

fn time(zoned: bool) -> Type {
    Type::Time { zoned, unit: Unit::Micros }
}

fn well_known(name: &str) -> Option<Type> {
    Some(match name {
        "String" | "BinaryData" => Type::Text,
        "Integer" => Type::Long,
        "Number" => Type::Double,
        "Boolean" => Type::Boolean,
        "Date" => Type::Date,
        "TimestampWithTimezone" => timestamp(true),
        "TimestampWithoutTimezone" => timestamp(false),
        "TimeWithTimezone" => time(true),
        "TimeWithoutTimezone" => time(false),
        _ => return None,
    })
}
