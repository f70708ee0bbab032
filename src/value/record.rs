//! A record as the formats receive it.

use super::change::Change;
use crate::json::Json;

/// One row on its way to a file.
pub struct Record<'a> {
    /// An object.
    pub data: Json<'a>,
    /// Milliseconds since 1970.
    pub emitted_at: i64,
    /// What was changed before the record reached this connector.
    pub changes: Vec<Change>,
    /// Whether `data` may hold a `NaN` or an `Infinity`.
    pub has_non_finite: bool,
}
