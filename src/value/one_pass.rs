//! Turns the text of a record into its row in one pass, with no tape between them.
//!
//! It takes only a record that fits its schema, and gives the bytes that the coercer would. For
//! anything that needs a change entry, a warning or an error it gives up, and the coercer takes
//! over. `format/parquet/stripe_reader.rs` walks a record in the same way, and changes with this.

use std::ops::Range;

use super::plain::PlainValue;
use super::record::{EncodedRow, Record, RecordText, ValueCounts};
use super::scalar::{push_null, push_scalar};
use super::wire::{self, PRESENT};
use crate::json::text::cleared;
use crate::json::{Json, Kind, MAX_DEPTH, Scanner, reader};
use crate::schema::{Plain, RecordType, Slot, Source, Type};

/// The row is a copy that the memory budget does not count, so a larger one is left to the coercer.
pub const MOST_ONE_PASS_BYTES: usize = 256 << 10;

/// Keeps its buffers from record to record.
#[derive(Default)]
pub struct OnePass {
    row: Vec<u8>,
    counts: ValueCounts,
    /// The fields that came out of order, of each object that is being read: each one's number,
    /// and its bytes in the row.
    unordered: Vec<(usize, Range<usize>)>,
    scratch: Vec<u8>,
}

impl OnePass {
    /// The record has its row, and no data.
    pub fn read(
        &mut self,
        fields: &RecordType,
        data: RecordText,
        scanner: &mut Scanner,
    ) -> Option<Record<'_>> {
        if data.length > MOST_ONE_PASS_BYTES {
            return None;
        }
        self.clear();
        let text = data.onward.as_bytes();
        let rest = self.record(fields, text, &mut Rare { data, scanner })?;
        (text.len() - rest.len() == data.length).then(|| Record {
            row: Some(self.encoded()),
            ..Record::new(Json::EMPTY_OBJECT, data.emitted_at)
        })
    }

    /// Reads one value from the front of `text`, which is the end of `data`'s. Also returns the
    /// text after it.
    pub fn read_value<'a>(
        &mut self,
        slot: &Slot,
        data: RecordText,
        text: &'a [u8],
        scanner: &mut Scanner,
    ) -> Option<(EncodedRow<'_>, &'a [u8])> {
        self.clear();
        let rest = self.value(Plain::No, slot, text, &mut Rare { data, scanner })?;
        Some((self.encoded(), rest))
    }

    fn clear(&mut self) {
        cleared(&mut self.row);
        self.counts = ValueCounts::default();
        self.unordered.clear();
    }

    fn encoded(&self) -> EncodedRow<'_> {
        EncodedRow {
            bytes: &self.row,
            gaps: &[],
            counts: self.counts,
        }
    }

    /// Like the other readers here, it returns the text after the value.
    fn record<'a>(
        &mut self,
        record: &RecordType,
        text: &'a [u8],
        rare: &mut Rare,
    ) -> Option<&'a [u8]> {
        let mut text = reader::mark(b'{', text)?;
        if let [b'}', rest @ ..] = text {
            self.absent(record, 0..record.fields.len())?;
            self.count_absent(record, 0);
            return Some(rest);
        }
        for (place, (field, &plain)) in record.fields.iter().zip(&record.plain).enumerate() {
            let Some(rest) = record.index.after_key(place, text) else {
                return self.unordered_fields(record, place, text, rare);
            };
            let rest = self.value(plain, &field.slot, reader::mark(b':', rest)?, rare)?;
            match reader::mark(b',', rest) {
                Some(rest) => text = rest,
                None => {
                    self.absent(record, place + 1..record.fields.len())?;
                    self.count_absent(record, place + 1);
                    return rest.strip_prefix(b"}");
                }
            }
        }
        None
    }

    #[inline(always)]
    fn absent(&mut self, record: &RecordType, places: Range<usize>) -> Option<()> {
        if places.is_empty() {
            return Some(());
        }
        if record.is_all_optional {
            self.row.resize(self.row.len() + places.len(), 0);
            return Some(());
        }
        record.fields[places]
            .iter()
            .try_for_each(|field| match field.default {
                Some(_) => None,
                None => push_null(&field.slot, &mut self.row, &mut self.counts),
            })
    }

    /// As in the coercer, a sparse record counts once, as if all of it were null.
    #[inline(always)]
    fn count_absent(&mut self, record: &RecordType, present: usize) {
        if present < record.fields.len() && record.is_all_optional {
            self.counts.nulls += record.columns;
        }
    }

    /// Reads the rest of an object whose fields before `first` have been written.
    #[inline(never)]
    fn unordered_fields<'a>(
        &mut self,
        record: &RecordType,
        first: usize,
        mut text: &'a [u8],
        rare: &mut Rare,
    ) -> Option<&'a [u8]> {
        let (row_start, outer) = (self.row.len(), self.unordered.len());
        let mut expected = first;
        let rest = loop {
            let (place, rest) = record.index.read_key(expected, text)?;
            let (start, slot) = (self.row.len() - row_start, &record.fields[place].slot);
            let rest = self.value(record.plain[place], slot, reader::mark(b':', rest)?, rare)?;
            // A key that repeats can write far more than it takes of the text.
            if self.row.len() > MOST_ONE_PASS_BYTES {
                return None;
            }
            self.unordered
                .push((place, start..self.row.len() - row_start));
            expected = place + 1;
            match reader::mark(b',', rest) {
                Some(rest) => text = rest,
                None => break rest.strip_prefix(b"}")?,
            }
        };

        cleared(&mut self.scratch).extend_from_slice(&self.row[row_start..]);
        self.row.truncate(row_start);
        self.unordered[outer..].sort_unstable_by_key(|(place, _)| *place);
        let mut next = first;
        for number in outer..self.unordered.len() {
            let (place, bytes) = self.unordered[number].clone();
            let is_repeated = place < next;
            if is_repeated {
                return None;
            }
            self.absent(record, next..place)?;
            wire::push_first(bytes.len(), &self.scratch[bytes.start..], &mut self.row);
            next = place + 1;
        }
        self.absent(record, next..record.fields.len())?;
        self.count_absent(record, first + self.unordered.len() - outer);
        self.unordered.truncate(outer);
        Some(rest)
    }

    #[inline(always)]
    fn value<'a>(
        &mut self,
        plain: Plain,
        slot: &Slot,
        text: &'a [u8],
        rare: &mut Rare,
    ) -> Option<&'a [u8]> {
        let read = PlainValue::read(
            plain,
            text,
            #[inline(always)]
            |value| push_plain(value, &mut self.row),
        );
        if read.is_some() {
            self.counts.values += 1;
            return read;
        }
        if let Some(rest) = text.strip_prefix(b"null") {
            return push_null(slot, &mut self.row, &mut self.counts).map(|()| rest);
        }
        if slot.tagged {
            wire::push_long(slot.branch_of(0) as i64, &mut self.row);
        }
        match &slot.options[..] {
            [Type::Record(record)] => self.record(record, text, rare),
            [Type::Array(items)] => self.array(items, text, rare),
            [Type::Map(_)] => None,
            [scalar] => self.scalar(scalar, slot, text, rare),
            _ => None,
        }
    }

    #[inline(never)]
    fn array<'a>(&mut self, items: &Slot, text: &'a [u8], rare: &mut Rare) -> Option<&'a [u8]> {
        let mut text = reader::mark(b'[', text)?;
        // This ends an empty array, and in any other it keeps a place for the count.
        self.row.push(0);
        if let [b']', rest @ ..] = text {
            self.counts.nulls += items.columns + 1;
            return Some(rest);
        }
        let (plain, count_at, mut count) = (items.plain(), self.row.len() - 1, 0);
        let rest = loop {
            let rest = self.value(plain, items, text, rare)?;
            if self.row.len() > MOST_ONE_PASS_BYTES {
                return None;
            }
            count += 1;
            match reader::mark(b',', rest) {
                Some(rest) => text = rest,
                None => break rest.strip_prefix(b"]")?,
            }
        };
        if count < 64 {
            self.row[count_at] = 2 * count as u8;
        } else {
            wire::push_long(count, cleared(&mut self.scratch));
            self.row
                .splice(count_at..=count_at, self.scratch.iter().copied());
        }
        self.row.push(0);
        Some(rest)
    }

    /// Has one value scanned, and converted by the general rules.
    #[inline(never)]
    fn scalar<'a>(
        &mut self,
        kind: &Type,
        slot: &Slot,
        text: &'a [u8],
        rare: &mut Rare,
    ) -> Option<&'a [u8]> {
        let whole = rare.data.onward;
        let source = whole.get(whole.len() - text.len()..)?;
        // The levels around the value count too, and a schema has far fewer than half of them.
        let scanned = rare.scanner.scan_first(source, MAX_DEPTH / 2).ok()?;
        let is_taken = match (kind, scanned.root.kind()) {
            (_, Kind::Null) => false,
            (Type::Text, Kind::String) | (Type::Double, Kind::Decimal) | (Type::Json(_), _) => true,
            // The coercer has rules of its own for these.
            (
                Type::Bytes
                | Type::Timestamp {
                    source: Source::Supplied,
                    ..
                },
                _,
            ) => false,
            _ => rare.data.converts,
        };
        if !is_taken || scanned.has_non_finite {
            return None;
        }
        push_scalar(kind, scanned.root, &mut self.row, &mut self.scratch).ok()?;
        self.counts.values += 1;
        self.counts.symbol_bytes += slot.longest_symbol;
        text.get(scanned.root.range().end as usize..)
    }
}

/// What it takes to scan a value that is not in a usual form.
struct Rare<'a> {
    data: RecordText<'a>,
    scanner: &'a mut Scanner,
}

/// Writes the branch and the value.
#[inline(always)]
fn push_plain(value: PlainValue, out: &mut Vec<u8>) {
    match value {
        PlainValue::Text { length, onward } => {
            if length < 64 {
                out.extend_from_slice(&[PRESENT, 2 * length as u8]);
            } else {
                out.push(PRESENT);
                wire::push_long(length as i64, out);
            }
            wire::push_first(length, onward, out);
        }
        PlainValue::Boolean(value) => out.extend_from_slice(&[PRESENT, value.into()]),
        PlainValue::Double(value) => {
            out.push(PRESENT);
            out.extend_from_slice(&value.to_le_bytes());
        }
        PlainValue::Long(value) | PlainValue::Days(value) => {
            out.push(PRESENT);
            wire::push_long(value, out);
        }
    }
}
