//! Settings, from JSON to validated types.

mod access;
mod environment;
mod file;
mod format;
mod section;
mod stream;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde_json::Value;
use wildmatch::WildMatch;

pub use access::{Access, Addressing, Endpoint, ObjectOptions};
pub use environment::Environment;
pub use file::JsonFile;
pub use format::{
    AvroCodec, CsvOptions, Format, JsonLayout, ParquetCodec, ParquetOptions, TextCodec,
};
pub use stream::{Extractor, Rotation, StreamSettings, TimestampUnit};

use crate::error::Result;
use section::{Findings, Section};

/// The settings form. A test keeps it in step with what this module reads.
pub const SPEC: &str = include_str!("../../spec/spec.json");
pub const MB: u64 = 1 << 20;
const DEFAULT_MEMORY_MB: u64 = 512;
const MIN_MEMORY_MB: u64 = 128;

#[derive(Debug)]
pub struct Config {
    pub access: Access,
    pub objects: ObjectOptions,
    pub bucket_path: String,
    pub format: Format,
    pub stream_defaults: StreamSettings,
    pub stream_overrides: Vec<StreamOverride>,
    pub overwrite_scope: OverwriteScope,
    pub assume_complete: bool,
    pub memory_limit: u64,
    pub part_size: u64,
    pub retries: Retries,
    /// Settings that are misspelt, or have no effect.
    pub warnings: Vec<String>,
    /// Why this config gives other keys than it does in Airbyte's connector.
    pub moved_keys: Vec<String>,
}

#[derive(Debug)]
pub struct StreamOverride {
    pub glob: WildMatch,
    pub settings: StreamSettings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OverwriteScope {
    Stream,
    Partition,
}

#[derive(Debug, Clone, Copy)]
pub struct Retries {
    /// `None` leaves it to how long the store has been failing.
    pub max: Option<u32>,
    pub backoff: Duration,
    /// How long a request may go without progress.
    pub timeout: Duration,
}

impl Config {
    pub fn parse(json: &Value, environment: &Environment) -> Result<Self> {
        Self::parse_noting(json, environment, &Findings::default())
    }

    fn parse_noting(json: &Value, environment: &Environment, findings: &Findings) -> Result<Self> {
        let root = Section::root(json, findings)?;
        let access = Access::parse(&root, environment)?;
        let bucket_path = root.verbatim("s3_bucket_path")?.unwrap_or_default();
        if !root.has("s3_bucket_path") {
            return Err(root.invalid(
                "s3_bucket_path",
                "is missing. Set it to a folder, or to / for the top of the bucket",
            ));
        }
        if bucket_path.contains("://") {
            root.warn(
                "s3_bucket_path",
                "looks like a URL, but is taken as a folder in the bucket. Give the folder alone",
            );
        }
        let format = Format::parse(&root.required_section("format")?)?;
        let stream_defaults = StreamSettings::parse(&root, &StreamSettings::default(), &format)?;
        let mut stream_overrides = Vec::new();
        for entry in root.sections("stream_overrides")? {
            let glob = WildMatch::new(&entry.required_text("stream")?);
            stream_overrides.push(StreamOverride {
                glob,
                settings: StreamSettings::parse(&entry, &stream_defaults, &format)?,
            });
            entry.finish();
        }
        let container_share = environment
            .container_memory
            .map_or(u64::MAX, |bytes| bytes / 2 / MB);
        let default_memory = container_share.clamp(MIN_MEMORY_MB, DEFAULT_MEMORY_MB);
        let millis = |key, least, default| {
            root.number(key, least..=86_400_000)
                .map(|set| Duration::from_millis(set.unwrap_or(default)))
        };
        let scopes = [
            ("stream", OverwriteScope::Stream),
            ("partition", OverwriteScope::Partition),
        ];
        let mut config = Self {
            objects: ObjectOptions::parse(&root, &access.endpoint)?,
            overwrite_scope: root
                .choice("overwrite_scope", &scopes)?
                .unwrap_or(OverwriteScope::Stream),
            assume_complete: root.flag("assume_complete")?.unwrap_or(false),
            memory_limit: root
                .number("memory_limit_mb", MIN_MEMORY_MB..=1 << 24)?
                .unwrap_or(default_memory)
                * MB,
            part_size: root.number("part_size_mb", 5..=5120)?.unwrap_or(16) * MB,
            retries: Retries {
                max: root.number("max_retries", 0..=1000)?,
                backoff: millis("retry_backoff_ms", 0, 200)?,
                timeout: millis("request_timeout_ms", 1, 60_000)?,
            },
            access,
            bucket_path,
            format,
            stream_defaults,
            stream_overrides,
            warnings: Vec::new(),
            moved_keys: Vec::new(),
        };
        // If some streams have a timestamp_field, only the catalog tells whether one that needs it has none.
        if config
            .all_settings()
            .all(|settings| settings.timestamp_field.is_none())
        {
            config
                .all_settings()
                .try_for_each(StreamSettings::require_time_source)?;
        }
        root.finish();
        config.warnings = findings.warnings.take();
        config.moved_keys = findings.moved_keys.take();
        Ok(config)
    }

    /// The first override whose glob matches `namespace.name` or `name`, with its place; else the defaults.
    pub fn settings_for(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> (Option<usize>, &StreamSettings) {
        let found = self
            .stream_overrides
            .iter()
            .enumerate()
            .find(|(_, entry)| entry.matches(namespace, name));
        found.map_or((None, &self.stream_defaults), |(index, entry)| {
            (Some(index), &entry.settings)
        })
    }

    /// The defaults, and then each override's.
    pub fn all_settings(&self) -> impl Iterator<Item = &StreamSettings> {
        [&self.stream_defaults]
            .into_iter()
            .chain(self.stream_overrides.iter().map(|entry| &entry.settings))
    }
}

impl StreamOverride {
    pub fn matches(&self, namespace: Option<&str>, name: &str) -> bool {
        self.glob.matches(name)
            || namespace.is_some_and(|namespace| self.glob.matches(&format!("{namespace}.{name}")))
    }
}
