//! What the sequencer does to an open file. Each step may wait for room in the stages after it.

use bytes::Bytes;
use tracing::debug;

use super::batch::Row;
use super::delivery::Delivery;
use super::ids::{Ordinal, SplitOffset};
use super::open_files::OpenFile;
use super::rotation::FileSize;
use super::transactions::Written;
use crate::error::{Error, Result};
use crate::format::{Ends, stripe};

/// Rows of one partition that are on their way into files.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub rows: &'a [Row],
    /// Starts with the first row.
    pub bytes: &'a [u8],
    /// The batch's buffer that holds the run's rows.
    pub buffer: &'a Bytes,
    /// The first row's number in that buffer, if it is a stripe.
    pub in_stripe: Option<usize>,
    /// One for each row of a split. Other rows have none.
    pub offsets: &'a [i64],
    /// One for each row of a deduplicated table, which has no companion and no joint rotation.
    pub identities: &'a [u8],
    pub ordinal: Ordinal,
}

impl Rows<'_> {
    /// For companions and joint rotation, which have no stripes.
    pub fn take_front(&mut self, count: usize) -> Self {
        let (rows, offsets);
        (rows, self.rows) = self.rows.split_at(count);
        (offsets, self.offsets) = self.offsets.split_at(count.min(self.offsets.len()));
        let front = Self {
            rows,
            offsets,
            ..*self
        };
        self.bytes = &self.bytes[rows.iter().map(|row| row.length).sum()..];
        front
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fullness {
    HasRoom,
    /// The next checkpoint may close it.
    NearlyFull,
    /// It must close before its partition takes another row.
    Full,
}

/// Moves as many of `rows` into the file as are sure to fit. If none is, it finds out more about
/// the file's size, so that calling it again makes progress.
pub fn append(
    file: &mut OpenFile,
    rows: &mut Rows,
    max_block: usize,
    delivery: &mut Delivery,
) -> Result<Fullness> {
    let (rotation, sizes) = (file.plan.rotation, file.plan.sizes);
    let block_size = sizes.block_size.min(max_block);
    let mut size = delivery.encode_queue.size_of(file);
    // A block may overshoot, so that a frame's rows usually stay together.
    let count = size.fitting(rows.rows, &rotation, &sizes.overhead, 3 * block_size);
    if count == 0 {
        let is_full = is_full_after_all(file, size, delivery)?;
        return Ok(if is_full {
            Fullness::Full
        } else {
            Fullness::HasRoom
        });
    }

    let (fitting, rest) = rows.rows.split_at(count);
    let bound_before = file.waiting_bound();
    if file.table.is_some() {
        note_table_rows(file, rows, count, delivery)?;
    }
    let (bytes, rest_bytes) = rows
        .bytes
        .split_at(fitting.iter().map(|row| row.length).sum());
    match &mut rows.in_stripe {
        None => file.push(fitting, bytes, rows.buffer, rows.ordinal),
        Some(first) => {
            let stripe = stripe::cut(rows.buffer, *first..*first + count)
                .ok_or_else(|| Error::system("A stripe lacks some of its rows."))?;
            file.push_stripe(fitting, &stripe, rows.ordinal);
            *first += count;
        }
    }
    (rows.rows, rows.bytes) = (rest, rest_bytes);
    if let Some(file) = &mut file.split {
        file.last_offset = rows.offsets[count - 1];
        let (split, offset) = (file.split, file.last_offset + 1);
        rows.offsets = &rows.offsets[count..];
        delivery.splits.advance(SplitOffset { split, offset });
    }
    size.rows = file.rows;
    size.unencoded_bound += file.waiting_bound() - bound_before;

    if size.has_all_its_rows(&rotation) {
        return Ok(Fullness::Full);
    }
    if file.waiting_bound() >= block_size as u64 {
        cut(file, Ends::Nothing, delivery)?;
    }
    Ok(if size.seems_nearly_full(&rotation) {
        Fullness::NearlyFull
    } else {
        Fullness::HasRoom
    })
}

/// Call it before the first `count` of `rows` go into the file.
fn note_table_rows(
    file: &mut OpenFile,
    rows: &mut Rows,
    count: usize,
    delivery: &mut Delivery,
) -> Result<()> {
    let (plan, Some(table_rows)) = (&file.plan, &mut file.table) else {
        return Ok(());
    };
    if let Some(table) = plan.table.as_ref().filter(|_| file.split.is_none()) {
        let checkpoint = delivery.checkpoints.last_of(plan.stream);
        table_rows.note_checkpoint(checkpoint, file.rows, file.last_ordinal);
        delivery.transactions.on_rows(Written {
            stream: plan.stream,
            table: &table.table,
            file: file.id,
            ordinal: rows.ordinal,
            deadline: file.deadline,
            max_age_ms: plan.rotation.max_age_ms,
        });
    }
    delivery
        .arrivals
        .add(table_rows, &mut rows.identities, count)
}

/// The next row may not fit. Rows count at their worst until they are encoded, so encoding some of
/// them may show that there is room.
fn is_full_after_all(file: &mut OpenFile, size: FileSize, delivery: &mut Delivery) -> Result<bool> {
    let rotation = file.plan.rotation;
    if size.blocks_in_flight > 0 {
        delivery.wait_until(|delivery| {
            delivery.encode_queue.size_of(file).blocks_in_flight < size.blocks_in_flight
        })?;
        return Ok(false);
    }
    if file.waiting_bound() == 0 || size.is_full(&rotation) {
        return Ok(true);
    }
    Ok(encode_all(file, Ends::Nothing, delivery)?.is_full(&rotation))
}

/// Checks a file that was marked as nearly full, with as little encoding as it takes to be sure.
pub fn is_nearly_full(file: &mut OpenFile, delivery: &mut Delivery) -> Result<bool> {
    let rotation = file.plan.rotation;
    if !delivery
        .encode_queue
        .size_of(file)
        .seems_nearly_full(&rotation)
    {
        return Ok(false);
    }
    if !encode_all(file, Ends::Nothing, delivery)?.seems_nearly_full(&rotation) {
        return Ok(false);
    }
    // An open row group's dictionaries count at their size before compression.
    end_row_group(file, delivery)?;
    Ok(delivery
        .encode_queue
        .size_of(file)
        .seems_nearly_full(&rotation))
}

/// Ends the file's row group, if it has one open.
pub fn end_row_group(file: &mut OpenFile, delivery: &mut Delivery) -> Result<()> {
    if delivery.encode_queue.has_open_group(file.id) {
        encode_all(file, Ends::Group, delivery)?;
    }
    Ok(())
}

pub fn close(mut file: OpenFile, delivery: &mut Delivery) -> Result<()> {
    if file.is_quiet {
        debug!(
            "Stream {}: closing a quiet file that holds back a checkpoint.",
            file.plan.name
        );
    }
    // A row may name an attachment, so attachments are stored first.
    delivery.wait_until(|delivery| delivery.uploads.attachment_keys().len() == 0)?;
    wait_for_room(&file, delivery)?;
    if let Some(file) = file.split {
        delivery.wait_until(|delivery| delivery.splits.has_room())?;
        delivery.splits.on_closed(file);
    }
    if let Some(table_rows) = &mut file.table {
        delivery.arrivals.spill(table_rows)?;
        delivery.transactions.on_closed(file.plan.stream, file.id);
    }
    delivery.encode_queue.close(file, &mut delivery.uploads)
}

/// Encodes all of the file's rows, so that its size is known.
fn encode_all(file: &mut OpenFile, ends: Ends, delivery: &mut Delivery) -> Result<FileSize> {
    if ends != Ends::Nothing || file.waiting_bound() > 0 {
        cut(file, ends, delivery)?;
    }
    delivery.wait_until(|delivery| delivery.encode_queue.size_of(file).blocks_in_flight == 0)?;
    Ok(delivery.encode_queue.size_of(file))
}

/// Makes a block of the file's waiting rows.
fn cut(file: &mut OpenFile, ends: Ends, delivery: &mut Delivery) -> Result<()> {
    wait_for_room(file, delivery)?;
    delivery
        .encode_queue
        .queue(file, ends, &mut delivery.uploads)
}

fn wait_for_room(file: &OpenFile, delivery: &mut Delivery) -> Result<()> {
    delivery.wait_until(|delivery| {
        delivery.encode_queue.has_room_for(file) && delivery.uploads.has_room()
    })
}
