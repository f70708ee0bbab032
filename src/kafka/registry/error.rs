//! Why a schema could not be had.

use crate::error::Error;
use crate::telemetry::redact;

#[derive(Debug)]
pub enum FetchError {
    /// The schema does not exist. The phrase can follow "offset 7: ".
    BadRecord(String),
    /// Another attempt may succeed. This is a whole sentence.
    Outage(String),
    /// A setting, a permission or the schema has to change.
    Refused(Error),
}

impl FetchError {
    pub(super) fn outage(message: String) -> Self {
        Self::Outage(redact(&message))
    }

    pub(super) fn refused(message: String) -> Self {
        Self::Refused(Error::config(redact(&message)))
    }
}
