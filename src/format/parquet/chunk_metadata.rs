//! What the footer says of one column chunk. The field ids are those of `parquet.thrift`.

use parquet::basic::Encoding;

use super::bounds::Bounds;
use super::leaf::LeafKind;
use super::pages::Chunk;
use super::thrift::{Fields, Kind};
use crate::config::ParquetCodec;
use crate::value::wire::push_long;

pub struct ChunkMetadata<'a> {
    pub chunk: &'a Chunk,
    pub kind: LeafKind,
    /// The encoded `path_in_schema`.
    pub path: &'a [u8],
    /// Where the chunk starts in the file.
    pub offset: u64,
    pub codec: ParquetCodec,
}

impl ChunkMetadata<'_> {
    pub fn first_data_page(&self) -> u64 {
        let dictionary = self.chunk.dictionary_page.as_ref();
        self.offset + dictionary.map_or(0, |page| page.len() as u64)
    }

    pub fn write(&self, metadata: &mut Fields) {
        let chunk = self.chunk;
        let has_dictionary = chunk.dictionary_page.is_some();
        let encodings = [
            (Encoding::PLAIN, chunk.has_plain_page),
            (Encoding::PLAIN_DICTIONARY, has_dictionary),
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
        metadata.i64(9, self.first_data_page());
        if has_dictionary {
            metadata.i64(11, self.offset);
        }
        metadata.structure(12, |statistics| self.write_statistics(statistics));
    }

    fn write_statistics(&self, statistics: &mut Fields) {
        let pages = &self.chunk.pages;
        let of_pages = pages.iter().filter_map(|page| page.bounds.as_ref());
        let whole = Bounds::enclosing(of_pages, self.kind);
        let bounds = whole.as_ref().and_then(|whole| whole.stored(self.kind));
        // Old readers compare the old fields as signed bytes, which is right for numbers only.
        let is_number = !matches!(
            self.kind,
            LeafKind::Text | LeafKind::Binary | LeafKind::Fixed(_) | LeafKind::Decimal(_)
        );
        if let Some(bounds) = bounds.as_ref().filter(|_| is_number) {
            statistics.binary(1, &bounds.max);
            statistics.binary(2, &bounds.min);
        }
        statistics.i64(3, pages.iter().map(|page| u64::from(page.nulls)).sum());
        if let Some(bounds) = &bounds {
            statistics.binary(5, &bounds.max);
            statistics.binary(6, &bounds.min);
        }
        let is_exact = whole.as_ref().is_some_and(Bounds::is_exact);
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
