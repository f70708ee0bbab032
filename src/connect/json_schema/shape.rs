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
    /// If all alternatives have the same column, the schema is no union.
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

    /// Whether it has a map that comes as a list, though its keys are text.
    pub fn has_entry_lists(&self) -> bool {
        match (&self.form, &self.schema.kind) {
            (Form::Entries(_), Kind::Map { keys, .. }) if keys.kind == Kind::String => true,
            (Form::Array(inner) | Form::Map(inner) | Form::Entries(inner), _) => {
                inner.has_entry_lists()
            }
            (Form::Object(object), _) => object.properties.iter().any(Self::has_entry_lists),
            (Form::Union(among), _) => among.iter().any(|one| one.shape.has_entry_lists()),
            (Form::Any | Form::Scalar { .. }, _) => false,
        }
    }
}
