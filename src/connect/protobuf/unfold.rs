//! Unfolds a message type of the plan into a schema.

use super::plan::{Arity, Element, FieldPlan, Plan, Scalar, UNSIGNED_DECIMAL};
use super::well_known::WellKnown;
use crate::connect::decoder::Unfolding;
use crate::connect::logical::TimeUnit;
use crate::connect::schema::{Field, Kind, Schema};

pub fn schema_of(plan: &Plan, message: usize) -> Schema {
    let mut columns = Columns {
        plan,
        unfolding: Unfolding::new(),
    };
    columns.message(message).optional_if(false)
}

struct Columns<'a> {
    plan: &'a Plan,
    unfolding: Unfolding<usize>,
}

impl Columns<'_> {
    fn message(&mut self, place: usize) -> Schema {
        let fields = self.plan.messages[place].addresses.len();
        if !self.unfolding.enter(place, fields) {
            return Schema::optional(Kind::Any);
        }
        let schema = self.structure(place);
        self.unfolding.leave();
        schema
    }

    fn structure(&mut self, place: usize) -> Schema {
        let message = &self.plan.messages[place];
        let mut columns = Vec::new();
        for slot in &message.slots {
            let fields = slot.fields.iter();
            let fields = fields.map(|field| Field::new(&field.name, self.field(field)));
            match &slot.struct_name {
                Some(name) => {
                    let oneof = Schema::optional(Kind::Struct(fields.collect()));
                    let oneof = oneof.named(format!("{}.{name}", message.name));
                    columns.push(Field::new(name, oneof));
                }
                None => columns.extend(fields),
            }
        }
        Schema::optional(Kind::Struct(columns)).named(&message.name)
    }

    fn field(&mut self, field: &FieldPlan) -> Schema {
        Schema::optional(match (&field.arity, field.element) {
            (&Arity::Map { as_list }, Element::Message(entry)) => {
                let entry = self.structure(entry);
                match entry.fields() {
                    [key, value] if !as_list => Kind::Map {
                        keys: Schema::clone(&key.schema).optional_if(false).into(),
                        values: value.schema.clone(),
                    },
                    _ => Kind::Array(entry.into()),
                }
            }
            (Arity::Repeated, element) => Kind::Array(self.element(element).into()),
            (_, element) => return self.element(element),
        })
    }

    fn element(&mut self, element: Element) -> Schema {
        match element {
            Element::Scalar(scalar) => scalar_schema(scalar),
            Element::Message(place) => self.message(place),
            Element::WellKnown(place, known) => self.well_known(place, known),
        }
    }

    fn well_known(&mut self, place: usize, known: WellKnown) -> Schema {
        let message = &self.plan.messages[place];
        let kind = match known {
            WellKnown::Wrapper => return self.field(&message.slots[0].fields[0]),
            WellKnown::Date | WellKnown::TimeOfDay(TimeUnit::Millis) => Kind::Int32,
            WellKnown::Timestamp(_) | WellKnown::TimeOfDay(_) => Kind::Int64,
            WellKnown::Decimal { .. } => Kind::Bytes,
            WellKnown::VariableDecimal => Kind::Struct(vec![
                Field::new("scale", Schema::required(Kind::Int32)),
                Field::new("value", Schema::required(Kind::Bytes)),
            ]),
            WellKnown::JsonObject | WellKnown::JsonList | WellKnown::JsonValue => Kind::Any,
        };
        match known.logical() {
            Some(logical) => Schema::of_logical(kind, logical).optional_if(true),
            None => Schema::optional(kind),
        }
    }
}

fn scalar_schema(scalar: Scalar) -> Schema {
    Schema::optional(match scalar {
        Scalar::Bool => Kind::Boolean,
        Scalar::Int8 => Kind::Int8,
        Scalar::Int16 => Kind::Int16,
        Scalar::Int32 | Scalar::Sint32 => Kind::Int32,
        Scalar::Uint32 | Scalar::Int64 | Scalar::Sint64 | Scalar::Uint64AsInt64 => Kind::Int64,
        Scalar::Uint64AsDecimal => {
            return Schema::of_logical(Kind::Bytes, UNSIGNED_DECIMAL).optional_if(true);
        }
        Scalar::Float => Kind::Float32,
        Scalar::Double => Kind::Float64,
        Scalar::String | Scalar::Enum(_) => Kind::String,
        Scalar::Bytes => Kind::Bytes,
    })
}
