//! Resolves each stream's settings, schema and keys once, before any I/O.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;

use super::advice::CatalogReview;
use super::encoders::Encoders;
use super::overwrite::{Generations, Replaces};
use crate::config::{
    Config, Environment, Format, JsonLayout, OverwriteScope, Rotation, StreamSettings,
};
use crate::error::{Error, Result};
use crate::format::{StreamShape, stream_encoder};
use crate::json::Json;
use crate::layout::{KeyInputs, Layout, Partitioner};
use crate::schema::{Declaration, StreamSchema};
use crate::store::{MAX_PARTS, ObjectMetadata};

/// The encoders' share of the memory limit.
const ENCODER_PERCENT: u64 = 20;

/// A stream as its catalog describes it.
#[derive(Debug, Clone, Default)]
pub struct StreamSpec<'a> {
    pub namespace: Option<String>,
    pub name: String,
    pub schema: Option<Json<'a>>,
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
    pub(super) encoders: Encoders,
    pub(super) review: CatalogReview,
    pub(super) used_overrides: HashSet<usize>,
    /// Starts the id of every file of this run.
    pub(super) run_id: String,
    pub(super) content_type: &'static str,
    pub(super) overwrite_scope: OverwriteScope,
    pub(super) assume_complete: bool,
    pub(super) on_platform: bool,
    pub(super) staging_folder: PathBuf,
    pub(super) temp_folder: PathBuf,
    pub(super) started_at: jiff::Timestamp,
    /// Whether the format has a use for `rescue_column`.
    pub(super) can_rescue: bool,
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
    pub settings: Arc<StreamSettings>,
    pub layout: Layout,
    pub rotation: Rotation,
}

impl Plan {
    /// Also checks every template and schema of the config, whether or not a stream will use it.
    pub fn new(
        config: &Config,
        environment: &Environment,
        started_at: jiff::Timestamp,
    ) -> Result<Self> {
        let mut plan = Self {
            streams: Vec::new(),
            samples: Vec::new(),
            encoders: Encoders::new((config.memory_limit / 100 * ENCODER_PERCENT) as usize),
            review: CatalogReview::default(),
            can_rescue: config.format.drops_undeclared_fields(),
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
            let spec = StreamSpec::sample();
            let sample = plan
                .resolve(config, Arc::new(settings.clone()), &spec, None)
                .and_then(|sample| {
                    stream_encoder(&config.format, sample.shape(&spec), None)?;
                    Ok(sample)
                });
            plan.samples
                .push(sample.map_err(|failure| match index.checked_sub(1) {
                    Some(entry) => failure.at(format!("In stream_overrides[{entry}]")),
                    None => failure,
                })?);
        }
        // A stream with no namespace can have a leading slash where others have none.
        let bare = StreamSpec {
            namespace: None,
            ..StreamSpec::sample()
        };
        let bare = plan.resolve(config, plan.samples[0].settings.clone(), &bare, None)?;
        let defaults = plan.samples.iter().take(1).chain([&bare]);
        let reasons: indexmap::IndexSet<_> = defaults
            .flat_map(|sample| sample.layout.moved_keys())
            .collect();
        plan.moved_keys = reasons.into_iter().collect();
        Ok(plan)
    }

    pub fn add_stream(&mut self, config: &Config, spec: &StreamSpec) -> Result<()> {
        self.try_add_stream(config, spec)
            .map_err(|failure| failure.at(format!("Stream {}", spec.full_name())))
    }

    fn try_add_stream(&mut self, config: &Config, spec: &StreamSpec) -> Result<()> {
        let (entry, _) = config.settings_for(spec.namespace.as_deref(), &spec.name);
        self.used_overrides.extend(entry);
        let settings = self.samples[entry.map_or(0, |entry| entry + 1)]
            .settings
            .clone();
        let schema = spec
            .schema
            .map(|schema| StreamSchema::read(schema, None))
            .unwrap_or_default();
        let has_time_cursor = schema.find(&spec.cursor_field) == Declaration::Time;
        let stream = self.resolve(
            config,
            settings,
            spec,
            has_time_cursor.then_some(&spec.cursor_field),
        )?;
        if stream
            .layout
            .partitioner
            .as_ref()
            .is_some_and(Partitioner::uses_time)
        {
            stream.settings.require_time_source()?;
        }
        let extension = config.format.extension();
        let inputs = spec.key_inputs(config, &stream.settings, &extension, self.started_at);
        self.review.add_keys(&stream.name, &inputs)?;
        self.review.add_schema(
            &stream.name,
            &stream.settings,
            stream.layout.partitioner.as_ref(),
            &config.format,
            &schema,
        );
        drop(schema);
        let encoder = stream_encoder(&config.format, stream.shape(spec), spec.schema)?;
        self.review
            .add_encoder(&stream.name, &stream.settings, config, &encoder);
        self.encoders.add(encoder);
        self.streams.push(stream);
        Ok(())
    }

