//! Turns the types that a schema allows into what Avro or Parquet can hold.

use foldhash::HashSet;
use indexmap::IndexMap;

use super::{Field, JsonShape, RecordType, Slot, Type, names};

/// pyarrow refuses a whole file whose schema is deeper, and a list takes two levels of it.
const MAX_PARQUET_DEPTH: usize = 99;

/// The two formats refuse different unions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Avro,
    Parquet,
}

/// One type that a value may have, before unions are merged.
#[derive(Debug)]
pub(super) enum Declared {
    Scalar(Type),
    Object(Vec<(String, Vec<Declared>)>),
    Array(Vec<Declared>),
}

/// The properties of all the objects among `options`, in first-seen order.
pub(super) fn merged_properties(options: Vec<Declared>) -> Vec<(String, Vec<Declared>)> {
    let mut merged = IndexMap::<String, Vec<Declared>>::new();
    for option in options {
        if let Declared::Object(properties) = option {
            for (key, options) in properties {
                merged.entry(key).or_default().extend(options);
            }
        }
    }
    merged.into_iter().collect()
}

/// `depth` is that of the fields in a Parquet schema, from 1.
pub(super) fn fields(
    properties: Vec<(String, Vec<Declared>)>,
    target: Target,
    reserved: &[&str],
    depth: usize,
) -> Vec<Field> {
    let keys: Vec<&str> = properties.iter().map(|(key, _)| key.as_str()).collect();
    let columns = names::distinct(&keys, reserved, names::sanitise);
    let field = |((key, options), column)| Field { key, column, slot: slot(options, target, depth), default: None };
    properties.into_iter().zip(columns).map(field).collect()
}

fn slot(declared: Vec<Declared>, target: Target, depth: usize) -> Slot {
    let may_be_union = declared.len() > 1 && declared.iter().any(|option| !matches!(option, Declared::Object(_)));
    let depth = depth + usize::from(may_be_union);
    // What an array holds lies two levels down, and its union's members one more.
    let is_too_deep = target == Target::Parquet && depth + 3 > MAX_PARQUET_DEPTH;
    let last_object = declared.iter().rposition(|option| matches!(option, Declared::Object(_)));
    let (mut objects, mut options) = (Vec::new(), Vec::new());
    for (place, option) in declared.into_iter().enumerate() {
        let kind = match option {
            Declared::Scalar(Type::Json(JsonShape::Object)) if last_object.is_some() => continue,
            Declared::Scalar(kind) => kind,
            Declared::Array(_) if is_too_deep => Type::Json(JsonShape::Array),
            Declared::Object(_) if is_too_deep => Type::Json(JsonShape::Object),
            Declared::Array(items) => {
                expressible(Type::Array(Box::new(slot(items, target, depth + 2))), JsonShape::Array, target)
            }
            Declared::Object(_) => {
                objects.push(option);
                if Some(place) != last_object {
                    continue;
                }
                let fields = fields(merged_properties(std::mem::take(&mut objects)), target, &[], depth + 1);
                expressible(Type::Record(RecordType::new(fields)), JsonShape::Object, target)
            }
        };
        if !options.contains(&kind) {
            options.push(kind);
        }
    }
    let label = if target == Target::Avro { Type::avro_base } else { Type::member_name };
    let labels: HashSet<&str> = options.iter().map(label).collect();
    let unknown = Type::Json(JsonShape::Unknown);
    Slot::nullable(if labels.len() < options.len() || options.contains(&unknown) { vec![unknown] } else { options })
}

/// Parquet has no group without columns.
fn expressible(kind: Type, shape: JsonShape, target: Target) -> Type {
    if target == Target::Parquet && kind.columns() == 0 { Type::Json(shape) } else { kind }
}

impl Type {
    /// An Avro union may hold each of these once.
    pub(super) fn avro_base(&self) -> &'static str {
        match self {
            Type::Boolean => "boolean",
            Type::Int | Type::Date => "int",
            Type::Long | Type::Timestamp { .. } | Type::Time { .. } => "long",
            Type::Float => "float",
            Type::Double => "double",
            Type::Text | Type::Json(_) | Type::Uuid => "string",
            Type::Bytes | Type::Decimal { .. } => "bytes",
            Type::Fixed(_) => "fixed",
            Type::Enum(_) => "enum",
            Type::Record(_) => "record",
            Type::Array(_) => "array",
            Type::Map(_) => "map",
        }
    }

    /// Its name in the struct that stands for a union in Parquet.
    pub fn member_name(&self) -> &'static str {
        match self {
            Type::Long => "integer",
            Type::Double => "number",
            Type::Date => "date",
            Type::Timestamp { zoned: true, .. } => "timestamp_with_timezone",
            Type::Timestamp { zoned: false, .. } => "timestamp_without_timezone",
            Type::Time { zoned: true, .. } => "time_with_timezone",
            Type::Time { zoned: false, .. } => "time_without_timezone",
            Type::Record(_) | Type::Json(_) => "object",
            Type::Decimal { .. } => "decimal",
            other => other.avro_base(),
        }
    }
}
