//! Rows of CSV files, byte for byte as Airbyte's connector writes them.
//!
//! Numbers are bare, everything else is quoted, and lines end in CRLF. The value's JSON type
//! decides on quoting, since `csv_core`'s `NonNumeric` style would leave the text `123` bare.

use wide::u8x32;

use super::encoder::{RowScratch, StreamShape};
use super::json::{check_compact, push_data};
use super::metadata::{self, DATA, Metadata, NAMES, RESCUED};
use super::parts::Rows;
use crate::config::CsvOptions;
use crate::error::Result;
use crate::json::text::cleared;
use crate::json::{Json, Kind, reader, text};
use crate::schema::{KeyIndex, StreamSchema, names};
use crate::value::{Locator, MOST_ONE_PASS_BYTES, Path, Record, RecordText};

pub struct CsvRows {
    delimiter: u8,
    null: Vec<u8>,
    escape_formulas: bool,
    metadata: Option<Metadata>,
    /// `None` puts the whole record in one column.
    columns: Option<KeyIndex>,
    rescuing: bool,
    left_out: Vec<String>,
}

impl Rows for CsvRows {
    fn push(&self, record: &Record, scratch: &mut RowScratch, out: &mut Vec<u8>) -> Result<usize> {
        let start = out.len();
        self.push_row(record, scratch, out);
        Ok(out.len() - start)
    }

    fn memory(&self) -> usize {
        /// A column's entries in the key index, with a name of usual length.
        const PER_COLUMN: usize = 160;
        self.columns
            .as_ref()
            .map_or(0, |index| index.len() * PER_COLUMN)
    }

    fn read_compact<'a>(
        &self,
        data: RecordText<'a>,
        scratch: &mut RowScratch,
        buffer: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        if data.length > MOST_ONE_PASS_BYTES {
            return None;
        }
        let out = cleared(buffer);
        if let Some(index) = &self.columns {
            self.push_compact_columns(index, data, scratch, out)?;
        } else {
            let checker = &mut scratch.checker;
            let object = check_compact(data, &self.left_out, checker, |_, _| Some(()))?;
            self.push_json(object, out);
        }
        Some(out)
    }
}

impl CsvRows {
    /// Returns the encoder and the header line, which may be empty.
    pub fn new(
        options: &CsvOptions,
        flattened: bool,
        metadata: Option<Metadata>,
        rescuing: bool,
        shape: &StreamShape,
        schema: &StreamSchema,
    ) -> (Self, Vec<u8>) {
        let declared: Vec<&str> = schema.names().filter(|_| flattened).collect();
        let keys: Vec<&str> = declared
            .iter()
            .copied()
            .filter(|key| shape.left_out.iter().all(|name| name != key))
            .collect();
        let has_columns = !keys.is_empty() || (!declared.is_empty() && metadata.is_some());
        let own = if has_columns {
            names::distinct(
                &keys,
                &metadata::reserved(metadata.is_some(), rescuing),
                str::to_owned,
            )
        } else {
            vec![DATA.to_owned()]
        };
        let rows = Self {
            delimiter: options.delimiter,
            null: options.null_text.as_deref().unwrap_or("\"\"").into(),
            escape_formulas: options.escape_formulas,
            columns: has_columns.then(|| KeyIndex::new(keys.iter().copied())),
            left_out: shape.left_out.to_vec(),
            metadata,
            rescuing,
        };
        let mut header = Vec::new();
        if options.include_header {
            let ours = NAMES.into_iter().filter(|_| rows.metadata.is_some());
            for name in ours
                .chain(own.iter().map(String::as_str))
                .chain(rescuing.then_some(RESCUED))
            {
                rows.push_string(name.as_bytes(), &mut header);
            }
            end_line(&mut header);
        }
        (rows, header)
    }

