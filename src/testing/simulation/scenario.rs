//! What a seed draws for all of its syncs: the streams, the settings, the caller and the store.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use super::contents::{Format, Row};
use crate::config::{Config, Environment};
use crate::pipeline::Budget;

pub const PART_SIZE: usize = 8192;
const PLENTY: usize = 1 << 26;

/// A namespace and a name.
pub type Name = (Option<&'static str>, &'static str);

/// In most layouts, the keys of each family's streams overlap.
const FAMILIES: [[Name; 3]; 4] = [
    [(None, "u"), (None, "u2"), (None, "u20")],
    [(Some("p"), "u"), (Some("q"), "u"), (None, "p/u")],
    [(None, "日本"), (None, "Øł"), (None, "__")],
    [(None, "u"), (None, "u/part=1"), (Some("u"), "u")],
];
const PATHS: [&str; 9] = [
    "",
    "${STREAM_NAME}",
    "${STREAM_NAME}/",
    "${NAMESPACE}/${STREAM_NAME}/",
    "all/",
    "${STREAM_NAME}/${UUID}/",
    "${STREAM_NAME}/part=${FIELD:part}/",
    "part=${FIELD:part}/${STREAM_NAME}_",
    "${STREAM_NAME}/${TIME:'part'=D}/${EPOCH}_",
];
const FILE_NAMES: [&str; 6] = [
    "",
    "",
    "{date}",
    "{uuid}",
    "{timestamp}",
    "{sync_id}_{part_number}",
];

/// Who runs the connector.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// Real generations, and statuses.
    Platform,
    /// The platform, to a custom connector: no ids and no statuses.
    Custom,
    /// Constant ids, and statuses.
    PyAirbyte,
    /// No ids, no statuses, and often no STATE.
    Shell,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum States {
    PerStream,
    Global,
    Legacy,
    None,
}

/// The form of file transfer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transfers {
    None,
    WithRows,
    Legacy,
}

#[derive(Debug)]
pub struct Scenario {
    pub streams: Vec<Name>,
    pub caller: Caller,
    pub states: States,
    /// How many sockets the input comes on; 0 for stdin.
    pub sockets: usize,
    pub has_unknown_states: bool,
    pub transfers: Transfers,
    /// One stream is long, and leaves other files quiet. Uploads go one at a time, so that the
    /// backlog has a hard bound.
    pub has_quiet_files: bool,
    pub format: Format,
    pub path: &'static str,
    pub file_name: &'static str,
    pub has_metadata: bool,
    pub most_padding: usize,
    pub flush_size: Option<usize>,
    pub max_bytes: usize,
    pub schedule_ms: Option<i64>,
    pub overwrites_partitions: bool,
    pub assume_complete: bool,
    pub budget: Budget,
    pub store: Quirks,
}

#[derive(Debug)]
pub struct Quirks {
    pub takes_conditional_put: bool,
    pub takes_conditional_complete: bool,
    pub takes_bulk_delete: bool,
    pub page_size: usize,
    /// The share of requests that fail, and again of replies that are lost.
    pub fault_rate: f64,
}

pub fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

pub fn one_in(random: &mut Rng, count: usize) -> bool {
    random.usize(..count) == 0
}

impl Scenario {
    pub fn draw(random: &mut Rng) -> Self {
        let scenario = Self::draw_short(random);
        if one_in(random, 5) {
            return Self {
                sockets: random.usize(1..=4),
                caller: Caller::Platform,
                states: pick(random, &[States::PerStream, States::Global]),
                has_unknown_states: false,
                transfers: Transfers::None,
                ..scenario
            };
        }
        if !one_in(random, 10) {
            return scenario;
        }
        Self {
            has_quiet_files: true,
            states: pick(random, &[States::PerStream, States::Global]),
            transfers: Transfers::None,
            format: pick(random, &[Format::Lines, Format::Csv]),
            path: "${STREAM_NAME}/part=${FIELD:part}/",
            has_metadata: false,
            most_padding: 300,
            flush_size: None,
            max_bytes: 3000,
            schedule_ms: None,
            budget: Budget {
                frame_size: 2048,
                held: PLENTY,
                encoding: 1,
                uploading: 1,
                ..scenario.budget
            },
            ..scenario
        }
    }

