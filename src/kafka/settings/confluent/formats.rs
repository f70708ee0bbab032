//! The formats of the value, key and header files.

use serde_json::{Value, json};

use super::translator::{Translator, simple_name};
use crate::config::{Config, Format};
use crate::error::{Error, Result};
use crate::kafka::settings::flat::invalid;
use crate::kafka::settings::providers;

const PARQUET_CODECS: [(&str, (&str, &str)); 7] = [
    ("snappy", ("SNAPPY", ".snappy")),
    ("none", ("UNCOMPRESSED", "")),
    ("uncompressed", ("UNCOMPRESSED", "")),
    ("gzip", ("GZIP", ".gz")),
    ("brotli", ("BROTLI", ".br")),
    ("lz4", ("LZ4", ".lz4hadoop")),
    ("zstd", ("ZSTD", ".zstd")),
];
const AVRO_CODECS: [(&str, &str); 6] = [
    ("null", "no compression"),
    ("deflate", "Deflate"),
    ("snappy", "snappy"),
    ("bzip2", "bzip2"),
    ("xz", "xz"),
    ("zstandard", "zstandard"),
];

/// Each, and the format that it is for.
const OPTIONS: [(&str, &str); 4] = [
    ("s3.compression.type", "JSONL"),
    ("s3.compression.level", "JSONL"),
    ("avro.codec", "Avro"),
    ("parquet.codec", "Parquet"),
];

/// The files of one of a message's parts.
#[derive(Debug, Clone)]
pub struct FileKind<F = Format> {
    pub format: F,
    pub extension: String,
    /// Set if the rows are the messages' own bytes, each followed by this.
    pub separator: Option<Vec<u8>>,
}

impl FileKind {
    /// `own` is the same format, with any `format.*` settings of ours. Confluent's extension names
    /// the codec, so it stays only if that does.
    fn with_options_of(self, own: &Format) -> Self {
        let has_same_codec = match (&self.format, own) {
            (Format::Parquet(theirs), Format::Parquet(own)) => theirs.codec == own.codec,
            (theirs, own) => theirs.extension() == own.extension(),
        };
        Self {
            format: own.clone(),
            extension: if has_same_codec {
                self.extension
            } else {
                own.extension()
            },
            separator: self.separator,
        }
    }
}

#[derive(Debug, Clone)]
pub struct FileSettings {
    pub values: FileKind,
    pub keys: Option<FileKind>,
    pub headers: Option<FileKind>,
    /// The path format for the keys of tombstones.
    pub tombstone_path: String,
}

impl FileSettings {
    pub fn of_values(format: &Format) -> Self {
        Self {
            values: FileKind {
                format: format.clone(),
                extension: format.extension(),
                separator: None,
            },
            keys: None,
            headers: None,
            tombstone_path: String::new(),
        }
    }

    /// Empty if the file of values has no key file and no header file.
    pub fn sibling_extensions(&self) -> Vec<String> {
        let companions: Vec<_> = self.keys.iter().chain(&self.headers).collect();
        let values = Some(&self.values).filter(|_| !companions.is_empty());
        values
            .into_iter()
            .chain(companions)
            .map(|kind| kind.extension.clone())
            .collect()
    }
}

/// Each format is still a `format` setting of ours.
pub struct FileFormats {
    /// `None` if the config has a `format` of its own.
    values: Option<FileKind<Value>>,
    keys: Option<FileKind<Value>>,
    headers: Option<FileKind<Value>>,
}

/// The options that all three files share.
struct Codecs {
    compression: Value,
    gzip_extension: &'static str,
    avro: &'static str,
    parquet: (&'static str, &'static str),
    raw_extension: String,
    separator: Vec<u8>,
}

impl FileFormats {
    pub fn translate(translator: &mut Translator) -> Result<Self> {
        const KEY: &str = "format.class";
        let mut options = OPTIONS.to_vec();
        options.retain(|(name, _)| translator.config.has(name));
        let codecs = Codecs::take(translator)?;
        let class = translator.config.take(KEY)?;
        let mut values = class.map(|class| codecs.kind(KEY, &class)).transpose()?;
        values = values.filter(|kind| translator.set(KEY, "format", kind.format.clone()));
        let mut companion = |part: &str| {
            let (switch, key) = (
                format!("store.kafka.{part}"),
                format!("{part}.format.class"),
            );
            let class = translator.config.take(&key)?;
            if translator.config.take_flag(&switch)? != Some(true) {
                translator.ignored.extend(class.map(|_| key));
                return Ok(None);
            }
            let mut kind = codecs.kind(&key, class.as_deref().unwrap_or("AvroFormat"))?;
            if part == "headers" && kind.separator.is_some() {
                return Err(invalid(
                    &key,
                    "is ByteArrayFormat, which cannot hold a list of headers. Use JsonFormat",
                ));
            }
            kind.extension.insert_str(0, &format!(".{part}"));
            translator.note(
                &switch,
                &format!("a file that ends in {} beside each file", kind.extension),
            );
            Ok::<_, Error>(Some(kind))
        };
        let (keys, headers) = (companion("keys")?, companion("headers")?);
        let kinds = || values.iter().chain(&keys).chain(&headers);
        options.retain(|(_, format_type)| {
            kinds().all(|kind| kind.format["format_type"] != *format_type)
        });
        translator
            .ignored
            .extend(options.iter().map(|(name, _)| (*name).to_owned()));
        if values.as_ref().is_some_and(|kind| kind.separator.is_some()) {
            translator.note(
                "ByteArrayFormat",
                "lines that are the messages' own bytes, and not JSON",
            );
        }
        Ok(Self {
            values,
            keys,
            headers,
        })
    }

