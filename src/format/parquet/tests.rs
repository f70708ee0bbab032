//! Whole files from blocks that run out of order, fail, or hold values that JSON cannot.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::record::RowAccessor;

use super::container::ParquetContainer;
use super::file::ParquetFile;
use crate::config::{Format, ParquetCodec, ParquetOptions, StreamSettings};
use crate::format::codec::Compressors;
use crate::format::encoder::{Block, EncodeJob, Ends, FileEncoder, StreamShape};
use crate::format::parts::Container;
use crate::format::select::stream_encoder;
use crate::schema::{Field, Slot, Type};
use crate::spool::{SpillFile, Spool};
use crate::value::wire;

const OPTIONS: ParquetOptions = ParquetOptions {
    codec: ParquetCodec::Snappy,
    row_group_size: 1 << 30,
    page_size: 1 << 20,
    dictionary_size: Some(1 << 20),
};
const BLOCKS: i64 = 24;
const ROWS_PER_BLOCK: i64 = 50;

/// Fails instead of hanging if `work` waits for a turn that never comes.
fn with_timeout(work: impl FnOnce() + Send + 'static) {
    let (sender, done) = mpsc::channel();
    thread::spawn(move || {
        work();
        sender.send(()).unwrap();
    });
    done.recv_timeout(Duration::from_secs(60)).unwrap();
}

fn open_file(fields: &[(&str, &str)], options: ParquetOptions) -> Box<dyn FileEncoder> {
    let fields: Vec<_> = fields
        .iter()
        .map(|(name, kind)| serde_json::json!({"name": name, "type": kind}))
        .collect();
    let settings = StreamSettings {
        metadata_columns: false,
        rescue_column: false,
        avro_schema: Some(serde_json::json!({"type": "record", "name": "r", "fields": fields})),
        ..StreamSettings::default()
    };
    let shape = StreamShape {
        settings: settings.into(),
        ..StreamShape::default()
    };
    let new = stream_encoder(&Format::Parquet(options), shape, None).unwrap();
    new.encoder.open_file()
}

fn queue(file: &mut dyn FileEncoder, rows: u64, bytes: &[u8], ends: Ends) -> EncodeJob {
    let mut spool = Spool::default();
    spool.extend_from_slice(bytes);
    let block = Block {
        stripes: Vec::new(),
        rows,
        size_bound: bytes.len() as u64,
        ends,
    };
    file.queue(block, spool).unwrap()
}

fn read(file: &mut dyn FileEncoder) -> SerializedFileReader<Bytes> {
    let mut out = Spool::default();
    file.collect(&mut out).unwrap();
    SerializedFileReader::new(out.into_bytes().unwrap()).unwrap()
}

/// Every block adds names to the dictionary and repeats names of the block before it.
fn name_of(id: i64) -> String {
    format!("name {}", id / 7)
}

/// Queues two row groups of numbered rows. The block numbered `damaged` lacks its last byte.
fn queue_numbered_rows(damaged: Option<i64>) -> (Box<dyn FileEncoder>, Vec<EncodeJob>) {
    let mut file = open_file(&[("id", "long"), ("name", "string")], OPTIONS);
    let mut jobs = Vec::new();
    for number in 0..BLOCKS {
        let mut rows = Vec::new();
        for id in number * ROWS_PER_BLOCK..(number + 1) * ROWS_PER_BLOCK {
            wire::push_long(id, &mut rows);
            wire::push_bytes(name_of(id).as_bytes(), &mut rows);
        }
        if damaged == Some(number) {
            rows.pop();
        }
        let ends = match number + 1 {
            BLOCKS => Ends::File,
            count if count == BLOCKS / 2 => Ends::Group,
            _ => Ends::Nothing,
        };
        jobs.push(queue(&mut *file, ROWS_PER_BLOCK as u64, &rows, ends));
    }
    (file, jobs)
}

fn assert_numbered_rows(file: &mut dyn FileEncoder) {
    let reader = read(file);
    assert_eq!(reader.num_row_groups(), 2);
    let rows = reader.get_row_iter(None).unwrap().map(Result::unwrap);
    let rows: Vec<_> = rows
        .map(|row| (row.get_long(0).unwrap(), row.get_string(1).unwrap().clone()))
        .collect();
    let expected: Vec<_> = (0..BLOCKS * ROWS_PER_BLOCK)
        .map(|id| (id, name_of(id)))
        .collect();
    assert_eq!(rows, expected);
}

