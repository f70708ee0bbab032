//! The conclusion drawn from a failed request.

use crate::error::ErrorKind;
use crate::store::error::StoreErrorKind;

pub struct Diagnosis {
    /// Decides whether the request is retried.
    pub kind: StoreErrorKind,
    /// How the error is reported if no retry helps.
    pub reported_as: ErrorKind,
    /// One or more sentences for the user.
    pub remedy: String,
}

impl Diagnosis {
    pub fn new(kind: StoreErrorKind, reported_as: ErrorKind, remedy: impl Into<String>) -> Self {
        Self {
            kind,
            reported_as,
            remedy: remedy.into(),
        }
    }
}

/// Another attempt may succeed with nothing changed.
pub fn retryable(remedy: impl Into<String>) -> Diagnosis {
    Diagnosis::new(StoreErrorKind::Retryable, ErrorKind::Transient, remedy)
}

/// No attempt can succeed until the user changes a setting or a permission.
pub fn misconfigured(remedy: impl Into<String>) -> Diagnosis {
    Diagnosis::new(StoreErrorKind::Permanent, ErrorKind::Config, remedy)
}
