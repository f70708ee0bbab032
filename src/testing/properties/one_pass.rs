//! A record that is read in one pass is valid JSON, and gets the row that the coercer gives it.
//! In a stripe, it gets the columns of that row.

use serde_json::Value;

use super::file::{self, Stream};
use super::stripes::Stripes;
use crate::config::{Format, ParquetCodec, ParquetOptions, StreamSettings};
use crate::format::{RowForm, RowScratch, StreamShape, stream_encoder};
use crate::json::{Document, Json, MAX_DEPTH, Scanner};
use crate::schema::names::Spelling;
use crate::schema::{RecordType, StreamSchema, Style, Target};
use crate::value::{Coercer, OnePass, Record, RecordText, RowChanges, ValueCounts};

/// The input is a JSON Schema, a tab, and a record. Returns `None` if it is not read in one pass.
pub fn check(input: &[u8]) -> Option<()> {
    let (schema, record) = str::from_utf8(input).ok()?.split_once('\t')?;
    let fields = fields_of(Document::parse(schema.to_owned()).ok()?.root())?;
    let is_read = compare(&fields, record).is_some();
    if let Ok(schema) = serde_json::from_str(schema) {
        compare_stripes(&schema, record, is_read);
    }
    is_read.then_some(())
}

fn compare_stripes(schema: &Value, record: &str, is_read: bool) {
    let format = Format::Parquet(ParquetOptions {
        codec: ParquetCodec::Uncompressed,
        row_group_size: 1 << 20,
        page_size: 1 << 20,
        dictionary_size: None,
    });
    if !is_read {
        let schema = Document::of(schema);
        let new = stream_encoder(&format, StreamShape::default(), Some(schema.root())).unwrap();
        return Stripes::default().offer(0, record, &*new.loaded, &mut RowScratch::default());
    }
    let stream = Stream {
        name: "users",
        schema,
        settings: &StreamSettings::default(),
        records: &[],
        rows_per_block: 2,
        blocks_per_group: 2,
    };
    let records = [(record, None); 3].into_iter();
    file::write_rows(&format, &stream, RowForm::Json, records).unwrap();
}

pub(crate) fn fields_of(schema: Json) -> Option<RecordType> {
    let style = Style {
        target: Target::Parquet,
        spelling: Spelling::Cleaned,
    };
    let fields = StreamSchema::read(schema, None).into_fields(style, &[], &[])?;
    Some(RecordType::new(fields))
}

pub(super) fn compare(fields: &RecordType, record: &str) -> Option<()> {
    let line = format!(r#"{record},"emitted_at":1700000000000}}}}"#);
    let text = RecordText {
        onward: &line,
        length: record.len(),
        emitted_at: 0,
        converts: true,
    };
    let (mut one_pass, mut scanner) = (OnePass::default(), Scanner::default());
    let read = one_pass.read(fields, text, &mut scanner)?.row.unwrap();

    let scanned = scanner.scan(record, MAX_DEPTH).unwrap();
    assert!(!scanned.has_non_finite);
    let (mut row, mut row_changes) = (Vec::new(), RowChanges::default());
    row_changes.start_row(&Record::new(scanned.root, 0), false);
    let mut coercer = Coercer {
        out: &mut row,
        row_changes: &mut row_changes,
        scratch: &mut Vec::new(),
        conventions: Default::default(),
        is_delete: false,
        counts: ValueCounts::default(),
    };
    coercer.root(fields, scanned.root, &[]).unwrap();
    assert_eq!(read.counts, coercer.counts);
    assert_eq!(read.bytes, row);
    assert!(row_changes.changes.is_empty() && row_changes.findings.take().is_empty());
    Some(())
}
