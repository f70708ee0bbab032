//! The whole config of a consumer.

use regex_lite::Regex;
use serde_json::{Map, Value, json};

use super::client::{ClientSettings, FirstOffset};
use super::confluent::{self, Confluent, FileSettings, Translations};
use super::converters::{Converter, ConverterSource};
use super::file::SettingsFile;
use super::flat::{Flat, invalid};
use super::providers;
use super::values::{Compatibility, OnBadRecord, ValueSettings};
use crate::config::{Config, Environment, StreamSettings};
use crate::connect::Dialect;
use crate::error::Result;
use crate::layout::state_folder;

/// A properties file gives these as JSON text. `format` may also have a dot before each inner name.
const NESTED: [&str; 3] = ["format", "object_tags", "stream_overrides"];
/// They say how Connect runs a connector, and mean nothing without it.
const CONNECT_ONLY: [&str; 3] = ["tasks.max*", "config.action.reload", "config.providers*"];
/// The rest of a worker's file is about Connect itself, and may need providers that we lack.
const FROM_WORKER: [&str; 10] = [
    "bootstrap.",
    "security.",
    "ssl.",
    "sasl.",
    "consumer.",
    "producer.",
    "config.providers",
    "key.converter",
    "value.converter",
    "header.converter",
];
const WRITE_ONLY: [&str; 5] = [
    "max_retries",
    "overwrite_scope",
    "assume_complete",
    "write_manifest",
    "min_overwrite_percent",
];

pub struct ConsumeConfig {
    /// The connector's name, or else the group's.
    pub name: String,
    pub subscription: Subscription,
    pub client: ClientSettings,
    /// Set if the dead letter topic has other brokers or credentials than the consumer.
    pub producer: Option<ClientSettings>,
    pub values: ValueSettings,
    pub files: FileSettings,
    pub commits: CommitSettings,
    /// What each of Confluent's settings became.
    pub translations: Translations,
    /// The settings that are known to change nothing here.
    pub ignored: Vec<String>,
    /// The settings that `write` has too. Its warnings are those of the whole config.
    pub output: Config,
}

#[derive(Debug, Clone)]
pub enum Subscription {
    Topics(Vec<String>),
    /// It is anchored at both ends.
    Pattern(Regex),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

#[derive(Debug, Clone, Default)]
pub struct CommitSettings {
    pub group: String,
    pub bucket: String,
    pub state_folder: String,
    pub delivery: Delivery,
    pub first_offset: FirstOffset,
    pub skip_lost_offsets: bool,
}

impl ConsumeConfig {
    pub fn parse(
        config: SettingsFile,
        worker: SettingsFile,
        environment: &Environment,
    ) -> Result<Self> {
        let parse = |deduplicates| {
            Self::parse_settings(
                config.settings.clone(),
                worker.settings.clone(),
                environment,
                deduplicates,
            )
        };
        // Only the whole config tells whether a table needs the keys, and so their converter.
        let parsed = parse(false)?;
        let deduplicates = parsed
            .output
            .all_settings()
            .any(StreamSettings::is_deduplicated);
        if deduplicates {
            parse(true)
        } else {
            Ok(parsed)
        }
    }

