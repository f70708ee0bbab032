//! The calls of librdkafka that the `rdkafka` crate lacks, or on whose results it can panic.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaAdminOp;
use rdkafka::{ClientContext, TopicPartitionList};

#[derive(Clone, Copy)]
pub struct Handle<'a>(*mut sys::rd_kafka_t, PhantomData<&'a ()>);

/// It must be dropped before its client.
pub(super) struct Queue(pub(super) *mut sys::rd_kafka_queue_t);

// SAFETY: librdkafka's queues may be used from any thread.
unsafe impl Send for Queue {}

/// Everything that is borrowed from an event lives until the event is dropped.
pub struct Event<'a>(
    pub(super) NonNull<sys::rd_kafka_event_t>,
    PhantomData<&'a ()>,
);

pub struct GroupMember {
    pub client_id: String,
    pub host: String,
}

pub(super) type Answer<T> = Result<T, RDKafkaErrorCode>;

/// # Safety
/// `start` must be null, or point to `length` bytes that live for `'a`.
pub(super) unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}

/// # Safety
/// `start` must be null, or point to a C string.
pub(super) unsafe fn text(start: *const c_char) -> String {
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

/// # Safety
/// `error` must be null, or point to an error.
unsafe fn check(error: *const sys::rd_kafka_error_t) -> Answer<()> {
    if error.is_null() {
        Ok(())
    } else {
        checked(unsafe { sys::rd_kafka_error_code(error) })
    }
}

pub(super) fn checked(code: sys::rd_kafka_resp_err_t) -> Answer<()> {
    match code.into() {
        RDKafkaErrorCode::NoError => Ok(()),
        code => Err(code),
    }
}

fn c_string(text: &str) -> Answer<CString> {
    CString::new(text).map_err(|_| RDKafkaErrorCode::InvalidArgument)
}

fn millis(duration: Duration) -> i32 {
    i32::try_from(duration.as_millis()).unwrap_or(i32::MAX)
}

/// The metadata of each entry of the list, which another consumer may have filled with any bytes.
pub fn offset_metadata(list: &TopicPartitionList) -> Vec<String> {
    // SAFETY: the list has `count` entries, and owns their metadata.
    let metadata = |index| unsafe {
        let entry = &*(*list.ptr()).elems.add(index);
        String::from_utf8_lossy(bytes(entry.metadata, entry.metadata_size).unwrap_or_default())
            .into_owned()
    };
    (0..list.count()).map(metadata).collect()
}

impl<'a> Handle<'a> {
    pub fn of<C: ClientContext>(client: &'a Client<C>) -> Self {
        Self(client.native_ptr(), PhantomData)
    }

    /// `expires_at` is in milliseconds since 1970.
    pub fn set_token(
        self,
        token: &str,
        expires_at: i64,
        extensions: &[(String, String)],
    ) -> Result<(), String> {
        let texts = extensions
            .iter()
            .flat_map(|(name, value)| [c_string(name), c_string(value)]);
        let (Ok(token), Ok(texts)) = (c_string(token), texts.collect::<Answer<Vec<_>>>()) else {
            return Err("it holds a NUL character".to_owned());
        };
        let mut pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
        let mut reason = [0 as c_char; 256];
        // SAFETY: the call copies the texts, and ends `reason` with a NUL within its length.
        unsafe {
            let code = sys::rd_kafka_oauthbearer_set_token(
                self.0,
                token.as_ptr(),
                expires_at,
                c"destination-s3".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                reason.as_mut_ptr(),
                reason.len(),
            );
            checked(code).map_err(|_| text(reason.as_ptr()))
        }
    }

    /// Asks `broker` for the topic's id. Returns `None` if topics have none there.
    pub fn topic_id(self, topic: &str, broker: i32, timeout: Duration) -> Answer<Option<String>> {
        let topic = c_string(topic)?;
        let kind = RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        // SAFETY: the request copies the collection, which copies the name.
        let event = self.request(kind, Some(broker), timeout, |options, queue| unsafe {
            let topics =
                sys::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
            sys::rd_kafka_DescribeTopics(self.0, topics, options, queue);
            sys::rd_kafka_TopicCollection_destroy(topics);
        })?;
        // SAFETY: the event is this request's result, and owns all that is read here.
        unsafe {
            let (result, mut count) = (
                sys::rd_kafka_event_DescribeTopics_result(event.0.as_ptr()),
                0,
            );
            let topics = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            if count == 0 {
                return Err(RDKafkaErrorCode::UnknownTopicOrPartition);
            }
            check(sys::rd_kafka_TopicDescription_error(*topics))?;
            let id = sys::rd_kafka_TopicDescription_topic_id(*topics);
            let high = sys::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
            let low = sys::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
            Ok((high != 0 || low != 0).then(|| uuid::Uuid::from_u64_pair(high, low).to_string()))
        }
    }

    pub fn group_members(self, group: &str, timeout: Duration) -> Answer<Vec<GroupMember>> {
        let group = c_string(group)?;
        let kind = RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
        // SAFETY: the request copies the name.
        let event = self.request(kind, None, timeout, |options, queue| unsafe {
            sys::rd_kafka_DescribeConsumerGroups(
                self.0,
                [group.as_ptr()].as_mut_ptr(),
                1,
                options,
                queue,
            );
        })?;
        // SAFETY: the event is this request's result, and owns all that is read here.
        unsafe {
            let (result, mut count) = (
                sys::rd_kafka_event_DescribeConsumerGroups_result(event.0.as_ptr()),
                0,
            );
            let groups = sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
            if count == 0 {
                return Ok(Vec::new());
            }
            check(sys::rd_kafka_ConsumerGroupDescription_error(*groups))?;
            let member = |index| {
                let member = sys::rd_kafka_ConsumerGroupDescription_member(*groups, index);
                GroupMember {
                    client_id: text(sys::rd_kafka_MemberDescription_client_id(member)),
                    host: text(sys::rd_kafka_MemberDescription_host(member)),
                }
            };
            Ok(
                (0..sys::rd_kafka_ConsumerGroupDescription_member_count(*groups))
                    .map(member)
                    .collect(),
            )
        }
    }

    /// Has `send` make an admin request, and waits for its result.
    fn request(
        self,
        kind: RDKafkaAdminOp,
        broker: Option<i32>,
        timeout: Duration,
        send: impl FnOnce(*const sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
    ) -> Answer<Event<'a>> {
        let mut reason = [0 as c_char; 256];
        // SAFETY: a request copies its options, and counts its own reference to the queue.
        let queue = unsafe {
            let queue = Queue(sys::rd_kafka_queue_new(self.0));
            let options = sys::rd_kafka_AdminOptions_new(self.0, kind);
            sys::rd_kafka_AdminOptions_set_request_timeout(
                options,
                millis(timeout),
                reason.as_mut_ptr(),
                reason.len(),
            );
            if let Some(broker) = broker {
                sys::rd_kafka_AdminOptions_set_broker(
                    options,
                    broker,
                    reason.as_mut_ptr(),
                    reason.len(),
                );
            }
            send(options, queue.0);
            sys::rd_kafka_AdminOptions_destroy(options);
            queue
        };
        let event = queue
            .poll(2 * timeout)
            .ok_or(RDKafkaErrorCode::OperationTimedOut)?;
        // SAFETY: the event is alive.
        checked(unsafe { sys::rd_kafka_event_error(event.0.as_ptr()) })?;
        Ok(event)
    }
}

impl Queue {
    #[inline]
    pub(super) fn poll<'client>(&self, timeout: Duration) -> Option<Event<'client>> {
        // SAFETY: the queue is alive, and the event is ours to destroy.
        let event = unsafe { sys::rd_kafka_queue_poll(self.0, millis(timeout)) };
        NonNull::new(event).map(|event| Event(event, PhantomData))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is our reference, and its client is alive.
        unsafe { sys::rd_kafka_queue_destroy(self.0) }
    }
}

impl Drop for Event<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: nothing that was borrowed from the event is left.
        unsafe { sys::rd_kafka_event_destroy(self.0.as_ptr()) }
    }
}
