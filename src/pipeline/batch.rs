//! A worker's first job: turns a chunk of lines into rows, checkpoints and notes for the sequencer.

use std::borrow::Cow;
use std::ops::Range;

use super::Engine;
use super::encoders::BatchEncoders;
use super::reader::Chunk;
use super::seam::{FileReference, Message, Scope, Status};
use super::transfer::Transfer;
use crate::compare::same;
use crate::error::{Error, Result};
use crate::format::{FILE_PATH, RowScratch};
use crate::json::{MAX_DEPTH, Scanner, text};
use crate::value::{ColumnCount, Finding, LIKELY_MILLIS, Path, Record, RowChanges};

#[derive(Default)]
pub struct BatchScratch {
    scanner: Scanner,
    row: RowScratch,
}

#[derive(Default)]
pub struct Batch {
    /// Each with its line's place in the batch, from 0.
    pub items: Vec<(u64, Item)>,
    pub bytes: Vec<u8>,
    pub rows: Vec<Row>,
    pub partitions: String,
    pub findings: Vec<ColumnCount>,
    /// Whether any line is a message of a known type.
    pub has_message: bool,
    pub lines: u64,
    pub input_bytes: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub length: usize,
    pub weight: usize,
}

pub enum Item {
    Run(Run),
    Checkpoint(Scope, Vec<u8>),
    Status(Option<usize>, Status),
    Transfer(Box<Transfer>),
    SourceFailed(String),
    OtherCommand(&'static str),
    UnknownType,
    Stray,
    InvalidUtf8,
    /// Always the last item.
    Failed(Error),
}

/// Neighbouring rows of one stream and partition.
pub struct Run {
    pub stream: usize,
    pub partition: Range<usize>,
    pub rows: Range<usize>,
    /// Where the first row starts in the batch's bytes.
    pub start: usize,
}

struct Builder<'a> {
    engine: &'a Engine,
    now: jiff::Timestamp,
    scratch: &'a mut RowScratch,
    encoders: BatchEncoders,
    batch: Batch,
}

impl Batch {
    /// Takes lines from `chunk` until it is empty, or the rows would outgrow its lease.
    pub fn build(chunk: &mut Chunk, engine: &Engine, scratch: &mut BatchScratch) -> Self {
        let (lines, now) = (chunk.lines(), (engine.clock)());
        let room = 2 * engine.budget.chunk_size.max(lines.len());
        let bytes = Vec::with_capacity(lines.len() + lines.len() / 4);
        let batch = Self {
            bytes,
            ..Self::default()
        };
        scratch.row.raw_ids.reseed(now.as_millisecond());
        let mut builder = Builder {
            engine,
            now,
            scratch: &mut scratch.row,
            encoders: BatchEncoders::default(),
            batch,
        };
        let text = simdutf8::basic::from_utf8(lines).ok();
        let mut start = 0;
        while start < lines.len()
            && builder.batch.memory() + builder.scratch.row_changes.findings.memory() < room
        {
            let end =
                memchr::memchr(b'\n', &lines[start..]).map_or(lines.len(), |length| start + length);
            let line = text.map_or_else(
                || String::from_utf8_lossy(&lines[start..end]),
                |text| text[start..end].into(),
            );
            if matches!(line, Cow::Owned(_)) {
                builder.push(Item::InvalidUtf8);
            }
            if let Err(failure) = builder.add_line(&line, &mut scratch.scanner) {
                builder.push(Item::Failed(failure));
                break;
            }
            builder.batch.lines += 1;
            start = lines.len().min(end + 1);
        }
        chunk.advance(start);
        Self {
            input_bytes: start,
            findings: builder.scratch.row_changes.findings.take(),
            ..builder.batch
        }
    }

    fn memory(&self) -> usize {
        self.bytes.len()
            + self.partitions.len()
            + self.items.len() * size_of::<(u64, Item)>()
            + self.rows.len() * size_of::<Row>()
    }
}

