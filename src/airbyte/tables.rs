//! A sync whose streams are Iceberg tables: what each asks of its table, and how it ends.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use tracing::warn;

use super::catalog::CatalogStream;
use super::completion::Completion;
use super::generations::Replaces;
use crate::config::{Config, OverwriteScope, StreamSettings, TableSettings};
use crate::error::{Error, Result};
use crate::json::{Json, Kind};
use crate::pipeline::{
    Completeness, Overwrite, Plan, Plans, RowIdentity, SchemaKnowledge, StreamId, TableName,
    TablePlan, TableRequest, Tables, TextOrder,
};

/// The field that marks a deletion in a source's change data.
pub const DELETED_AT: &str = "_ab_cdc_deleted_at";
const TABLES_AT_ONCE: usize = 8;

pub struct StreamTable {
    pub name: TableName,
    pub identity: Option<RowIdentity>,
    overwrite: Option<Overwrite>,
}

impl StreamTable {
    /// Returns `None` unless the format is Iceberg.
    pub fn new(
        stream: &CatalogStream,
        settings: &StreamSettings,
        replaces: Replaces,
        scope: OverwriteScope,
    ) -> Result<Option<Self>> {
        let Some(table) = &settings.table else {
            if stream.is_dedup {
                let mode = if stream.is_overwrite {
                    "overwrite"
                } else {
                    "append"
                };
                warn!(
                    "Stream {} is in mode {mode}_dedup, but files cannot be deduplicated: every \
                     record is written, as in mode {mode}. The format Iceberg can do it.",
                    stream.full_name()
                );
            }
            return Ok(None);
        };
        let overwrite = |generation| Overwrite {
            generation,
            scope,
            min_percent: settings.min_overwrite_percent,
        };
        let overwrite = match replaces {
            Replaces::Nothing => None,
            Replaces::EarlierRuns => Some(overwrite(None)),
            Replaces::OtherGenerations(generation) => Some(overwrite(Some(generation))),
            Replaces::GenerationsBelow(minimum) => {
                let generation = stream.generation;
                return Err(Error::config(format!(
                    "The catalog's minimum_generation_id {minimum} lies between 0 and its \
                     generation_id {generation}, but a table keeps either all earlier rows or \
                     none. Set it to {generation} to overwrite, or to 0 to append."
                )));
            }
        };
        Ok(Some(Self {
            name: TableName {
                namespace: stream.stored_namespace().map(str::to_owned),
                name: stream.name.clone(),
            },
            identity: identity(stream, table),
            overwrite,
        }))
    }

    /// `None` if the plan is no table's.
    pub fn request(&self, plans: &Plans, id: StreamId) -> Result<Option<TableRequest>> {
        Ok(plans.load(id)?.table_columns().map(|columns| TableRequest {
            columns,
            settings: plans.get(id).settings.clone(),
            identity: self.identity.clone(),
            knowledge: SchemaKnowledge::Whole,
        }))
    }

    async fn bind(
        &self,
        tables: &dyn Tables,
        config: &Config,
        plans: &Plans,
        id: StreamId,
    ) -> Result<Arc<Plan>> {
        let unbound = plans.get(id);
        let Some(request) = self.request(plans, id)? else {
            return Ok(unbound);
        };
        let is_of_partitions = |overwrite: Overwrite| overwrite.scope != OverwriteScope::Stream;
        if self.overwrite.is_some_and(is_of_partitions)
            && self.identity.is_some()
            && request
                .columns
                .own
                .iter()
                .any(|field| field.key == DELETED_AT)
        {
            warn!(
                "Stream {}: with overwrite_scope partition, a delete removes no row from a \
                 partition that gets no new row. To mirror every delete, append, or use the scope \
                 stream.",
                unbound.name
            );
        }
        let table = tables
            .open(&self.name, self.overwrite, Some(&request))
            .await?;
        let binding = table.bind(request).await?;
        let (plan, encoder) = unbound.for_table(config, TablePlan { table, binding })?;
        let plan = Arc::new(plan);
        plans.replace(id, plan.clone(), encoder);
        Ok(plan)
    }
}

