//! What a run has stored, and the log lines that say so.

use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::plan::Plan;
use super::uploads::Contents;
use crate::store::Bucket;
use crate::telemetry::counted;

#[derive(Default)]
pub struct Summary {
    pub(super) streams: Vec<StreamSummary>,
}

pub(super) struct StreamSummary {
    pub plan: Arc<Plan>,
    pub records: u64,
    pub stored: Files,
    /// With the files that a failure cut off, if there are any.
    pub at_most: Option<Files>,
    pub duration: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct Files {
    pub count: u64,
    pub rows: u64,
    pub bytes: u64,
}

impl Files {
    pub fn add(&mut self, contents: &Contents) {
        self.count += 1;
        self.rows += contents.rows;
        self.bytes += contents.bytes;
    }

    pub fn describe(&self) -> String {
        format!(
            "{} in {}",
            counted(self.rows, "row"),
            counted(self.count, "file")
        )
    }
}

impl Summary {
    /// One line for each stream.
    pub fn log(&self, bucket: &Bucket) {
        let verb = if bucket.is_dry_run() {
            "would store"
        } else {
            "stored"
        };
        for stream in &self.streams {
            let read = format!(
                "Stream {}: read {}",
                stream.plan.name,
                counted(stream.records, "record")
            );
            let stored = format!(
                "{} of {} bytes in {:.1} s, under {}",
                stream.stored.describe(),
                stream.stored.bytes,
                stream.duration.as_secs_f64(),
                stream.plan.folder_url(bucket)
            );
            match stream.at_most.filter(|_| !bucket.is_dry_run()) {
                None => info!("{read}; {verb} {stored}"),
                Some(files) => warn!(
                    "{read}; up to {} may be stored, since uploads were cut off. The store \
                     confirmed {stored}",
                    files.describe()
                ),
            }
        }
    }

    pub fn total(&self) -> Files {
        let add = |total: Files, stream: &StreamSummary| Files {
            count: total.count + stream.stored.count,
            rows: total.rows + stream.stored.rows,
            bytes: total.bytes + stream.stored.bytes,
        };
        self.streams.iter().fold(Files::default(), add)
    }

    /// The URL of the deepest folder that holds every stored file; `None` if there is no file.
    pub fn folder_url(&self, bucket: &Bucket) -> Option<String> {
        let shared = |first: String, second: String| {
            let pairs = first.split_inclusive('/').zip(second.split_inclusive('/'));
            pairs
                .map_while(|(one, other)| (one == other).then_some(one))
                .collect()
        };
        let written = self.streams.iter().filter(|stream| stream.stored.count > 0);
        written
            .map(|stream| stream.plan.folder_url(bucket))
            .reduce(shared)
    }
}
