//! The invariants: at each echo, write and delete, and at the end of each attempt.
//!
//! They go by the rows in each object, and share no logic with the connector.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::contents::Row;
use super::scenario::Transfers;
use super::script::{Mode, Task, UNKNOWN};
use super::world::{Era, Mishap, Object, World};
use crate::error::{Error, ErrorKind};
use crate::store::ObjectMetadata;

type Verdict<T = ()> = Result<T, String>;
/// Rows that an echo or a successful exit has vouched for.
pub type Promised = BTreeSet<(Row, Era)>;

#[derive(Default)]
struct Backlog {
    rows: usize,
    bytes: usize,
}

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
        self.script
            .tasks
            .iter()
            .enumerate()
            .find(|(_, task)| task.stream == stream)
    }

    fn era_of(&self, stream: usize) -> Era {
        Era {
            attempt: self.attempt,
            generation: self.task_of(stream).map_or(0, |(_, task)| task.generation),
        }
    }

    fn objects_of(&self, stream: usize) -> impl Iterator<Item = (&String, &Object)> {
        self.objects
            .iter()
            .filter(move |(_, object)| object.stream == Some(stream))
    }

    /// The first of `rows` that this attempt has not stored.
    fn first_unstored(&self, mut rows: impl Iterator<Item = Row>) -> Option<Row> {
        let fresh: Vec<_> = self
            .objects
            .values()
            .filter(|object| object.era.attempt == self.attempt)
            .collect();
        rows.find(|row| {
            !fresh
                .iter()
                .any(|object| object.stream == Some(row.stream) && object.rows.contains(row))
        })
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
        let id = id
            .map(|id| id as usize)
            .filter(|&id| id < states.len())
            .ok_or("an echo is garbled")?;
        let due = (0..states.len())
            .find(|other| states[*other].task == states[id].task && !self.echoed.contains(other));
        self.echoed.push(id);
        self.figures.note("echoes");
        self.figures
            .add("echoes on several sockets", self.scenario.sockets > 1);
        self.figures.add(
            "echoes of unknown streams",
            states[id].task == Some(UNKNOWN),
        );
        let is_passed =
            |other: usize| states[other].task == Some(UNKNOWN) && !self.echoed.contains(&other);
        self.figures.add(
            "echoes that passed an unknown stream's",
            (0..id).any(is_passed),
        );
        require!(
            due == Some(id),
            "STATE {id} was echoed when {due:?} was due"
        );
        let covered = &states[id].rows;
        require!(
            records == covered.len() as u64,
            "STATE {id} covers {} rows, but counts {records}",
            covered.len()
        );
        let unstored = self.first_unstored(covered.iter().copied());
        unstored.map_or(Ok(()), |row| {
            Err(format!("STATE {id} was echoed before {row:?} was stored"))
        })
    }

    pub fn accept_file(
        &mut self,
        key: &str,
        file: Bytes,
        metadata: &ObjectMetadata,
    ) -> Verdict<Object> {
        let (scenario, size) = (&self.scenario, file.len());
        if metadata.is_transferred {
            return self.accept_transfer(key, &file, metadata);
        }
        let rows = scenario
            .format
            .read(file, scenario.most_padding)
            .map_err(|error| format!("is unreadable: {error}"))?;
        let stream = rows.first().ok_or("has no rows")?.stream;
        require!(rows.iter().all(|row| row.stream == stream), "mixes streams");
        require!(
            scenario.sockets > 1 || rows.is_sorted_by(|first, second| first < second),
            "has rows repeated or out of order"
        );
        require!(
            size <= scenario.max_bytes || rows.len() == 1,
            "has {size} bytes"
        );
        require!(
            scenario.flush_size.is_none_or(|most| rows.len() <= most),
            "has {} rows",
            rows.len()
        );
        let is_in_its_folder = |row: &Row| key.contains(&format!("part={}/", row.partition() + 1));
        require!(
            !scenario.path.contains("part") || rows.iter().all(is_in_its_folder),
            "has another partition's rows"
        );
        let without_file = rows
            .iter()
            .find(|&&row| scenario.has_file(row) && !self.has_transferred(row));
        require!(
            without_file.is_none(),
            "has {without_file:?} before its file was stored"
        );
        let era = self.era_of(stream);
        require!(
            metadata.generation == Some(era.generation),
            "has the generation {:?}",
            metadata.generation
        );
        self.figures.add(
            "files of flush_size rows",
            scenario.flush_size == Some(rows.len()),
        );
        self.figures.add(
            "files over half their size limit",
            rows.len() > 1 && size > scenario.max_bytes / 2,
        );
        Ok(Object {
            metadata: metadata.clone(),
            stream: Some(stream),
            era,
            rows,
            file_of: None,
            size,
        })
    }

    fn has_transferred(&self, row: Row) -> bool {
        self.objects
            .values()
            .any(|object| object.file_of == Some(row) && object.era.attempt == self.attempt)
    }

    fn accept_transfer(
        &mut self,
        key: &str,
        file: &[u8],
        metadata: &ObjectMetadata,
    ) -> Verdict<Object> {
        let row = Row::of_file(file, self.scenario.most_padding).ok_or("is a garbled file")?;
        require!(
            key.ends_with(&format!("/{}", row.file_name())),
            "is the file of {row:?}"
        );
        let era = self.era_of(row.stream);
        require!(
            metadata.generation == Some(era.generation),
            "has the generation {:?}",
            metadata.generation
        );
        self.figures.note("files transferred");
        // In the legacy form, the file is all that is stored of its record.
        let rows = Vec::from_iter((self.scenario.transfers == Transfers::Legacy).then_some(row));
        Ok(Object {
            metadata: metadata.clone(),
            stream: Some(row.stream),
            era,
            rows,
            file_of: Some(row),
            size: file.len(),
        })
    }

    /// The long stream's files that lie wholly after its first STATE that has not been echoed. A
    /// crash repeats them.
    fn backlog(&self) -> Backlog {
        let Some((task, _)) = self.task_of(0) else {
            return Backlog::default();
        };
        let mut waiting = self
            .script
            .states
            .iter()
            .enumerate()
            .filter(|(id, _)| !self.echoed.contains(id));
        let first = waiting.find(|(_, state)| state.task.is_none_or(|own| own == task));
        let next_row = first.map_or(usize::MAX, |(_, state)| state.next_rows[task]);
        let fresh = self
            .objects_of(0)
            .map(|(_, object)| object)
            .filter(|object| object.era.attempt == self.attempt);
        let behind = fresh.filter(|object| {
            object
                .rows
                .first()
                .is_some_and(|row| row.is_busy() && row.number >= next_row)
        });
        behind.fold(Backlog::default(), |sum, object| Backlog {
            rows: sum.rows + object.rows.len(),
            bytes: sum.bytes + object.size,
        })
    }

    /// The process may crash at any moment, so this holds after every write.
    pub fn check_backlog(&mut self) -> Verdict {
        /// Three streams in three partitions.
        const MOST_QUIET_FILES: usize = 9;
        /// The file that passes the threshold, and those that are under way until the quiet ones
        /// are stored.
        const FILES_UNDER_WAY: usize = 3;
        let (scenario, Backlog { rows, bytes }) = (&self.scenario, self.backlog());
        self.figures.add(
            "writes behind a quiet file",
            scenario.has_quiet_files && rows > 0,
        );
        let threshold = scenario
            .max_bytes
            .max(MOST_QUIET_FILES * scenario.budget.backlog_per_file as usize);
        let bound = threshold + FILES_UNDER_WAY * scenario.max_bytes;
        require!(
            !scenario.has_quiet_files || bytes <= bound,
            "a crash would repeat {rows} rows of {bytes} bytes, past {bound}"
        );
        Ok(())
    }

    pub fn accept_delete(&self, key: &str) -> Verdict {
        let Some(object) = self.objects.get(key) else {
            return Ok(());
        };
        let stream = object.stream.ok_or("it is a foreign object")?;
        let (index, task) = self
            .task_of(stream)
            .ok_or("its stream is not in the catalog")?;
        require!(
            self.script.replaces(&self.scenario, index),
            "its stream has no finished overwrite: {task:?}"
        );
        require!(
            self.is_superseded(task, object.era),
            "it is of {:?}, which {task:?} keeps",
            object.era
        );
        require!(
            self.is_in_scope(task, key),
            "nothing new was written to its folder"
        );
        let unstored = self.first_unstored(task.rows(self.script.sent[index].clone()));
        unstored.map_or(Ok(()), |row| Err(format!("the new {row:?} is not stored")))
    }

    pub fn accept_ending(&mut self, failure: Option<&Error>, promised: &mut Promised) -> Verdict {
        if let Some(violation) = self.violations.first() {
            return Err(violation.clone());
        }
        let is_undisturbed = self.mishap.is_none() && !self.has_lost_upload_to_rival;
        let has_succeeded = failure.is_none() && !self.is_dead();
        let must_fail = self.script.must_fail(&self.scenario);
        require!(
            !(has_succeeded && must_fail),
            "an unfinished sync succeeded"
        );
        require!(
            !is_undisturbed || has_succeeded || must_fail,
            "the sync failed for no reason: {failure:?}"
        );
        require!(
            failure.is_none_or(|failure| failure.kind != ErrorKind::Config),
            "retries were cancelled: {failure:?}"
        );
        let could_abort = matches!(self.mishap, None | Some(Mishap::Stop));
        require!(
            !could_abort || self.uploads.is_empty(),
            "uploads were left open: {:?}",
            self.uploads.keys()
        );
        let has_run_its_course = has_succeeded || is_undisturbed;
        // A failed sync discards rows that an unknown stream's STATE waits for.
        let is_owed = |id: &usize| {
            has_succeeded
                || (self.script.states[*id].task != Some(UNKNOWN)
                    && !self.script.has_broken_socket(&self.scenario))
        };
        let buffered = (0..self.script.states.len())
            .filter(is_owed)
            .find(|id| !self.echoed.contains(id));
        require!(
            !has_run_its_course || buffered.is_none(),
            "STATE {buffered:?} was not echoed: {failure:?}"
        );
        let is_staged = |row: &Row| {
            self.staging
                .as_ref()
                .is_some_and(|folder| folder.path().join(row.file_name()).exists())
        };
        for row in &self.script.files {
            require!(
                is_staged(row) || self.has_transferred(*row),
                "the staged file of {row:?} was deleted unsent"
            );
            require!(
                !has_succeeded || !is_staged(row),
                "the staged file of {row:?} was left"
            );
        }
        for &(row, era) in self
            .replaced
            .iter()
            .filter(|_| self.scenario.transfers == Transfers::Legacy)
        {
            if promised.remove(&(row, era)) {
                promised.insert((row, self.era_of(row.stream)));
            }
        }
        self.check_no_repeats()?;
        for (index, task) in self.script.tasks.clone().iter().enumerate() {
            if has_succeeded {
                promised.extend(
                    task.rows(self.script.sent[index].clone())
                        .map(|row| (row, self.era_of(task.stream))),
                );
            }
            if self.script.replaces(&self.scenario, index) {
                promised.retain(|&(row, era)| {
                    row.stream != task.stream || !self.is_superseded(task, era)
                });
                if has_run_its_course {
                    self.check_overwrite(task, self.script.sent[index].end)?;
                }
            } else {
                self.figures
                    .add("overwrites left unfinished", task.mode != Mode::Append);
            }
        }
        let echoed_rows = self
            .echoed
            .iter()
            .flat_map(|&id| &self.script.states[id].rows);
        promised.extend(echoed_rows.map(|&row| (row, self.era_of(row.stream))));
        let stored: Promised = self
            .objects
            .values()
            .flat_map(|object| object.rows.iter().map(|&row| (row, object.era)))
            .collect();
        promised.difference(&stored).next().map_or(Ok(()), |lost| {
            Err(format!("the acknowledged {lost:?} is missing"))
        })
    }

    /// Only a new attempt may repeat a row; a retried request may not.
    fn check_no_repeats(&self) -> Verdict {
        let mut seen = BTreeSet::new();
        let fresh = self
            .objects
            .values()
            .filter(|object| object.era.attempt == self.attempt);
        let repeated = fresh
            .flat_map(|object| &object.rows)
            .find(|row| !seen.insert(*row));
        repeated.map_or(Ok(()), |row| {
            Err(format!("one attempt stored {row:?} twice"))
        })
    }

    fn check_overwrite(&mut self, task: &Task, end: usize) -> Verdict {
        for (key, object) in self.objects_of(task.stream) {
            require!(
                !self.is_superseded(task, object.era) || !self.is_in_scope(task, key),
                "the old {key} remains"
            );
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
        let held: Vec<Row> = self
            .objects_of(task.stream)
            .flat_map(|(_, object)| object.rows.clone())
            .collect();
        let distinct = BTreeSet::from_iter(held.iter().copied());
        require!(
            distinct.iter().copied().eq(task.rows(task.rows.start..end)),
            "{task:?} left the rows {distinct:?}"
        );
        self.figures
            .add("rows in finished overwrites", distinct.len());
        self.figures.add(
            "rows repeated in finished overwrites",
            held.len() - distinct.len(),
        );
        Ok(())
    }
}
