//! The state of one walk over a table's columns. `evolve.rs` leads the walk, `pairing.rs` finds
//! each field's column, and `conversion.rs` settles their types.

use foldhash::HashSet;
use iceberg::spec::{NestedField, PrimitiveType, Type as TableType};

use super::notes::ColumnNotes;

/// What decides a column's fate. Paths are the source's names with dots between them.
#[derive(Default)]
pub struct Rules {
    /// The result is to have the stream's columns alone, each with the stream's type.
    pub replaces: bool,
    /// The stream's types are only those of its values so far.
    pub is_inferred: bool,
    /// A key may come as text for no other reason than that a message's key is read so.
    pub has_message_keys: bool,
    /// The paths that `column_types` names.
    pub pinned: HashSet<String>,
    pub key: HashSet<String>,
    /// The paths of the key, the cursor and the partitions.
    pub essential: HashSet<String>,
    /// The ids that a spec or a sort order names. Engines cannot read a table that has lost one.
    pub anchors: HashSet<i32>,
}

/// It gathers what the walk finds out, and what it changes beside the columns.
pub struct Evolver<'a> {
    pub rules: &'a Rules,
    pub notes: ColumnNotes,
    pub last_id: i32,
    /// In lower case, the full names that a new column cannot have, beside those of its siblings.
    pub taken: HashSet<String>,
    pub warnings: Vec<String>,
    /// The paths of the fields that will not be written as the stream has them.
    pub converted: Vec<String>,
    /// Some of their values may not fit.
    pub is_lossy: bool,
}

/// Where a struct is.
#[derive(Clone, Default)]
pub struct Place {
    /// In the source, with a dot at the end unless it is the record.
    pub source: String,
    /// In the table, likewise.
    pub column: String,
}

/// Also the type that a new column has until its own is known.
pub fn text() -> TableType {
    TableType::Primitive(PrimitiveType::String)
}

impl Evolver<'_> {
    /// Whether it is one of [`Rules::anchors`], or a struct that has one.
    pub(super) fn has_anchor(&self, column: &NestedField) -> bool {
        let members = match &*column.field_type {
            TableType::Struct(members) => members.fields(),
            _ => &[],
        };
        self.rules.anchors.contains(&column.id)
            || members.iter().any(|member| self.has_anchor(member))
    }

    pub(super) fn next_id(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }
}
