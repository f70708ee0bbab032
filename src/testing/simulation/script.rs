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
    /// Where its line ends on stdin.
    pub end: usize,
}

pub struct Script {
    pub tasks: Vec<Task>,
    /// Stdin, or one for each socket.
    pub lanes: Vec<Vec<u8>>,
    lines: Vec<(Step, String)>,
    /// Each STATE's text has its place here.
    pub states: Vec<State>,
    /// The rows that have a staged file.
    pub files: Vec<Row>,
    /// For each task.
    pub sent: Vec<Range<usize>>,
    statuses: Vec<Option<&'static str>>,
    uncovered: Vec<Row>,
    /// The input ends in the middle of a line.
    is_torn: bool,
    /// A record that a STATE covers is on no socket.
    pub has_lost_record: bool,
    pub has_early_state: bool,
}

impl Script {
    pub fn write(scenario: &Scenario, tasks: &[Task], is_cut: bool, random: &mut Rng) -> Self {
        let mut steps = draw_steps(scenario, tasks, random);
        if is_cut {
            steps.truncate(random.usize(..=steps.len()));
        }
        let mut script = Self {
            tasks: tasks.to_vec(),
            lanes: Vec::new(),
            lines: Vec::new(),
            has_lost_record: false,
            has_early_state: false,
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
        if is_cut
            && !script.is_torn
            && scenario.caller == Caller::PyAirbyte
            && let Some(task) = script
                .statuses
                .iter()
                .position(Option::is_none)
                .filter(|_| random.bool())
        {
            script.push(scenario, Step::Status(task, "INCOMPLETE"));
        }
        if scenario.sockets > 0 {
            script.disorder(is_cut, random);
        }
        script.lanes = vec![Vec::new(); scenario.sockets.max(1)];
        for (_, line) in &script.lines {
            let lane = random.usize(..script.lanes.len());
            script.lanes[lane].extend(line.bytes());
        }
        if script.is_torn {
            script.lanes[0].extend(br#"{"type":"RECORD","record":{"str"#);
        }
        script
    }

    /// On sockets, a STATE may come at any time, and a source that dies may leave out records.
    fn disorder(&mut self, is_cut: bool, random: &mut Rng) {
        let has_state_next = |&place: &usize| {
            matches!(
                self.lines[place..],
                [(Step::Record(_), _), (Step::State(_), _), ..]
            )
        };
        let covered: Vec<usize> = (0..self.lines.len()).filter(has_state_next).collect();
        if let Some(place) = random.choice(covered).filter(|_| is_cut && random.bool()) {
            self.lines.remove(place);
            self.has_lost_record = true;
        }
        for place in 0..self.lines.len() {
            if matches!(self.lines[place].0, Step::State(_)) && random.bool() {
                let earlier = random.usize(..=place);
                self.has_early_state |=
                    earlier < place && matches!(self.lines[place - 1].0, Step::Record(_));
                self.lines[earlier..=place].rotate_right(1);
            }
        }
    }

    /// Whether the sockets lack a record, or the STATE of an overwrite's last records.
    fn is_short(&self, scenario: &Scenario) -> bool {
        let lacks_a_state = |(index, task): (usize, &Task)| {
            task.mode != Mode::Append
                && self.uncovered.iter().any(|row| row.stream == task.stream)
                && self
                    .states
                    .iter()
                    .any(|state| state.task.is_none_or(|own| own == index))
        };
        self.has_lost_record
            || (scenario.sockets > 0 && self.tasks.iter().enumerate().any(lacks_a_state))
    }

    /// Then the other sockets are read only up to some point.
    pub fn has_broken_socket(&self, scenario: &Scenario) -> bool {
        scenario.sockets > 0 && (self.is_torn || self.has_lost_record)
    }

    /// The id of the next STATE that covers the task. Its records have it as their partition id.
    fn next_id(&self, task: Option<usize>) -> usize {
        1 + self
            .states
            .iter()
            .filter(|state| state.task.is_none() || state.task == task)
            .count()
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
                    r#""RECORD","record":{{{},"partition_id":"{}","emitted_at":{emitted_at},"data":{data}{file}}}"#,
                    named(task, "stream"),
                    self.next_id(Some(task))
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
                let is_covered = |row: &mut Row| {
                    task.is_none_or(|task| task != UNKNOWN && self.tasks[task].stream == row.stream)
                };
                let rows: Vec<Row> = self.uncovered.extract_if(.., is_covered).collect();
                let (place, id, count) = (self.states.len(), self.next_id(task), rows.len());
                let next_rows = self.sent.iter().map(|sent| sent.end).collect();
                self.states.push(State {
                    task,
                    next_rows,
                    rows,
                    end: 0,
                });
                let counted = format!(
                    r#""id":{id},"partition_id":"{id}","sourceStats":{{"recordCount":{count}.0}}"#
                );
                format!(r#""STATE","state":{{"place":{place},{counted},{body}}}"#)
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
        self.lines.push((step, format!("{{\"type\":{line}}}\n")));
        if let (Step::State(_), Some(state)) = (step, self.states.last_mut()) {
            state.end = self.lines.iter().map(|(_, line)| line.len()).sum();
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
            _ if self.is_torn || self.is_short(scenario) => false,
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
            || self.is_short(scenario)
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
