//! The one lane of a consumer: it starts and stops partitions, and copies their messages into
//! frames.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

use super::client::{FetchEvent, FetchedMessage, Fetcher};
use super::dead_letters::LetterProducer;
use super::frame::MessageFrame;
use super::message::Message;
use super::messages::{Control, Messages};
use super::partition::Partition;
use super::schemas::Schemas;
use super::split::{Order, Split};
use super::topics::MAX_IDLE_TOPICS;
use crate::error::{Error, Result};
use crate::pipeline::{Fetched, Lane, MEMORY_PER_INPUT_BYTE, Share, SplitOffset};

pub struct MessageLane {
    pub fetcher: Fetcher,
    pub orders: Receiver<Order>,
    /// Says that no partition will be started any more.
    pub finished: CancellationToken,
    pub frame_size: usize,
    /// Whether keys and headers are needed.
    pub keeps_whole_messages: bool,
    pub producer: Option<Arc<LetterProducer>>,
    pub schemas: Schemas,
    /// A message whose schema cannot be had yet. Nothing more is fetched until it can.
    pub held: Option<Messages>,
    pub active: Active,
    /// An error waits here until the messages before it have gone.
    pub failure: Option<Error>,
}

/// The partitions that are being read.
#[derive(Default)]
pub struct Active {
    splits: HashMap<Partition, Arc<Split>>,
    /// The split of the last message, which most often is that of the next.
    latest: Option<Arc<Split>>,
    /// The id of each topic that the fetcher has been given.
    topic_ids: HashMap<Arc<str>, Option<String>>,
}

impl Lane<MessageFrame> for MessageLane {
    fn fetch(&mut self, memory: &Arc<Share>, timeout: Duration) -> Result<Fetched<MessageFrame>> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        if self.finished.is_cancelled() && self.orders.is_empty() {
            return Ok(Fetched::End);
        }
        let Some(reservation) =
            memory.try_reserve(MEMORY_PER_INPUT_BYTE * self.frame_size, timeout)
        else {
            return Ok(Fetched::Pending);
        };
        let mut messages = Messages::default();
        self.failure = self.fill(&mut messages, timeout).err();
        if messages.is_empty() {
            return Ok(Fetched::Pending);
        }
        Ok(Fetched::Frame(MessageFrame::new(
            messages,
            reservation,
            self.producer.clone(),
        )))
    }
}

impl MessageLane {
    fn fill(&mut self, messages: &mut Messages, timeout: Duration) -> Result<()> {
        for order in self.orders.try_iter() {
            if let Order::Start(split) = &order {
                self.active
                    .prepare_for(split, &mut self.fetcher, messages)?;
            }
            self.active.obey(order, &self.fetcher, messages)?;
        }
        if self.held.is_some() {
            self.retry_held(messages, timeout)?;
        }
        let (fetcher, active) = (&self.fetcher, &mut self.active);
        let (deadline, mut wait) = (Instant::now() + timeout, Duration::ZERO);
        while messages.size() < self.frame_size && self.held.is_none() {
            let has_event = fetcher.poll(wait, |event| match event {
                FetchEvent::Message(fetched) => {
                    let Some(split) = active.split_of(fetched) else {
                        return Ok(());
                    };
                    if fetched.offset() < split.offsets.end {
                        let message = read(fetched, split, self.keeps_whole_messages)?;
                        if !self
                            .schemas
                            .resolve(split, &message, &mut messages.schemas)?
                        {
                            self.held.get_or_insert_default().push(split, &message, 0);
                            return Ok(());
                        }
                        messages.push(split, &message, self.frame_size);
                    }
                    if fetched.offset() + 1 < split.offsets.end {
                        return Ok(());
                    }
                    let (split, end) = (split.clone(), split.offsets.end);
                    active.advance(&split, end, fetcher, messages)
                }
                FetchEvent::CaughtUp(partition, offset) => {
                    match active.splits.get(&partition).cloned() {
                        Some(split) => active.advance(&split, offset, fetcher, messages),
                        None => Ok(()),
                    }
                }
                // Recovery finds out why, once what came before is stored.
                FetchEvent::OutOfRange(partition) => match active.splits.get(&partition).cloned() {
                    Some(split) => active.obey(Order::Stop(split), fetcher, messages),
                    None => Ok(()),
                },
                FetchEvent::Truncated(partition, reason) => {
                    match active.splits.get(&partition).cloned() {
                        Some(split) => {
                            split.truncation.get_or_init(|| reason);
                            active.obey(Order::Stop(split), fetcher, messages)
                        }
                        None => Ok(()),
                    }
                }
            })?;
            // The clock is read only when the queue has run dry.
            wait = if has_event {
                Duration::ZERO
            } else {
                deadline.saturating_duration_since(Instant::now())
            };
            if !has_event && wait < Duration::from_millis(1) {
                break;
            }
        }
        Ok(())
    }

