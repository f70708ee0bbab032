//! TimestampConverter: converts between text, Unix time and Connect's dates and times.

use super::date_format::DateFormat;
use super::edit::{Edit, Metadata};
use super::options::Options;
use super::structs;
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Kind, Schema};
use crate::connect::times::{INFINITE_COUNT, INFINITE_DAYS};
use crate::connect::value::Value;

const MILLIS_PER_DAY: i64 = 86_400_000;
const NANOS_PER_MILLI: i128 = 1_000_000;
const TARGETS: [(&str, Target); 5] = [
    ("string", Target::Text),
    ("unix", Target::Unix),
    ("Date", Target::Logical(Logical::Date)),
    ("Time", Target::Logical(Logical::TIME)),
    ("Timestamp", Target::Logical(Logical::TIMESTAMP)),
];
const UNIT_NANOS: [(&str, i128); 4] = [
    ("seconds", 1_000_000_000),
    ("milliseconds", NANOS_PER_MILLI),
    ("microseconds", 1000),
    ("nanoseconds", 1),
];

pub struct TimestampConverter {
    /// Without one, the whole key or value is converted.
    field: Option<String>,
    target: Target,
    format: Option<DateFormat>,
    /// The length of a unit of Unix time, if that is set.
    unit_nanos: Option<i128>,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Text,
    Unix,
    Logical(Logical),
}

/// The milliseconds since 1970 of one of Connect's dates, times or timestamps.
pub fn millis_of(logical: Logical, count: i64) -> i64 {
    match logical {
        Logical::Date => count.saturating_mul(MILLIS_PER_DAY),
        _ => count,
    }
}

impl TimestampConverter {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        let target = options.required("target.type", "string, unix, Date, Time or Timestamp")?;
        let target = options.choose("target.type", &target, &TARGETS)?;
        let format = options
            .non_empty("format")
            .map(|pattern| DateFormat::new(&pattern));
        let format = format
            .transpose()
            .map_err(|problem| options.says("format", &problem))?;
        match &format {
            None if target == Target::Text => {
                return Err(options.missing("format", "a pattern such as yyyy-MM-dd"));
            }
            Some(format) => {
                for problem in format.slips(target != Target::Text) {
                    options.warn("format", problem);
                }
            }
            None => {}
        }
        Ok(Self {
            field: options.non_empty("field"),
            target,
            format,
            unit_nanos: options.choice("unix.precision", &UNIT_NANOS)?,
        })
    }

    /// An error of this and of the next three follows the word "which".
    fn converted_schema(&self, input: &Schema) -> Outcome<Schema> {
        let is_time = match input.native_logical() {
            Some(logical) => !matches!(logical, Logical::Decimal { .. }),
            None => matches!(input.kind, Kind::Int64 | Kind::String | Kind::Enum(_)),
        };
        if !is_time {
            let kind = input.kind.name();
            return Err(format!(
                "has the type {kind}, not int64, string, Date, Time or Timestamp"
            ));
        }
        let schema = match self.target {
            Target::Text => Schema::required(Kind::String),
            Target::Unix => Schema::required(Kind::Int64),
            Target::Logical(Logical::TIMESTAMP) => {
                Schema::of_logical(Kind::Int64, Logical::TIMESTAMP)
            }
            Target::Logical(logical) => Schema::of_logical(Kind::Int32, logical),
        };
        Ok(schema.optional_if(input.is_optional))
    }

    fn format(&self) -> Outcome<&DateFormat> {
        self.format
            .as_ref()
            .ok_or_else(|| "is text, while no format is set".to_owned())
    }

    fn millis(&self, schema: Option<&Schema>, value: &Value) -> Outcome<i64> {
        let (logical, value) = match value {
            Value::Logical(logical, value) => (Some(*logical), &**value),
            value => (schema.and_then(Schema::native_logical), value),
        };
        let count = match (logical, value) {
            (Some(Logical::Date), Value::Int(days)) if days.unsigned_abs() >= INFINITE_DAYS => {
                return Ok(days.signum() * INFINITE_COUNT.cast_signed());
            }
            (Some(logical), Value::Int(count)) => return Ok(millis_of(logical, *count)),
            (_, Value::Text(text)) => return self.format()?.parse(text),
            (_, Value::Int(count)) => *count,
            (_, Value::Number(digits)) => digits.parse().map_err(|_| "is not a 64-bit integer")?,
            (_, other) => return Err(format!("is {}", structs::described(other))),
        };
        if count.unsigned_abs() >= INFINITE_COUNT && self.target != Target::Unix {
            return Ok(count);
        }
        // Connect would take microseconds for milliseconds, which only `unix` turns back.
        let own_unit = match schema.and_then(|schema| schema.logical) {
            Some(Logical::Time(unit) | Logical::Timestamp { unit, .. })
                if self.target != Target::Unix =>
            {
                unit.nanos()
            }
            _ => NANOS_PER_MILLI,
        };
        in_range(i128::from(count) * self.unit_nanos.unwrap_or(own_unit) / NANOS_PER_MILLI)
    }

    fn convert<'a>(&self, schema: Option<&Schema>, value: Value<'a>) -> Outcome<Value<'a>> {
        let millis = self.millis(schema, &value)?;
        let logical = match self.target {
            Target::Text => return Ok(Value::Text(self.format()?.print(millis)?.into())),
            Target::Unix => {
                let unit = self.unit_nanos.unwrap_or(NANOS_PER_MILLI);
                let count = i128::from(millis) * NANOS_PER_MILLI / unit;
                return in_range(count).map(Value::Int);
            }
            Target::Logical(logical) => logical,
        };
        // An infinity stays one, so that the file's writer clamps it and counts it.
        let is_infinite = millis.unsigned_abs() >= INFINITE_COUNT;
        let count = Value::Int(match logical {
            Logical::Date if is_infinite => millis.signum() * INFINITE_DAYS.cast_signed(),
            Logical::TIME if is_infinite => return Err("is an infinite time".to_owned()),
            Logical::Date => in_range::<i32>(millis.div_euclid(MILLIS_PER_DAY).into())?.into(),
            Logical::TIME => millis.rem_euclid(MILLIS_PER_DAY),
            _ => millis,
        });
        Ok(match schema {
            Some(_) => count,
            None => Value::Logical(logical, Box::new(count)),
        })
    }
}

fn in_range<T: TryFrom<i128>>(count: i128) -> Outcome<T> {
    T::try_from(count).map_err(|_| "is a time too far from 1970".to_owned())
}

fn about_input(problem: String) -> String {
    format!("cannot convert its input, which {problem}")
}

impl Edit for TimestampConverter {
    fn schema(&self, input: &Schema) -> Outcome<Schema> {
        let Some(name) = &self.field else {
            return self.converted_schema(input).map_err(about_input);
        };
        structs::retyped(input, |field| {
            let schema = (field.name == *name).then(|| self.converted_schema(&field.schema));
            let explain = |problem| format!("cannot convert the field {name}, which {problem}");
            schema.transpose().map_err(explain)
        })
    }

    fn value<'a>(
        &'a self,
        input: Option<&Schema>,
        value: Value<'a>,
        _: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>> {
        if value.is_null() {
            return Ok(value);
        }
        let Some(name) = &self.field else {
            return self.convert(input, value).map_err(about_input);
        };
        let mut members = structs::members(input, value)?;
        structs::update(input, &mut members, name, "convert", |schema, value| {
            self.convert(schema, value)
        })?;
        Ok(Value::Struct(members))
    }

    fn takes_null(&self) -> bool {
        true
    }
}
