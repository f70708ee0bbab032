//! Writes the files that a table makes itself: those of deletes, and those that replace others.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::codec::Compressors;
use super::encoder::{Block, Ends};
use super::parquet::ParquetContainer;
use super::parts::Container;
use super::statistics::FileStatistics;
use super::table_columns::FieldIds;
use crate::config::ParquetOptions;
use crate::error::Result;
use crate::schema::Field;
use crate::spool::{SpillFile, Spool};

/// The name that Iceberg's own writers give to a file's schema.
pub(super) const MESSAGE_NAME: &str = "table";

/// Writes one file on the calling thread, of rows that do not come through the pipeline.
pub struct TableFileWriter {
    container: ParquetContainer,
    file: <ParquetContainer as Container>::File,
    compressors: Compressors,
    out: Spool,
}

impl TableFileWriter {
    pub fn new(fields: &[Field], ids: &FieldIds, options: ParquetOptions) -> Result<Self> {
        let fields: Vec<&Field> = fields.iter().collect();
        Ok(Self {
            container: ParquetContainer::new(MESSAGE_NAME, &fields, Some(ids), options)?,
            file: Default::default(),
            compressors: Compressors::default(),
            out: Spool::default(),
        })
    }

    /// Adds `count` rows in the row form. The row groups that are whole go to `spill`.
    pub fn push(&mut self, rows: Bytes, count: u64, spill: &Arc<SpillFile>) -> io::Result<()> {
        self.push_block(rows, count, Ends::Nothing)?;
        if self.out.memory() > 0 {
            self.out.spill(spill)?;
        }
        Ok(())
    }

    /// Adds the last rows, and returns the whole file.
    pub fn finish(mut self, rows: Bytes, count: u64) -> io::Result<(Spool, FileStatistics)> {
        self.push_block(rows, count, Ends::File)?;
        let statistics = ParquetContainer::take_statistics(&mut self.file);
        Ok((self.out, statistics))
    }

    fn push_block(&mut self, rows: Bytes, count: u64, ends: Ends) -> io::Result<()> {
        let block = Block {
            stripes: Vec::new(),
            rows: count,
            size_bound: rows.len() as u64,
            ends,
        };
        let task = self.container.prepare(&mut self.file, block);
        let mut waiting = Spool::default();
        waiting.push(rows);
        let encoded = self
            .container
            .encode(task, waiting, &mut self.compressors)?;
        self.container
            .append(&mut self.file, encoded, &mut self.out)
    }
}
