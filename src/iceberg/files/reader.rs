//! Reads some columns of a Parquet file in the bucket, in fixed memory.
//!
//! The `parquet` crate's own async reader holds a row group's columns in memory. Here they are
//! fetched into the spill, and decoded from there a page at a time.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::StructArray;
use bytes::Bytes;
use iceberg::spec::NestedFieldRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use crate::error::{Error, Result};
use crate::iceberg::context::Context;
use crate::iceberg::error::Explained;
use crate::iceberg::manifests::LiveFile;
use crate::iceberg::storage::Storage;
use crate::spool::{Frozen, Spool};

/// A file up to this size is read in one request.
const SMALL_FILE: u64 = 1 << 20;
/// Of a larger one, the first request is for this much of the end.
const TAIL: u64 = 128 << 10;
const REQUEST_SIZE: u64 = 2 << 20;
/// Columns that lie closer than this are fetched together.
const GAP: u64 = 256 << 10;
/// About how much is decoded at a time.
const BATCH_BYTES: i64 = 1 << 20;
const MAX_BATCH_ROWS: i64 = 8192;

pub struct ParquetFile<'a> {
    context: &'a Context,
    storage: &'a Storage,
    file: &'a LiveFile,
    metadata: ArrowReaderMetadata,
    /// The end of the file.
    tail: Bytes,
}

/// The parts of a file that have been fetched, each with its offset.
#[derive(Clone)]
struct Fetched(Arc<Vec<(u64, Frozen)>>);

/// Reads on from a place in one of those parts.
struct Cursor {
    fetched: Fetched,
    offset: u64,
}

impl<'a> ParquetFile<'a> {
    pub async fn open(
        context: &'a Context,
        storage: &'a Storage,
        file: &'a LiveFile,
    ) -> Result<Self> {
        let (url, size) = (&*file.url, file.bytes);
        if !file.is_parquet || size < FOOTER_SIZE as u64 {
            return Err(Error::config(format!(
                "The table's file {url} is not Parquet, so its rows cannot be read. Have another \
                 engine rewrite it as Parquet."
            )));
        }
        let unreadable = format!("The table's file {url} cannot be read");
        let mut tail = storage
            .read_range(url, if size <= SMALL_FILE { 0 } else { size - TAIL }..size)
            .await?;
        let footer =
            FooterTail::try_from(&tail[tail.len() - FOOTER_SIZE..]).explained(&unreadable)?;
        let length = (footer.metadata_length() + FOOTER_SIZE).min(size as usize);
        if length > tail.len() {
            tail = storage.read_range(url, size - length as u64..size).await?;
        }
        let footer = ParquetMetaDataReader::decode_metadata(
            &tail[tail.len() - length..tail.len() - FOOTER_SIZE],
        );
        // Arrow's own schema would bring dictionaries and views, and may lack the field ids.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = footer
            .and_then(|footer| ArrowReaderMetadata::try_new(Arc::new(footer), options))
            .explained(&unreadable)?;
        Ok(Self {
            context,
            storage,
            file,
            metadata,
            tail,
        })
    }

    pub fn leaf_count(&self) -> usize {
        self.metadata.parquet_schema().num_columns()
    }

    pub fn has_ids(&self) -> bool {
        self.metadata
            .parquet_schema()
            .columns()
            .iter()
            .all(|leaf| leaf.self_type().get_basic_info().has_id())
    }

    /// The place among the file's leaves of the column at the end of `chain`.
    pub fn leaf_of(&self, chain: &[NestedFieldRef]) -> Option<usize> {
        let id = chain.last()?.id;
        self.metadata
            .parquet_schema()
            .columns()
            .iter()
            .position(|leaf| match leaf.self_type().get_basic_info() {
                info if info.has_id() => info.id() == id,
                _ => leaf
                    .path()
                    .parts()
                    .iter()
                    .eq(chain.iter().map(|column| &column.name)),
            })
    }

