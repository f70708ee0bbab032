//! Takes a consumer's messages, errors and logs from librdkafka, with no copy.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::CStr;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;

use super::native::{Answer, Event, Queue, bytes, checked, text};
use crate::kafka::message::Header;
use crate::kafka::partition::Partition;

/// Each poll reads the clock twice and updates a histogram, so small messages are taken in batches.
const BATCH_MESSAGES: usize = 128;
/// A batch no longer counts against librdkafka's own limits.
const BATCH_BYTES: usize = 128 << 10;

/// The fields' order keeps the client alive until the others are dropped.
pub struct FetchQueue<C: ConsumerContext> {
    batch: RefCell<VecDeque<TakenMessage>>,
    messages: Queue,
    /// The client's own errors and logs, which a batch would swallow.
    notices: Queue,
    consumer: Arc<BaseConsumer<C>>,
}

struct TakenMessage(NonNull<sys::rd_kafka_message_t>);

// SAFETY: librdkafka's messages may be read and destroyed on any thread.
unsafe impl Send for TakenMessage {}

pub enum EventContent<'a> {
    Message(FetchedMessage<'a>),
    /// The place is set if the error is about one partition.
    Error {
        code: RDKafkaErrorCode,
        reason: String,
        place: Option<(Partition, i64)>,
    },
    Log(String),
    Other,
}

#[derive(Clone, Copy)]
pub struct FetchedMessage<'a>(&'a sys::rd_kafka_message_t);

impl<C: ConsumerContext> FetchQueue<C> {
    /// Returns `None` if the consumer has no group's name.
    pub fn of(consumer: Arc<BaseConsumer<C>>) -> Option<Self> {
        let client = consumer.client().native_ptr();
        // SAFETY: the client is alive, and always has a main queue.
        let (messages, notices) = unsafe {
            let messages = NonNull::new(sys::rd_kafka_queue_get_consumer(client))?;
            let notices = sys::rd_kafka_queue_get_main(client);
            sys::rd_kafka_queue_forward(notices, ptr::null_mut());
            (Queue(messages.as_ptr()), Queue(notices))
        };
        Some(Self {
            batch: RefCell::default(),
            messages,
            notices,
            consumer,
        })
    }

    pub fn consumer(&self) -> &Arc<BaseConsumer<C>> {
        &self.consumer
    }

    /// Gives `take` what comes next, unless nothing comes in time.
    #[inline]
    pub fn poll<T>(&self, timeout: Duration, take: impl FnOnce(EventContent) -> T) -> Option<T> {
        let (taken, mut event) = (self.batch.borrow_mut().pop_front(), None);
        let content = match &taken {
            Some(message) => message.get().content(),
            None => {
                let notice = self.notices.poll(Duration::ZERO);
                let next = notice.or_else(|| self.messages.poll(timeout))?;
                let content = event.insert(next).content();
                if let EventContent::Message(first) = content {
                    self.take_batch(BATCH_BYTES / (first.0.len + first.0.key_len + 1));
                }
                content
            }
        };
        Some(take(content))
    }

    /// It does not wait.
    fn take_batch(&self, most: usize) {
        let mut messages = [ptr::null_mut(); BATCH_MESSAGES];
        let most = most.min(BATCH_MESSAGES);
        // SAFETY: the queue is alive, the array has room, and the messages are ours to destroy.
        let count = unsafe {
            sys::rd_kafka_consume_batch_queue(self.messages.0, 0, messages.as_mut_ptr(), most)
        };
        let taken = messages.into_iter().take(count.try_into().unwrap_or(0));
        let taken = taken.filter_map(NonNull::new).map(TakenMessage);
        self.batch.borrow_mut().extend(taken);
    }

    /// Call it once the partition has been started or stopped. librdkafka then drops the messages
    /// of the earlier reading, but only those that it still has.
    pub fn forget(&self, partition: &Partition) {
        let is_other = |message: &TakenMessage| message.get().place().as_ref() != Some(partition);
        self.batch.borrow_mut().retain(is_other);
    }
}

impl TakenMessage {
    #[inline]
    fn get(&self) -> FetchedMessage<'_> {
        // SAFETY: the message lives until it is dropped.
        FetchedMessage(unsafe { self.0.as_ref() })
    }
}

