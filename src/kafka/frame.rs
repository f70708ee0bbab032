//! Neighbouring messages as a frame of the pipeline.

use std::sync::Arc;

use foldhash::HashMap;

use super::bad_record::{BadRecord, RecordError, Stage};
use super::converters::Input;
use super::dead_letters::{self, LetterProducer};
use super::message::Message;
use super::messages::{Batch, Control, Entry, Fate, Messages, add_record};
use super::plain::PlainReader;
use super::planner::Registered;
use super::records::RecordReader;
use super::settings::OnTombstone;
use super::split::Split;
use super::stream::Version;
use crate::error::{Error, Result};
use crate::json::{Document, Scanner};
use crate::pipeline::{Frame, MEMORY_PER_INPUT_BYTE, PlanId, Reservation, SplitId};
use crate::value::Record;

pub struct MessageFrame {
    messages: Messages,
    /// How many entries have been decoded.
    decoded: usize,
    /// Keeps the plans of the frame's rows registered.
    versions: Vec<Arc<Version>>,
    producer: Option<Arc<LetterProducer>>,
    projector: Option<Box<Projector>>,
    _memory: Reservation,
}

/// What decoding some messages again takes.
struct Projector {
    places: HashMap<(SplitId, i64), usize>,
    reader: RecordReader,
}

impl MessageFrame {
    pub fn new(
        mut messages: Messages,
        mut memory: Reservation,
        producer: Option<Arc<LetterProducer>>,
    ) -> Self {
        messages.shrink();
        memory.resize(MEMORY_PER_INPUT_BYTE * messages.size());
        Self {
            messages,
            decoded: 0,
            versions: Vec::new(),
            producer,
            projector: None,
            _memory: memory,
        }
    }

    #[inline(never)]
    fn add_other(
        &self,
        outcome: Result<Fate, RecordError>,
        split: &Arc<Split>,
        message: &Message,
        batch: &mut Batch,
    ) -> Result<()> {
        let (topic, offset) = (&split.topic, message.offset);
        let send = |producer: &LetterProducer, bad: &BadRecord| {
            producer.send(&split.partition, message, bad, &split.undelivered)
        };
        let control = match outcome {
            Ok(Fate::Stored) => return Ok(()),
            Ok(Fate::Filtered) => Control::Filtered(split.clone(), offset),
            Ok(Fate::Tombstone) => {
                if let Some(producer) = &self.producer
                    && topic.config.values.on_tombstone == OnTombstone::Report
                {
                    let reason =
                        "it is a tombstone, and behavior.on.null.values is ignore.".to_owned();
                    send(
                        producer,
                        &BadRecord {
                            stage: Stage::Put,
                            reason,
                        },
                    )?;
                }
                Control::Tombstone(split.clone(), offset)
            }
            Err(RecordError::Fatal(error)) => return Err(error.at(&split.partition)),
            Err(RecordError::Bad(bad)) => {
                match (&self.producer, &topic.letters) {
                    (Some(producer), _) => send(producer, &bad)?,
                    (None, Some(letters)) => {
                        add_letter(letters, &bad.reason, split, message, batch)?
                    }
                    (None, None) => {
                        return Err(Error::system(format!(
                            "{}, offset {offset}: {} To keep such records as dead letters and go \
                             on, set errors.tolerance to all.",
                            split.partition, bad.reason
                        )));
                    }
                }
                Control::DeadLetter(split.clone(), offset, bad.reason)
            }
        };
        batch.add_control(control);
        Ok(())
    }
}

impl Frame for MessageFrame {
    type Control = Control;

    fn remaining(&self) -> usize {
        let count = self.messages.entries.len();
        (self.messages.size() * (count - self.decoded)).div_ceil(count.max(1))
    }

    fn decode(&mut self, batch: &mut Batch, scanner: &mut Scanner) -> Result<()> {
        let messages = &self.messages;
        let (mut plain, mut reader) = (PlainReader::new(messages), RecordReader::default());
        let mut outcome = Ok(());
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
                    let input = Input {
                        split,
                        message: &message,
                        schemas: &messages.schemas,
                    };
                    let fate = if split.topic.is_plain {
                        plain.add(self.decoded, stored, input, batch, scanner)
                    } else {
                        reader.add(messages, self.decoded, input, None, batch)
                    };
                    if !matches!(fate, Ok(Fate::Stored)) {
                        outcome = self.add_other(fate, split, &message, batch);
                        if outcome.is_err() {
                            break;
                        }
                    }
                    size = message.value.map_or(0, <[u8]>::len);
                }
            }
            batch.end_message(size);
            self.decoded += 1;
        }
        self.versions
            .extend(plain.versions.into_iter().chain(reader.versions));
        outcome
    }

    fn project(
        &mut self,
        split: SplitId,
        offsets: &[i64],
        onto: PlanId,
        batch: &mut Batch,
    ) -> bool {
        let messages = &self.messages;
        let projector = self.projector.get_or_insert_with(|| {
            Box::new(Projector {
                places: messages.places().collect(),
                reader: RecordReader::default(),
            })
        });
        offsets.iter().all(|&offset| {
            let place = projector.places.get(&(split, offset)).copied();
            let Some((place, (split, message))) =
                place.and_then(|place| Some((place, messages.from(place).next()?)))
            else {
                return false;
            };
            let input = Input {
                split,
                message: &message,
                schemas: &messages.schemas,
            };
            matches!(
                projector
                    .reader
                    .add(messages, place, input, Some(onto), batch),
                Ok(Fate::Stored)
            )
        })
    }
}

fn add_letter(
    plan: &Registered,
    reason: &str,
    split: &Split,
    message: &Message,
    batch: &mut Batch,
) -> Result<()> {
    let letter = Document::parse(dead_letters::letter(
        &split.partition.topic,
        message,
        reason,
    ));
    let letter =
        letter.map_err(|error| Error::system(format!("A dead letter is not JSON: {error}.")))?;
    let record = Record::new(letter.root(), batch.now().as_millisecond());
    add_record(plan, &record, split, message, batch).map_err(|failure| match failure {
        RecordError::Bad(bad) => Error::system(bad.reason),
        RecordError::Fatal(error) => error,
    })
}
