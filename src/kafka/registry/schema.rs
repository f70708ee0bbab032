//! Schemas as the registry names and describes them.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(out, "schema {number}"),
            Self::Guid(guid) => write!(out, "schema {guid}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SchemaType {
    Avro,
    Protobuf,
    JsonSchema,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub schema: String,
    pub schema_type: Option<String>,
    pub subject: Option<String>,
    pub references: Option<Vec<Reference>>,
    #[serde(default)]
    rule_set: Value,
}

#[derive(Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

#[derive(Deserialize)]
pub struct SubjectVersion {
    pub subject: String,
    pub version: i32,
}

#[derive(Deserialize)]
pub struct ContextId {
    pub context: String,
    pub id: u32,
}

impl Registered {
    /// `None` for a type that a plugin of the registry has added.
    pub fn known_type(&self) -> Option<SchemaType> {
        match self.schema_type.as_deref() {
            None | Some("AVRO") => Some(SchemaType::Avro),
            Some("PROTOBUF") => Some(SchemaType::Protobuf),
            Some("JSON") => Some(SchemaType::JsonSchema),
            Some(_) => None,
        }
    }

    /// Whether producers encrypt some fields, or the whole message.
    pub fn is_encrypted(&self) -> bool {
        let lists = self.rule_set.as_object().into_iter().flatten();
        let mut rules = lists.filter_map(|(_, list)| list.as_array()).flatten();
        rules.any(|rule| {
            let kind = rule["type"].as_str().unwrap_or_default();
            kind.to_ascii_uppercase().starts_with("ENCRYPT") && rule["disabled"] != true
        })
    }
}

/// The `:.name:` that a subject outside the default context starts with.
pub fn context_of(subject: &str) -> Option<&str> {
    let length = subject.strip_prefix(":.")?.find(':')?;
    Some(&subject[..length + ":.:".len()])
}
