//! The page index, by which a reader skips pages. The field ids are those of `parquet.thrift`.

use bytes::Bytes;

use super::bounds::{self, Bounds};
use super::leaf::LeafKind;
use super::thrift::{self, Kind};
use crate::value::wire::push_long;

/// What a column chunk's two indexes take besides their entries.
pub const FRAME_BOUND: usize = 36;
/// What a page's entries take besides its bounds.
const ENTRY_NUMBERS: usize = 36;

/// A compressed page with its header, and what the index says of it.
pub struct DataPage {
    pub bytes: Bytes,
    pub rows: u32,
    pub nulls: u32,
    pub nans: u32,
    pub has_values: bool,
    pub bounds: Option<Bounds>,
}

/// The most that a page adds to the index.
pub fn entry_bound(kind: LeafKind) -> u64 {
    (ENTRY_NUMBERS + 2 * bounds::stored_length_bound(kind)) as u64
}

/// Appends a chunk's `OffsetIndex`. Its first data page is at `offset` in the file.
pub fn push_offset_index(pages: &[DataPage], mut offset: u64, out: &mut Vec<u8>) {
    thrift::push_struct(out, |index| {
        index.list(1, Kind::Struct, pages.len());
        let mut first_row = 0;
        for page in pages {
            thrift::push_struct(index.out, |location| {
                location.i64(1, offset);
                location.i32(2, page.bytes.len() as i32);
                location.i64(3, first_row);
            });
            offset += page.bytes.len() as u64;
            first_row += u64::from(page.rows);
        }
    });
}

/// Appends a chunk's `ColumnIndex`. It appends nothing if a page has values but no bounds, such as
/// a page of NaNs, since the index cannot say that.
pub fn push_column_index(pages: &[DataPage], kind: LeafKind, out: &mut Vec<u8>) {
    const UNORDERED: i32 = 0;
    let mut stored = Vec::with_capacity(pages.len());
    for page in pages {
        let bounds = page.bounds.as_ref().and_then(|bounds| bounds.stored(kind));
        if page.has_values && bounds.is_none() {
            return;
        }
        stored.push(bounds.unwrap_or_default());
    }
    thrift::push_struct(out, |index| {
        index.boolean_list(1, pages.iter().map(|page| !page.has_values));
        index.list(2, Kind::Binary, pages.len());
        for bounds in &stored {
            thrift::push_binary(&bounds.min, index.out);
        }
        index.list(3, Kind::Binary, pages.len());
        for bounds in &stored {
            thrift::push_binary(&bounds.max, index.out);
        }
        index.i32(4, UNORDERED);
        index.list(5, Kind::I64, pages.len());
        for page in pages {
            push_long(page.nulls.into(), index.out);
        }
    });
}
