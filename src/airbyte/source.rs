//! Airbyte's input as a source of the pipeline.

use std::sync::Arc;

use tracing::warn;

use super::completion::{Completion, InputProgress, StreamProgress};
use super::frame::{Control, LineFrame};
use super::input_log::{InputLog, Line};
use super::messages::Notice;
use super::plan::SyncPlan;
use super::states::States;
use super::written::Written;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{
    Acknowledger, Attachment, Command, DataFile, Lane, Origin, Position, Scope, Source, Stats,
    StreamId, Uncovered,
};

pub struct AirbyteSource {
    plan: Arc<SyncPlan>,
    lanes: Vec<Box<dyn Lane<LineFrame>>>,
    /// Each lane's path; empty on stdin.
    sockets: Vec<String>,
    states: Box<dyn States>,
    /// The file of the last message, until the pipeline asks for it.
    attachment: Option<Attachment>,
    acknowledger: Arc<dyn Acknowledger>,
    input: InputProgress,
    streams: Vec<StreamProgress>,
    source_error: Option<String>,
    pub log: InputLog,
    pub written: Written,
    /// Known once the input has ended.
    pub completion: Completion,
}

fn line(sockets: &[String], position: Position) -> Line<'_> {
    Line {
        number: position.offset + 1,
        socket: sockets.get(position.lane).map(String::as_str),
    }
}

impl Source for AirbyteSource {
    type Frame = LineFrame;

    fn open_lanes(&mut self) -> Vec<Box<dyn Lane<LineFrame>>> {
        std::mem::take(&mut self.lanes)
    }

    fn acknowledger(&self) -> Option<Arc<dyn Acknowledger>> {
        Some(self.acknowledger.clone())
    }

    fn on_records(&mut self, stream: StreamId, count: u64, origin: Origin) {
        self.states.add_records(stream, count, origin);
    }

    fn on_control(&mut self, control: Control, position: Position, _: &Stats) -> Result<()> {
        match control {
            Control::Notice(notice) => self.take_notice(notice, position),
            Control::Transfer(transfer) => {
                let (stream, has_row) = (transfer.stream, transfer.has_row);
                self.attachment = Some(transfer.into_attachment(self.plan.clone()));
                if !has_row {
                    self.states.add_records(stream, 1, Origin::default());
                }
            }
            Control::InvalidUtf8 => self.log.invalid_utf8(line(&self.sockets, position)),
        }
        Ok(())
    }

    fn on_end(&mut self, failure: Option<(Position, Error)>, stats: &Stats) -> Uncovered {
        let failure = match failure {
            // A socket that fails is no bad input, and its error names it.
            Some((position, error))
                if error.kind == ErrorKind::System || self.sockets.is_empty() =>
            {
                Some(error.at(format!("Bad input at {}", line(&self.sockets, position))))
            }
            Some((_, error)) => Some(error),
            None => self.states.finish().err(),
        };
        self.completion = match failure {
            Some(error) => self.cut_short(error),
            None => self.judge(stats),
        };
        match self.completion.failure {
            None => Uncovered::Store,
            Some(_) => Uncovered::DiscardExcept(self.completion.replaced.iter().copied().collect()),
        }
    }

    fn next_command(&mut self) -> Result<Option<Command>> {
        // A STATE may cover the attachment, so that goes first.
        match self.attachment.take() {
            Some(attachment) => Ok(Some(Command::Attach(attachment))),
            None => self.states.next_checkpoint(),
        }
    }

    fn on_stored(&mut self, file: &DataFile) {
        self.written.add(&self.plan, file);
    }
}

impl AirbyteSource {
    pub fn new(
        plan: Arc<SyncPlan>,
        lanes: Vec<Box<dyn Lane<LineFrame>>>,
        sockets: Vec<String>,
        states: Box<dyn States>,
        acknowledger: Arc<dyn Acknowledger>,
        written: Written,
    ) -> Self {
        Self {
            input: InputProgress {
                on_platform: plan.on_platform,
                assume_complete: plan.assume_complete,
                writes_tables: plan.writes_tables,
                ..InputProgress::default()
            },
            streams: vec![StreamProgress::default(); plan.streams.len()],
            plan,
            lanes,
            sockets,
            states,
            attachment: None,
            acknowledger,
            source_error: None,
            log: InputLog::default(),
            written,
            completion: Completion::default(),
        }
    }

    fn take_notice(&mut self, notice: Notice, position: Position) {
        let line = line(&self.sockets, position);
        match notice {
            Notice::UnknownType | Notice::Stray => self.input.has_other_text = true,
            _ => self.input.has_message = true,
        }
        match notice {
            Notice::State(state) => {
                self.input.has_state = true;
                match state.scope {
                    Scope::Stream(stream) => self.streams[stream].has_own_state = true,
                    Scope::Unknown => self.log.unknown_state(line),
                    Scope::All => {}
                }
                self.states.add_state(state);
            }
            Notice::Status(stream, status) => {
                self.input.has_status = true;
                if let Some(stream) = stream {
                    self.streams[stream].status = self.streams[stream].status.max(status);
                }
            }
            Notice::SourceFailed(message) => match self.source_error {
                None => self.source_error = Some(message),
                Some(_) => warn!("The source also failed with {message}."),
            },
            Notice::OtherCommand(command) => self.input.other_command = Some(command),
            Notice::UnknownType => self.log.unknown_type(),
            Notice::Stray => self.log.stray(line),
            Notice::Ignored => {}
        }
    }

    fn cut_short(&self, error: Error) -> Completion {
        if let Some(message) = &self.source_error {
            warn!("The source failed with {message}.");
        }
        Completion::failed(error)
    }

    fn judge(&self, stats: &Stats) -> Completion {
        let has_record = stats.total_records() > 0;
        let input = InputProgress {
            has_record,
            source_failed: self.source_error.is_some(),
            has_message: self.input.has_message || has_record,
            covers_every_record: self.states.cover_every_record(),
            ..self.input
        };
        let streams = self.plan.streams.iter().enumerate().map(|(id, stream)| {
            let progress = StreamProgress {
                records: stats.records(id),
                ..self.streams[id]
            };
            (stream.plan.name.as_str(), stream.replaces, progress)
        });
        Completion::judge(streams, input, self.source_error.as_deref())
    }
}
