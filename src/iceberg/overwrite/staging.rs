//! An overwrite's branch, and what the table's properties say of it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use iceberg::spec::{MAIN_BRANCH, Schema, SchemaRef, Snapshot, SnapshotRef, TableMetadataBuilder};

use crate::config::OverwriteScope;
use crate::error::{Error, Result};
use crate::iceberg::error::{Explained, INVALID_CHANGE};
use crate::iceberg::loaded::Loaded;
use crate::iceberg::properties;
use crate::iceberg::snapshot::SnapshotWriter;
use crate::iceberg::transaction::Draft;
use crate::pipeline::Overwrite;

const BRANCH_PREFIX: &str = "destination-s3-staging-";
/// How many generations that were never published are remembered.
const MAX_STAGED: usize = 16;

pub struct Staging {
    pub overwrite: Overwrite,
    /// `g` and the generation, or `r` and an id of the run that rises with time.
    label: String,
    pub branch: String,
    has_staged: AtomicBool,
}

pub enum Stage<'a> {
    Unstarted,
    Staged(&'a SnapshotRef),
    /// An earlier attempt has finished, so rows go to `main`.
    Published,
}

pub fn is_staging_branch(name: &str) -> bool {
    name.starts_with(BRANCH_PREFIX)
}

/// The schema of the rows on the branch whose head is `head`.
pub fn staged_schema(table: &Loaded, head: &Snapshot) -> Result<SchemaRef> {
    head.schema(&table.metadata)
        .explained("The staged rows have no schema")
}

/// Fails if a column of the `staged` rows has another id in `schema`, since readers would find it
/// null. An attempt at the whole table gives its new columns ids that the table's own schema lacks.
pub fn check_staged_columns(staged: &Schema, schema: &Schema) -> Result<()> {
    let columns = staged.field_id_to_name_map().iter();
    let replaced = columns.filter(|(id, name)| {
        schema.field_by_id(**id).is_none() && schema.field_by_name(name).is_some()
    });
    match replaced.min() {
        Some((_, name)) => Err(Error::config(format!(
            "An earlier attempt at this overwrite has staged its values of {name} in another \
             column than the table's, so overwrite_scope partition would lose them. Finish it with \
             overwrite_scope stream, or refresh the stream."
        ))),
        None => Ok(()),
    }
}

/// The change that gives `main` an empty snapshot, if the table has none at all.
pub async fn start_main(draft: &Draft<'_>) -> Result<Option<TableMetadataBuilder>> {
    let metadata = &draft.base.metadata;
    if metadata.snapshots().len() > 0 {
        return Ok(None);
    }
    let snapshot = SnapshotWriter::new(draft, None, metadata.current_schema());
    draft
        .advance(MAIN_BRANCH, snapshot.finish().await?)
        .map(Some)
}

impl Staging {
    pub fn new(overwrite: Overwrite) -> Self {
        let label = match overwrite.generation {
            Some(generation) => format!("g{generation}"),
            None => format!("r{}", uuid::Uuid::now_v7().simple()),
        };
        Self {
            overwrite,
            branch: format!("{BRANCH_PREFIX}{label}"),
            label,
            has_staged: AtomicBool::new(false),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.overwrite.scope == OverwriteScope::Stream
    }

    pub fn stage<'a>(&self, table: &'a Loaded) -> Result<Stage<'a>> {
        if let Some(head) = table.head_of(&self.branch) {
            return Ok(Stage::Staged(head));
        }
        if table.property(properties::PUBLISHED) == Some(&self.label) {
            return Ok(Stage::Published);
        }
        if self.has_staged() || staged_labels(table)?.contains(&self.label) {
            return Err(Error::config(format!(
                "The rows that this overwrite had staged are gone, with the branch {}: it has \
                 expired, or a later overwrite was published. To go on would lose them. Refresh \
                 the stream, which starts a new generation.",
                self.branch
            )));
        }
        Ok(Stage::Unstarted)
    }

    pub fn has_staged(&self) -> bool {
        self.has_staged.load(Relaxed)
    }

    /// Call it once a commit to the branch has landed.
    pub fn note_staged(&self) {
        self.has_staged.store(true, Relaxed);
    }

    /// Adds to the branch's first commit what shows later that there has been one.
    pub fn start(
        &self,
        table: &Loaded,
        builder: TableMetadataBuilder,
    ) -> Result<TableMetadataBuilder> {
        if self.overwrite.generation.is_none() {
            return Ok(builder);
        }
        let mut labels = staged_labels(table)?;
        labels.push(self.label.clone());
        set_staged(builder, &labels[labels.len().saturating_sub(MAX_STAGED)..])
    }

    /// Adds to the commit that publishes the rows the end of their branch, and of all earlier ones.
    pub fn end(
        &self,
        table: &Loaded,
        builder: TableMetadataBuilder,
    ) -> Result<TableMetadataBuilder> {
        // Of two labels of one kind, the longer is the later.
        let order = |label: &'_ str| (label.len(), label.to_owned());
        let is_later = |label: &str| {
            label.get(..1) == self.label.get(..1) && order(label) > order(&self.label)
        };
        let ended = table.refs.keys().filter(|name| {
            name.strip_prefix(BRANCH_PREFIX)
                .is_some_and(|label| !is_later(label))
        });
        let mut builder = ended.fold(builder, |builder, name| builder.remove_ref(name));
        let mut labels = staged_labels(table)?;
        if labels.contains(&self.label) {
            labels.retain(|label| *label != self.label);
            builder = set_staged(builder, &labels)?;
        }
        builder
            .set_properties([(properties::PUBLISHED.to_owned(), self.label.clone())].into())
            .explained(INVALID_CHANGE)
    }
}

fn staged_labels(table: &Loaded) -> Result<Vec<String>> {
    properties::read(&table.metadata, properties::STAGED)
}

fn set_staged(builder: TableMetadataBuilder, labels: &[String]) -> Result<TableMetadataBuilder> {
    let name = properties::STAGED.to_owned();
    let changed = match labels {
        [] => builder.remove_properties(&[name]),
        _ => builder.set_properties([(name, serde_json::json!(labels).to_string())].into()),
    };
    changed.explained(INVALID_CHANGE)
}
