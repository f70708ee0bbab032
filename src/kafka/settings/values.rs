//! The settings that say how messages are read, and what becomes of those that cannot be.

use std::collections::BTreeMap;

use super::confluent::FileSettings;
use super::converters::{Converter, ConverterSettings, ConverterSource};
use super::flat::{Flat, invalid};
use crate::config::StreamSettings;
use crate::connect::transforms::Transforms;
use crate::connect::{Dialect, JsonStyle};
use crate::error::{Error, Result};

const ON_NULL: &str = "behavior.on.null.values";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnTombstone {
    Skip,
    /// It is skipped, and goes to the dead letter topic.
    Report,
    /// It is a bad record.
    Fail,
    /// Its key goes to a key file, or else it is a row of Kafka's columns alone.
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

/// Which version of a schema the records of two versions are stored under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compatibility {
    /// Each under its own.
    None,
    Newest,
    Oldest,
}

pub struct ValueSettings {
    pub value: ConverterSettings,
    pub key: ConverterSettings,
    /// It is `String` or `Bytes`.
    pub header: Converter,
    pub reads_keys: bool,
    pub reads_headers: bool,
    pub transforms: Transforms,
    /// It also has the dialect of columns.
    pub style: JsonStyle,
    pub compatibility: Compatibility,
    pub has_kafka_columns: bool,
    pub on_tombstone: OnTombstone,
    /// A tombstone deletes its key from a deduplicated table, unless it is to be ignored or fail.
    pub deletes_on_tombstone: bool,
    pub on_bad_record: OnBadRecord,
}

impl ValueSettings {
    /// `deduplicates` says that a table needs the keys.
    pub fn take(mut source: ConverterSource, dialect: Dialect, deduplicates: bool) -> Result<Self> {
        let config = &mut *source.config;
        let has_kafka_columns = config.take_flag("kafka_columns")?.unwrap_or(false);
        let transforms = take_transforms(config, source.warnings)?;
        let (stores_keys, stores_headers) = (
            config.is_true("store.kafka.keys"),
            config.is_true("store.kafka.headers"),
        );
        let on_bad_record = OnBadRecord::take(config, source.warnings, source.ignored)?;
        let has_tombstone_rule = config.has(ON_NULL);
        let on_tombstone = OnTombstone::take(config, dialect, &on_bad_record)?;
        if on_tombstone == OnTombstone::Write && !has_kafka_columns && !stores_keys {
            let remedy = if dialect == Dialect::Own {
                "kafka_columns"
            } else {
                "store.kafka.keys"
            };
            return Err(invalid(
                ON_NULL,
                format!(
                    "is write, but a tombstone's row would be empty. Set {remedy} to true, so that \
                     its key is stored"
                ),
            ));
        }
        let compatibilities = [
            ("NONE", Compatibility::None),
            ("BACKWARD", Compatibility::Newest),
            ("FULL", Compatibility::Newest),
            ("FORWARD", Compatibility::Oldest),
        ];
        let compatibility = config.take_choice("schema.compatibility", &compatibilities)?;
        let has_numeric_decimals = dialect == Dialect::Confluent
            && config.take_choice(
                "json.decimal.format",
                &[("BASE64", false), ("NUMERIC", true)],
            )? == Some(true);
        let reads_keys = deduplicates || has_kafka_columns || stores_keys || transforms.uses_keys();
        let header = source
            .take(
                "header.converter",
                has_kafka_columns || stores_headers,
                Converter::String,
            )?
            .converter;
        if !matches!(header, Converter::String | Converter::Bytes) {
            return Err(invalid(
                "header.converter",
                format!(
                    "names {}, but headers can be stored only as text or as bytes. Remove it",
                    header.class()
                ),
            ));
        }
        Ok(Self {
            value: source.take("value.converter", true, Converter::Json)?,
            key: source.take("key.converter", reads_keys, Converter::String)?,
            header,
            reads_keys,
            reads_headers: has_kafka_columns || stores_headers || transforms.uses_headers(),
            transforms,
            style: JsonStyle {
                dialect,
                has_numeric_decimals,
            },
            compatibility: compatibility.unwrap_or(Compatibility::None),
            has_kafka_columns,
            on_tombstone,
            deletes_on_tombstone: !has_tombstone_rule || on_tombstone == OnTombstone::Write,
            on_bad_record,
        })
    }

