//! Neighbouring messages as a frame of the pipeline.

use std::ops::Range;
use std::sync::Arc;

use super::client::FetchedMessage;
use super::dead_letters::{self, LetterProducer};
use super::inference::Inferred;
use super::message::Message;
use super::rows::RowBuffer;
use super::split::Split;
use super::topics::Version;
use crate::error::{Error, Result};
use crate::json::{Document, Json, Scanner};
use crate::pipeline::{
    BatchBuilder, Frame, MEMORY_PER_INPUT_BYTE, Origin, PlanId, Reservation, SplitId, SplitOffset,
};
use crate::value::Record;

/// What a frame has beside rows.
#[derive(Clone)]
pub enum Control {
    Open(Arc<Split>),
    Advance(SplitOffset),
    End(SplitId),
    Discard(SplitId),
    Tombstone(Arc<Split>, i64),
    /// With the reason. If the letter goes to a file, its row comes just before this.
    DeadLetter(Arc<Split>, i64, String),
}

/// Where some bytes lie in a frame.
type Span = Option<Range<u32>>;

enum Entry {
    Message(StoredMessage),
    Control(Control),
}

struct StoredMessage {
    /// Its split's place in the frame.
    split: u32,
    offset: i64,
    timestamp: Option<i64>,
    key: Span,
    value: Span,
    headers: Range<u32>,
}

/// The messages of a frame, copied out of librdkafka's buffers.
#[derive(Default)]
pub struct Messages {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    headers: Vec<(Span, Span)>,
    /// A split is listed again whenever another has come between.
    splits: Vec<Arc<Split>>,
}

pub struct MessageFrame {
    messages: Messages,
    /// How many entries have been decoded.
    decoded: usize,
    /// Keeps the plans of the frame's rows registered.
    versions: Vec<Arc<Version>>,
    producer: Option<Arc<LetterProducer>>,
    _memory: Reservation,
}

type Batch<'a> = BatchBuilder<'a, Control>;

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

    /// `room` is how large the frame is meant to get. The key and the headers are copied only if
    /// `is_whole`.
    #[inline]
    pub fn push(
        &mut self,
        split: &Arc<Split>,
        message: FetchedMessage,
        is_whole: bool,
        room: usize,
    ) -> Result<()> {
        if self.splits.last().is_none_or(|last| last.id != split.id) {
            self.splits.push(split.clone());
            self.bytes.reserve(room.saturating_sub(self.bytes.len()));
        }
        let (first_header, mut key) = (self.headers.len() as u32, None);
        if is_whole {
            key = self.copy(message.key());
            let headers = message.headers().map_err(|code| {
                let place = format!("{}, offset {}", split.partition, message.offset());
                Error::system(format!(
                    "{place}: its headers cannot be read: {code}. To pass over it, reset the \
                     group's offset."
                ))
            })?;
            for (name, value) in headers {
                let header = (self.copy(Some(name)), self.copy(value));
                self.headers.push(header);
            }
        }
        let value = self.copy(message.value());
        self.entries.push(Entry::Message(StoredMessage {
            split: self.splits.len() as u32 - 1,
            offset: message.offset(),
            timestamp: message.timestamp(),
            key,
            value,
            headers: first_header..self.headers.len() as u32,
        }));
        Ok(())
    }

    #[inline]
    fn copy(&mut self, bytes: Option<&[u8]>) -> Span {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytes?);
        Some(start..self.bytes.len() as u32)
    }

    #[inline]
    fn get(&self, stored: &StoredMessage) -> (&Arc<Split>, Message<'_>) {
        let bytes = |span: &Span| {
            span.as_ref()
                .map(|span| &self.bytes[span.start as usize..span.end as usize])
        };
        let headers = &self.headers[stored.headers.start as usize..stored.headers.end as usize];
        let split = &self.splits[stored.split as usize];
        let message = Message {
            partition: split.partition.number,
            offset: stored.offset,
            timestamp: stored.timestamp,
            key: bytes(&stored.key),
            value: bytes(&stored.value),
            headers: headers
                .iter()
                .map(|(name, value)| (bytes(name).unwrap_or_default(), bytes(value)))
                .collect(),
        };
        (split, message)
    }

    pub fn into_frame(
        mut self,
        mut memory: Reservation,
        producer: Option<Arc<LetterProducer>>,
    ) -> MessageFrame {
        if self.bytes.len() < self.bytes.capacity() / 2 {
            self.bytes.shrink_to_fit();
        }
        memory.resize(MEMORY_PER_INPUT_BYTE * self.size());
        MessageFrame {
            messages: self,
            decoded: 0,
            versions: Vec::new(),
            producer,
            _memory: memory,
        }
    }

    /// Widens the schema for all the topic's messages from `first` on. So a frame starts at most
    /// one more file for a topic, however many fields it brings.
    fn widen(&self, first: usize, split: &Split, inferred: &mut Inferred) {
        let (mut scanner, mut buffer) = (Scanner::default(), RowBuffer::default());
        for entry in &self.entries[first..] {
            let Entry::Message(stored) = entry else {
                continue;
            };
            let (other, message) = self.get(stored);
            if Arc::ptr_eq(&other.topic, &split.topic)
                && let Ok(Some(row)) = split.topic.rows.row(&message, &mut scanner, &mut buffer)
                && !inferred.fits(row)
            {
                inferred.widen(row);
            }
        }
    }
}

