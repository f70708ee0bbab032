//! One stream's table, for one run.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use iceberg::spec::{MAIN_BRANCH, TableMetadataBuilder};
use tracing::{debug, info, warn};

use super::binding::TableBinding;
use super::context::Context;
use super::delta::{Delta, NewFile};
use super::doubts::Fate;
use super::error::{Explained, INVALID_CHANGE};
use super::maintenance::{self, Effort};
use super::manifests::Partition;
use super::overwrite::{
    Publisher, Stage, Staging, check_specs, check_staged_columns, known_schema, staged_schema,
    start_main, withdraw,
};
use super::properties::{self, Properties};
use super::rows::KeyHasher;
use super::schema::{Fitted, Starting, fit};
use super::snapshot::{Inheritance, SnapshotWriter};
use super::transaction::{Draft, Target};
use crate::error::{Error, Result};
use crate::pipeline::{BookmarkSwap, Completeness, Overwrite, TableBatch, TableFile, TableRequest};
use crate::sync::lock;
use crate::telemetry::counted;

/// A long run does its maintenance after this many commits.
const MAINTENANCE_INTERVAL: usize = 10;

/// Calls to [`OpenTable::bind`] may run beside the others, which must take turns.
pub struct OpenTable {
    pub context: Arc<Context>,
    pub target: Target,
    pub location: String,
    staging: Option<Staging>,
    hasher: KeyHasher,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The latest binding. An overwrite has only one.
    binding: Option<Arc<TableBinding>>,
    warned: HashSet<String>,
    /// What has been committed since the last maintenance.
    effort: Effort,
    commits: usize,
    has_maintained: bool,
    /// The bytes that a dry run would have added to each partition.
    pretended: HashMap<Partition, u64>,
    /// The positions of an overwrite's rows that no checkpoint covers, by their files' URLs.
    uncovered: HashMap<String, Range<u32>>,
}

/// One batch of a commit.
struct Part {
    files: Range<usize>,
    bookmark: Option<BookmarkSwap>,
    is_refused: bool,
}

impl OpenTable {
    pub fn new(
        context: Arc<Context>,
        target: Target,
        location: String,
        overwrite: Option<Overwrite>,
    ) -> Self {
        Self {
            context,
            target,
            location,
            staging: overwrite.map(Staging::new),
            hasher: KeyHasher::random(),
            state: Mutex::default(),
        }
    }

    pub async fn bind(&self, request: &TableRequest) -> Result<Arc<TableBinding>> {
        let mut last: Option<Fitted> = None;
        let prepare = async |draft: &Draft| {
            let table = draft.base;
            let stage = self
                .staging
                .as_ref()
                .map(|staging| staging.stage(table))
                .transpose()?;
            // To start afresh would take new ids for columns that an earlier attempt has added.
            let landed = last
                .take()
                .filter(|last| draft.follows_doubt && known_schema(table, &last.schema).is_ok());
            let staged = match stage {
                Some(Stage::Staged(head)) => Some(staged_schema(table, head)?),
                _ => None,
            };
            let is_replacing = self.staging.as_ref().is_some_and(Staging::is_whole)
                && !matches!(stage, Some(Stage::Published));
            let known = staged.as_ref().or(landed.as_ref().map(|last| &last.schema));
            let starting = match known {
                _ if !is_replacing => Starting::Current,
                Some(schema) => Starting::Staged(schema.clone()),
                None => Starting::Afresh,
            };
            let (mut fitted, builder) = fit(&table.metadata, table.builder(), request, &starting)?;
            if let Some(staged) = staged {
                check_staged_columns(&staged, &fitted.schema)?;
            }
            fitted
                .warnings
                .extend(landed.into_iter().flat_map(|landed| landed.warnings));
            last = Some(fitted);
            Ok(builder)
        };
        let table = self.target.transact(&self.context, prepare).await?.table;
        let mut fitted =
            last.ok_or_else(|| Error::system("The table's schema was not looked at."))?;
        let warnings = std::mem::take(&mut fitted.warnings);
        let binding = Arc::new(TableBinding::new(
            self.target.ident.to_string(),
            &table,
            fitted,
            request.identity.clone(),
            self.hasher,
        )?);
        if self
            .staging
            .as_ref()
            .is_some_and(|staging| !staging.is_whole())
        {
            // It changes nothing, but starts again if another writer expires what it is reading.
            let check = async |draft: &Draft| {
                let main = draft.base.head_of(MAIN_BRANCH).map(|head| &**head);
                check_specs(draft.manifests(), draft.base, main, binding.spec_id).await?;
                Ok(None)
            };
            self.target.transact(&self.context, check).await?;
        }
        let state = &mut *lock(&self.state);
        for warning in warnings
            .into_iter()
            .filter(|warning| state.warned.insert(warning.clone()))
        {
            warn!("Table {}: {warning}", self.target.ident);
        }
        state.effort.target_size = request.settings.rotation.max_bytes;
        state.binding = Some(binding.clone());
        Ok(binding)
    }