    fn draw_short(random: &mut Rng) -> Self {
        use Format::*;
        let caller = pick(
            random,
            &[
                Caller::Platform,
                Caller::Platform,
                Caller::Custom,
                Caller::PyAirbyte,
                Caller::Shell,
            ],
        );
        let states = pick(
            random,
            &[
                States::PerStream,
                States::PerStream,
                States::Global,
                States::Legacy,
            ],
        );
        let format = pick(
            random,
            &[
                Lines,
                Lines,
                Lines,
                Csv,
                Csv,
                Csv,
                Array,
                GzippedLines,
                Avro,
                Parquet,
            ],
        );
        let takes_conditional_put = !one_in(random, 4);
        let is_bulky = one_in(random, 5);
        Self {
            streams: pick(random, &FAMILIES)[..random.usize(1..=3)].to_vec(),
            caller,
            states: if caller == Caller::Shell && random.bool() {
                States::None
            } else {
                states
            },
            sockets: 0,
            has_unknown_states: one_in(random, 4),
            transfers: if one_in(random, 5) {
                pick(random, &[Transfers::WithRows, Transfers::Legacy])
            } else {
                Transfers::None
            },
            has_quiet_files: false,
            format,
            path: pick(random, &PATHS),
            file_name: pick(random, &FILE_NAMES),
            has_metadata: one_in(random, 4),
            most_padding: if is_bulky {
                PART_SIZE
            } else {
                pick(random, &[20, 20, 300, 2000])
            },
            flush_size: pick(random, &[None, None, Some(1), Some(3), Some(7)])
                .filter(|_| !is_bulky),
            max_bytes: pick(
                random,
                &[PLENTY, if is_bulky { 3 * PART_SIZE } else { 3000 }],
            ),
            schedule_ms: pick(random, &[None, None, Some(60_000)]),
            overwrites_partitions: one_in(random, 4),
            assume_complete: one_in(random, 6),
            budget: Budget {
                workers: random.usize(1..=2),
                frame_size: pick(random, &[256, 2048, 16_384]),
                max_block: pick(random, &[200, 3000, PLENTY]),
                part_size: PART_SIZE,
                input: pick(random, &[1, PLENTY]),
                held: pick(random, &[2000, 12_000, 24_000, PLENTY, PLENTY]),
                encoding: pick(random, &[1, PLENTY]),
                uploading: pick(random, &[1, PLENTY]),
                spill: pick(random, &[0, 2 * PART_SIZE, PLENTY, PLENTY]) as u64,
                backlog_per_file: 500,
                tick: Duration::from_micros(pick(random, &[300, 2000])),
            },
            store: Quirks {
                takes_conditional_put,
                takes_conditional_complete: takes_conditional_put && !one_in(random, 4),
                takes_bulk_delete: !one_in(random, 3),
                page_size: pick(random, &[2, 7, 1000]),
                fault_rate: pick(random, &[0.0, 0.03, 0.15]),
            },
        }
    }

    pub fn environment(&self) -> Environment {
        Environment {
            on_platform: matches!(self.caller, Caller::Platform | Caller::Custom),
            legacy_file_transfer: self.transfers == Transfers::Legacy,
            temp_folder: std::env::temp_dir(),
            ..Environment::default()
        }
    }

    pub fn has_file(&self, row: Row) -> bool {
        self.transfers != Transfers::None && !row.number.is_multiple_of(3)
    }

    pub fn config(&self) -> Config {
        let settings = json!({
            "s3_bucket_name": "simulated",
            "s3_bucket_path": "d",
            "format": self.format.settings(),
            "s3_path_format": self.path,
            "file_name_pattern": self.file_name,
            "metadata_columns": self.has_metadata,
            "flush_size": self.flush_size,
            "rotate_schedule_interval_ms": self.schedule_ms,
            "overwrite_scope": if self.overwrites_partitions { "partition" } else { "stream" },
            "assume_complete": self.assume_complete,
            "max_retries": 25,
            "retry_backoff_ms": 0,
        });
        let mut config = Config::parse(&settings, &self.environment()).unwrap();
        // The setting counts in megabytes.
        config.stream_defaults.rotation.max_bytes = self.max_bytes as u64;
        config
    }

    pub fn has_large_files(&self) -> bool {
        self.most_padding >= PART_SIZE
    }

    pub fn only_timers_close_files(&self) -> bool {
        self.flush_size.is_none()
            && self.max_bytes == PLENTY
            && self.budget.held == PLENTY
            && self.transfers == Transfers::None
    }
}
