//! A table's columns as Glue lists them. Engines read the schema from the metadata file, but
//! Athena's editor and Lake Formation go by this list.

use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use serde_json::{Value, json};

/// Glue's limits on a column's name, comment and type.
const MAX_NAME: usize = 255;
const MAX_COMMENT: usize = 255;
const MAX_TYPE: usize = 131_072;
const FIELD_ID: &str = "iceberg.field.id";

/// Leaves out the columns that Glue would refuse the whole table for. It keeps what others have
/// written about the columns that are `listed` already.
pub fn columns(schema: &Schema, listed: &Value) -> Vec<Value> {
    let column = |field: &NestedField| {
        let kind = hive_type(&field.field_type);
        let is_valid = field.name.len() <= MAX_NAME
            && kind.len() <= MAX_TYPE
            && !field.name.contains(char::is_control)
            && !kind.contains(char::is_control);
        is_valid.then(|| {
            let id = Value::from(field.id.to_string());
            let is_its = |listed: &&Value| match &listed["Parameters"][FIELD_ID] {
                Value::Null => listed["Name"]
                    .as_str()
                    .is_some_and(|name| name.eq_ignore_ascii_case(&field.name)),
                other => *other == id,
            };
            let old = listed.as_array().into_iter().flatten().find(is_its);
            let old = old.unwrap_or(&Value::Null);
            let mut parameters = old["Parameters"].as_object().cloned().unwrap_or_default();
            parameters.extend([
                (FIELD_ID.to_owned(), id),
                (
                    "iceberg.field.optional".to_owned(),
                    (!field.required).to_string().into(),
                ),
                ("iceberg.field.current".to_owned(), "true".into()),
            ]);
            let mut column = json!({"Name": field.name, "Type": kind, "Parameters": parameters});
            if let Some(comment) = old["Comment"].as_str().or(field.doc.as_deref()) {
                let line = comment.chars().filter(|letter| !letter.is_control());
                column["Comment"] = line.take(MAX_COMMENT).collect::<String>().into();
            }
            column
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
