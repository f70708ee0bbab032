//! Kafka as a source of the pipeline.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use super::frame::MessageFrame;
use super::lane::MessageLane;
use super::messages::Control;
use super::metrics::Metrics;
use super::readings::Readings;
use super::shutdown::Shutdown;
use super::split::Split;
use crate::error::{Error, Result};
use crate::pipeline::{
    Command, Committer, Lane, Position, Source, SplitId, SplitOffset, Stats, Uncovered,
};
use crate::telemetry::counted;

const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct KafkaSource {
    lane: Option<MessageLane>,
    readings: Arc<Readings>,
    metrics: Arc<Metrics>,
    shutdown: Arc<Shutdown>,
    open: BTreeSet<SplitId>,
    commands: VecDeque<Command>,
    last_warning: Option<Instant>,
}

impl KafkaSource {
    pub fn new(
        lane: MessageLane,
        readings: Arc<Readings>,
        metrics: Arc<Metrics>,
        shutdown: Arc<Shutdown>,
    ) -> Self {
        Self {
            lane: Some(lane),
            readings,
            metrics,
            shutdown,
            open: BTreeSet::new(),
            commands: VecDeque::new(),
            last_warning: None,
        }
    }

    fn note_dead_letter(&mut self, split: &Split, offset: i64, reason: &str) {
        let total = self.metrics.on_dead_letter();
        if self
            .last_warning
            .is_none_or(|last| last.elapsed() >= WARNING_INTERVAL)
        {
            self.last_warning = Some(Instant::now());
            warn!(
                "{}, offset {offset}: {reason} It is kept as a dead letter. That makes {} so far.",
                split.partition,
                counted(total, "dead letter")
            );
        }
    }
}

fn pass(split: &Split, offset: i64) -> Command {
    Command::Advance(SplitOffset {
        split: split.id,
        offset: offset + 1,
    })
}

impl Source for KafkaSource {
    type Frame = MessageFrame;

    fn open_lanes(&mut self) -> Vec<Box<dyn Lane<MessageFrame>>> {
        self.lane
            .take()
            .into_iter()
            .map(|lane| Box::new(lane) as _)
            .collect()
    }

    fn committer(&self) -> Option<Arc<dyn Committer>> {
        Some(self.readings.clone())
    }

    fn on_control(&mut self, control: Control, _: Position, _: &Stats) -> Result<()> {
        let command = match control {
            Control::Open(split) => {
                self.open.insert(split.id);
                let start = SplitOffset {
                    split: split.id,
                    offset: split.offsets.start,
                };
                Command::OpenSplit {
                    start,
                    number: split.partition.number,
                }
            }
            Control::Advance(to) => Command::Advance(to),
            Control::End(split) => {
                self.open.remove(&split);
                Command::EndSplit(split)
            }
            Control::Discard(split) => {
                self.open.remove(&split);
                Command::DiscardSplit(split)
            }
            Control::Tombstone(split, offset) => {
                self.metrics.on_tombstone();
                pass(&split, offset)
            }
            Control::Filtered(split, offset) => {
                self.metrics.on_filtered();
                pass(&split, offset)
            }
            Control::DeadLetter(split, offset, reason) => {
                self.note_dead_letter(&split, offset, &reason);
                pass(&split, offset)
            }
        };
        self.commands.push_back(command);
        Ok(())
    }

    /// Whatever came before a bad record is stored, of every partition.
    fn on_end(&mut self, failure: Option<(Position, Error)>, _: &Stats) -> Uncovered {
        if let Some((_, error)) = failure {
            self.shutdown.fail(error);
        }
        self.commands.extend(
            std::mem::take(&mut self.open)
                .into_iter()
                .map(Command::EndSplit),
        );
        Uncovered::Store
    }

    fn next_command(&mut self) -> Result<Option<Command>> {
        Ok(self.commands.pop_front())
    }
}
