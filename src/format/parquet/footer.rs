//! What a file remembers of its row groups, and the footer that it makes of that.

use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::bounds::{self, array};
use super::pages::Chunk;
use super::plan::{Leaf, LeafKind, ParquetPlan};
use crate::config::ParquetCodec;
use crate::record::wire::{self, Reader};

const CREATED_BY: &str = concat!(env!("CARGO_PKG_NAME"), " version ", env!("CARGO_PKG_VERSION"), " (build release)");

/// Hundreds of files may be open with many row groups each, so the facts are kept as varints,
/// at a tenth of the size of the crate's structs.
#[derive(Default)]
pub struct Footer {
    facts: Vec<u8>,
    groups: u64,
}

/// The most that one row group adds to the footer.
pub fn group_bound(schema: &SchemaDescriptor, leaves: &[Leaf]) -> u64 {
    const NUMBERS: usize = 80;
    let column = |(column, leaf): (&ColumnDescPtr, &Leaf)| {
        let path: usize = column.path().parts().iter().map(|part| part.len() + 3).sum();
        // Numbers have their bounds twice, once in the fields that old readers know.
        NUMBERS
            + path
            + leaf.kind.width().map_or(2 * (bounds::MAX_LENGTH + 4), |width| 4 * (width.min(bounds::MAX_LENGTH) + 2))
    };
    (NUMBERS + schema.columns().iter().zip(leaves).map(column).sum::<usize>()) as u64
}

impl Footer {
    pub fn groups(&self) -> u64 {
        self.groups
    }

    pub fn memory(&self) -> usize {
        self.facts.capacity()
    }

    pub fn add_group(&mut self, rows: u64, offset: u64, chunks: &[Chunk], plan: &ParquetPlan) {
        self.groups += 1;
        self.push([rows, offset]);
        for (chunk, leaf) in chunks.iter().zip(&plan.leaves) {
            let dictionary_size = chunk.dictionary_page.as_ref().map_or(0, |page| page.len() as u64);
            let bounds = chunk.bounds.as_ref().and_then(|bounds| bounds.shortened(leaf.kind));
            let is_exact = chunk.bounds.as_ref().is_some_and(bounds::Bounds::is_exact);
            self.push([chunk.entries, chunk.nulls, chunk.compressed_size, chunk.uncompressed_size, dictionary_size]);
            self.push([chunk.has_plain_page, is_exact, bounds.is_some()].map(u64::from));
            for value in bounds.iter().flat_map(|bounds| [&bounds.min, &bounds.max]) {
                wire::push_bytes(value, &mut self.facts);
            }
        }
    }

    fn push<const N: usize>(&mut self, numbers: [u64; N]) {
        for number in numbers {
            wire::push_long(number as i64, &mut self.facts);
        }
    }

    /// The end of the file, from the metadata to the closing magic.
    pub fn write(&self, plan: &ParquetPlan) -> Result<Vec<u8>> {
        let mut facts = Reader(&self.facts);
        let groups = (0..self.groups).map(|_| read_group(&mut facts, plan)).collect::<Result<Vec<_>>>()?;
        let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
        let file = FileMetaData::new(1, rows, Some(CREATED_BY.to_owned()), None, plan.schema.clone(), None);
        let mut bytes = Vec::new();
        ParquetMetaDataWriter::new(&mut bytes, &ParquetMetaData::new(file, groups)).finish()?;
        Ok(bytes)
    }
}

fn cut_short() -> ParquetError {
    ParquetError::General("the notes on a row group are cut short".to_owned())
}

fn read<const N: usize>(facts: &mut Reader) -> Result<[i64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = facts.long().ok_or_else(cut_short)?;
    }
    Ok(numbers)
}

