//! Reads the text of a record straight into a stripe's columns, with no row between them.
//!
//! Short of huge ones, it takes the records that [`OnePass`] takes, and gives the columns that their
//! rows would. A value that is not in a usual form goes through that reader and the shredder, so it
//! has no rules here.

use super::column::Column;
use super::plan::{Node, ParquetPlan, Shape};
use super::shred::{self, Repetition};
use super::size_bound::{PER_NULL, PER_STORED_VALUE, bytes_added_to_row};
use crate::format::encoder::RowScratch;
use crate::format::metadata::Metadata;
use crate::json::{Scanner, reader};
use crate::schema::{Field, Plain, RecordType, Slot, Type};
use crate::value::wire::RowReader;
use crate::value::{MOST_ONE_PASS_BYTES, OnePass, PlainValue, RecordText};

/// Adds a row to the scratch's stripe, and returns its size bound. Any column after those of
/// `metadata` and `fields` is null.
pub fn push(
    plan: &ParquetPlan,
    metadata: Option<&Metadata>,
    fields: &RecordType,
    data: RecordText,
    scanner: &mut Scanner,
    scratch: &mut RowScratch,
) -> Option<usize> {
    let stripe = &mut scratch.stripe;
    if stripe.is_torn || data.length > MOST_ONE_PASS_BYTES {
        return None;
    }
    if stripe.rows == 0 {
        stripe.start(&plan.leaves);
    }
    stripe.is_torn = true;
    stripe.seen.clear();
    let mut reader = StripeReader {
        columns: &mut stripe.columns,
        size_bound: 0,
        seen: &mut stripe.seen,
        data,
        scanner,
        one_pass: &mut stripe.one_pass,
    };
    let mut nodes = &plan.fields[..];
    if let Some(metadata) = metadata {
        let own;
        (own, nodes) = nodes.split_first_chunk()?;
        reader.metadata(metadata, &scratch.raw_ids.next(), own)?;
    }
    let (nodes, after) = nodes.split_at_checked(fields.fields.len())?;
    let rest = reader.record(fields, nodes, None, data.onward.as_bytes())?;
    after.iter().try_for_each(|node| reader.null(node, None))?;
    let size_bound = reader.size_bound;
    if data.onward.len() - rest.len() != data.length {
        return None;
    }
    stripe.rows += 1;
    stripe.is_torn = false;
    Some(size_bound)
}

struct StripeReader<'a> {
    columns: &'a mut [Column],
    size_bound: usize,
    /// For each object whose fields are out of order, a flag for each field that has come.
    seen: &'a mut Vec<bool>,
    data: RecordText<'a>,
    scanner: &'a mut Scanner,
    one_pass: &'a mut OnePass,
}

impl<'a> StripeReader<'a> {
    /// Fills the `_airbyte_*` columns of a record that has no changes.
    #[inline(always)]
    fn metadata(&mut self, metadata: &Metadata, id: &[u8; 36], nodes: &[Node; 4]) -> Option<()> {
        let [raw_id, extracted_at, meta, generation] = nodes;
        let Shape::Group(meta) = &meta.shape else {
            return None;
        };
        let [sync_id, changes] = meta.first_chunk()?;
        let time = match extracted_at.shape {
            Shape::Millis => shred::micros(self.data.emitted_at),
            _ => self.data.emitted_at,
        };
        self.store(raw_id, None, |values| shred::push_sized(id, values));
        for (node, value) in [
            (extracted_at, time),
            (sync_id, metadata.sync_id),
            (generation, metadata.generation),
        ] {
            self.store(node, None, |values| {
                push_plain(PlainValue::Long(value), values)
            });
        }
        self.levels_only(changes, changes.definition, None);
        Some(())
    }

