//! Counts each stream's records and files.

use std::time::Instant;

use foldhash::{HashMap, HashSet};
use tracing::debug;

use super::ids::StreamId;
use super::plans::Plans;
use super::summary::{Files, StreamSummary, Summary};
use super::uploads::{Contents, DataFile};
use crate::store::Bucket;
use crate::telemetry::counted;

#[derive(Default)]
pub struct Stats {
    streams: Vec<StreamStats>,
    total_records: u64,
}

#[derive(Clone, Copy, Default)]
struct StreamStats {
    records: u64,
    first_record: Option<Instant>,
    last_stored: Option<Instant>,
    stored: Files,
}

impl Stats {
    /// How many of the stream's records the pipeline has taken so far.
    pub fn records(&self, stream: StreamId) -> u64 {
        self.get(stream).records
    }

    pub fn total_records(&self) -> u64 {
        self.total_records
    }

    fn get(&self, stream: StreamId) -> StreamStats {
        self.streams.get(stream).copied().unwrap_or_default()
    }

    fn get_mut(&mut self, stream: StreamId) -> &mut StreamStats {
        if self.streams.len() <= stream {
            self.streams.resize(stream + 1, StreamStats::default());
        }
        &mut self.streams[stream]
    }

    pub(super) fn note_records(&mut self, stream: StreamId, records: u64) {
        self.total_records += records;
        let stream = self.get_mut(stream);
        stream.records += records;
        stream.first_record.get_or_insert_with(Instant::now);
    }

    pub(super) fn note_stored(
        &mut self,
        DataFile { uploaded, contents }: &DataFile,
        bucket: &Bucket,
    ) {
        let stream = self.get_mut(contents.plan.stream);
        stream.stored.add(contents);
        stream.last_stored = Some(Instant::now());
        debug!(
            "Stored {}: {}, {} bytes.",
            bucket.url(&uploaded.key),
            counted(contents.rows, "row"),
            contents.bytes
        );
    }

    pub(super) fn note_committed(&mut self, stream: StreamId, files: Files) {
        let stream = self.get_mut(stream);
        stream.stored.count += files.count;
        stream.stored.rows += files.rows;
        stream.stored.bytes += files.bytes;
        stream.last_stored = Some(Instant::now());
    }

    /// `unconfirmed` are the files that a failure cut off, which may be in the bucket too.
    pub(super) fn summarise<'a>(
        &self,
        plans: &Plans,
        unconfirmed: impl Iterator<Item = &'a Contents>,
    ) -> Summary {
        let mut at_most = HashMap::<StreamId, Files>::default();
        // A table's file counts only with its commit.
        for contents in unconfirmed.filter(|contents| contents.table.is_none()) {
            let stream = contents.plan.stream;
            at_most
                .entry(stream)
                .or_insert(self.get(stream).stored)
                .add(contents);
        }
        let (mut summary, mut summarised) = (Summary::default(), HashSet::default());
        for plan in plans.all() {
            let is_first_plan = summarised.insert(plan.stream);
            if !is_first_plan {
                continue;
            }
            let stream = self.get(plan.stream);
            let end = stream.last_stored.unwrap_or_else(Instant::now);
            summary.streams.push(StreamSummary {
                records: stream.records,
                stored: stream.stored,
                at_most: at_most.get(&plan.stream).copied(),
                duration: end.saturating_duration_since(stream.first_record.unwrap_or(end)),
                plan,
            });
        }
        summary
    }
}