fn read_group(facts: &mut Reader, plan: &ParquetPlan) -> Result<RowGroupMetaData> {
    let [rows, start] = read(facts)?;
    let (mut offset, mut columns) = (start, Vec::with_capacity(plan.leaves.len()));
    for (column, leaf) in plan.schema.columns().iter().zip(&plan.leaves) {
        let [entries, nulls, compressed, uncompressed, dictionary_size, has_plain_page, is_exact, has_bounds] =
            read(facts)?;
        let bounds = if has_bounds == 1 { Some(facts.bytes().zip(facts.bytes()).ok_or_else(cut_short)?) } else { None };
        let encodings = [
            (Encoding::RLE, true),
            (Encoding::PLAIN, has_plain_page == 1),
            (Encoding::PLAIN_DICTIONARY, dictionary_size > 0),
        ];
        let chunk = ColumnChunkMetaData::builder(column.clone())
            .set_compression(compression(plan.options.codec))
            .set_encodings(encodings.into_iter().filter_map(|(encoding, used)| used.then_some(encoding)).collect())
            .set_num_values(entries)
            .set_total_compressed_size(compressed)
            .set_total_uncompressed_size(uncompressed)
            .set_dictionary_page_offset((dictionary_size > 0).then_some(offset))
            .set_data_page_offset(offset + dictionary_size)
            .set_statistics(statistics(leaf.kind, bounds, is_exact == 1, nulls as u64));
        columns.push(chunk.build()?);
        offset += compressed;
    }
    RowGroupMetaData::builder(plan.schema.clone())
        .set_num_rows(rows)
        .set_file_offset(start)
        .set_total_byte_size(columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
        .set_column_metadata(columns)
        .build()
}

fn compression(codec: ParquetCodec) -> Compression {
    match codec {
        ParquetCodec::Uncompressed => Compression::UNCOMPRESSED,
        ParquetCodec::Snappy => Compression::SNAPPY,
        ParquetCodec::Gzip => Compression::GZIP(Default::default()),
        ParquetCodec::Brotli => Compression::BROTLI(Default::default()),
        ParquetCodec::Lz4 => Compression::LZ4,
        ParquetCodec::Zstd => Compression::ZSTD(Default::default()),
    }
}

fn statistics(kind: LeafKind, bounds: Option<(&[u8], &[u8])>, is_exact: bool, nulls: u64) -> Statistics {
    // Old readers compare the old fields as signed bytes, which is right for numbers only.
    let is_number = !matches!(kind, LeafKind::Text | LeafKind::Binary | LeafKind::Fixed(_) | LeafKind::Decimal(_));
    macro_rules! typed {
        ($variant:ident, $min:expr, $max:expr) => {{
            let (min, max) = bounds.unzip();
            let values = ValueStatistics::new(min.map($min), max.map($max), None, Some(nulls), false);
            Statistics::$variant(
                values
                    .with_min_is_exact(is_exact)
                    .with_max_is_exact(is_exact)
                    .with_backwards_compatible_min_max(is_number),
            )
        }};
        ($variant:ident, $read:expr) => {
            typed!($variant, $read, $read)
        };
    }
    // The format wants a least value of zero written as -0.0, which `-(0.0 - x)` does.
    match kind {
        LeafKind::Boolean => typed!(Boolean, |bytes| bytes == [1]),
        LeafKind::Int32 => typed!(Int32, |bytes| i32::from_le_bytes(array(bytes))),
        LeafKind::Int64 => typed!(Int64, |bytes| i64::from_le_bytes(array(bytes))),
        LeafKind::Float => {
            typed!(Float, |bytes| -(0.0 - f32::from_le_bytes(array(bytes))), |bytes| f32::from_le_bytes(array(bytes)))
        }
        LeafKind::Double => {
            typed!(Double, |bytes| -(0.0 - f64::from_le_bytes(array(bytes))), |bytes| f64::from_le_bytes(array(bytes)))
        }
        LeafKind::Text | LeafKind::Binary => typed!(ByteArray, ByteArray::from),
        LeafKind::Fixed(_) | LeafKind::Decimal(_) => {
            typed!(FixedLenByteArray, |bytes| FixedLenByteArray::from(bytes.to_vec()))
        }
    }
}
