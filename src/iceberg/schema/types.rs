//! Iceberg's types beside ours.

use iceberg::spec::{NestedField, PrimitiveType, Type as TableType};

use crate::schema::{Field, JsonShape, MAX_PRECISION, Slot, Source, Type, Unit};

/// `None` for a nested type, and for a decimal that is too long.
pub fn primitive_of(kind: &Type) -> Option<PrimitiveType> {
    Some(match *kind {
        Type::Boolean => PrimitiveType::Boolean,
        Type::Int => PrimitiveType::Int,
        Type::Long => PrimitiveType::Long,
        Type::Float => PrimitiveType::Float,
        Type::Double => PrimitiveType::Double,
        Type::Text | Type::Json(_) | Type::Uuid | Type::Enum(_) => PrimitiveType::String,
        Type::Bytes => PrimitiveType::Binary,
        Type::Fixed(size) => PrimitiveType::Fixed(size as u64),
        Type::Date => PrimitiveType::Date,
        Type::Time { .. } => PrimitiveType::Time,
        Type::Timestamp { zoned: true, .. } => PrimitiveType::Timestamptz,
        Type::Timestamp { zoned: false, .. } => PrimitiveType::Timestamp,
        Type::Decimal {
            precision, scale, ..
        } if precision <= MAX_PRECISION => PrimitiveType::Decimal { precision, scale },
        Type::Decimal { .. } | Type::Record(_) | Type::Array(_) | Type::Map(_) => return None,
    })
}

/// The type that writes a column's values, or `None` if we have none. Every slot in it may be null.
/// `source` gives a member's key in a record, and whether it is JSON text.
pub fn type_of(
    column: &NestedField,
    source: &dyn Fn(&NestedField) -> (String, bool),
) -> Option<Type> {
    let slot = |column| Some(Slot::nullable(vec![type_of(column, source)?]));
    let primitive = match &*column.field_type {
        TableType::Primitive(primitive) => primitive,
        TableType::Struct(members) if !members.fields().is_empty() => {
            let field = |member: &'_ NestedField| {
                let kind = type_of(member, source)?;
                Some(Field {
                    key: source(member).0,
                    ..Field::new(&member.name, Slot::nullable(vec![kind]))
                })
            };
            let fields = members.fields().iter().map(|member| field(member));
            return fields.collect::<Option<_>>().map(Type::record);
        }
        TableType::List(list) => return Some(Type::Array(Box::new(slot(&list.element_field)?))),
        TableType::Map(map) if has_text_keys(&map.key_field) => {
            return Some(Type::Map(Box::new(slot(&map.value_field)?)));
        }
        _ => return None,
    };
    // A number in a column of times would need a guess at its unit, and `Source::Catalog` takes
    // none.
    let (unit, origin) = (Unit::Micros, Source::Catalog);
    Some(match *primitive {
        PrimitiveType::Boolean => Type::Boolean,
        PrimitiveType::Int => Type::Int,
        PrimitiveType::Long => Type::Long,
        PrimitiveType::Float => Type::Float,
        PrimitiveType::Double => Type::Double,
        PrimitiveType::String if source(column).1 => Type::Json(JsonShape::Unknown),
        PrimitiveType::String => Type::Text,
        PrimitiveType::Binary => Type::Bytes,
        PrimitiveType::Fixed(size) => Type::Fixed(size as usize),
        PrimitiveType::Date => Type::Date,
        PrimitiveType::Time => Type::Time { zoned: true, unit },
        PrimitiveType::Timestamp => Type::Timestamp {
            zoned: false,
            unit,
            source: origin,
        },
        PrimitiveType::Timestamptz => Type::Timestamp {
            zoned: true,
            unit,
            source: origin,
        },
        PrimitiveType::Decimal { precision, scale } => Type::Decimal {
            precision,
            scale,
            size: Type::decimal_size(precision),
            fixed: true,
        },
        PrimitiveType::Uuid | PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => {
            return None;
        }
    })
}

pub fn has_text_keys(key: &NestedField) -> bool {
    *key.field_type == TableType::Primitive(PrimitiveType::String)
}

/// Whether format 2 lets a column of the type `from` become one of `to`.
pub fn widens(from: &PrimitiveType, to: &PrimitiveType) -> bool {
    use PrimitiveType::{Decimal, Double, Float, Int, Long};
    match (from, to) {
        (Int, Long) | (Float, Double) => true,
        (
            Decimal { precision, scale },
            Decimal {
                precision: more,
                scale: same,
            },
        ) => scale == same && precision < more,
        _ => false,
    }
}

/// A type's name in messages, and in the name of a column that has been replaced.
pub fn short_name(kind: &TableType) -> String {
    match kind {
        TableType::Primitive(PrimitiveType::Decimal { .. }) => "decimal".to_owned(),
        TableType::Primitive(PrimitiveType::Fixed(_)) => "fixed".to_owned(),
        TableType::Primitive(primitive) => primitive.to_string(),
        TableType::Struct(_) => "struct".to_owned(),
        TableType::List(_) => "list".to_owned(),
        TableType::Map(_) => "map".to_owned(),
        TableType::Variant(_) => "variant".to_owned(),
    }
}

/// As [`short_name`], for one of ours.
pub fn describe(kind: &Type) -> String {
    match kind {
        Type::Json(_) => "JSON text".to_owned(),
        Type::Record(_) => "struct".to_owned(),
        Type::Array(_) => "list".to_owned(),
        Type::Map(_) => "map".to_owned(),
        other => {
            primitive_of(other).map_or("decimal".to_owned(), |primitive| primitive.to_string())
        }
    }
}
