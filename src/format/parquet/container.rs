//! Parquet's implementation of [`Container`].

use std::io;
use std::sync::Arc;

use super::block::{EncodedBlock, Task};
use super::file::ParquetFile;
use super::plan::ParquetPlan;
use super::stripe_reader;
use crate::config::ParquetOptions;
use crate::error::Result;
use crate::format::codec::Compressors;
use crate::format::encoder::{Block, Buffered, RowScratch, Sizes};
use crate::format::metadata::Metadata;
use crate::format::parts::Container;
use crate::format::statistics::FileStatistics;
use crate::format::table_columns::FieldIds;
use crate::json::Scanner;
use crate::schema::{Field, RecordType};
use crate::spool::{SpillFile, Spool};
use crate::value::RecordText;

pub struct ParquetContainer {
    plan: ParquetPlan,
}

impl ParquetContainer {
    /// `ids` is set for the files of a table.
    pub fn new(
        message_name: &str,
        fields: &[&Field],
        ids: Option<&FieldIds>,
        options: ParquetOptions,
    ) -> Result<Self> {
        let plan = ParquetPlan::new(message_name, fields, ids, options)?;
        Ok(Self { plan })
    }
}

impl Container for ParquetContainer {
    type File = ParquetFile;
    type Task = Task;
    type Encoded = EncodedBlock;
    const TAKES_STRIPES: bool = true;

    fn sizes(&self) -> Sizes {
        self.plan.sizes()
    }

    fn push_to_stripe(
        &self,
        metadata: Option<&Metadata>,
        fields: &RecordType,
        data: RecordText,
        scanner: &mut Scanner,
        scratch: &mut RowScratch,
    ) -> Option<usize> {
        stripe_reader::push(&self.plan, metadata, fields, data, scanner, scratch)
    }

    fn prepare(&self, file: &mut ParquetFile, block: Block) -> Task {
        file.prepare(&self.plan, block)
    }

    fn encode(
        &self,
        task: Task,
        rows: Spool,
        compressors: &mut Compressors,
    ) -> io::Result<EncodedBlock> {
        task.encode(&self.plan, rows, compressors)
    }

    fn append(
        &self,
        file: &mut ParquetFile,
        encoded: EncodedBlock,
        out: &mut Spool,
    ) -> io::Result<()> {
        file.append(&self.plan, encoded, out)
    }

    fn buffered(file: &ParquetFile) -> Buffered {
        file.buffered()
    }

    fn take_statistics(file: &mut ParquetFile) -> FileStatistics {
        std::mem::take(&mut file.statistics)
    }

    fn spill(file: &mut ParquetFile, spill: &Arc<SpillFile>) -> io::Result<()> {
        file.spill(spill)
    }
}
