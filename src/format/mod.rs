//! File formats, in two steps that do no I/O.
//!
//! A worker turns each record into a *row*. Rows of one file are gathered into a *block*, which any
//! worker packs into a *piece*. A file's [`Assembler`] joins its pieces in order.

mod avro;
mod codec;
mod csv;
mod json;
mod metadata;
mod parquet;
mod text_file;
mod typed;

use std::io;
use std::sync::Arc;

use bytes::Bytes;

pub use metadata::{FILE_PATH, reserved};

use crate::config::{Format, JsonLayout, StreamSettings};
use crate::failure::Result;
use crate::json::RepeatFilter;
use crate::record::{Losses, Record};
use crate::schema::{Field, StreamSchema, Target};
use crate::spool::{SpillFile, Spool};
use metadata::{Metadata, RawIds};

/// Large enough that starting each block's compression afresh costs little.
const STREAMED_BLOCK: usize = 512 << 10;

/// What a stream's files depend on.
pub struct StreamShape<'a> {
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub generation: i64,
    pub sync_id: i64,
    pub settings: &'a StreamSettings,
    /// Top-level fields that go in the path instead.
    pub left_out: &'a [String],
}

/// A stream's schema and settings, resolved once.
pub struct Encoder {
    rows: Rows,
    container: Container,
    rescuing: bool,
}

enum Rows {
    Json(json::JsonRows),
    Csv(csv::CsvRows),
    Typed(typed::TypedRows),
}

enum Container {
    Text(Arc<text_file::TextPlan>),
    Avro(Arc<avro::AvroPlan>),
    Parquet(Arc<parquet::ParquetPlan>),
}

/// A worker's buffers for making rows.
#[derive(Default)]
pub struct RowScratch {
    pub losses: Losses,
    pub raw_ids: RawIds,
    found: Vec<u32>,
    repeats: RepeatFilter,
    text: Vec<u8>,
}

/// A worker's buffers and compressors for packing blocks.
#[derive(Default)]
pub struct PackScratch {
    compressors: codec::Compressors,
    parquet: parquet::Scratch,
}

/// Bounds a file's size before its rows are packed: a block adds at most
/// `per_block + weight * per_weight` bytes, and the file's frame at most `per_file`.
#[derive(Debug, Clone, Copy)]
pub struct Overhead {
    pub per_file: u64,
    pub per_block: u64,
    pub per_weight: f64,
}

/// What the engine must know of a stream's encoder even while that is not in memory.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub overhead: Overhead,
    /// The weight at which a block is worth packing.
    pub block_weight: usize,
    /// What a block takes until it joins its file, whatever its rows are.
    pub block_memory: usize,
    /// What one thread needs to pack a block, beyond the block.
    pub packer_memory: usize,
    /// An estimate of what the encoder itself takes.
    pub encoder_memory: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Block {
    pub rows: u64,
    pub weight: u64,
    pub ends: Ends,
}

/// What a block completes besides itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ends {
    Nothing,
    /// Whatever the assembler holds back, which in Parquet is the row group.
    Group,
    File,
}

/// Turns a block's rows into a piece. Packers must start in the order in which they were made.
pub type Packer = Box<dyn FnOnce(Bytes, &mut PackScratch) -> io::Result<Piece> + Send>;

pub struct Piece(PieceKind);

enum PieceKind {
    Text(text_file::TextPiece),
    Avro(Vec<Bytes>),
    Parquet(parquet::ParquetPiece),
}

/// The state of one file being written. It does not hold its encoder, which may be dropped between blocks.
pub struct Assembler(AssemblerKind);

enum AssemblerKind {
    Text(text_file::TextFile),
    Avro(avro::AvroFile),
    Parquet(Box<parquet::ParquetFile>),
}

impl Encoder {
    pub fn new(format: &Format, shape: &StreamShape, schema: StreamSchema) -> Result<Self> {
        let metadata = shape.settings.metadata_columns.then(|| Metadata::new(shape.sync_id, shape.generation));
        let rescuing = shape.settings.rescue_column && format.drops_undeclared_fields();
        let (rows, container) = match format {
            Format::Json { layout, flattened, codec } => {
                let rows = json::JsonRows::new(*layout, *flattened, metadata, shape.left_out);
                let frame = if *layout == JsonLayout::Array {
                    text_file::Frame::Array
                } else {
                    text_file::Frame::Header(Vec::new())
                };
                (Rows::Json(rows), Container::Text(Arc::new(text_file::TextPlan { frame, codec: *codec })))
            }
            Format::Csv { options, flattened, codec } => {
                let (rows, header) = csv::CsvRows::new(options, *flattened, metadata, rescuing, shape, &schema);
                (
                    Rows::Csv(rows),
                    Container::Text(Arc::new(text_file::TextPlan {
                        frame: text_file::Frame::Header(header),
                        codec: *codec,
                    })),
                )
            }
            Format::Avro(codec) => {
                let rows = typed::TypedRows::new(Target::Avro, metadata, rescuing, shape, schema)?;
                let plan = avro::AvroPlan::new(&rows.columns().avro_schema(shape)?, *codec);
                (Rows::Typed(rows), Container::Avro(Arc::new(plan)))
            }
            Format::Parquet(options) => {
                let rows = typed::TypedRows::new(Target::Parquet, metadata, rescuing, shape, schema)?;
                let plan = parquet::ParquetPlan::new(&typed::message_name(shape), &rows.columns().all(), *options)?;
                (Rows::Typed(rows), Container::Parquet(Arc::new(plan)))
            }
        };
        Ok(Self { rows, container, rescuing })
    }