    pub async fn bookmark(&self, name: &str) -> Result<Option<String>> {
        let table = self.target.load(&self.context).await?;
        Ok(table
            .property(&properties::bookmark(name))
            .map(str::to_owned))
    }

    /// Commits the batches in one snapshot, and tells for each whether it has landed.
    pub async fn commit(&self, batches: Vec<TableBatch>) -> Result<Vec<bool>> {
        let (mut files, mut parts) = (Vec::new(), Vec::new());
        for batch in batches {
            let start = files.len();
            self.note_uncovered(&batch.files);
            files.extend(
                batch
                    .files
                    .into_iter()
                    .map(NewFile::new)
                    .collect::<Result<Vec<_>>>()?,
            );
            parts.push(Part {
                files: start..files.len(),
                bookmark: batch.bookmark,
                is_refused: false,
            });
        }
        if files.first().is_some_and(|file| file.binding.is_dry_run()) {
            self.pretend(&files);
            return Ok(vec![true; parts.len()]);
        }
        let may_start_branch = self
            .staging
            .as_ref()
            .is_some_and(|staging| !staging.has_staged());
        if may_start_branch && !files.is_empty() && self.context.catalog.needs_main_first() {
            self.target.transact(&self.context, start_main).await?;
        }
        let mut delta = Delta::new(files, self.hasher);
        let _memory = self.context.reserve(delta.memory()).await;
        let mut is_staged = false;
        let prepare = async |draft: &Draft| {
            self.prepare(draft, &mut parts, &mut delta, &mut is_staged)
                .await
        };
        let outcome = self.target.transact(&self.context, prepare).await?;
        if outcome.fate == Fate::Unknown {
            return match parts.iter().all(|part| part.bookmark.is_some()) {
                true => Ok(vec![false; parts.len()]),
                false => Err(Error::transient(format!(
                    "A commit's reply was lost or cannot be trusted, and the table {} no longer \
                     shows whether it has landed. Its rows were not acknowledged, so the next run \
                     sends them again.",
                    self.target.ident
                ))),
            };
        }
        if !outcome.was_in_doubt {
            let withdrawn = delta
                .files
                .iter()
                .filter(|file| file.is_withdrawn)
                .map(|file| &file.url);
            outcome
                .table
                .storage
                .delete(withdrawn.chain(&delta.dropped))
                .await;
        }
        if outcome.fate == Fate::Landed {
            if is_staged && let Some(staging) = &self.staging {
                staging.note_staged();
            }
            self.note_commit(&delta);
        }
        Ok(parts.iter().map(|part| !part.is_refused).collect())
    }

