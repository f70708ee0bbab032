//! A file's footer, written row group by row group. The field ids are those of `parquet.thrift`.

use std::io;

use parquet::basic::Encoding;

use super::bounds::{self, Bounds};
use super::leaf::{Leaf, LeafKind};
use super::pages::Chunk;
use super::schema::Schema;
use super::thrift::{self, Fields, Kind};
use crate::config::ParquetCodec;
use crate::spool::Spool;
use crate::value::wire::push_long;

const CREATED_BY: &str = concat!(
    env!("CARGO_PKG_NAME"),
    " version ",
    env!("CARGO_PKG_VERSION"),
    " (build release)"
);
pub const MAGIC: &[u8] = b"PAR1";

#[derive(Default)]
pub struct Footer {
    /// The encoded `RowGroup`s. In a wide file they can outgrow the memory limit, so they can
    /// spill.
    pub groups: Spool,
    group_count: usize,
    rows: u64,
}

/// The most that a file takes besides its pages and its row groups' share of the footer.
pub fn frame_bound(schema: &Schema, columns: usize) -> u64 {
    const NUMBERS: usize = 64;
    const COLUMN_ORDER: usize = 3;
    (NUMBERS + CREATED_BY.len() + schema.elements.len() + columns * COLUMN_ORDER) as u64
}

/// The most that one row group adds to the footer.
pub fn group_bound(schema: &Schema, leaves: &[Leaf]) -> u64 {
    const NUMBERS: usize = 80;
    let column = |(path, leaf): (&[u8], &Leaf)| {
        // Numbers have their bounds twice, once in the fields that old readers know.
        let bounds = leaf
            .kind
            .width()
            .map_or(2 * (bounds::MAX_LENGTH + 4), |width| {
                4 * (width.min(bounds::MAX_LENGTH) + 2)
            });
        NUMBERS + path.len() + bounds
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
        self.group_count += 1;
        self.rows += rows;
        let (mut bytes, mut offset) = (Vec::new(), start);
        Fields::after(0, &mut bytes).list(1, Kind::Struct, chunks.len());
        for ((chunk, leaf), path) in chunks.iter().zip(leaves).zip(schema.paths()) {
            let column = ColumnChunk {
                chunk,
                kind: leaf.kind,
                path,
                offset,
                codec,
            };
            thrift::push_struct(&mut bytes, |fields| {
                // `file_offset` is required, and no longer used.
                fields.i64(2, 0);
                fields.structure(3, |metadata| column.write(metadata));
            });
            offset += chunk.compressed_size;
            self.groups.extend_from_slice(&bytes);
            bytes.clear();
        }
        let mut group = Fields::after(1, &mut bytes);
        group.i64(2, chunks.iter().map(|chunk| chunk.uncompressed_size).sum());
        group.i64(3, rows);
        group.i64(5, start);
        group.i64(6, offset - start);
        bytes.push(0);
        self.groups.extend_from_slice(&bytes);
    }

    /// Appends the end of the file, from the metadata to the closing magic.
    pub fn write(self, schema: &Schema, columns: usize, out: &mut Spool) -> io::Result<()> {
        let mut start = Vec::new();
        let mut file = Fields::after(0, &mut start);
        file.i32(1, 1);
        file.list(2, Kind::Struct, schema.element_count);
        file.out.extend_from_slice(&schema.elements);
        file.i64(3, self.rows);
        file.list(4, Kind::Struct, self.group_count);

        let mut end = Vec::new();
        let mut file = Fields::after(4, &mut end);
        file.binary(6, CREATED_BY.as_bytes());
        // Readers trust a column's bounds only if it is declared to have its type's own order.
        file.list(7, Kind::Struct, columns);
        for _ in 0..columns {
            thrift::push_struct(&mut end, |order| order.structure(1, |_| {}));
        }
        end.push(0);
        let length =
            u32::try_from(start.len() + self.groups.len() + end.len()).map_err(io::Error::other)?;
        end.extend([&length.to_le_bytes(), MAGIC].concat());

        out.push(start.into());
        out.append(self.groups)?;
        out.push(end.into());
        Ok(())
    }
}

struct ColumnChunk<'a> {
    chunk: &'a Chunk,
    kind: LeafKind,
    path: &'a [u8],
    offset: u64,
    codec: ParquetCodec,
}

impl ColumnChunk<'_> {
    fn write(&self, metadata: &mut Fields) {
        let chunk = self.chunk;
        let dictionary_size = chunk
            .dictionary_page
            .as_ref()
            .map_or(0, |page| page.len() as u64);
        let encodings = [
            (Encoding::PLAIN, chunk.has_plain_page),
            (Encoding::PLAIN_DICTIONARY, dictionary_size > 0),
            (Encoding::RLE, true),
        ];
        let used = encodings.iter().filter(|(_, is_used)| *is_used);
        metadata.i32(1, self.kind.physical() as i32);
        metadata.list(2, Kind::I32, used.clone().count());
        for &(encoding, _) in used {
            push_long(encoding as i64, metadata.out);
        }
        metadata.header(3, Kind::List);
        metadata.out.extend_from_slice(self.path);
        metadata.i32(4, codec_id(self.codec));
        metadata.i64(5, chunk.entries);
        metadata.i64(6, chunk.uncompressed_size);
        metadata.i64(7, chunk.compressed_size);
        metadata.i64(9, self.offset + dictionary_size);
        if dictionary_size > 0 {
            metadata.i64(11, self.offset);
        }
        metadata.structure(12, |statistics| self.write_statistics(statistics));
    }

    fn write_statistics(&self, statistics: &mut Fields) {
        let whole = self.chunk.bounds.as_ref();
        let bounds = whole
            .and_then(|bounds| bounds.shortened(self.kind))
            .map(|bounds| bounds.with_signed_zeros(self.kind));
        // Old readers compare the old fields as signed bytes, which is right for numbers only.
        let is_number = !matches!(
            self.kind,
            LeafKind::Text | LeafKind::Binary | LeafKind::Fixed(_) | LeafKind::Decimal(_)
        );
        if let Some(bounds) = bounds.as_ref().filter(|_| is_number) {
            statistics.binary(1, &bounds.max);
            statistics.binary(2, &bounds.min);
        }
        statistics.i64(3, self.chunk.nulls);
        if let Some(bounds) = &bounds {
            statistics.binary(5, &bounds.max);
            statistics.binary(6, &bounds.min);
        }
        let is_exact = whole.is_some_and(Bounds::is_exact);
        statistics.boolean(7, is_exact);
        statistics.boolean(8, is_exact);
    }
}

fn codec_id(codec: ParquetCodec) -> i32 {
    match codec {
        ParquetCodec::Uncompressed => 0,
        ParquetCodec::Snappy => 1,
        ParquetCodec::Gzip => 2,
        ParquetCodec::Brotli => 4,
        ParquetCodec::Lz4 => 5,
        ParquetCodec::Zstd => 6,
    }
}
