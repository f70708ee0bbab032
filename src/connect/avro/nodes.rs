//! An Avro schema as a graph, in which a named type is one node however often it is used.

use serde_json::{Map, Value};

use crate::connect::logical::Logical;

pub type NodeId = usize;
/// Whatever a type or a field has beside its structure, such as its doc or its default.
pub type Attributes = Map<String, Value>;

#[derive(Debug, Default)]
pub struct WriterSchema {
    pub(super) nodes: Vec<Node>,
    pub(super) root: NodeId,
}

#[derive(Debug)]
pub struct Node {
    pub shape: Shape,
    /// The full name of a record, an enum or a fixed.
    pub name: Option<String>,
    pub attributes: Attributes,
    /// What its `logicalType` says.
    pub logical: Option<Logical>,
}

#[derive(Debug)]
pub enum Shape {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<String>),
    Array(NodeId),
    Map(NodeId),
    Record(Vec<RecordField>),
    Union(Union),
}

#[derive(Debug)]
pub struct RecordField {
    pub name: String,
    pub node: NodeId,
    pub attributes: Attributes,
}

#[derive(Debug)]
pub struct Union {
    /// Those that are not null.
    pub branches: Vec<NodeId>,
    /// Null's place among all branches.
    pub null: Option<usize>,
}

impl Union {
    /// The number that the wire has for one of `branches`.
    pub fn tag_of(&self, branch: usize) -> usize {
        branch + usize::from(self.null.is_some_and(|null| null <= branch))
    }
}

impl Shape {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
            Self::Fixed(_) => "fixed",
            Self::Enum(_) => "enum",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Record(_) => "record",
            Self::Union(_) => "union",
        }
    }
}

/// A full name's namespace and its last part.
pub fn split_name(full_name: &str) -> (&str, &str) {
    full_name.rsplit_once('.').unwrap_or(("", full_name))
}
