//! The invariants: at each echo, write and delete, and at the end of each attempt.
//!
//! They go by the rows in each object, and share no logic with the engine.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::contents::Row;
use super::script::{Mode, Task};
use super::world::{Era, Mishap, Object, World};
use crate::failure::{Failure, FailureKind};
use crate::store::Label;

type Verdict<T = ()> = Result<T, String>;
/// Rows that an echo or a successful exit has vouched for.
pub type Promised = BTreeSet<(Row, Era)>;

macro_rules! require {
    ($condition:expr, $($violation:tt)+) => {
        if !$condition {
            return Err(format!($($violation)+));
        }
    };
}

fn folder(key: &str) -> Option<&str> {
    Some(key.rsplit_once('/')?.0)
}

impl World {
    fn task_of(&self, stream: usize) -> Option<(usize, &Task)> {
        self.script.tasks.iter().enumerate().find(|(_, task)| task.stream == stream)
    }

    fn era_of(&self, stream: usize) -> Era {
        Era { attempt: self.attempt, generation: self.task_of(stream).map_or(0, |(_, task)| task.generation) }
    }

    fn objects_of(&self, stream: usize) -> impl Iterator<Item = (&String, &Object)> {
        self.objects.iter().filter(move |(_, object)| object.stream == Some(stream))
    }

    /// The first of `rows` that this attempt has not stored.
    fn first_unstored(&self, mut rows: impl Iterator<Item = Row>) -> Option<Row> {
        let fresh: Vec<_> = self.objects.values().filter(|object| object.era.attempt == self.attempt).collect();
        rows.find(|row| !fresh.iter().any(|object| object.stream == Some(row.stream) && object.rows.contains(row)))
    }

    fn is_superseded(&self, task: &Task, era: Era) -> bool {
        era.attempt < self.attempt
            && match task.mode {
                Mode::Append => false,
                Mode::ReplaceRuns => true,
                Mode::ReplaceGenerations { .. } => era.generation != task.generation,
                Mode::ReplaceBelow(minimum) => era.generation < minimum,
            }
    }

    fn is_in_scope(&self, task: &Task, key: &str) -> bool {
        let is_current = |era: Era| match task.mode {
            Mode::ReplaceRuns => era.attempt == self.attempt,
            _ => era.generation == task.generation,
        };
        !self.scenario.overwrites_partitions
            || self
                .objects_of(task.stream)
                .any(|(other, object)| is_current(object.era) && folder(other) == folder(key))
    }

    pub fn accept_echo(&mut self, id: Option<u64>, records: u64) -> Verdict {
        let states = &self.script.states;
        let id = id.map(|id| id as usize).filter(|&id| id < states.len()).ok_or("an echo is garbled")?;
        let due =
            (0..states.len()).find(|other| states[*other].task == states[id].task && !self.echoed.contains(other));
        self.echoed.push(id);
        self.figures.note("echoes");
        require!(due == Some(id), "STATE {id} was echoed when {due:?} was due");
        let covered = &states[id].rows;
        require!(records == covered.len() as u64, "STATE {id} covers {} rows, but counts {records}", covered.len());
        let unstored = self.first_unstored(covered.iter().copied());
        unstored.map_or(Ok(()), |row| Err(format!("STATE {id} was echoed before {row:?} was stored")))
    }

    pub fn accept_file(&mut self, key: &str, file: Bytes, label: &Label) -> Verdict<Object> {
        let (scenario, size) = (&self.scenario, file.len());
        let rows =
            scenario.format.read(file, scenario.most_padding).map_err(|error| format!("is unreadable: {error}"))?;
        let stream = rows.first().ok_or("has no rows")?.stream;
        require!(rows.iter().all(|row| row.stream == stream), "mixes streams");
        require!(rows.is_sorted_by(|first, second| first < second), "has rows repeated or out of order");
        require!(size <= scenario.max_bytes || rows.len() == 1, "has {size} bytes");
        require!(scenario.flush_size.is_none_or(|most| rows.len() <= most), "has {} rows", rows.len());
        let is_in_its_folder = |row: &Row| key.contains(&format!("part={}/", row.partition() + 1));
        require!(!scenario.path.contains("part") || rows.iter().all(is_in_its_folder), "has another partition's rows");
        let era = self.era_of(stream);
        require!(label.generation == Some(era.generation), "has the generation {:?}", label.generation);
        self.figures.add("files of flush_size rows", scenario.flush_size == Some(rows.len()));
        self.figures.add("files over half their size limit", rows.len() > 1 && size > scenario.max_bytes / 2);
        Ok(Object { label: label.clone(), stream: Some(stream), era, rows })
    }