impl Frame for MessageFrame {
    type Control = Control;

    fn remaining(&self) -> usize {
        let count = self.messages.entries.len();
        (self.messages.size() * (count - self.decoded)).div_ceil(count.max(1))
    }

    fn decode(&mut self, batch: &mut Batch, scanner: &mut Scanner) -> Result<()> {
        let (messages, mut buffer) = (&self.messages, RowBuffer::default());
        let mut current: Option<(u32, Arc<Version>)> = None;
        while let Some(entry) = messages
            .entries
            .get(self.decoded)
            .filter(|_| !batch.is_full())
        {
            let mut size = 0;
            match entry {
                Entry::Control(control) => batch.add_control(control.clone()),
                Entry::Message(stored) => {
                    let (split, message) = messages.get(stored);
                    let version = match &mut current {
                        Some((place, version)) if *place == stored.split => version,
                        other => &mut other.insert((stored.split, split.topic.current())).1,
                    };
                    let outcome = match split.topic.rows.row(&message, scanner, &mut buffer) {
                        Ok(Some(row)) => {
                            if version
                                .inferred
                                .as_ref()
                                .is_some_and(|inferred| !inferred.fits(row))
                            {
                                let widened = split.topic.widen(|inferred| {
                                    messages.widen(self.decoded, split, inferred)
                                });
                                *version = widened.map_err(|error| error.at(&split.partition))?;
                            }
                            if self
                                .versions
                                .last()
                                .is_none_or(|last| !Arc::ptr_eq(last, version))
                            {
                                self.versions.push(version.clone());
                            }
                            add_row(version.registered.id, row, split, &message, batch)
                                .map_err(|error| error.message)
                        }
                        Ok(None) => {
                            batch.add_control(Control::Tombstone(split.clone(), message.offset));
                            Ok(())
                        }
                        Err(reason) => Err(reason + "."),
                    };
                    if let Err(reason) = outcome {
                        add_bad_record(reason, split, &message, self.producer.as_deref(), batch)?;
                    }
                    size = message.value.map_or(0, <[u8]>::len);
                }
            }
            batch.end_message(size);
            self.decoded += 1;
        }
        Ok(())
    }
}

#[inline]
fn add_row(
    plan: PlanId,
    data: Json,
    split: &Split,
    message: &Message,
    batch: &mut Batch,
) -> Result<()> {
    let emitted_at = message
        .timestamp
        .unwrap_or_else(|| batch.now().as_millisecond());
    let record = Record {
        data,
        emitted_at,
        changes: Vec::new(),
        has_non_finite: false,
    };
    let place = Some(SplitOffset {
        split: split.id,
        offset: message.offset,
    });
    batch.add_record(
        plan,
        &record,
        Origin {
            place,
            ..Origin::default()
        },
    )
}

#[cold]
fn add_bad_record(
    reason: String,
    split: &Arc<Split>,
    message: &Message,
    producer: Option<&LetterProducer>,
    batch: &mut Batch,
) -> Result<()> {
    let topic = &split.partition.topic;
    match (producer, &split.topic.letters) {
        (Some(producer), _) => {
            producer.send(&split.partition, message, &reason, &split.undelivered)?
        }
        (None, Some(letters)) => {
            let letter = Document::parse(dead_letters::letter(topic, message, &reason));
            let letter = letter
                .map_err(|error| Error::system(format!("A dead letter is not JSON: {error}.")))?;
            add_row(letters.id, letter.root(), split, message, batch)?;
        }
        (None, None) => {
            return Err(Error::system(format!(
                "{}, offset {}: {reason} To keep such records as dead letters and go on, set \
                 errors.tolerance to all.",
                split.partition, message.offset
            )));
        }
    }
    batch.add_control(Control::DeadLetter(split.clone(), message.offset, reason));
    Ok(())
}
