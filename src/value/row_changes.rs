//! What a row could not keep: its change entries, its rescued values, and the counts for the log.

use foldhash::HashSet;

use super::change::{Change, CoercionError, Path, find_non_finite};
use super::findings::{Finding, Findings};
use super::record::Record;
use super::rescue::{self, Rescue};
use crate::json::{Json, Kind};

/// The most change entries that a row gets besides the source's. There is a limit because an entry
/// is many times the size of a small value.
const MAX_OWN_CHANGES: usize = 100;

/// Each worker has one, and reuses it from row to row.
#[derive(Default)]
pub struct RowChanges {
    pub changes: Vec<Change>,
    pub findings: Findings,
    /// How many of `changes` came from the source.
    inherited: usize,
    is_rescuing: bool,
    rescue: Rescue,
}

/// A point to return to when a union's branch turns out not to fit.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    changes: usize,
    findings: usize,
    rescue: rescue::Mark,
}

impl RowChanges {
    #[inline]
    pub fn start_row(&mut self, record: &Record, is_rescuing: bool) {
        self.changes.clear();
        self.changes.extend_from_slice(&record.changes);
        self.inherited = self.changes.len();
        self.is_rescuing = is_rescuing;
        if is_rescuing {
            self.rescue.start_row(record.data);
        }
        if record.has_non_finite {
            find_non_finite(record.data, &Path::Root, &mut |path, value| {
                self.changed(Finding::NotFinite, path, value, |path| {
                    Change::nulled(path, CoercionError::Unreadable)
                });
            });
        }
    }

    #[cold]
    pub fn nulled(&mut self, path: &Path, value: Json, error: CoercionError) {
        self.changed(Finding::Unfit, path, value, |path| {
            Change::nulled(path, error)
        });
    }

    pub fn changed(
        &mut self,
        finding: Finding,
        path: &Path,
        original: Json,
        entry: impl FnOnce(&Path) -> Change,
    ) {
        self.findings.note(finding, path);
        if self.is_rescuing {
            self.rescue.add(path, original);
        }
        if self.changes.len() - self.inherited < MAX_OWN_CHANGES {
            self.changes.push(entry(path));
        }
    }

    /// Notes a field that the schema lacks.
    pub fn dropped(&mut self, parent: &Path, key: Json, value: Json) {
        let name = key.text().unwrap_or_default();
        let path = Path::Field(parent, &name);
        self.findings.note(Finding::Undeclared, &path);
        // A NaN was rescued when the row started.
        if self.is_rescuing && value.kind() != Kind::NonFinite {
            self.rescue.add(&path, value);
        }
    }

    /// The `_airbyte_rescued` of the row whose record holds `data`, as JSON text.
    pub fn rescued_object(&mut self, data: Json) -> Option<Vec<u8>> {
        self.rescue.object(data)
    }

    /// Removes repeated entries, and orders the rest as Airbyte's connector does in typed formats:
    /// the source's first, then unreadable values, then values out of range.
    pub fn order_changes(&mut self) {
        if self.changes.len() > 1 {
            self.changes[self.inherited..]
                .sort_by_key(|change| change.reason == CoercionError::OutOfRange.reason());
            let mut seen = HashSet::default();
            self.changes.retain(|change| seen.insert(change.clone()));
        }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark {
            changes: self.changes.len(),
            findings: self.findings.mark(),
            rescue: self.rescue.mark(),
        }
    }

    pub(super) fn rewind(&mut self, mark: Mark) {
        self.changes.truncate(mark.changes);
        self.findings.rewind(mark.findings);
        self.rescue.rewind(mark.rescue);
    }
}
