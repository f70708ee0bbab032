//! A chunk of lines as a frame of the pipeline.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::coverage::partition_name;
use super::envelope::{Envelope, Envelopes};
use super::lines::{Chunk, LineReader};
use super::messages::{FileReference, Message, Notice};
use super::plan::SyncPlan;
use super::tables::DELETED_AT;
use super::transfer::{self, Transfer};
use crate::error::{Error, Result};
use crate::json::{Json, Kind, MAX_DEPTH, Scanner};
use crate::pipeline::{BatchBuilder, Fetched, Frame, Lane, Origin, Share, StreamId};
use crate::value::{Finding, LIKELY_MILLIS, Path, Record};

/// What a frame has beside records.
pub enum Control {
    Notice(Notice),
    Transfer(Box<Transfer>),
    /// The next line has bytes that are not UTF-8.
    InvalidUtf8,
}

pub struct LineLane {
    pub reader: LineReader,
    pub plan: Arc<SyncPlan>,
    /// Whether records are counted by their `partition_id`.
    pub has_partitions: bool,
}

impl Lane<LineFrame> for LineLane {
    fn fetch(&mut self, memory: &Arc<Share>, timeout: Duration) -> Result<Fetched<LineFrame>> {
        Ok(match self.reader.fetch(memory, timeout)? {
            Fetched::Frame(chunk) => Fetched::Frame(LineFrame {
                chunk,
                plan: self.plan.clone(),
                has_partitions: self.has_partitions,
            }),
            Fetched::Pending => Fetched::Pending,
            Fetched::End => Fetched::End,
        })
    }
}

pub struct LineFrame {
    chunk: Chunk,
    plan: Arc<SyncPlan>,
    has_partitions: bool,
}

type Batch<'a> = BatchBuilder<'a, Control>;

impl Frame for LineFrame {
    type Control = Control;

    fn remaining(&self) -> usize {
        self.chunk.lines().len()
    }

    fn decode(&mut self, batch: &mut Batch, scanner: &mut Scanner) -> Result<()> {
        let lines = self.chunk.lines();
        let text = simdutf8::basic::from_utf8(lines).ok();
        let now_millis = batch.now().as_millisecond();
        let (mut start, mut envelopes) = (0, Envelopes::default());
        while start < lines.len() && !batch.is_full() {
            let end =
                memchr::memchr(b'\n', &lines[start..]).map_or(lines.len(), |length| start + length);
            let line = match text {
                Some(text) => Cow::Borrowed(&text[start..end]),
                None => String::from_utf8_lossy(&lines[start..end]),
            };
            let size = (end - start) as u64;
            match line {
                Cow::Borrowed(line) => {
                    let is_added = self.add_known(line, &mut envelopes, batch, scanner)?;
                    if !is_added {
                        let message = self.plan.index.decode(line, scanner, now_millis)?;
                        if let Some(envelope) = self.envelope_of(line, &message) {
                            envelopes.insert(envelope);
                        }
                        self.add_message(message, size, batch)?;
                    }
                }
                Cow::Owned(line) => {
                    batch.add_control(Control::InvalidUtf8);
                    let message = self.plan.index.decode(&line, scanner, now_millis)?;
                    self.add_message(message, size, batch)?;
                }
            }
            let next = lines.len().min(end + 1);
            batch.end_message(next - start);
            start = next;
        }
        self.chunk.advance(start);
        Ok(())
    }
}