impl Builder<'_> {
    fn push(&mut self, item: Item) {
        self.batch.items.push((self.batch.lines, item));
    }

    fn add_line(&mut self, line: &str, scanner: &mut Scanner) -> Result<()> {
        let message = self
            .engine
            .decoder
            .decode(line, scanner, self.now.as_millisecond())?;
        self.batch.has_message |= !matches!(
            message,
            Message::UnknownType | Message::Stray | Message::Blank
        );
        match message {
            Message::Record {
                stream,
                record,
                file,
            } => {
                let outcome = match file {
                    None => self.add_row(stream, &record),
                    Some(file) => self.add_transfer(stream, record, *file),
                };
                outcome.map_err(|failure| {
                    failure.at(format_args!(
                        "stream {}",
                        self.engine.plan.streams[stream].name
                    ))
                })?;
            }
            Message::Checkpoint { scope, body } => self.push(Item::Checkpoint(scope, body)),
            Message::Status { stream, status } => self.push(Item::Status(stream, status)),
            Message::SourceFailed(message) => self.push(Item::SourceFailed(message)),
            Message::OtherCommand(command) => self.push(Item::OtherCommand(command)),
            Message::UnknownType => self.push(Item::UnknownType),
            Message::Stray => self.push(Item::Stray),
            Message::Ignored | Message::Blank => {}
        }
        Ok(())
    }

    fn add_row(&mut self, stream: usize, record: &Record) -> Result<()> {
        let (plan, batch) = (&self.engine.plan.streams[stream], &mut self.batch);
        let encoder = self.encoders.get(
            stream,
            &self.engine.plan.encoders,
            self.engine.budget.workers,
        )?;
        self.scratch.row_changes.findings.start_row(stream);
        encoder.start_row(record, self.scratch);
        if i128::from(record.emitted_at) >= LIKELY_MILLIS.end {
            self.scratch.row_changes.findings.note(
                Finding::UnlikelyEmittedAt,
                &Path::Field(&Path::Root, "emitted_at"),
            );
        }
        let (start, partition_start) = (batch.bytes.len(), batch.partitions.len());
        if let Some(partitioner) = &plan.layout.partitioner {
            partitioner.push(
                record,
                self.now,
                &mut self.scratch.row_changes,
                &mut batch.partitions,
            );
        }
        let weight = encoder.push_row(record, self.scratch, &mut batch.bytes)?;
        batch.rows.push(Row {
            length: batch.bytes.len() - start,
            weight,
        });
        let partition = partition_start..batch.partitions.len();
        let partitions = batch.partitions.as_bytes();
        match batch.items.last_mut() {
            Some((_, Item::Run(run)))
                if run.stream == stream
                    && same(
                        &partitions[run.partition.clone()],
                        &partitions[partition.clone()],
                    ) =>
            {
                batch.partitions.truncate(partition_start);
                run.rows.end += 1;
            }
            _ => {
                let rows = batch.rows.len() - 1..batch.rows.len();
                batch.items.push((
                    batch.lines,
                    Item::Run(Run {
                        stream,
                        partition,
                        rows,
                        start,
                    }),
                ));
            }
        }
        Ok(())
    }

    fn add_transfer(&mut self, stream: usize, record: Record, file: FileReference) -> Result<()> {
        let layout = &self.engine.plan.streams[stream].layout;
        let mut partition = String::new();
        if let Some(partitioner) = &layout.partitioner {
            // What the partitioner finds is counted with the file's row, if it has one.
            let row_changes = if file.has_row {
                &mut RowChanges::default()
            } else {
                &mut self.scratch.row_changes
            };
            row_changes.findings.start_row(stream);
            partitioner.push(&record, self.now, row_changes, &mut partition);
        }
        let key = layout
            .transfer_key(&partition, &file.relative_path)
            .map_err(|problem| {
                Error::system(format!(
                    "the file's relative path {:?} {problem}. Rename the file at the source.",
                    file.relative_path
                ))
            })?;
        let data = with_file_path(&record, &key);
        self.push(Item::Transfer(Box::new(Transfer {
            stream,
            staged: file.staged,
            key,
            has_row: file.has_row,
        })));
        if !file.has_row {
            return Ok(());
        }
        let mut scanner = Scanner::default();
        let scanned = scanner
            .scan(&data, MAX_DEPTH)
            .map_err(|error| Error::system(error.fault.to_string()))?;
        self.add_row(
            stream,
            &Record {
                data: scanned.root,
                ..record
            },
        )
    }
}

/// The record's text, with the key of its file as the last field.
fn with_file_path(record: &Record, key: &str) -> String {
    let mut data = b"{".to_vec();
    for (name, value) in record
        .data
        .members()
        .filter(|(name, _)| !name.is(FILE_PATH))
    {
        data.extend([name.raw_bytes(), b":", value.raw_bytes(), b","].concat());
    }
    text::push_quoted(FILE_PATH, &mut data);
    data.push(b':');
    text::push_quoted(key, &mut data);
    data.push(b'}');
    String::from_utf8_lossy(&data).into_owned()
}
