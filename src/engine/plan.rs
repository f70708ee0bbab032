//! Resolves each stream's settings, schema and keys once, before any I/O.

use std::borrow::Cow;
use std::path::PathBuf;

use foldhash::HashSet;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::overwrite::{Generations, Replaces};
use crate::config::{Config, Environment, Format, JsonLayout, OverwriteScope, Rotation, StreamSettings};
use crate::failure::{Failure, Result};
use crate::format::{Encoder, FILE_PATH, StreamShape};
use crate::layout::{KeyInputs, Layout, Partitioner};
use crate::schema;
use crate::store::{Label, MAX_PARTS};

/// A stream as its catalog describes it.
#[derive(Debug, Clone, Default)]
pub struct StreamSpec {
    pub namespace: Option<String>,
    pub name: String,
    pub schema: Value,
    pub cursor_field: Vec<String>,
    pub is_overwrite: bool,
    /// The three ids are 0 where the catalog has none.
    pub generation: i64,
    pub minimum_generation: i64,
    pub sync_id: i64,
    pub includes_files: bool,
    /// Another stream has the same name and no namespace, so this one's `""` must not pass for none.
    pub has_twin: bool,
}

pub struct Plan {
    pub(super) streams: Vec<StreamPlan>,
    /// A made-up stream under the default settings, and under each override.
    pub(super) samples: Vec<StreamPlan>,
    pub(super) used_overrides: HashSet<usize>,
    /// Starts the id of every file of this run.
    pub(super) run_id: String,
    pub(super) content_type: &'static str,
    pub(super) overwrite_scope: OverwriteScope,
    pub(super) assume_complete: bool,
    pub(super) on_platform: bool,
    pub(super) staging_folder: PathBuf,
    pub(super) temp_folder: PathBuf,
    started_at: jiff::Timestamp,
    legacy_file_transfer: bool,
    /// Why the config's templates give other keys than they do in Airbyte's connector.
    pub moved_keys: Vec<&'static str>,
}

pub(super) struct StreamPlan {
    /// `namespace.name`, for messages.
    pub name: String,
    pub hash: String,
    pub generation: i64,
    pub is_overwrite: bool,
    pub replaces: Replaces,
    pub transfers_files: bool,
    pub has_metadata: bool,
    pub is_rescuing: bool,
    pub layout: Layout,
    pub encoder: Encoder,
    pub rotation: Rotation,
    pub zone: TimeZone,
}

impl Plan {
    /// Also checks every template and schema of the config, whether or not a stream will use it.
    pub fn new(config: &Config, environment: &Environment, started_at: jiff::Timestamp) -> Result<Self> {
        let mut plan = Self {
            streams: Vec::new(),
            samples: Vec::new(),
            used_overrides: HashSet::default(),
            run_id: uuid::Uuid::new_v4().simple().to_string(),
            content_type: config.format.content_type(),
            overwrite_scope: config.overwrite_scope,
            assume_complete: config.assume_complete,
            on_platform: environment.on_platform,
            staging_folder: environment.staging_folder.clone(),
            temp_folder: environment.temp_folder.clone(),
            started_at,
            legacy_file_transfer: environment.legacy_file_transfer,
            moved_keys: Vec::new(),
        };
        for (index, settings) in config.all_settings().enumerate() {
            let sample = plan.resolve(config, settings, &StreamSpec::sample());
            plan.samples.push(sample.map_err(|failure| match index.checked_sub(1) {
                Some(entry) => failure.at(format!("In stream_overrides[{entry}]")),
                None => failure,
            })?);
        }
        // A stream with no namespace can have a leading slash where others have none.
        let bare =
            plan.resolve(config, &config.stream_defaults, &StreamSpec { namespace: None, ..StreamSpec::sample() })?;
        let defaults = plan.samples.iter().take(1).chain([&bare]);
        let reasons: indexmap::IndexSet<_> = defaults.flat_map(|sample| sample.layout.moved_keys()).collect();
        plan.moved_keys = reasons.into_iter().collect();
        Ok(plan)
    }