    /// Every cell is followed by the delimiter, and the line ending then replaces the last
    /// delimiter.
    fn push_row(&self, record: &Record, scratch: &mut RowScratch, out: &mut Vec<u8>) {
        if let Some(metadata) = &self.metadata {
            out.push(b'"');
            out.extend_from_slice(&scratch.raw_ids.next());
            out.extend_from_slice(&[b'"', self.delimiter]);
            text::push_integer(record.emitted_at, out);
            out.push(self.delimiter);
            metadata.push_json(&scratch.row_changes.changes, cleared(&mut scratch.text));
            self.push_json(&scratch.text, out);
            text::push_integer(metadata.generation, out);
            out.push(self.delimiter);
        }
        match (record.row, &self.columns) {
            (Some(row), _) => out.extend_from_slice(row.bytes),
            (None, Some(index)) => self.push_columns(index, record.data, scratch, out),
            (None, None) => {
                push_data(record.data, &self.left_out, cleared(&mut scratch.text));
                self.push_json(&scratch.text, out);
            }
        }
        if self.rescuing {
            match scratch.row_changes.rescued_object(record.data) {
                Some(rescued) => self.push_json(&rescued, out),
                None => self.push_bare(&self.null, out),
            }
        }
        end_line(out);
    }

    fn push_columns(
        &self,
        index: &KeyIndex,
        data: Json,
        scratch: &mut RowScratch,
        out: &mut Vec<u8>,
    ) {
        scratch.found.clear();
        scratch.found.resize(index.len(), 0);
        Locator {
            index,
            path: &Path::Root,
            left_out: &self.left_out,
        }
        .locate(data, &mut scratch.found, &mut scratch.row_changes);
        for value in scratch
            .found
            .iter()
            .map(|&offset| (offset != 0).then(|| data.descendant(offset)))
        {
            let Some(value) = value.filter(|value| !value.is_null()) else {
                self.push_bare(&self.null, out);
                continue;
            };
            match value.kind() {
                Kind::Integer | Kind::Decimal => self.push_bare(value.raw_bytes(), out),
                Kind::String if value.plain_text().is_some() && !self.escape_formulas => {
                    self.push_bare(value.raw_bytes(), out)
                }
                Kind::String => {
                    text::push_text(value, cleared(&mut scratch.text));
                    self.push_string(&scratch.text, out)
                }
                _ => self.push_json(text::compact(value, &mut scratch.text), out),
            }
        }
    }

    /// As [`CsvRows::push_columns`], with no tokens. It gives up on an undeclared key, which must
    /// be reported.
    fn push_compact_columns(
        &self,
        index: &KeyIndex,
        data: RecordText,
        scratch: &mut RowScratch,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let onward = data.onward.as_bytes();
        let spans = &mut scratch.spans;
        spans.clear();
        // An absent field keeps its empty span.
        spans.resize(index.len(), 0..0);
        let mut expected = 0;
        let note_span = |from_key, after_value: &[u8]| {
            let (place, after_key) = index.read_key(expected, from_key)?;
            let from_value = after_key.strip_prefix(b":")?;
            spans[place] = onward.len() - from_value.len()..onward.len() - after_value.len();
            expected = place + 1;
            Some(())
        };
        check_compact(data, &self.left_out, &mut scratch.checker, note_span)?;
        for span in spans {
            let value = &onward[span.clone()];
            match value.first() {
                None | Some(b'n') => self.push_bare(&self.null, out),
                Some(b'"') if self.escape_formulas || has_escapes(&onward[span.start..]) => {
                    let inner = data.onward.get(span.start + 1..span.end - 1)?;
                    text::push_unescaped(inner, cleared(&mut scratch.text));
                    self.push_string(&scratch.text, out)
                }
                Some(b'{' | b'[' | b't' | b'f') => self.push_json(value, out),
                Some(_) => self.push_bare(value, out),
            }
        }
        Some(())
    }

    #[inline]
    fn push_bare(&self, cell: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(cell);
        out.push(self.delimiter);
    }

