//! Reads the `avro_schema` setting into a type tree.

use apache_avro::Schema;
use foldhash::HashMap;
use serde_json::Value;

use super::types::{Field, RecordType, Slot, Source, Type, Unit};

/// Keeps Parquet's levels within a byte.
const MAX_LEVELS: usize = 64;
/// Named types that use each other can describe millions of columns in a few lines.
const MAX_TYPES: usize = 100_000;

/// Writes a field's default in Avro's binary encoding; `None` if it does not fit the slot.
pub type EncodeDefault = fn(&Slot, &Value) -> Option<Vec<u8>>;

/// Checks `schema` against the Avro specification.
pub fn validate(schema: &Value) -> Result<(), String> {
    Schema::parse(schema.clone())
        .map(drop)
        .map_err(|error| format!("it is not a valid Avro schema: {error}"))
}

/// The fields of a record schema that [`validate`] has accepted.
pub fn fields(schema: &Value, encode_default: EncodeDefault) -> Result<Vec<Field>, String> {
    let mut reader = AvroSchemaReader {
        named: HashMap::default(),
        encode_default,
        types: 0,
    };
    match reader.kind(schema, "", 0)? {
        Some(Type::Record(record)) => Ok(record.fields),
        _ => Err("its top level must be of type \"record\"".to_owned()),
    }
}

struct AvroSchemaReader {
    /// A name enters once its definition is complete, so a recursive use does not find it.
    named: HashMap<String, Type>,
    encode_default: EncodeDefault,
    /// A named type counts at each use.
    types: usize,
}

impl AvroSchemaReader {
    fn count_type(&mut self, level: usize) -> Result<(), String> {
        self.types += 1;
        if level > MAX_LEVELS {
            return Err(format!("it nests more than {MAX_LEVELS} levels deep"));
        }
        if self.types > MAX_TYPES {
            return Err(format!(
                "its named types unfold into more than {MAX_TYPES} types"
            ));
        }
        Ok(())
    }

    /// Holds what a named type contains to the limits, as if it were written out at `level`.
    fn count_contents(&mut self, kind: &Type, level: usize) -> Result<(), String> {
        for slot in kind.slots() {
            self.count_type(level + 1)?;
            slot.options
                .iter()
                .try_for_each(|option| self.count_contents(option, level + 1))?;
        }
        Ok(())
    }

    fn slot(&mut self, schema: &Value, namespace: &str, level: usize) -> Result<Slot, String> {
        let branches = schema
            .as_array()
            .map_or(std::slice::from_ref(schema), Vec::as_slice);
        let kinds = branches
            .iter()
            .map(|branch| self.kind(branch, namespace, level + 1))
            .collect::<Result<Vec<_>, _>>()?;
        let null_branch = kinds.iter().position(Option::is_none);
        Ok(Slot::new(
            kinds.into_iter().flatten().collect(),
            null_branch,
            schema.is_array(),
        ))
    }