    async fn prepare(
        &self,
        draft: &Draft<'_>,
        parts: &mut [Part],
        delta: &mut Delta,
        is_staged: &mut bool,
    ) -> Result<Option<TableMetadataBuilder>> {
        let table = draft.base;
        let bookmarks = accept(table.properties(), parts, delta);
        let staging = self
            .staging
            .as_ref()
            .map(|staging| Result::<_>::Ok((staging, staging.stage(table)?)))
            .transpose()?;
        let staging = staging.filter(|(_, stage)| !matches!(stage, Stage::Published));
        *is_staged = staging.is_some();
        let binding = lock(&self.state).binding.clone();
        let schema = match (&staging, binding) {
            (Some((staging, _)), Some(binding)) if staging.is_whole() => {
                known_schema(table, &binding.schema)?
            }
            _ => table.metadata.current_schema(),
        };
        let (branch, parent) = match &staging {
            Some((staging, Stage::Staged(head))) => (staging.branch.as_str(), Some(*head)),
            Some((staging, _)) => (staging.branch.as_str(), table.head_of(MAIN_BRANCH)),
            None => (MAIN_BRANCH, table.head_of(MAIN_BRANCH)),
        };
        let mut snapshot = SnapshotWriter::new(draft, parent, schema);
        snapshot.hides_additions = staging
            .as_ref()
            .is_some_and(|(staging, _)| !staging.is_whole());
        let starting = staging
            .filter(|(_, stage)| matches!(stage, Stage::Unstarted))
            .map(|(staging, _)| staging);
        if let Some(staging) = starting {
            snapshot.inheritance = if staging.is_whole() {
                Inheritance::Delete
            } else {
                Inheritance::Ignore
            };
        }
        delta.write(draft, &mut snapshot).await?;
        // A REST catalog can assert a reference, and not a property. So even rows that change
        // nothing make a snapshot, which shuts out the commits that began at the same bookmark.
        let is_fence = parts.iter().filter(|part| !part.is_refused).any(|part| {
            let swap = part.bookmark.as_ref();
            swap.is_some_and(|swap| swap.is_jump || !part.files.is_empty())
        });
        let builder = match (snapshot.has_changes() || is_fence, starting) {
            (true, Some(staging)) => {
                staging.start(table, draft.advance(branch, snapshot.finish().await?)?)?
            }
            (true, None) => draft.advance(branch, snapshot.finish().await?)?,
            (false, _) if bookmarks.is_empty() => return Ok(None),
            (false, _) => table.builder(),
        };
        builder
            .set_properties(bookmarks)
            .explained(INVALID_CHANGE)
            .map(Some)
    }

    fn note_uncovered(&self, files: &[TableFile]) {
        let has_tail = |file: &&TableFile| file.covered_rows < file.kept_rows;
        let tails = files
            .iter()
            .filter(|_| self.staging.is_some())
            .filter(has_tail);
        lock(&self.state).uncovered.extend(tails.map(|file| {
            let rows = file.covered_rows as u32..file.kept_rows as u32;
            (file.binding.bucket().url(&file.key), rows)
        }));
    }

    fn pretend(&self, files: &[NewFile]) {
        let pretended = &mut lock(&self.state).pretended;
        files
            .iter()
            .for_each(|file| *pretended.entry(file.partition.clone()).or_default() += file.bytes);
        let rows = counted(
            files.iter().map(|file| file.rows - file.masked.len()).sum(),
            "row",
        );
        info!("Would commit {rows} to the table {}", self.target.ident);
    }

    fn note_commit(&self, delta: &Delta) {
        let state = &mut *lock(&self.state);
        state.commits += 1;
        state.effort.added_files += delta.files.len();
        state.effort.added_bytes += delta.files.iter().map(|file| file.bytes).sum::<u64>();
        debug!(
            "Table {}: committed {}.",
            self.target.ident,
            counted(delta.files.len() as u64, "file")
        );
    }

    /// Does the maintenance if enough has been committed. A run that `may_not_end` does it after
    /// its first rows too, since it may never get far enough.
    pub async fn maintain_if_due(&self, may_not_end: bool) {
        let is_due = {
            let state = lock(&self.state);
            state.commits >= MAINTENANCE_INTERVAL
                || (may_not_end && !state.has_maintained && state.effort.added_files > 0)
        };
        // With a short retention, expiry would take the branch of the run's own overwrite.
        if is_due && self.staging.is_none() {
            self.maintain().await;
        }
    }

