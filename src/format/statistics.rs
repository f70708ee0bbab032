//! What a table's manifest says of a whole file.

use crate::value::wire::{self, RowReader};

/// The columns are kept encoded, since thousands of files may wait for one commit.
#[derive(Debug, Clone, Default)]
pub struct FileStatistics {
    columns: Vec<u8>,
    /// Where each row group starts.
    pub group_offsets: Vec<i64>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ColumnStatistics<'a> {
    pub id: i32,
    pub size: u64,
    /// With the nulls and the NaNs.
    pub values: u64,
    pub nulls: u64,
    pub nans: u64,
    /// In Parquet's PLAIN encoding, without a length. Long ones are cut, and still enclose every
    /// value.
    pub bounds: Option<(&'a [u8], &'a [u8])>,
}

impl FileStatistics {
    pub(super) fn new<'a>(
        columns: impl Iterator<Item = ColumnStatistics<'a>>,
        group_offsets: Vec<i64>,
    ) -> Self {
        let mut out = Vec::new();
        for column in columns {
            wire::push_long(column.id.into(), &mut out);
            for count in [column.size, column.values, column.nulls, column.nans] {
                wire::push_long(count as i64, &mut out);
            }
            out.push(column.bounds.is_some().into());
            if let Some((least, greatest)) = column.bounds {
                wire::push_bytes(least, &mut out);
                wire::push_bytes(greatest, &mut out);
            }
        }
        out.shrink_to_fit();
        Self {
            columns: out,
            group_offsets,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnStatistics<'_>> {
        let mut reader = RowReader(&self.columns);
        std::iter::from_fn(move || {
            Some(ColumnStatistics {
                id: reader.long()? as i32,
                size: reader.long()? as u64,
                values: reader.long()? as u64,
                nulls: reader.long()? as u64,
                nans: reader.long()? as u64,
                bounds: match reader.byte()? {
                    0 => None,
                    _ => Some((reader.bytes()?, reader.bytes()?)),
                },
            })
        })
    }
}
