//! Encodes and compresses a column's pages.

use std::io;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page as Header, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::bounds::{Bounds, count_nans};
use super::column::{Column, Page};
use super::dictionary::{ChunkHints, Dictionary};
use super::hybrid;
use super::leaf::{Leaf, LeafKind};
use super::page_index::{self, DataPage};
use super::size_bound::{MAX_EXPANSION, PAGE_OVERHEAD};
use super::turn::{SharedColumn, Turn};
use crate::config::{ParquetCodec, ParquetOptions};
use crate::format::codec::{self, Compressors};
use crate::json::text::cleared;

/// Readers allocate memory by a page's number of rows, so a run of nulls must not grow for ever.
const MAX_PENDING_NULLS: u32 = 1 << 16;
const GZIP_LEVEL: u32 = 3;
/// On pages, higher levels take longer and save little or nothing.
const ZSTD_LEVEL: i32 = 1;
/// The one entry of a dictionary that would be empty. A page's overhead has room for only this many
/// bytes, so wider values of a fixed size get no dictionary.
const FILLER: [u8; 32] = [0; 32];

/// The pages of one column: of a block, or of all the blocks of a row group so far.
#[derive(Default)]
pub struct Chunk {
    /// Only the row group's last block has one.
    pub dictionary_page: Option<Bytes>,
    pub pages: Vec<DataPage>,
    pub has_plain_page: bool,
    pub has_wasted_dictionary: bool,
    /// The number of values and nulls together.
    pub entries: u64,
    /// Both sizes include the page headers.
    pub compressed_size: u64,
    pub uncompressed_size: u64,
    /// The most that the pages add to the page index, and the memory of their bounds.
    index_size: u64,
    bounds_memory: usize,
    /// The size and the memory of the dictionary's values, which count before they have a page.
    dictionary_size: u64,
    dictionary_memory: usize,
    /// How much of `dictionary_size` these pages added.
    dictionary_growth: u64,
}

impl Chunk {
    pub fn append(&mut self, next: Chunk) {
        self.dictionary_page = next.dictionary_page;
        self.pages.extend(next.pages);
        self.has_plain_page |= next.has_plain_page;
        self.entries += next.entries;
        self.index_size += next.index_size;
        self.bounds_memory += next.bounds_memory;
        self.compressed_size += next.compressed_size;
        self.uncompressed_size += next.uncompressed_size;
        self.dictionary_size = next.dictionary_size;
        self.dictionary_memory = next.dictionary_memory;
        self.has_wasted_dictionary = next.has_wasted_dictionary;
    }

    fn note_dictionary(&mut self, dictionary: &Dictionary) {
        self.dictionary_size = dictionary.values.len() as u64;
        self.dictionary_memory = dictionary.memory();
        self.has_wasted_dictionary = dictionary.is_wasted();
    }

    /// What a block's pages add to their row group. The dictionary counts as it grows.
    pub fn size_before_compression(&self) -> u64 {
        let counted_twice = if self.dictionary_page.is_some() {
            self.dictionary_size
        } else {
            0
        };
        self.uncompressed_size + self.dictionary_growth - counted_twice
    }

    /// The most that the chunk takes in the file if the row group ends now.
    pub fn size_bound(&self) -> u64 {
        self.compressed_size + self.index_size + self.dictionary_size + self.margin()
    }

    /// What the dictionary page takes beyond its values, at worst.
    pub fn margin(&self) -> u64 {
        (self.dictionary_size as f64 * (MAX_EXPANSION - 1.0)) as u64 + PAGE_OVERHEAD
    }

    pub fn memory(&self) -> usize {
        const BOOKKEEPING: usize = size_of::<Chunk>() + size_of::<SharedColumn>() + 128;
        /// A page's own allocations, and the spare room in them.
        const PER_PAGE: usize = 64;
        self.compressed_size as usize
            + self.pages.len() * PER_PAGE
            + self.dictionary_memory
            + self.bounds_memory
            + self.pages.capacity() * size_of::<DataPage>()
            + BOOKKEEPING
    }
}

