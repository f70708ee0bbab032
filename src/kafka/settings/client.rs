//! Translates the settings of Kafka's Java consumer into librdkafka's.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::flat::{Flat, invalid};
use super::sasl::{self, TokenSource};
use super::{limits, tls};
use crate::error::Result;
use crate::telemetry::hide_secret;

const BROKERS: &str = "bootstrap.servers";
/// They say how to reach the brokers, so a worker's own are a consumer's too.
const CONNECTION: [&str; 4] = [BROKERS, "security.", "ssl.", "sasl."];
/// A config may have these without `consumer.override.` in front.
const UNPREFIXED: [&str; 11] = [
    "auto.offset.reset",
    "client.id",
    "client.rack",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "heartbeat.interval.ms",
    "isolation.level",
    "max.poll.interval.ms",
    "metadata.max.age.ms",
    "session.timeout.ms",
];
const MAX_POLL: &str = "max.poll.interval.ms";
const REFRESH: &str = "topic.metadata.refresh.interval.ms";
const RENAMED: [(&str, &str); 5] = [
    ("metadata.max.age.ms", REFRESH),
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("request.timeout.ms", "socket.timeout.ms"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
    ("sasl.mechanisms", "sasl.mechanism"),
];
/// They tune the Java client alone, and change no record.
const JAVA_ONLY: [&str; 11] = [
    "auto.commit.interval.ms",
    "client.dns.lookup",
    "default.api.timeout.ms",
    "interceptor.classes",
    "key.deserializer",
    "max.poll.records",
    "metric.reporters",
    "receive.buffer.bytes",
    "send.buffer.bytes",
    "ssl.protocol",
    "value.deserializer",
];
/// The commit protocol depends on these values.
const FIXED: [(&str, &str); 5] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("allow.auto.create.topics", "false"),
    ("partition.assignment.strategy", "cooperative-sticky"),
];
/// Under `group.protocol=consumer`, the brokers decide these.
const CLASSIC_ONLY: [&str; 2] = ["session.timeout.ms", "heartbeat.interval.ms"];
const SECRET_WORDS: [&str; 3] = ["password", "secret", "key.pem"];

/// Where a partition starts that has neither a state nor an offset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FirstOffset {
    #[default]
    Earliest,
    Latest,
    None,
}

pub struct ClientSettings {
    pub brokers: String,
    pub group: Option<String>,
    pub first_offset: FirstOffset,
    pub max_poll_interval: Duration,
    /// How often new topics and partitions are looked for.
    pub refresh_interval: Duration,
    /// In librdkafka's names.
    pub properties: BTreeMap<String, String>,
    pub tokens: Option<TokenSource>,
}

impl ClientSettings {
    pub fn take(config: &mut Flat, worker: &mut Flat, warnings: &mut Vec<String>) -> Result<Self> {
        Self::of(gather(config, worker), warnings)
    }

    /// The connection for a dead letter topic, if that is not the consumer's. As in Connect, the
    /// topic is on the worker's brokers, whatever the consumer overrides. Call it before `take`.
    pub fn of_producer(config: &Flat, worker: &Flat) -> Result<Option<Self>> {
        let layer = |file: &Flat, prefix: &str| {
            file.clone()
                .split_off(|key| key.strip_prefix(prefix).filter(|name| is_connection(name)))
        };
        let (workers, overrides) = (
            layer(worker, "producer."),
            layer(config, "producer.override."),
        );
        let has_own = !workers.0.is_empty() || !overrides.0.is_empty();
        let mut given = merged([layer(worker, ""), workers, layer(config, ""), overrides]);
        let brokers = gather(&mut config.clone(), &mut worker.clone()).take(BROKERS)?;
        let own_brokers = given.take(BROKERS)?.or(brokers.clone());
        if !has_own && own_brokers == brokers {
            return Ok(None);
        }
        given.0.insert(BROKERS.to_owned(), own_brokers.into());
        let settings = Self::of(given, &mut Vec::new());
        settings
            .map(Some)
            .map_err(|error| error.at("For the dead letter topic"))
    }

    /// Removes the producer's settings, and returns the names of those that only tune Java's.
    pub fn remove_producers(config: &mut Flat) -> Vec<String> {
        let mut names = config.remove_any(&["producer.override.*"]);
        names.retain(|name| !is_connection(name.trim_start_matches("producer.override.")));
        names
    }

    fn of(mut given: Flat, warnings: &mut Vec<String>) -> Result<Self> {
        let brokers = given.take(BROKERS)?.ok_or_else(|| {
            invalid(
                BROKERS,
                "is missing. Set it to the brokers, such as kafka:9092, in the config or in the \
                 file of --worker",
            )
        })?;
        let brokers = without_protocols(&brokers);
        let resets = [
            ("earliest", FirstOffset::Earliest),
            ("latest", FirstOffset::Latest),
            ("none", FirstOffset::None),
        ];
        let first_offset = given
            .take_choice("auto.offset.reset", &resets)?
            .unwrap_or_default();
        let group = given.take("group.id")?;
        let max_poll_ms: u64 = given.take_number(MAX_POLL)?.unwrap_or(300_000);
        let session_ms: Option<u64> = given.take_number("session.timeout.ms")?;
        given
            .0
            .extend(session_ms.map(|millis| ("session.timeout.ms".to_owned(), millis.into())));
        // Java allows an interval that is shorter than the session, and librdkafka does not.
        let max_poll_ms = limits::clamp(MAX_POLL, max_poll_ms.max(session_ms.unwrap_or(45_000)));
        let refresh_ms: u64 = given.take_number(REFRESH)?.unwrap_or(30_000);
        let refresh_ms = refresh_ms.clamp(1, 3_600_000);
        let mut properties = BTreeMap::from([
            (REFRESH.to_owned(), refresh_ms.to_string()),
            (BROKERS.to_owned(), brokers.clone()),
            (MAX_POLL.to_owned(), max_poll_ms.to_string()),
        ]);
        tls::translate(&mut given, &mut properties, warnings)?;
        let tokens = sasl::translate(&mut given, &mut properties)?;
        pass_on(given, &mut properties, warnings)?;
        limits::settle_backoffs(&mut properties);
        for (key, value) in &properties {
            if SECRET_WORDS.iter().any(|word| key.contains(word)) {
                hide_secret(value);
            }
        }
        check_protocol(&properties, warnings)?;
        Ok(Self {
            brokers,
            group,
            first_offset,
            max_poll_interval: Duration::from_millis(max_poll_ms),
            refresh_interval: Duration::from_millis(refresh_ms),
            properties,
            tokens,
        })
    }

