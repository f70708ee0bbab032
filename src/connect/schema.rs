//! The schema of a typed key or value.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::logical::Logical;
use super::value::Value;

#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    pub kind: Kind,
    pub is_optional: bool,
    /// The full name of a struct, an enum, a fixed or a logical type.
    pub name: Option<String>,
    pub version: Option<i32>,
    /// It fills only a field that cannot be null. Set it with [`Schema::with_default`].
    pub default: Option<Value<'static>>,
    pub logical: Option<Logical>,
}

/// Each says which [`Value`] goes with it. Under an optional schema, so does [`Value::Null`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Boolean,
    /// This and the next three have a [`Value::Int`].
    Int8,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
    /// It has a [`Value::Text`] that is one of the symbols.
    Enum(Vec<String>),
    Bytes,
    Fixed(usize),
    Array(Arc<Schema>),
    Map {
        keys: Arc<Schema>,
        values: Arc<Schema>,
    },
    /// Its [`Value::Struct`] has every field, in order.
    Struct(Vec<Field>),
    /// Two or more branches, none of them null. It has a [`Value::Branch`].
    Union(Vec<Field>),
    /// Any value that needs no schema, such as one of a recursive type. It is stored as JSON text.
    Any,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub schema: Arc<Schema>,
}

impl Field {
    pub fn new(name: impl Into<String>, schema: impl Into<Arc<Schema>>) -> Self {
        Self {
            name: name.into(),
            schema: schema.into(),
        }
    }
}

impl Schema {
    pub fn required(kind: Kind) -> Self {
        Self {
            kind,
            is_optional: false,
            name: None,
            version: None,
            default: None,
            logical: None,
        }
    }

    pub fn optional(kind: Kind) -> Self {
        Self::required(kind).optional_if(true)
    }

    /// One of Connect's own four logical types, under Connect's name. Any other gets no name.
    pub fn of_logical(kind: Kind, logical: Logical) -> Self {
        Self {
            name: logical.connect_name().map(str::to_owned),
            logical: Some(logical),
            ..Self::required(kind)
        }
    }

    pub fn optional_if(self, is_optional: bool) -> Self {
        Self {
            is_optional,
            ..self
        }
    }

    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// A default that holds a NaN is left out, since a schema must equal itself.
    pub fn with_default(self, default: Option<Value<'static>>) -> Self {
        let is_usable = |value: &Value| !value.is_null() && Value::eq(value, value);
        Self {
            default: default.filter(is_usable),
            ..self
        }
    }

    /// Its logical type, if that is one that Connect itself knows. Debezium's are not.
    pub fn native_logical(&self) -> Option<Logical> {
        self.logical.filter(|logical| {
            logical
                .connect_name()
                .is_some_and(|name| self.name.as_deref() == Some(name))
        })
    }

    /// The same without the logical types that Connect lacks.
    pub fn with_native_types(&self) -> Self {
        let inner = |schema: &Arc<Schema>| Arc::new(schema.with_native_types());
        let all = |fields: &[Field]| {
            fields
                .iter()
                .map(|field| Field::new(&field.name, inner(&field.schema)))
                .collect()
        };
        Self {
            kind: match &self.kind {
                Kind::Array(items) => Kind::Array(inner(items)),
                Kind::Map { keys, values } => Kind::Map {
                    keys: inner(keys),
                    values: inner(values),
                },
                Kind::Struct(fields) => Kind::Struct(all(fields)),
                Kind::Union(branches) => Kind::Union(all(branches)),
                other => other.clone(),
            },
            logical: self.native_logical(),
            ..self.clone()
        }
    }

    /// Whether it, or a schema anywhere in it, is `wanted`.
    pub fn contains(&self, wanted: &impl Fn(&Self) -> bool) -> bool {
        wanted(self)
            || match &self.kind {
                Kind::Array(items) => items.contains(wanted),
                Kind::Map { keys, values } => keys.contains(wanted) || values.contains(wanted),
                Kind::Struct(fields) | Kind::Union(fields) => {
                    fields.iter().any(|field| field.schema.contains(wanted))
                }
                _ => false,
            }
    }

    /// Whether a map with such keys can be an object.
    pub fn is_plain_text(&self) -> bool {
        self.kind == Kind::String && self.logical.is_none()
    }

    /// Empty unless it is a struct.
    pub fn fields(&self) -> &[Field] {
        match &self.kind {
            Kind::Struct(fields) => fields,
            _ => &[],
        }
    }
}

impl Eq for Schema {}

impl Hash for Schema {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.kind, self.is_optional, &self.name, self.version).hash(state);
    }
}

impl Kind {
    /// As Connect's JSON envelope spells it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Int8 => "int8",
            Self::Int16 => "int16",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float32 => "float",
            Self::Float64 => "double",
            Self::String | Self::Enum(_) | Self::Any => "string",
            Self::Bytes | Self::Fixed(_) => "bytes",
            Self::Array(_) => "array",
            Self::Map { .. } => "map",
            Self::Struct(_) | Self::Union(_) => "struct",
        }
    }

    /// Whether it is a kind of integer that can hold `number`.
    pub fn holds(&self, number: i64) -> bool {
        match self {
            Self::Int8 => i8::try_from(number).is_ok(),
            Self::Int16 => i16::try_from(number).is_ok(),
            Self::Int32 => i32::try_from(number).is_ok(),
            Self::Int64 => true,
            _ => false,
        }
    }
}
