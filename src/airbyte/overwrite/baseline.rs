//! The size of a stream's old data, for `min_overwrite_percent`.
//!
//! Each overwrite that failed or was refused leaves a partial copy of the stream. If those were
//! added up, every failure would raise the bar, until no healthy sync could pass it.

use foldhash::HashMap;

use crate::store::ObjectMetadata;

/// Tells one copy from another: a generation, and the run if that was an overwrite without one.
type CopyId = (i64, Option<String>);

/// The bytes of each copy, in each folder that is overwritten by itself.
#[derive(Default)]
pub struct Baseline(HashMap<String, HashMap<CopyId, u64>>);

impl Baseline {
    pub fn add(&mut self, folder: String, metadata: &ObjectMetadata, size: u64) {
        let run = metadata.run_id().filter(|_| metadata.is_overwrite);
        let copy = (metadata.generation.unwrap_or(0), run.map(str::to_owned));
        *self.0.entry(folder).or_default().entry(copy).or_default() += size;
    }

    pub fn retain_folders(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|folder, _| keep(folder));
    }

    /// The largest copy of each folder, together.
    pub fn bytes(&self) -> u64 {
        let largest = self.0.values().filter_map(|copies| copies.values().max());
        largest.sum()
    }
}
