//! The shape of a transform that changes either the key or the value.

use std::borrow::Cow;

use crate::connect::outcome::Outcome;
use crate::connect::schema::Schema;
use crate::connect::value::Value;

/// An error follows the words "the transform NAME".
pub trait Edit: Send + Sync {
    /// It is called once for each input schema, before any value of that schema.
    fn schema(&self, input: &Schema) -> Outcome<Schema>;

    /// `input` is the schema of `value`. The result must fit the schema that was made from it.
    fn value<'a>(
        &'a self,
        input: Option<&Schema>,
        value: Value<'a>,
        metadata: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>>;

    /// If not, a null passes with its schema unchanged.
    fn takes_null(&self) -> bool {
        false
    }
}

/// What a record says of itself.
pub struct Metadata<'r, 'a> {
    pub topic: &'r Cow<'a, str>,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
}
