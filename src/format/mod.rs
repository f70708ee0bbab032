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
use serde_json::Value;

pub use metadata::FILE_PATH;

use crate::config::{Format, JsonLayout, StreamSettings};
use crate::failure::Result;
use crate::record::{Losses, Record, RepeatFilter};
use crate::schema::Target;
use crate::spool::Spool;
use metadata::{Metadata, RawIds};

/// Large enough that starting each block's compression afresh costs little.
const STREAMED_BLOCK: usize = 512 << 10;

/// What a stream's files depend on.
pub struct StreamShape<'a> {
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub schema: &'a Value,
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
    Avro(Bytes),
    Parquet(parquet::ParquetPiece),
}

/// The state of one file being written.
pub struct Assembler(AssemblerKind);

enum AssemblerKind {
    Text(text_file::TextFile),
    Avro(avro::AvroFile),
    Parquet(Box<parquet::ParquetFile>),
}

impl Encoder {
    pub fn new(format: &Format, shape: &StreamShape) -> Result<Self> {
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
                let (rows, header) = csv::CsvRows::new(options, *flattened, metadata, rescuing, shape);
                (
                    Rows::Csv(rows),
                    Container::Text(Arc::new(text_file::TextPlan {
                        frame: text_file::Frame::Header(header),
                        codec: *codec,
                    })),
                )
            }
            Format::Avro(codec) => {
                let (rows, columns) = typed::TypedRows::new(Target::Avro, metadata, rescuing, shape)?;
                (Rows::Typed(rows), Container::Avro(Arc::new(avro::AvroPlan::new(&columns.avro_schema(shape), *codec))))
            }
            Format::Parquet(options) => {
                let (rows, columns) = typed::TypedRows::new(Target::Parquet, metadata, rescuing, shape)?;
                (
                    Rows::Typed(rows),
                    Container::Parquet(Arc::new(parquet::ParquetPlan::new(
                        &columns.message_name(shape),
                        &columns.all(),
                        *options,
                    )?)),
                )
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

    pub fn open(&self) -> Assembler {
        Assembler(match &self.container {
            Container::Text(plan) => AssemblerKind::Text(text_file::TextFile::new(plan)),
            Container::Avro(plan) => AssemblerKind::Avro(avro::AvroFile::new(plan)),
            Container::Parquet(plan) => AssemblerKind::Parquet(Box::new(parquet::ParquetFile::new(plan))),
        })
    }

    pub fn overhead(&self) -> Overhead {
        match &self.container {
            Container::Text(plan) => plan.overhead(),
            Container::Avro(plan) => plan.overhead(),
            Container::Parquet(plan) => plan.overhead(),
        }
    }

    /// The weight at which a block is worth packing.
    pub fn block_weight(&self) -> usize {
        match &self.container {
            Container::Parquet(plan) => plan.block_weight(),
            _ => STREAMED_BLOCK,
        }
    }

    /// What one thread needs to pack a block, beyond the block.
    pub fn packer_memory(&self) -> usize {
        match &self.container {
            Container::Text(plan) => plan.packer_memory(),
            Container::Avro(plan) => plan.packer_memory(),
            Container::Parquet(_) => codec::LIGHT_MEMORY,
        }
    }
}

impl Assembler {
    pub fn packer(&mut self, block: Block) -> Packer {
        match &mut self.0 {
            AssemblerKind::Text(file) => file.packer(block),
            AssemblerKind::Avro(file) => file.packer(block),
            AssemblerKind::Parquet(file) => file.packer(block),
        }
    }

    /// Takes the next piece, and appends to `out` the bytes of the file that are now final.
    pub fn accept(&mut self, piece: Piece, out: &mut Spool) -> io::Result<()> {
        match (&mut self.0, piece.0) {
            (AssemblerKind::Text(file), PieceKind::Text(piece)) => file.accept(piece, out),
            (AssemblerKind::Avro(file), PieceKind::Avro(piece)) => file.accept(piece, out),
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
    /// Memory that is held until the file ends.
    pub file_memory: usize,
}
