//! Counts what happens to each stream, and sums it up in the log.

use std::time::Instant;

use tracing::{debug, info, warn};

use super::Engine;
use super::upload::Stored;
use crate::telemetry::counted;

/// A source that prints noise prints a lot of it.
const STRAYS_NAMED: u64 = 5;

#[derive(Default)]
pub struct Stats {
    streams: Vec<StreamStats>,
    pub records: u64,
    pub input_bytes: u64,
    strays: u64,
    unknown_types: u64,
    has_invalid_utf8: bool,
    has_unknown_checkpoint: bool,
}

#[derive(Default)]
struct StreamStats {
    records: u64,
    first_record: Option<Instant>,
    last_stored: Option<Instant>,
    /// The files whose last byte went to an upload. One that a failure cut off may have reached the bucket.
    sent: Files,
    stored: Files,
    stored_bytes: u64,
}

#[derive(Default)]
struct Files {
    count: u64,
    rows: u64,
}

impl Files {
    fn add(&mut self, rows: u64) {
        self.count += 1;
        self.rows += rows;
    }
}

impl Stats {
    pub fn new(streams: usize) -> Self {
        Self {
            streams: (0..streams).map(|_| StreamStats::default()).collect(),
            ..Self::default()
        }
    }

    pub fn note_records(&mut self, stream: usize, records: u64) {
        self.records += records;
        self.streams[stream].records += records;
        self.streams[stream]
            .first_record
            .get_or_insert_with(Instant::now);
    }

    pub fn note_stray(&mut self, line: u64) {
        self.strays += 1;
        if self.strays <= STRAYS_NAMED {
            warn!("Skipped line {line} of the input: it is a stray print, not a message.");
        }
    }

    pub fn note_unknown_type(&mut self) {
        self.unknown_types += 1;
    }

    pub fn note_invalid_utf8(&mut self, line: u64) {
        if !self.has_invalid_utf8 {
            self.has_invalid_utf8 = true;
            warn!(
                "The input is not valid UTF-8, first at line {line}. Each bad sequence is stored as U+FFFD."
            );
        }
    }

    pub fn note_unknown_checkpoint(&mut self, line: u64) {
        if !self.has_unknown_checkpoint {
            self.has_unknown_checkpoint = true;
            warn!(
                "The input has a STATE of a stream that is not in the catalog, first at line {line}. \
                 It is echoed once all earlier records are stored. Check that the source has the same catalog."
            );
        }
    }

    pub fn note_sent(&mut self, stream: usize, rows: u64) {
        self.streams[stream].sent.add(rows);
    }

    pub fn note_stored(&mut self, stored: &Stored, engine: &Engine) {
        let (stream, rows) = (&mut self.streams[stored.stream], stored.contents.rows);
        stream.stored.add(rows);
        stream.stored_bytes += stored.bytes;
        stream.last_stored = Some(Instant::now());
        debug!(
            "Stored {}: {}, {} bytes.",
            engine.bucket.url(&stored.key),
            counted(rows, "row"),
            stored.bytes
        );
    }

    pub fn summarise(&self, engine: &Engine) {
        if self.strays > STRAYS_NAMED {
            warn!("Skipped {} stray prints in all.", self.strays);
        }
        if self.unknown_types > 0 {
            info!(
                "Skipped {} of a type that this connector does not know.",
                counted(self.unknown_types, "message")
            );
        }
        for (stream, plan) in self.streams.iter().zip(&engine.plan.streams) {
            let StreamStats {
                records,
                sent,
                stored,
                stored_bytes,
                ..
            } = stream;
            let end = stream.last_stored.unwrap_or_else(Instant::now);
            let seconds = stream.first_record.map_or(0.0, |start| {
                end.saturating_duration_since(start).as_secs_f64()
            });
            let (read, folder) = (
                counted(*records, "record"),
                engine.bucket.url(&plan.layout.folder()),
            );
            let files = |files: &Files| {
                format!(
                    "{} in {}",
                    counted(files.rows, "row"),
                    counted(files.count, "file")
                )
            };
            if sent.count == stored.count {
                info!(
                    "Stream {}: read {read}; stored {} of {stored_bytes} bytes in {seconds:.1} s, under {folder}",
                    plan.name,
                    files(stored)
                );
            } else {
                warn!(
                    "Stream {}: read {read}; up to {} may be stored, since uploads were cut off. The store confirmed {} \
                     ({} and {stored_bytes} bytes) in {seconds:.1} s, under {folder}",
                    plan.name,
                    files(sent),
                    stored.count,
                    counted(stored.rows, "row"),
                );
            }
        }
    }
}
