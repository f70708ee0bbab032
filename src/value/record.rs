//! A record as the formats receive it.

use super::change::Change;
use crate::json::Json;

/// One record on its way to a file.
pub struct Record<'a> {
    /// The record's fields, as a JSON object.
    pub data: Json<'a>,
    /// When the source emitted it, in milliseconds since 1970.
    pub emitted_at: i64,
    /// What was changed before the record reached this connector.
    pub changes: Vec<Change>,
    /// Whether `data` may hold a `NaN` or an `Infinity`.
    pub has_non_finite: bool,
}
