//! The text around a record's data, which a source prints alike for all records of a stream.
//!
//! Once one line has been read in full, a line with the same text around another value is the same
//! message with other data. So only that value needs reading.

use std::ops::Range;

use foldhash::HashMap;

use crate::json::Json;
use crate::pipeline::StreamId;
use crate::value::{Record, RecordText};

/// An `emitted_at` of this many digits is in milliseconds, whatever they are.
const TIME_DIGITS: usize = 13;

pub struct Envelope<'a> {
    pub stream: StreamId,
    pub group: String,
    head: Side<'a>,
    tail: Side<'a>,
    emitted_at: i64,
}

/// The text before the data, or after it.
struct Side<'a> {
    text: &'a str,
    /// Where in it `emitted_at` starts, if that may change.
    time_at: Option<usize>,
}

impl<'a> Envelope<'a> {
    /// `record` and `time`, its `emitted_at`, must have been scanned from `line`.
    pub fn new(
        line: &'a str,
        record: &Record,
        time: Option<Json>,
        stream: StreamId,
        group: String,
    ) -> Self {
        let time = time.filter(|time| time.raw().len() == TIME_DIGITS);
        let side = |place: Range<usize>| Side {
            time_at: time
                .map(|time| time.range().start as usize)
                .filter(|start| place.contains(start))
                .map(|start| start - place.start),
            text: &line[place],
        };
        let data = record.data.range();
        Self {
            stream,
            group,
            head: side(0..data.start as usize),
            tail: side(data.end as usize..line.len()),
            emitted_at: record.emitted_at,
        }
    }

    #[inline]
    fn open(&mut self, line: &'a str) -> Option<RecordText<'a>> {
        let (head, onward) = line.split_at_checked(self.head.text.len())?;
        let length = onward.len().checked_sub(self.tail.text.len())?;
        self.head.accept(head, &mut self.emitted_at)?;
        self.tail
            .accept(onward.get(length..)?, &mut self.emitted_at)?;
        Some(RecordText {
            onward,
            length,
            emitted_at: self.emitted_at,
            converts: true,
        })
    }
}

impl<'a> Side<'a> {
    /// Takes a text that is the same apart from its time, which goes into `emitted_at`.
    #[inline]
    fn accept(&mut self, text: &'a str, emitted_at: &mut i64) -> Option<()> {
        if text == self.text {
            return Some(());
        }
        let (start, end) = self.time_at.map(|at| (at, at + TIME_DIGITS))?;
        let time = text.get(start..end)?;
        if text[..start] != self.text[..start]
            || text[end..] != self.text[end..]
            || time.starts_with(['0', '+', '-'])
        {
            return None;
        }
        *emitted_at = time.parse().ok()?;
        self.text = text;
        Some(())
    }
}

/// The envelopes of one frame's streams.
#[derive(Default)]
pub struct Envelopes<'a> {
    all: Vec<Envelope<'a>>,
    by_head: HashMap<&'a str, usize>,
    latest: usize,
}

impl<'a> Envelopes<'a> {
    /// Replaces the one that has the same head.
    pub fn insert(&mut self, envelope: Envelope<'a>) {
        /// Heads that hold a record's own text, such as its `meta`, would pile up.
        const MOST: usize = 1024;
        if self.all.len() == MOST {
            self.all.clear();
            self.by_head.clear();
        }
        self.latest = *self
            .by_head
            .entry(envelope.head.text)
            .or_insert(self.all.len());
        match self.all.get_mut(self.latest) {
            Some(known) => *known = envelope,
            None => self.all.push(envelope),
        }
    }

    #[inline]
    pub fn open(&mut self, line: &'a str) -> Option<(&Envelope<'a>, RecordText<'a>)> {
        let opened = match self.all.get_mut(self.latest)?.open(line) {
            Some(opened) => opened,
            None => {
                // The data is mostly the third object, after the message and its record.
                let data_start = memchr::memchr_iter(b'{', line.as_bytes()).nth(2)?;
                self.latest = *self.by_head.get(&line[..data_start])?;
                self.all[self.latest].open(line)?
            }
        };
        Some((&self.all[self.latest], opened))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    /// The data and the time that `line` has in the envelope of `first`.
    fn open(first: &str, line: &str) -> Option<(String, i64)> {
        let document = Document::parse(first.to_owned()).unwrap();
        let (data, time) = (document.root().get("data"), document.root().get("at"));
        let record = Record::new(data.unwrap(), 7);
        let mut envelopes = Envelopes::default();
        envelopes.insert(Envelope::new(first, &record, time, 0, String::new()));
        let (_, text) = envelopes.open(line)?;
        Some((text.onward[..text.length].to_owned(), text.emitted_at))
    }

    #[test]
    fn only_the_data_and_a_time_in_milliseconds_may_differ() {
        for form in [
            r#"{"a":1,"data":D,"at":T,"z":1}"#,
            r#"{"a":1,"at":T,"data":D,"z":1}"#,
        ] {
            let line = |data, time| form.replace('D', data).replace('T', time);
            let first = line("{}", "1700000000000");
            let expected = |time| Some((r#"{"é":1}"#.to_owned(), time));
            let at = |time| open(&first, &line(r#"{"é":1}"#, time));
            assert_eq!(at("1700000000000"), expected(7));
            assert_eq!(at("1700000000001"), expected(1_700_000_000_001));
            for time in [
                "0700000000000",
                "-700000000000",
                "+700000000000",
                "17000000000.5",
                "17000000000é",
            ] {
                assert_eq!(at(time), None, "{time}");
            }
            for (old, new) in [("a\":1", "a\":2"), ("z\":1", "z\":2"), ("{}", "")] {
                let other = line("{}", "1700000000001").replace(old, new);
                let data = open(&first, &other).map(|(data, _)| data);
                assert_eq!(data, new.is_empty().then(String::new), "{other}");
            }
            let in_seconds = line("{}", "1700000000");
            assert_eq!(open(&in_seconds, &line("{}", "1700000001")), None);
        }
    }
}
