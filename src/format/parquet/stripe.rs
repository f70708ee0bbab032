//! A stripe is some neighbouring rows of one file, which wait for their block as columns.
//!
//! Its bytes are the number of rows, and then each column's layout, levels and values. So it waits
//! and spills as rows do, and can be cut without its schema.

use std::ops::Range;

use bytes::Bytes;

use super::column::{Column, Values};
use super::leaf::Leaf;
use crate::spool::tight;
use crate::value::OnePass;
use crate::value::wire::{self, RowReader};

/// The stripe that a worker is filling. It keeps its buffers for the next one.
#[derive(Default)]
pub struct OpenStripe {
    pub(super) columns: Vec<Column>,
    layouts: Vec<Layout>,
    pub(super) rows: usize,
    /// The columns end in a part of a record that was given up. No row may follow it.
    pub(super) is_torn: bool,
    /// The reader's buffers.
    pub(super) seen: Vec<bool>,
    pub(super) one_pass: OnePass,
}

/// What it takes to find a row's values in a column.
#[derive(Clone, Copy)]
struct Layout {
    max_definition: u8,
    /// `None` if each value has its length in front.
    width: Option<usize>,
}

impl OpenStripe {
    /// Call it before a stripe's first row.
    pub(super) fn start(&mut self, leaves: &[Leaf]) {
        Column::fit(&mut self.columns, leaves);
        self.layouts.clear();
        self.layouts.extend(leaves.iter().map(|leaf| Layout {
            max_definition: leaf.max_definition,
            width: leaf.kind.width(),
        }));
    }

    /// Returns the bytes of its whole rows, and empties it.
    pub fn finish(&mut self) -> Bytes {
        if self.rows == 0 && !self.is_torn {
            return Bytes::new();
        }
        let columns = self.columns.iter().zip(&self.layouts);
        let parts = columns.map(|(column, &layout)| {
            let whole = Part {
                layout,
                definitions: &column.definitions,
                repetitions: &column.repetitions,
                values: &column.values,
            };
            if self.is_torn {
                whole.rows(0..self.rows)
            } else {
                whole
            }
        });
        let bytes = write(self.rows, &parts.collect::<Vec<_>>());
        let count = self.columns.len();
        for column in &mut self.columns {
            column.recycle(count);
        }
        (self.rows, self.is_torn) = (0, false);
        bytes
    }
}

/// Makes a stripe of some of another's rows. Returns `None` if that is no stripe, or lacks them.
pub fn cut(whole: &Bytes, rows: Range<usize>) -> Option<Bytes> {
    let (mut stripe, mut parts) = (RowReader(whole), Vec::new());
    let count = stripe.long()? as usize;
    if rows == (0..count) {
        return Some(whole.clone());
    }
    if rows.end > count {
        return None;
    }
    while !stripe.0.is_empty() {
        parts.push(Part::read(&mut stripe)?.rows(rows.clone()));
    }
    Some(write(rows.len(), &parts))
}

/// Appends a stripe to `columns`. Returns `None` if it has another number of them.
pub(super) fn append(stripe: &[u8], columns: &mut [Column]) -> Option<()> {
    let mut stripe = RowReader(stripe);
    let _rows = stripe.long()?;
    for column in columns {
        let part = Part::read(&mut stripe)?;
        column.definitions.extend_from_slice(part.definitions);
        column.repetitions.extend_from_slice(part.repetitions);
        column.values.extend_from_slice(part.values);
    }
    stripe.0.is_empty().then_some(())
}

fn write(rows: usize, parts: &[Part]) -> Bytes {
    /// For a column's layout and its three lengths.
    const HEADER_ROOM: usize = 32;
    let size =
        |part: &Part| HEADER_ROOM + part.buffers().iter().map(|own| own.len()).sum::<usize>();
    let mut bytes = Vec::with_capacity(HEADER_ROOM + parts.iter().map(size).sum::<usize>());
    wire::push_long(rows as i64, &mut bytes);
    for part in parts {
        let width = part.layout.width.map_or(-1, |width| width as i64);
        bytes.push(part.layout.max_definition);
        wire::push_long(width, &mut bytes);
        for buffer in part.buffers() {
            wire::push_bytes(buffer, &mut bytes);
        }
    }
    tight(bytes)
}

/// One column of a stripe.
struct Part<'a> {
    layout: Layout,
    definitions: &'a [u8],
    /// Empty outside a list.
    repetitions: &'a [u8],
    values: &'a [u8],
}

impl<'a> Part<'a> {
    fn read(stripe: &mut RowReader<'a>) -> Option<Self> {
        Some(Self {
            layout: Layout {
                max_definition: stripe.byte()?,
                width: stripe.long()?.try_into().ok(),
            },
            definitions: stripe.bytes()?,
            repetitions: stripe.bytes()?,
            values: stripe.bytes()?,
        })
    }

    fn buffers(&self) -> [&'a [u8]; 3] {
        [self.definitions, self.repetitions, self.values]
    }

    fn rows(&self, rows: Range<usize>) -> Self {
        let (_, onward) = self.split_at(rows.start);
        onward.split_at(rows.len()).0
    }

    fn split_at(&self, row: usize) -> (Self, Self) {
        let level = match self.repetitions {
            [] => row,
            levels => memchr::memchr_iter(0, levels)
                .nth(row)
                .unwrap_or(levels.len()),
        };
        let definitions = self.definitions.split_at(level);
        let repetitions = self.repetitions.split_at_checked(level).unwrap_or_default();
        let count = memchr::memchr_iter(self.layout.max_definition, definitions.0).count();
        let values = self.values.split_at(match self.layout.width {
            Some(width) => count * width,
            None => Values::sized(self.values)
                .take(count)
                .map(<[u8]>::len)
                .sum(),
        });
        let part = |definitions, repetitions, values| Self {
            layout: self.layout,
            definitions,
            repetitions,
            values,
        };
        (
            part(definitions.0, repetitions.0, values.0),
            part(definitions.1, repetitions.1, values.1),
        )
    }
}
