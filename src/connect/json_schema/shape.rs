//! A compiled schema: a column, and how JSON is read into it.

use std::sync::Arc;

use foldhash::HashMap;

use crate::connect::schema::{Kind, Schema};

pub struct Shape {
    pub schema: Arc<Schema>,
    pub form: Form,
}

pub enum Form {
    Any,
    Scalar {
        /// The values of its `const` or `enum`. Empty if it has neither.
        constants: Vec<serde_json::Value>,
        /// Whether it is text that must be a date or a timestamp.
        is_time: bool,
    },
    Array(Box<Shape>),
    /// An object whose members all have one shape.
    Map(Box<Shape>),
    /// Connect's map whose keys are not text: a list of objects, each a `key` and a `value`.
    Entries(Box<Shape>),
    Object(Object),
    /// Alternatives that have the same column share a branch. If all do, the schema is no union.
    Union(Vec<Alternative>),
}

pub struct Object {
    /// In the order of the struct's fields.
    pub properties: Vec<Shape>,
    pub places: HashMap<Box<[u8]>, usize>,
    pub required: Vec<String>,
    /// Whether it forbids undeclared properties.
    pub is_closed: bool,
}

pub struct Alternative {
    /// The place of its branch in the union.
    pub branch: usize,
    pub shape: Shape,
}

impl Shape {
    pub fn new(schema: Schema, form: Form) -> Self {
        Self {
            schema: Arc::new(schema),
            form,
        }
    }

    pub fn any() -> Self {
        Self::new(Schema::optional(Kind::Any), Form::Any)
    }
}
