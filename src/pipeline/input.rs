//! Reads a source's lanes, has their frames decoded, and puts each lane's batches back in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread::Scope;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::batch::Batch;
use super::batch_builder::BatchBuilder;
use super::context::{Clock, Pipeline};
use super::events::{Event, EventSender};
use super::gather::gather;
use super::ids::{PlanId, Position, SplitId};
use super::loaded_plans::LoadedPlans;
use super::memory::Share;
use super::plans::Plans;
use super::source::{Fetched, Frame, Lane};
use super::workers::{self, Scratch, Workers};
use crate::error::{Error, Result};
use crate::format::{RawIdRanges, RawIds, RowScratch};
use crate::sync::lock;

/// How long a lane may block, and so how long it can delay the end of a run.
const FETCH_TIMEOUT: Duration = Duration::from_millis(20);

pub struct Input<F: Frame> {
    lanes: Vec<LaneOrder<F>>,
    open_lanes: usize,
    /// The lanes whose next arrival is here.
    ready: VecDeque<usize>,
    arrivals: Receiver<(Slot, Arrival<F>)>,
    decoder: Arc<FrameDecoder<F>>,
    workers: Workers,
    memory: Arc<Share>,
    /// Stops the lanes' threads when this is dropped.
    _stop: DropGuard,
}

/// A frame's place among all frames.
#[derive(Clone, Copy)]
struct Slot {
    lane: usize,
    number: u64,
}

/// A frame gets its rows' ids as it is read, so they rise in each lane's order whichever worker
/// decodes it, and when.
pub struct ReadFrame<F> {
    frame: F,
    raw_ids: RawIds,
}

enum Arrival<F: Frame> {
    /// The frame holds the batch's memory, and any messages that the batch had no room for.
    Batch(Box<Batch<F::Control>>, ReadFrame<F>),
    End(Result<()>),
}

struct LaneOrder<F: Frame> {
    next_frame: u64,
    next_offset: u64,
    arrived: BTreeMap<u64, Arrival<F>>,
}

impl<F: Frame> ReadFrame<F> {
    /// See [`Frame::project`].
    pub fn project(
        &mut self,
        pipeline: &Pipeline,
        split: SplitId,
        offsets: &[i64],
        onto: PlanId,
    ) -> Option<Batch<F::Control>> {
        let mut scratch = RowScratch::default();
        scratch.raw_ids = self.raw_ids;
        let plans = LoadedPlans::new(&pipeline.plans, 1);
        let mut builder = BatchBuilder::new(0, usize::MAX, (pipeline.clock)(), plans, &mut scratch);
        let has_fit = self.frame.project(split, offsets, onto, &mut builder);
        let batch = builder.finish(Ok(()));
        self.raw_ids = scratch.raw_ids;
        (has_fit && batch.rows.len() == offsets.len()).then_some(batch)
    }
}

pub enum Next<F: Frame> {
    /// Pass the frame to [`Input::finish`] once the batch has been taken.
    Batch(Position, Box<Batch<F::Control>>, ReadFrame<F>),
    Failed(Position, Error),
    Pending,
    /// Every lane has ended.
    End,
}

/// What a worker needs to turn a frame into a batch.
struct FrameDecoder<F: Frame> {
    plans: Arc<Plans>,
    clock: Clock,
    raw_ids: Mutex<RawIdRanges>,
    workers: usize,
    frame_size: usize,
    arrivals: Sender<(Slot, Arrival<F>)>,
    events: EventSender,
}