    pub async fn finish(&self, ending: Completeness) -> Result<()> {
        let (binding, pretended) = {
            let state = &mut *lock(&self.state);
            (state.binding.clone(), std::mem::take(&mut state.pretended))
        };
        let is_dry_run = binding.as_ref().is_some_and(|binding| binding.is_dry_run());
        match (&self.staging, &binding, ending) {
            (Some(staging), Some(binding), Completeness::Complete) => {
                let publisher = Publisher {
                    staging,
                    binding,
                    hasher: self.hasher,
                    pretended,
                    delta: None,
                };
                let outcome = self.publish(publisher).await;
                if outcome.is_err()
                    && !is_dry_run
                    && let Err(error) = self.withdraw(staging, binding).await
                {
                    warn!(
                        "The unacknowledged rows of the table {} stay staged, so another attempt \
                         at this generation would have them twice. Refresh the stream. {error}",
                        self.target.ident
                    );
                }
                outcome?;
            }
            (Some(staging), Some(binding), _) if !is_dry_run => {
                self.withdraw(staging, binding).await?
            }
            _ => {}
        }
        if ending == Completeness::Complete && !is_dry_run {
            self.maintain().await;
        }
        Ok(())
    }

    async fn publish(&self, mut publisher: Publisher<'_>) -> Result<()> {
        // Whatever became of a lost reply, the table's properties then say so.
        let mut publish = async || {
            let prepare = async |draft: &Draft| publisher.prepare(draft).await;
            self.target.transact(&self.context, prepare).await
        };
        while publish().await?.fate == Fate::Unknown {}
        Ok(())
    }

    /// Takes back what a later attempt must not find of an overwrite that was not published.
    async fn withdraw(&self, staging: &Staging, binding: &TableBinding) -> Result<()> {
        let mut uncovered = std::mem::take(&mut lock(&self.state).uncovered);
        // Rows with keys are not doubled when they come again.
        uncovered.retain(|_, _| binding.identity.is_none());
        if staging.overwrite.generation.is_none() || !uncovered.is_empty() {
            let prepare = async |draft: &Draft| withdraw(draft, staging, &uncovered).await;
            self.target.transact(&self.context, prepare).await?;
        }
        Ok(())
    }

    /// A failure is only logged, since the table is right without this.
    async fn maintain(&self) {
        if !self.context.has_maintenance {
            return;
        }
        let (effort, binding) = {
            let state = &mut *lock(&self.state);
            let effort = state.effort;
            state.effort = Effort {
                target_size: effort.target_size,
                ..Effort::default()
            };
            (state.commits, state.has_maintained) = (0, true);
            (effort, state.binding.clone())
        };
        let measured = binding
            .as_deref()
            .map_or(&[][..], TableBinding::measured_ids);
        let ident = &self.target.ident;
        if effort.added_files > 0
            && let Err(error) =
                maintenance::compact(&self.context, &self.target, effort, measured).await
        {
            warn!("The table {ident} could not be compacted. {error}");
        }
        if let Err(error) = maintenance::expire(&self.context, &self.target).await {
            warn!(
                "The old snapshots of the table {ident}, or their files, could not be removed. \
                 {error}"
            );
        }
    }
}

/// Refuses the parts whose bookmarks have moved, and returns the others' new ones.
fn accept(stored: &Properties, parts: &mut [Part], delta: &mut Delta) -> Properties {
    let mut moved = Properties::new();
    for part in parts.iter_mut().filter(|part| !part.is_refused) {
        let Some(swap) = &part.bookmark else { continue };
        let name = properties::bookmark(&swap.name);
        if moved.get(&name).or(stored.get(&name)) == swap.expected.as_ref() {
            moved.insert(name, swap.value.clone());
        } else {
            part.is_refused = true;
            delta.files[part.files.clone()]
                .iter_mut()
                .for_each(|file| file.is_withdrawn = true);
        }
    }
    moved
}