    fn parse_settings(
        mut config: Map<String, Value>,
        mut worker: Map<String, Value>,
        environment: &Environment,
        deduplicates: bool,
    ) -> Result<Self> {
        worker.retain(|key, _| FROM_WORKER.iter().any(|start| key.starts_with(start)));
        providers::rename_aliases(&mut config, &mut worker)?;
        let (mut config, mut worker) = (Flat(config), Flat(worker));
        let (mut warnings, mut ignored) = (Vec::new(), config.remove_any(&CONNECT_ONLY));
        let is_confluent = confluent::is_confluent(&mut config)?;
        if is_confluent && config.take("consumer.group.id")?.is_some() {
            warnings.push(
                "The setting consumer.group.id has no effect in a connector's config, as in \
                 Connect. To change the group, set consumer.override.group.id."
                    .to_owned(),
            );
        }
        let producer = ClientSettings::of_producer(&config, &worker);
        ignored.extend(config.remove_any(&["admin.override.*"]));
        ignored.extend(ClientSettings::remove_producers(&mut config));
        let client = ClientSettings::take(&mut config, &mut worker, &mut warnings)?;
        let source = ConverterSource {
            config: &mut config,
            worker: &mut worker,
            client: &client,
            warnings: &mut warnings,
            ignored: &mut ignored,
        };
        let dialect = if is_confluent {
            Dialect::Confluent
        } else {
            Dialect::Own
        };
        let mut values = ValueSettings::take(source, dialect, deduplicates)?;
        let subscription = Subscription::take(&mut config)?;
        let producer = match &values.on_bad_record {
            OnBadRecord::Produce(topic) => {
                check_letter_topic(&topic.name, &subscription)?;
                producer?
            }
            _ => None,
        };
        let name = config.take("name")?;
        let group = client
            .group
            .clone()
            .or(name.as_ref().map(|name| format!("connect-{name}")));
        let group = group.ok_or_else(|| {
            invalid(
                "group.id",
                "is missing, and so is a connector's name. Set it to a name that all the consumers \
                 of this pipeline share",
            )
        })?;
        if group.contains('\0') {
            return Err(invalid(
                "name or group.id",
                "holds a NUL character. Remove it",
            ));
        }
        let deliveries = [
            ("exactly_once", Delivery::ExactlyOnce),
            ("at_least_once", Delivery::AtLeastOnce),
        ];
        let mut delivery = config
            .take_choice("delivery", &deliveries)?
            .unwrap_or_default();
        let skip_lost_offsets = config.take_flag("skip_lost_offsets")?.unwrap_or(false);
        let has_plain_json = values.value.converter == Converter::Json;
        let confluent = is_confluent
            .then(|| Confluent::translate(&mut config, has_plain_json, &mut warnings))
            .transpose()?;
        let settings = output_settings(config, &mut warnings)?;
        let parsed = Config::parse(&Value::Object(settings.clone()), environment);
        let (mut output, files, translations);
        match confluent {
            Some(confluent) => {
                output = parsed.map_err(|error| confluent.explain(error))?;
                let with_format = |format| {
                    let mut settings = settings.clone();
                    settings.insert("format".to_owned(), format);
                    Config::parse(&Value::Object(settings), environment)
                };
                (files, translations) = confluent.finish(&mut output, &mut ignored, with_format)?;
            }
            None => {
                output = parsed?;
                (files, translations) = (
                    FileSettings::of_values(&output.format),
                    Translations::default(),
                );
            }
        }
        values.check_against(&files)?;
        if output.table.is_some() {
            if is_confluent {
                return Err(invalid(
                    "format",
                    "is Iceberg, which Confluent's sink does not have. Remove connector.class, and \
                     use this connector's own settings",
                ));
            }
            drop_file_settings(&output, &mut values, &mut delivery, &mut warnings);
        }
        if values.compatibility != Compatibility::None {
            for settings in output.all_settings_mut() {
                settings.joint_rotation.get_or_insert_default();
            }
        }
        output.warnings.splice(..0, warnings);
        let commits = CommitSettings {
            bucket: output.access.bucket.clone(),
            state_folder: state_folder(&output.bucket_path, &group),
            first_offset: client.first_offset,
            group,
            delivery,
            skip_lost_offsets,
        };
        let name = name.unwrap_or_else(|| commits.group.clone());
        Ok(Self {
            name,
            subscription,
            client,
            producer,
            values,
            files,
            commits,
            translations,
            ignored,
            output,
        })
    }
}

fn check_letter_topic(name: &str, subscription: &Subscription) -> Result<()> {
    let problem = if !is_topic_name(name) {
        "is no topic's name. Use only letters, digits, dots, dashes and underscores"
    } else if subscription.has(name) {
        "names a topic that is also read, so its letters would go round for ever. Choose another"
    } else {
        return Ok(());
    };
    Err(invalid("errors.deadletterqueue.topic.name", problem))
}

fn is_topic_name(name: &str) -> bool {
    name.chars()
        .all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
}

impl Subscription {
    fn take(config: &mut Flat) -> Result<Self> {
        let listed = config.take("topics")?.unwrap_or_default();
        let mut topics: Vec<String> = listed
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect();
        topics.sort();
        topics.dedup();
        if let Some(name) = topics.iter().find(|name| !is_topic_name(name)) {
            return Err(invalid(
                "topics",
                format!(
                    "has {name:?}, which is no topic's name. Put commas between topics, and a \
                     pattern in topics.regex"
                ),
            ));
        }
        match (config.take("topics.regex")?, topics.is_empty()) {
            (None, false) => Ok(Self::Topics(topics)),
            (None, true) => Err(invalid(
                "topics",
                "is missing. Set it to the topics to read, or set topics.regex",
            )),
            (Some(_), false) => Err(invalid(
                "topics.regex",
                "cannot be set beside topics. Keep one of the two",
            )),
            (Some(pattern), true) => Regex::new(&format!("^({pattern})$"))
                .map(Self::Pattern)
                .map_err(|error| invalid("topics.regex", format!("cannot be used: {error}"))),
        }
    }

