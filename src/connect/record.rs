//! A decoded message, as transforms take and give it.

use std::borrow::Cow;
use std::sync::Arc;

use super::schema::Schema;
use super::value::Value;

/// A key or a value. Plain JSON has no schema.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Data<'a> {
    pub schema: Option<Arc<Schema>>,
    pub value: Value<'a>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SinkRecord<'a> {
    pub topic: Cow<'a, str>,
    pub partition: i32,
    pub offset: i64,
    /// In milliseconds since 1970.
    pub timestamp: Option<i64>,
    pub key: Data<'a>,
    /// A tombstone's is null.
    pub value: Data<'a>,
    pub headers: Vec<Header<'a>>,
}

/// A name and a value, as they are on the wire. A name may repeat.
pub type Header<'a> = (Cow<'a, [u8]>, Option<Cow<'a, [u8]>>);
