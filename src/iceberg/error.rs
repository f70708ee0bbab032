//! Turns the errors of the crates that read and write a table's files into ours.

use std::error::Error as StdError;
use std::fmt::Display;

use crate::error::{Error, Result};

pub trait Explained<T> {
    /// `what` is a sentence on what failed, without its full stop.
    fn explained(self, what: impl Display) -> Result<T>;
}

impl<T, E: StdError + Send + Sync + 'static> Explained<T> for std::result::Result<T, E> {
    fn explained(self, what: impl Display) -> Result<T> {
        self.map_err(|error| {
            let reason = error.to_string();
            Error::system(format!("{what}: {}.", reason.trim_end_matches('.'))).caused_by(error)
        })
    }
}

/// What a builder of table metadata says when it refuses a change.
pub const INVALID_CHANGE: &str = "The change does not fit the table's metadata";
