//! Writes a Parquet file a row at a time, outside the pipeline.

use crate::error::Result;
use crate::format::{FieldIds, FileStatistics, TableFileWriter};
use crate::iceberg::context::Context;
use crate::schema::Field;
use crate::spool::Spool;

const BLOCK_SIZE: usize = 1 << 20;

pub struct RowWriter<'a> {
    context: &'a Context,
    file: TableFileWriter,
    /// The rows that are not encoded yet, and their number.
    block: Vec<u8>,
    block_rows: u64,
}

impl<'a> RowWriter<'a> {
    pub fn new(context: &'a Context, fields: &[Field], ids: &FieldIds) -> Result<Self> {
        Ok(Self {
            context,
            file: TableFileWriter::new(fields, ids, context.parquet)?,
            block: Vec::new(),
            block_rows: 0,
        })
    }

    /// Returns the buffer to which the caller must append one row, in the row form.
    #[inline]
    pub fn next_row(&mut self) -> Result<&mut Vec<u8>> {
        if self.block.len() >= BLOCK_SIZE {
            let block = std::mem::take(&mut self.block);
            let rows = std::mem::take(&mut self.block_rows);
            self.file
                .push(block.into(), rows, &self.context.spill)
                .map_err(|error| self.context.spill_error(error))?;
        }
        self.block_rows += 1;
        Ok(&mut self.block)
    }

    pub fn finish(self) -> Result<(Spool, FileStatistics)> {
        self.file
            .finish(self.block.into(), self.block_rows)
            .map_err(|error| self.context.spill_error(error))
    }
}
