//! A record's values: their coercion to a type tree, and what is lost on the way.

mod change;
mod coerce;
mod default;
mod findings;
mod locate;
mod number;
mod one_pass;
mod plain;
mod record;
mod rescue;
mod row_changes;
mod scalar;
pub mod temporal;
pub mod wire;
mod zone;

pub use change::{Change, CoercionError, Path, cut_to};
pub use coerce::{Coercer, RequiredFieldError};
pub use default::encode_default;
pub use findings::{ColumnCount, Finding};
pub use locate::Locator;
pub use number::Scientific;
pub use one_pass::{MOST_ONE_PASS_BYTES, OnePass};
pub use plain::PlainValue;
pub use record::{Conventions, EncodedRow, Record, RecordText, ValueCounts, quoted_non_finite};
pub use row_changes::RowChanges;
pub use scalar::{LIKELY_MILLIS, epoch_nanos, integer};
