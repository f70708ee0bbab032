//! What the pipeline needs from any format.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::codec::Compressors;
use super::metadata::{FILE_PATH, Metadata};
use super::parquet::stripe::OpenStripe;
use super::raw_ids::RawIds;
use super::statistics::FileStatistics;
use super::table_columns::TableColumns;
use crate::config::StreamSettings;
use crate::error::Result;
use crate::json::{CompactChecker, Json, RepeatFilter, Scanner};
use crate::schema::{Field, RecordType, StreamSchema};
use crate::spool::{SpillFile, Spool};
use crate::value::{Conventions, Record, RecordText, RowChanges};

/// Encodes one stream under one schema. It is small, since the resolved schema is not a part of it.
pub trait StreamEncoder: Send + Sync {
    /// Returns the resolved schema, which stays in memory only while someone holds it. If nobody
    /// does, this resolves it again, which takes time in proportion to the number of columns.
    fn load(&self) -> Result<Arc<dyn RowEncoder>>;

    /// Starts a file. The file holds the resolved schema only while one of its blocks is being
    /// encoded.
    fn open_file(self: Arc<Self>) -> Box<dyn FileEncoder>;
}

/// Turns records into rows. Any number of threads may use it at once, each with a scratch of its
/// own.
pub trait RowEncoder: Send + Sync {
    /// Forgets the last row's changes. The caller may add changes between this and
    /// [`RowEncoder::push_row`].
    fn start_row(&self, record: &Record, scratch: &mut RowScratch);

    /// Appends the record's row to `out`, and returns its size bound: the most that it takes in a
    /// file before compression. After an error, `out` may end in a part of a row, which the caller
    /// must not use.
    fn push_row(
        &self,
        record: &Record,
        scratch: &mut RowScratch,
        out: &mut Vec<u8>,
    ) -> Result<usize>;

    /// The record's own fields in a typed format. A text format has none.
    fn typed_fields(&self) -> &[Field];

    /// Those fields, if a row of them is all that [`RowEncoder::push_row`] needs of a record.
    fn row_type(&self) -> Option<&RecordType>;

    /// Encodes a compact record for JSON or CSV without scanning it. The result has a row, which may
    /// lie in `buffer`, and no data. After `None`, the record must be scanned.
    fn read_compact<'a>(
        &self,
        data: RecordText<'a>,
        scratch: &mut RowScratch,
        buffer: &'a mut Vec<u8>,
    ) -> Option<Record<'a>>;

    /// Whether the format lets records of the row type wait as columns.
    fn takes_stripes(&self) -> bool;

    /// Reads a record that fits its schema into the scratch's stripe, in place of making its row.
    /// Returns its size bound. After `None`, finish the stripe before the next record.
    fn push_to_stripe(
        &self,
        data: RecordText,
        scanner: &mut Scanner,
        scratch: &mut RowScratch,
    ) -> Option<usize>;

    /// The columns that the rows would have in a table, if they are meant for one.
    fn table_columns(&self) -> Option<TableColumns>;

    /// What the settings made of the schema that their author may not expect.
    fn warnings(&self) -> &[String];
}

/// Turns blocks of rows into the bytes of one file. Dropping it abandons the file; jobs that still
/// run do no harm.
pub trait FileEncoder: Send {
    /// Queues the file's next block. The job may run on any thread, and jobs may start in any
    /// order.
    fn queue(&mut self, block: Block, rows: Spool) -> Result<EncodeJob>;

    /// Appends to `out` the bytes that have become final, in the file's order, and returns how many
    /// more blocks have joined the file. Call it after each job. Once a block with [`Ends::File`]
    /// has joined, the file is whole. After an error the file cannot be finished.
    fn collect(&mut self, out: &mut Spool) -> io::Result<usize>;

    /// What the joined blocks have not put in `out` yet.
    fn buffered(&self) -> Buffered;

    /// Takes what a table's manifest says of a file that is whole. Other files have nothing.
    fn take_statistics(&mut self) -> FileStatistics;

