//! Plays the platform for one seed: starts syncs, and retries each from its last echoed STATEs.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use indicatif::ProgressBar;
use jiff::Timestamp;
use tempfile::TempDir;
use tokio::runtime::Handle;
use tracing::level_filters::LevelFilter;

use super::pipes;
use super::rules::Promised;
use super::scenario::{Caller, Scenario, one_in, pick};
use super::script::{Mode, Script, Task};
use super::world::{Fuse, Mishap, Object, Shared, Trigger, World};
use crate::airbyte::{NameMapping, SyncPlan, run_sync};
use crate::config::Environment;
use crate::pipeline::Pipeline;
use crate::spool::SpillFile;
use crate::store::{Bucket, StoreErrorKind};
use crate::telemetry::{self, Progress};
use crate::testing::figures::Figures;

const SYNCS: usize = 2;
const MOST_ROWS: usize = 14;
const LONG_STREAM_ROWS: usize = 350;
const FOREIGN_KEYS: [&str; 6] = [
    "d/_SUCCESS",
    "d/u/notes.txt",
    "d/u/0.jsonl.bak",
    "d/all/0.txt",
    "d/u0",
    "e/u/0.csv",
];

struct History<'a> {
    scenario: Arc<Scenario>,
    runtime: &'a Handle,
    figures: &'a mut Figures,
    random: Rng,
    now_millis: i64,
    attempts: usize,
    /// In no order, since a connection that is made anew starts from a lower one.
    unused_generations: Vec<i64>,
    objects: BTreeMap<String, Object>,
    promised: Promised,
}

/// The error tells the first invariant that was broken.
pub fn run(seed: u64, runtime: &Handle, figures: &mut Figures) -> Result<(), String> {
    let mut random = Rng::with_seed(seed);
    let mut unused_generations: Vec<i64> = (2..50).collect();
    random.shuffle(&mut unused_generations);
    let mut history = History {
        scenario: Arc::new(Scenario::draw(&mut random)),
        runtime,
        figures,
        random,
        now_millis: 1_700_000_000_000,
        attempts: 0,
        unused_generations,
        objects: FOREIGN_KEYS
            .map(|key| (key.to_owned(), Object::default()))
            .into(),
        promised: Promised::new(),
    };
    let outcome = (1..=SYNCS).try_for_each(|sync_id| history.sync(sync_id));
    outcome.map_err(|violation| {
        format!(
            "Seed {seed}, attempt {}: {violation}\n    {:?}",
            history.attempts, history.scenario
        )
    })
}