#[derive(Default)]
pub struct PageBuffers {
    page: Vec<u8>,
    indices: Vec<u32>,
}

pub struct PageEncoder<'a> {
    pub options: ParquetOptions,
    pub columns: usize,
    pub compressors: &'a mut Compressors,
    pub buffers: &'a mut PageBuffers,
}

impl PageEncoder<'_> {
    /// Encodes the block's next column. Call it once for each column, in order, with the same
    /// `turn`.
    pub fn encode(
        &mut self,
        column: &Column,
        leaf: &Leaf,
        turn: &mut Turn,
        ends_group: bool,
    ) -> io::Result<Chunk> {
        // Most blocks give a column one page, and a wide stream's spare room would add up.
        let mut chunk = Chunk {
            pages: Vec::with_capacity(1),
            ..Chunk::default()
        };
        let may_wait = !ends_group && column.is_absent(leaf);
        let mut pages = column.pages(leaf, self.options.page_size);
        let (mut indexed, mut finished) = (Vec::new(), None);
        let filler = FILLER
            .get(..leaf.kind.width().unwrap_or(4))
            .filter(|_| leaf.kind != LeafKind::Boolean);
        // Only the dictionary look-ups run in turn, so that blocks are compressed in parallel.
        turn.with_next_column(|state| {
            if may_wait && state.pending_nulls < MAX_PENDING_NULLS {
                state.pending_nulls += column.definitions.len() as u32;
                chunk.note_dictionary(&state.dictionary);
                pages.clear();
                return;
            }
            let leading_nulls = std::mem::take(&mut state.pending_nulls);
            match pages.first_mut() {
                Some(first) => first.leading_nulls = leading_nulls,
                None if leading_nulls > 0 => pages.push(Page {
                    leading_nulls,
                    ..Page::default()
                }),
                None => {}
            }
            if let Some(limit) = self.options.dictionary_size.filter(|_| filler.is_some()) {
                let chunk_size = self.options.row_group_size / self.columns as u64;
                let hints = ChunkHints {
                    limit,
                    chunk_size,
                    is_only_page: !state.has_page && ends_group && pages.len() == 1,
                };
                indexed =
                    self.index_pages(&pages, leaf.kind, &mut state.dictionary, hints, &mut chunk);
                if ends_group && state.dictionary.is_used {
                    finished = Some(std::mem::take(&mut state.dictionary));
                }
            }
            state.has_page |= !pages.is_empty();
        })?;
        for (number, page) in pages.iter().enumerate() {
            self.push_data_page(
                page,
                leaf,
                indexed.get(number).map(Vec::as_slice),
                &mut chunk,
            )?;
        }
        if let Some(Dictionary { values, count, .. }) = finished {
            // A column of nulls gets one unused value, since DuckDB refuses an empty LZ4 block.
            let values = filler.filter(|_| count == 0).unwrap_or(&values);
            let header = |buf| Header::DictionaryPage {
                buf,
                num_values: count.max(1),
                encoding: Encoding::PLAIN_DICTIONARY,
                is_sorted: false,
            };
            chunk.dictionary_page = Some(compress_page(
                self.options.codec,
                self.compressors,
                values,
                header,
                &mut chunk,
            )?);
        }
        Ok(chunk)
    }

    /// Returns the encoded indices of each page, up to the first that the dictionary refuses.
    fn index_pages(
        &mut self,
        pages: &[Page],
        kind: LeafKind,
        dictionary: &mut Dictionary,
        hints: ChunkHints,
        chunk: &mut Chunk,
    ) -> Vec<Vec<u8>> {
        let (known, indices) = (dictionary.values.len(), &mut self.buffers.indices);
        let mut indexed = Vec::new();
        for page in pages {
            let is_indexed = dictionary.index(page.values, kind, hints, indices);
            if !is_indexed {
                break;
            }
            let mut encoded = vec![dictionary.index_width()];
            hybrid::encode(indices, dictionary.index_width(), &mut encoded);
            indexed.push(encoded);
        }
        chunk.dictionary_growth = (dictionary.values.len() - known) as u64;
        chunk.note_dictionary(dictionary);
        indexed
    }

    fn push_data_page(
        &mut self,
        page: &Page,
        leaf: &Leaf,
        indices: Option<&[u8]>,
        chunk: &mut Chunk,
    ) -> io::Result<()> {
        let body = cleared(&mut self.buffers.page);
        push_levels(
            page.leading_nulls,
            page.repetitions,
            leaf.max_repetition,
            body,
        );
        push_levels(
            page.leading_nulls,
            page.definitions,
            leaf.max_definition,
            body,
        );
        match indices {
            Some(indices) => body.extend_from_slice(indices),
            None if leaf.kind == LeafKind::Boolean => hybrid::pack_bits(page.values, 1, body),
            None => body.extend_from_slice(page.values),
        }
        chunk.has_plain_page |= indices.is_none();
        let entries = page.leading_nulls + page.definitions.len() as u32;
        let values = memchr::memchr_iter(leaf.max_definition, page.definitions).count() as u32;
        chunk.entries += u64::from(entries);
        let header = |buf| Header::DataPage {
            buf,
            num_values: entries,
            encoding: if indices.is_some() {
                Encoding::PLAIN_DICTIONARY
            } else {
                Encoding::PLAIN
            },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let compressed = compress_page(self.options.codec, self.compressors, body, header, chunk)?;
        let bounds = Bounds::of(page.values, leaf.kind);
        chunk.index_size += page_index::entry_bound(leaf.kind);
        chunk.bounds_memory += bounds.as_ref().map_or(0, Bounds::memory);
        chunk.pages.push(DataPage {
            bytes: compressed,
            rows: page.rows(),
            nulls: entries - values,
            nans: count_nans(page.values, leaf.kind),
            has_values: values > 0,
            bounds,
        });
        Ok(())
    }
}

