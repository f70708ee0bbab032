//! The topics that are being read, each with the streams that its records go to.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::{HashMap, HashSet};
use tracing::warn;

use super::bad_record::{RecordError, Stage};
use super::dead_letters;
use super::planner::{Planner, Registered};
use super::rows::RowMaker;
use super::settings::{ConsumeConfig, OnBadRecord, Subscription};
use super::stream::Stream;
use super::tables::TopicTables;
use super::text_decoder::TextDecoder;
use super::upsert::Upsert;
use crate::config::StreamSettings;
use crate::connect::{Data, Schema};
use crate::error::{Error, Result};
use crate::layout::{KeyInputs, Partitioner, tells_partitions_apart, tells_topics_apart};
use crate::pipeline::warnings::{self, StreamReview};
use crate::pipeline::{Plans, StreamId};
use crate::sync::lock;

/// Past this many topics, those that are not being read are forgotten, with their schemas.
pub const MAX_IDLE_TOPICS: usize = 1000;

/// Past this many streams of one topic, those with no open file are forgotten.
const MAX_IDLE_STREAMS: usize = 200;
/// Kafka's limit on the name of a topic.
const MAX_NAME_BYTES: usize = 249;

pub struct Topics {
    config: Arc<ConsumeConfig>,
    pub plans: Arc<Plans>,
    /// It must be set before the first record, if the format is Iceberg.
    pub tables: Arc<OnceLock<Arc<TopicTables>>>,
    known: Mutex<Known>,
    /// A topic under the default settings, whose plan tells the budget what a plan takes.
    sample: Option<Arc<Topic>>,
}

#[derive(Default)]
struct Known {
    by_name: HashMap<Arc<str>, Arc<Topic>>,
    last_stream: StreamId,
}

/// A stream's name, the schema of its keys if they are stored, and their fields if its table is
/// deduplicated by those.
type StreamKey = (String, Option<Arc<Schema>>, Vec<String>);

pub struct Topic {
    pub config: Arc<ConsumeConfig>,
    /// Its messages become their rows with no decoded record between.
    pub is_plain: bool,
    pub text_decoder: Arc<TextDecoder>,
    /// The name of its table, if the format is Iceberg.
    pub table: Option<String>,
    /// Set if that is deduplicated.
    pub upsert: Option<Upsert>,
    /// Set if its dead letters go to files.
    pub letters: Option<Registered>,
    /// The stream under its own name, for keys that have no schema or are not stored.
    pub own: Arc<Stream>,
    others: Mutex<HashMap<StreamKey, Arc<Stream>>>,
    last_key: Mutex<Option<Arc<Schema>>>,
}

impl Topics {
    /// Also checks every template and schema of the config, whether or not a topic will use it.
    pub fn new(config: Arc<ConsumeConfig>) -> Result<Self> {
        let plans = Arc::new(Plans::new(config.output.memory_limit));
        let mut topics = Self {
            config: config.clone(),
            plans,
            tables: Arc::default(),
            known: Mutex::default(),
            sample: None,
        };
        for (index, settings) in config.output.all_settings().enumerate() {
            let sample =
                topics
                    .sample_of(settings)
                    .map_err(|error| match index.checked_sub(1) {
                        Some(entry) => error.at(format!("In stream_overrides[{entry}]")),
                        None => config.translations.explain(error),
                    })?;
            topics.sample.get_or_insert(Arc::new(sample));
        }
        for warning in warnings::about_settings(&config.output, Some(KeyInputs::SAMPLE_NAME)) {
            warn!("{warning}");
        }
        warn_of_unused_overrides(&config);
        Ok(topics)
    }

    fn sample_of(&self, settings: &StreamSettings) -> Result<Topic> {
        let topic = self.new_topic(KeyInputs::SAMPLE_NAME.into(), 0, settings)?;
        if topic.table.is_some() {
            return Ok(topic);
        }
        let keys = topic.own.planner.keys(settings, "");
        let is_routed = self.config.values.transforms.routes();
        let shared_by = if !tells_partitions_apart(&keys) {
            "partitions"
        } else if self.config.subscription.may_have_several()
            && !tells_topics_apart(&keys, is_routed)
        {
            "topics"
        } else {
            return Ok(topic);
        };
        Err(Error::config(format!(
            "With this s3_path_format and file_name_pattern, two {shared_by} could make the same \
             key. Put {{topic}}+{{partition}}+{{offset}} or {{uuid}} in file_name_pattern."
        )))
    }

    pub fn get(&self, name: &Arc<str>) -> Result<Arc<Topic>> {
        let Known {
            by_name: known,
            last_stream,
        } = &mut *lock(&self.known);
        if let Some(topic) = known.get(name) {
            return Ok(topic.clone());
        }
        if known.len() >= MAX_IDLE_TOPICS {
            known.retain(|_, topic| Arc::strong_count(topic) > 1);
            self.plans.drop_unused();
        }
        // Each planner has two streams.
        *last_stream += 2;
        let (_, settings) = self.config.output.settings_for(None, name);
        let topic = self.new_topic(name.clone(), *last_stream, settings);
        let topic = Arc::new(topic.map_err(|error| error.at(format!("Topic {name}")))?);
        let mut review = StreamReview::default();
        if topic.table.is_none() {
            review.add_keys(name, &topic.own.planner.keys(settings, ""))?;
        }
        topic.own.planner.warn_once(review.into_warnings());
        known.insert(name.clone(), topic.clone());
        Ok(topic)
    }

