//! A Parquet file's page index is true of its pages. Readers skip pages by it.

use std::fmt::Debug;

use bytes::Bytes;
use parquet::basic::ConvertedType;
use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::{ColumnIndexIterators, ColumnIndexMetaData};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::serialized_reader::ReadOptionsBuilder;

use super::statistics::byte_order;

pub fn check(file: &Bytes) {
    // With this, the crate finds each page by the offset index alone.
    let options = ReadOptionsBuilder::new().with_page_index().build();
    let reader = SerializedFileReader::new_with_options(file.clone(), options).unwrap();
    for number in 0..reader.num_row_groups() {
        let group = reader.get_row_group(number).unwrap();
        let offsets = &reader.metadata().offset_index().unwrap()[number];
        let indexes = &reader.metadata().column_index().unwrap()[number];
        for (column, metadata) in group.metadata().columns().iter().enumerate() {
            let chunk = Chunk {
                metadata,
                rows: group.metadata().num_rows(),
                locations: offsets[column].page_locations(),
                index: &indexes[column],
                entries: entries_by_page(group.get_column_page_reader(column).unwrap()),
            };
            chunk.check_locations();
            let is_decimal = metadata.column_descr().converted_type() == ConvertedType::DECIMAL;
            match group.get_column_reader(column).unwrap() {
                ColumnReader::BoolColumnReader(values) => chunk.check(values, |&x| x),
                ColumnReader::Int32ColumnReader(values) => chunk.check(values, |&x| x),
                ColumnReader::Int64ColumnReader(values) => chunk.check(values, |&x| x),
                ColumnReader::FloatColumnReader(values) => chunk.check(values, |&x| x),
                ColumnReader::DoubleColumnReader(values) => chunk.check(values, |&x| x),
                ColumnReader::ByteArrayColumnReader(values) => {
                    chunk.check(values, |value| byte_order(value.data(), is_decimal))
                }
                ColumnReader::FixedLenByteArrayColumnReader(values) => {
                    chunk.check(values, |value| byte_order(value.data(), is_decimal))
                }
                ColumnReader::Int96ColumnReader(_) => panic!("INT96 is never written"),
            }
        }
    }
}

/// How many values and nulls each data page's own header says that it has.
fn entries_by_page(pages: Box<dyn PageReader>) -> Vec<usize> {
    let data_pages = pages.map(Result::unwrap).filter(|page| page.is_data_page());
    data_pages.map(|page| page.num_values() as usize).collect()
}

struct Chunk<'a> {
    metadata: &'a ColumnChunkMetaData,
    rows: i64,
    locations: &'a [PageLocation],
    index: &'a ColumnIndexMetaData,
    entries: Vec<usize>,
}

impl Chunk<'_> {
    /// The pages must fill the chunk from its first data page to its end.
    fn check_locations(&self) {
        let mut offset = self.metadata.data_page_offset();
        for location in self.locations {
            assert_eq!(location.offset, offset);
            offset += i64::from(location.compressed_page_size);
        }
        let (start, length) = self.metadata.byte_range();
        assert_eq!(offset as u64, start + length);
        assert_eq!(self.locations[0].first_row_index, 0);
        assert_eq!(self.locations.len(), self.entries.len());
    }

    fn check<T: DataType, Key: PartialOrd + Debug>(
        &self,
        mut reader: ColumnReaderImpl<T>,
        key: impl Fn(&T::T) -> Key,
    ) where
        T::T: ColumnIndexIterators<Item = T::T>,
    {
        let column = self.metadata.column_path();
        let has_index = !matches!(self.index, ColumnIndexMetaData::NONE);
        // Only a value that is too long for the index may keep a column out of it.
        assert!(has_index || !self.metadata.statistics().unwrap().min_is_exact());
        let bounds: Vec<_> = match has_index {
            true => T::T::min_values_iter(self.index)
                .zip(T::T::max_values_iter(self.index))
                .map(|(min, max)| min.zip(max))
                .collect(),
            false => Vec::new(),
        };
        for (page, location) in self.locations.iter().enumerate() {
            let next = self.locations.get(page + 1);
            let rows =
                next.map_or(self.rows, |next| next.first_row_index) - location.first_row_index;
            let (mut definitions, mut repetitions, mut values) = (vec![], vec![], vec![]);
            let (_, present, entries) = reader
                .read_records(
                    rows as usize,
                    Some(&mut definitions),
                    Some(&mut repetitions),
                    &mut values,
                )
                .unwrap();
            assert!(
                rows > 0 && entries == self.entries[page],
                "{column}, page {page}"
            );
            if !has_index {
                continue;
            }
            assert_eq!(
                self.index.null_count(page),
                Some((entries - present) as i64)
            );
            assert_eq!(self.index.is_null_page(page), present == 0);
            if let Some((min, max)) = &bounds[page] {
                let stated = key(min)..=key(max);
                let is_within = values.iter().all(|value| stated.contains(&key(value)));
                assert!(is_within, "{column}, page {page}, leaves {stated:?}");
            }
        }
    }
}
