//! One column of a block, and where its pages begin.

use super::leaf::{Leaf, LeafKind};
use crate::compare::leading_zeros;

#[derive(Default)]
pub struct Column {
    /// The values in PLAIN encoding, except that a boolean takes a byte.
    pub values: Vec<u8>,
    /// A definition level for each value or null.
    pub definitions: Vec<u8>,
    /// A repetition level for each value or null, if the column is inside a list.
    pub repetitions: Vec<u8>,
    pub is_in_list: bool,
}

/// Whole rows of a column.
#[derive(Clone, Copy, Default)]
pub struct Page<'a> {
    /// Rows from earlier blocks that come first, and in which the top-level field is null.
    pub leading_nulls: u32,
    pub values: &'a [u8],
    pub definitions: &'a [u8],
    pub repetitions: &'a [u8],
}

impl Page<'_> {
    pub fn rows(&self) -> u32 {
        let own = match self.repetitions {
            [] => self.definitions.len(),
            levels => memchr::memchr_iter(0, levels).count(),
        };
        self.leading_nulls + own as u32
    }
}

impl Column {
    /// Makes a worker's empty columns those of `leaves`.
    pub fn fit(columns: &mut Vec<Column>, leaves: &[Leaf]) {
        columns.resize_with(leaves.len(), Column::default);
        for (column, leaf) in columns.iter_mut().zip(leaves) {
            column.is_in_list = leaf.max_repetition > 0;
        }
    }

    /// Cuts the column into pages of at most `size` bytes of values, unless one row has more.
    pub fn pages(&self, leaf: &Leaf, size: usize) -> Vec<Page<'_>> {
        let page = |(first_level, first_byte), (end_level, end_byte)| Page {
            leading_nulls: 0,
            values: &self.values[first_byte..end_byte],
            definitions: &self.definitions[first_level..end_level],
            repetitions: self
                .repetitions
                .get(first_level..end_level)
                .unwrap_or_default(),
        };
        let (mut pages, mut start) = (Vec::new(), (0, 0));
        if self.values.len() > size {
            let mut values = Values::new(&self.values, leaf.kind);
            let (mut row, mut end) = (start, 0);
            for (level, &definition) in self.definitions.iter().enumerate() {
                if self
                    .repetitions
                    .get(level)
                    .is_none_or(|&repetition| repetition == 0)
                {
                    row = (level, end);
                }
                if definition == leaf.max_definition {
                    end += values.next().map_or(0, <[u8]>::len);
                }
                if end - start.1 > size && row != start {
                    pages.push(page(start, row));
                    start = row;
                }
            }
        }
        if start.0 < self.definitions.len() {
            pages.push(page(start, (self.definitions.len(), self.values.len())));
        }
        pages
    }

    /// Whether the column's top-level field is null in every row.
    pub fn is_absent(&self, leaf: &Leaf) -> bool {
        leaf.max_definition > 0 && leading_zeros(&self.definitions) == self.definitions.len()
    }

    /// Empties the buffers, and gives back room that they came nowhere near using. A sparse stream
    /// fills other columns each time, and the spare room of all `columns` would add up.
    pub fn recycle(&mut self, columns: usize) {
        const KEPT_BY_ALL: usize = 1 << 20;
        let kept_bytes = (KEPT_BY_ALL / columns.max(1)).min(4096);
        for buffer in [
            &mut self.values,
            &mut self.definitions,
            &mut self.repetitions,
        ] {
            if buffer.capacity() > (4 * buffer.len()).clamp(kept_bytes, 4 << 20) {
                *buffer = Vec::new();
            }
            buffer.clear();
        }
    }
}

/// The values in a PLAIN buffer, each with its length in front if it has one.
pub struct Values<'a> {
    rest: &'a [u8],
    width: Option<usize>,
}

impl<'a> Values<'a> {
    #[inline]
    pub fn new(plain: &'a [u8], kind: LeafKind) -> Self {
        Self {
            rest: plain,
            width: kind.width(),
        }
    }

    pub fn sized(plain: &'a [u8]) -> Self {
        Self::new(plain, LeafKind::Binary)
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let length = match self.width {
            Some(width) => width.max(1),
            None => 4 + u32::from_le_bytes(*self.rest.first_chunk()?) as usize,
        };
        self.rest.split_off(..length)
    }
}

pub const PREFIX_LENGTH: usize = 15;

/// The first bytes of the text that `onward` starts with, as a number that sorts as they do. Its
/// lowest byte is zero. It takes no branch on the length, which varies at random.
#[inline(always)]
pub fn text_prefix(length: usize, onward: &[u8]) -> u128 {
    const MASKS: [u128; PREFIX_LENGTH + 1] = {
        let (mut masks, mut length) = ([0; _], 0);
        while length <= PREFIX_LENGTH {
            masks[length] = !(u128::MAX >> (8 * length));
            length += 1;
        }
        masks
    };
    let bytes = match onward.first_chunk() {
        Some(&bytes) => bytes,
        None => std::array::from_fn(|place| onward.get(place).copied().unwrap_or(0)),
    };
    u128::from_be_bytes(bytes) & MASKS[length.min(PREFIX_LENGTH)]
}
