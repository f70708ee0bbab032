//! The end of a file: its page index, and then its metadata. Both are gathered row group by row
//! group. The field ids are those of `parquet.thrift`.

use std::io;
use std::sync::Arc;

use super::bounds;
use super::chunk_metadata::ChunkMetadata;
use super::leaf::Leaf;
use super::page_index;
use super::pages::Chunk;
use super::schema::Schema;
use super::thrift::{self, Fields, Kind};
use crate::config::ParquetCodec;
use crate::json::text::cleared;
use crate::spool::{SpillFile, Spool};
use crate::value::wire::{self, RowReader};

const CREATED_BY: &str = concat!(
    env!("CARGO_PKG_NAME"),
    " version ",
    env!("CARGO_PKG_VERSION"),
    " (build release)"
);
pub const MAGIC: &[u8] = b"PAR1";

/// The most that a chunk's metadata takes to say where its two indexes are.
const INDEX_LOCATIONS: usize = 30;

/// In a wide file the spools can outgrow the memory limit, so they can spill.
#[derive(Default)]
pub struct Footer {
    column_indexes: Spool,
    offset_indexes: Spool,
    /// The `RowGroup`s, which lack the locations of the indexes until the file ends. Each chunk has
    /// its metadata and the lengths of its two indexes, and after the last come the group's totals.
    drafts: Spool,
    draft_lengths: Vec<usize>,
    chunk_count: usize,
    rows: u64,
    /// Set once memory has been short.
    spill: Option<Arc<SpillFile>>,
}

/// Where the indexes of the next column chunk are in the file.
struct IndexOffsets {
    column_index: u64,
    offset_index: u64,
}

/// The most that a file takes besides its pages and its row groups' share of the footer.
pub fn frame_bound(schema: &Schema, columns: usize) -> u64 {
    const NUMBERS: usize = 64;
    const COLUMN_ORDER: usize = 3;
    (NUMBERS + CREATED_BY.len() + schema.elements.len() + columns * COLUMN_ORDER) as u64
}

/// The most that one row group adds to the footer, apart from its pages' entries in the index.
pub fn group_bound(schema: &Schema, leaves: &[Leaf]) -> u64 {
    const NUMBERS: usize = 80;
    let column = |(path, leaf): (&[u8], &Leaf)| {
        // Numbers have their bounds twice, once in the fields that old readers know.
        let copies = if leaf.kind.width().is_some() { 4 } else { 2 };
        let bounds = copies * (1 + bounds::stored_length_bound(leaf.kind));
        NUMBERS + path.len() + bounds + INDEX_LOCATIONS + page_index::FRAME_BOUND
    };
    (NUMBERS + schema.paths().zip(leaves).map(column).sum::<usize>()) as u64
}

impl Footer {
    /// The row group's pages start at `start` in the file.
    pub fn add_group(
        &mut self,
        rows: u64,
        start: u64,
        chunks: &[Chunk],
        schema: &Schema,
        leaves: &[Leaf],
        codec: ParquetCodec,
    ) {
        self.rows += rows;
        self.chunk_count += chunks.len();
        let (mut draft, mut bytes, mut offset) = (Vec::new(), Vec::new(), start);
        for ((chunk, leaf), path) in chunks.iter().zip(leaves).zip(schema.paths()) {
            let metadata = ChunkMetadata {
                chunk,
                kind: leaf.kind,
                path,
                offset,
                codec,
            };
            thrift::push_struct(cleared(&mut bytes), |fields| metadata.write(fields));
            wire::push_bytes(&bytes, &mut draft);

            let first_page = metadata.first_data_page();
            page_index::push_offset_index(&chunk.pages, first_page, cleared(&mut bytes));
            wire::push_long(bytes.len() as i64, &mut draft);
            self.offset_indexes.extend_from_slice(&bytes);

            page_index::push_column_index(&chunk.pages, leaf.kind, cleared(&mut bytes));
            wire::push_long(bytes.len() as i64, &mut draft);
            self.column_indexes.extend_from_slice(&bytes);
            offset += chunk.compressed_size;
        }
        let mut group = Fields::after(1, &mut draft);
        group.i64(2, chunks.iter().map(|chunk| chunk.uncompressed_size).sum());
        group.i64(3, rows);
        group.i64(5, start);
        group.i64(6, offset - start);
        draft.push(0);
        self.draft_lengths.push(draft.len());
        self.drafts.extend_from_slice(&draft);
    }

