//! Random JSON Schemas, each with a way to make the values that it declares.

use fastrand::Rng;
use serde_json::{Map, Value, json};

const NAMES: [&str; 20] = [
    "id",
    "a-b",
    "a_b",
    "a b",
    "a_b_1",
    "",
    "_",
    "2nd",
    "é",
    "e",
    "名前",
    "住所",
    "a.b",
    "items",
    "type",
    "string",
    "list",
    "Id",
    "_airbyte_raw_id",
    "_airbyte_meta",
];

/// What a schema was made to declare.
#[derive(Clone)]
pub enum Declares {
    Null,
    Anything,
    Boolean,
    Integer,
    Number,
    Text,
    Date,
    Timestamp,
    Time,
    Object(Vec<(String, Declares)>),
    Array(Box<Declares>),
    OneOf(Vec<Declares>),
}

pub struct Generator {
    pub random: Rng,
    definitions: Vec<(Value, Declares)>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            definitions: Vec::new(),
        }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn stream_schema(&mut self) -> (Value, Declares) {
        let (mut schema, declares) = self.object(3, 8);
        schema["$defs"] = self
            .definitions
            .drain(..)
            .map(|(schema, _)| schema)
            .collect();
        (schema, declares)
    }

    fn schema(&mut self, depth: usize) -> (Value, Declares) {
        match if depth == 0 { 0 } else { self.random.u8(..14) } {
            0..4 => self.scalar(),
            4..6 => self.object(depth - 1, 3),
            6..8 => {
                let (items, declares) = self.schema(depth - 1);
                (
                    json!({"type": ["null", "array"], "items": items}),
                    Declares::Array(Box::new(declares)),
                )
            }
            8 => {
                let (items, declares) = self.options(depth - 1);
                (
                    json!({"type": "array", "items": items}),
                    Declares::Array(Box::new(declares)),
                )
            }
            9..11 => {
                let (options, declares) = self.options(depth - 1);
                (
                    json!({self.pick(&["oneOf", "anyOf", "allOf"]): options}),
                    declares,
                )
            }
            11 => {
                let (mut schema, object) = self.object(depth - 1, 3);
                let (items, declares) = self.schema(depth - 1);
                (schema["type"], schema["items"]) = (
                    json!(["integer", "object", "null", "array", "integer"]),
                    items,
                );
                (
                    schema,
                    Declares::OneOf(vec![
                        Declares::Integer,
                        object,
                        Declares::Array(Box::new(declares)),
                    ]),
                )
            }
            _ => self.reference(depth - 1),
        }
    }

    fn options(&mut self, depth: usize) -> (Vec<Value>, Declares) {
        let (schemas, options) = (0..self.random.usize(1..5))
            .map(|_| self.schema(depth))
            .unzip();
        (schemas, Declares::OneOf(options))
    }

    fn object(&mut self, depth: usize, most_fields: usize) -> (Value, Declares) {
        let (mut properties, mut fields) = (Map::new(), Vec::new());
        for name in self
            .random
            .clone()
            .choose_multiple(NAMES, self.random.usize(1..=most_fields))
        {
            let (schema, declares) = self.schema(depth);
            properties.insert(name.to_owned(), schema);
            fields.push((name.to_owned(), declares));
        }
        let kind = self.pick(&[json!("object"), json!(["null", "object"]), Value::Null]);
        (
            json!({"type": kind, "properties": properties}),
            Declares::Object(fields),
        )
    }

    fn reference(&mut self, depth: usize) -> (Value, Declares) {
        if self.definitions.is_empty() || self.random.bool() {
            let definition = self.schema(depth);
            self.definitions.push(definition);
        }
        let place = self.random.usize(..self.definitions.len());
        (
            json!({"$ref": format!("#/$defs/{place}")}),
            self.definitions[place].1.clone(),
        )
    }

    fn scalar(&mut self) -> (Value, Declares) {
        let known =
            |name: &str| json!({"$ref": format!("WellKnownTypes.json#/definitions/{name}")});
        let text = |format: &str, airbyte: &str| {
            json!({
                "type": "string", "format": format, "airbyte_type": airbyte,
            })
        };
        let (declares, spellings) = match self.random.u8(..18) {
            0 => (
                Declares::Null,
                json!([{"type": "null"}, {"type": ["null"]}, {"oneOf": [{"type": "null"}]}]),
            ),
            1 => (
                Declares::Anything,
                json!([true, "string", {"type": "money"}, {"$ref": "#"}, {"$ref": "x.json"}]),
            ),
            2 => (
                Declares::Object(Vec::new()),
                json!([{}, {"type": "object"}, {"type": "object", "properties": {}}]),
            ),
            3 => (
                Declares::Array(Box::new(Declares::Anything)),
                json!([{"type": "array"}, {"type": "array", "items": []},
                    {"type": "array", "items": {}}]),
            ),
            4..6 => (
                Declares::Boolean,
                json!([{"type": "boolean"}, known("Boolean")]),
            ),
            6..8 => (
                Declares::Integer,
                json!([{"type": ["integer", "null"]}, {"type": "int"},
                    {"type": "number", "airbyte_type": "integer"}, known("Integer")]),
            ),
            8..10 => (
                Declares::Number,
                json!([{"type": "number"}, {"type": "number", "airbyte_type": "big_integer"},
                    known("Number")]),
            ),
            10..13 => (
                Declares::Text,
                json!([{"type": "string"}, text("uri", "date"), known("BinaryData")]),
            ),
            13 => (Declares::Date, json!([text("date", ""), known("Date")])),
            14..16 => (
                Declares::Timestamp,
                json!([
                    text("date-time", ""),
                    text("date-time", "timestamp_without_timezone"),
                    known("TimestampWithTimezone"),
                    known("TimestampWithoutTimezone")
                ]),
            ),
            _ => (
                Declares::Time,
                json!([
                    text("time", ""),
                    text("time", "time_without_timezone"),
                    known("TimeWithTimezone")
                ]),
            ),
        };
        (self.pick(spellings.as_array().unwrap()), declares)
    }

    /// Makes a value as declared, except that each part is arbitrary with the probability `wild`.
    pub fn value(&mut self, declares: &Declares, wild: f32) -> Value {
        match declares {
            Declares::Null => Value::Null,
            Declares::Anything => self.anything(),
            Declares::Boolean => self.random.bool().into(),
            Declares::Integer => (self.random.i64(..) >> self.pick(&[0, 31, 62])).into(),
            Declares::Number => {
                ((self.random.f64() - 0.5) * self.pick(&[0.0, 1.0, 1e-9, 1e300])).into()
            }
            Declares::Text => {
                let (letter, count) = (
                    self.pick(&["a", "é", "\"\n", "日", "\u{10FFFF}"]),
                    self.pick(&[0, 1, 2, 33, 70]),
                );
                format!("{}{}", letter.repeat(count), self.pick(&["", "x", "7"])).into()
            }
            Declares::Date => self.instant().strftime("%F").to_string().into(),
            Declares::Timestamp => {
                let format = self.pick(&["%FT%T%.fZ", "%F %T", "%FT%T%.3f-03:30"]);
                self.instant().strftime(format).to_string().into()
            }
            Declares::Time => {
                let format = self.pick(&["%T%.f", "%H:%M", "%T+02:00"]);
                self.instant().strftime(format).to_string().into()
            }
            Declares::Object(fields) => {
                let mut members: Vec<_> = fields
                    .iter()
                    .map(|(name, field)| (name.clone(), self.part(field, wild)))
                    .collect();
                members.retain(|(_, value)| !value.is_null() || self.random.bool());
                if self.random.f32() < wild {
                    members.push(("undeclared".to_owned(), self.anything()));
                    self.random.shuffle(&mut members);
                }
                members.into_iter().collect()
            }
            Declares::Array(items) => (0..self.pick(&[0, 1, 2, 5]))
                .map(|_| self.part(items, wild))
                .collect(),
            Declares::OneOf(options) => {
                let option = self.random.usize(..options.len());
                self.value(&options[option], wild)
            }
        }
    }

    fn part(&mut self, declares: &Declares, wild: f32) -> Value {
        match self.random.f32() {
            draw if draw < wild => self.anything(),
            draw if draw > 0.85 => Value::Null,
            _ => self.value(declares, wild),
        }
    }

    fn instant(&mut self) -> jiff::Timestamp {
        jiff::Timestamp::new(
            self.random.i64(-5_000_000_000..5_000_000_000),
            self.random.i32(0..1_000_000_000),
        )
        .unwrap()
    }

    fn anything(&mut self) -> Value {
        let values = json!([
            true, 0, -7, 7.0, 7.5, 1e19, u64::MAX, "", "text", "TRUE", "7.0", " 7", "1e400", "NaN",
            "2024-03-05", "2023-02-30", "2024-03-05T10:20:30.1+01:00", "10:20:30", "25:00", "[1]",
            [], [null], [1, "a", [2]], {}, {"id": 1, "type": {"a": []}},
        ]);
        self.pick(values.as_array().unwrap())
    }
}
