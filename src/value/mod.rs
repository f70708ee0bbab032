//! A record's values: their coercion to a type tree, and what is lost on the way.

mod change;
mod coerce;
mod default;
mod findings;
mod locate;
mod number;
mod rescue;
mod row_changes;
mod scalar;
pub mod temporal;
pub mod wire;
mod zone;

pub use change::{Change, CoercionError, Path, cut_to};
pub use coerce::{Coercer, RequiredFieldError, VALUE_WEIGHT};
pub use default::encode_default;
pub use findings::{ColumnCount, Finding};
pub use locate::Locator;
pub use row_changes::RowChanges;
pub use scalar::{LIKELY_MILLIS, epoch_nanos, integer};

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
