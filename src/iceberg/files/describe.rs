//! A file of ours as a manifest lists it.

use std::collections::HashMap;

use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, Schema};

use crate::error::Result;
use crate::format::FileStatistics;
use crate::iceberg::error::Explained;
use crate::iceberg::manifests::Partition;

pub struct Description<'a> {
    pub url: &'a str,
    pub partition: &'a Partition,
    pub rows: u64,
    pub bytes: u64,
}

impl Description<'_> {
    pub(super) fn builder(&self, content: DataContentType) -> DataFileBuilder {
        let mut builder = DataFileBuilder::default();
        builder
            .content(content)
            .file_path(self.url.to_owned())
            .file_format(DataFileFormat::Parquet)
            .partition_spec_id(self.partition.spec_id)
            .partition(self.partition.values.clone())
            .record_count(self.rows)
            .file_size_in_bytes(self.bytes);
        builder
    }

    /// `schema` is the one that the file was written in.
    pub fn data_file(&self, statistics: &FileStatistics, schema: &Schema) -> Result<DataFile> {
        let [mut sizes, mut values, mut nulls, mut nans] = std::array::from_fn(|_| HashMap::new());
        let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
        for column in statistics.columns() {
            let Some(field) = schema.field_by_id(column.id) else {
                continue;
            };
            sizes.insert(column.id, column.size);
            values.insert(column.id, column.values);
            nulls.insert(column.id, column.nulls);
            if field.field_type.is_floating_type() {
                nans.insert(column.id, column.nans);
            }
            // Iceberg's binary form of a value is Parquet's PLAIN one. A column may do without
            // bounds.
            let read = |bytes| {
                Datum::try_from_bytes(bytes, field.field_type.as_primitive_type()?.clone()).ok()
            };
            if let Some((least, greatest)) = column
                .bounds
                .and_then(|(least, greatest)| read(least).zip(read(greatest)))
            {
                lower.insert(column.id, least);
                upper.insert(column.id, greatest);
            }
        }
        self.builder(DataContentType::Data)
            .column_sizes(sizes)
            .value_counts(values)
            .null_value_counts(nulls)
            .nan_value_counts(nans)
            .lower_bounds(lower)
            .upper_bounds(upper)
            .split_offsets(Some(statistics.group_offsets.clone()))
            .build()
            .explained("A data file cannot be described")
    }
}
