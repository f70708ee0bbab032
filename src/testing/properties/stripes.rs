//! Puts the records of a test file in stripes, which take just those that are read in one pass.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::format::{RowEncoder, RowScratch, stripe};
use crate::json::Scanner;
use crate::value::{MOST_ONE_PASS_BYTES, OnePass, RecordText};

pub const EMITTED_AT: i64 = 1_709_634_030_123;

#[derive(Default)]
pub struct Stripes {
    finished: Vec<Bytes>,
    /// By their place in the file.
    rows: BTreeMap<usize, StripedRow>,
    open_rows: usize,
}

struct StripedRow {
    stripe: usize,
    number: usize,
    size_bound: u64,
}

impl Stripes {
    /// The record need not be valid. Its raw id is left for its row to take.
    pub fn offer(
        &mut self,
        place: usize,
        record: &str,
        encoder: &dyn RowEncoder,
        scratch: &mut RowScratch,
    ) {
        let Some(fields) = encoder.row_type().filter(|_| encoder.takes_stripes()) else {
            return;
        };
        let line = format!(r#"{record},"emitted_at":{EMITTED_AT}}}}}"#);
        let text = RecordText {
            onward: &line,
            length: record.len(),
            emitted_at: EMITTED_AT,
            converts: true,
        };
        let (raw_ids, mut scanner) = (scratch.raw_ids, Scanner::default());
        let size_bound = encoder.push_to_stripe(text, &mut scanner, scratch);
        scratch.raw_ids = raw_ids;

        // Each reader measures a record in its own way, so they may differ on a huge one.
        if record.len() * fields.columns < MOST_ONE_PASS_BYTES / 16 {
            let is_read = OnePass::default()
                .read(fields, text, &mut scanner)
                .is_some();
            assert_eq!(size_bound.is_some(), is_read, "{record}");
        }
        let Some(size_bound) = size_bound else {
            return self.end(scratch);
        };
        let row = StripedRow {
            stripe: self.finished.len(),
            number: self.open_rows,
            size_bound: size_bound as u64,
        };
        self.rows.insert(place, row);
        self.open_rows += 1;
    }

    pub fn end(&mut self, scratch: &mut RowScratch) {
        self.finished.push(scratch.stripe.finish());
        self.open_rows = 0;
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether a row is in the same stripe as the one before it.
    pub fn continues_at(&self, place: usize) -> bool {
        self.rows.get(&place).is_some_and(|row| row.number > 0)
    }

    pub fn size_bound(&self, place: usize) -> Option<u64> {
        Some(self.rows.get(&place)?.size_bound)
    }

    /// `None` if the row at `first` is in no stripe.
    pub fn cut(&self, first: usize, count: usize) -> Option<Bytes> {
        let row = self.rows.get(&first)?;
        let rows = row.number..row.number + count;
        Some(stripe::cut(&self.finished[row.stripe], rows).unwrap())
    }
}
