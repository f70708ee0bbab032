//! Gets the decoder of each message's schema before a worker needs it. It runs on the lane's
//! thread, so that an outage of the registry blocks no worker and holds up no commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use indexmap::IndexMap;
use tracing::{info, warn};

use super::message::{Message, Part};
use super::registry::{FetchError, RegistryClient, SchemaId, SchemaType};
use super::schema_id;
use super::settings::{Compatibility, ConsumeConfig, Converter, ConverterSettings};
use super::split::Split;
use crate::connect::avro::AvroDecoder;
use crate::connect::json_schema::JsonSchemaDecoder;
use crate::connect::protobuf::ProtobufDecoder;
use crate::connect::{Decoder, Dialect, Outcome, SchemaSource};
use crate::error::Result;
use crate::pipeline::SplitId;

/// The texts of the cached schemas may take this part of the memory limit, and always 2 MiB. A
/// decoder takes some ten times its text.
const CACHE_DIVISOR: u64 = 256;
const MIN_CACHE_BYTES: usize = 2 << 20;
/// A schema counts as at least this large.
const MIN_SCHEMA_BYTES: usize = 1 << 10;
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub enum Resolved {
    Avro(AvroDecoder),
    Other(Box<dyn Decoder>),
    /// With the reason why its messages are bad records.
    Unusable(String),
}

/// The schemas that one frame's messages have.
pub type SchemaTable = HashMap<(SplitId, Part, SchemaId), Arc<Resolved>>;

/// It has the topic too, since an id belongs to the context of its subject.
type CacheKey = (Arc<str>, Part, SchemaId);

pub struct Schemas {
    config: Arc<ConsumeConfig>,
    clients: Vec<(Part, RegistryClient)>,
    /// Each has its size.
    cache: IndexMap<CacheKey, (Arc<Resolved>, usize)>,
    cached_bytes: usize,
    outage: Option<Outage>,
}

struct Outage {
    wait: Duration,
    next_attempt: Instant,
    last_warning: Instant,
}

/// A client for each part that has a registry.
pub fn clients(config: &ConsumeConfig) -> Result<Vec<(Part, RegistryClient)>> {
    let parts = [
        (Part::Key, &config.values.key),
        (Part::Value, &config.values.value),
    ];
    let with_registry = parts
        .into_iter()
        .filter_map(|(part, settings)| Some((part, settings.registry.as_ref()?)));
    with_registry
        .map(|(part, settings)| Ok((part, RegistryClient::new(settings)?)))
        .collect()
}

impl Schemas {
    pub fn new(config: Arc<ConsumeConfig>) -> Result<Self> {
        Ok(Self {
            clients: clients(&config)?,
            config,
            cache: IndexMap::new(),
            cached_bytes: 0,
            outage: None,
        })
    }

    /// How long it is until the registry is asked again.
    pub fn wait(&self) -> Duration {
        let next = self.outage.as_ref().map(|outage| outage.next_attempt);
        next.map_or(Duration::ZERO, |next| {
            next.saturating_duration_since(Instant::now())
        })
    }

    /// Adds the message's schemas to `table`. Returns false if the registry is down.
    #[inline]
    pub fn resolve(
        &mut self,
        split: &Split,
        message: &Message,
        table: &mut SchemaTable,
    ) -> Result<bool> {
        for place in 0..self.clients.len() {
            let part = self.clients[place].0;
            // The worker finds out again that a message has no id.
            if let Ok(Some((id, _))) = schema_id::find(message, part)
                && !table.contains_key(&(split.id, part, id))
            {
                let Some(resolved) = self.get(place, &split.partition.topic, id)? else {
                    return Ok(false);
                };
                table.insert((split.id, part, id), resolved);
            }
        }
        Ok(true)
    }

