//! What Connect makes of an Avro schema.

use std::sync::Arc;

use serde_json::Value as Json;

use super::nodes::{Node, NodeId, RecordField, Shape, Union, WriterSchema, split_name};
use crate::connect::decoder::Unfolding;
use crate::connect::schema::{Field, Kind, Schema};
use crate::connect::type_names::logical_named;
use crate::connect::value::Value;
use crate::schema::names;

/// Lists and maps nest without a name, so [`Unfolding`] does not count them.
const MAX_DEPTH: usize = 64;

pub fn connect_schema(writer: &WriterSchema) -> Schema {
    let mut mapper = Mapper {
        writer,
        unfolding: Unfolding::new(),
    };
    mapper.schema(writer.root, 0)
}

struct Mapper<'a> {
    writer: &'a WriterSchema,
    unfolding: Unfolding<NodeId>,
}

impl Mapper<'_> {
    fn schema(&mut self, id: NodeId, depth: usize) -> Schema {
        let node = &self.writer.nodes[id];
        let connect_type = node.attributes.get("connect.type").and_then(Json::as_str);
        let kind = match &node.shape {
            _ if depth > MAX_DEPTH => return Schema::optional(Kind::Any),
            Shape::Null => return Schema::optional(Kind::String),
            Shape::Union(union) => return self.union(id, union, depth),
            Shape::Boolean => Kind::Boolean,
            Shape::Int if connect_type == Some("int8") => Kind::Int8,
            Shape::Int if connect_type == Some("int16") => Kind::Int16,
            Shape::Int => Kind::Int32,
            Shape::Long => Kind::Int64,
            Shape::Float => Kind::Float32,
            Shape::Double => Kind::Float64,
            Shape::Bytes => Kind::Bytes,
            Shape::String => Kind::String,
            Shape::Fixed(size) => Kind::Fixed(*size),
            // Each use of an enum copies its symbols.
            Shape::Enum(symbols) if self.unfolding.enter(id, symbols.len() / 8) => {
                self.unfolding.leave();
                Kind::Enum(symbols.clone())
            }
            Shape::Enum(_) => Kind::String,
            Shape::Array(items) => Kind::Array(Arc::new(self.schema(*items, depth + 1))),
            Shape::Map(values) => Kind::Map {
                keys: Arc::new(Schema::required(Kind::String)),
                values: Arc::new(self.schema(*values, depth + 1)),
            },
            Shape::Record(fields) if self.unfolding.enter(id, fields.len()) => {
                let fields = fields
                    .iter()
                    .map(|field| self.field(field, depth + 1))
                    .collect();
                self.unfolding.leave();
                Kind::Struct(fields)
            }
            Shape::Record(_) => Kind::Any,
        };
        annotated(kind, node)
    }

    fn field(&mut self, field: &RecordField, depth: usize) -> Field {
        let schema = self.schema(field.node, depth);
        let default = field
            .attributes
            .get("default")
            .and_then(|json| default(&schema, json));
        Field::new(&field.name, schema.with_default(default))
    }

    fn union(&mut self, id: NodeId, union: &Union, depth: usize) -> Schema {
        let schema = match union.branches[..] {
            [] => return Schema::optional(Kind::String),
            [only] => self.schema(only, depth + 1),
            _ if self.unfolding.enter(id, union.branches.len()) => {
                let label = |&branch: &NodeId| match &self.writer.nodes[branch] {
                    Node {
                        name: Some(name), ..
                    } => split_name(name).1,
                    node => node.shape.type_name(),
                };
                let labels: Vec<&str> = union.branches.iter().map(label).collect();
                let branches = names::distinct(&labels, &[], str::to_owned)
                    .into_iter()
                    .zip(&union.branches);
                let branches = branches
                    .map(|(name, &branch)| Field::new(name, self.schema(branch, depth + 1)))
                    .collect();
                self.unfolding.leave();
                Schema::required(Kind::Union(branches))
            }
            _ => Schema::required(Kind::Any),
        };
        let is_optional = schema.is_optional || union.null.is_some();
        schema.optional_if(is_optional)
    }
}

/// Confluent's converter leaves Connect's names in a schema that it writes, Debezium's among them.
fn annotated(kind: Kind, node: &Node) -> Schema {
    let attribute = |key| node.attributes.get(key);
    let connect_name = attribute("connect.name").and_then(Json::as_str);
    let parameter = |key: &str| attribute("connect.parameters")?[key].as_str()?.parse().ok();
    let logical = node
        .logical
        .or_else(|| logical_named(connect_name?, &kind, parameter));
    let native_name = node.logical.and_then(|logical| logical.connect_name());
    Schema {
        name: native_name
            .or(connect_name)
            .or(node.name.as_deref())
            .map(str::to_owned),
        version: attribute("connect.version").and_then(|version| version.as_i64()?.try_into().ok()),
        logical,
        ..Schema::required(kind)
    }
}

/// `None` if it does not fit.
fn default(schema: &Schema, json: &Json) -> Option<Value<'static>> {
    let bytes = || {
        json.as_str()?
            .chars()
            .map(|byte| u8::try_from(byte).ok())
            .collect::<Option<Vec<u8>>>()
    };
    Some(match &schema.kind {
        _ if json.is_null() => return schema.is_optional.then_some(Value::Null),
        Kind::Boolean => Value::Bool(json.as_bool()?),
        Kind::Float32 => Value::Float(json.as_f64()? as f32),
        Kind::Float64 => Value::Double(json.as_f64()?),
        Kind::Enum(symbols) if symbols.iter().all(|symbol| json != symbol) => return None,
        Kind::String | Kind::Enum(_) => Value::Text(json.as_str()?.to_owned().into()),
        Kind::Bytes => Value::Bytes(bytes()?.into()),
        Kind::Fixed(size) => Value::Bytes(bytes().filter(|bytes| bytes.len() == *size)?.into()),
        Kind::Array(items) => Value::Array(
            json.as_array()?
                .iter()
                .map(|item| default(items, item))
                .collect::<Option<_>>()?,
        ),
        Kind::Map { values, .. } => {
            let entry = |(key, value): (&String, _)| {
                Some((Value::Text(key.clone().into()), default(values, value)?))
            };
            Value::Map(json.as_object()?.iter().map(entry).collect::<Option<_>>()?)
        }
        Kind::Struct(fields) => {
            let member = |Field { name, schema }: &Field| {
                let value = default(schema, json.as_object()?.get(name).unwrap_or(&Json::Null));
                Some((name.clone().into(), value.or(schema.default.clone())?))
            };
            Value::Struct(fields.iter().map(member).collect::<Option<_>>()?)
        }
        Kind::Union(branches) => {
            Value::Branch(0, Box::new(default(&branches.first()?.schema, json)?))
        }
        Kind::Any => return None,
        integer => Value::Int(json.as_i64().filter(|&number| integer.holds(number))?),
    })
}
