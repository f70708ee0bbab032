//! Rows that their source has encoded whole.

use super::encoder::RowScratch;
use super::parts::Rows;
use crate::error::Result;
use crate::value::Record;

pub struct VerbatimRows;

impl Rows for VerbatimRows {
    fn push(&self, record: &Record, _: &mut RowScratch, out: &mut Vec<u8>) -> Result<usize> {
        let bytes = record.row.map_or(&[][..], |row| row.bytes);
        out.extend_from_slice(bytes);
        // A row of no bytes must still count as waiting.
        Ok(bytes.len().max(1))
    }

    fn memory(&self) -> usize {
        0
    }
}
