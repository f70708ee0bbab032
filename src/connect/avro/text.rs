//! Writes a schema as one text, with each type from a reference defined at its first use.

use foldhash::HashSet;
use serde_json::{Value, json};

use super::nodes::{Attributes, NodeId, Shape, WriterSchema, split_name};
use crate::connect::decoder::Dialect;

/// References can make a schema deeper than readers can parse.
const MAX_DEPTH: usize = 120;

struct Writer<'a> {
    schema: &'a WriterSchema,
    dialect: Dialect,
    defined: HashSet<NodeId>,
}

impl WriterSchema {
    /// Confluent's sink leaves out the logical types that Connect lacks. `None` if it is too deep.
    pub fn to_text(&self, dialect: Dialect) -> Option<String> {
        let mut writer = Writer {
            schema: self,
            dialect,
            defined: HashSet::default(),
        };
        Some(writer.node(self.root, "", 0)?.to_string())
    }
}

impl Writer<'_> {
    fn node(&mut self, id: NodeId, enclosing: &str, depth: usize) -> Option<Value> {
        let node = &self.schema.nodes[id];
        let depth = Some(depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let mut json = Attributes::from_iter([("type".to_owned(), node.shape.type_name().into())]);
        let mut namespace = enclosing;
        if let Some(full_name) = &node.name {
            if !self.defined.insert(id) {
                return Some(full_name.as_str().into());
            }
            let name;
            (namespace, name) = split_name(full_name);
            json.insert("name".to_owned(), name.into());
            if namespace != enclosing {
                json.insert("namespace".to_owned(), namespace.into());
            }
        }
        let structure = match &node.shape {
            Shape::Fixed(size) => Some(("size", json!(size))),
            Shape::Enum(symbols) => Some(("symbols", json!(symbols))),
            Shape::Array(items) => Some(("items", self.node(*items, namespace, depth)?)),
            Shape::Map(values) => Some(("values", self.node(*values, namespace, depth)?)),
            Shape::Record(fields) => {
                let mut list = Vec::new();
                for field in fields {
                    let mut entry = Attributes::new();
                    entry.insert("name".to_owned(), field.name.as_str().into());
                    entry.insert("type".to_owned(), self.node(field.node, namespace, depth)?);
                    entry.extend(field.attributes.clone());
                    list.push(Value::Object(entry));
                }
                Some(("fields", list.into()))
            }
            Shape::Union(union) => {
                let branches = union
                    .branches
                    .iter()
                    .map(|&id| self.node(id, namespace, depth));
                let mut branches: Vec<Value> = branches.collect::<Option<_>>()?;
                if let Some(place) = union.null {
                    branches.insert(place, "null".into());
                }
                return Some(branches.into());
            }
            _ => None,
        };
        json.extend(structure.map(|(key, value)| (key.to_owned(), value)));
        json.extend(node.attributes.clone());
        let is_foreign = node
            .logical
            .is_some_and(|logical| logical.connect_name().is_none());
        if is_foreign && self.dialect == Dialect::Confluent {
            json.shift_remove("logicalType");
        }
        Some(match json.len() {
            1 => node.shape.type_name().into(),
            _ => json.into(),
        })
    }
}
