//! A plan is a stream's settings, keys and encoder under one schema, resolved before any I/O.

use std::sync::Arc;

use super::ids::StreamId;
use super::table::TablePlan;
use crate::config::{Config, Format, JsonLayout, MB, Rotation, StreamSettings, TextCodec};
use crate::error::{Error, Result};
use crate::format::{
    NewEncoder, RowEncoder, RowForm, Sizes, StreamEncoder, StreamShape, stream_encoder,
    table_encoder,
};
use crate::json::Json;
use crate::layout::{KeyInputs, Layout, Partitioner};
use crate::store::{Bucket, MAX_PARTS, ObjectMetadata};
use crate::value::Conventions;

/// What a source knows of a stream.
pub struct PlanSpec<'a> {
    pub stream: StreamId,
    /// The stream's name in messages.
    pub display_name: String,
    pub format: &'a Format,
    pub keys: KeyInputs<'a>,
    pub settings: Arc<StreamSettings>,
    /// A JSON Schema.
    pub schema: Option<Json<'a>>,
    /// Its records get a column for the key of an attachment.
    pub has_file_path: bool,
    pub conventions: Conventions,
    /// What every object of the stream carries, apart from its file id.
    pub metadata: ObjectMetadata,
    pub form: RowForm,
    /// Set if the schema came with the records.
    pub lineage: Option<Lineage>,
}

/// Where a schema stands among its versions.
#[derive(Debug, Clone, Copy)]
pub struct Lineage {
    /// The same for all versions.
    pub family: u64,
    /// Rows go to an open file of a higher rank, if they can be projected onto its schema.
    pub rank: Option<i64>,
}

#[derive(Clone)]
pub struct Plan {
    pub stream: StreamId,
    /// The stream's name in messages.
    pub name: String,
    pub settings: Arc<StreamSettings>,
    /// A table chooses its own keys instead.
    pub layout: Arc<Layout>,
    pub table: Option<TablePlan>,
    /// What every object of the stream carries, apart from its file id.
    pub metadata: ObjectMetadata,
    pub(super) lineage: Option<Lineage>,
    pub(super) content_type: &'static str,
    /// Whether the format has a use for `rescue_column`.
    pub(super) can_rescue: bool,
    pub(super) rotation: Rotation,
    pub(super) encoder: Arc<dyn StreamEncoder>,
    pub(super) sizes: Sizes,
}

impl PlanSpec<'_> {
    pub fn shape(&self, layout: &Layout) -> StreamShape {
        StreamShape {
            namespace: self.keys.namespace.map(str::to_owned),
            name: self.keys.name.to_owned(),
            generation: self.metadata.generation.unwrap_or(0),
            sync_id: self.keys.sync_id,
            settings: self.settings.clone(),
            left_out: layout
                .partitioner
                .as_ref()
                .map(Partitioner::dropped_fields)
                .unwrap_or_default(),
            has_file_path: self.has_file_path,
            conventions: self.conventions,
            form: self.form.clone(),
        }
    }
}

impl Plan {
    /// Also returns the resolved schema, which the plan itself does not keep in memory.
    pub fn new(config: &Config, spec: &PlanSpec) -> Result<(Self, Arc<dyn RowEncoder>)> {
        let layout = Layout::new(&spec.keys)?;
        let NewEncoder {
            encoder,
            loaded,
            sizes,
        } = stream_encoder(spec.format, spec.shape(&layout), spec.schema)?;
        let plan = Self {
            stream: spec.stream,
            name: spec.display_name.clone(),
            settings: spec.settings.clone(),
            layout: Arc::new(layout),
            table: None,
            metadata: spec.metadata.clone(),
            lineage: spec.lineage,
            content_type: match (&spec.form, spec.format) {
                (
                    RowForm::Raw,
                    Format::Json {
                        codec: TextCodec::None,
                        ..
                    },
                ) => "application/octet-stream",
                _ => spec.format.content_type(),
            },
            can_rescue: spec.format.drops_undeclared_fields(),
            rotation: rotation(config, spec),
            encoder,
            sizes,
        };
        Ok((plan, loaded))
    }

    /// The same plan with the columns of a table, to which its files then go.
    pub fn for_table(
        &self,
        config: &Config,
        table: TablePlan,
    ) -> Result<(Self, Arc<dyn RowEncoder>)> {
        let Format::Parquet(options) = config.format else {
            return Err(Error::system("A table's files must be Parquet."));
        };
        let new = table_encoder(table.binding.columns().clone(), options)?;
        let plan = Self {
            encoder: new.encoder,
            sizes: new.sizes,
            table: Some(table),
            metadata: ObjectMetadata::of_table(),
            ..self.clone()
        };
        Ok((plan, new.loaded))
    }

    /// Whether a record's partition or identity comes from its data, and not from its row alone.
    pub(super) fn reads_data(&self) -> bool {
        let is_deduplicated = |table: &TablePlan| table.binding.is_deduplicated();
        self.layout
            .partitioner
            .as_ref()
            .is_some_and(Partitioner::reads_data)
            || self.table.as_ref().is_some_and(is_deduplicated)
    }

    /// A stripe has no rows to take a partition from. It must also be cut seldom, since the
    /// sequencer does that, so small files and blocks do not suit it.
    pub(super) fn suits_stripes(&self) -> bool {
        let is_partitioned = |table: &TablePlan| table.binding.is_partitioned();
        !self.reads_data()
            && !self.table.as_ref().is_some_and(is_partitioned)
            && self.settings.joint_rotation.is_none()
            && self.sizes.block_size as u64 >= MB
            && self.rotation.max_bytes >= 8 * MB
            && self.rotation.max_rows.is_none_or(|most| most >= 50_000)
    }

    /// The URL of the folder that holds all of this run's files.
    pub fn folder_url(&self, bucket: &Bucket) -> String {
        match &self.table {
            Some(table) => format!("{}/", table.table.location()),
            None => bucket.url(&self.layout.folder()),
        }
    }
}

/// The stream's rotation, within what the store and the format allow.
fn rotation(config: &Config, spec: &PlanSpec) -> Rotation {
    let mut rotation = spec.settings.rotation;
    rotation.max_bytes = rotation.max_bytes.min(config.part_size * (MAX_PARTS - 1));
    if matches!(
        spec.format,
        Format::Json {
            layout: JsonLayout::Object,
            ..
        }
    ) {
        rotation.max_rows = Some(1);
    }
    rotation
}