    pub fn finish(
        self,
        tombstone_path: String,
        own: &Format,
        parse: impl Fn(Value) -> Result<Config>,
    ) -> Result<FileSettings> {
        let parse_kind = |kind: FileKind<Value>| {
            Ok::<_, Error>(FileKind {
                format: parse(kind.format)?.format,
                extension: kind.extension,
                separator: kind.separator,
            })
        };
        let parsed = |kind: Option<FileKind<Value>>| kind.map(parse_kind).transpose();
        let values = parsed(self.values)?.map(|theirs| theirs.with_options_of(own));
        Ok(FileSettings {
            values: values.unwrap_or(FileSettings::of_values(own).values),
            keys: parsed(self.keys)?,
            headers: parsed(self.headers)?,
            tombstone_path,
        })
    }
}

impl Codecs {
    fn take(translator: &mut Translator) -> Result<Self> {
        const LEVEL: &str = "s3.compression.level";
        const SEPARATOR: &str = "format.bytearray.separator";
        let config = &mut *translator.config;
        let is_gzip = config
            .take_choice("s3.compression.type", &[("none", false), ("gzip", true)])?
            == Some(true);
        let compression = match config.take_number::<i64>(LEVEL)? {
            _ if !is_gzip => json!({"compression_type": "No Compression"}),
            None | Some(-1) => json!({"compression_type": "GZIP"}),
            Some(level @ 0..=9) => json!({"compression_type": "GZIP", "compression_level": level}),
            Some(_) => return Err(invalid(LEVEL, "must be from -1 to 9")),
        };
        // It is not taken as others are, since its spaces count.
        let mut given = config.0.shift_remove(SEPARATOR);
        given
            .iter_mut()
            .try_for_each(|value| providers::resolve(SEPARATOR, value))?;
        let separator = match given {
            None | Some(Value::Null) => Some("\n".to_owned()),
            // Confluent's sink reads Java's escapes in it, of which JSON has the usual ones.
            Some(Value::String(text)) if text.contains('\\') => {
                serde_json::from_str(&format!("\"{text}\"")).ok()
            }
            Some(other) => other.as_str().map(str::to_owned),
        };
        let separator = separator.ok_or_else(|| {
            invalid(
                SEPARATOR,
                r"must be text, with escapes such as \n or \u0000",
            )
        })?;
        Ok(Self {
            compression,
            gzip_extension: if is_gzip { ".gz" } else { "" },
            avro: config
                .take_choice("avro.codec", &AVRO_CODECS)?
                .unwrap_or(AVRO_CODECS[0].1),
            parquet: config
                .take_choice("parquet.codec", &PARQUET_CODECS)?
                .unwrap_or(PARQUET_CODECS[0].1),
            raw_extension: config
                .take_raw("format.bytearray.extension")?
                .unwrap_or(".bin".to_owned()),
            separator: separator.into_bytes(),
        })
    }

    fn kind(&self, key: &str, class: &str) -> Result<FileKind<Value>> {
        let lines = json!({"format_type": "JSONL", "compression": self.compression});
        let is_stock = class.starts_with("io.confluent.connect.s3.") || !class.contains('.');
        let (format, extension, separator) = match simple_name(class) {
            "JsonFormat" if is_stock => (lines, format!(".json{}", self.gzip_extension), None),
            "ByteArrayFormat" if is_stock => {
                let extension = format!("{}{}", self.raw_extension, self.gzip_extension);
                (lines, extension, Some(self.separator.clone()))
            }
            "AvroFormat" if is_stock => {
                let format =
                    json!({"format_type": "Avro", "compression_codec": {"codec": self.avro}});
                (format, ".avro".to_owned(), None)
            }
            "ParquetFormat" if is_stock => {
                let (codec, infix) = self.parquet;
                (
                    json!({"format_type": "Parquet", "compression_codec": codec}),
                    format!("{infix}.parquet"),
                    None,
                )
            }
            _ => {
                return Err(invalid(
                    key,
                    format!(
                        "is {class}, but must be Confluent's JsonFormat, AvroFormat, ParquetFormat \
                         or ByteArrayFormat"
                    ),
                ));
            }
        };
        Ok(FileKind {
            format,
            extension,
            separator,
        })
    }
}
