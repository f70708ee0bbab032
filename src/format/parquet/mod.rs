//! Parquet files whose pages are encoded in parallel.
//!
//! The `parquet` crate's column writers take a whole column chunk on one thread, and cost too much
//! to set up for thousands of small files. So each block of rows becomes pages on its own.

mod bounds;
mod column;
mod dictionary;
mod footer;
mod hybrid;
mod pages;
mod plan;
mod schema;
mod shred;
mod thrift;

use std::io;
use std::sync::Arc;

use bytes::Bytes;

pub use plan::ParquetPlan;

use super::{Block, Ends, PackScratch, Packer, Piece, PieceKind, Withheld};
use crate::spool::{SpillFile, Spool};
use column::Column;
use dictionary::SharedDictionary;
use footer::{Footer, MAGIC};
use pages::{Chunk, PageEncoder};

/// What a worker keeps, for all columns together, of buffers that its last block hardly used.
const KEPT_COLUMN_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Scratch {
    columns: Vec<Column>,
    pages: pages::Buffers,
}

pub struct ParquetPiece {
    plan: Arc<ParquetPlan>,
    block: Block,
    chunks: Vec<Chunk>,
}

#[derive(Default)]
pub struct ParquetFile {
    /// The row group that new blocks join.
    filling: Option<Filling>,
    /// The row group whose pieces are arriving.
    chunks: Vec<Chunk>,
    group_rows: u64,
    withheld: Withheld,
    footer: Footer,
    written: u64,
    /// Of the pieces so far, to tell from a weight how large a row group will be.
    packed_weight: u64,
    packed_size: u64,
}

struct Filling {
    dictionaries: Arc<[SharedDictionary]>,
    blocks: u32,
    weight: u64,
}

impl ParquetFile {
    pub fn packer(&mut self, plan: &Arc<ParquetPlan>, mut block: Block) -> Packer {
        let plan = plan.clone();
        let mut group = self.filling.take().unwrap_or_else(|| Filling {
            dictionaries: plan.leaves.iter().map(|_| SharedDictionary::default()).collect(),
            blocks: 0,
            weight: 0,
        });
        let (dictionaries, turn) = (group.dictionaries.clone(), group.blocks);
        group.blocks += 1;
        group.weight += block.weight;
        let size_per_weight =
            if self.packed_weight == 0 { 0.75 } else { self.packed_size as f64 / self.packed_weight as f64 };
        if (group.weight + block.weight / 2) as f64 * size_per_weight >= plan.options.row_group_size as f64 {
            block.ends = block.ends.max(Ends::Group);
        }
        self.filling = (block.ends == Ends::Nothing).then_some(group);
        Box::new(move |rows, scratch| {
            let chunks = pack(&plan, rows, block, &dictionaries, turn, scratch)?;
            Ok(Piece(PieceKind::Parquet(ParquetPiece { plan, block, chunks })))
        })
    }

    pub fn accept(&mut self, ParquetPiece { plan, block, chunks }: ParquetPiece, out: &mut Spool) -> io::Result<()> {
        self.group_rows += block.rows;
        self.packed_weight += block.weight;
        self.packed_size += chunks.iter().map(Chunk::size_before_compression).sum::<u64>();
        if self.chunks.is_empty() {
            self.chunks = chunks;
        } else {
            for ((chunk, more), leaf) in self.chunks.iter_mut().zip(chunks).zip(&plan.leaves) {
                chunk.append(more, leaf);
            }
        }
        if block.ends >= Ends::Group {
            self.write_group(&plan, out);
        }
        let open_footer = if self.chunks.is_empty() { 0 } else { plan.group_footer_bound };
        self.withheld = Withheld {
            bytes: self.chunks.iter().map(Chunk::size_bound).sum::<u64>()
                + self.footer.groups.len() as u64
                + open_footer,
            margin: self.chunks.iter().map(Chunk::margin).sum::<u64>() + open_footer,
            group_memory: self.chunks.iter().map(Chunk::memory).sum(),
            file_memory: 0,
        };
        if block.ends == Ends::File {
            std::mem::take(&mut self.footer).write(&plan, out)?;
            self.withheld = Withheld::default();
        }
        Ok(())
    }

    fn write_group(&mut self, plan: &ParquetPlan, out: &mut Spool) {
        let chunks = std::mem::take(&mut self.chunks);
        if self.written == 0 {
            out.extend_from_slice(MAGIC);
            self.written = MAGIC.len() as u64;
        }
        let rows = std::mem::take(&mut self.group_rows);
        if rows == 0 {
            return;
        }
        self.footer.add_group(rows, self.written, &chunks, plan);
        for page in chunks.into_iter().flat_map(|chunk| chunk.dictionary_page.into_iter().chain(chunk.pages)) {
            self.written += page.len() as u64;
            out.push(page);
        }
    }

    pub fn withheld(&self) -> Withheld {
        Withheld { file_memory: self.footer.groups.memory(), ..self.withheld }
    }

    pub fn spill(&mut self, spill: &Arc<SpillFile>) -> io::Result<()> {
        self.footer.groups.spill(spill)
    }
}

fn pack(
    plan: &ParquetPlan,
    rows: Bytes,
    block: Block,
    dictionaries: &[SharedDictionary],
    turn: u32,
    scratch: &mut PackScratch,
) -> io::Result<Vec<Chunk>> {
    let Scratch { columns, pages } = &mut scratch.parquet;
    columns.resize_with(plan.leaves.len(), Column::default);
    for (column, leaf) in columns.iter_mut().zip(&plan.leaves) {
        column.is_in_list = leaf.max_repetition > 0;
    }
    shred::shred(&plan.fields, &rows, block.rows, columns)
        .ok_or_else(|| io::Error::other("a block of rows does not fit its schema"))?;
    drop(rows);
    // A sparse stream fills other columns in each block, and their spare room would add up.
    let kept_bytes = (KEPT_COLUMN_BYTES / columns.len().max(1)).min(4096);
    let mut encoder = PageEncoder {
        options: plan.options,
        columns: columns.len(),
        compressors: &mut scratch.compressors,
        buffers: pages,
    };
    let encode = |((column, leaf), dictionary): ((&mut Column, _), _)| {
        let chunk = encoder.encode(column, leaf, dictionary, turn, block.ends >= Ends::Group);
        column.recycle(kept_bytes);
        chunk
    };
    columns.iter_mut().zip(&plan.leaves).zip(dictionaries).map(encode).collect()
}