fn identity(stream: &CatalogStream, settings: &TableSettings) -> Option<RowIdentity> {
    let name = stream.full_name();
    if !settings.deduplicate && !stream.is_dedup {
        if !settings.primary_key.is_empty() || settings.cursor_field.is_some() {
            warn!(
                "Stream {name}: primary_key and cursor_field have no effect without deduplicate."
            );
        }
        return None;
    }
    let mut key = match &settings.primary_key[..] {
        [] => stream.primary_key.clone(),
        own => own.to_vec(),
    };
    key.retain(|path| !path.is_empty());
    if key.is_empty() {
        warn!(
            "Stream {name} has no primary key, so it is not deduplicated: every record is a row. \
             To give it one, set primary_key in stream_overrides."
        );
        return None;
    }
    let of_catalog = Some(stream.cursor_field.clone()).filter(|path| !path.is_empty());
    let cursor = settings.cursor_field.clone().or(of_catalog);
    Some(RowIdentity {
        key,
        text_order: text_order(stream, cursor.as_deref().unwrap_or_default()),
        cursor,
    })
}

/// A cursor may hold numbers, whatever its column, unless the source calls it plain text.
fn text_order(stream: &CatalogStream, cursor: &[String]) -> TextOrder {
    let is_text = || {
        let step = |parent, name: &String| Json::get(parent, "properties")?.get(name);
        let field = cursor.iter().try_fold(stream.schema?, step)?;
        let is_big = |kind: Json| kind.is("big_integer") || kind.is("big_number");
        let is_named = |kind: Json| kind.is("string") || kind.is("null");
        let kinds = field.get("type")?;
        let are_all_text = match kinds.kind() {
            Kind::Array => kinds.children().all(is_named),
            _ => is_named(kinds),
        };
        Some(are_all_text && !field.get("airbyte_type").is_some_and(is_big))
    };
    match is_text() {
        Some(true) => TextOrder::Bytewise,
        _ => TextOrder::Numeric,
    }
}

/// Opens each stream's table, and returns the plans that write to them, in any order.
pub async fn bind_all(
    tables: &dyn Tables,
    config: &Config,
    plans: &Plans,
    streams: Vec<(StreamId, &StreamTable)>,
) -> Result<Vec<Arc<Plan>>> {
    let bind = async |(id, stream): (StreamId, &StreamTable)| {
        let bound = stream.bind(tables, config, plans, id).await;
        bound.map_err(|error| error.at(format!("Stream {}", plans.get(id).name)))
    };
    // A stream whose name needs no change has the first claim to it.
    let (respelt, exact): (Vec<_>, Vec<_>) = streams
        .into_iter()
        .partition(|(_, stream)| tables.respells(&stream.name));
    let mut bound = Vec::new();
    for round in [exact, respelt] {
        let binding: Vec<_> = round.into_iter().map(&bind).collect();
        let done: Vec<_> = stream::iter(binding)
            .buffered(TABLES_AT_ONCE)
            .try_collect()
            .await?;
        bound.extend(done);
    }
    Ok(bound)
}

/// Ends each table as `completion` judges its stream. It goes on after an error with one, and
/// returns all of them.
pub async fn finish_all(
    plans: impl Iterator<Item = &Arc<Plan>>,
    completion: &Completion,
) -> Vec<Error> {
    let finish = async |plan: &Arc<Plan>| {
        let ending = match completion.is_whole(plan.stream) {
            true => Completeness::Complete,
            false => Completeness::Incomplete,
        };
        let failure = plan.table.as_ref()?.table.finish(ending).await.err()?;
        Some(failure.at(format!("Stream {}", plan.name)))
    };
    let outcomes: Vec<_> = stream::iter(plans)
        .map(&finish)
        .buffered(TABLES_AT_ONCE)
        .collect()
        .await;
    outcomes.into_iter().flatten().collect()
}