    /// `None` is the null type.
    fn kind(
        &mut self,
        schema: &Value,
        namespace: &str,
        level: usize,
    ) -> Result<Option<Type>, String> {
        self.count_type(level)?;
        // The validator lets this pass, and readers do not.
        let base = (schema.as_str().or(schema["type"].as_str()))
            .ok_or("a type or a union is wrapped in an extra {\"type\": ...}")?;
        let full_name = qualified(
            text(schema, "name"),
            schema["namespace"].as_str().unwrap_or(namespace),
        );
        let timestamp = |zoned, unit| Type::Timestamp {
            zoned,
            unit,
            source: Source::Supplied,
        };
        let kind = match (base, text(schema, "logicalType")) {
            ("null", _) => return Ok(None),
            ("int", "date") => Type::Date,
            ("int", "time-millis") => Type::Time {
                zoned: true,
                unit: Unit::Millis,
            },
            ("long", "time-micros") => Type::Time {
                zoned: true,
                unit: Unit::Micros,
            },
            ("long", "timestamp-millis") => timestamp(true, Unit::Millis),
            ("long", "timestamp-micros") => timestamp(true, Unit::Micros),
            ("long", "local-timestamp-millis") => timestamp(false, Unit::Millis),
            ("long", "local-timestamp-micros") => timestamp(false, Unit::Micros),
            ("string", "uuid") => Type::Uuid,
            ("bytes" | "fixed", "decimal") => decimal(schema)?,
            (
                _,
                logical @ ("timestamp-nanos"
                | "local-timestamp-nanos"
                | "duration"
                | "big-decimal"
                | "uuid"),
            ) => {
                return Err(format!(
                    "the logical type {logical} on {base} is not supported"
                ));
            }
            ("boolean", _) => Type::Boolean,
            ("int", _) => Type::Int,
            ("long", _) => Type::Long,
            ("float", _) => Type::Float,
            ("double", _) => Type::Double,
            ("string", _) => Type::Text,
            ("bytes", _) => Type::Bytes,
            ("fixed", _) if count(schema, "size") == 0 => {
                return Err("a fixed type needs a size of 1 or more".to_owned());
            }
            ("fixed", _) => Type::Fixed(count(schema, "size") as usize),
            ("enum", _) => Type::Enum(
                list(schema, "symbols")
                    .iter()
                    .filter_map(Value::as_str)
                    .map(str::to_owned)
                    .collect(),
            ),
            ("array", _) => Type::Array(Box::new(self.slot(&schema["items"], namespace, level)?)),
            ("map", _) => Type::Map(Box::new(self.slot(&schema["values"], namespace, level)?)),
            ("record", _) => {
                let namespace = full_name
                    .rsplit_once('.')
                    .map_or("", |(namespace, _)| namespace);
                let fields = list(schema, "fields")
                    .iter()
                    .map(|field| self.field(field, namespace, level));
                Type::Record(Box::new(RecordType::supplied(
                    fields.collect::<Result<_, _>>()?,
                )))
            }
            (name, _) => {
                let known = self
                    .named
                    .get(&qualified(name, namespace))
                    .or(self.named.get(name));
                let known = known.cloned().ok_or_else(|| {
                    format!(
                        "the type {name} is used before its definition ends. A type cannot hold \
                         itself"
                    )
                })?;
                self.count_contents(&known, level)?;
                return Ok(Some(known));
            }
        };
        if matches!(base, "record" | "enum" | "fixed")
            && self.named.insert(full_name.clone(), kind.clone()).is_some()
        {
            return Err(format!(
                "the type {full_name} is defined twice. Define it once, and then use its name"
            ));
        }
        Ok(Some(kind))
    }

    fn field(&mut self, schema: &Value, namespace: &str, level: usize) -> Result<Field, String> {
        let name = text(schema, "name");
        let slot = self
            .slot(&schema["type"], namespace, level)
            .map_err(|problem| format!("field {name}: {problem}"))?;
        let default = match schema.get("default") {
            None => None,
            Some(Value::Null) if slot.null_branch.is_some() => None,
            Some(value) => Some(
                (self.encode_default)(&slot, value)
                    .ok_or(format!("field {name}: its default does not fit its type"))?,
            ),
        };
        Ok(Field {
            default,
            ..Field::new(name, slot)
        })
    }
}

fn decimal(schema: &Value) -> Result<Type, String> {
    const MAX_PRECISION: u32 = 1000;
    const MAX_SIZE: usize = 512;
    let (precision, scale) = (count(schema, "precision"), count(schema, "scale"));
    let needed = Type::decimal_size(precision);
    let fixed = schema["type"] == "fixed";
    let size = if fixed {
        count(schema, "size") as usize
    } else {
        needed
    };
    if !(1..=MAX_PRECISION).contains(&precision) || scale > precision || size < needed {
        return Err(format!(
            "a decimal needs a precision from 1 to {MAX_PRECISION} that its size can hold, and a \
             scale no larger"
        ));
    }
    if size > MAX_SIZE {
        return Err(format!("a decimal's size cannot be more than {MAX_SIZE}"));
    }
    Ok(Type::Decimal {
        precision,
        scale,
        size,
        fixed,
    })
}

fn qualified(name: &str, namespace: &str) -> String {
    let full_name = if name.contains('.') {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    };
    full_name.trim_start_matches('.').to_owned()
}

fn text<'a>(schema: &'a Value, key: &str) -> &'a str {
    schema[key].as_str().unwrap_or_default()
}

fn count(schema: &Value, key: &str) -> u32 {
    schema[key]
        .as_u64()
        .and_then(|count| count.try_into().ok())
        .unwrap_or(0)
}

fn list<'a>(schema: &'a Value, key: &str) -> &'a [Value] {
    schema[key].as_array().map_or(&[], Vec::as_slice)
}