fn run_in_reverse(jobs: Vec<EncodeJob>) {
    for job in jobs.into_iter().rev() {
        job(&mut Compressors::default());
    }
}

fn run_on_a_thread_each(jobs: Vec<EncodeJob>) {
    thread::scope(|scope| {
        for job in jobs.into_iter().rev() {
            scope.spawn(|| job(&mut Compressors::default()));
        }
    });
}

#[test]
fn jobs_in_reverse_order_or_on_several_threads_give_a_valid_file() {
    for run in [run_in_reverse, run_on_a_thread_each] {
        with_timeout(move || {
            let (mut file, jobs) = queue_numbered_rows(None);
            run(jobs);
            assert_numbered_rows(&mut *file);
        });
    }
}

#[test]
fn a_block_that_fails_is_reported_and_leaves_no_later_block_waiting() {
    for run in [run_in_reverse, run_on_a_thread_each] {
        with_timeout(move || {
            let (mut file, jobs) = queue_numbered_rows(Some(3));
            run(jobs);
            let error = file.collect(&mut Spool::default()).unwrap_err();
            assert_eq!(error.to_string(), "a block of rows does not fit its schema");
        });
    }
}

#[test]
fn a_block_that_fails_leaves_no_values_for_the_next_file_on_its_thread() {
    with_timeout(|| {
        let (_failed, jobs) = queue_numbered_rows(Some(BLOCKS - 1));
        run_in_reverse(jobs);
        let (mut file, jobs) = queue_numbered_rows(None);
        run_in_reverse(jobs);
        assert_numbered_rows(&mut *file);
    });
}

#[test]
fn a_task_that_is_dropped_leaves_no_later_block_waiting() {
    with_timeout(|| {
        let field = Field::new("id", Slot::required(Type::Long));
        let container = ParquetContainer::new("r", &[&field], None, OPTIONS).unwrap();
        let mut file = ParquetFile::default();
        let block = Block {
            stripes: Vec::new(),
            rows: 1,
            size_bound: 1,
            ends: Ends::Nothing,
        };
        let [first, second, third] = [(); 3].map(|()| container.prepare(&mut file, block.clone()));
        drop(second);
        let encode = |task| {
            let mut rows = Spool::default();
            rows.extend_from_slice(&[0]);
            container.encode(task, rows, &mut Compressors::default())
        };
        assert!(encode(first).is_ok());
        assert!(encode(third).is_err());
    });
}

/// Writes the blocks to a float column and a double column, and returns the bits of each column's
/// minimum and maximum, widened to doubles.
fn float_bounds(blocks: &[&[f32]], options: ParquetOptions) -> Vec<[Option<u64>; 2]> {
    let mut file = open_file(&[("f", "float"), ("d", "double")], options);
    for values in blocks {
        let mut rows = Vec::new();
        for &value in *values {
            rows.extend(value.to_le_bytes());
            rows.extend(f64::from(value).to_le_bytes());
        }
        let job = queue(&mut *file, values.len() as u64, &rows, Ends::Nothing);
        job(&mut Compressors::default());
    }
    let job = queue(&mut *file, 0, &[], Ends::File);
    job(&mut Compressors::default());
    let reader = read(&mut *file);
    let columns = reader.metadata().row_group(0).columns();
    let bits = |statistics: &Statistics| match statistics {
        Statistics::Float(stated) => [stated.min_opt(), stated.max_opt()]
            .map(|bound| bound.map(|&bound| f64::from(bound).to_bits())),
        Statistics::Double(stated) => {
            [stated.min_opt(), stated.max_opt()].map(|bound| bound.map(|bound| bound.to_bits()))
        }
        other => panic!("{other:?} are not the statistics of floats"),
    };
    columns
        .iter()
        .map(|column| bits(column.statistics().unwrap()))
        .collect()
}

