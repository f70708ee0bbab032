//! Adds messages that become their rows with no decoded record between.

use std::cell::OnceCell;
use std::sync::Arc;

use super::bad_record::{RecordError, Stage};
use super::converters::Input;
use super::messages::{Batch, Fate, Messages, StoredMessage, add_record, origin};
use super::rows::RowBuffer;
use super::split::Split;
use super::stream::Version;
use crate::error::Result;
use crate::json::Scanner;
use crate::value::Record;

/// One worker's state, for one batch of messages.
pub struct PlainReader<'a> {
    messages: &'a Messages,
    text: OnceCell<Option<&'a str>>,
    buffer: RowBuffer,
    current: Option<Current>,
    /// The versions whose plans the batch has used.
    pub versions: Vec<Arc<Version>>,
}

struct Current {
    /// The place in the frame of the split that the version is for.
    split: u32,
    version: Arc<Version>,
    takes_one_pass: bool,
}

impl<'a> PlainReader<'a> {
    pub fn new(messages: &'a Messages) -> Self {
        Self {
            messages,
            text: OnceCell::new(),
            buffer: RowBuffer::default(),
            current: None,
            versions: Vec::new(),
        }
    }

    /// Adds `stored`, which is the entry at `place`.
    #[inline]
    pub fn add(
        &mut self,
        place: usize,
        stored: &StoredMessage,
        input: Input,
        batch: &mut Batch,
        scanner: &mut Scanner,
    ) -> Result<Fate, RecordError> {
        let (Input { split, message, .. }, stream) = (input, &input.split.topic.own);
        let mut start_using = |version: Arc<Version>| {
            let is_known = self
                .versions
                .last()
                .is_some_and(|last| Arc::ptr_eq(last, &version));
            if !is_known {
                self.versions.push(version.clone());
            }
            Current {
                split: stored.split,
                takes_one_pass: stream.rows.keeps_objects() && version.is_settled(),
                version,
            }
        };
        let current = match &mut self.current {
            Some(current) if current.split == stored.split => current,
            other => other.insert(start_using(stream.plain())),
        };
        let plan = current.version.registered.id;
        if current.takes_one_pass
            && let Some(text) = self.text.get_or_init(|| self.messages.text())
            && let Some(value) = stored.value_in(text)
            && let Some(outcome) =
                batch.add_in_one_pass(plan, value, origin(split, message), scanner)
        {
            outcome.map_err(|error| Stage::Put.failure(error.message))?;
            return Ok(Fate::Stored);
        }

        let row = stream.rows.row(message, scanner, &mut self.buffer);
        let Some(row) = row.map_err(|reason| Stage::ValueConverter.failure(reason))? else {
            return Ok(Fate::Tombstone);
        };
        let inferred = current.version.inferred();
        if current.version.lacks_table() || inferred.is_some_and(|inferred| !inferred.fits(row)) {
            *current = start_using(widen(split, self.messages, place)?);
        }
        let emitted_at = message
            .timestamp
            .unwrap_or_else(|| batch.now().as_millisecond());
        let record = Record::new(row, emitted_at);
        add_record(&current.version.registered, &record, split, message, batch)?;
        Ok(Fate::Stored)
    }
}

/// Widens the schema for all the topic's messages from `first` on. So a frame starts at most one
/// more file for a topic, however many fields it brings.
fn widen(split: &Split, messages: &Messages, first: usize) -> Result<Arc<Version>> {
    let (stream, mut scanner, mut buffer) =
        (&split.topic.own, Scanner::default(), RowBuffer::default());
    stream.widen(|inferred, _| {
        for (other, message) in messages.from(first) {
            if Arc::ptr_eq(&other.topic, &split.topic)
                && let Ok(Some(row)) = stream.rows.row(&message, &mut scanner, &mut buffer)
                && !inferred.fits(row)
            {
                inferred.widen(row);
            }
        }
    })
}
