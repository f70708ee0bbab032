//! HoistField: wraps a key or a value in a struct of one field.

use super::edit::{Edit, Metadata};
use super::options::Options;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Field, Kind, Schema};
use crate::connect::value::Value;

pub struct HoistField(String);

impl HoistField {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        options
            .required("field", "the name of the new field")
            .map(Self)
    }
}

impl Edit for HoistField {
    fn schema(&self, input: &Schema) -> Outcome<Schema> {
        let field = Field::new(&self.0, input.clone());
        Ok(Schema::required(Kind::Struct(vec![field])))
    }

    fn value<'a>(
        &'a self,
        input: Option<&Schema>,
        value: Value<'a>,
        _: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>> {
        if value.is_null() && input.is_some_and(|schema| !schema.is_optional) {
            return Err(format!(
                "cannot put a null in the required field {}",
                self.0
            ));
        }
        Ok(Value::Struct(vec![(self.0.as_str().into(), value)]))
    }

    fn takes_null(&self) -> bool {
        true
    }
}
