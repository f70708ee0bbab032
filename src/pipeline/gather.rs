//! Gathers each file's rows in a batch, so that the sequencer visits a file once, not once a row,
//! and need not copy them.

use bytes::Bytes;
use foldhash::HashMap;

use super::batch::{Batch, Item};
use super::ids::PlanId;

/// Fewer runs cost the sequencer less than copying their rows would cost here.
const FEWEST_RUNS: usize = 64;

/// Rows keep their order within a plan and partition, and none passes a stripe or another
/// message.
pub fn gather<C>(batch: &mut Batch<C>) {
    // Rows that are far larger than their messages have used up the frame's reservation.
    let has_room = batch.row_bytes() as u64 <= batch.input_bytes + batch.input_bytes / 2;
    if batch.items.len() < FEWEST_RUNS || !has_room || needs_its_order(batch) {
        return;
    }
    let places = places(batch);
    let apart = (0..).zip(&places).filter(|(own, place)| own == *place);
    if apart.count() > places.len() / 4 * 3 {
        return;
    }
    let mut order: Vec<_> = places.into_iter().zip(0..).collect();
    order.sort_unstable();

    let mut items: Vec<_> = batch.items.drain(..).map(Some).collect();
    let rows = std::mem::take(&mut batch.rows);
    let buffers = std::mem::take(&mut batch.buffers);
    batch.rows.reserve(rows.len());
    let (mut pieces, mut last_place) = (Vec::new(), None);
    for (place, own) in order {
        let Some((offset, mut item)) = items[own].take() else {
            continue;
        };
        if let Item::Run(run) = &mut item {
            let own_rows = &rows[run.rows.clone()];
            let length = match run.is_stripe {
                true => buffers[run.buffer].len(),
                false => own_rows.iter().map(|row| row.length).sum(),
            };
            let piece = &buffers[run.buffer][run.start..][..length];
            run.rows = batch.rows.len()..batch.rows.len() + own_rows.len();
            batch.rows.extend_from_slice(own_rows);
            if last_place.replace(place) == Some(place)
                && let Some((_, Item::Run(last))) = batch.items.last_mut()
            {
                last.rows.end = run.rows.end;
                last.input_bytes += run.input_bytes;
                pieces.push(piece);
                continue;
            }
            join(&mut pieces, &mut batch.buffers);
            pieces.push(piece);
            (run.buffer, run.start) = (batch.buffers.len(), 0);
        }
        batch.items.push((offset, item));
    }
    join(&mut pieces, &mut batch.buffers);
}

/// A split is cut at an offset. In a deduplicated table the later of two rows wins, whatever their
/// partitions. A source may take the first so many rows of a group for those of a checkpoint.
fn needs_its_order<C>(batch: &Batch<C>) -> bool {
    let has_group =
        |(_, item): &(u64, Item<C>)| matches!(item, Item::Run(run) if !run.group.is_empty());
    !batch.offsets.is_empty() || !batch.identities.is_empty() || batch.items.iter().any(has_group)
}

/// Gives the last run a buffer of its own.
fn join(pieces: &mut Vec<&[u8]>, buffers: &mut Vec<Bytes>) {
    if !pieces.is_empty() {
        buffers.push(pieces.concat().into());
        pieces.clear();
    }
}

/// For each item, the place of the first one that it may join.
fn places<C>(batch: &Batch<C>) -> Vec<usize> {
    let mut first: HashMap<(usize, PlanId, &str), usize> = HashMap::default();
    first.reserve(batch.items.len());
    let mut barriers = 0;
    let mut places = Vec::with_capacity(batch.items.len());
    for (place, (_, item)) in batch.items.iter().enumerate() {
        places.push(match item {
            Item::Run(run) if !run.is_stripe => *first
                .entry((barriers, run.plan, &batch.text[run.partition.clone()]))
                .or_insert(place),
            _ => {
                barriers += 1;
                place
            }
        });
    }
    places
}