fn push_levels(leading_zeros: u32, levels: &[u8], max: u8, body: &mut Vec<u8>) {
    if max > 0 {
        let start = body.len() + 4;
        body.resize(start, 0);
        let width = hybrid::bit_width(max.into());
        if leading_zeros > 0 {
            hybrid::push_run(0, leading_zeros as usize, width, body);
        }
        hybrid::encode(levels, width, body);
        let length = (body.len() - start) as u32;
        body[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }
}

/// Compresses `body`, puts its header in front, and counts both in the chunk's sizes.
fn compress_page(
    codec: ParquetCodec,
    compressors: &mut Compressors,
    body: &[u8],
    header: impl FnOnce(Bytes) -> Header,
    chunk: &mut Chunk,
) -> io::Result<Bytes> {
    const HEADER_ROOM: usize = 32;
    let mut compressed = Vec::new();
    match codec {
        ParquetCodec::Uncompressed => compressed.extend_from_slice(body),
        ParquetCodec::Snappy => compressors.snappy(body, &mut compressed)?,
        ParquetCodec::Gzip => compressors.gzip(GZIP_LEVEL, body, &mut compressed)?,
        ParquetCodec::Brotli => codec::brotli(body, &mut compressed)?,
        ParquetCodec::Lz4 => compressors.hadoop_lz4(body, &mut compressed)?,
        ParquetCodec::Zstd => compressors.zstd(ZSTD_LEVEL, false, body, &mut compressed)?,
    }
    let mut sink = TrackedWrite::new(Vec::with_capacity(compressed.len() + HEADER_ROOM));
    let written = SerializedPageWriter::new(&mut sink)
        .write_page(CompressedPage::new(header(compressed.into()), body.len()))?;
    chunk.compressed_size += written.compressed_size as u64;
    chunk.uncompressed_size += written.uncompressed_size as u64;
    Ok(sink.into_inner()?.into())
}
