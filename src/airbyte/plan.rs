//! A sync's plan: the pipeline's plan for each stream of the catalog, and what overwrite needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexSet;
use jiff::Timestamp;

use super::catalog::{CatalogStream, StreamIndex, read_catalog};
use super::generations::{Generations, Replaces};
use super::mapping::NameMapping;
use super::tables::{self, StreamTable};
use crate::config::{Config, Environment, JsonFile, OverwriteScope, StreamSettings};
use crate::error::{Error, Result};
use crate::format::RowEncoder;
use crate::layout::{KeyInputs, Layout, Partitioner, manifest_folder};
use crate::pipeline::warnings::{self, StreamReview};
use crate::pipeline::{Plan, PlanSpec, Plans, TableName, TableRequest, Tables};
use crate::schema::{Declaration, StreamSchema};
use crate::store::ObjectMetadata;
use crate::value::Conventions;

pub struct SyncPlan {
    /// Each stream has one plan, so its place here is its id and its plan's.
    pub(super) streams: Vec<SyncStream>,
    pub(super) index: StreamIndex,
    pub plans: Arc<Plans>,
    /// Starts the id of every file of this run.
    pub run_id: String,
    pub started_at: Timestamp,
    pub(super) overwrite_scope: OverwriteScope,
    pub(super) assume_complete: bool,
    pub(super) writes_manifests: bool,
    pub(super) writes_tables: bool,
    /// Set even if this run writes none, since an overwrite must keep those of other runs.
    pub(super) manifest_folder: String,
    pub(super) on_platform: bool,
    /// Staged files must stay for the real run.
    pub is_dry_run: bool,
    pub(super) staging_folder: PathBuf,
    legacy_file_transfer: bool,
    /// A made-up stream under the default settings, and then under each override.
    samples: Vec<Plan>,
    used_overrides: HashSet<usize>,
    review: StreamReview,
}

pub(super) struct SyncStream {
    pub plan: Arc<Plan>,
    pub namespace: Option<String>,
    pub name: String,
    pub sync_id: i64,
    pub is_full_refresh: bool,
    pub is_overwrite: bool,
    pub replaces: Replaces,
    pub transfers_files: bool,
    /// Set if the format is Iceberg.
    pub table: Option<StreamTable>,
}

impl SyncStream {
    pub fn is_deduplicated(&self) -> bool {
        self.table
            .as_ref()
            .is_some_and(|table| table.identity.is_some())
    }

    pub fn generation(&self) -> i64 {
        self.plan.metadata.generation.unwrap_or(0)
    }
}

impl SyncPlan {
    /// Also checks every template and schema of the config, whether or not a stream will use it.
    pub fn new(config: &Config, environment: &Environment, started_at: Timestamp) -> Result<Self> {
        let mut plan = Self {
            streams: Vec::new(),
            index: StreamIndex::default(),
            plans: Arc::new(Plans::new(config.memory_limit)),
            run_id: uuid::Uuid::new_v4().simple().to_string(),
            started_at,
            overwrite_scope: config.overwrite_scope,
            assume_complete: config.assume_complete,
            writes_manifests: config.write_manifest,
            writes_tables: config.table.is_some(),
            manifest_folder: manifest_folder(&config.bucket_path),
            on_platform: environment.on_platform,
            is_dry_run: false,
            staging_folder: environment.staging_folder.clone(),
            legacy_file_transfer: environment.legacy_file_transfer,
            samples: Vec::new(),
            used_overrides: HashSet::default(),
            review: StreamReview::default(),
        };
        let sample = CatalogStream {
            namespace: Some(KeyInputs::SAMPLE_NAMESPACE.to_owned()),
            name: KeyInputs::SAMPLE_NAME.to_owned(),
            sync_id: 1,
            ..CatalogStream::default()
        };
        for (index, settings) in config.all_settings().enumerate() {
            let resolved = plan.resolve(
                config,
                &Arc::new(settings.clone()),
                &sample,
                Replaces::Nothing,
                |_, _, _| Ok(()),
            );
            let (resolved, _) = resolved.map_err(|error| match index.checked_sub(1) {
                Some(entry) => error.at(format!("In stream_overrides[{entry}]")),
                None => error,
            })?;
            plan.samples.push(resolved);
        }
        Ok(plan)
    }

    pub fn add_catalog(
        &mut self,
        config: &Config,
        path: &Path,
        mapping: &NameMapping,
    ) -> Result<()> {
        self.visit_catalog(config, path, mapping, |_, _, _| Ok(()))
    }