    pub fn uses_classic_groups(&self) -> bool {
        is_classic(&self.properties)
    }
}

/// Java ignores a `PROTOCOL://` before an address. librdkafka skips the address unless that is the
/// security protocol.
fn without_protocols(brokers: &str) -> String {
    let addresses: Vec<&str> = brokers
        .split(',')
        .map(|broker| {
            broker
                .split_once("://")
                .map_or(broker, |(_, address)| address)
        })
        .map(str::trim)
        .collect();
    addresses.join(",")
}

fn is_classic(properties: &BTreeMap<String, String>) -> bool {
    let protocol = properties.get("group.protocol");
    protocol.is_none_or(|name| !name.eq_ignore_ascii_case("consumer"))
}

fn is_connection(key: &str) -> bool {
    CONNECTION.iter().any(|start| key.starts_with(start))
}

/// A worker's bare `group.id` is that of the Connect cluster, and so is left out.
fn gather(config: &mut Flat, worker: &mut Flat) -> Flat {
    let overrides = config.split_off(|key| key.strip_prefix("consumer.override."));
    merged([
        worker.split_off(|key| is_connection(key).then_some(key)),
        worker.split_off(|key| key.strip_prefix("consumer.")),
        config.split_off(|key| (is_connection(key) || UNPREFIXED.contains(&key)).then_some(key)),
        config.split_off(|key| key.strip_prefix("consumer.")),
        overrides,
    ])
}

/// A later layer wins.
fn merged(layers: impl IntoIterator<Item = Flat>) -> Flat {
    let rename = |(key, value): (String, _)| match RENAMED.iter().find(|(java, _)| *java == key) {
        Some((_, name)) => ((*name).to_owned(), value),
        None => (key, value),
    };
    Flat(
        layers
            .into_iter()
            .flat_map(|layer| layer.0)
            .map(rename)
            .collect(),
    )
}

/// Adds the settings that librdkafka takes as they are.
fn pass_on(
    mut given: Flat,
    properties: &mut BTreeMap<String, String>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    for key in given.keys() {
        let Some(value) = given.take(&key)?.filter(|_| !JAVA_ONLY.contains(&&*key)) else {
            continue;
        };
        if let Some((_, fixed)) = FIXED.iter().find(|(name, _)| *name == key) {
            if !value.eq_ignore_ascii_case(fixed) && !value.ends_with("CooperativeStickyAssignor") {
                warnings.push(format!(
                    "The consumer's setting {key} is ignored, since it must be {fixed}."
                ));
            }
            continue;
        }
        // The tokens come from our own code, and this build of librdkafka refuses most of these.
        if key.starts_with("sasl.oauthbearer.") {
            warnings.push(format!(
                "The consumer's setting {key} has no effect here and is ignored."
            ));
            continue;
        }
        let value = limits::fitted(&key, value);
        match ClientConfig::new().set(&key, &value).create_native_config() {
            Ok(_) => _ = properties.insert(key, value),
            Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
                warnings.push(format!(
                    "The consumer's setting {key} is unknown here and is ignored."
                ));
            }
            Err(KafkaError::ClientConfig(_, reason, ..)) => {
                return Err(invalid(&key, format!("cannot be used: {}", reason.trim())));
            }
            Err(_) => return Err(invalid(&key, "holds a NUL character. Remove it")),
        }
    }
    if !is_classic(properties) {
        for key in CLASSIC_ONLY {
            if properties.remove(key).is_some() {
                warnings.push(format!(
                    "The consumer's setting {key} is ignored, since with group.protocol consumer \
                     the brokers decide it."
                ));
            }
        }
    }
    Ok(())
}

/// Credentials that the protocol does not use would leave a connection weaker than it looks.
fn check_protocol(properties: &BTreeMap<String, String>, warnings: &mut Vec<String>) -> Result<()> {
    let protocol = properties.get("security.protocol");
    let protocol = protocol.map_or("PLAINTEXT".to_owned(), |name| name.to_ascii_uppercase());
    for (family, needed) in [("ssl.", "SSL"), ("sasl.", "SASL")] {
        if !protocol.contains(needed) && properties.keys().any(|key| key.starts_with(family)) {
            warnings.push(format!(
                "The {family}* settings have no effect, since security.protocol is {protocol}."
            ));
        }
    }
    if protocol.contains("SASL") && !properties.contains_key("sasl.mechanism") {
        return Err(invalid(
            "sasl.mechanism",
            format!(
                "is missing. Set it to one of: {}",
                sasl::MECHANISMS.join(", ")
            ),
        ));
    }
    Ok(())
}
