//! The settings that say how messages are read, and what becomes of those that cannot be.

use super::flat::{Flat, invalid};
use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Converter {
    Json,
    String,
    Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnTombstone {
    Skip,
    /// It is a bad record.
    Fail,
    /// It is a row of Kafka's columns alone.
    Write,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OnBadRecord {
    Stop,
    WriteFile,
    Produce(DeadLetterTopic),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeadLetterTopic {
    pub name: String,
    /// -1 leaves it to the brokers.
    pub replication_factor: i32,
    pub has_context_headers: bool,
}

#[derive(Debug, Clone)]
pub struct ValueSettings {
    pub value: Converter,
    pub key: Converter,
    pub header: Converter,
    pub has_kafka_columns: bool,
    pub on_tombstone: OnTombstone,
    pub on_bad_record: OnBadRecord,
}

impl ValueSettings {
    pub fn take(config: &mut Flat, worker: &mut Flat, warnings: &mut Vec<String>) -> Result<Self> {
        let has_kafka_columns = config.take_flag("kafka_columns")?.unwrap_or(false);
        let mut converter = |key, is_used: bool, default| {
            let mut given = converter_settings(key, config, worker, warnings);
            let chosen = if is_used {
                Converter::take(key, &mut given)?
            } else {
                None
            };
            Ok::<_, crate::error::Error>(chosen.unwrap_or(default))
        };
        let value = converter("value.converter", true, Converter::Json)?;
        let key = converter("key.converter", has_kafka_columns, Converter::String)?;
        let header = converter("header.converter", has_kafka_columns, Converter::String)?;
        if header == Converter::Json {
            return Err(invalid(
                "header.converter",
                "names JsonConverter, but headers can be stored only as text or as bytes. Remove \
                 it",
            ));
        }
        const ON_NULL: &str = "behavior.on.null.values";
        let choices = [
            ("ignore", OnTombstone::Skip),
            ("fail", OnTombstone::Fail),
            ("write", OnTombstone::Write),
        ];
        let on_tombstone = config
            .take_choice(ON_NULL, &choices)?
            .unwrap_or(OnTombstone::Skip);
        if on_tombstone == OnTombstone::Write && !has_kafka_columns {
            return Err(invalid(
                ON_NULL,
                "is write, but a tombstone's row would be empty. Set kafka_columns to true, so \
                 that it has the key",
            ));
        }
        let on_bad_record = OnBadRecord::take(config, warnings)?;
        Ok(Self {
            value,
            key,
            header,
            has_kafka_columns,
            on_tombstone,
            on_bad_record,
        })
    }

    pub fn has_bytes(&self) -> bool {
        [self.value, self.key, self.header].contains(&Converter::Bytes)
    }

    /// Whether anything reads a message's key and headers.
    pub fn needs_whole_messages(&self) -> bool {
        self.has_kafka_columns || self.on_bad_record != OnBadRecord::Stop
    }
}

/// A converter and its options come from one file, as they do in Connect.
fn converter_settings(
    key: &str,
    config: &mut Flat,
    worker: &mut Flat,
    warnings: &mut Vec<String>,
) -> Flat {
    let own = config.split_off(|name| name.starts_with(key).then_some(name));
    if own.has(key) {
        return own;
    }
    let workers = worker.split_off(|name| name.starts_with(key).then_some(name));
    for option in own.keys().iter().filter(|option| own.has(option)) {
        warnings.push(format!(
            "The setting {option} has no effect, since the config does not set {key}."
        ));
    }
    workers
}

impl Converter {
    fn take(key: &str, given: &mut Flat) -> Result<Option<Self>> {
        let Some(class) = given.take(key)? else {
            return Ok(None);
        };
        let name = class
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let converter = match name.trim_end_matches("converter") {
            "json" => Self::Json,
            "string" | "simpleheader" => Self::String,
            "bytearray" => Self::Bytes,
            _ => {
                return Err(invalid(
                    key,
                    format!(
                        "is {class}, which this release lacks. It has JsonConverter, \
                         StringConverter and ByteArrayConverter"
                    ),
                ));
            }
        };
        let envelope = format!("{key}.schemas.enable");
        if converter == Self::Json && given.take_flag(&envelope)? != Some(false) {
            return Err(invalid(
                &envelope,
                "must be false, since this release reads only plain JSON, and not Connect's \
                 envelope of schema and payload",
            ));
        }
        let encoding = format!("{key}.converter.encoding");
        given.take_choice(&encoding, &[("UTF-8", ()), ("UTF8", ())])?;
        Ok(Some(converter))
    }
}

impl OnBadRecord {
    fn take(config: &mut Flat, warnings: &mut Vec<String>) -> Result<Self> {
        const TOPIC: &str = "errors.deadletterqueue.topic.name";
        let is_tolerant =
            config.take_choice("errors.tolerance", &[("none", false), ("all", true)])?;
        let name = config.take(TOPIC)?;
        let replication_factor =
            config.take_number("errors.deadletterqueue.topic.replication.factor")?;
        let has_context_headers =
            config.take_flag("errors.deadletterqueue.context.headers.enable")?;
        // Every bad record is logged or kept, and reading one again cannot help.
        config.split_off(|key| {
            (key.starts_with("errors.log.") || key.starts_with("errors.retry.")).then_some(key)
        });
        Ok(match (is_tolerant.unwrap_or(false), name) {
            (true, Some(name)) => Self::Produce(DeadLetterTopic {
                name,
                replication_factor: replication_factor.unwrap_or(-1),
                has_context_headers: has_context_headers.unwrap_or(false),
            }),
            (true, None) => Self::WriteFile,
            (false, name) => {
                if name.is_some() {
                    warnings.push(format!(
                        "The setting {TOPIC} has no effect unless errors.tolerance is all."
                    ));
                }
                Self::Stop
            }
        })
    }
}
