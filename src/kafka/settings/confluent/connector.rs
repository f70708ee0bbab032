//! A whole connector config.

use super::folders::Folders;
use super::formats::{FileFormats, FileSettings};
use super::rotation;
use super::store::StoreExtras;
use super::translator::{Translations, Translator};
use crate::config::{Config, JointRotation};
use crate::error::{Error, Result};
use crate::kafka::settings::flat::{Flat, invalid};

const CLASSES: [&str; 3] = [
    "io.confluent.connect.s3.S3SinkConnector",
    "S3SinkConnector",
    "S3Sink",
];
/// Ignoring one of these would store other data than its author meant.
const NEED_THE_CLASS: [&str; 9] = [
    "format.class",
    "s3.acl.canned",
    "s3.ssea.name",
    "s3.sse.customer.key",
    "s3.sse.kms.key.id",
    "partitioner.class",
    "topics.dir",
    "store.kafka.keys",
    "store.kafka.headers",
];
/// They tune Confluent's own code, and change no key and no record.
const HARMLESS: [&str; 24] = [
    "allow.optional.map.keys",
    "connect.meta.data",
    "enable.conditional.writes",
    "enhanced.avro.schema.support",
    "hive.*",
    "max.files.scan.limit",
    "max.write.duration.ms",
    "partitioner.max.open.files",
    "retry.backoff.ms",
    "s3.elastic.buffer.*",
    "s3.http.send.expect.continue",
    "s3.object.behavior.on.tagging.error",
    "s3.part.retries",
    "s3.part.size",
    "s3.retry.backoff.ms",
    "s3.send.digest",
    "schema.cache.size",
    "schema.generator.class",
    "schemas.cache.config",
    "shutdown.timeout.ms",
    "storage.class",
    "confluent.license",
    "confluent.topic.*",
    "topic.creation.*",
];

/// What remains to be done once our own settings are parsed.
pub struct Confluent {
    report: Translations,
    ignored: Vec<String>,
    store: StoreExtras,
    formats: FileFormats,
    folders: Folders,
    rotation: JointRotation,
}

/// Takes `connector.class`.
pub fn is_confluent(config: &mut Flat) -> Result<bool> {
    const KEY: &str = "connector.class";
    match config.take(KEY)? {
        Some(class) if CLASSES.contains(&class.as_str()) => Ok(true),
        Some(class) => Err(invalid(
            KEY,
            format!(
                "is {class}, but only the configs of {} can be run",
                CLASSES[0]
            ),
        )),
        None => match NEED_THE_CLASS.iter().find(|key| config.has(key)) {
            Some(key) => Err(invalid(
                key,
                format!(
                    "is one of Confluent's S3 sink. Set {KEY} to {}, or remove it",
                    CLASSES[0]
                ),
            )),
            None => Ok(false),
        },
    }
}

impl Confluent {
    /// Replaces Confluent's settings in `config` with ours.
    pub fn translate(
        config: &mut Flat,
        has_plain_json: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let mut translator = Translator {
            config,
            warnings,
            report: Translations::default(),
            ignored: Vec::new(),
        };
        translator.ignore(&HARMLESS);
        let store = StoreExtras::translate(&mut translator)?;
        let formats = FileFormats::translate(&mut translator)?;
        let folders = Folders::translate(&mut translator, has_plain_json)?;
        let rotation = rotation::translate(&mut translator)?;
        Ok(Self {
            report: translator.report,
            ignored: translator.ignored,
            store,
            formats,
            folders,
            rotation,
        })
    }

    pub fn explain(&self, error: Error) -> Error {
        self.report.explain(error)
    }

    /// Adds what no setting of ours can say. `parse` reads the config again with another `format`.
    /// Also returns a line on what each setting became.
    pub fn finish(
        self,
        output: &mut Config,
        ignored: &mut Vec<String>,
        parse: impl Fn(serde_json::Value) -> Result<Config>,
    ) -> Result<(FileSettings, Translations)> {
        let own_path = output.stream_defaults.path_format.clone();
        for settings in output.all_settings_mut() {
            settings.joint_rotation = Some(self.rotation);
            settings.offset_digits = self.folders.offset_digits;
            settings.has_confluent_folders =
                self.folders.is_translated && settings.path_format == own_path;
            settings.offset_tags = self.store.offset_tags.clone();
        }
        self.store.apply(output);
        let files = self
            .formats
            .finish(self.folders.tombstone_path, &output.format, parse)?;
        ignored.extend(self.ignored);
        for settings in output.all_settings_mut() {
            settings.sibling_extensions = files.sibling_extensions();
        }
        Ok((files, self.report))
    }
}