    /// Forgets the last row's losses. Between this and [`Encoder::push_row`] the caller may add some.
    #[inline]
    pub fn start_row(&self, record: &Record, scratch: &mut RowScratch) {
        scratch.losses.start_row(record, self.rescuing);
    }

    /// Appends the record's row, and returns its weight: a bound on its uncompressed size in a file.
    #[inline]
    pub fn push_row(&self, record: &Record, scratch: &mut RowScratch, out: &mut Vec<u8>) -> Result<usize> {
        let start = out.len();
        let mut extra_weight = 0;
        match &self.rows {
            Rows::Json(rows) => rows.push(record, scratch, out),
            Rows::Csv(rows) => rows.push(record, scratch, out),
            Rows::Typed(rows) => extra_weight = rows.push(record, scratch, out)?,
        }
        Ok(out.len() - start + if matches!(self.container, Container::Parquet(_)) { extra_weight } else { 0 })
    }

    /// The record's own fields in Avro and Parquet.
    pub fn typed_fields(&self) -> &[Field] {
        match &self.rows {
            Rows::Typed(typed::TypedRows { fields: Some(record), .. }) => &record.fields,
            _ => &[],
        }
    }

    pub fn open(&self) -> Assembler {
        Assembler(match &self.container {
            Container::Text(plan) => AssemblerKind::Text(text_file::TextFile::new(plan.codec)),
            Container::Avro(_) => AssemblerKind::Avro(avro::AvroFile::new()),
            Container::Parquet(_) => AssemblerKind::Parquet(Box::default()),
        })
    }

    pub fn sizes(&self) -> Sizes {
        /// A column's entries in the key index, apart from its name.
        const PER_CSV_COLUMN: usize = 128;
        let streamed = |overhead, packer_memory, memory| Sizes {
            overhead,
            block_weight: STREAMED_BLOCK,
            block_memory: memory,
            packer_memory,
            encoder_memory: memory,
        };
        let mut sizes = match &self.container {
            Container::Text(plan) => streamed(plan.overhead(), plan.packer_memory(), 2 * plan.frame_size()),
            Container::Avro(plan) => streamed(plan.overhead(), plan.packer_memory(), plan.memory()),
            Container::Parquet(plan) => plan.sizes(),
        };
        sizes.encoder_memory += 2 * size_of::<Self>()
            + match &self.rows {
                Rows::Json(_) => 0,
                Rows::Csv(rows) => rows.column_count() * PER_CSV_COLUMN,
                Rows::Typed(rows) => rows.fields.as_ref().map_or(0, |record| record.memory()),
            };
        sizes
    }
}

impl Assembler {
    /// `encoder` must be that of the file's stream.
    pub fn packer(&mut self, encoder: &Encoder, block: Block) -> Packer {
        match (&mut self.0, &encoder.container) {
            (AssemblerKind::Text(file), Container::Text(plan)) => file.packer(plan, block),
            (AssemblerKind::Avro(file), Container::Avro(plan)) => file.packer(plan, block),
            (AssemblerKind::Parquet(file), Container::Parquet(plan)) => file.packer(plan, block),
            _ => Box::new(|_, _| Err(io::Error::other("a block reached an encoder of another format"))),
        }
    }

    /// Takes the next piece, and appends to `out` the bytes of the file that are now final.
    pub fn accept(&mut self, piece: Piece, out: &mut Spool) -> io::Result<()> {
        match (&mut self.0, piece.0) {
            (AssemblerKind::Text(file), PieceKind::Text(piece)) => file.accept(piece, out),
            (AssemblerKind::Avro(_), PieceKind::Avro(segments)) => {
                segments.into_iter().for_each(|segment| out.push(segment))
            }
            (AssemblerKind::Parquet(file), PieceKind::Parquet(piece)) => file.accept(piece, out)?,
            _ => return Err(io::Error::other("a piece reached a file of another format")),
        }
        Ok(())
    }

    pub fn withheld(&self) -> Withheld {
        match &self.0 {
            AssemblerKind::Parquet(file) => file.withheld(),
            _ => Withheld::default(),
        }
    }

    /// Frees [`Withheld::file_memory`].
    pub fn spill(&mut self, spill: &Arc<SpillFile>) -> io::Result<()> {
        match &mut self.0 {
            AssemblerKind::Parquet(file) => file.spill(spill),
            _ => Ok(()),
        }
    }
}

/// What an assembler has accepted and not yet given out.
#[derive(Debug, Clone, Copy, Default)]
pub struct Withheld {
    /// A bound on what it will add to the file.
    pub bytes: u64,
    /// How much of that bound is only caution.
    pub margin: u64,
    /// Memory that a block with [`Ends::Group`] frees.
    pub group_memory: usize,
    /// Memory that is held until the file ends or is spilled.
    pub file_memory: usize,
}
