//! A chunk of lines as a frame of the pipeline.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use super::coverage::partition_name;
use super::lines::{Chunk, LineReader};
use super::messages::{FileReference, Message, Notice};
use super::plan::SyncPlan;
use super::tables::DELETED_AT;
use super::transfer::{self, Transfer};
use crate::error::{Error, Result};
use crate::json::{MAX_DEPTH, Scanner};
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
        let mut start = 0;
        while start < lines.len() && !batch.is_full() {
            let end =
                memchr::memchr(b'\n', &lines[start..]).map_or(lines.len(), |length| start + length);
            let line = match text {
                Some(text) => Cow::Borrowed(&text[start..end]),
                None => String::from_utf8_lossy(&lines[start..end]),
            };
            if matches!(line, Cow::Owned(_)) {
                batch.add_control(Control::InvalidUtf8);
            }
            let message = self.plan.index.decode(&line, scanner, now_millis)?;
            self.add_message(message, end - start, batch)?;
            let next = lines.len().min(end + 1);
            batch.end_message(next - start);
            start = next;
        }
        self.chunk.advance(start);
        Ok(())
    }
}

impl LineFrame {
    #[inline]
    fn add_message(&self, message: Message, size: usize, batch: &mut Batch) -> Result<()> {
        match message {
            Message::Record {
                stream,
                mut record,
                partition_id,
                file,
            } => {
                if self.plan.writes_tables && self.plan.streams[stream].is_deduplicated() {
                    record.is_delete = record.data.get(DELETED_AT).is_some();
                }
                let group = partition_id
                    .filter(|_| self.has_partitions)
                    .map(partition_name)
                    .unwrap_or_default();
                let origin = Origin {
                    group: &group,
                    bytes: size as u64,
                    place: None,
                };
                let outcome = match file {
                    None => add_record(stream, &record, origin, batch),
                    Some(file) => self.add_transfer(stream, record, *file, origin, batch),
                };
                outcome.map_err(|error| {
                    error.at(format_args!(
                        "stream {}",
                        self.plan.streams[stream].plan.name
                    ))
                })?;
            }
            Message::Other(notice) => batch.add_control(Control::Notice(notice)),
            Message::Blank => {}
        }
        Ok(())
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
            .map_err(|error| Error::system(error.fault.to_string()))?;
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
    if i128::from(record.emitted_at) >= LIKELY_MILLIS.end {
        batch.note(
            stream,
            Finding::UnlikelyEmittedAt,
            &Path::Field(&Path::Root, "emitted_at"),
        );
    }
    batch.add_record(stream, record, origin)
}
