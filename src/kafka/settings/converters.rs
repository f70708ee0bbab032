//! The converters, which say how a message's key, value and headers are read.

use super::client::ClientSettings;
use super::flat::{Flat, invalid};
use super::registry::RegistrySettings;
use crate::connect::protobuf::ProtobufOptions;
use crate::error::Result;

/// They matter only to a converter that writes, or tune Java's code.
const HARMLESS: [&str; 31] = [
    "allow.optional.map.keys",
    "auto.register.schemas",
    "connect.meta.data",
    "converter.type",
    "decimal.format",
    "discard.type.doc.default",
    "enhanced.avro.schema.support",
    "enhanced.protobuf.schema.support",
    "id.compatibility.strict",
    "ignore.default.for.nullables",
    "key.schema.id.serializer",
    "key.subject.name.strategy",
    "latest.*",
    "max.schemas.per.subject",
    "normalize.schemas",
    "object.additional.properties",
    "optional.for.nullables",
    "propagate.schema.tags",
    "reference.subject.name.strategy",
    "replace.null.with.default",
    "schema.format",
    "schemas.cache.*",
    "schemas.enable",
    "scrub.invalid.names",
    "skip.known.types",
    "specific.avro.reader",
    "use.optional.for.nonrequired",
    "use.schema.id",
    "value.schema.id.serializer",
    "value.subject.name.strategy",
    "wrapper.for.nullables",
];
const ID_DESERIALIZERS: &[&str] = &[
    "io.confluent.kafka.serializers.schema.id.DualSchemaIdDeserializer",
    "io.confluent.kafka.serializers.schema.id.PrefixSchemaIdDeserializer",
];
/// They change the records, unless they have one of the values here.
const LACKING: [(&str, &[&str]); 12] = [
    (
        "context.name.strategy",
        &["io.confluent.kafka.serializers.context.NullContextNameStrategy"],
    ),
    ("flatten.singleton.unions", &["true"]),
    ("generalized.sum.type.support", &["false"]),
    ("generate.struct.for.nulls", &["false"]),
    ("json.fail.invalid.schema", &["false"]),
    ("key.schema.id.deserializer", ID_DESERIALIZERS),
    ("optional.for.proto2", &["true"]),
    ("rule.executors", &[]),
    ("schema.content", &[]),
    ("use.latest.version", &["false"]),
    ("use.latest.with.metadata", &[]),
    ("value.schema.id.deserializer", ID_DESERIALIZERS),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Converter {
    Json,
    /// JSON that has its schema beside its payload.
    Envelope,
    String,
    Bytes,
    Avro,
    Protobuf,
    JsonSchema,
}

#[derive(Clone)]
pub struct ConverterSettings {
    pub converter: Converter,
    /// Set for the registry's three converters.
    pub registry: Option<RegistrySettings>,
    pub protobuf: ProtobufOptions,
}

impl Converter {
    /// Whether its messages can become JSON with no schema between.
    pub fn is_plain(self) -> bool {
        matches!(self, Self::Json | Self::String | Self::Bytes)
    }

    pub fn class(self) -> &'static str {
        match self {
            Self::Json | Self::Envelope => "org.apache.kafka.connect.json.JsonConverter",
            Self::String => "org.apache.kafka.connect.storage.StringConverter",
            Self::Bytes => "org.apache.kafka.connect.converters.ByteArrayConverter",
            Self::Avro => "io.confluent.connect.avro.AvroConverter",
            Self::Protobuf => "io.confluent.connect.protobuf.ProtobufConverter",
            Self::JsonSchema => "io.confluent.connect.json.JsonSchemaConverter",
        }
    }

    /// Connect also takes a class's last name, with or without `Converter`.
    fn named(key: &str, class: &str) -> Result<Self> {
        let all = [
            Self::Json,
            Self::String,
            Self::Bytes,
            Self::Avro,
            Self::Protobuf,
            Self::JsonSchema,
        ];
        let alias = |class: &str| {
            let name = class
                .rsplit('.')
                .next()
                .unwrap_or_default()
                .to_ascii_lowercase();
            name.trim_end_matches("converter")
                .replace("simpleheader", "string")
        };
        // Apicurio's and AWS Glue's converters have the same last names, and another wire format.
        let is_known = !class.contains('.')
            || ["org.apache.kafka.", "io.confluent."]
                .iter()
                .any(|package| class.starts_with(package));
        let found = all
            .into_iter()
            .find(|converter| is_known && alias(converter.class()) == alias(class));
        found.ok_or_else(|| {
            invalid(
                key,
                format!(
                    "is {class}, which this release lacks. It has Kafka's JsonConverter, \
                     StringConverter and ByteArrayConverter, and Confluent's AvroConverter, \
                     ProtobufConverter and JsonSchemaConverter"
                ),
            )
        })
    }
}

