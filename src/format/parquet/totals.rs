//! Adds up the statistics of a table's file, row group by row group.

use super::bounds::Bounds;
use super::leaf::Leaf;
use super::pages::Chunk;
use crate::format::statistics::{ColumnStatistics, FileStatistics};

/// A column that has statistics.
#[derive(Debug, Clone, Copy)]
pub struct Measured {
    /// Its place among the leaves.
    pub leaf: usize,
    pub id: i32,
}

/// The statistics of a file that is being written.
#[derive(Default)]
pub struct Totals {
    columns: Vec<ColumnTotals>,
    group_offsets: Vec<i64>,
}

#[derive(Default, Clone)]
struct ColumnTotals {
    size: u64,
    values: u64,
    nulls: u64,
    nans: u64,
    bounds: Option<Bounds>,
}

impl Totals {
    /// The row group starts at `offset` in the file.
    pub fn add_group(
        &mut self,
        offset: u64,
        chunks: &[Chunk],
        leaves: &[Leaf],
        measured: &[Measured],
    ) {
        self.group_offsets.push(offset as i64);
        self.columns.resize(measured.len(), ColumnTotals::default());
        for (totals, &Measured { leaf, .. }) in self.columns.iter_mut().zip(measured) {
            let (chunk, pages) = (&chunks[leaf], chunks[leaf].pages.iter());
            totals.size += chunk.compressed_size;
            totals.values += chunk.entries;
            totals.nulls += pages.clone().map(|page| u64::from(page.nulls)).sum::<u64>();
            totals.nans += pages.clone().map(|page| u64::from(page.nans)).sum::<u64>();
            let all = pages
                .filter_map(|page| page.bounds.as_ref())
                .chain(&totals.bounds);
            totals.bounds = Bounds::enclosing(all, leaves[leaf].kind);
        }
    }

    pub fn finish(self, leaves: &[Leaf], measured: &[Measured]) -> FileStatistics {
        let columns = || self.columns.iter().zip(measured);
        let bounds: Vec<_> = columns()
            .map(|(totals, column)| totals.bounds.as_ref()?.stored(leaves[column.leaf].kind))
            .collect();
        let columns = columns()
            .zip(&bounds)
            .map(|((totals, column), bounds)| ColumnStatistics {
                id: column.id,
                size: totals.size,
                values: totals.values,
                nulls: totals.nulls,
                nans: totals.nans,
                bounds: bounds
                    .as_ref()
                    .map(|bounds| (&bounds.min[..], &bounds.max[..])),
            });
        FileStatistics::new(columns, self.group_offsets)
    }

    pub fn memory(&self) -> usize {
        let bounds = self
            .columns
            .iter()
            .filter_map(|column| column.bounds.as_ref());
        size_of_val(&self.columns[..]) + bounds.map(Bounds::memory).sum::<usize>()
    }
}
