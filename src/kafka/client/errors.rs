//! What librdkafka's errors mean to a consumer, and how they are logged.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tracing::{debug, warn};

use crate::error::Error;
use crate::sync::lock;

/// Errors with one code get at most one warning in this time.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// What to change, if no retry can help.
pub fn remedy(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::TopicAuthorizationFailed => "Give this user Read and Describe on the topic.",
        Code::GroupAuthorizationFailed => "Give this user Read and Describe on the group.",
        Code::ClusterAuthorizationFailed => "Check this user's ACLs.",
        Code::InconsistentGroupProtocol | Code::UnsupportedAssignor => {
            "Stop the group's other kinds of consumers first, or use another group.id."
        }
        Code::InvalidSessionTimeout => "Set a session.timeout.ms that the brokers allow.",
        Code::InvalidGroupId | Code::GroupMaxSizeReached => "Check group.id.",
        Code::FencedInstanceId | Code::UnreleasedInstanceId => {
            "Give each consumer a group.instance.id of its own."
        }
        Code::OffsetMetadataTooLarge => {
            "Raise the brokers' offset.metadata.max.bytes, or shorten s3_bucket_path."
        }
        Code::InvalidTopic => "Check the setting topics.",
        Code::UnsupportedFeature | Code::UnsupportedVersion => {
            "Check group.protocol, and the brokers' version."
        }
        Code::Fatal => "Start the consumer again.",
        _ => return None,
    })
}

/// `action` ends the sentence "Kafka refused or failed to ...".
pub fn request_error(action: &str, code: Code) -> Error {
    match remedy(code) {
        Some(remedy) => Error::config(format!("Kafka refused to {action}: {code}. {remedy}")),
        None => Error::transient(format!("Kafka failed to {action}: {code}.")),
    }
}

pub fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

/// Logs the errors that librdkafka recovers from by itself.
#[derive(Default)]
pub struct EventLog {
    last_warnings: Mutex<HashMap<i32, Instant>>,
    latest: Mutex<Option<(Code, String)>>,
}

impl EventLog {
    pub fn note(&self, code: Code, reason: &str) {
        // It always comes after other errors, which have the reason.
        if code == Code::AllBrokersDown {
            return debug!("Kafka: {reason}.");
        }
        *lock(&self.latest) = Some((code, reason.to_owned()));
        let mut last_warnings = lock(&self.last_warnings);
        let is_due = |last: &Instant| last.elapsed() >= WARNING_INTERVAL;
        if last_warnings.get(&(code as i32)).is_none_or(is_due) {
            last_warnings.insert(code as i32, Instant::now());
            warn!("Kafka: {}.", reason.trim_end_matches('.'));
        } else {
            debug!("Kafka: {reason}.");
        }
    }

    pub fn latest(&self) -> Option<(Code, String)> {
        lock(&self.latest).clone()
    }
}

/// Whatever matters in librdkafka's log comes as an error too.
pub fn log_line(line: &str) {
    debug!("librdkafka: {line}");
}

impl ClientContext for EventLog {
    fn log(&self, _: RDKafkaLogLevel, _: &str, line: &str) {
        log_line(line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.note(code_of(&error), reason);
    }
}
