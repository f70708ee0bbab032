//! The whole config, and the settings at its top level.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::access::Access;
use super::catalog::TableOptions;
use super::environment::Environment;
use super::format::Format;
use super::objects::ObjectOptions;
use super::section::{Findings, Section};
use super::stream::StreamSettings;
use super::table::TableSettings;
use super::units::MB;
use super::validate::validate;
use crate::error::Result;

/// The default memory limit is half of the container's, within these bounds.
const MIN_DEFAULT_MEMORY_MB: u64 = 128;
const MAX_DEFAULT_MEMORY_MB: u64 = 512;
const TABLE_MEMORY_PERCENT: u64 = 20;

/// A config that has passed every check that needs no catalog and no request.
#[derive(Debug)]
pub struct Config {
    pub access: Access,
    pub objects: ObjectOptions,
    pub bucket_path: String,
    pub format: Format,
    /// Set if the format is Iceberg.
    pub table: Option<TableOptions>,
    pub stream_defaults: StreamSettings,
    pub stream_overrides: Vec<StreamOverride>,
    pub overwrite_scope: OverwriteScope,
    pub assume_complete: bool,
    pub write_manifest: bool,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OverwriteScope {
    Stream,
    Partition,
}

#[derive(Debug, Clone, Copy)]
pub struct Retries {
    /// With `None`, retries end once the store has been failing for too long.
    pub max: Option<u32>,
    /// Once the store has answered, an outage is waited out however long it lasts.
    pub is_endless: bool,
    pub backoff: Duration,
    /// How long a request may go without progress.
    pub timeout: Duration,
}

impl Config {
    /// How deep a file is read. It is enough for an `avro_schema` that is given as an object.
    pub const MAX_DEPTH: usize = 256;

    pub fn parse(json: &Value, environment: &Environment) -> Result<Self> {
        Self::parse_with_findings(json, environment, &Findings::default())
    }

    pub(super) fn parse_with_findings(
        json: &Value,
        environment: &Environment,
        findings: &Findings,
    ) -> Result<Self> {
        let settings = validate(json)?;
        let root = Section::root(&settings, findings);
        let access = Access::parse(&root, environment)?;
        let bucket_path = parse_bucket_path(&root)?;
        let format_section = root.required_section("format")?;
        let table = TableOptions::parse(&root, &format_section)?;
        let format = Format::parse(&format_section)?;
        let unset = StreamSettings {
            table: table.as_ref().map(|_| TableSettings::default()),
            ..StreamSettings::default()
        };
        let stream_defaults = StreamSettings::parse(&root, &unset, &format)?;
        let stream_overrides = root
            .sections("stream_overrides")
            .map(|entry| StreamOverride::parse(&entry, &stream_defaults, &format))
            .collect::<Result<_>>()?;
        let memory_limit_mb = root
            .get("memory_limit_mb")?
            .unwrap_or(default_memory_mb(environment));
        let mut config = Self {
            objects: ObjectOptions::parse(&root, &access.endpoint)?,
            overwrite_scope: root
                .get("overwrite_scope")?
                .unwrap_or(OverwriteScope::Stream),
            assume_complete: root.get("assume_complete")?.unwrap_or(false),
            write_manifest: root.get("write_manifest")?.unwrap_or(false),
            memory_limit: memory_limit_mb * MB,
            part_size: root.get::<u64>("part_size_mb")?.unwrap_or(16) * MB,
            retries: Retries::parse(&root)?,
            access,
            bucket_path,
            format,
            table,
            stream_defaults,
            stream_overrides,
            warnings: Vec::new(),
            moved_keys: Vec::new(),
        };
        if config.table.is_some() {
            TableOptions::check_objects(&root, &config.objects)?;
            if std::mem::take(&mut config.write_manifest) {
                let reason = "has no effect, since an Iceberg table lists its own files";
                root.warn("write_manifest", reason);
            }
        }
        // If some streams have a timestamp_field, only the catalog tells whether one that needs it
        // has none.
        if config
            .all_settings()
            .all(|settings| settings.timestamp_field.is_none())
        {
            config
                .all_settings()
                .try_for_each(StreamSettings::require_time_source)?;
        }
        root.warn_of_unknown_keys();
        config.warnings = findings.warnings.take();
        config.moved_keys = findings.moved_keys.take();
        Ok(config)
    }

    /// What a run writes, if its files have `extension`.
    pub fn describe_output(&self, extension: &str) -> String {
        self.table.as_ref().map_or_else(
            || format!("{extension} files"),
            |_| "Iceberg tables".to_owned(),
        )
    }

    /// What the commits of tables may take of the memory limit, in bytes.
    pub fn table_memory(&self) -> usize {
        self.table.as_ref().map_or(0, |_| {
            (self.memory_limit / 100 * TABLE_MEMORY_PERCENT) as usize
        })
    }

    /// Returns the index and settings of the first override that matches `namespace.name` or
    /// `name`. A stream that none matches gets the defaults.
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

    pub fn all_settings_mut(&mut self) -> impl Iterator<Item = &mut StreamSettings> {
        let overrides = self
            .stream_overrides
            .iter_mut()
            .map(|entry| &mut entry.settings);
        [&mut self.stream_defaults].into_iter().chain(overrides)
    }

    /// The defaults, and then each override's.
    pub fn all_settings(&self) -> impl Iterator<Item = &StreamSettings> {
        [&self.stream_defaults]
            .into_iter()
            .chain(self.stream_overrides.iter().map(|entry| &entry.settings))
    }
}

impl StreamOverride {
    fn parse(entry: &Section, defaults: &StreamSettings, format: &Format) -> Result<Self> {
        let glob = WildMatch::new(&entry.required_text("stream")?);
        let settings = StreamSettings::parse(entry, defaults, format)?;
        entry.warn_of_unknown_keys();
        Ok(Self { glob, settings })
    }

    pub fn matches(&self, namespace: Option<&str>, name: &str) -> bool {
        self.glob.matches(name)
            || namespace.is_some_and(|namespace| self.glob.matches(&format!("{namespace}.{name}")))
    }
}

impl Retries {
    fn parse(root: &Section) -> Result<Self> {
        Ok(Self {
            max: root.get("max_retries")?,
            is_endless: false,
            backoff: Duration::from_millis(root.get("retry_backoff_ms")?.unwrap_or(200)),
            timeout: Duration::from_millis(root.get("request_timeout_ms")?.unwrap_or(60_000)),
        })
    }
}

fn parse_bucket_path(root: &Section) -> Result<String> {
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
    Ok(bucket_path)
}

fn default_memory_mb(environment: &Environment) -> u64 {
    let half_of_container = environment
        .container_memory
        .map_or(u64::MAX, |bytes| bytes / 2 / MB);
    half_of_container.clamp(MIN_DEFAULT_MEMORY_MB, MAX_DEFAULT_MEMORY_MB)
}