    pub fn add_stream(&mut self, config: &Config, spec: &StreamSpec) -> Result<()> {
        let (entry, settings) = config.settings_for(spec.namespace.as_deref(), &spec.name);
        self.used_overrides.extend(entry);
        let stream = self.resolve(config, settings, spec).and_then(|stream| {
            let uses_time = stream.layout.partitioner.as_ref().is_some_and(Partitioner::uses_time);
            if uses_time { settings.require_time_source().map(|()| stream) } else { Ok(stream) }
        });
        self.streams.push(stream.map_err(|failure| failure.at(format!("Stream {}", spec.full_name())))?);
        Ok(())
    }

    fn resolve(&self, config: &Config, settings: &StreamSettings, spec: &StreamSpec) -> Result<StreamPlan> {
        let (namespace, name) = (spec.namespace.as_deref(), spec.name.as_str());
        let layout = Layout::new(&KeyInputs {
            bucket_path: &config.bucket_path,
            namespace,
            name,
            sync_id: spec.sync_id,
            schema: &spec.schema,
            cursor_field: &spec.cursor_field,
            settings,
            extension: &config.format.extension(),
            started_at: self.started_at,
        })?;
        if config.overwrite_scope == OverwriteScope::Partition && layout.has_partition_in_file_name() {
            return Err(Failure::config(
                "The setting s3_path_format has a ${FIELD:...} or ${TIME:...} after its last slash, so partitions share a folder, \
                 and overwrite_scope partition would delete them all. End the path format with /.",
            ));
        }
        let generation = spec.generation;
        let left_out = layout.partitioner.as_ref().map(Partitioner::dropped_fields).unwrap_or_default();
        let schema = spec.stored_schema();
        let shape = StreamShape {
            namespace,
            name,
            schema: &schema,
            generation,
            sync_id: spec.sync_id,
            settings,
            left_out: &left_out,
        };
        let mut rotation = settings.rotation;
        rotation.max_bytes = rotation.max_bytes.min(config.part_size * (MAX_PARTS - 1));
        if matches!(config.format, Format::Json { layout: JsonLayout::Object, .. }) {
            rotation.max_rows = Some(1);
        }
        let ids = Generations { generation, minimum: spec.minimum_generation, sync_id: spec.sync_id };
        Ok(StreamPlan {
            name: spec.full_name(),
            hash: Label::stream_hash(namespace.filter(|namespace| !namespace.is_empty() || spec.has_twin), name),
            generation,
            is_overwrite: spec.is_overwrite,
            replaces: Replaces::decide(ids, spec.is_overwrite, self.on_platform)?,
            transfers_files: spec.includes_files || self.legacy_file_transfer,
            has_metadata: settings.metadata_columns,
            is_rescuing: settings.rescue_column,
            encoder: Encoder::new(&config.format, &shape)?,
            zone: settings.timezone.clone(),
            layout,
            rotation,
        })
    }
}

impl StreamSpec {
    /// The stream that `check` writes its probe for, named as upstream's.
    fn sample() -> Self {
        Self { namespace: Some("testing".to_owned()), name: "test".to_owned(), sync_id: 1, ..Self::default() }
    }

    pub fn full_name(&self) -> String {
        match self.namespace.as_deref() {
            None | Some("") => self.name.clone(),
            Some(namespace) => format!("{namespace}.{}", self.name),
        }
    }

    /// The schema, with the column that holds a transferred file's key if the stream has columns.
    fn stored_schema(&self) -> Cow<'_, Value> {
        if !self.includes_files || schema::declared_names(&self.schema).is_empty() {
            return Cow::Borrowed(&self.schema);
        }
        let mut schema = self.schema.clone();
        if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
            properties.insert(FILE_PATH.to_owned(), json!({"type": "string"}));
        }
        Cow::Owned(schema)
    }
}
