//! Writes a whole file in memory, and holds its size to the bounds that rotation relies on.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use crate::config::{Format, StreamSettings};
use crate::error::Result;
use crate::format::{
    Block, Compressors, Ends, FileEncoder, NewEncoder, Overhead, RowForm, RowScratch, StreamShape,
    stream_encoder,
};
use crate::json::{Document, MAX_DEPTH, Scanner};
use crate::spool::Spool;
use crate::value::{EncodedRow, Record};

pub struct Stream<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    pub settings: &'a StreamSettings,
    /// Each is a JSON object.
    pub records: &'a [Value],
    pub rows_per_block: usize,
    pub blocks_per_group: usize,
}

pub struct Written {
    pub bytes: Bytes,
    /// The places of the records that had their required fields.
    pub kept: Vec<usize>,
}

pub fn write(format: &Format, stream: &Stream) -> Result<Written> {
    let texts: Vec<String> = stream.records.iter().map(Value::to_string).collect();
    write_rows(
        format,
        stream,
        RowForm::Json,
        texts.iter().map(|text| (&**text, None)),
    )
}

/// Each record is its JSON text, and its row if `form` has it come with one.
pub fn write_rows<'a>(
    format: &Format,
    stream: &Stream,
    form: RowForm,
    records: impl Iterator<Item = (&'a str, Option<EncodedRow<'a>>)>,
) -> Result<Written> {
    let Stream {
        name,
        schema,
        settings,
        ..
    } = *stream;
    let shape = StreamShape {
        name: name.to_owned(),
        generation: 3,
        sync_id: 42,
        settings: Arc::new(settings.clone()),
        form,
        ..StreamShape::default()
    };
    let NewEncoder {
        encoder: file_encoder,
        loaded: encoder,
        sizes,
    } = stream_encoder(format, shape, Some(Document::of(schema).root()))?;
    let (mut scanner, mut scratch) = (Scanner::default(), RowScratch::default());
    scratch.raw_ids = crate::format::RawIdRanges::default().take(0);
    let (mut rows, mut kept) = (Vec::new(), Vec::new());
    for (place, (text, encoded)) in records.enumerate() {
        let record = Record {
            is_delete: false,
            data: scanner.scan(text, MAX_DEPTH).unwrap().root,
            emitted_at: 1_709_634_030_123,
            changes: Vec::new(),
            has_non_finite: false,
            row: encoded,
        };
        let mut row = Vec::new();
        encoder.start_row(&record, &mut scratch);
        match encoder.push_row(&record, &mut scratch, &mut row) {
            Ok(size_bound) => {
                rows.push((row, size_bound as u64));
                kept.push(place);
            }
            Err(error) => assert!(settings.avro_schema.is_some(), "{error}"),
        }
    }
    Ok(Written {
        bytes: assemble(file_encoder.open_file(), sizes.overhead, &rows, stream),
        kept,
    })
}

fn assemble(
    mut file: Box<dyn FileEncoder>,
    overhead: Overhead,
    rows: &[(Vec<u8>, u64)],
    stream: &Stream,
) -> Bytes {
    let mut blocks: Vec<_> = rows.chunks(stream.rows_per_block).collect();
    // A file that closes on a timer may end with a block of no rows.
    if rows.len().is_multiple_of(2) {
        blocks.push(&[]);
    }
    let (mut compressors, mut out) = (Compressors::default(), Spool::default());
    // This is the tightest bound that the pipeline could have computed after any block.
    let mut bound = overhead.per_file as f64;
    for (number, rows) in (1..).zip(&blocks) {
        let ends = match number {
            _ if number == blocks.len() => Ends::File,
            _ if number.is_multiple_of(stream.blocks_per_group) => Ends::Group,
            _ => Ends::Nothing,
        };
        let block = Block {
            rows: rows.len() as u64,
            size_bound: rows.iter().map(|(_, size_bound)| size_bound).sum(),
            ends,
        };
        let bytes = rows
            .iter()
            .map(|(row, _)| &row[..])
            .collect::<Vec<_>>()
            .concat();
        let mut waiting = Spool::default();
        waiting.push(bytes.into());
        let job = file.queue(block, waiting).unwrap();
        job(&mut compressors);
        assert_eq!(file.collect(&mut out).unwrap(), 1);
        bound += overhead.per_block as f64 + block.size_bound as f64 * overhead.per_byte;
        bound = bound.min((out.len() as u64 + file.buffered().bytes + overhead.per_file) as f64);
    }
    assert!(
        out.len() as f64 <= bound,
        "the file has {} bytes, past its bound of {bound}",
        out.len()
    );
    out.into_bytes().unwrap()
}
