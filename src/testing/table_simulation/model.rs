//! What the table's rows should be, by the manual's rules alone.

use std::collections::{BTreeMap, BTreeSet};

use crate::pipeline::BookmarkSwap;

/// Rows sort by arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub serial: i64,
    pub key: Option<i64>,
    pub part: i64,
    pub cursor: Option<i64>,
}

pub type Rows = Vec<Row>;

/// Each row has whether it is a delete. Those that are masked are not here.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub rows: Vec<(Row, bool)>,
    pub bookmark: Option<BookmarkSwap>,
}

/// What a writer is in the middle of.
#[derive(Debug, Clone, Default)]
pub enum Task {
    /// It must not change a row.
    #[default]
    Other,
    Commit {
        id: u64,
        batches: Vec<Batch>,
        deduplicates: bool,
        /// The generation, if it is an overwrite's.
        generation: Option<i64>,
    },
    Publish {
        generation: i64,
        is_whole: bool,
        deduplicates: bool,
    },
}

#[derive(Default)]
pub struct Model {
    pub main: Rows,
    pub staged: BTreeMap<i64, Rows>,
    /// The generations whose staged rows have gone.
    pub lost: BTreeSet<i64>,
    pub published: Option<i64>,
    pub bookmarks: BTreeMap<String, String>,
}

/// The rows after `new` have arrived.
pub fn add(old: &[Row], new: &[(Row, bool)], deduplicates: bool) -> Rows {
    let mut all: Vec<(Row, bool)> = old
        .iter()
        .map(|row| (*row, false))
        .chain(new.iter().copied())
        .collect();
    if deduplicates {
        // Of rows with equal cursors, `max_by_key` gives the last.
        let winner = |key| {
            all.iter()
                .filter(|(row, _)| row.key == key)
                .max_by_key(|(row, _)| row.cursor)
                .copied()
        };
        let winners: BTreeMap<_, _> = new
            .iter()
            .map(|(row, _)| (row.key, winner(row.key)))
            .collect();
        all.retain(|(row, _)| {
            winners
                .get(&row.key)
                .is_none_or(|winner| *winner == Some((*row, false)))
        });
    }
    let mut rows: Rows = all.into_iter().map(|(row, _)| row).collect();
    rows.sort();
    rows
}

impl Model {
    /// The batches whose bookmarks are the expected ones.
    pub fn accepted<'a>(&self, batches: &'a [Batch]) -> Vec<&'a Batch> {
        let is_expected =
            |swap: &BookmarkSwap| self.bookmarks.get(&swap.name) == swap.expected.as_ref();
        batches
            .iter()
            .filter(|batch| batch.bookmark.as_ref().is_none_or(is_expected))
            .collect()
    }

    /// The generation whose branch takes a commit's rows, or `None` for `main`.
    pub fn target(&self, generation: Option<i64>) -> Option<i64> {
        generation.filter(|_| generation != self.published)
    }

    pub fn rows_of(&self, target: Option<i64>) -> &[Row] {
        target.map_or(&self.main, |generation| {
            self.staged.get(&generation).map_or(&[], |rows| rows)
        })
    }

    pub fn publish(
        &mut self,
        generation: i64,
        is_whole: bool,
        is_partitioned: bool,
        deduplicates: bool,
    ) {
        let new = self.staged.remove(&generation).unwrap_or_default();
        self.main.retain(|old| {
            !is_whole && new.iter().all(|row| is_partitioned && row.part != old.part)
        });
        let new: Vec<_> = new.into_iter().map(|row| (row, false)).collect();
        self.main = add(&self.main, &new, deduplicates);
        self.published = Some(generation);
    }
}
