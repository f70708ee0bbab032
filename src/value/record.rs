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
    /// Set if the fields have been encoded already. `data` then serves only the path.
    pub row: Option<EncodedRow<'a>>,
    /// In a deduplicated table, it removes its key's row.
    pub is_delete: bool,
}

impl<'a> Record<'a> {
    /// One that nothing has changed or encoded, and whose numbers are all finite.
    #[inline]
    pub fn new(data: Json<'a>, emitted_at: i64) -> Self {
        Self {
            data,
            emitted_at,
            changes: Vec::new(),
            has_non_finite: false,
            row: None,
            is_delete: false,
        }
    }
}

/// A record whose data has not been scanned, and so may not be valid.
#[derive(Debug, Clone, Copy)]
pub struct RecordText<'a> {
    /// It starts with the data and may go on after it, since readers look ahead.
    pub onward: &'a str,
    /// The data's length in bytes.
    pub length: usize,
    pub emitted_at: i64,
    /// Whether a value may be converted to its column's type. An inferred type must widen instead.
    pub converts: bool,
}

/// A record's fields in the row form of its stream. In a JSON file, that is a compact object with
/// no key that repeats or is reserved. In CSV, it is the cells, each with a delimiter after it.
#[derive(Debug, Clone, Copy)]
pub struct EncodedRow<'a> {
    pub bytes: &'a [u8],
    /// The fields that it lacks, for the format to coerce: each one's number, and where in `bytes`
    /// it belongs.
    pub gaps: &'a [(usize, usize)],
    pub counts: ValueCounts,
}

/// Upper bounds on what a row holds. A format that stores values in another form than the row's can
/// bound its own size with them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ValueCounts {
    /// Scalars and map keys.
    pub values: usize,
    /// Nulls, counted once for each leaf column that they leave empty.
    pub nulls: usize,
    /// Values of a type with several options.
    pub unions: usize,
    /// The bytes of the enum symbols, for which the row holds only an index.
    pub symbol_bytes: usize,
}

/// How a source's JSON spells the values that JSON has no form for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Conventions {
    /// The texts `NaN`, `Infinity` and `-Infinity` are numbers in a column of doubles.
    pub quotes_non_finite: bool,
    /// The text in a column of bytes is their base64.
    pub encodes_bytes: bool,
}

/// The number that a quoted `NaN`, `Infinity` or `-Infinity` stands for.
#[inline]
pub fn quoted_non_finite(value: Json) -> Option<f64> {
    match value.plain_text()? {
        b"NaN" => Some(f64::NAN),
        b"Infinity" => Some(f64::INFINITY),
        b"-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}
