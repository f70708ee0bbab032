//! A record that is read in one pass is valid JSON, and gets the row that the coercer gives it.

use crate::json::{Document, Json, MAX_DEPTH, Scanner};
use crate::schema::names::Spelling;
use crate::schema::{RecordType, StreamSchema, Style, Target};
use crate::value::{Coercer, OnePass, Record, RecordText, RowChanges, ValueCounts};

/// The input is a JSON Schema, a tab, and a record. Returns `None` if it is not read in one pass.
pub fn check(input: &[u8]) -> Option<()> {
    let (schema, record) = str::from_utf8(input).ok()?.split_once('\t')?;
    compare(
        &fields_of(Document::parse(schema.to_owned()).ok()?.root())?,
        record,
    )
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