    pub fn accept_delete(&self, key: &str) -> Verdict {
        let Some(object) = self.objects.get(key) else { return Ok(()) };
        let stream = object.stream.ok_or("it is a foreign object")?;
        let (index, task) = self.task_of(stream).ok_or("its stream is not in the catalog")?;
        require!(self.script.replaces(&self.scenario, index), "its stream has no finished overwrite: {task:?}");
        require!(self.is_superseded(task, object.era), "it is of {:?}, which {task:?} keeps", object.era);
        require!(self.is_in_scope(task, key), "nothing new was written to its folder");
        let unstored = self.first_unstored(task.rows(self.script.sent[index].clone()));
        unstored.map_or(Ok(()), |row| Err(format!("the new {row:?} is not stored")))
    }

    pub fn accept_ending(&mut self, failure: Option<&Failure>, promised: &mut Promised) -> Verdict {
        if let Some(violation) = self.violations.first() {
            return Err(violation.clone());
        }
        let is_undisturbed = self.mishap.is_none() && !self.has_lost_upload_to_rival;
        let has_succeeded = failure.is_none() && !self.is_dead();
        let must_fail = self.script.must_fail(&self.scenario);
        require!(!(has_succeeded && must_fail), "an unfinished sync succeeded");
        require!(!is_undisturbed || has_succeeded || must_fail, "the sync failed for no reason: {failure:?}");
        require!(
            failure.is_none_or(|failure| failure.kind != FailureKind::Config),
            "retries were cancelled: {failure:?}"
        );
        let could_abort = matches!(self.mishap, None | Some(Mishap::Stop));
        require!(!could_abort || self.uploads.is_empty(), "uploads were left open: {:?}", self.uploads.keys());
        let has_run_its_course = has_succeeded || is_undisturbed;
        let (echoed, states) = (self.echoed.len(), self.script.states.len());
        require!(!has_run_its_course || echoed == states, "{echoed} of {states} STATEs were echoed: {failure:?}");
        self.check_no_repeats()?;
        for (index, task) in self.script.tasks.clone().iter().enumerate() {
            if has_succeeded {
                promised.extend(task.rows(self.script.sent[index].clone()).map(|row| (row, self.era_of(task.stream))));
            }
            if self.script.replaces(&self.scenario, index) {
                promised.retain(|&(row, era)| row.stream != task.stream || !self.is_superseded(task, era));
                if has_run_its_course {
                    self.check_overwrite(task, self.script.sent[index].end)?;
                }
            } else {
                self.figures.add("overwrites left unfinished", task.mode != Mode::Append);
            }
        }
        let echoed_rows = self.echoed.iter().flat_map(|&id| &self.script.states[id].rows);
        promised.extend(echoed_rows.map(|&row| (row, self.era_of(row.stream))));
        let stored: Promised =
            self.objects.values().flat_map(|object| object.rows.iter().map(|&row| (row, object.era))).collect();
        promised.difference(&stored).next().map_or(Ok(()), |lost| Err(format!("the acknowledged {lost:?} is missing")))
    }

    /// Only a new attempt may repeat a row; a retried request may not.
    fn check_no_repeats(&self) -> Verdict {
        let mut seen = BTreeSet::new();
        let fresh = self.objects.values().filter(|object| object.era.attempt == self.attempt);
        let repeated = fresh.flat_map(|object| &object.rows).find(|row| !seen.insert(*row));
        repeated.map_or(Ok(()), |row| Err(format!("one attempt stored {row:?} twice")))
    }

    fn check_overwrite(&mut self, task: &Task, end: usize) -> Verdict {
        for (key, object) in self.objects_of(task.stream) {
            require!(!self.is_superseded(task, object.era) || !self.is_in_scope(task, key), "the old {key} remains");
        }
        let figure = match task.mode {
            _ if self.scenario.overwrites_partitions => "overwrites of partitions",
            Mode::ReplaceBelow(_) => "overwrites below a minimum",
            Mode::ReplaceRuns => "overwrites of earlier runs",
            _ => "overwrites of other generations",
        };
        self.figures.note(figure);
        if self.scenario.overwrites_partitions || matches!(task.mode, Mode::ReplaceBelow(_)) {
            return Ok(());
        }
        let held: Vec<Row> = self.objects_of(task.stream).flat_map(|(_, object)| object.rows.clone()).collect();
        let distinct = BTreeSet::from_iter(held.iter().copied());
        require!(distinct.iter().copied().eq(task.rows(task.rows.start..end)), "{task:?} left the rows {distinct:?}");
        self.figures.add("rows in finished overwrites", distinct.len());
        self.figures.add("rows repeated in finished overwrites", held.len() - distinct.len());
        Ok(())
    }
}
