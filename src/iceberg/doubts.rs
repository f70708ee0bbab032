//! Finds out what became of the attempts at a commit that the catalog has not confirmed, and
//! deletes the files of those that have not landed.

use super::loaded::Loaded;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Landed,
    /// No attempt has landed.
    Dropped,
    /// An attempt may have landed and expired since, or may yet land.
    Unknown,
}

/// The unconfirmed attempts at one change.
pub struct Doubts {
    snapshot_id: i64,
    snapshots: Vec<OfferedSnapshot>,
    metadata_files: Vec<OfferedMetadata>,
}

struct OfferedSnapshot {
    sequence: i64,
    /// The URLs of the files that only this attempt needs.
    written: Vec<String>,
}

struct OfferedMetadata {
    url: String,
    /// The URL of the metadata file that it was to replace.
    base: String,
    is_refused: bool,
}

impl Doubts {
    pub fn new(snapshot_id: i64) -> Self {
        Self {
            snapshot_id,
            snapshots: Vec::new(),
            metadata_files: Vec::new(),
        }
    }

    pub fn has_snapshots(&self) -> bool {
        !self.snapshots.is_empty()
    }

    /// An attempt that has written nothing has no snapshot, and is left out.
    pub fn add_snapshot(&mut self, base: &Loaded, written: Vec<String>) {
        if !written.is_empty() {
            let sequence = base.metadata.next_sequence_number();
            self.snapshots.push(OfferedSnapshot { sequence, written });
        }
    }

    pub fn add_metadata_file(&mut self, base: &Loaded, url: Option<String>, is_refused: bool) {
        self.metadata_files.extend(url.map(|url| OfferedMetadata {
            url,
            base: base.url.clone(),
            is_refused,
        }));
    }

    /// What `table` shows of the attempts. `Dropped` means not so far: one that lands later makes
    /// the next attempt fail, since both rest on the same references. The last attempt counts too,
    /// if it offered a snapshot with the number `refused`.
    pub fn judge(&self, table: &Loaded, refused: Option<i64>) -> Fate {
        let snapshots = || table.metadata.snapshots();
        let has_landed = snapshots().any(|snapshot| {
            snapshot.snapshot_id() == self.snapshot_id
                || snapshot.parent_snapshot_id() == Some(self.snapshot_id)
        });
        // No two snapshots have one sequence number, so another's shows that ours did not get it.
        let is_settled = |sequence: i64| {
            sequence > table.metadata.last_sequence_number()
                || snapshots().any(|snapshot| snapshot.sequence_number() == sequence)
        };
        let offered = self.snapshots.iter().map(|offered| offered.sequence);
        if has_landed {
            Fate::Landed
        } else if offered.chain(refused).all(is_settled) {
            Fate::Dropped
        } else {
            Fate::Unknown
        }
    }

    /// Deletes the files that `table` proves to be of no use. It must have been read after the
    /// last attempt.
    pub async fn delete_unused(&mut self, table: &Loaded) {
        let lost = self
            .metadata_files
            .extract_if(.., |offered| offered.is_lost(table));
        let mut unused: Vec<String> = lost.map(|offered| offered.url).collect();
        if let Some(landed) = table.metadata.snapshot_by_id(self.snapshot_id) {
            let is_its_list = |url: &String| url == landed.manifest_list();
            for offered in &mut self.snapshots {
                if !offered.written.iter().any(is_its_list) {
                    unused.append(&mut offered.written);
                }
            }
        }
        table.storage.delete(unused).await;
    }
}

impl OfferedMetadata {
    /// The log drops its oldest entries first. So while it has the base, it has what followed that.
    fn is_lost(&self, table: &Loaded) -> bool {
        let log = table.metadata.metadata_log();
        let is_logged = |url: &str| log.iter().any(|entry| entry.metadata_file == url);
        if table.url == self.base {
            return self.is_refused;
        }
        is_logged(&self.base) && table.url != self.url && !is_logged(&self.url)
    }
}
