//! Counts what happens to each stream, and puts it in warnings and summaries.

use indexmap::IndexSet;

use super::Engine;
use super::seam::Level;
use super::upload::Stored;
use crate::layout::DEFAULT_PARTITION;

/// A source that prints noise prints a lot of it.
const STRAYS_NAMED: u64 = 5;
const FIELDS_NAMED: usize = 100;

#[derive(Default)]
pub struct Tally {
    pub streams: Vec<StreamTally>,
    pub records: u64,
    pub input_bytes: u64,
    strays: u64,
    has_invalid_utf8: bool,
}

#[derive(Default)]
pub struct StreamTally {
    pub records: u64,
    pub changed_values: u64,
    pub default_partitions: u64,
    undeclared: IndexSet<String>,
    /// How many of `undeclared` have been reported.
    reported: usize,
    stored_rows: u64,
    stored_bytes: u64,
    stored_files: u64,
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Tally {
    pub fn new(streams: usize) -> Self {
        Self { streams: (0..streams).map(|_| StreamTally::default()).collect(), ..Self::default() }
    }

    pub fn note_stray(&mut self, line: u64, engine: &Engine) {
        self.strays += 1;
        if self.strays <= STRAYS_NAMED {
            engine.warn(&format!("Skipped line {line} of the input: it is a stray print, not a message."));
        }
    }

    pub fn note_invalid_utf8(&mut self, line: u64, engine: &Engine) {
        if !std::mem::replace(&mut self.has_invalid_utf8, true) {
            let message =
                format!("The input is not valid UTF-8, first at line {line}. Each bad sequence is stored as U+FFFD.");
            engine.warn(&message);
        }
    }

    pub fn note_undeclared(&mut self, stream: usize, field: &str) {
        let undeclared = &mut self.streams[stream].undeclared;
        if undeclared.len() < FIELDS_NAMED {
            let is_index = |step: &&str| {
                step.strip_prefix('[')
                    .and_then(|rest| rest.strip_suffix(']'))
                    .is_some_and(|digits| digits.parse::<u64>().is_ok())
            };
            let steps: Vec<&str> = field.split('.').map(|step| if is_index(&step) { "[]" } else { step }).collect();
            undeclared.insert(steps.join(".").chars().take(200).collect());
        }
    }

    pub fn note_stored(&mut self, stored: &Stored) {
        let stream = &mut self.streams[stored.stream];
        stream.stored_rows += stored.rows;
        stream.stored_bytes += stored.bytes;
        stream.stored_files += 1;
    }

    /// Reports progress, and the undeclared fields met since the last call.
    pub fn report(&mut self, engine: &Engine) {
        engine.reporter.progress(self.records, self.input_bytes);
        for (stream, plan) in self
            .streams
            .iter_mut()
            .zip(&engine.plan.streams)
            .filter(|(stream, _)| stream.reported < stream.undeclared.len())
        {
            let fields: Vec<&str> = stream.undeclared.iter().skip(stream.reported).map(String::as_str).collect();
            let more = if stream.undeclared.len() == FIELDS_NAMED { " (any further ones are not named)" } else { "" };
            let fate = if plan.is_rescuing {
                "They are kept in _airbyte_rescued. Refresh the source's schema to give them columns."
            } else {
                "They are not written. Refresh the source's schema, or set rescue_column to keep them."
            };
            let message = format!(
                "Stream {} has fields that its schema does not declare: {}{more}. {fate}",
                plan.name,
                fields.join(", ")
            );
            engine.warn(&message);
            stream.reported = stream.undeclared.len();
        }
    }

    pub fn summarise(&mut self, engine: &Engine) {
        self.report(engine);
        if self.strays > STRAYS_NAMED {
            engine.warn(&format!("Skipped {} stray prints in all.", self.strays));
        }
        for (stream, plan) in self.streams.iter().zip(&engine.plan.streams) {
            let name = &plan.name;
            if stream.changed_values > 0 {
                let record = if plan.has_metadata {
                    "_airbyte_meta.changes names each one"
                } else {
                    "set metadata_columns to see which"
                };
                engine.warn(&format!(
                    "Stream {name}: {} had to be nulled or cut; {record}.",
                    counted(stream.changed_values, "value")
                ));
            }
            if stream.default_partitions > 0 {
                engine.warn(&format!(
                    "Stream {name}: {} had a missing or unreadable partition value, and went to {DEFAULT_PARTITION}.",
                    counted(stream.default_partitions, "record")
                ));
            }
            let summary = format!(
                "Stream {name}: read {}; stored {} in {} of {} bytes.",
                counted(stream.records, "record"),
                counted(stream.stored_rows, "row"),
                counted(stream.stored_files, "file"),
                stream.stored_bytes
            );
            engine.reporter.log(Level::Info, &summary);
        }
    }
}
