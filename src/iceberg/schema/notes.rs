//! What a table remembers of its columns, beyond their names and types.

use std::collections::{BTreeMap, BTreeSet};

use iceberg::spec::{NestedField, NestedFieldRef, Schema, TableMetadata, Type};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::iceberg::properties;

/// Each set holds field ids, which a table never uses twice.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnNotes {
    /// The source's name for each column that could not have it.
    pub sources: BTreeMap<i32, String>,
    /// The columns that have given their field to one of another type, with the names that they
    /// had. One that still has its name was replaced only in an overwrite that is not published.
    pub retired: BTreeMap<i32, String>,
    /// The columns of text whose values are JSON.
    pub json: BTreeSet<i32>,
}

impl ColumnNotes {
    pub fn of(metadata: &TableMetadata) -> Result<Self> {
        properties::read(metadata, properties::COLUMNS)
    }

    /// The name of the source's field that fills a column.
    pub fn source_of<'a>(&'a self, column: &'a NestedField) -> Option<&'a str> {
        let name = self.sources.get(&column.id).unwrap_or(&column.name);
        let old_name = self.retired.get(&column.id);
        old_name
            .is_none_or(|old| *old == column.name)
            .then_some(name)
    }

    /// The column of the source's field at `path`. Steps may together be one name with dots in it.
    pub fn find<'a>(&self, schema: &'a Schema, path: &[String]) -> Option<&'a NestedFieldRef> {
        self.find_among(schema.as_struct().fields(), path)
    }

    fn find_among<'a>(
        &self,
        columns: &'a [NestedFieldRef],
        path: &[String],
    ) -> Option<&'a NestedFieldRef> {
        (1..=path.len()).find_map(|count| {
            let (name, rest) = (path[..count].join("."), &path[count..]);
            let column = columns
                .iter()
                .find(|column| self.source_of(column) == Some(&name))?;
            match &*column.field_type {
                _ if rest.is_empty() => Some(column),
                Type::Struct(members) => self.find_among(members.fields(), rest),
                _ => None,
            }
        })
    }
}