    /// Like the other readers here, it returns the text after the value.
    fn record(
        &mut self,
        record: &RecordType,
        nodes: &[Node],
        repetition: Repetition,
        text: &'a [u8],
    ) -> Option<&'a [u8]> {
        let mut text = reader::mark(b'{', text)?;
        if let [b'}', rest @ ..] = text {
            self.absent(&record.fields, nodes, repetition)?;
            return Some(rest);
        }
        let fields = record.fields.iter().zip(&record.plain).zip(nodes);
        for (place, ((field, &plain), node)) in fields.enumerate() {
            let Some(rest) = record.index.after_key(place, text) else {
                return self.unordered_fields(record, nodes, place, repetition, text);
            };
            let rest = reader::mark(b':', rest)?;
            let rest = self.value(plain, &field.slot, node, repetition, rest)?;
            match reader::mark(b',', rest) {
                Some(rest) => text = rest,
                None => {
                    let next = place + 1;
                    self.absent(&record.fields[next..], &nodes[next..], repetition)?;
                    return rest.strip_prefix(b"}");
                }
            }
        }
        None
    }

    /// Reads the rest of an object whose fields before `first` have been read.
    #[inline(never)]
    fn unordered_fields(
        &mut self,
        record: &RecordType,
        nodes: &[Node],
        first: usize,
        repetition: Repetition,
        mut text: &'a [u8],
    ) -> Option<&'a [u8]> {
        let outer = self.seen.len();
        self.seen.resize(outer + first, true);
        self.seen.resize(outer + nodes.len(), false);
        let mut expected = first;
        let rest = loop {
            let (place, rest) = record.index.read_key(expected, text)?;
            let is_repeated = std::mem::replace(&mut self.seen[outer + place], true);
            if is_repeated {
                return None;
            }
            let (slot, rest) = (&record.fields[place].slot, reader::mark(b':', rest)?);
            let rest = self.value(record.plain[place], slot, &nodes[place], repetition, rest)?;
            expected = place + 1;
            match reader::mark(b',', rest) {
                Some(rest) => text = rest,
                None => break rest.strip_prefix(b"}")?,
            }
        };
        for place in first..nodes.len() {
            if !self.seen[outer + place] {
                let one = place..place + 1;
                self.absent(&record.fields[one.clone()], &nodes[one], repetition)?;
            }
        }
        self.seen.truncate(outer);
        Some(rest)
    }

    #[inline(always)]
    fn absent(&mut self, fields: &[Field], nodes: &[Node], repetition: Repetition) -> Option<()> {
        let mut all = fields.iter().zip(nodes);
        all.try_for_each(|(field, node)| match field.default {
            Some(_) => None,
            None => self.null(node, repetition),
        })
    }

    #[inline(always)]
    fn null(&mut self, node: &Node, repetition: Repetition) -> Option<()> {
        node.null_branch?;
        self.levels_only(node, node.definition - 1, repetition);
        Some(())
    }

    #[inline(always)]
    fn levels_only(&mut self, node: &Node, definition: u8, repetition: Repetition) {
        shred::nulls(node, definition, repetition, self.columns);
        self.size_bound += node.columns.len() * PER_NULL;
    }

    #[inline(always)]
    fn store(&mut self, node: &Node, repetition: Repetition, write: impl FnOnce(&mut Vec<u8>)) {
        let values = shred::entry(node, repetition, self.columns);
        let before = values.len();
        write(values);
        self.size_bound += values.len() - before + PER_STORED_VALUE;
    }

    #[inline(always)]
    fn value(
        &mut self,
        plain: Plain,
        slot: &Slot,
        node: &Node,
        repetition: Repetition,
        text: &'a [u8],
    ) -> Option<&'a [u8]> {
        let read = PlainValue::read(
            plain,
            text,
            #[inline(always)]
            |value| {
                self.store(
                    node,
                    repetition,
                    #[inline(always)]
                    |values| push_plain(value, values),
                )
            },
        );
        if read.is_some() {
            return read;
        }
        if let Some(rest) = text.strip_prefix(b"null") {
            return self.null(node, repetition).map(|()| rest);
        }
        match (&slot.options[..], &node.shape) {
            ([Type::Record(record)], Shape::Group(nodes)) => {
                self.record(record, nodes, repetition, text)
            }
            ([Type::Array(items)], _) => self.array(items, node, repetition, text),
            _ => self.through_row(slot, node, repetition, text),
        }
    }

    #[inline(never)]
    fn array(
        &mut self,
        items: &Slot,
        node: &Node,
        outer: Repetition,
        text: &'a [u8],
    ) -> Option<&'a [u8]> {
        let Shape::Repeated { repetition, entry } = &node.shape else {
            return None;
        };
        let mut text = reader::mark(b'[', text)?;
        if let [b']', rest @ ..] = text {
            self.levels_only(node, node.definition, outer);
            return Some(rest);
        }
        let (plain, item, mut level) = (items.plain(), entry.first()?, outer.unwrap_or(0));
        // An empty object can write far more than it takes of the text.
        while self.size_bound <= MOST_ONE_PASS_BYTES {
            let rest = self.value(plain, items, item, Some(level), text)?;
            level = *repetition;
            match reader::mark(b',', rest) {
                Some(rest) => text = rest,
                None => return rest.strip_prefix(b"]"),
            }
        }
        None
    }

    #[inline(never)]
    fn through_row(
        &mut self,
        slot: &Slot,
        node: &Node,
        repetition: Repetition,
        text: &'a [u8],
    ) -> Option<&'a [u8]> {
        let (row, rest) = self
            .one_pass
            .read_value(slot, self.data, text, self.scanner)?;
        shred::field(node, repetition, &mut RowReader(row.bytes), self.columns)?;
        self.size_bound += row.bytes.len() + bytes_added_to_row(&row.counts);
        Some(rest)
    }
}

#[inline(always)]
fn push_plain(value: PlainValue, values: &mut Vec<u8>) {
    match value {
        PlainValue::Text { length, onward } => shred::push_sized_start(length, onward, values),
        PlainValue::Boolean(value) => values.push(value.into()),
        PlainValue::Double(value) => values.extend_from_slice(&value.to_le_bytes()),
        PlainValue::Long(value) => values.extend_from_slice(&value.to_le_bytes()),
        PlainValue::Days(days) => values.extend_from_slice(&(days as i32).to_le_bytes()),
    }
}