    fn push_string(&self, cell: &[u8], out: &mut Vec<u8>) {
        out.push(b'"');
        if self.escape_formulas
            && matches!(
                cell.first(),
                Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r')
            )
        {
            out.push(b'\'');
        }
        // Each quote is doubled, so the whole cell fits in exactly this much room.
        let start = out.len();
        let quotes = memchr::memchr_iter(b'"', cell).count();
        out.resize(start + cell.len() + quotes, 0);
        let (result, ..) = csv_core::quote(cell, &mut out[start..], b'"', b'"', true);
        debug_assert_eq!(result, csv_core::WriteResult::InputEmpty);
        out.extend_from_slice(&[b'"', self.delimiter]);
    }

    /// JSON has a quote every few bytes, and `csv_core::quote` searches for each one. This copies a
    /// lane, and then what follows each quote in it again, one place further on.
    fn push_json(&self, cell: &[u8], out: &mut Vec<u8>) {
        const LANE: usize = 32;
        let mut end = out.len() + 1;
        out.resize(end + cell.len() * 2 + 3 * LANE, b'"');
        // A lane is read with the one after it, so the last ones come from a padded copy.
        let whole = (cell.len() / LANE).saturating_sub(1) * LANE;
        let mut tail = [0; 3 * LANE];
        tail[..cell.len() - whole].copy_from_slice(&cell[whole..]);
        for at in (0..cell.len()).step_by(LANE) {
            let text = at.checked_sub(whole).map_or(&cell[at..], |at| &tail[at..]);
            let (text, window) = (&text[..2 * LANE], &mut out[end..end + 3 * LANE]);
            let lane = text.as_chunks::<LANE>().0[0];
            let mut quotes = u8x32::from(lane).simd_eq(u8x32::splat(b'"')).to_bitmask();
            window[..LANE].copy_from_slice(&lane);
            let mut added = 0;
            while quotes != 0 {
                let quote = quotes.trailing_zeros() as usize % LANE;
                added += 1;
                window[(quote + added) % (2 * LANE)..][..LANE]
                    .copy_from_slice(&text[quote..][..LANE]);
                quotes &= quotes - 1;
            }
            end += added + LANE.min(cell.len() - at);
        }
        out.truncate(end);
        out.extend_from_slice(&[b'"', self.delimiter]);
    }
}

/// `onward` starts with a string, and may go on after it.
#[inline(always)]
fn has_escapes(onward: &[u8]) -> bool {
    reader::plain_string(onward).is_none()
}

fn end_line(out: &mut Vec<u8>) {
    out.pop();
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_always_quoted_and_its_quotes_are_doubled() {
        let rows = CsvRows {
            delimiter: b';',
            null: Vec::new(),
            escape_formulas: false,
            metadata: None,
            columns: None,
            rescuing: false,
            left_out: Vec::new(),
        };
        for (cell, expected) in [
            ("", r#""";"#),
            ("123", r#""123";"#),
            (r#"""#, r#""""";"#),
            (r#""a""b\""#, r#""""a""""b\""";"#),
            ("é;\r\n", "\"é;\r\n\";"),
        ] {
            for push in [CsvRows::push_string, CsvRows::push_json] {
                let mut out = b"1;".to_vec();
                push(&rows, cell.as_bytes(), &mut out);
                assert_eq!(String::from_utf8(out).unwrap(), format!("1;{expected}"));
            }
        }
        let mut random = fastrand::Rng::with_seed(1);
        for (length, rarity) in (0..200).flat_map(|length| [(length, 1), (length, 4)]) {
            let letter = |_| {
                if random.u8(..rarity) == 0 {
                    '"'
                } else {
                    random.lowercase()
                }
            };
            let (cell, mut out): (String, _) = ((0..length).map(letter).collect(), Vec::new());
            rows.push_json(cell.as_bytes(), &mut out);
            assert_eq!(
                out,
                format!("\"{}\";", cell.replace('"', "\"\"")).as_bytes()
            );
        }
    }
}
