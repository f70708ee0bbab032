//! Reads a schema's text and its references.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::nodes::{Attributes, Node, NodeId, RecordField, Shape, Union, WriterSchema, split_name};
use crate::connect::decoder::SchemaSource;
use crate::connect::logical::{Logical, TimeUnit};
use crate::connect::outcome::Outcome;
use crate::telemetry::shortened;

const STRUCTURE: [&str; 8] = [
    "type",
    "name",
    "namespace",
    "fields",
    "symbols",
    "items",
    "values",
    "size",
];

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    named: HashMap<String, NodeId>,
}

impl WriterSchema {
    pub fn parse(source: &SchemaSource) -> Outcome<Self> {
        let mut parser = Parser::default();
        for (name, text) in &source.references {
            parser
                .text(text)
                .map_err(|problem| format!("in its reference {name}, {problem}"))?;
        }
        let root = parser.text(&source.text)?;
        Ok(Self {
            nodes: parser.nodes,
            root,
        })
    }
}

impl Parser {
    fn text(&mut self, text: &str) -> Outcome<NodeId> {
        let json =
            serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        self.node(&json, "")
    }

    fn add(&mut self, shape: Shape, json: &Value) -> NodeId {
        self.nodes.push(Node {
            logical: logical_type(&shape, json),
            shape,
            name: None,
            attributes: attributes(json, &STRUCTURE),
        });
        self.nodes.len() - 1
    }

    fn node(&mut self, json: &Value, namespace: &str) -> Outcome<NodeId> {
        let type_name = match (json, &json["type"]) {
            (Value::Array(branches), _) => return self.union(branches, namespace),
            (Value::String(name), _) | (_, Value::String(name)) => name.as_str(),
            (_, Value::Null) => return Err("a type is missing".to_owned()),
            (_, inner) => return self.node(inner, namespace),
        };
        let shape = match type_name {
            "null" => Shape::Null,
            "boolean" => Shape::Boolean,
            "int" => Shape::Int,
            "long" => Shape::Long,
            "float" => Shape::Float,
            "double" => Shape::Double,
            "bytes" => Shape::Bytes,
            "string" => Shape::String,
            "array" if json.is_object() => Shape::Array(self.node(&json["items"], namespace)?),
            "map" if json.is_object() => Shape::Map(self.node(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                return self.definition(type_name, json, namespace);
            }
            name => {
                let known = self
                    .named
                    .get(&qualified(name, namespace))
                    .or(self.named.get(name));
                let missing = || format!("the type {} is not defined", shortened(name, 200));
                return known.copied().ok_or_else(missing);
            }
        };
        Ok(self.add(shape, json))
    }

    fn definition(&mut self, type_name: &str, json: &Value, namespace: &str) -> Outcome<NodeId> {
        let name = json["name"]
            .as_str()
            .ok_or_else(|| format!("a {type_name} has no name"))?;
        let name = qualified(name, json["namespace"].as_str().unwrap_or(namespace));
        // Two references may bring the same type.
        if let Some(&known) = self.named.get(&name) {
            return Ok(known);
        }
        let lacks = |part| {
            format!(
                "the {type_name} {} has no valid {part}",
                shortened(&name, 200)
            )
        };
        let shape = match type_name {
            "enum" => {
                let symbols = serde_json::from_value(json["symbols"].clone());
                Shape::Enum(symbols.map_err(|_| lacks("symbols"))?)
            }
            "fixed" => Shape::Fixed(json["size"].as_u64().ok_or_else(|| lacks("size"))? as usize),
            _ => Shape::Record(Vec::new()),
        };
        let id = self.add(shape, json);
        self.nodes[id].name = Some(name.clone());
        self.named.insert(name.clone(), id);
        if matches!(self.nodes[id].shape, Shape::Record(_)) {
            let (mut fields, mut names) = (Vec::new(), HashSet::default());
            for field in json["fields"].as_array().ok_or_else(|| lacks("fields"))? {
                let field_name = field["name"].as_str().filter(|name| names.insert(*name));
                fields.push(RecordField {
                    name: field_name
                        .ok_or_else(|| lacks("name for a field"))?
                        .to_owned(),
                    node: self.node(&field["type"], split_name(&name).0)?,
                    attributes: attributes(field, &["name", "type"]),
                });
            }
            self.nodes[id].shape = Shape::Record(fields);
        }
        Ok(id)
    }

    fn union(&mut self, listed: &[Value], namespace: &str) -> Outcome<NodeId> {
        let (mut branches, mut null, mut seen) = (Vec::new(), None, HashSet::default());
        for (place, json) in listed.iter().enumerate() {
            let id = self.node(json, namespace)?;
            let Node { shape, name, .. } = &self.nodes[id];
            if !seen.insert((shape.type_name(), name.clone())) {
                return Err(format!("a union has the type {} twice", shape.type_name()));
            }
            match shape {
                Shape::Union(_) => return Err("a union holds a union".to_owned()),
                Shape::Null => null = Some(place),
                _ => branches.push(id),
            }
        }
        Ok(self.add(Shape::Union(Union { branches, null }), &Value::Null))
    }
}

fn attributes(json: &Value, apart_from: &[&str]) -> Attributes {
    let members = json.as_object().into_iter().flatten();
    members
        .filter(|(key, _)| !apart_from.contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn qualified(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

/// Avro ignores a logical type that does not suit its base.
fn logical_type(shape: &Shape, json: &Value) -> Option<Logical> {
    use TimeUnit::*;
    Some(match (json["logicalType"].as_str()?, shape) {
        ("decimal", Shape::Bytes | Shape::Fixed(_)) => Logical::Decimal {
            precision: json["precision"]
                .as_u64()
                .and_then(|digits| digits.try_into().ok()),
            scale: json["scale"].as_i64().unwrap_or(0).try_into().ok()?,
        },
        ("uuid", Shape::String | Shape::Fixed(16)) => Logical::Uuid,
        ("date", Shape::Int) => Logical::Date,
        ("time-millis", Shape::Int) => Logical::Time(Millis),
        ("time-micros", Shape::Long) => Logical::Time(Micros),
        ("timestamp-millis", Shape::Long) => Logical::instant(Millis),
        ("timestamp-micros", Shape::Long) => Logical::instant(Micros),
        ("timestamp-nanos", Shape::Long) => Logical::instant(Nanos),
        ("local-timestamp-millis", Shape::Long) => Logical::local(Millis),
        ("local-timestamp-micros", Shape::Long) => Logical::local(Micros),
        ("local-timestamp-nanos", Shape::Long) => Logical::local(Nanos),
        _ => return None,
    })
}
