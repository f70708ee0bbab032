//! A Parquet file's statistics are true of its values. Readers skip row groups by them.

use std::fmt::Debug;

use bytes::Bytes;
use parquet::basic::ConvertedType;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::{Statistics, ValueStatistics};

pub fn check(file: &Bytes) {
    let reader = SerializedFileReader::new(file.clone()).unwrap();
    assert_same_footer(file, reader.metadata());
    for group in (0..reader.num_row_groups()).map(|number| reader.get_row_group(number).unwrap()) {
        for (number, metadata) in group.metadata().columns().iter().enumerate() {
            let chunk = Chunk {
                metadata,
                rows: group.metadata().num_rows() as usize,
            };
            let is_decimal = metadata.column_descr().converted_type() == ConvertedType::DECIMAL;
            let in_order = |bytes: &[u8]| byte_order(bytes, is_decimal);

            match (
                group.get_column_reader(number).unwrap(),
                metadata.statistics().unwrap(),
            ) {
                (ColumnReader::BoolColumnReader(values), Statistics::Boolean(stated)) => {
                    chunk.check(values, stated, |&x| x)
                }
                (ColumnReader::Int32ColumnReader(values), Statistics::Int32(stated)) => {
                    chunk.check(values, stated, |&x| x)
                }
                (ColumnReader::Int64ColumnReader(values), Statistics::Int64(stated)) => {
                    chunk.check(values, stated, |&x| x)
                }
                (ColumnReader::FloatColumnReader(values), Statistics::Float(stated)) => {
                    chunk.check(values, stated, |&x| x)
                }
                (ColumnReader::DoubleColumnReader(values), Statistics::Double(stated)) => {
                    chunk.check(values, stated, |&x| x)
                }
                (ColumnReader::ByteArrayColumnReader(values), Statistics::ByteArray(stated)) => {
                    chunk.check(values, stated, |value| in_order(value.data()));
                }
                (
                    ColumnReader::FixedLenByteArrayColumnReader(values),
                    Statistics::FixedLenByteArray(stated),
                ) => {
                    chunk.check(values, stated, |value| in_order(value.data()));
                }
                (_, stated) => panic!("{stated:?} are of another type than their column"),
            }
        }
    }
}

/// A key by which bytes sort as Parquet sorts them. A decimal has a sign in its first bit.
pub fn byte_order(bytes: &[u8], is_decimal: bool) -> (Option<u8>, Vec<u8>) {
    let sign_bit = if is_decimal { 0x80 } else { 0 };
    (bytes.first().map(|first| first ^ sign_bit), bytes.to_vec())
}

/// The footer is written by our own code, and must be what the `parquet` crate would write.
fn assert_same_footer(file: &[u8], metadata: &ParquetMetaData) {
    // In reading, the crate numbers the row groups, and forgets that numbers had their bounds in
    // the old fields too.
    let column = |column: &ColumnChunkMetaData| {
        let statistics = match column.statistics().unwrap().clone() {
            Statistics::Boolean(stated) => {
                Statistics::Boolean(stated.with_backwards_compatible_min_max(true))
            }
            Statistics::Int32(stated) => {
                Statistics::Int32(stated.with_backwards_compatible_min_max(true))
            }
            Statistics::Int64(stated) => {
                Statistics::Int64(stated.with_backwards_compatible_min_max(true))
            }
            Statistics::Float(stated) => {
                Statistics::Float(stated.with_backwards_compatible_min_max(true))
            }
            Statistics::Double(stated) => {
                Statistics::Double(stated.with_backwards_compatible_min_max(true))
            }
            bytes => bytes,
        };
        column
            .clone()
            .into_builder()
            .set_statistics(statistics)
            .build()
            .unwrap()
    };
    let groups = metadata.row_groups().iter().map(|group| {
        RowGroupMetaData::builder(group.schema_descr_ptr())
            .set_column_metadata(group.columns().iter().map(column).collect())
            .set_num_rows(group.num_rows())
            .set_total_byte_size(group.total_byte_size())
            .set_file_offset(group.file_offset().unwrap())
            .build()
            .unwrap()
    });
    let (metadata, mut footer) = (
        ParquetMetaData::new(metadata.file_metadata().clone(), groups.collect()),
        Vec::new(),
    );
    ParquetMetaDataWriter::new(&mut footer, &metadata)
        .finish()
        .unwrap();
    let length = u32::from_le_bytes(*file[file.len() - 8..].first_chunk().unwrap()) as usize + 8;
    let ours = &file[file.len() - length..];
    let same = ours
        .iter()
        .zip(&footer)
        .take_while(|(ours, theirs)| ours == theirs)
        .count();
    let rest = |bytes: &[u8]| bytes[same..].iter().take(40).copied().collect::<Vec<_>>();
    assert_eq!(
        rest(ours),
        rest(&footer),
        "the footers differ from byte {same}, after {:?}",
        &ours[same.saturating_sub(20)..same]
    );
}

struct Chunk<'a> {
    metadata: &'a ColumnChunkMetaData,
    rows: usize,
}

impl Chunk<'_> {
    fn check<T: DataType, Key: PartialOrd + Debug>(
        &self,
        mut reader: ColumnReaderImpl<T>,
        stated: &ValueStatistics<T::T>,
        key: impl Fn(&T::T) -> Key,
    ) {
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let (rows, present, entries) = reader
            .read_records(
                self.rows + 1,
                Some(&mut definitions),
                Some(&mut repetitions),
                &mut values,
            )
            .unwrap();
        let column = self.metadata.column_path();
        assert_eq!(
            (rows, entries as i64),
            (self.rows, self.metadata.num_values()),
            "{column}"
        );
        assert_eq!(
            stated.null_count_opt(),
            Some((entries - present) as u64),
            "{column}"
        );
        let values: Vec<Key> = values.iter().map(&key).collect();
        let Some((min, max)) = stated.min_opt().map(&key).zip(stated.max_opt().map(&key)) else {
            // Only a value that is too long for the footer may have no bound.
            return assert!(
                values.is_empty() || !stated.min_is_exact() && self.has_bytes(),
                "{column} has no bounds"
            );
        };
        assert!(
            values.iter().all(|value| min <= *value && *value <= max),
            "{column} leaves {min:?} to {max:?}"
        );
        assert!(
            !stated.min_is_exact() || values.contains(&min),
            "{column} does not hold {min:?}"
        );
        assert!(
            !stated.max_is_exact() || values.contains(&max),
            "{column} does not hold {max:?}"
        );
    }

    fn has_bytes(&self) -> bool {
        use parquet::basic::Type::{BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY};
        matches!(
            self.metadata.column_type(),
            BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY
        )
    }
}