    /// The key that the first file of the first stream would get, or that of a made-up stream.
    pub fn sample_key(&self) -> Option<(&str, String)> {
        let stream = self.streams.first().or(self.samples.first())?;
        Some((&stream.name, stream.layout.sample_key(self.started_at)))
    }

    fn resolve(
        &self,
        config: &Config,
        settings: Arc<StreamSettings>,
        spec: &StreamSpec,
        time_cursor: Option<&[String]>,
    ) -> Result<StreamPlan> {
        let (namespace, name, extension) = (
            spec.namespace.as_deref(),
            spec.name.as_str(),
            config.format.extension(),
        );
        let layout = Layout::new(&KeyInputs {
            time_cursor,
            ..spec.key_inputs(config, &settings, &extension, self.started_at)
        })?;
        if config.overwrite_scope == OverwriteScope::Partition
            && layout.has_partition_in_file_name()
        {
            return Err(Error::config(
                "The setting s3_path_format has a ${FIELD:...} or ${TIME:...} after its last slash, so partitions share a folder, \
                 and overwrite_scope partition would delete them all. End the path format with /.",
            ));
        }
        let generation = spec.generation;
        let mut rotation = settings.rotation;
        rotation.max_bytes = rotation.max_bytes.min(config.part_size * (MAX_PARTS - 1));
        if matches!(
            config.format,
            Format::Json {
                layout: JsonLayout::Object,
                ..
            }
        ) {
            rotation.max_rows = Some(1);
        }
        let ids = Generations {
            generation,
            minimum: spec.minimum_generation,
            sync_id: spec.sync_id,
        };
        Ok(StreamPlan {
            name: spec.full_name(),
            hash: ObjectMetadata::stream_hash(
                namespace.filter(|namespace| !namespace.is_empty() || spec.has_twin),
                name,
            ),
            generation,
            is_overwrite: spec.is_overwrite,
            replaces: Replaces::decide(ids, spec.is_overwrite, self.on_platform)?,
            transfers_files: spec.includes_files || self.legacy_file_transfer,
            settings,
            layout,
            rotation,
        })
    }
}

impl StreamPlan {
    fn shape(&self, spec: &StreamSpec) -> StreamShape {
        StreamShape {
            namespace: spec.namespace.clone(),
            name: spec.name.clone(),
            generation: spec.generation,
            sync_id: spec.sync_id,
            settings: self.settings.clone(),
            left_out: self
                .layout
                .partitioner
                .as_ref()
                .map(Partitioner::dropped_fields)
                .unwrap_or_default(),
            has_file_path: spec.includes_files,
        }
    }
}

impl StreamSpec<'_> {
    /// The stream that `check` writes its probe for, named as upstream's.
    pub(super) fn sample() -> Self {
        Self {
            namespace: Some("testing".to_owned()),
            name: "test".to_owned(),
            sync_id: 1,
            ..Self::default()
        }
    }

    pub fn full_name(&self) -> String {
        match self.namespace.as_deref() {
            None | Some("") => self.name.clone(),
            Some(namespace) => format!("{namespace}.{}", self.name),
        }
    }

    pub(super) fn key_inputs<'a>(
        &'a self,
        config: &'a Config,
        settings: &'a StreamSettings,
        extension: &'a str,
        started_at: jiff::Timestamp,
    ) -> KeyInputs<'a> {
        KeyInputs {
            bucket_path: &config.bucket_path,
            namespace: self.namespace.as_deref(),
            name: &self.name,
            sync_id: self.sync_id,
            time_cursor: None,
            settings,
            extension,
            started_at,
        }
    }
}