    /// Adds the catalog, and shows `visit` each stream while its schema is in memory.
    pub fn visit_catalog(
        &mut self,
        config: &Config,
        path: &Path,
        mapping: &NameMapping,
        mut visit: impl FnMut(&CatalogStream, &PlanSpec, &Plan) -> Result<()>,
    ) -> Result<()> {
        let (catalog, outline) = JsonFile {
            role: "catalog",
            named_by: "--catalog",
            path,
        }
        .read_split()?;
        let add = |stream: &CatalogStream| {
            let outcome = self.add_stream(config, stream, &mut visit);
            outcome.map_err(|error| error.at(format!("Stream {}", stream.full_name())))
        };
        let index = read_catalog(&catalog, outline.root(), mapping, add);
        self.index =
            index.map_err(|error| error.at(format!("In the catalog file {}", path.display())))?;
        Ok(())
    }

    pub(super) fn add_stream(
        &mut self,
        config: &Config,
        stream: &CatalogStream,
        visit: impl FnOnce(&CatalogStream, &PlanSpec, &Plan) -> Result<()>,
    ) -> Result<()> {
        let (entry, _) = config.settings_for(stream.namespace.as_deref(), &stream.name);
        self.used_overrides.extend(entry);
        let settings = self.samples[entry.map_or(0, |entry| entry + 1)]
            .settings
            .clone();
        let ids = Generations {
            generation: stream.generation,
            minimum: stream.minimum_generation,
            sync_id: stream.sync_id,
        };
        let replaces = Replaces::decide(ids, stream.is_overwrite, self.on_platform)?;
        let transfers_files = stream.includes_files || self.legacy_file_transfer;
        if transfers_files && self.writes_tables {
            return Err(Error::config(
                "It transfers files, which have no place in an Iceberg table. Sync it to a \
                 destination with another format.",
            ));
        }
        let table = StreamTable::new(stream, &settings, replaces, self.overwrite_scope)?;
        let (plan, encoder) = self.resolve(config, &settings, stream, replaces, visit)?;
        if plan
            .layout
            .partitioner
            .as_ref()
            .is_some_and(Partitioner::uses_time)
        {
            settings.require_time_source()?;
        }

        let extension = config.format.extension();
        let keys = self.key_inputs(config, &settings, &extension, stream);
        if table.is_none() {
            self.review.add_keys(&plan.name, &keys)?;
        }
        self.review
            .add_schema(&plan, config, &read_schema(stream), &*encoder);

        let plan = Arc::new(plan);
        self.plans.register(plan.clone(), encoder);
        self.streams.push(SyncStream {
            plan,
            namespace: stream.stored_namespace().map(str::to_owned),
            name: stream.name.clone(),
            sync_id: stream.sync_id,
            is_full_refresh: stream.is_full_refresh,
            is_overwrite: stream.is_overwrite,
            replaces,
            transfers_files,
            table,
        });
        Ok(())
    }

    /// Opens each stream's table, and gives it the stream's columns.
    pub async fn bind_tables(&mut self, tables: &dyn Tables, config: &Config) -> Result<()> {
        let streams = self.streams.iter().enumerate();
        let streams = streams.filter_map(|(id, stream)| Some((id, stream.table.as_ref()?)));
        for plan in tables::bind_all(tables, config, &self.plans, streams.collect()).await? {
            let id = plan.stream;
            self.streams[id].plan = plan;
        }
        Ok(())
    }

    /// Shows `visit` what each stream would ask of its table, with the stream's name in messages.
    pub fn visit_tables(
        &self,
        mut visit: impl FnMut(&str, &TableName, &TableRequest) -> Result<()>,
    ) -> Result<()> {
        for (id, stream) in self.streams.iter().enumerate() {
            if let Some(table) = &stream.table
                && let Some(request) = table.request(&self.plans, id)?
            {
                let name = &stream.plan.name;
                visit(name, &table.name, &request)
                    .map_err(|error| error.at(format!("Stream {name}")))?;
            }
        }
        Ok(())
    }

