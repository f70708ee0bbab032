//! A decoded key or value. It borrows from its message and its schema where it can.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::logical::Logical;
use crate::json::{Json, Kind};

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f32),
    Double(f64),
    /// A number of plain JSON as it was written, so that no digit is lost. It has no schema.
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Array(Vec<Value<'a>>),
    /// Also an object of plain JSON. No name repeats.
    Struct(Vec<Member<'a>>),
    Map(Vec<(Value<'a>, Value<'a>)>),
    /// With the branch's place in its union.
    Branch(usize, Box<Value<'a>>),
    /// Only where no schema says what the value stands for.
    Logical(Logical, Box<Value<'a>>),
}

pub type Member<'a> = (Cow<'a, str>, Value<'a>);

impl<'a> Value<'a> {
    /// Of an object's repeated keys, the last wins. A bare `NaN` or `Infinity` becomes text.
    pub fn of_json(json: Json<'a>) -> Self {
        match json.kind() {
            Kind::Null => Self::Null,
            Kind::True => Self::Bool(true),
            Kind::False => Self::Bool(false),
            Kind::Integer | Kind::Decimal => Self::Number(json.raw().into()),
            Kind::NonFinite => Self::Text(json.raw().into()),
            Kind::String => Self::Text(json.text().unwrap_or_default()),
            Kind::Array => Self::Array(json.children().map(Self::of_json).collect()),
            Kind::Object => {
                let members: IndexMap<_, _, foldhash::fast::RandomState> = json
                    .members()
                    .map(|(key, value)| (key.text().unwrap_or_default(), Self::of_json(value)))
                    .collect();
                Self::Struct(members.into_iter().collect())
            }
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// A struct's member.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Struct(members) = self else {
            return None;
        };
        let member = members.iter().find(|(key, _)| key == name);
        member.map(|(_, value)| value)
    }

    pub fn into_owned(self) -> Value<'static> {
        let text = |text: Cow<str>| Cow::Owned(text.into_owned());
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(flag),
            Self::Int(number) => Value::Int(number),
            Self::Float(number) => Value::Float(number),
            Self::Double(number) => Value::Double(number),
            Self::Number(digits) => Value::Number(text(digits)),
            Self::Text(own) => Value::Text(text(own)),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Array(items) => Value::Array(items.into_iter().map(Self::into_owned).collect()),
            Self::Struct(members) => Value::Struct(
                members
                    .into_iter()
                    .map(|(name, value)| (text(name), value.into_owned()))
                    .collect(),
            ),
            Self::Map(entries) => Value::Map(
                entries
                    .into_iter()
                    .map(|(key, value)| (key.into_owned(), value.into_owned()))
                    .collect(),
            ),
            Self::Branch(place, value) => Value::Branch(place, Box::new(value.into_owned())),
            Self::Logical(logical, value) => Value::Logical(logical, Box::new(value.into_owned())),
        }
    }
}
