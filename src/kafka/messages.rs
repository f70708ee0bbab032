//! Neighbouring messages, copied out of librdkafka's buffers, and the orders between them.

use std::ops::Range;
use std::sync::Arc;

use super::bad_record::{RecordError, Stage};
use super::message::Message;
use super::planner::Registered;
use super::prefetch::prefetch_after;
use super::schemas::SchemaTable;
use super::split::Split;
use crate::layout::Partitioner;
use crate::pipeline::{BatchBuilder, Origin, SplitId, SplitOffset};
use crate::value::{Finding, Path, Record, RecordText};

pub type Batch<'a> = BatchBuilder<'a, Control>;

/// What has become of a message that is no bad record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Stored,
    Tombstone,
    Filtered,
}

/// What a frame has beside rows.
#[derive(Clone)]
pub enum Control {
    Open(Arc<Split>),
    Advance(SplitOffset),
    End(SplitId),
    Discard(SplitId),
    Tombstone(Arc<Split>, i64),
    /// A transform has dropped the record.
    Filtered(Arc<Split>, i64),
    /// With the reason. If the letter goes to a file, its row comes just before this.
    DeadLetter(Arc<Split>, i64, String),
}

/// Where some bytes lie in a frame.
type Span = Option<Range<u32>>;

pub enum Entry {
    Message(StoredMessage),
    Control(Control),
}

pub struct StoredMessage {
    /// Its split's place in the frame.
    pub split: u32,
    offset: i64,
    timestamp: Option<i64>,
    key: Span,
    value: Span,
    headers: Range<u32>,
}

impl StoredMessage {
    /// Its value, if it has one and a timestamp. `text` is that of [`Messages::text`].
    #[inline]
    pub fn value_in<'a>(&self, text: &'a str) -> Option<RecordText<'a>> {
        let place = self.value.as_ref()?;
        Some(RecordText {
            onward: text.get(place.start as usize..)?,
            length: place.len(),
            emitted_at: self.timestamp?,
            converts: false,
        })
    }
}

#[derive(Default)]
pub struct Messages {
    bytes: Vec<u8>,
    pub entries: Vec<Entry>,
    headers: Vec<(Span, Span)>,
    /// A split is listed again whenever another has come between.
    splits: Vec<Arc<Split>>,
    pub schemas: SchemaTable,
}

impl Messages {
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.entries[..]) + size_of_val(&self.headers[..])
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn push_control(&mut self, control: Control) {
        self.entries.push(Entry::Control(control));
    }

    /// `room` is how large the frame is meant to get.
    #[inline]
    pub fn push(&mut self, split: &Arc<Split>, message: &Message, room: usize) {
        if self.splits.last().is_none_or(|last| last.id != split.id) {
            self.splits.push(split.clone());
            self.bytes.reserve(room.saturating_sub(self.bytes.len()));
        }
        let first_header = self.headers.len() as u32;
        for &(name, value) in &message.headers {
            let header = (self.copy(Some(name)), self.copy(value));
            self.headers.push(header);
        }
        let (key, value) = (self.copy(message.key), self.copy(message.value));
        self.entries.push(Entry::Message(StoredMessage {
            split: self.splits.len() as u32 - 1,
            offset: message.offset,
            timestamp: message.timestamp,
            key,
            value,
            headers: first_header..self.headers.len() as u32,
        }));
    }

    #[inline]
    fn copy(&mut self, bytes: Option<&[u8]>) -> Span {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytes?);
        prefetch_after(bytes?);
        prefetch_after(&self.bytes[start as usize..]);
        Some(start..self.bytes.len() as u32)
    }

    #[inline]
    pub fn get(&self, stored: &StoredMessage) -> (&Arc<Split>, Message<'_>) {
        let bytes = |span: &Span| {
            span.as_ref()
                .map(|span| &self.bytes[span.start as usize..span.end as usize])
        };
        let headers = &self.headers[stored.headers.start as usize..stored.headers.end as usize];
        let split = &self.splits[stored.split as usize];
        let mut message = Message {
            partition: split.partition.number,
            offset: stored.offset,
            timestamp: stored.timestamp,
            key: bytes(&stored.key),
            value: bytes(&stored.value),
            headers: Vec::new(),
        };
        for (name, value) in headers {
            message
                .headers
                .push((bytes(name).unwrap_or_default(), bytes(value)));
        }
        prefetch_after(message.value.unwrap_or_default());
        (split, message)
    }

    /// All keys, values and headers, if they are text.
    pub fn text(&self) -> Option<&str> {
        simdutf8::basic::from_utf8(&self.bytes).ok()
    }

    /// The messages among the entries from `first` on.
    pub fn from(&self, first: usize) -> impl Iterator<Item = (&Arc<Split>, Message<'_>)> {
        self.entries[first..]
            .iter()
            .filter_map(|entry| match entry {
                Entry::Message(stored) => Some(self.get(stored)),
                Entry::Control(_) => None,
            })
    }

    /// Each message's split and offset, with its entry's place.
    pub fn places(&self) -> impl Iterator<Item = ((SplitId, i64), usize)> {
        self.entries
            .iter()
            .enumerate()
            .filter_map(|(place, entry)| match entry {
                Entry::Message(stored) => Some((
                    (self.splits[stored.split as usize].id, stored.offset),
                    place,
                )),
                Entry::Control(_) => None,
            })
    }

    pub fn shrink(&mut self) {
        if self.bytes.len() < self.bytes.capacity() / 2 {
            self.bytes.shrink_to_fit();
        }
    }
}

#[inline]
pub fn add_record(
    plan: &Registered,
    record: &Record,
    split: &Split,
    message: &Message,
    batch: &mut Batch,
) -> Result<(), RecordError> {
    let partitioner = plan.plan.layout.partitioner.as_ref();
    if message.timestamp.is_none() && partitioner.is_some_and(Partitioner::reads_emitted_at) {
        if plan.plan.settings.has_confluent_folders {
            return Err(Stage::Put.failure("it has no timestamp for its folder".to_owned()));
        }
        batch.note(
            plan.id,
            Finding::NoTimestamp,
            &Path::Field(&Path::Root, "timestamp"),
        );
    }
    batch
        .add_record(plan.id, record, origin(split, message))
        .map_err(|error| Stage::Put.failure(error.message))
}

pub fn origin(split: &Split, message: &Message) -> Origin<'static> {
    Origin {
        place: Some(SplitOffset {
            split: split.id,
            offset: message.offset,
        }),
        ..Origin::default()
    }
}
