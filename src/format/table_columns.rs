//! A stream's columns on their way to an Iceberg table.

use super::metadata::{Metadata, RESCUED, json_column};
use crate::schema::Field;
use crate::value::Conventions;

/// What marks a file as a table's.
#[derive(Debug, Clone, Default)]
pub struct FieldIds {
    /// One for each stored field, element, map key and map value, with parents first.
    pub all: Vec<i32>,
    /// The columns that have statistics however wide the file is.
    pub measured: Vec<i32>,
}

/// A stream's columns. The table fits their names and types to its own, and gives them ids.
#[derive(Debug, Clone)]
pub struct TableColumns {
    /// The connector's own, which come first. Their types cannot be changed.
    pub before: Vec<Field>,
    pub own: Vec<Field>,
    pub is_rescuing: bool,
    pub ids: FieldIds,
    /// How many of `own` the schema declares.
    pub(super) declared_count: usize,
    /// They come from `avro_schema`.
    pub(super) is_supplied: bool,
    pub(super) has_data_column: bool,
    pub(super) metadata: Option<Metadata>,
    pub(super) conventions: Conventions,
}

impl TableColumns {
    /// The column that comes last if `is_rescuing` is set.
    pub fn rescue_column() -> Field {
        json_column(RESCUED)
    }

    #[cfg(test)]
    pub fn of(own: Vec<Field>) -> Self {
        Self {
            before: Vec::new(),
            declared_count: own.len(),
            own,
            is_rescuing: false,
            ids: FieldIds::default(),
            is_supplied: false,
            has_data_column: false,
            metadata: None,
            conventions: Conventions::default(),
        }
    }
}