impl History<'_> {
    fn sync(&mut self, sync_id: usize) -> Result<(), String> {
        let count = self.scenario.streams.len();
        let left_out = self.random.usize(..count * 4);
        let streams = (0..count).filter(|&stream| count == 1 || stream != left_out);
        let mut tasks: Vec<Task> = streams
            .map(|stream| self.draw_task(stream, sync_id))
            .collect();
        for unlucky_attempts in (0..=self.random.usize(..=2)).rev() {
            if self.attempt(sync_id, &mut tasks, unlucky_attempts > 0)? {
                break;
            }
        }
        Ok(())
    }

    fn draw_task(&mut self, stream: usize, sync_id: usize) -> Task {
        let generation = match self.scenario.caller {
            Caller::Platform => self.unused_generations.pop().unwrap(),
            Caller::PyAirbyte => 1,
            Caller::Custom | Caller::Shell => 0,
        };
        let mode = match (self.scenario.caller, self.random.u8(..6)) {
            (_, 0..2) => Mode::Append,
            (Caller::Platform, 2) => Mode::ReplaceBelow(self.random.i64(1..generation)),
            (Caller::Platform, draw) => Mode::ReplaceGenerations { resumes: draw > 3 },
            _ => Mode::ReplaceRuns,
        };
        let first = sync_id * 1000;
        let count = if self.scenario.has_quiet_files && stream == 0 {
            LONG_STREAM_ROWS
        } else {
            self.random.usize(..=MOST_ROWS)
        };
        Task {
            stream,
            mode,
            generation,
            rows: first..first + count,
            resume_at: first,
        }
    }

    fn draw_fuse(&mut self) -> Fuse {
        let (random, outages) = (
            &mut self.random,
            [StoreErrorKind::Retryable, StoreErrorKind::Permanent].map(Mishap::Outage),
        );
        let mishap = pick(
            random,
            &[
                Mishap::Crash,
                Mishap::Crash,
                Mishap::Stop,
                Mishap::Stop,
                outages[0],
                outages[1],
            ],
        );
        let (lit_by, most) = match random.u8(..5) {
            0 => (Trigger::Delete, 3),
            _ if self.scenario.has_quiet_files => (Trigger::Start, 1000),
            1 | 2 if self.scenario.has_large_files() => (Trigger::Upload, 8),
            _ => (Trigger::Start, pick(random, &[15, 40, 120])),
        };
        Fuse {
            mishap,
            moments: random.usize(..most),
            lit_by,
        }
    }

    /// Tells whether the sync is done.
    fn attempt(
        &mut self,
        sync_id: usize,
        tasks: &mut [Task],
        is_unlucky: bool,
    ) -> Result<bool, String> {
        let is_cut = is_unlucky && one_in(&mut self.random, 3);
        let has_fuse = is_unlucky && (!is_cut || one_in(&mut self.random, 4));
        self.attempts += 1;
        self.figures.note("attempts");
        self.figures.add("inputs cut", is_cut);
        self.figures.add(
            "attempts resumed from a STATE",
            tasks.iter().any(|task| task.resume_at > task.rows.start),
        );
        let script = Script::write(&self.scenario, tasks, is_cut, &mut self.random);
        self.figures
            .add("records lost on a socket", script.has_lost_record);
        self.figures
            .add("STATEs sent before their records", script.has_early_state);
        let shared = Shared(Arc::new(Mutex::new(World {
            scenario: self.scenario.clone(),
            staging: self.stage(&script),
            replaced: Vec::new(),
            script,
            attempt: self.attempts,
            random: self.random.fork(),
            now_millis: self.now_millis,
            objects: take(&mut self.objects),
            uploads: BTreeMap::new(),
            echoed: Vec::new(),
            has_rivals: is_unlucky && one_in(&mut self.random, 3),
            has_lost_upload_to_rival: false,
            has_deleted: false,
            fuse: has_fuse.then(|| self.draw_fuse()),
            mishap: None,
            stop: Default::default(),
            figures: Figures::default(),
            violations: Vec::new(),
        })));
        let ((plan, pipeline), for_log) = (self.prepare(&shared, sync_id), shared.clone());
        let log = telemetry::subscriber(LevelFilter::DEBUG, move |_, message| for_log.log(message));
        let failure = tracing::subscriber::with_default(log, || {
            run_sync(
                Arc::new(plan),
                pipeline,
                pipes::channel(&shared),
                Arc::new(shared.clone()),
            )
        })
        .err();
        let mut world = shared.lock();
        let verdict = world.accept_ending(failure.as_ref(), &mut self.promised);
        let is_done = failure.is_none() && !is_cut && !world.is_dead();
        // What is left of the run's requests ends with its process.
        (world.fuse, world.mishap, world.staging) = (None, Some(Mishap::Crash), None);
        (self.objects, self.now_millis) = (take(&mut world.objects), world.now_millis + 1);
        self.figures.merge(take(&mut world.figures));
        self.prepare_retry(tasks, &world);
        verdict.map(|()| is_done)
    }

    fn stage(&self, script: &Script) -> Option<TempDir> {
        let folder = (!script.files.is_empty()).then(|| tempfile::tempdir().unwrap())?;
        for row in &script.files {
            let path = folder.path().join(row.file_name());
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, row.file(self.scenario.most_padding)).unwrap();
        }
        Some(folder)
    }

    fn prepare_retry(&mut self, tasks: &mut [Task], world: &World) {
        for task in tasks {
            match task.mode {
                Mode::ReplaceRuns => {}
                Mode::ReplaceGenerations { resumes: false } => {
                    task.generation = self.unused_generations.pop().unwrap()
                }
                _ => {
                    let covered = world
                        .echoed
                        .iter()
                        .flat_map(|&id| &world.script.states[id].rows);
                    let ends = covered
                        .filter(|row| row.stream == task.stream)
                        .map(|row| row.number + 1);
                    task.resume_at = ends.fold(task.resume_at, usize::max);
                }
            }
        }
    }

    fn prepare(&self, shared: &Shared, sync_id: usize) -> (SyncPlan, Pipeline) {
        let (config, world, for_clock) = (self.scenario.config(), shared.lock(), shared.clone());
        let time = |millis| Timestamp::from_millisecond(millis).unwrap();
        let staging_folder = world
            .staging
            .as_ref()
            .map(|folder| folder.path().to_owned())
            .unwrap_or_default();
        let environment = Environment {
            staging_folder,
            ..self.scenario.environment()
        };
        let mut plan = SyncPlan::new(&config, &environment, time(self.now_millis)).unwrap();
        let catalog = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &catalog,
            world.script.catalog(&self.scenario, sync_id).to_string(),
        )
        .unwrap();
        plan.add_catalog(&config, catalog.path(), &NameMapping::default())
            .unwrap();
        let pipeline = Pipeline {
            run_id: plan.run_id.clone(),
            plans: plan.plans.clone(),
            budget: self.scenario.budget.clone(),
            bucket: Arc::new(Bucket::new(Arc::new(shared.clone()), config.retries)),
            spill: Arc::new(SpillFile::new(
                environment.temp_folder,
                self.scenario.budget.spill,
            )),
            progress: Arc::new(Progress::new(ProgressBar::hidden())),
            clock: Arc::new(move || time(for_clock.lock().now_millis)),
            runtime: self.runtime.clone(),
            stop: world.stop.clone(),
        };
        (plan, pipeline)
    }
}
