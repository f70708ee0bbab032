//! Each topic's plan, which is replaced whenever its inferred schema grows.

use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use tracing::{info, warn};

use super::dead_letters;
use super::inference::Inferred;
use super::planner::{Planner, Registered};
use super::rows::RowMaker;
use super::settings::{ConsumeConfig, OnBadRecord, Subscription};
use crate::config::StreamSettings;
use crate::error::{Error, Result};
use crate::layout::{KeyInputs, Partitioner, tells_partitions_apart, tells_topics_apart};
use crate::pipeline::warnings::{self, StreamReview};
use crate::pipeline::{Plans, StreamId};
use crate::sync::lock;
use crate::telemetry::counted;

/// Past this many topics, those that are not being read are forgotten, with their schemas.
pub const MAX_IDLE_TOPICS: usize = 1000;

pub struct Topics {
    config: Arc<ConsumeConfig>,
    pub plans: Arc<Plans>,
    known: Mutex<Known>,
    /// A topic under the default settings, whose plan tells the budget what a plan takes.
    sample: Option<Arc<Topic>>,
}

#[derive(Default)]
struct Known {
    by_name: HashMap<Arc<str>, Arc<Topic>>,
    last_stream: StreamId,
}

pub struct Topic {
    pub rows: RowMaker,
    /// Set if its dead letters go to files.
    pub letters: Option<Registered>,
    planner: Planner,
    current: Mutex<Arc<Version>>,
}

/// A topic's schema at one time.
pub struct Version {
    pub registered: Registered,
    /// `None` if the format, or `avro_schema`, needs no inference.
    pub inferred: Option<Inferred>,
}

impl Topics {
    /// Also checks every template and schema of the config, whether or not a topic will use it.
    pub fn new(config: Arc<ConsumeConfig>) -> Result<Self> {
        let plans = Arc::new(Plans::new(config.output.memory_limit));
        let mut topics = Self {
            config: config.clone(),
            plans,
            known: Mutex::default(),
            sample: None,
        };
        for (index, settings) in config.output.all_settings().enumerate() {
            let sample =
                topics
                    .sample_of(settings)
                    .map_err(|error| match index.checked_sub(1) {
                        Some(entry) => error.at(format!("In stream_overrides[{entry}]")),
                        None => error,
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
        let keys = topic.planner.keys(settings, "");
        let shared_by = if !tells_partitions_apart(&keys) {
            "partitions"
        } else if self.config.subscription.may_have_several() && !tells_topics_apart(&keys) {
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
        // The stream after a topic's own is that of its dead letters.
        *last_stream += 2;
        let (_, settings) = self.config.output.settings_for(None, name);
        let topic = self.new_topic(name.clone(), *last_stream, settings);
        let topic = Arc::new(topic.map_err(|error| error.at(format!("Topic {name}")))?);
        let mut review = StreamReview::default();
        review.add_keys(name, &topic.planner.keys(settings, ""))?;
        topic.planner.warn_once(review.into_warnings());
        known.insert(name.clone(), topic.clone());
        Ok(topic)
    }

    fn new_topic(
        &self,
        name: Arc<str>,
        stream: StreamId,
        settings: &StreamSettings,
    ) -> Result<Topic> {
        let (values, format) = (&self.config.values, &self.config.output.format);
        let rows = RowMaker::new(&name, values, format, settings);
        let mut settings = settings.clone();
        let mut byte_columns = rows.byte_columns();
        byte_columns.retain(|column| {
            settings
                .column_types
                .iter()
                .all(|own| own.path != column.path)
        });
        let pinned = settings
            .column_types
            .iter()
            .map(|column| column.path.clone())
            .collect();
        settings.column_types.extend(byte_columns);
        let fixed_columns = rows.fixed_columns();
        let is_inferred = format.drops_undeclared_fields()
            && !(format.is_typed() && settings.avro_schema.is_some());
        let fixed = fixed_columns.iter().map(|(name, _)| *name);
        let inferred = is_inferred.then(|| Inferred::new(!format.is_typed(), pinned, fixed));
        let planner = Planner {
            name,
            stream,
            config: self.config.clone(),
            settings: Arc::new(settings),
            plans: self.plans.clone(),
            fixed_columns,
            warned: Mutex::default(),
        };
        let registered = planner.plan(inferred.as_ref(), false)?;
        if registered
            .plan
            .layout
            .partitioner
            .as_ref()
            .is_some_and(Partitioner::uses_time)
        {
            planner.settings.require_time_source()?;
        }
        let has_letter_files = values.on_bad_record == OnBadRecord::WriteFile;
        let letters = has_letter_files
            .then(|| dead_letters::plan(&planner))
            .transpose()?;
        Ok(Topic {
            rows,
            letters,
            planner,
            current: Mutex::new(Arc::new(Version {
                registered,
                inferred,
            })),
        })
    }
}

fn warn_of_unused_overrides(config: &ConsumeConfig) {
    let Subscription::Topics(names) = &config.subscription else {
        return;
    };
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
    pub fn current(&self) -> Arc<Version> {
        lock(&self.current).clone()
    }

    /// Has `widen` work on the latest schema, and returns a version that has the result.
    pub fn widen(&self, widen: impl FnOnce(&mut Inferred)) -> Result<Arc<Version>> {
        let mut current = lock(&self.current);
        let Some(before) = &current.inferred else {
            return Ok(current.clone());
        };
        let mut after = before.clone();
        widen(&mut after);
        let is_same =
            after.is_full() == before.is_full() && after.properties() == before.properties();
        let registered = if is_same {
            current.registered.clone()
        } else {
            self.planner.plans.drop_unused();
            let columns = counted(after.properties().len() as u64, "column");
            info!(
                "Topic {}: its files have a new schema, of {columns}.",
                self.planner.name
            );
            self.planner.plan(Some(&after), true)?
        };
        *current = Arc::new(Version {
            registered,
            inferred: Some(after),
        });
        Ok(current.clone())
    }
}
