//! Rows of JSON Lines and JSON files.

use super::encoder::RowScratch;
use super::metadata::{Metadata, NAMES};
use super::parts::Rows;
use crate::config::JsonLayout;
use crate::error::Result;
use crate::json::{CompactChecker, Json, MAX_DEPTH, Scanner, push_without_repeats, text};
use crate::schema::names;
use crate::value::{Record, RecordText};

pub struct JsonRows {
    layout: JsonLayout,
    flattened: bool,
    metadata: Option<Metadata>,
    left_out: Vec<String>,
}

impl Rows for JsonRows {
    fn push(&self, record: &Record, scratch: &mut RowScratch, out: &mut Vec<u8>) -> Result<usize> {
        let start = out.len();
        self.push_row(record, scratch, out);
        Ok(out.len() - start)
    }

    fn memory(&self) -> usize {
        0
    }

    fn read_compact<'a>(
        &self,
        data: RecordText<'a>,
        scratch: &mut RowScratch,
        _: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        check_compact(data, &self.left_out, &mut scratch.checker, |_, _| Some(()))
    }
}

impl JsonRows {
    pub fn new(
        layout: JsonLayout,
        flattened: bool,
        metadata: Option<Metadata>,
        left_out: &[String],
    ) -> Self {
        Self {
            layout,
            flattened,
            metadata,
            left_out: left_out.to_vec(),
        }
    }

    fn push_row(&self, record: &Record, scratch: &mut RowScratch, out: &mut Vec<u8>) {
        if record.row.is_some() || !scratch.repeats.suspects(record.data) {
            self.push_distinct(record, scratch, out);
            return;
        }
        let (mut distinct, mut scanner) = (Vec::new(), Scanner::default());
        push_without_repeats(record.data, &mut distinct);
        let distinct = String::from_utf8_lossy(&distinct);
        let data = scanner
            .scan(&distinct, MAX_DEPTH)
            .map_or(record.data, |scanned| scanned.root);
        self.push_distinct(
            &Record {
                data,
                changes: Vec::new(),
                ..*record
            },
            scratch,
            out,
        );
    }

    /// Writes a record in which no key repeats.
    fn push_distinct(&self, record: &Record, scratch: &mut RowScratch, out: &mut Vec<u8>) {
        if self.layout == JsonLayout::Array {
            // The file turns its first comma into the opening bracket.
            out.extend_from_slice(b",\n");
        }
        match &self.metadata {
            Some(metadata) => self.push_with_metadata(metadata, record, scratch, out),
            None => self.push_fields(record, out),
        }
        if self.layout != JsonLayout::Array {
            out.push(b'\n');
        }
    }

    fn push_with_metadata(
        &self,
        metadata: &Metadata,
        record: &Record,
        scratch: &mut RowScratch,
        out: &mut Vec<u8>,
    ) {
        out.extend_from_slice(br#"{"_airbyte_raw_id":""#);
        out.extend_from_slice(&scratch.raw_ids.next());
        out.extend_from_slice(br#"","_airbyte_extracted_at":"#);
        text::push_integer(record.emitted_at, out);
        out.extend_from_slice(br#","_airbyte_meta":"#);
        metadata.push_json(&scratch.row_changes.changes, out);
        out.extend_from_slice(br#","_airbyte_generation_id":"#);
        text::push_integer(metadata.generation, out);
        if !self.flattened {
            out.extend_from_slice(br#","_airbyte_data":"#);
            self.push_fields(record, out);
            out.push(b'}');
        } else if record.data.members().any(|(key, _)| is_reserved(key)) {
            self.push_renaming(record.data, out);
        } else {
            let brace = out.len();
            self.push_fields(record, out);
            if out.len() == brace + 2 {
                out.remove(brace);
            } else {
                out[brace] = b',';
            }
        }
    }

    #[inline]
    fn push_fields(&self, record: &Record, out: &mut Vec<u8>) {
        match record.row {
            Some(row) => out.extend_from_slice(row.bytes),
            None => push_data(record.data, &self.left_out, out),
        }
    }

    /// Writes the members of a record that has a field named like a metadata column.
    fn push_renaming(&self, data: Json, out: &mut Vec<u8>) {
        out.push(b',');
        for (key, value) in kept_members(data, &self.left_out) {
            let mut name = key.text().unwrap_or_default();
            if is_reserved(key) {
                name =
                    names::with_suffix(&name, |name| data.members().any(|(key, _)| key.is(name)))
                        .into();
            }
            text::push_quoted(&name, out);
            out.push(b':');
            text::push_compact(value, out);
            out.push(b',');
        }
        text::close(b'}', out);
    }
}

#[inline(always)]
fn is_reserved(key: Json) -> bool {
    matches!(key.onward().first(), Some(b'_' | b'\\')) && NAMES.iter().any(|name| key.is(name))
}

fn kept_members<'a>(
    data: Json<'a>,
    left_out: &[String],
) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
    data.members()
        .filter(|(key, _)| !left_out.iter().any(|name| key.is(name)))
}

/// Returns the record's text if it is compact, no key repeats or is named like a metadata column, and
/// no field is left out. `on_member` is passed to [`CompactChecker::read`].
#[inline]
pub fn check_compact<'a>(
    data: RecordText<'a>,
    left_out: &[String],
    checker: &mut CompactChecker,
    on_member: impl FnMut(&'a [u8], &'a [u8]) -> Option<()>,
) -> Option<&'a [u8]> {
    if !left_out.is_empty() {
        return None;
    }
    let onward = data.onward.as_bytes();
    let (object, after) = onward.split_at_checked(data.length)?;
    (checker.read(onward, &NAMES, on_member)?.len() == after.len()).then_some(object)
}

/// Appends the record as a compact object, without the fields in `left_out`.
#[inline]
pub fn push_data(data: Json, left_out: &[String], out: &mut Vec<u8>) {
    if left_out.is_empty() {
        text::push_compact(data, out);
        return;
    }
    out.push(b'{');
    for (key, value) in kept_members(data, left_out) {
        text::push_member(key, value, out);
    }
    text::close(b'}', out);
}
