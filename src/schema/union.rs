//! Turns the types that a schema allows into what Avro or Parquet can hold.

use foldhash::HashSet;

use super::declared::{Declared, Properties, drop_extras, merged_properties};
use super::names::{self, Spelling};
use super::types::{Field, JsonShape, Slot, Type, Unit};

/// pyarrow refuses a whole file whose schema is deeper, and a list takes two levels of it.
const MAX_PARQUET_DEPTH: usize = 99;

/// The formats refuse different unions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Avro,
    Parquet,
    /// Parquet with no unions, which are JSON text.
    Iceberg,
}

/// How a stream's fields become columns.
#[derive(Debug, Clone, Copy)]
pub struct Style {
    pub target: Target,
    pub spelling: Spelling,
}

impl Style {
    /// A field's name in the file, unless another field has that too.
    pub fn spell(self, key: &str) -> String {
        match (self.target, self.spelling) {
            (Target::Parquet | Target::Iceberg, Spelling::Preserved) => key.to_owned(),
            (_, spelling) => spelling.avro_name(key),
        }
    }
}

/// The properties after the first `own_count` are extras, which take no column's name from the
/// others. `depth` is that of the fields in a Parquet schema, from 1.
pub(super) fn fields(
    properties: Properties,
    own_count: usize,
    style: Style,
    reserved: &[&str],
    depth: usize,
) -> Vec<Field> {
    let keys: Vec<&str> = properties.iter().map(|(key, _)| key.as_str()).collect();
    let (own, extras) = keys.split_at(own_count);
    let mut columns = names::distinct(own, reserved, |key| style.spell(key));
    if !extras.is_empty() {
        let taken: Vec<&str> = columns
            .iter()
            .map(String::as_str)
            .chain(reserved.iter().copied())
            .collect();
        let extra_columns = names::distinct(extras, &taken, |key| style.spell(key));
        columns.extend(extra_columns);
    }
    let field = |((key, options), column)| Field {
        key,
        column,
        slot: slot(options, style, depth),
        default: None,
    };
    properties.into_iter().zip(columns).map(field).collect()
}

fn slot(declared: Vec<Declared>, style: Style, depth: usize) -> Slot {
    let target = style.target;
    let (extras, mut declared): (Vec<_>, Vec<_>) =
        declared.into_iter().partition(Declared::is_extra);
    let mut objects = add_extra_items(&mut declared, extras);
    let may_be_union = declared.len() > 1 && !declared.iter().all(Declared::is_object);
    let depth = depth + usize::from(may_be_union);
    // What an array holds lies two levels down, and its union's members one more.
    let is_too_deep = target != Target::Avro && depth + 3 > MAX_PARQUET_DEPTH;
    let last_object = declared.iter().rposition(Declared::is_object);
    let mut options = Vec::new();
    for (place, option) in declared.into_iter().enumerate() {
        let kind = match option {
            Declared::Scalar(Type::Json(JsonShape::Object)) if last_object.is_some() => continue,
            Declared::Scalar(kind) => kind,
            Declared::Array(_) if is_too_deep => Type::Json(JsonShape::Array),
            Declared::Array(items) => match slot(items, style, depth + 2) {
                // Parquet has no group without columns.
                items if target != Target::Avro && items.columns == 0 => {
                    Type::Json(JsonShape::Array)
                }
                items => Type::Array(Box::new(items)),
            },
            _ if is_too_deep => Type::Json(JsonShape::Object),
            object => {
                objects.push(object);
                if Some(place) != last_object {
                    continue;
                }
                record(std::mem::take(&mut objects), style, depth + 1)
            }
        };
        if !options.contains(&kind) {
            options.push(kind);
        }
    }
    let label = if target == Target::Avro {
        Type::avro_base
    } else {
        Type::member_name
    };
    let labels: HashSet<&str> = options.iter().map(label).collect();
    let unknown = Type::Json(JsonShape::Unknown);
    let is_refused =
        labels.len() < options.len() || (target == Target::Iceberg && options.len() > 1);
    Slot::nullable(if is_refused || options.contains(&unknown) {
        vec![unknown]
    } else {
        options
    })
}

/// Gives the items of the arrays among `extras` to the array in `declared`. Returns the other
/// extras.
fn add_extra_items(declared: &mut [Declared], extras: Vec<Declared>) -> Vec<Declared> {
    let mut arrays: Vec<&mut Vec<Declared>> = declared
        .iter_mut()
        .filter_map(|option| {
            if let Declared::Array(items) = option {
                Some(items)
            } else {
                None
            }
        })
        .collect();
    // Several arrays make a list only if they are alike, which their extras must not undo.
    if arrays.len() > 1 {
        arrays.iter_mut().for_each(|items| drop_extras(items));
    }
    let mut others = Vec::new();
    for extra in extras {
        match (extra.into_inner(), &mut arrays[..]) {
            (Declared::Array(more), [items]) => {
                items.extend(more.into_iter().filter_map(Declared::into_extra))
            }
            (other, _) => others.extend(other.into_extra()),
        }
    }
    others
}

fn record(objects: Vec<Declared>, style: Style, depth: usize) -> Type {
    let (properties, own_count) = merged_properties(objects);
    let fields = fields(properties, own_count, style, &[], depth);
    // Parquet has no group without columns, and extras do not turn JSON text into a record.
    if style.target != Target::Avro
        && fields[..own_count]
            .iter()
            .all(|field| field.slot.columns == 0)
    {
        return Type::Json(JsonShape::Object);
    }
    Type::record(fields)
}

impl Type {
    /// An Avro union may hold each of these once.
    pub fn avro_base(&self) -> &'static str {
        match self {
            Type::Boolean => "boolean",
            Type::Int
            | Type::Date
            | Type::Time {
                unit: Unit::Millis, ..
            } => "int",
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
