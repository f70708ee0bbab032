//! Writes a whole file in memory, and holds its size to the bounds that rotation relies on.
//!
//! Records that a stripe takes are written both ways, which must give the same bytes.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::stripes::{EMITTED_AT, Stripes};
use crate::config::{Format, StreamSettings};
use crate::error::Result;
use crate::format::{
    Block, Compressors, Ends, FileEncoder, NewEncoder, Overhead, RowForm, RowScratch, StreamShape,
    StripePlace, stream_encoder,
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
    let (mut rows, mut kept, mut stripes) = (Vec::new(), Vec::new(), Stripes::default());
    for (place, (text, encoded)) in records.enumerate() {
        if encoded.is_none() {
            stripes.offer(rows.len(), text, &*encoder, &mut scratch);
        }
        let record = Record {
            row: encoded,
            ..Record::new(scanner.scan(text, MAX_DEPTH).unwrap().root, EMITTED_AT)
        };
        let mut row = Vec::new();
        encoder.start_row(&record, &mut scratch);
        match encoder.push_row(&record, &mut scratch, &mut row) {
            Ok(size_bound) => {
                rows.push((Bytes::from(row), size_bound as u64));
                kept.push(place);
            }
            Err(error) => assert!(settings.avro_schema.is_some(), "{error}"),
        }
    }
    stripes.end(&mut scratch);
    let file = |stripes: &Stripes, bound_of: &dyn Fn(usize) -> u64| {
        let places: Vec<usize> = (0..rows.len()).collect();
        let block = |places: &[usize]| {
            let (mut bytes, mut striped) = (Spool::default(), Vec::new());
            for piece in places.chunk_by(|_, next| stripes.continues_at(*next)) {
                match stripes.cut(piece[0], piece.len()) {
                    Some(stripe) => {
                        let first = (piece[0] - places[0]) as u64;
                        striped.push(StripePlace {
                            rows: first..first + piece.len() as u64,
                            bytes: bytes.len()..bytes.len() + stripe.len(),
                        });
                        bytes.push(stripe);
                    }
                    None => bytes.push(rows[piece[0]].0.clone()),
                }
            }
            let block = Block {
                rows: places.len() as u64,
                stripes: striped,
                size_bound: places.iter().map(|&place| bound_of(place)).sum(),
                ends: Ends::Nothing,
            };
            (block, bytes)
        };
        let mut blocks: Vec<_> = places.chunks(stream.rows_per_block).map(block).collect();
        // A file that closes on a timer may end with a block of no rows.
        if rows.len().is_multiple_of(2) {
            blocks.push(block(&[]));
        }
        let file = file_encoder.clone().open_file();
        assemble(file, sizes.overhead, blocks, stream.blocks_per_group)
    };
    let row_bound = |place: usize| rows[place].1;
    let bytes = file(&Stripes::default(), &row_bound);
    if !stripes.is_empty() {
        // The size bounds decide where row groups end, so the files are compared under the same.
        assert!(
            file(&stripes, &row_bound) == bytes,
            "stripes give another file"
        );
        file(&stripes, &|place| {
            stripes.size_bound(place).unwrap_or(row_bound(place))
        });
    }
    Ok(Written { bytes, kept })
}

fn assemble(
    mut file: Box<dyn FileEncoder>,
    overhead: Overhead,
    blocks: Vec<(Block, Spool)>,
    blocks_per_group: usize,
) -> Bytes {
    let (mut compressors, mut out) = (Compressors::default(), Spool::default());
    // This is the tightest bound that the pipeline could have computed after any block.
    let mut bound = overhead.per_file as f64;
    let count = blocks.len();
    for (number, (block, waiting)) in (1..).zip(blocks) {
        let ends = match number {
            _ if number == count => Ends::File,
            _ if number.is_multiple_of(blocks_per_group) => Ends::Group,
            _ => Ends::Nothing,
        };
        bound += overhead.per_block as f64 + block.size_bound as f64 * overhead.per_byte;
        let job = file.queue(Block { ends, ..block }, waiting).unwrap();
        job(&mut compressors);
        assert_eq!(file.collect(&mut out).unwrap(), 1);
        bound = bound.min((out.len() as u64 + file.buffered().bytes + overhead.per_file) as f64);
    }
    assert!(
        out.len() as f64 <= bound,
        "the file has {} bytes, past its bound of {bound}",
        out.len()
    );
    out.into_bytes().unwrap()
}