    /// Shows `visit` the `leaves` of each row group that `is_wanted`, in batches, each with the
    /// position of its first row. A batch has its rows even if it has no column.
    pub async fn read(
        &self,
        leaves: &[usize],
        is_wanted: impl Fn(&RowGroupMetaData) -> bool,
        mut visit: impl FnMut(u32, &StructArray) -> Result<()>,
    ) -> Result<()> {
        let unreadable = format!("The table's file {} cannot be read", self.file.url);
        let mut end = 0u32;
        for (place, group) in self.metadata.metadata().row_groups().iter().enumerate() {
            let mut position = end;
            end = u32::try_from(i64::from(position) + group.num_rows()).explained(&unreadable)?;
            if !is_wanted(group) {
                continue;
            }
            let size: i64 = leaves
                .iter()
                .map(|&leaf| group.column(leaf).uncompressed_size())
                .sum();
            let batch_rows = (BATCH_BYTES.saturating_mul(group.num_rows()) / size.max(1))
                .clamp(1, MAX_BATCH_ROWS);
            let fetched = self.fetch(group, leaves).await?;
            let batches =
                ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, self.metadata.clone())
                    .with_row_groups(vec![place])
                    .with_projection(ProjectionMask::leaves(
                        self.metadata.parquet_schema(),
                        leaves.iter().copied(),
                    ))
                    .with_batch_size(batch_rows as usize)
                    .build();
            for batch in batches.explained(&unreadable)? {
                let batch = batch.explained(&unreadable)?;
                let rows = batch.num_rows() as u32;
                visit(position, &batch.into()).map_err(|error| error.at(&unreadable))?;
                position += rows;
            }
        }
        Ok(())
    }

    async fn fetch(&self, group: &RowGroupMetaData, leaves: &[usize]) -> Result<Fetched> {
        let range_of = |&leaf: &usize| {
            let column = group.column(leaf);
            let start = column
                .dictionary_page_offset()
                .unwrap_or(column.data_page_offset())
                .unsigned_abs();
            start
                ..start
                    .saturating_add(column.compressed_size().unsigned_abs())
                    .min(self.file.bytes)
        };
        let mut ranges: Vec<Range<u64>> = leaves.iter().map(range_of).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let is_near = next.start <= last.end + GAP;
            if is_near {
                last.end = last.end.max(next.end);
            }
            is_near
        });
        let (mut parts, mut in_memory, tail_start) =
            (Vec::new(), 0, self.file.bytes - self.tail.len() as u64);
        for range in ranges {
            let mut bytes = Spool::default();
            for start in range.clone().step_by(REQUEST_SIZE as usize) {
                let end = range.end.min(start + REQUEST_SIZE);
                bytes.push(match start.checked_sub(tail_start) {
                    Some(skipped) => self
                        .tail
                        .slice(skipped as usize..(end - tail_start) as usize),
                    None => self.storage.read_range(&self.file.url, start..end).await?,
                });
                in_memory += end - start;
                if in_memory > SMALL_FILE {
                    bytes
                        .spill(&self.context.spill)
                        .map_err(|error| self.context.spill_error(error))?;
                }
            }
            parts.push((range.start, bytes.freeze()));
        }
        Ok(Fetched(Arc::new(parts)))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0
            .last()
            .map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl ChunkReader for Fetched {
    type T = io::BufReader<Cursor>;

    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        Ok(io::BufReader::new(Cursor {
            fetched: self.clone(),
            offset,
        }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes, ParquetError> {
        let mut bytes = vec![0; length];
        Cursor {
            fetched: self.clone(),
            offset,
        }
        .read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some((start, bytes)) = self
            .fetched
            .0
            .iter()
            .rfind(|(start, _)| *start <= self.offset)
        else {
            return Ok(0);
        };
        let count = bytes.read_at((self.offset - start) as usize, buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}