    fn new_topic(
        &self,
        name: Arc<str>,
        stream: StreamId,
        settings: &StreamSettings,
    ) -> Result<Topic> {
        let (config, text_decoder) = (&self.config, Arc::new(TextDecoder::new(name.clone())));
        let table = config
            .output
            .table
            .as_ref()
            .map(|_| config.values.transforms.route_of(&name));
        let of_table = table
            .as_ref()
            .and_then(|table| config.output.settings_for(None, table).1.table.as_ref());
        let upsert = of_table.and_then(|table| Upsert::new(table, &config.values));
        let planner = Planner {
            name: name.clone(),
            topic: name,
            stream,
            config: config.clone(),
            settings: Arc::new(settings.clone()),
            plans: self.plans.clone(),
            tables: self.tables.clone(),
            warned: Mutex::default(),
        };
        let has_letter_files = config.values.on_bad_record == OnBadRecord::WriteFile;
        let letters = has_letter_files
            .then(|| dead_letters::plan(&planner))
            .transpose()?;
        Ok(Topic {
            config: config.clone(),
            is_plain: config.values.is_plain(&config.files, settings),
            table,
            upsert,
            own: new_stream(planner, &text_decoder, None)?,
            text_decoder,
            letters,
            others: Mutex::default(),
            last_key: Mutex::default(),
        })
    }
}

fn new_stream(
    planner: Planner,
    text_decoder: &Arc<TextDecoder>,
    key: Option<Arc<Schema>>,
) -> Result<Arc<Stream>> {
    let rows = RowMaker::new(text_decoder.clone(), &planner.config, &planner.settings);
    let stream = Stream::new(planner, rows, key)?;
    let version = stream.plain();
    if version
        .registered
        .plan
        .layout
        .partitioner
        .as_ref()
        .is_some_and(Partitioner::uses_time)
    {
        stream.planner.settings.require_time_source()?;
    }
    Ok(Arc::new(stream))
}

fn warn_of_unused_overrides(config: &ConsumeConfig) {
    let Subscription::Topics(names) = &config.subscription else {
        return;
    };
    if config.values.transforms.routes() {
        return;
    }
    let output = &config.output;
    let used: HashSet<usize> = names
        .iter()
        .filter_map(|name| output.settings_for(None, name).0)
        .collect();
    for index in (0..output.stream_overrides.len()).filter(|index| !used.contains(index)) {
        warn!(
            "The setting stream_overrides[{index}] applies to none of the topics. If it should, \
             check its spelling and the entries before it."
        );
    }
}

impl Topic {
    /// The stream for records that the transforms have left with this topic and this key's schema.
    pub fn stream(&self, name: &str, key: &Data) -> Result<Arc<Stream>, RecordError> {
        let (own, config) = (&self.own.planner, &self.config);
        let stores_keys = config.values.has_kafka_columns || config.files.keys.is_some();
        let key_fields = self
            .upsert
            .iter()
            .flat_map(|upsert| upsert.key_fields(&key.value));
        let mut key_fields: Vec<String> = key_fields.map(str::to_owned).collect();
        key_fields.sort();
        let key = stores_keys.then(|| self.key_schema(key)).flatten();
        if key.is_none() && key_fields.is_empty() && *own.name == *name {
            return Ok(self.own.clone());
        }
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            let reason = format!(
                "a transform has routed it to a name that is empty, or of over {MAX_NAME_BYTES} \
                 bytes"
            );
            return Err(Stage::Transformation.failure(reason));
        }
        let (mut others, identity) = (
            lock(&self.others),
            (name.to_owned(), key.clone(), key_fields),
        );
        if let Some(stream) = others.get(&identity) {
            return Ok(stream.clone());
        }
        if others.len() >= MAX_IDLE_STREAMS {
            others.retain(|_, stream| Arc::strong_count(stream) > 1 || stream.has_files());
            own.plans.drop_unused();
        }
        let mut settings = config.output.settings_for(None, name).1.clone();
        if let Some(table) = &mut settings.table {
            table
                .primary_key
                .extend(identity.2.iter().map(|field| vec![field.clone()]));
        }
        let planner = Planner {
            name: name.into(),
            topic: own.topic.clone(),
            stream: own.stream,
            config: config.clone(),
            settings: Arc::new(settings),
            plans: own.plans.clone(),
            tables: own.tables.clone(),
            warned: Mutex::default(),
        };
        let stream = new_stream(planner, &self.text_decoder, key)?;
        others.insert(identity, stream.clone());
        Ok(stream)
    }

    /// A null key has no schema. It gets that of the last key, so that its column keeps one type.
    fn key_schema(&self, key: &Data) -> Option<Arc<Schema>> {
        let mut last = lock(&self.last_key);
        if key.schema.is_some() || !key.value.is_null() {
            last.clone_from(&key.schema);
        }
        last.clone()
    }
}