    /// The message is dropped if its split has been stopped, so a revocation needs no registry.
    fn retry_held(&mut self, messages: &mut Messages, timeout: Duration) -> Result<()> {
        let held = self.held.take().unwrap_or_default();
        let Some((split, message)) = held.from(0).find(|(split, _)| self.active.has(split)) else {
            return Ok(());
        };
        std::thread::sleep(self.schemas.wait().min(timeout));
        if !self
            .schemas
            .resolve(split, &message, &mut messages.schemas)?
        {
            self.held = Some(held);
            return Ok(());
        }
        messages.push(split, &message, self.frame_size);
        if message.offset + 1 < split.offsets.end {
            return Ok(());
        }
        self.active
            .advance(split, split.offsets.end, &self.fetcher, messages)
    }
}

/// The key and the headers are left out unless `is_whole`.
#[inline]
fn read<'a>(fetched: FetchedMessage<'a>, split: &Split, is_whole: bool) -> Result<Message<'a>> {
    let mut message = Message {
        partition: split.partition.number,
        offset: fetched.offset(),
        timestamp: fetched.timestamp(),
        value: fetched.value(),
        ..Message::default()
    };
    if is_whole {
        let headers = fetched.headers().map_err(|code| {
            Error::system(format!(
                "{}, offset {}: its headers cannot be read: {code}. To pass over it, reset the \
                 group's offset.",
                split.partition, message.offset
            ))
        })?;
        (message.key, message.headers) = (fetched.key(), headers);
    }
    Ok(message)
}

impl Active {
    fn has(&self, split: &Split) -> bool {
        self.splits
            .get(&split.partition)
            .is_some_and(|active| active.id == split.id)
    }

    /// Renews the fetcher if it has known another topic of this name, or too many topics, since it
    /// forgets none. The other partitions then commit what they have, and start again by
    /// themselves.
    fn prepare_for(
        &mut self,
        split: &Split,
        fetcher: &mut Fetcher,
        messages: &mut Messages,
    ) -> Result<()> {
        let known = self.topic_ids.get(&split.partition.topic);
        let has_many_idle_topics = self.topic_ids.len() >= self.splits.len() + MAX_IDLE_TOPICS;
        if known.is_some_and(|id| *id != split.topic_id) || has_many_idle_topics {
            for (_, other) in std::mem::take(self).splits {
                messages.push_control(Control::End(other.id));
            }
            fetcher.renew()?;
        }
        self.topic_ids
            .insert(split.partition.topic.clone(), split.topic_id.clone());
        Ok(())
    }

    fn obey(&mut self, order: Order, fetcher: &Fetcher, messages: &mut Messages) -> Result<()> {
        match order {
            Order::Start(split) => {
                if let Some(earlier) = self.splits.get(&split.partition).cloned() {
                    self.obey(Order::Discard(earlier), fetcher, messages)?;
                }
                messages.push_control(Control::Open(split.clone()));
                if split.offsets.is_empty() {
                    messages.push_control(Control::End(split.id));
                    return Ok(());
                }
                fetcher.start(&split.partition, split.offsets.start)?;
                self.splits.insert(split.partition.clone(), split);
                Ok(())
            }
            Order::Stop(split) => {
                messages.push_control(Control::End(split.id));
                self.remove(&split, fetcher)
            }
            Order::Discard(split) => {
                messages.push_control(Control::Discard(split.id));
                self.remove(&split, fetcher)
            }
        }
    }

    /// Notes that the split has no more records before `offset`, and ends it if it wants no more.
    fn advance(
        &mut self,
        split: &Arc<Split>,
        offset: i64,
        fetcher: &Fetcher,
        messages: &mut Messages,
    ) -> Result<()> {
        let offset = offset.min(split.offsets.end);
        messages.push_control(Control::Advance(SplitOffset {
            split: split.id,
            offset,
        }));
        if offset < split.offsets.end {
            return Ok(());
        }
        self.obey(Order::Stop(split.clone()), fetcher, messages)
    }

    fn remove(&mut self, split: &Split, fetcher: &Fetcher) -> Result<()> {
        if !self.has(split) {
            return Ok(());
        }
        self.splits.remove(&split.partition);
        self.latest = None;
        fetcher.stop(&split.partition)
    }

    #[inline]
    fn split_of(&mut self, message: FetchedMessage) -> Option<&Arc<Split>> {
        let is_its = |split: &Arc<Split>| {
            split.partition.number == message.partition()
                && split.partition.topic.as_bytes() == message.topic()
        };
        if !self.latest.as_ref().is_some_and(is_its) {
            let partition = Partition::new(
                &String::from_utf8_lossy(message.topic()),
                message.partition(),
            );
            self.latest = self.splits.get(&partition).cloned();
        }
        self.latest.as_ref()
    }
}
