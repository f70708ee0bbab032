//! Makes the pipeline's plans for one stream.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashSet;
use serde_json::{Map, Value, json};
use tracing::warn;

use super::inference::Inferred;
use super::rows::RowMaker;
use super::settings::{ConsumeConfig, Converter, FileKind};
use super::shaper::{Role, Shaper, ShaperSpec};
use super::tables::TopicTables;
use super::time_columns::TimeColumns;
use crate::config::{Format, Rotation, StreamSettings};
use crate::connect::Schema;
use crate::connect::avro::WriterSchema;
use crate::error::{Error, Result};
use crate::format::{RowForm, TableColumns};
use crate::json::Document;
use crate::layout::{KeyInputs, Partitioner};
use crate::pipeline::warnings::StreamReview;
use crate::pipeline::{
    Lineage, Plan, PlanId, PlanSpec, Plans, RowIdentity, SchemaKnowledge, StreamId, TableRequest,
    TextOrder,
};
use crate::schema::StreamSchema;
use crate::store::ObjectMetadata;
use crate::sync::lock;
use crate::value::Conventions;

/// A plan that stays in the registry while this is held.
#[derive(Clone)]
pub struct Registered {
    pub id: PlanId,
    pub plan: Arc<Plan>,
}

impl Registered {
    /// Whether the pipeline holds the plan too, beside the registry and this.
    pub fn has_files(&self) -> bool {
        Arc::strong_count(&self.plan) > 2
    }
}

pub struct Planner {
    /// What `${STREAM_NAME}` shows, which is the topic's name unless a transform has changed that.
    pub name: Arc<str>,
    pub topic: Arc<str>,
    /// The stream of its records. The next one is for its dead letters, keys and headers.
    pub stream: StreamId,
    pub config: Arc<ConsumeConfig>,
    pub settings: Arc<StreamSettings>,
    pub plans: Arc<Plans>,
    /// It is set before the first record, if the format is Iceberg.
    pub tables: Arc<OnceLock<Arc<TopicTables>>>,
    pub warned: Mutex<HashSet<String>>,
}