/// The two files, from which converters are taken.
pub struct ConverterSource<'a> {
    pub config: &'a mut Flat,
    pub worker: &'a mut Flat,
    pub client: &'a ClientSettings,
    pub warnings: &'a mut Vec<String>,
    pub ignored: &'a mut Vec<String>,
}

impl ConverterSource<'_> {
    /// A converter that nothing uses is not checked, since a worker's file names all three.
    pub fn take(
        &mut self,
        key: &str,
        is_used: bool,
        default: Converter,
    ) -> Result<ConverterSettings> {
        let mut given = self.options_of(key);
        let mut settings = ConverterSettings {
            converter: default,
            registry: None,
            protobuf: ProtobufOptions::default(),
        };
        let class = if is_used { given.take(key)? } else { None };
        let Some(class) = class else {
            return Ok(settings);
        };
        let option = |name: &str| format!("{key}.{name}");
        settings.converter = match Converter::named(key, &class)? {
            Converter::Json if given.take_flag(&option("schemas.enable"))? != Some(false) => {
                Converter::Envelope
            }
            named => named,
        };
        given.take_choice(
            &option("converter.encoding"),
            &[("UTF-8", ()), ("UTF8", ())],
        )?;
        if matches!(
            settings.converter,
            Converter::Avro | Converter::Protobuf | Converter::JsonSchema
        ) {
            settings.registry = Some(RegistrySettings::take(
                key,
                &mut given,
                self.client,
                self.warnings,
            )?);
            take_protobuf(key, &mut given, &mut settings.protobuf)?;
        } else {
            // Workers' files give the registry's address to converters that have no use for it.
            self.ignored
                .extend(given.remove_any(&[&option("schema.registry.*"), &option("basic.auth.*")]));
        }
        for (name, usual) in LACKING {
            if let Some(value) = given.take(&option(name))?
                && !usual.iter().any(|usual| usual.eq_ignore_ascii_case(&value))
            {
                return Err(invalid(
                    &option(name),
                    "would change how records are read, which this release cannot do. Remove it",
                ));
            }
        }
        let harmless = HARMLESS.map(option);
        self.ignored
            .extend(given.remove_any(&harmless.each_ref().map(String::as_str)));
        for unknown in given.keys() {
            self.warnings.push(format!(
                "The setting {unknown} is unknown, and has no effect. Check its spelling."
            ));
        }
        Ok(settings)
    }

    /// A converter and its options come from one file, as they do in Connect.
    fn options_of(&mut self, key: &str) -> Flat {
        let own = self
            .config
            .split_off(|name| name.starts_with(key).then_some(name));
        if own.has(key) {
            return own;
        }
        for option in own.keys().iter().filter(|option| own.has(option)) {
            self.warnings.push(format!(
                "The setting {option} has no effect, since the config does not set {key}."
            ));
        }
        self.worker
            .split_off(|name| name.starts_with(key).then_some(name))
    }
}

fn take_protobuf(key: &str, given: &mut Flat, options: &mut ProtobufOptions) -> Result<()> {
    for (name, option) in [
        (
            "wrapper.for.raw.primitives",
            &mut options.wrapper_for_raw_primitives,
        ),
        ("int.for.enums", &mut options.int_for_enums),
        (
            "generate.index.for.unions",
            &mut options.generate_index_for_unions,
        ),
        ("flatten.unions", &mut options.flatten_unions),
    ] {
        *option = given
            .take_flag(&format!("{key}.{name}"))?
            .unwrap_or(*option);
    }
    Ok(())
}
