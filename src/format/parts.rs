//! The two parts that each format provides.

use std::io;
use std::sync::Arc;

use super::codec::Compressors;
use super::encoder::{Block, Buffered, RowScratch, Sizes};
use super::metadata::Metadata;
use super::statistics::FileStatistics;
use super::table_columns::TableColumns;
use crate::error::Result;
use crate::json::Scanner;
use crate::schema::{Field, RecordType};
use crate::spool::{SpillFile, Spool};
use crate::value::{Record, RecordText};

/// Large enough that starting each block's compression afresh costs little.
pub const STREAMED_BLOCK_SIZE: usize = 512 << 10;

/// How a record is written as a row. Rows must concatenate, since they wait as plain bytes.
pub trait Rows: Send + Sync + 'static {
    /// Appends the record's row, and returns the row's size bound.
    fn push(&self, record: &Record, scratch: &mut RowScratch, out: &mut Vec<u8>) -> Result<usize>;

    /// An estimate of what this takes on the heap.
    fn memory(&self) -> usize;

    /// The record's own fields, if the rows are typed.
    fn typed_fields(&self) -> &[Field] {
        &[]
    }

    /// Those fields, if a row of them is all that [`Rows::push`] needs of a record.
    fn row_type(&self) -> Option<&RecordType> {
        None
    }

    /// Set if the `_airbyte_*` columns come before those fields.
    fn metadata(&self) -> Option<&Metadata> {
        None
    }

    /// The row's bytes for [`RowEncoder::read_compact`](super::RowEncoder::read_compact).
    fn read_compact<'a>(
        &self,
        _data: RecordText<'a>,
        _scratch: &mut RowScratch,
        _buffer: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        None
    }

    /// The columns that the rows would have in a table, if they are meant for one.
    fn table_columns(&self) -> Option<TableColumns> {
        None
    }

    /// What the settings made of the schema that their author may not expect.
    fn warnings(&self) -> &[String] {
        &[]
    }
}

/// How blocks of rows make a file. Each block passes through `prepare`, `encode` and `append`.
pub trait Container: Send + Sync + 'static {
    /// The state of one file.
    type File: Default + Send;
    /// What encoding one block needs from its file.
    type Task: Send;
    type Encoded: Send;
    /// Whether it has [`Container::push_to_stripe`].
    const TAKES_STRIPES: bool = false;

    fn sizes(&self) -> Sizes;

    /// Does the work of [`RowEncoder::push_to_stripe`](super::RowEncoder::push_to_stripe).
    fn push_to_stripe(
        &self,
        _metadata: Option<&Metadata>,
        _fields: &RecordType,
        _data: RecordText,
        _scanner: &mut Scanner,
        _scratch: &mut RowScratch,
    ) -> Option<usize> {
        None
    }

    /// Runs on the file's own thread, in the order of the blocks, so it must be quick.
    fn prepare(&self, file: &mut Self::File, block: Block) -> Self::Task;

    /// Runs on a worker. Several blocks of a file may be in here at once, and each starts after the
    /// one before it has started. A task may also be dropped without getting here, if its file is
    /// abandoned.
    fn encode(
        &self,
        task: Self::Task,
        rows: Spool,
        compressors: &mut Compressors,
    ) -> io::Result<Self::Encoded>;

    /// Runs on the file's own thread, in the order of the blocks. It appends to `out` the bytes
    /// that are now final.
    fn append(
        &self,
        file: &mut Self::File,
        encoded: Self::Encoded,
        out: &mut Spool,
    ) -> io::Result<()>;

    /// What `append` has kept back so far.
    fn buffered(_file: &Self::File) -> Buffered {
        Buffered::default()
    }

    /// Takes what a table's manifest says of a file that has ended.
    fn take_statistics(_file: &mut Self::File) -> FileStatistics {
        FileStatistics::default()
    }

    /// Moves [`Buffered::file_memory`] to disk. After an error it must still be in memory.
    fn spill(_file: &mut Self::File, _spill: &Arc<SpillFile>) -> io::Result<()> {
        Ok(())
    }
}