    fn get(
        &mut self,
        place: usize,
        topic: &Arc<str>,
        id: SchemaId,
    ) -> Result<Option<Arc<Resolved>>> {
        let ((part, client), values) = (&self.clients[place], &self.config.values);
        let key = (topic.clone(), *part, id);
        if let Some((resolved, _)) = self.cache.get(&key) {
            return Ok(Some(resolved.clone()));
        }
        if !self.wait().is_zero() {
            return Ok(None);
        }
        let wants_version = *part == Part::Value && values.compatibility != Compatibility::None;
        let resolved = match client.fetch(id, &format!("{topic}-{part}"), wants_version) {
            Ok((kind, source)) => {
                let settings = if *part == Part::Key {
                    &values.key
                } else {
                    &values.value
                };
                let resolved = compile(kind, &source, settings, values.style.dialect)
                    .unwrap_or_else(|problem| {
                        Resolved::Unusable(format!(
                            "its {part} has {id}, which cannot be used: {problem}"
                        ))
                    });
                self.keep(key, resolved, &source)
            }
            // It may have been registered a moment ago, so the next frame asks again.
            Err(FetchError::BadRecord(reason)) => Arc::new(Resolved::Unusable(reason)),
            Err(FetchError::Refused(error)) => return Err(error),
            Err(FetchError::Outage(reason)) => {
                self.note_outage(&reason);
                return Ok(None);
            }
        };
        if self.outage.take().is_some() {
            info!("Schema Registry answers again.");
        }
        Ok(Some(resolved))
    }

    fn keep(&mut self, key: CacheKey, resolved: Resolved, source: &SchemaSource) -> Arc<Resolved> {
        let referenced: usize = source.references.iter().map(|(_, text)| text.len()).sum();
        let size = (source.text.len() + referenced).max(MIN_SCHEMA_BYTES);
        let capacity =
            MIN_CACHE_BYTES.max((self.config.output.memory_limit / CACHE_DIVISOR) as usize);
        // Schemas that take turns would defeat dropping the least recently used.
        while self.cached_bytes + size > capacity && !self.cache.is_empty() {
            let dropped = self
                .cache
                .swap_remove_index(fastrand::usize(..self.cache.len()));
            self.cached_bytes -= dropped.map_or(0, |(_, (_, size))| size);
        }
        let resolved = Arc::new(resolved);
        self.cached_bytes += size;
        self.cache.insert(key, (resolved.clone(), size));
        resolved
    }

    fn note_outage(&mut self, reason: &str) {
        let (now, before) = (Instant::now(), self.outage.take());
        let wait = before
            .as_ref()
            .map_or(FIRST_WAIT, |outage| (2 * outage.wait).min(LONGEST_WAIT));
        let last_warning = before
            .map(|outage| outage.last_warning)
            .filter(|&last| now < last + WARNING_INTERVAL);
        if last_warning.is_none() {
            warn!(
                "Reading waits until Schema Registry answers: {}.",
                reason.trim_end_matches('.')
            );
        }
        self.outage = Some(Outage {
            wait,
            next_attempt: now + wait,
            last_warning: last_warning.unwrap_or(now),
        });
    }
}

fn compile(
    kind: SchemaType,
    source: &SchemaSource,
    settings: &ConverterSettings,
    dialect: Dialect,
) -> Outcome<Resolved> {
    let needed = match kind {
        SchemaType::Avro => Converter::Avro,
        SchemaType::Protobuf => Converter::Protobuf,
        SchemaType::JsonSchema => Converter::JsonSchema,
    };
    if needed != settings.converter {
        return Err(format!("it needs {}", needed.class()));
    }
    Ok(match kind {
        SchemaType::Avro => Resolved::Avro(AvroDecoder::new(source)?),
        SchemaType::Protobuf => Resolved::Other(Box::new(ProtobufDecoder::new(
            source,
            dialect,
            settings.protobuf.clone(),
        )?)),
        SchemaType::JsonSchema => {
            Resolved::Other(Box::new(JsonSchemaDecoder::new(source, dialect)?))
        }
    })
}
