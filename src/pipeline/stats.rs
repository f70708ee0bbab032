//! Counts each stream's records and files, and sums them up in the log.

use std::time::Instant;

use foldhash::{HashMap, HashSet};
use tracing::{debug, info, warn};

use super::ids::StreamId;
use super::plans::Plans;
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

#[derive(Clone, Copy, Default)]
struct Files {
    count: u64,
    rows: u64,
    bytes: u64,
}

impl Files {
    fn add(&mut self, contents: &Contents) {
        self.count += 1;
        self.rows += contents.rows;
        self.bytes += contents.bytes;
    }

    fn describe(&self) -> String {
        format!(
            "{} in {} of {} bytes",
            counted(self.rows, "row"),
            counted(self.count, "file"),
            self.bytes
        )
    }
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

    pub(super) fn note_stored(&mut self, DataFile { key, contents }: &DataFile, bucket: &Bucket) {
        let stream = self.get_mut(contents.plan.stream);
        stream.stored.add(contents);
        stream.last_stored = Some(Instant::now());
        debug!(
            "Stored {}: {}, {} bytes.",
            bucket.url(key),
            counted(contents.rows, "row"),
            contents.bytes
        );
    }

    /// `unconfirmed` are the files that a failure cut off, which may be in the bucket too.
    pub(super) fn summarise<'a>(
        &self,
        plans: &Plans,
        unconfirmed: impl Iterator<Item = &'a Contents>,
        bucket: &Bucket,
    ) {
        let mut at_most = HashMap::<StreamId, Files>::default();
        for contents in unconfirmed {
            let stream = contents.plan.stream;
            at_most
                .entry(stream)
                .or_insert(self.get(stream).stored)
                .add(contents);
        }
        let mut summarised = HashSet::default();
        for plan in plans.all() {
            let is_first_plan = summarised.insert(plan.stream);
            if !is_first_plan {
                continue;
            }
            let stream = self.get(plan.stream);
            let end = stream.last_stored.unwrap_or_else(Instant::now);
            let duration = end.saturating_duration_since(stream.first_record.unwrap_or(end));
            let read = format!(
                "Stream {}: read {}",
                plan.name,
                counted(stream.records, "record")
            );
            let folder = bucket.url(&plan.layout.folder());
            let stored = format!(
                "{} in {:.1} s, under {folder}",
                stream.stored.describe(),
                duration.as_secs_f64()
            );
            match at_most.get(&plan.stream) {
                None => info!("{read}; stored {stored}"),
                Some(files) => warn!(
                    "{read}; up to {} in {} may be stored, since uploads were cut off. The store \
                     confirmed {stored}",
                    counted(files.rows, "row"),
                    counted(files.count, "file"),
                ),
            }
        }
    }
}
