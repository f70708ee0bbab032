//! A table's columns as Glue lists them. Engines read the schema from the metadata file, but
//! Athena's editor and Lake Formation go by this list.

use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use serde_json::{Value, json};

/// Glue's limits on a column's name and on its type.
const MAX_NAME: usize = 255;
const MAX_TYPE: usize = 131_072;

/// Leaves out the columns that Glue would refuse the whole table for.
pub fn columns(schema: &Schema) -> Vec<Value> {
    let column = |field: &NestedField| {
        let kind = hive_type(&field.field_type);
        let is_valid = field.name.len() <= MAX_NAME
            && kind.len() <= MAX_TYPE
            && !field.name.contains(char::is_control)
            && !kind.contains(char::is_control);
        is_valid.then(|| {
            json!({
                "Name": field.name,
                "Type": kind,
                "Parameters": {
                    "iceberg.field.id": field.id.to_string(),
                    "iceberg.field.optional": (!field.required).to_string(),
                    "iceberg.field.current": "true",
                },
            })
        })
    };
    schema
        .as_struct()
        .fields()
        .iter()
        .filter_map(|field| column(field))
        .collect()
}

fn hive_type(kind: &Type) -> String {
    match kind {
        Type::Struct(members) => {
            let members = members.fields().iter();
            let members: Vec<_> = members
                .map(|field| format!("{}:{}", field.name, hive_type(&field.field_type)))
                .collect();
            format!("struct<{}>", members.join(","))
        }
        Type::List(list) => format!("array<{}>", hive_type(&list.element_field.field_type)),
        Type::Map(map) => format!(
            "map<{},{}>",
            hive_type(&map.key_field.field_type),
            hive_type(&map.value_field.field_type)
        ),
        Type::Primitive(PrimitiveType::Decimal { precision, scale }) => {
            format!("decimal({precision},{scale})")
        }
        Type::Primitive(PrimitiveType::Boolean) => "boolean".to_owned(),
        Type::Primitive(PrimitiveType::Int) => "int".to_owned(),
        Type::Primitive(PrimitiveType::Long) => "bigint".to_owned(),
        Type::Primitive(PrimitiveType::Float) => "float".to_owned(),
        Type::Primitive(PrimitiveType::Double) => "double".to_owned(),
        Type::Primitive(PrimitiveType::Date) => "date".to_owned(),
        Type::Primitive(PrimitiveType::Timestamp | PrimitiveType::Timestamptz) => {
            "timestamp".to_owned()
        }
        Type::Primitive(PrimitiveType::Binary | PrimitiveType::Fixed(_)) => "binary".to_owned(),
        _ => "string".to_owned(),
    }
}