    /// Kafka's own topics fit no pattern.
    pub fn has(&self, topic: &str) -> bool {
        match self {
            Self::Topics(topics) => topics.iter().any(|name| name == topic),
            Self::Pattern(pattern) => pattern.is_match(topic) && !Self::INTERNAL.contains(&topic),
        }
    }

    const INTERNAL: [&'static str; 3] = [
        "__consumer_offsets",
        "__transaction_state",
        "__share_group_state",
    ];

    pub fn may_have_several(&self) -> bool {
        !matches!(self, Self::Topics(topics) if topics.len() == 1)
    }
}

/// Warns of the settings that a table has no use for, and undoes them.
fn drop_file_settings(
    output: &Config,
    values: &mut ValueSettings,
    delivery: &mut Delivery,
    warnings: &mut Vec<String>,
) {
    let tables = || {
        output
            .all_settings()
            .filter_map(|settings| settings.table.as_ref())
    };
    let idle = [
        (
            std::mem::take(delivery) != Delivery::ExactlyOnce,
            "delivery",
            "a table is always written exactly once",
        ),
        (
            values.compatibility != Compatibility::None,
            "schema.compatibility",
            "a table has the columns of all versions",
        ),
        (
            tables().any(|table| table.cursor_field.is_some()),
            "cursor_field",
            "from Kafka the later offset wins",
        ),
        (
            tables().any(|table| !table.deduplicate && !table.primary_key.is_empty()),
            "primary_key",
            "deduplicate is not set",
        ),
    ];
    values.compatibility = Compatibility::None;
    let idle = idle.into_iter().filter(|(is_idle, ..)| *is_idle);
    warnings.extend(
        idle.map(|(_, key, reason)| format!("The setting {key} has no effect, since {reason}.")),
    );
}

/// What is left, as a config of `write`.
fn output_settings(mut config: Flat, warnings: &mut Vec<String>) -> Result<Map<String, Value>> {
    for key in WRITE_ONLY {
        if config.take(key)?.is_some() {
            let reason = if key == "max_retries" {
                "waits out any outage of the store"
            } else {
                "only appends"
            };
            warnings.push(format!(
                "The setting {key} has no effect, since consume {reason}."
            ));
        }
    }
    for (key, value) in &mut config.0 {
        providers::resolve(key, value)?;
    }
    nest(&mut config)?;
    let format_type = config
        .0
        .get("format")
        .and_then(|format| format["format_type"].as_str());
    let is_table = format_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("iceberg"));
    for (key, default) in [
        ("metadata_columns", json!(false)),
        (
            "s3_path_format",
            json!("${STREAM_NAME}/partition=${PARTITION}/"),
        ),
        ("file_name_pattern", json!("{topic}+{partition}+{offset}")),
    ] {
        if !config.has(key) && (!is_table || key == "metadata_columns") {
            config.0.insert(key.to_owned(), default);
        }
    }
    if let Some(Value::Object(format)) = config.0.get_mut("format") {
        let format_type = format.get("format_type").and_then(Value::as_str);
        if format_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("csv")) {
            format
                .entry("flattening")
                .or_insert(json!("Root level flattening"));
        }
    }
    Ok(config.0)
}

fn nest(config: &mut Flat) -> Result<()> {
    for key in NESTED {
        let Some(value) = config.0.get_mut(key) else {
            continue;
        };
        match value.as_str().map(str::trim) {
            Some(text) if text.starts_with(['{', '[']) => {
                let parsed = serde_json::from_str(text);
                *value =
                    parsed.map_err(|error| invalid(key, format!("is not valid JSON: {error}")))?;
            }
            Some(name) if key == "format" => *value = json!({"format_type": name}),
            Some(listed) if key == "object_tags" => {
                *value = listed.split(',').map(str::trim).collect()
            }
            _ => {}
        }
    }
    for (path, value) in config
        .split_off(|key| key.starts_with("format.").then_some(key))
        .0
    {
        insert(&mut config.0, &path, value).ok_or_else(|| {
            invalid(
                &path,
                "lies inside a setting that is no object. Remove one of the two",
            )
        })?;
    }
    Ok(())
}

fn insert(object: &mut Map<String, Value>, path: &str, value: Value) -> Option<()> {
    match path.split_once('.') {
        Some((first, rest)) => insert(
            object.entry(first).or_insert(json!({})).as_object_mut()?,
            rest,
            value,
        ),
        None => {
            object.insert(path.to_owned(), value);
            Some(())
        }
    }
}
