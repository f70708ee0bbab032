//! Reading a record's bytes: scanning, repair, and coercion to a type tree.

mod change;
mod coerce;
mod default;
mod locate;
mod losses;
mod number;
mod repeats;
mod scalar;
mod scan;
mod tape;
pub mod temporal;
pub mod text;
pub mod wire;
mod zone;

pub use change::{Change, Misfit, Path};
pub use coerce::{Coercer, Unfilled, VALUE_WEIGHT};
pub use default::encode_default;
pub use locate::Locator;
pub use losses::Losses;
pub use repeats::{RepeatFilter, push_without_repeats};
pub use scalar::{epoch_millis, integer};
pub use scan::{Fault, MAX_DEPTH, Scanner, SyntaxError};
pub use tape::{Json, Kind};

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