impl Drop for TakenMessage {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: nothing that was borrowed from the message is left.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

impl Event<'_> {
    /// An event gives its message once.
    #[inline]
    fn content(&mut self) -> EventContent<'_> {
        let event = self.0.as_ptr();
        // SAFETY: each accessor is for the event's type.
        unsafe {
            match sys::rd_kafka_event_type(event) {
                sys::RD_KAFKA_EVENT_FETCH => match sys::rd_kafka_event_message_next(event).as_ref()
                {
                    Some(message) => FetchedMessage(message).content(),
                    None => EventContent::Other,
                },
                sys::RD_KAFKA_EVENT_ERROR => EventContent::Error {
                    code: sys::rd_kafka_event_error(event).into(),
                    reason: text(sys::rd_kafka_event_error_string(event)),
                    place: place_of(event),
                },
                sys::RD_KAFKA_EVENT_LOG => {
                    let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                    sys::rd_kafka_event_log(event, &mut facility, &mut line, &mut level);
                    EventContent::Log(text(line))
                }
                _ => EventContent::Other,
            }
        }
    }
}

/// # Safety
/// `event` must be alive.
unsafe fn place_of(event: *mut sys::rd_kafka_event_t) -> Option<(Partition, i64)> {
    // SAFETY: the entry is a copy, which is ours to destroy.
    unsafe {
        let pointer = sys::rd_kafka_event_topic_partition(event);
        let entry = pointer.as_ref()?;
        let place = (
            Partition::new(&text(entry.topic), entry.partition),
            entry.offset,
        );
        sys::rd_kafka_topic_partition_destroy(pointer);
        Some(place)
    }
}

impl<'a> FetchedMessage<'a> {
    /// librdkafka gives a partition's errors in the form of messages.
    #[inline]
    fn content(self) -> EventContent<'a> {
        let Err(code) = checked(self.0.err) else {
            return EventContent::Message(self);
        };
        EventContent::Error {
            code,
            // SAFETY: the message owns the text.
            reason: unsafe { text(sys::rd_kafka_message_errstr(self.0)) },
            place: self.place().map(|partition| (partition, self.offset())),
        }
    }

    #[cold]
    fn place(self) -> Option<Partition> {
        let has_topic = !self.0.rkt.is_null();
        has_topic.then(|| Partition::new(&String::from_utf8_lossy(self.topic()), self.partition()))
    }

    pub fn topic(self) -> &'a [u8] {
        // SAFETY: a fetched message holds a reference to its topic.
        unsafe { CStr::from_ptr(sys::rd_kafka_topic_name(self.0.rkt)).to_bytes() }
    }

    pub fn partition(self) -> i32 {
        self.0.partition
    }

    pub fn offset(self) -> i64 {
        self.0.offset
    }

    pub fn timestamp(self) -> Option<i64> {
        // SAFETY: the type's pointer may be null.
        let millis = unsafe { sys::rd_kafka_message_timestamp(self.0, ptr::null_mut()) };
        (millis >= 0).then_some(millis)
    }

    pub fn key(self) -> Option<&'a [u8]> {
        // SAFETY: the message owns the bytes.
        unsafe { bytes(self.0.key, self.0.key_len) }
    }

    pub fn value(self) -> Option<&'a [u8]> {
        // SAFETY: the message owns the bytes.
        unsafe { bytes(self.0.payload, self.0.len) }
    }

    pub fn headers(self) -> Answer<Vec<Header<'a>>> {
        let (mut list, mut headers) = (ptr::null_mut(), Vec::new());
        // SAFETY: the message owns its headers, and a name is a C string.
        unsafe {
            match checked(sys::rd_kafka_message_headers(self.0, &mut list)) {
                Err(RDKafkaErrorCode::NoEnt) => return Ok(headers),
                outcome => outcome?,
            }
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            while checked(sys::rd_kafka_header_get_all(
                list,
                headers.len(),
                &mut name,
                &mut value,
                &mut size,
            ))
            .is_ok()
            {
                headers.push((CStr::from_ptr(name).to_bytes(), bytes(value, size)));
            }
        }
        Ok(headers)
    }
}