impl LineFrame {
    /// Adds the line if it is a valid record in a known envelope, and returns whether it was.
    #[inline]
    fn add_known<'a>(
        &self,
        line: &'a str,
        envelopes: &mut Envelopes<'a>,
        batch: &mut Batch,
        scanner: &mut Scanner,
    ) -> Result<bool> {
        /// The message and its record are the levels around the data.
        const DATA_DEPTH: usize = MAX_DEPTH - 2;
        let Some((envelope, data)) = envelopes.open(line) else {
            return Ok(false);
        };
        let stream = envelope.stream;
        let origin = Origin {
            group: &envelope.group,
            bytes: line.len() as u64,
            place: None,
        };
        let outcome = match batch.add_in_one_pass(stream, data, origin, scanner) {
            Some(outcome) => outcome,
            None => {
                let scanned = scanner.scan_first(data.onward, DATA_DEPTH).ok();
                let Some(scanned) = scanned.filter(|scanned| {
                    scanned.root.kind() == Kind::Object
                        && scanned.root.range().end as usize == data.length
                }) else {
                    return Ok(false);
                };
                let mut record = Record::new(scanned.root, data.emitted_at);
                record.has_non_finite = scanned.has_non_finite;
                self.mark_delete(stream, &mut record);
                batch.add_record(stream, &record, origin)
            }
        };
        outcome.map_err(|error| self.in_stream(stream, error))?;
        Ok(true)
    }

    /// `None` unless the message is a record that has nothing but its data to store or to warn of.
    fn envelope_of<'a>(&self, line: &'a str, message: &Message) -> Option<Envelope<'a>> {
        let Message::Record {
            stream,
            record,
            partition_id,
            time,
            file: None,
        } = message
        else {
            return None;
        };
        // What stands in front of a message is cut off before it is scanned.
        let is_plain = line.starts_with('{') && record.changes.is_empty() && !is_too_late(record);
        let group = || self.group_of(*partition_id).into_owned();
        is_plain.then(|| Envelope::new(line, record, *time, *stream, group()))
    }

    #[inline]
    fn add_message(&self, message: Message, size: u64, batch: &mut Batch) -> Result<()> {
        match message {
            Message::Record {
                stream,
                mut record,
                partition_id,
                file,
                ..
            } => {
                self.mark_delete(stream, &mut record);
                let origin = Origin {
                    group: &self.group_of(partition_id),
                    bytes: size,
                    place: None,
                };
                let outcome = match file {
                    None => add_record(stream, &record, origin, batch),
                    Some(file) => self.add_transfer(stream, record, *file, origin, batch),
                };
                outcome.map_err(|error| self.in_stream(stream, error))?;
            }
            Message::Other(notice) => batch.add_control(Control::Notice(notice)),
            Message::Blank => {}
        }
        Ok(())
    }

    #[inline]
    fn mark_delete(&self, stream: StreamId, record: &mut Record) {
        if self.plan.writes_tables && self.plan.streams[stream].is_deduplicated() {
            record.is_delete = record.data.get(DELETED_AT).is_some();
        }
    }

    fn group_of<'a>(&self, partition_id: Option<Json<'a>>) -> Cow<'a, str> {
        partition_id
            .filter(|_| self.has_partitions)
            .map(partition_name)
            .unwrap_or_default()
    }

    fn in_stream(&self, stream: StreamId, error: Error) -> Error {
        let name = &self.plan.streams[stream].plan.name;
        error.at(format_args!("stream {name}"))
    }

    fn add_transfer(
        &self,
        stream: StreamId,
        record: Record,
        file: FileReference,
        origin: Origin,
        batch: &mut Batch,
    ) -> Result<()> {
        let partition = batch.partition_of(stream, &record, !file.has_row)?;
        let layout = &self.plan.streams[stream].plan.layout;
        let key = layout
            .transfer_key(&partition, &file.relative_path, batch.now())
            .map_err(|problem| {
                Error::system(format!(
                    "the file's relative path {:?} {problem}. Rename the file at the source.",
                    file.relative_path
                ))
            })?;
        let data = file
            .has_row
            .then(|| transfer::with_file_path(&record, &key));
        let transfer = Transfer {
            stream,
            staged: file.staged,
            key,
            has_row: file.has_row,
        };
        batch.add_control(Control::Transfer(Box::new(transfer)));
        let Some(data) = data else { return Ok(()) };
        let mut scanner = Scanner::default();
        let scanned = scanner
            .scan(&data, MAX_DEPTH)
            .map_err(|error| Error::system(error.kind.to_string()))?;
        add_record(
            stream,
            &Record {
                data: scanned.root,
                ..record
            },
            origin,
            batch,
        )
    }
}

#[inline]
fn add_record(stream: StreamId, record: &Record, origin: Origin, batch: &mut Batch) -> Result<()> {
    if is_too_late(record) {
        batch.note(
            stream,
            Finding::UnlikelyEmittedAt,
            &Path::Field(&Path::Root, "emitted_at"),
        );
    }
    batch.add_record(stream, record, origin)
}

fn is_too_late(record: &Record) -> bool {
    i128::from(record.emitted_at) >= LIKELY_MILLIS.end
}