    /// The most that the row groups so far add to the end of the file.
    pub fn size_bound(&self) -> u64 {
        let spools = self.column_indexes.len() + self.offset_indexes.len() + self.drafts.len();
        (spools + self.chunk_count * INDEX_LOCATIONS) as u64
    }

    pub fn memory(&self) -> usize {
        self.column_indexes.memory() + self.offset_indexes.memory() + self.drafts.memory()
    }

    pub fn spill(&mut self, spill: &Arc<SpillFile>) -> io::Result<()> {
        self.spill = Some(spill.clone());
        self.column_indexes.spill(spill)?;
        self.offset_indexes.spill(spill)?;
        self.drafts.spill(spill)
    }

    /// Appends the end of the file, which starts at `offset`.
    pub fn write(
        mut self,
        schema: &Schema,
        columns: usize,
        offset: u64,
        out: &mut Spool,
    ) -> io::Result<()> {
        let mut next = IndexOffsets {
            column_index: offset,
            offset_index: offset + self.column_indexes.len() as u64,
        };
        out.append(self.column_indexes)?;
        out.append(self.offset_indexes)?;
        let before_metadata = out.len();

        let mut bytes = Vec::new();
        let mut file = Fields::after(0, &mut bytes);
        file.i32(1, 1);
        file.list(2, Kind::Struct, schema.element_count);
        file.out.extend_from_slice(&schema.elements);
        file.i64(3, self.rows);
        file.list(4, Kind::Struct, self.draft_lengths.len());
        out.extend_from_slice(&bytes);

        for length in self.draft_lengths {
            let draft = self.drafts.pop_front(length)?;
            push_group(&draft, columns, &mut next, cleared(&mut bytes))
                .ok_or_else(|| io::Error::other("a row group's metadata is damaged"))?;
            out.extend_from_slice(&bytes);
            if let Some(spill) = &self.spill {
                // If the spill is full, the bytes stay in memory.
                let _ = out.spill(spill);
            }
        }

        let mut file = Fields::after(4, cleared(&mut bytes));
        file.binary(6, CREATED_BY.as_bytes());
        // Readers trust a column's bounds only if it is declared to have its type's own order.
        file.list(7, Kind::Struct, columns);
        for _ in 0..columns {
            thrift::push_struct(&mut bytes, |order| order.structure(1, |_| {}));
        }
        bytes.push(0);
        let length = out.len() + bytes.len() - before_metadata;
        let length = u32::try_from(length).map_err(io::Error::other)?;
        bytes.extend([&length.to_le_bytes(), MAGIC].concat());
        out.extend_from_slice(&bytes);
        Ok(())
    }
}

/// Appends the `RowGroup` that a draft stands for.
fn push_group(
    draft: &[u8],
    columns: usize,
    next: &mut IndexOffsets,
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut draft = RowReader(draft);
    Fields::after(0, out).list(1, Kind::Struct, columns);
    for _ in 0..columns {
        let metadata = draft.bytes()?;
        let offset_index = draft.long()?;
        let column_index = draft.long()?;
        thrift::push_struct(out, |chunk| {
            // `file_offset` is required, and no longer used.
            chunk.i64(2, 0);
            chunk.header(3, Kind::Struct);
            chunk.out.extend_from_slice(metadata);
            chunk.i64(4, next.offset_index);
            chunk.i32(5, offset_index as i32);
            if column_index > 0 {
                chunk.i64(6, next.column_index);
                chunk.i32(7, column_index as i32);
            }
        });
        next.offset_index += offset_index as u64;
        next.column_index += column_index as u64;
    }
    out.extend_from_slice(draft.0);
    Some(())
}
