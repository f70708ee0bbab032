//! The conditions under which a transform applies.

use regex_lite::Regex;

use super::options::Options;
use crate::connect::outcome::Outcome;
use crate::connect::record::SinkRecord;

const PACKAGE: &str = "org.apache.kafka.connect.transforms.predicates.";

#[derive(Clone)]
pub enum Predicate {
    TopicNameMatches(Regex),
    HasHeaderKey(String),
    RecordIsTombstone,
}

impl Predicate {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        let class = options.required("type", "the predicate's class")?;
        options.text("plugin.version");
        Ok(match class.strip_prefix(PACKAGE).unwrap_or(&class) {
            "TopicNameMatches" => Self::TopicNameMatches(options.regex("pattern")?.1),
            "HasHeaderKey" => Self::HasHeaderKey(options.required("name", "a header's name")?),
            "RecordIsTombstone" => Self::RecordIsTombstone,
            _ => {
                let problem = format!(
                    "is {class}, which is not a supported predicate. Use Kafka's TopicNameMatches, \
                     HasHeaderKey or RecordIsTombstone"
                );
                return Err(options.says("type", &problem));
            }
        })
    }

    pub fn holds(&self, record: &SinkRecord) -> bool {
        match self {
            Self::TopicNameMatches(pattern) => pattern.is_match(&record.topic),
            Self::HasHeaderKey(name) => record
                .headers
                .iter()
                .any(|(key, _)| **key == *name.as_bytes()),
            Self::RecordIsTombstone => record.value.value.is_null(),
        }
    }
}