impl Planner {
    pub fn keys<'a>(&'a self, settings: &'a StreamSettings, extension: &'a str) -> KeyInputs<'a> {
        KeyInputs {
            namespace: None,
            name: &self.name,
            sync_id: 0,
            topic: Some(&self.topic),
            ..KeyInputs::sample(&self.config.output.bucket_path, settings, extension, None)
        }
    }

    pub fn spec<'a>(
        &self,
        format: &'a Format,
        settings: &Arc<StreamSettings>,
        keys: KeyInputs<'a>,
    ) -> PlanSpec<'a> {
        PlanSpec {
            stream: self.stream,
            display_name: self.name.to_string(),
            format,
            keys,
            settings: settings.clone(),
            schema: None,
            has_file_path: false,
            conventions: Conventions {
                quotes_non_finite: true,
                encodes_bytes: true,
            },
            // No Airbyte stream has this hash, so no overwrite takes these files for its own.
            metadata: ObjectMetadata {
                stream: Some(ObjectMetadata::stream_hash(Some("\0kafka"), &self.topic)),
                ..ObjectMetadata::default()
            },
            form: RowForm::Json,
            lineage: None,
        }
    }

    /// A plan that `is_reviewed` has a schema that records have brought, so a table gets its
    /// columns.
    pub fn register(&self, spec: &PlanSpec, is_reviewed: bool) -> Result<Registered> {
        let (mut plan, mut encoder) = Plan::new(&self.config.output, spec)?;
        if is_reviewed {
            let schema = spec.schema.map(|schema| StreamSchema::read(schema, None));
            let mut review = StreamReview::default();
            review.add_schema(
                &plan,
                &self.config.output,
                &schema.unwrap_or_default(),
                &*encoder,
            );
            self.warn_once(review.into_warnings());
            if let Some((columns, tables)) = encoder.table_columns().zip(self.tables.get()) {
                let table = tables.bind(&self.name, table_request(columns, spec))?;
                (plan, encoder) = plan.for_table(&self.config.output, table)?;
            }
        }
        let plan = Arc::new(plan);
        Ok(Registered {
            id: self.plans.register(plan.clone(), encoder),
            plan,
        })
    }

    /// `None` if the format, or `avro_schema`, needs no inference.
    pub fn start_inference(&self, rows: &RowMaker) -> Option<Inferred> {
        let (format, settings) = (&self.config.output.format, &self.settings);
        let is_inferred = format.drops_undeclared_fields()
            && !(format.is_typed() && settings.avro_schema.is_some());
        let pinned = settings
            .column_types
            .iter()
            .map(|column| column.path.clone())
            .collect();
        let fixed = rows.fixed_columns().into_iter().map(|(name, _)| name);
        is_inferred.then(|| Inferred::new(!format.is_typed(), pinned, fixed))
    }

    /// The plan for values that have no schema of their own.
    pub fn plain(
        &self,
        rows: &RowMaker,
        inferred: Option<&Inferred>,
        times: &TimeColumns,
        is_reviewed: bool,
    ) -> Result<Registered> {
        let mut settings = StreamSettings::clone(&self.settings);
        let mut byte_columns = rows.byte_columns();
        byte_columns.retain(|column| {
            settings
                .column_types
                .iter()
                .all(|own| own.path != column.path)
        });
        settings.column_types.extend(byte_columns);
        let mut properties = inferred.map(Inferred::properties).unwrap_or_default();
        for (name, format) in times.formats() {
            properties.insert(name.to_owned(), json!({"type": "string", "format": format}));
        }
        for (name, schema) in rows.fixed_columns() {
            properties.shift_remove(name);
            properties.insert(name.to_owned(), schema);
        }
        if inferred.is_some_and(Inferred::is_full) {
            settings.rescue_column = true;
            self.warn_once(vec![format!(
                "Topic {}: its records keep bringing new top-level fields, so those that have no \
                 column yet are stored as JSON text in _airbyte_rescued.",
                self.name
            )]);
        }
        let (schema, settings, files) = (
            json_schema(properties)?,
            Arc::new(settings),
            &self.config.files.values,
        );
        let mut spec = self.spec(
            &files.format,
            &settings,
            self.keys(&settings, &files.extension),
        );
        spec.schema = Some(schema.root());
        spec.conventions.encodes_bytes = rows.has_bytes();
        self.register(&spec, is_reviewed)
    }

    pub fn shaper_spec<'a>(
        &'a self,
        schema: &'a Arc<Schema>,
        writer: Option<&'a Arc<WriterSchema>>,
        files: &'a FileKind,
        settings: &'a StreamSettings,
        partitioner: Option<&'a Partitioner>,
        role: Role<'a>,
    ) -> ShaperSpec<'a> {
        let values = &self.config.values;
        ShaperSpec {
            schema,
            writer,
            files,
            settings,
            partitioner,
            style: values.style,
            name: &self.name,
            role,
            converted: &[],
            has_originals: values.value.converter == Converter::JsonSchema
                && !values.transforms.changes_values(),
        }
    }

    pub fn typed(
        &self,
        shaper: &Shaper,
        files: &FileKind,
        settings: &Arc<StreamSettings>,
        lineage: Option<Lineage>,
    ) -> Result<Registered> {
        // CSV needs the names of the columns.
        let schema = json_schema(
            shaper
                .column_names()
                .map(|name| (name.to_owned(), json!({})))
                .collect(),
        )?;
        let spec = PlanSpec {
            schema: Some(schema.root()),
            form: shaper.form.clone(),
            lineage,
            ..self.spec(
                &files.format,
                settings,
                self.keys(settings, &files.extension),
            )
        };
        self.register(
            &spec,
            !matches!(shaper.form, RowForm::Avro(_) | RowForm::Raw),
        )
    }

    /// A key file or a header file has the folder and the name of its file of values, and closes
    /// with it. Those of tombstones have a `path` of their own.
    pub fn companion_settings(&self, path: Option<&str>) -> Arc<StreamSettings> {
        let own = &self.settings;
        Arc::new(StreamSettings {
            path_format: path.unwrap_or(&own.path_format).to_owned(),
            rotation: Rotation {
                max_bytes: u64::MAX,
                max_rows: None,
                ..own.rotation
            },
            metadata_columns: false,
            drop_partition_fields: false,
            rescue_column: false,
            column_types: Vec::new(),
            avro_schema: None,
            offset_tags: None,
            ..StreamSettings::clone(own)
        })
    }

    /// `has_records` is set for the keys of tombstones, which no other file has.
    pub fn companion(
        &self,
        shaper: &Shaper,
        files: &FileKind,
        settings: &Arc<StreamSettings>,
        has_records: bool,
    ) -> Result<Registered> {
        let spec = PlanSpec {
            stream: self.stream + usize::from(!has_records),
            form: shaper.form.clone(),
            ..self.spec(
                &files.format,
                settings,
                self.keys(settings, &files.extension),
            )
        };
        self.register(&spec, false)
    }

    /// Each new schema would repeat the warnings of the last.
    pub fn warn_once(&self, warnings: Vec<String>) {
        let mut warned = lock(&self.warned);
        for warning in warnings {
            if !warned.contains(&warning) {
                warn!("{warning}");
                warned.insert(warning);
            }
        }
    }
}

fn table_request(columns: TableColumns, spec: &PlanSpec) -> TableRequest {
    let deduplicated = spec
        .settings
        .table
        .as_ref()
        .filter(|table| table.deduplicate);
    let knowledge = match spec.form {
        _ if spec.settings.avro_schema.is_some() => SchemaKnowledge::Whole,
        RowForm::Json => SchemaKnowledge::Inferred,
        _ => SchemaKnowledge::Partial,
    };
    TableRequest {
        columns,
        settings: spec.settings.clone(),
        // The later offset wins.
        identity: deduplicated.map(|table| RowIdentity {
            key: table.primary_key.clone(),
            cursor: None,
            text_order: TextOrder::Bytewise,
        }),
        knowledge,
    }
}

fn json_schema(properties: Map<String, Value>) -> Result<Document> {
    Document::parse(json!({"type": "object", "properties": properties}).to_string())
        .map_err(|error| Error::system(format!("The inferred schema is not JSON: {error}.")))
}
