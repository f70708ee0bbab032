//! Upper bounds on what Parquet adds to the bytes of rows. File rotation relies on them.

use crate::value::ValueCounts;

/// The most that a page takes for its header, the length of its levels and its codec's frame.
pub const PAGE_OVERHEAD: u64 = 96;
/// The most that compression can grow a page. Snappy's worst case is the worst of the codecs.
pub const MAX_EXPANSION: f64 = 1.17;

/// A value in a column may need a dictionary index and levels.
pub const PER_STORED_VALUE: usize = 6;
/// One in a row may also need padding to a fixed width.
const PER_VALUE: usize = PER_STORED_VALUE + 7;
/// A null needs levels.
pub const PER_NULL: usize = 2;
/// A union stores the name of its member.
const PER_UNION: usize = 40;

/// Returns the most that a row's values take in columns, beyond what they take in the row.
#[inline]
pub fn bytes_added_to_row(counts: &ValueCounts) -> usize {
    counts.values * PER_VALUE
        + counts.nulls * PER_NULL
        + counts.unions * PER_UNION
        + counts.symbol_bytes
}
