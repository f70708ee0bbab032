//! What a row could not keep: change entries, rescued values and undeclared fields.

use std::hash::BuildHasher;

use foldhash::{HashSet, fast::RandomState};

use super::Record;
use super::change::{Change, Misfit, Path, find_non_finite};
use super::tape::{Json, Kind};
use super::text;

/// Records with ids as keys would otherwise grow the set of reported names without end.
const MAX_REPORTED_NAMES: usize = 20_000;

/// One per worker, reused from row to row.
#[derive(Default)]
pub struct Losses {
    pub changes: Vec<Change>,
    /// Paths of undeclared fields that this worker met for the first time. The caller drains it.
    pub undeclared: Vec<String>,
    /// How many of `changes` came from the source.
    inherited: usize,
    rescuing: bool,
    /// The members of `_airbyte_rescued`, each followed by a comma.
    rescued: Vec<u8>,
    reported: HashSet<u64>,
    hasher: RandomState,
}

/// A point to return to when a union's branch turns out not to fit.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize, usize);

impl Losses {
    pub fn start_row(&mut self, record: &Record, rescuing: bool) {
        self.changes.clear();
        self.rescued.clear();
        self.rescuing = rescuing;
        self.changes.extend_from_slice(&record.changes);
        self.inherited = self.changes.len();
        if record.has_non_finite {
            find_non_finite(record.data, &Path::Root, &mut |field, spelling| {
                self.rescue(&field, |out| text::push_quoted(spelling, out));
                self.changes.push(Change::nulled(field, Misfit::Unreadable));
            });
        }
    }

    #[cold]
    pub fn nulled(&mut self, path: &Path, value: Json, misfit: Misfit) {
        self.changed(Change::nulled(path.to_string(), misfit), value);
    }

    pub fn changed(&mut self, change: Change, original: Json) {
        self.rescue(&change.field, |out| text::push_compact(original, out));
        self.changes.push(change);
    }

    /// Notes a field that the schema lacks. `owner` tells the objects of all schemas apart.
    pub fn dropped(&mut self, owner: usize, parent: &Path, key: Json, value: Json) {
        let is_new = self.reported.len() < MAX_REPORTED_NAMES
            && self.reported.insert(self.hasher.hash_one((owner, key.raw_bytes())));
        if is_new || self.rescuing {
            let field = Path::Field(parent, &key.text().unwrap_or_default()).to_string();
            // A NaN was rescued when the row started.
            if value.kind() != Kind::NonFinite {
                self.rescue(&field, |out| text::push_compact(value, out));
            }
            if is_new {
                self.undeclared.push(field);
            }
        }
    }

    fn rescue(&mut self, field: &str, push_value: impl FnOnce(&mut Vec<u8>)) {
        if self.rescuing {
            text::push_quoted(field, &mut self.rescued);
            self.rescued.push(b':');
            push_value(&mut self.rescued);
            self.rescued.push(b',');
        }
    }

    /// The row's `_airbyte_rescued`, as JSON text.
    pub fn rescued_object(&self) -> Option<Vec<u8>> {
        let (_comma, members) = self.rescued.split_last()?;
        Some([b"{", members, b"}"].concat())
    }

    /// How many values of the row this connector changed.
    pub fn own_changes(&self) -> usize {
        self.changes.len().saturating_sub(self.inherited)
    }

    /// Upstream's order for typed formats: the source's, the unreadable, then the out of range.
    pub fn order_changes(&mut self) {
        if self.changes.len() > 1 {
            self.changes[self.inherited..].sort_by_key(|change| change.reason == Misfit::OutOfRange.reason());
            let mut seen = HashSet::default();
            self.changes.retain(|change| seen.insert(change.clone()));
        }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark(self.changes.len(), self.rescued.len())
    }

    pub(super) fn rewind(&mut self, Mark(changes, rescued): Mark) {
        self.changes.truncate(changes);
        self.rescued.truncate(rescued);
    }
}