    fn resolve(
        &self,
        config: &Config,
        settings: &Arc<StreamSettings>,
        stream: &CatalogStream,
        replaces: Replaces,
        visit: impl FnOnce(&CatalogStream, &PlanSpec, &Plan) -> Result<()>,
    ) -> Result<(Plan, Arc<dyn RowEncoder>)> {
        let cursor = &stream.cursor_field[..];
        let has_time_cursor =
            !cursor.is_empty() && read_schema(stream).find(cursor) == Declaration::Time;
        let extension = config.format.extension();
        let namespace = stream.stored_namespace();
        let spec = PlanSpec {
            stream: self.streams.len(),
            display_name: stream.full_name(),
            format: &config.format,
            conventions: Conventions::default(),
            form: Default::default(),
            lineage: None,
            keys: KeyInputs {
                time_cursor: has_time_cursor.then_some(cursor),
                ..self.key_inputs(config, settings, &extension, stream)
            },
            settings: settings.clone(),
            schema: stream.schema,
            has_file_path: stream.includes_files,
            metadata: ObjectMetadata {
                generation: Some(stream.generation),
                stream: Some(ObjectMetadata::stream_hash(namespace, &stream.name)),
                is_overwrite: replaces == Replaces::EarlierRuns,
                ..ObjectMetadata::default()
            },
        };
        let (plan, encoder) = Plan::new(config, &spec)?;
        if config.overwrite_scope == OverwriteScope::Partition
            && plan.layout.has_partition_in_file_name()
        {
            return Err(Error::config(
                "The setting s3_path_format has a ${FIELD:...} or ${TIME:...} after its last \
                 slash, so partitions share a folder, and overwrite_scope partition would delete \
                 them all. End the path format with /.",
            ));
        }
        visit(stream, &spec, &plan)?;
        Ok((plan, encoder))
    }

    fn key_inputs<'a>(
        &self,
        config: &'a Config,
        settings: &'a StreamSettings,
        extension: &'a str,
        stream: &'a CatalogStream,
    ) -> KeyInputs<'a> {
        KeyInputs {
            namespace: stream.namespace.as_deref(),
            name: &stream.name,
            sync_id: stream.sync_id,
            ..KeyInputs::sample(
                &config.bucket_path,
                settings,
                extension,
                Some(self.started_at),
            )
        }
    }

    /// A made-up stream under the default settings.
    pub fn sample(&self) -> &Plan {
        &self.samples[0]
    }

    /// The catalog's first stream, or else the made-up one.
    pub fn first(&self) -> &Plan {
        self.streams
            .first()
            .map_or(self.sample(), |stream| &stream.plan)
    }

    /// Why the config's templates give other keys than they do in Airbyte's connector.
    pub fn moved_keys(&self, config: &Config) -> Result<IndexSet<&'static str>> {
        let (sample, extension) = (self.sample(), config.format.extension());
        let inputs = KeyInputs::sample(&config.bucket_path, &sample.settings, &extension, None);
        // A stream with no namespace can have a leading slash where others have none.
        let bare = Layout::new(&KeyInputs {
            namespace: None,
            ..inputs
        })?;
        Ok(sample
            .layout
            .moved_keys()
            .chain(bare.moved_keys())
            .collect())
    }

    /// Warnings that only `check` gives. Call it before [`SyncPlan::take_warnings`].
    pub fn undeclared_fields(&self) -> Vec<String> {
        self.review.undeclared_fields().to_vec()
    }

    /// Call it once the plan has all its streams, if it is to have any.
    pub fn take_warnings(&mut self, config: &Config) -> Vec<String> {
        let mut all = warnings::about_settings(config, None);
        all.extend(std::mem::take(&mut self.review).into_warnings());
        all.extend(self.overwrite_warnings());
        for index in 0..config.stream_overrides.len() {
            if !self.streams.is_empty() && !self.used_overrides.contains(&index) {
                all.push(format!(
                    "The setting stream_overrides[{index}] applies to no stream of this sync. If \
                     it should, check its spelling and the entries before it."
                ));
            }
        }
        all
    }

    fn overwrite_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let has_unique_folders = self
            .samples
            .iter()
            .any(|sample| sample.layout.has_unique_folders());
        if self.overwrite_scope == OverwriteScope::Partition
            && has_unique_folders
            && !self.writes_tables
        {
            warnings.push(
                "With overwrite_scope partition, nothing is ever deleted under a folder that is \
                 named by ${EPOCH} or a UUID, since no later sync writes to it."
                    .to_owned(),
            );
        }
        let ends_with_sync_id = |sample: &Plan| {
            ["${SYNC_ID}", "$<SYNC_ID>"]
                .iter()
                .any(|id| sample.settings.path_format.ends_with(id))
        };
        if self.samples.iter().any(ends_with_sync_id) {
            warnings.push(
                "The setting s3_path_format ends with ${SYNC_ID}, which runs into the part number, \
                 so an overwrite by sync 11 can take files of sync 1 for its own. Put / or _ after \
                 it."
                    .to_owned(),
            );
        }
        for stream in &self.streams {
            if stream.is_overwrite && !stream.replaces.is_any() {
                warnings.push(format!(
                    "Stream {} is in mode overwrite, but its minimum_generation_id is 0, so \
                     nothing will be deleted.",
                    stream.plan.name
                ));
            }
        }
        warnings
    }
}

fn read_schema<'a>(stream: &CatalogStream<'a>) -> StreamSchema {
    stream
        .schema
        .map(|schema| StreamSchema::read(schema, None))
        .unwrap_or_default()
}
