//! Counts, by stream and column, the values that the user should hear of.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::HashMap;

use super::change::{Path, cut_to};

/// The limit on a reported column name, in bytes.
const MAX_COLUMN_NAME: usize = 200;
/// How many columns are named for each stream and finding, in all and within one object. Without a
/// limit, records with ids as keys would add columns for ever.
const MAX_COLUMNS: usize = 1024;
const MAX_SIBLINGS: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Finding {
    /// The value does not fit its column's type, and was nulled.
    Unfit,
    /// The value is a `NaN` or an `Infinity`, and was nulled.
    NotFinite,
    /// The schema lacks the field.
    Undeclared,
    /// The value was left out of the file, and the object key cannot hold it unchanged.
    LostInKey,
    /// The value sent its record to the default partition.
    NoPartition,
    /// A number for `${TIME:...}` lands in an unlikely year.
    UnlikelyPartitionTime,
    /// A number in a timestamp column of `avro_schema` lands in an unlikely year.
    UnlikelyTimestamp,
    UnlikelyEmittedAt,
    /// An infinite time, or 24:00, was stored as the nearest one that readers can show.
    Clamped,
    /// A time lost the digits that its column has no room for.
    Rounded,
    /// The version of the schema that the record was stored under lacks the field.
    Projected,
    /// A message's own schema lacks the field, which was dropped before any format could keep it.
    NotInSchema,
    /// A message has no timestamp for `${TIME:...}`.
    NoTimestamp,
}

pub struct ColumnCount {
    pub stream: usize,
    pub finding: Finding,
    /// `None` stands for the columns that were too many to name.
    pub column: Option<String>,
    pub count: u64,
}

/// Each worker has one, and empties it after each batch of rows.
#[derive(Default)]
pub struct Findings {
    counts: Vec<ColumnCount>,
    /// The place in `counts` of each hash of a stream, a finding and a column.
    places: HashMap<u64, u32>,
    named: HashMap<(usize, Finding), usize>,
    /// How many columns have been named in each object, by the hash of the object's path.
    named_siblings: HashMap<u64, usize>,
    stream: usize,
    /// The places that the present row adds to. They are counted at its end, since a union may take
    /// some back.
    row: Vec<u32>,
}

impl Findings {
    #[inline]
    pub fn start_row(&mut self, stream: usize) {
        self.end_row();
        self.stream = stream;
    }

    #[inline]
    fn end_row(&mut self) {
        for place in self.row.drain(..) {
            self.counts[place as usize].count += 1;
        }
    }

    pub fn note(&mut self, finding: Finding, path: &Path) {
        let hash = self.hash(finding, path);
        let place = self
            .places
            .get(&hash)
            .copied()
            .unwrap_or_else(|| self.add_column(finding, path, hash));
        self.row.push(place);
    }

    fn add_column(&mut self, finding: Finding, path: &Path, hash: u64) -> u32 {
        let parent = match *path {
            Path::Field(parent, _) | Path::Index(parent, _) => self.hash(finding, parent),
            Path::Root => hash,
        };
        let named = self.named.entry((self.stream, finding)).or_default();
        let (hash, column) = if *named < MAX_COLUMNS
            && self
                .named_siblings
                .get(&parent)
                .is_none_or(|&count| count < MAX_SIBLINGS)
        {
            *named += 1;
            *self.named_siblings.entry(parent).or_default() += 1;
            (
                hash,
                Some(cut_to(MAX_COLUMN_NAME, format_args!("{path:#}"))),
            )
        } else {
            (self.hash(finding, &Path::Root), None)
        };
        *self.places.entry(hash).or_insert_with(|| {
            self.counts.push(ColumnCount {
                stream: self.stream,
                finding,
                column,
                count: 0,
            });
            self.counts.len() as u32 - 1
        })
    }

    fn hash(&self, finding: Finding, mut path: &Path) -> u64 {
        let mut hasher = self.places.hasher().build_hasher();
        (self.stream, finding).hash(&mut hasher);
        loop {
            let (parent, step) = match *path {
                Path::Root => return hasher.finish(),
                Path::Field(parent, name) => (
                    parent,
                    Some(&name.as_bytes()[..name.len().min(MAX_COLUMN_NAME)]),
                ),
                Path::Index(parent, _) => (parent, None),
            };
            step.hash(&mut hasher);
            path = parent;
        }
    }

    pub(super) fn mark(&self) -> usize {
        self.row.len()
    }

    pub(super) fn rewind(&mut self, mark: usize) {
        self.row.truncate(mark);
    }

    /// A bound on what the counts take.
    pub fn memory(&self) -> usize {
        self.counts.len() * (size_of::<ColumnCount>() + MAX_COLUMN_NAME + 64)
    }

    pub fn take(&mut self) -> Vec<ColumnCount> {
        self.end_row();
        let mut counts = std::mem::take(self).counts;
        counts.retain(|column| column.count > 0);
        counts
    }
}
