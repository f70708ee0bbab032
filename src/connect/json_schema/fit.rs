//! Chooses the alternative of a union that a value fits best.

use std::borrow::Cow;
use std::ops::Add;

use serde_json::Value as Node;

use super::scalar;
use super::shape::{Alternative, Form, Object, Shape};
use crate::connect::value::Value;
use crate::json::{Json, Kind};

/// How far a value is from a shape that can hold it. An earlier field outweighs all later ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    /// Breaches of `const`, `enum`, `required` and `additionalProperties: false`.
    violations: usize,
    undeclared: usize,
    /// Numbers that would lose digits in a float.
    rounded: usize,
    /// Integers that would become doubles.
    widened: usize,
}

impl Add for Distance {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            violations: self.violations + other.violations,
            undeclared: self.undeclared + other.undeclared,
            rounded: self.rounded + other.rounded,
            widened: self.widened + other.widened,
        }
    }
}

/// Limits the work of one message, since each of its values may be tried in many alternatives.
pub struct Chooser {
    steps: usize,
}

impl Chooser {
    const LEAST_STEPS: usize = 2_000_000;
    const STEPS_PER_BYTE: usize = 100;

    pub fn for_message(body: &[u8]) -> Self {
        Self {
            steps: Self::LEAST_STEPS.max(body.len().saturating_mul(Self::STEPS_PER_BYTE)),
        }
    }

    /// If so, the latest choice is not to be trusted.
    pub fn is_exhausted(&self) -> bool {
        self.steps == 0
    }

    /// The first of the nearest alternatives. `None` if none can hold the value.
    pub fn choose<'s>(&mut self, among: &'s [Alternative], json: Json) -> Option<&'s Alternative> {
        self.nearest(among, json).map(|(_, chosen)| chosen)
    }

    fn nearest<'s>(
        &mut self,
        among: &'s [Alternative],
        json: Json,
    ) -> Option<(Distance, &'s Alternative)> {
        let mut nearest = None;
        for alternative in among {
            match self.distance(&alternative.shape, json) {
                Some(distance) if distance == Distance::default() => {
                    return Some((distance, alternative));
                }
                Some(distance) if nearest.is_none_or(|(least, _)| distance < least) => {
                    nearest = Some((distance, alternative));
                }
                _ => {}
            }
        }
        nearest
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.saturating_sub(steps);
        if self.steps == 0 {
            return None;
        }
        Some(())
    }

    fn distance(&mut self, shape: &Shape, json: Json) -> Option<Distance> {
        self.spend(1)?;
        match (&shape.form, json.kind()) {
            (Form::Any, _) | (_, Kind::Null) => Some(Distance::default()),
            (Form::Scalar { constants, is_time }, kind) => {
                let value = scalar::read(&shape.schema, *is_time, json)?;
                let size = match &value {
                    Value::Bytes(Cow::Owned(bytes)) => bytes.len(),
                    _ => json.raw().len() / 16,
                };
                self.spend(size + constants.len() / 16)?;
                let is_listed = constants.is_empty() || constants.iter().any(|one| is(json, one));
                let is_real = matches!(value, Value::Float(_) | Value::Double(_));
                let is_rounded = matches!(value, Value::Float(float)
                    if float.is_finite() && float.to_string().parse() != json.raw().parse::<f64>());
                Some(Distance {
                    violations: usize::from(!is_listed),
                    undeclared: 0,
                    rounded: usize::from(is_rounded),
                    widened: usize::from(is_real && kind != Kind::Decimal),
                })
            }
            (Form::Array(item) | Form::Entries(item), Kind::Array) => {
                self.total(item, json.children())
            }
            (Form::Map(value), Kind::Object) => {
                self.total(value, json.members().map(|(_, member)| member))
            }
            (Form::Object(object), Kind::Object) => self.object(object, json),
            (Form::Union(among), _) => self.nearest(among, json).map(|(distance, _)| distance),
            _ => None,
        }
    }

    fn total<'a>(
        &mut self,
        shape: &Shape,
        mut values: impl Iterator<Item = Json<'a>>,
    ) -> Option<Distance> {
        values.try_fold(Distance::default(), |total, value| {
            Some(total + self.distance(shape, value)?)
        })
    }

    fn object(&mut self, object: &Object, json: Json) -> Option<Distance> {
        let mut total = Distance::default();
        let mut present = 0;
        for (key, member) in json.members() {
            self.spend(1 + object.required.len() / 16)?;
            present += object.required.iter().filter(|name| key.is(name)).count();
            match object.places.get(&*key.name()) {
                Some(&place) => total = total + self.distance(&object.properties[place], member)?,
                None if object.is_closed => total.violations += 1,
                None => total.undeclared += 1,
            }
        }
        total.violations += object.required.len().saturating_sub(present);
        Some(total)
    }
}

fn is(json: Json, constant: &Node) -> bool {
    match (constant, json.kind()) {
        (Node::Bool(true), Kind::True) | (Node::Bool(false), Kind::False) => true,
        (Node::String(text), Kind::String) => json.is(text),
        (Node::Number(number), Kind::Integer) if number.is_i64() => {
            json.raw().parse().ok() == number.as_i64()
        }
        (Node::Number(number), Kind::Integer | Kind::Decimal) => {
            json.raw().parse().ok() == number.as_f64()
        }
        _ => false,
    }
}