impl<F: Frame> Input<F> {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        lanes: Vec<Box<dyn Lane<F>>>,
        pipeline: &Pipeline,
        workers: Workers,
        events: EventSender,
    ) -> Result<Self> {
        let (sender, arrivals) = unbounded();
        let stop = CancellationToken::new();
        let new_order = |_| LaneOrder {
            next_frame: 0,
            next_offset: 0,
            arrived: BTreeMap::new(),
        };
        let input = Self {
            lanes: (0..lanes.len()).map(new_order).collect(),
            open_lanes: lanes.len(),
            ready: VecDeque::new(),
            arrivals,
            decoder: Arc::new(FrameDecoder {
                plans: pipeline.plans.clone(),
                clock: pipeline.clock.clone(),
                raw_ids: Mutex::default(),
                workers: pipeline.budget.workers,
                frame_size: pipeline.budget.frame_size_for(lanes.len()),
                arrivals: sender,
                events,
            }),
            workers,
            memory: Share::new(pipeline.budget.input),
            _stop: stop.clone().drop_guard(),
        };
        for (number, lane) in lanes.into_iter().enumerate() {
            let reader = LaneReader {
                lane,
                slot: Slot {
                    lane: number,
                    number: 0,
                },
                decoder: input.decoder.clone(),
                workers: input.workers.clone(),
                memory: input.memory.clone(),
                stop: stop.clone(),
            };
            workers::spawn(scope, "reader", move || reader.run())?;
        }
        Ok(input)
    }

    /// Whether no frame is on its way, so that the run is waiting for its source.
    pub fn is_starved(&self) -> bool {
        self.memory.used() == 0
    }

    /// Never blocks. An [`Event::Wake`] says when to call again.
    pub fn next(&mut self) -> Next<F> {
        while let Ok((slot, arrival)) = self.arrivals.try_recv() {
            let order = &mut self.lanes[slot.lane];
            order.arrived.insert(slot.number, arrival);
            if slot.number == order.next_frame {
                self.ready.push_back(slot.lane);
            }
        }
        while let Some(lane) = self.ready.pop_front() {
            let order = &mut self.lanes[lane];
            let position = Position {
                lane,
                offset: order.next_offset,
            };
            match order.arrived.remove(&order.next_frame) {
                Some(Arrival::Batch(batch, frame)) => {
                    order.next_offset += batch.messages;
                    return Next::Batch(position, batch, frame);
                }
                Some(Arrival::End(Err(error))) => return Next::Failed(position, error),
                Some(Arrival::End(Ok(()))) => self.open_lanes -= 1,
                None => {}
            }
        }
        if self.open_lanes == 0 {
            Next::End
        } else {
            Next::Pending
        }
    }

    /// Frees a frame whose batch has been taken, or has the rest of it decoded.
    pub fn finish(&mut self, lane: usize, frame: ReadFrame<F>) {
        let order = &mut self.lanes[lane];
        if frame.frame.remaining() > 0 {
            let (slot, decoder) = (
                Slot {
                    lane,
                    number: order.next_frame,
                },
                self.decoder.clone(),
            );
            self.workers
                .run_first(move |scratch| decoder.decode(slot, frame, scratch));
            return;
        }
        order.next_frame += 1;
        if order.arrived.contains_key(&order.next_frame) {
            self.ready.push_back(lane);
        }
    }
}

impl<F: Frame> FrameDecoder<F> {
    fn decode(&self, slot: Slot, read: ReadFrame<F>, scratch: &mut Scratch) {
        let ReadFrame { mut frame, raw_ids } = read;
        scratch.rows.raw_ids = raw_ids;
        // The frame's reservation has room for twice its size in rows.
        let room = 2 * self.frame_size.max(frame.remaining());
        let plans = LoadedPlans::new(&self.plans, self.workers);
        // Room that is given back leaves a hole in the heap, so the guess is a close one.
        let expected = frame.remaining() as f64 * scratch.growth.unwrap_or(1.0) * 1.05;
        let mut builder = BatchBuilder::new(
            room.min(expected as usize),
            room,
            (self.clock)(),
            plans,
            &mut scratch.rows,
        );
        let outcome = frame.decode(&mut builder, &mut scratch.scanner);
        let mut batch = Box::new(builder.finish(outcome));
        let bytes = batch.buffers.first().map_or(0, |rows| rows.len());
        scratch.growth = (bytes > 0).then(|| bytes as f64 / batch.input_bytes.max(1) as f64);
        gather(&mut batch);
        let raw_ids = scratch.rows.raw_ids;
        self.deliver(slot, Arrival::Batch(batch, ReadFrame { frame, raw_ids }));
    }

    fn deliver(&self, slot: Slot, arrival: Arrival<F>) {
        // Nobody listens once the run has failed.
        let _ = self.arrivals.send((slot, arrival));
        self.events.send(Event::Wake);
    }
}

/// The thread of one lane.
struct LaneReader<F: Frame> {
    lane: Box<dyn Lane<F>>,
    slot: Slot,
    decoder: Arc<FrameDecoder<F>>,
    workers: Workers,
    memory: Arc<Share>,
    stop: CancellationToken,
}

impl<F: Frame> LaneReader<F> {
    fn run(mut self) {
        while !self.stop.is_cancelled() {
            let slot = self.slot;
            match self.lane.fetch(&self.memory, FETCH_TIMEOUT) {
                Ok(Fetched::Frame(frame)) => {
                    let decoder = self.decoder.clone();
                    let raw_ids = lock(&decoder.raw_ids).take((decoder.clock)().as_millisecond());
                    let frame = ReadFrame { frame, raw_ids };
                    self.workers
                        .run(move |scratch| decoder.decode(slot, frame, scratch));
                    self.slot.number += 1;
                }
                Ok(Fetched::Pending) => {}
                Ok(Fetched::End) => return self.decoder.deliver(slot, Arrival::End(Ok(()))),
                Err(error) => return self.decoder.deliver(slot, Arrival::End(Err(error))),
            }
        }
    }
}