#[test]
fn float_bounds_ignore_nan_and_enclose_both_zeros() {
    const NAN: f32 = f32::NAN;
    let assert_bounds = |blocks: &[&[f32]], expected: Option<[f64; 2]>| {
        let expected = expected.map_or([None; 2], |bounds| {
            bounds.map(|bound| Some(bound.to_bits()))
        });
        for dictionary_size in [None, OPTIONS.dictionary_size] {
            let options = ParquetOptions {
                dictionary_size,
                ..OPTIONS
            };
            assert_eq!(float_bounds(blocks, options), [expected; 2], "{blocks:?}");
        }
    };
    assert_bounds(&[&[NAN, 2.0, -NAN, -1.0, NAN]], Some([-1.0, 2.0]));
    assert_bounds(&[&[NAN], &[3.0, 4.0], &[-NAN]], Some([3.0, 4.0]));
    assert_bounds(&[&[NAN, -NAN], &[NAN]], None);
    assert_bounds(&[&[-1.0, -0.0]], Some([-1.0, 0.0]));
    assert_bounds(&[&[0.0, 2.0]], Some([-0.0, 2.0]));
    assert_bounds(&[&[-0.0]], Some([-0.0, 0.0]));
    assert_bounds(&[&[NAN, f32::INFINITY]], Some([f64::INFINITY; 2]));
}

#[test]
fn a_page_of_nans_keeps_only_its_own_column_out_of_the_column_index() {
    let mut file = open_file(&[("d", "double"), ("id", "long")], OPTIONS);
    for (value, ends) in [(1.0, Ends::Nothing), (f64::NAN, Ends::File)] {
        let row = [&value.to_le_bytes()[..], &[0]].concat();
        queue(&mut *file, 1, &row, ends)(&mut Compressors::default());
    }
    let reader = read(&mut *file);
    let columns = reader.metadata().row_group(0).columns();
    let indexes = columns.iter().map(|column| {
        [column.offset_index_offset(), column.column_index_offset()].map(|at| at.is_some())
    });
    assert_eq!(indexes.collect::<Vec<_>>(), [[true, false], [true, true]]);
}

#[test]
fn a_footer_that_was_spilled_is_the_same() {
    let write = |spill_limit: Option<u64>| {
        let (mut file, jobs) = queue_numbered_rows(None);
        let mut out = Spool::default();
        let spill = spill_limit.map(|limit| Arc::new(SpillFile::new(std::env::temp_dir(), limit)));
        for job in jobs {
            job(&mut Compressors::default());
            file.collect(&mut out).unwrap();
            if let Some(spill) = &spill {
                // A small spill takes only some of the footer.
                let _ = file.spill(spill);
            }
        }
        out.into_bytes().unwrap()
    };
    let in_memory = write(None);
    assert!(write(Some(u64::MAX)) == in_memory && write(Some(8192)) == in_memory);
}

#[test]
fn a_wasted_dictionary_is_left_out_of_the_next_row_groups_and_then_tried_again() {
    const ROWS: i64 = 12_000;
    let mut file = open_file(&[("rare", "long"), ("common", "long")], OPTIONS);
    let mut out = Spool::default();
    for group in 0..11 {
        let mut rows = Vec::new();
        for row in 0..ROWS {
            wire::push_long(row / 2, &mut rows);
            wire::push_long(row % 100, &mut rows);
        }
        let ends = if group == 10 { Ends::File } else { Ends::Group };
        queue(&mut *file, ROWS as u64, &rows, ends)(&mut Compressors::default());
        file.collect(&mut out).unwrap();
    }
    let reader = SerializedFileReader::new(out.into_bytes().unwrap()).unwrap();
    let with_dictionary = |column| -> Vec<usize> {
        let has_one = |group: &usize| {
            let chunk = reader.metadata().row_group(*group).column(column);
            chunk.dictionary_page_offset().is_some()
        };
        (0..11).filter(has_one).collect()
    };
    assert_eq!(with_dictionary(0), [0, 9]);
    assert_eq!(with_dictionary(1).len(), 11);
    let rows = reader.get_row_iter(None).unwrap().map(Result::unwrap);
    assert!(
        rows.zip(0..)
            .all(|(row, place)| row.get_long(0).unwrap() == place % ROWS / 2)
    );
}
