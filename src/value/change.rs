//! The entries of `_airbyte_meta.changes`, and the paths that they name.

use std::borrow::Cow;
use std::fmt;

use crate::json::{Json, Kind};

/// The limit on a path, in bytes. A long key would otherwise be copied into the entry of every
/// value below it.
const MAX_PATH: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Change {
    pub field: String,
    pub change: Cow<'static, str>,
    pub reason: Cow<'static, str>,
}

/// Why a value cannot be stored as its column's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CoercionError {
    Unreadable,
    OutOfRange,
}

impl CoercionError {
    pub fn reason(self) -> &'static str {
        match self {
            CoercionError::Unreadable => "DESTINATION_SERIALIZATION_ERROR",
            CoercionError::OutOfRange => "DESTINATION_FIELD_SIZE_LIMITATION",
        }
    }
}

impl Change {
    pub fn nulled(path: &Path, error: CoercionError) -> Self {
        Self {
            field: cut_to(MAX_PATH, format_args!("{path}")),
            change: "NULLED".into(),
            reason: error.reason().into(),
        }
    }

    pub fn truncated(path: &Path) -> Self {
        Self {
            field: cut_to(MAX_PATH, format_args!("{path}")),
            change: "TRUNCATED".into(),
            reason: CoercionError::OutOfRange.reason().into(),
        }
    }
}

/// A place in a record. It lives on the stack and becomes text only when something goes wrong.
#[derive(Debug, Clone, Copy)]
pub enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

/// The alternate form names the column: it leaves out the indices.
impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Path::Root => Ok(()),
            Path::Field(Path::Root, name) => out.write_str(name),
            Path::Field(parent, name) => parent.fmt(out).and_then(|()| write!(out, ".{name}")),
            Path::Index(parent, _) if out.alternate() => {
                parent.fmt(out).and_then(|()| out.write_str(".[]"))
            }
            Path::Index(parent, index) => parent.fmt(out).and_then(|()| write!(out, ".[{index}]")),
        }
    }
}

/// Returns as much of `text` as fits in `most` bytes. Formatting stops there, so a very long key
/// costs no extra time.
pub fn cut_to(most: usize, text: fmt::Arguments) -> String {
    struct Cut {
        text: String,
        limit: usize,
    }

    impl fmt::Write for Cut {
        fn write_str(&mut self, more: &str) -> fmt::Result {
            let fitting = more.floor_char_boundary(self.limit - self.text.len());
            self.text.push_str(&more[..fitting]);
            if fitting == more.len() {
                Ok(())
            } else {
                Err(fmt::Error)
            }
        }
    }

    let mut cut = Cut {
        text: String::new(),
        limit: most,
    };
    // An error only says that the rest did not fit.
    let _ = fmt::write(&mut cut, text);
    cut.text
}

/// Calls `found` with every `NaN` and `Infinity`.
pub fn find_non_finite(value: Json, path: &Path, found: &mut impl FnMut(&Path, Json)) {
    match value.kind() {
        Kind::NonFinite => found(path, value),
        Kind::Array => {
            for (index, item) in value.children().enumerate() {
                find_non_finite(item, &Path::Index(path, index), found);
            }
        }
        _ => {
            for (key, member) in value.members() {
                find_non_finite(
                    member,
                    &Path::Field(path, &key.text().unwrap_or_default()),
                    found,
                );
            }
        }
    }
}
