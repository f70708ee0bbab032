//! The bucket, the table's latest version, and the check of each new one against the model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use iceberg::spec::{Operation, TableMetadata};

use super::model::{Batch, Model, Task, add};
use super::reader::Reader;
use crate::store::ObjectMetadata;
use crate::testing::figures::Figures;

const BRANCH: &str = "destination-s3-staging-g";
pub const MAX_GENERATION: i64 = 6;

/// A fault of the store or the catalog that the connector cannot survive. The checks must see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    /// The server commits without looking at the requirements.
    NoCondition,
    /// The server answers with a conflict to some commits that it has made, and then shows the next
    /// reader the version before.
    HiddenCommit,
}

pub struct World {
    pub random: fastrand::Rng,
    pub bug: Option<Bug>,
    pub figures: Figures,
    pub violation: Option<String>,
    pub has_server: bool,
    pub is_partitioned: bool,
    /// Snapshots and metadata files go as soon as they may.
    pub is_forgetful: bool,
    pub objects: BTreeMap<String, (Bytes, ObjectMetadata)>,
    /// With its number.
    pub head: Option<(u64, Arc<TableMetadata>)>,
    pub model: Model,
    pub last_serial: i64,
    /// For each commit that is under way, the places of its batches that have had their effect.
    pub commits: BTreeMap<u64, (Task, BTreeSet<usize>)>,
    /// What the server shows the next reader in place of the head.
    pub stale_head: Option<(u64, Arc<TableMetadata>)>,
    landed: BTreeSet<u64>,
    needed: BTreeSet<String>,
    reader: Reader,
}