    /// Whether every message can become its row with no decoded record between.
    pub fn is_plain(&self, files: &FileSettings, stream: &StreamSettings) -> bool {
        let has_no_schema = match self.style.dialect {
            Dialect::Own => self.value.converter.is_plain(),
            Dialect::Confluent => self.value.converter == Converter::Json,
        };
        has_no_schema
            && self.key.converter.is_plain()
            && self.transforms.is_empty()
            && files.keys.is_none()
            && files.headers.is_none()
            && !stream.is_deduplicated()
    }

    /// Whether anything reads a message's key and headers. A schema's id may be in a header.
    pub fn needs_whole_messages(&self) -> bool {
        self.reads_keys
            || self.reads_headers
            || self.value.registry.is_some()
            || self.on_bad_record != OnBadRecord::Stop
    }

    /// Raw bytes can come only from a converter that leaves them whole.
    pub fn check_against(&self, files: &FileSettings) -> Result<()> {
        for (part, kind, settings) in [
            ("value", Some(&files.values), &self.value),
            ("key", files.keys.as_ref(), &self.key),
        ] {
            let is_raw = kind.is_some_and(|kind| kind.separator.is_some());
            if is_raw && !matches!(settings.converter, Converter::Bytes | Converter::String) {
                return Err(invalid(
                    &format!("{part}.converter"),
                    format!("must be {} for ByteArrayFormat", Converter::Bytes.class()),
                ));
            }
        }
        if files.values.separator.is_some() && self.has_kafka_columns {
            return Err(invalid(
                "kafka_columns",
                "cannot be used with ByteArrayFormat, whose files have no columns. Remove one of \
                 the two",
            ));
        }
        Ok(())
    }
}

fn take_transforms(config: &mut Flat, warnings: &mut Vec<String>) -> Result<Transforms> {
    let mut given = config.split_off(|key| {
        matches!(key.split('.').next(), Some("transforms" | "predicates")).then_some(key)
    });
    let mut settings = BTreeMap::new();
    for key in given.keys() {
        let value = given.take_raw(&key)?.unwrap_or_default();
        settings.insert(key, value);
    }
    Transforms::new(settings, warnings).map_err(Error::config)
}

impl OnTombstone {
    fn take(config: &mut Flat, dialect: Dialect, on_bad_record: &OnBadRecord) -> Result<Self> {
        let choices = [
            ("ignore", Self::Skip),
            ("fail", Self::Fail),
            ("write", Self::Write),
        ];
        let is_confluent = dialect == Dialect::Confluent;
        let is_reported = config
            .take_flag("report.null.values.to.dlq")?
            .unwrap_or(is_confluent);
        Ok(match config.take_choice(ON_NULL, &choices)? {
            None if is_confluent => Self::Fail,
            None | Some(Self::Skip)
                if is_reported && matches!(on_bad_record, OnBadRecord::Produce(_)) =>
            {
                Self::Report
            }
            chosen => chosen.unwrap_or(Self::Skip),
        })
    }
}

impl OnBadRecord {
    fn take(
        config: &mut Flat,
        warnings: &mut Vec<String>,
        ignored: &mut Vec<String>,
    ) -> Result<Self> {
        const TOPIC: &str = "errors.deadletterqueue.topic.name";
        let is_tolerant =
            config.take_choice("errors.tolerance", &[("none", false), ("all", true)])?;
        let name = config.take(TOPIC)?;
        let replication_factor =
            config.take_number("errors.deadletterqueue.topic.replication.factor")?;
        let has_context_headers =
            config.take_flag("errors.deadletterqueue.context.headers.enable")?;
        // Every bad record is logged or kept, and reading one again cannot help.
        ignored.extend(config.remove_any(&["errors.log.*", "errors.retry.*"]));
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