    /// Moves [`Buffered::file_memory`] to disk. After an error it is still in memory, and nothing
    /// is lost.
    fn spill(&mut self, spill: &Arc<SpillFile>) -> io::Result<()>;
}

pub type EncodeJob = Box<dyn FnOnce(&mut Compressors) + Send>;

/// What a stream's files depend on, apart from its schema.
#[derive(Default)]
pub struct StreamShape {
    pub namespace: Option<String>,
    pub name: String,
    pub generation: i64,
    pub sync_id: i64,
    pub settings: Arc<StreamSettings>,
    /// Top-level fields that go in the path instead.
    pub left_out: Vec<String>,
    /// Its records get a column for the key of a transferred file.
    pub has_file_path: bool,
    pub conventions: Conventions,
    pub form: RowForm,
}

/// What a source knows of its rows, beyond a JSON Schema.
#[derive(Debug, Clone, Default)]
pub enum RowForm {
    #[default]
    Json,
    /// It has the columns of a typed format. A record may come with its row.
    Fields(Arc<[Field]>),
    /// Each record comes with a whole row of an Avro file that has this schema.
    Avro(Arc<str>),
    /// Each record comes with its bytes in a text file.
    Raw,
}

impl StreamShape {
    pub fn read_schema(&self, schema: Option<Json>) -> StreamSchema {
        let added = self.has_file_path.then_some(FILE_PATH);
        schema
            .map(|schema| StreamSchema::read(schema, added))
            .unwrap_or_default()
    }

    pub(super) fn metadata(&self) -> Option<Metadata> {
        self.settings
            .metadata_columns
            .then(|| Metadata::new(self.sync_id, self.generation))
    }
}

/// A worker's buffers for making rows.
#[derive(Default)]
pub struct RowScratch {
    pub row_changes: RowChanges,
    pub raw_ids: RawIds,
    pub stripe: OpenStripe,
    pub(super) found: Vec<u32>,
    /// Where each column's value lies in a record's text.
    pub(super) spans: Vec<Range<usize>>,
    pub(super) checker: CompactChecker,
    pub(super) repeats: RepeatFilter,
    pub(super) text: Vec<u8>,
}

/// Bounds a file's size before its rows are encoded. A block adds at most `per_block` bytes, and
/// `per_byte` for each byte of its size bound. The file's frame takes at most `per_file`.
#[derive(Debug, Clone, Copy)]
pub struct Overhead {
    pub per_file: u64,
    pub per_block: u64,
    pub per_byte: f64,
}

/// What the pipeline must know of a stream even while its resolved schema is not in memory.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub overhead: Overhead,
    /// The size bound at which a block is worth encoding.
    pub block_size: usize,
    /// What a block takes until it joins its file, whatever its rows are.
    pub block_memory: usize,
    /// What one thread needs to encode a block, beyond the block.
    pub worker_memory: usize,
    /// An estimate of what the resolved schema takes.
    pub encoder_memory: usize,
}

#[derive(Debug, Clone)]
pub struct Block {
    pub rows: u64,
    /// In order. All its other rows are in the row form.
    pub stripes: Vec<StripePlace>,
    /// The sum of its rows' size bounds.
    pub size_bound: u64,
    pub ends: Ends,
}

/// Which rows of a block a stripe has, and where it lies in the block's bytes.
#[derive(Debug, Clone)]
pub struct StripePlace {
    pub rows: Range<u64>,
    pub bytes: Range<usize>,
}

/// What a block completes besides itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ends {
    Nothing,
    /// Whatever the file has buffered, which in Parquet is the row group.
    Group,
    File,
}

/// What a file has encoded and not yet given out.
#[derive(Debug, Clone, Copy, Default)]
pub struct Buffered {
    /// A bound on what it will add to the file.
    pub bytes: u64,
    /// The part of `bytes` that allows for the worst case, and is unlikely to be used.
    pub margin: u64,
    /// Memory that a block with [`Ends::Group`] frees.
    pub group_memory: usize,
    /// Memory that is held until the file ends or is spilled.
    pub file_memory: usize,
}
