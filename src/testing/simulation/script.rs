//! The catalog and the input of one attempt, and what they mean by the documented rules.

use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};

use super::contents::Row;
use super::scenario::{Caller, Scenario, States, Transfers, one_in, pick};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Append,
    /// With no real generations. Each attempt starts again.
    ReplaceRuns,
    /// An attempt that does not resume starts again, in a new generation.
    ReplaceGenerations {
        resumes: bool,
    },
    ReplaceBelow(i64),
}

/// One stream's part in a sync.
#[derive(Debug, Clone)]
pub struct Task {
    pub stream: usize,
    pub mode: Mode,
    pub generation: i64,
    pub rows: Range<usize>,
    /// The first row that no echoed STATE covers.
    pub resume_at: usize,
}

impl Task {
    pub fn rows(&self, numbers: Range<usize>) -> impl Iterator<Item = Row> + use<> {
        let stream = self.stream;
        numbers.map(move |number| Row { stream, number })
    }
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Record(usize),
    /// Of one task, or of all.
    State(Option<usize>),
    Status(usize, &'static str),
}

/// In the place of a task: a stream that is not in the catalog.
pub const UNKNOWN: usize = usize::MAX;

pub struct State {
    pub task: Option<usize>,
    /// For each task, the first row that comes after it.
    pub next_rows: Vec<usize>,
    /// The rows since the STATE before.
    pub rows: Vec<Row>,
    /// Where its line ends in the input.
    pub end: usize,
}

pub struct Script {
    pub tasks: Vec<Task>,
    pub input: Vec<u8>,
    /// A STATE's id is its place here.
    pub states: Vec<State>,
    /// The rows that have a staged file.
    pub files: Vec<Row>,
    /// For each task.
    pub sent: Vec<Range<usize>>,
    statuses: Vec<Option<&'static str>>,
    uncovered: Vec<Row>,
    /// The input ends in the middle of a line.
    is_torn: bool,
}

impl Script {
    pub fn write(scenario: &Scenario, tasks: &[Task], is_cut: bool, random: &mut Rng) -> Self {
        let mut steps = draw_steps(scenario, tasks, random);
        if is_cut {
            steps.truncate(random.usize(..=steps.len()));
        }
        let mut script = Self {
            tasks: tasks.to_vec(),
            input: Vec::new(),
            states: Vec::new(),
            files: Vec::new(),
            sent: tasks
                .iter()
                .map(|task| task.resume_at..task.resume_at)
                .collect(),
            statuses: vec![None; tasks.len()],
            uncovered: Vec::new(),
            is_torn: is_cut && one_in(random, 3),
        };
        steps
            .into_iter()
            .for_each(|step| script.push(scenario, step));
        if script.is_torn {
            script.input.extend(br#"{"type":"RECORD","record":{"str"#);
        } else if is_cut
            && scenario.caller == Caller::PyAirbyte
            && let Some(task) = script
                .statuses
                .iter()
                .position(Option::is_none)
                .filter(|_| random.bool())
        {
            script.push(scenario, Step::Status(task, "INCOMPLETE"));
        }
        script
    }

    fn push(&mut self, scenario: &Scenario, step: Step) {
        let named = |task: usize, key: &str| {
            let (namespace, name) = self
                .tasks
                .get(task)
                .map_or((None, "ghost"), |task| scenario.streams[task.stream]);
            let namespace =
                namespace.map_or("null".to_owned(), |namespace| format!("\"{namespace}\""));
            format!(r#""namespace":{namespace},"{key}":"{name}""#)
        };
        let line = match step {
            Step::Record(task) => {
                let row = Row {
                    stream: self.tasks[task].stream,
                    number: self.sent[task].end,
                };
                self.sent[task].end += 1;
                self.uncovered.push(row);
                // The day of the year is the partition too.
                let (part, emitted_at) = (row.partition() + 1, row.partition() * 86_400_000);
                let data = format!(
                    r#"{{"part":{part},"text":"{}"}}"#,
                    row.text(scenario.most_padding)
                );
                let name = row.file_name();
                let file = match scenario.transfers {
                    _ if !scenario.has_file(row) => String::new(),
                    Transfers::Legacy => {
                        format!(r#","file":{{"file_url":"{name}","file_relative_path":"{name}"}}"#)
                    }
                    _ => format!(
                        r#","file_reference":{{"staging_file_url":"{name}","source_file_relative_path":"{name}"}}"#
                    ),
                };
                self.files.extend(scenario.has_file(row).then_some(row));
                format!(
                    r#""RECORD","record":{{{},"emitted_at":{emitted_at},"data":{data}{file}}}"#,
                    named(task, "stream")
                )
            }
            Step::State(task) => {
                let body = match (task, scenario.states) {
                    (Some(task), _) => {
                        format!(
                            r#""type":"STREAM","stream":{{"stream_descriptor":{{{}}}}}"#,
                            named(task, "name")
                        )
                    }
                    (None, States::Global) => r#""type":"GLOBAL","global":{}"#.to_owned(),
                    (None, _) => r#""data":{}"#.to_owned(),
                };
                format!(r#""STATE","state":{{"id":{},{body}}}"#, self.states.len())
            }
            Step::Status(task, status) => {
                self.statuses[task] = Some(status);
                let body = format!(
                    r#""stream_descriptor":{{{}}},"status":"{status}""#,
                    named(task, "name")
                );
                format!(r#""TRACE","trace":{{"type":"STREAM_STATUS","stream_status":{{{body}}}}}"#)
            }
        };
        self.input
            .extend_from_slice(format!("{{\"type\":{line}}}\n").as_bytes());
        if let Step::State(task) = step {
            let is_covered = |row: &mut Row| {
                task.is_none_or(|task| task != UNKNOWN && self.tasks[task].stream == row.stream)
            };
            let rows = self.uncovered.extract_if(.., is_covered).collect();
            self.states.push(State {
                task,
                next_rows: self.sent.iter().map(|sent| sent.end).collect(),
                rows,
                end: self.input.len(),
            });
        }
    }

    pub fn catalog(&self, scenario: &Scenario, sync_id: usize) -> Value {
        let entry = |task: &Task| {
            let (namespace, name) = scenario.streams[task.stream];
            let (has_files, text) = (
                scenario.transfers == Transfers::WithRows,
                json!({"type": "string"}),
            );
            // Rows are read back by their last column, so the path's is declared before it.
            let properties = if has_files {
                json!({"part": {"type": "integer"}, "_airbyte_file_path": text, "text": text})
            } else {
                json!({"part": {"type": "integer"}, "text": text})
            };
            let schema = json!({"type": "object", "properties": properties});
            let ids = match (scenario.caller, task.mode) {
                (Caller::Custom | Caller::Shell, _) => [None; 3],
                (Caller::PyAirbyte, _) => [Some(1); 3],
                (_, Mode::Append) => [task.generation, 0, sync_id as i64].map(Some),
                (_, Mode::ReplaceBelow(minimum)) => {
                    [task.generation, minimum, sync_id as i64].map(Some)
                }
                _ => [task.generation, task.generation, sync_id as i64].map(Some),
            };
            json!({
                "stream": {"namespace": namespace, "name": name, "json_schema": schema},
                "destination_sync_mode": if task.mode == Mode::Append { "append" } else { "overwrite" },
                "include_files": has_files,
                "generation_id": ids[0],
                "minimum_generation_id": ids[1],
                "sync_id": ids[2],
            })
        };
        json!({"streams": self.tasks.iter().map(entry).collect::<Vec<_>>()})
    }

    fn has_status(&self) -> bool {
        self.statuses.iter().any(Option::is_some)
    }

    /// Whether the input lets the task's old data go.
    pub fn replaces(&self, scenario: &Scenario, task: usize) -> bool {
        let has_record = !self.sent[task].is_empty();
        let is_covered = (has_record || self.states.iter().any(|state| state.task == Some(task)))
            && self.uncovered.is_empty();
        let is_stateless =
            has_record && self.states.is_empty() && !scenario.environment().on_platform;
        match (self.tasks[task].mode, self.statuses[task]) {
            _ if self.is_torn => false,
            (Mode::Append, _) => false,
            (_, Some(status)) => status == "COMPLETE",
            (Mode::ReplaceRuns, None) => {
                scenario.assume_complete || (!self.has_status() && (is_covered || is_stateless))
            }
            (_, None) => false,
        }
    }

    pub fn must_fail(&self, scenario: &Scenario) -> bool {
        let is_unfinished = |task: usize| match self.tasks[task].mode {
            Mode::Append => false,
            Mode::ReplaceRuns if !self.has_status() => false,
            _ => !self.replaces(scenario, task),
        };
        self.is_torn
            || self.statuses.contains(&Some("INCOMPLETE"))
            || (0..self.tasks.len()).any(is_unfinished)
    }
}

fn draw_steps(scenario: &Scenario, tasks: &[Task], random: &mut Rng) -> Vec<Step> {
    let state = |task| match scenario.states {
        States::None => None,
        states => Some(Step::State((states == States::PerStream).then_some(task))),
    };
    let mut left: Vec<_> = tasks
        .iter()
        .map(|task| task.rows.end - task.resume_at)
        .enumerate()
        .collect();
    let (mut steps, mut at_the_end, rarity) = (Vec::new(), Vec::new(), pick(random, &[1, 3, 8]));
    while !left.is_empty() {
        let place = random.usize(..left.len());
        let (task, count) = (left[place].0, random.usize(1..5).min(left[place].1));
        left[place].1 -= count;
        steps.extend(std::iter::repeat_n(Step::Record(task), count));
        if scenario.has_unknown_states && one_in(random, 3) {
            steps.push(Step::State(Some(UNKNOWN)));
        }
        let is_last = left[place].1 == 0;
        steps.extend(state(task).filter(|_| {
            if is_last {
                !one_in(random, 10)
            } else {
                one_in(random, rarity)
            }
        }));
        if is_last {
            left.remove(place);
            match scenario.caller {
                Caller::Platform => at_the_end.push(Step::Status(task, "COMPLETE")),
                Caller::PyAirbyte => steps.push(Step::Status(task, "COMPLETE")),
                Caller::Custom | Caller::Shell => {}
            }
        }
    }
    [steps, at_the_end].concat()
}
