//! The entries of `_airbyte_meta.changes`, and the paths that they name.

use std::borrow::Cow;
use std::fmt;

use super::tape::{Json, Kind};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Change {
    pub field: String,
    pub change: Cow<'static, str>,
    pub reason: Cow<'static, str>,
}

/// Why a value cannot be stored as its column's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Misfit {
    Unreadable,
    OutOfRange,
}

impl Misfit {
    pub fn reason(self) -> &'static str {
        match self {
            Misfit::Unreadable => "DESTINATION_SERIALIZATION_ERROR",
            Misfit::OutOfRange => "DESTINATION_FIELD_SIZE_LIMITATION",
        }
    }
}

impl Change {
    pub fn nulled(field: String, misfit: Misfit) -> Self {
        Self { field, change: "NULLED".into(), reason: misfit.reason().into() }
    }

    pub fn truncated(field: String) -> Self {
        Self { field, change: "TRUNCATED".into(), reason: Misfit::OutOfRange.reason().into() }
    }
}

/// A place in a record. It lives on the stack and becomes text only when something goes wrong.
#[derive(Debug, Clone, Copy)]
pub enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Path::Root => Ok(()),
            Path::Field(Path::Root, name) => out.write_str(name),
            Path::Field(parent, name) => write!(out, "{parent}.{name}"),
            Path::Index(parent, index) => write!(out, "{parent}.[{index}]"),
        }
    }
}

/// Calls `found` with the path and the spelling of every `NaN` and `Infinity`.
pub fn find_non_finite(value: Json, path: &Path, found: &mut impl FnMut(String, &str)) {
    match value.kind() {
        Kind::NonFinite => found(path.to_string(), value.raw()),
        Kind::Array => {
            for (index, item) in value.children().enumerate() {
                find_non_finite(item, &Path::Index(path, index), found);
            }
        }
        _ => {
            for (key, member) in value.members() {
                find_non_finite(member, &Path::Field(path, &key.text().unwrap_or_default()), found);
            }
        }
    }
}
