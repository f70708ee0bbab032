//! The error of one attempt at a request.

use crate::error::Error;

/// What can be done about a failed request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreErrorKind {
    /// Another attempt may succeed. This one may have taken effect.
    Retryable,
    /// A conditional write found the key taken.
    Taken,
    /// The multipart upload can no longer be completed, unless it has been already.
    UploadGone,
    /// The store says that it lacks something that the request asks for; a plainer one may work.
    Unsupported,
    /// The store refused the request for a reason that is not known here; a plainer one may work.
    Rejected,
    /// The store refused the request and gave no reason. A wrong clock can cause this, and the next
    /// attempt corrects for it.
    Unexplained,
    /// The object exists, and is encrypted with a customer's key that this run does not have.
    OtherCustomerKey,
    /// No retry or fallback can help.
    Permanent,
}

#[derive(Debug, Clone)]
pub struct StoreError {
    pub kind: StoreErrorKind,
    /// What to tell the user if nothing else helps.
    pub explained: Error,
    /// What happened, without the remedy, for the warning about a retry.
    pub summary: String,
    /// The operation and the kind of error, such as `PutObject: 503 SlowDown`. Retries are counted
    /// by it.
    pub cause: String,
    /// The reply shows that there is a store at the endpoint.
    pub is_from_store: bool,
}

impl StoreError {
    pub fn new(kind: StoreErrorKind, error: Error) -> Self {
        Self {
            kind,
            summary: error.message.clone(),
            cause: format!("{kind:?}"),
            is_from_store: true,
            explained: error,
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        error.explained
    }
}

/// The outcome of one request, with no retries.
pub type Attempt<T> = std::result::Result<T, StoreError>;

/// A request may be refused once by accident, so it takes two refusals to show that a store lacks a
/// feature.
pub(super) const REFUSALS_AS_EVIDENCE: u32 = 2;