impl World {
    pub fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            has_server: random.bool() || bug.is_some(),
            is_partitioned: random.bool(),
            is_forgetful: random.bool(),
            random,
            stale_head: None,
            bug,
            figures: Figures::default(),
            violation: None,
            objects: BTreeMap::new(),
            head: None,
            model: Model::default(),
            last_serial: 0,
            commits: BTreeMap::new(),
            landed: BTreeSet::new(),
            needed: BTreeSet::new(),
            reader: Reader::default(),
        }
    }

    pub fn fail(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    pub fn delete(&mut self, key: &str) {
        if self.needed.contains(key) {
            self.fail(format!("{key}, which a snapshot needs, was deleted"));
        }
        let is_there = self.objects.remove(key).is_some();
        self.figures
            .add("data files deleted", is_there && key.ends_with(".parquet"));
        self.figures
            .add("metadata files deleted", is_there && key.ends_with(".json"));
    }

    /// Takes the version that `task` has committed.
    pub fn advance(&mut self, metadata: TableMetadata, task: &Task) {
        let (after, number) = (
            Arc::new(metadata),
            self.head.as_ref().map_or(1, |(number, _)| number + 1),
        );
        let before = self
            .head
            .replace((number, after.clone()))
            .map_or(after.clone(), |(_, before)| before);
        if let Err(violation) = self
            .expect(&before, &after, task)
            .and_then(|()| self.compare(&after))
        {
            self.fail(format!("in version {number}, by {task:?}: {violation}"));
        }
        self.count(&before, &after);
        self.note_idle_batches();
    }

    /// Changes the model as the task says, if the version shows that the task has landed.
    fn expect(
        &mut self,
        before: &TableMetadata,
        after: &TableMetadata,
        task: &Task,
    ) -> Result<(), String> {
        let model = &mut self.model;
        match task {
            Task::Commit {
                id,
                batches,
                deduplicates,
                generation,
            } => {
                let target = model.target(*generation);
                let is_first = self.landed.insert(*id);
                if !is_first
                    && after.last_sequence_number() > before.last_sequence_number()
                    && batches.iter().all(|batch| batch.bookmark.is_none())
                {
                    return Err("a commit has landed twice".to_owned());
                }
                let accepted = model.accepted(batches);
                let new: Vec<_> = accepted
                    .iter()
                    .flat_map(|batch| batch.rows.clone())
                    .collect();
                let rows = add(model.rows_of(target), &new, *deduplicates);
                match target {
                    Some(generation) if model.lost.contains(&generation) => {
                        return Err("a lost generation went on".to_owned());
                    }
                    Some(generation) => _ = model.staged.insert(generation, rows),
                    None => model.main = rows,
                }
                let is_accepted =
                    |batch: &Batch| accepted.iter().any(|other| std::ptr::eq(*other, batch));
                if let Some((_, done)) = self.commits.get_mut(id) {
                    done.extend((0..batches.len()).filter(|&place| is_accepted(&batches[place])));
                }
                model.bookmarks.extend(
                    accepted
                        .iter()
                        .flat_map(|batch| &batch.bookmark)
                        .map(|swap| (swap.name.clone(), swap.value.clone())),
                );
            }
            &Task::Publish {
                generation,
                is_whole,
                deduplicates,
            } if model.published != Some(generation) => {
                if model.lost.contains(&generation) {
                    return Err("a lost generation was published".to_owned());
                }
                model.publish(generation, is_whole, self.is_partitioned, deduplicates);
                self.figures.note(if is_whole {
                    "whole overwrites"
                } else {
                    "overwrites of partitions"
                });
            }
            Task::Publish { .. } | Task::Other => {}
        }
        let has_gone = |generation: &i64| {
            after
                .snapshot_for_ref(&format!("{BRANCH}{generation}"))
                .is_none()
        };
        for generation in model
            .staged
            .keys()
            .copied()
            .filter(has_gone)
            .collect::<Vec<_>>()
        {
            if !self.is_forgetful && model.published < Some(generation) {
                return Err(format!(
                    "the staged rows of generation {generation} have gone"
                ));
            }
            model.staged.remove(&generation);
            model.lost.insert(generation);
            self.figures.note("staging branches dropped");
        }
        Ok(())
    }

    fn compare(&mut self, table: &TableMetadata) -> Result<(), String> {
        let objects = |key: &str| self.objects.get(key).map(|(bytes, _)| bytes.clone());
        for target in (1..=MAX_GENERATION).map(Some).chain([None]) {
            let branch = target.map_or("main".to_owned(), |generation| {
                format!("{BRANCH}{generation}")
            });
            let found = table
                .snapshot_for_ref(&branch)
                .map(|head| self.reader.rows(&objects, head))
                .transpose()?;
            let (found, expected) = (found.unwrap_or_default(), self.model.rows_of(target));
            if found != expected {
                return Err(format!(
                    "{branch} has {found:?}, but the model has {expected:?}"
                ));
            }
        }
        let stored = |name: &String| {
            table
                .properties()
                .get(&format!("destination-s3.bookmark.{name}"))
        };
        if let Some((name, _)) = self
            .model
            .bookmarks
            .iter()
            .find(|(name, value)| stored(name) != Some(value))
        {
            return Err(format!(
                "the bookmark {name} is {:?}, but the model has another",
                stored(name)
            ));
        }
        self.needed.clear();
        table
            .snapshots()
            .try_for_each(|snapshot| self.reader.add_keys(&objects, snapshot, &mut self.needed))?;
        match self
            .needed
            .iter()
            .find(|key| !self.objects.contains_key(*key))
        {
            Some(key) => Err(format!("{key}, which a snapshot needs, is missing")),
            None => Ok(()),
        }
    }

    fn count(&mut self, before: &TableMetadata, after: &TableMetadata) {
        self.figures.note("versions checked");
        let expired = before
            .snapshots()
            .filter(|snapshot| after.snapshot_by_id(snapshot.snapshot_id()).is_none());
        self.figures.add("snapshots expired", expired.count());
        let objects = |key: &str| self.objects.get(key).map(|(bytes, _)| bytes.clone());
        for new in after
            .snapshots()
            .filter(|snapshot| before.snapshot_by_id(snapshot.snapshot_id()).is_none())
        {
            let summary = new.summary();
            let mut length = |snapshot| {
                self.reader
                    .list(&objects, snapshot)
                    .map_or(0, |list| list.len())
            };
            let earlier = new
                .parent_snapshot_id()
                .and_then(|id| before.snapshot_by_id(id))
                .map_or(0, |parent| length(parent));
            self.figures.add(
                "manifests merged",
                summary.operation == Operation::Append && length(new) + 4 < earlier,
            );
            self.figures
                .add("compactions", summary.operation == Operation::Replace);
            self.figures.add(
                "delete files",
                summary
                    .additional_properties
                    .contains_key("added-delete-files"),
            );
        }
    }

    /// A commit that would change nothing in some version of its time need not land.
    pub fn note_idle_batches(&mut self) {
        for (task, done) in self.commits.values_mut() {
            if let Task::Commit {
                batches,
                deduplicates,
                generation,
                ..
            } = task
                && let [
                    Batch {
                        rows: new,
                        bookmark: None,
                    },
                ] = &batches[..]
            {
                let rows = self.model.rows_of(self.model.target(*generation));
                done.extend((add(rows, new, *deduplicates) == rows).then_some(0));
            }
        }
    }
}
