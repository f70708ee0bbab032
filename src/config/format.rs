//! The `format` object.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::section::Section;
use super::units::MB;
use super::validate::UNSUPPORTED_CODEC;
use crate::error::Result;

/// gzip takes most of the CPU time of a text format. Level 3 takes over twice as long as this one,
/// for files that are 2 to 7% smaller.
const DEFAULT_GZIP_LEVEL: u32 = 1;
const DEFAULT_ZSTD_LEVEL: i32 = 3;
/// Spark cannot read an LZ4 block over 256 KB, and Polars cannot read a page of several blocks.
/// This limit leaves room for a page's repetition and definition levels.
const MAX_LZ4_PAGE_KB: u64 = 192;
const DEFAULT_PAGE_KB: u64 = 1024;
const DEFAULT_ROW_GROUP_MB: u64 = 128;

#[derive(Deserialize)]
enum FormatType {
    Avro,
    #[serde(rename = "CSV")]
    Csv,
    Iceberg,
    #[serde(rename = "JSON")]
    Json,
    #[serde(rename = "JSONL")]
    Jsonl,
    Parquet,
}

/// The format of the files. Those of an Iceberg table are Parquet.
#[derive(Debug, Clone)]
pub enum Format {
    Json {
        layout: JsonLayout,
        flattened: bool,
        codec: TextCodec,
    },
    Csv {
        options: CsvOptions,
        flattened: bool,
        codec: TextCodec,
    },
    Avro(AvroCodec),
    Parquet(ParquetOptions),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JsonLayout {
    Lines,
    Array,
    /// One record in each file.
    Object,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextCodec {
    None,
    Gzip(u32),
    Zstd(i32),
}

#[derive(Debug, Clone)]
pub struct CsvOptions {
    pub delimiter: u8,
    pub include_header: bool,
    pub null_text: Option<String>,
    pub escape_formulas: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AvroCodec {
    None,
    Deflate(u32),
    Bzip2,
    Xz(u32),
    Zstandard { level: i32, checksum: bool },
    Snappy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ParquetCodec {
    Uncompressed,
    Snappy,
    Gzip,
    Brotli,
    Lz4,
    Zstd,
}

#[derive(Debug, Clone, Copy)]
pub struct ParquetOptions {
    pub codec: ParquetCodec,
    /// The size before compression.
    pub row_group_size: u64,
    pub page_size: usize,
    /// `None` turns dictionary encoding off.
    pub dictionary_size: Option<usize>,
}

impl Format {
    pub(super) fn parse(section: &Section) -> Result<Self> {
        let format_type = section
            .get("format_type")?
            .ok_or_else(|| section.missing("format_type"))?;
        let format = match format_type {
            FormatType::Jsonl => Self::parse_json(section, JsonLayout::Lines)?,
            FormatType::Json => {
                let layout = section.get("layout")?.unwrap_or(JsonLayout::Array);
                Self::parse_json(section, layout)?
            }
            FormatType::Csv => Format::Csv {
                options: CsvOptions::parse(section)?,
                flattened: is_flattened(section)?,
                codec: TextCodec::parse(section)?,
            },
            FormatType::Avro => Format::Avro(AvroCodec::parse(section)?),
            FormatType::Parquet => Format::Parquet(ParquetOptions::parse(section)?),
            FormatType::Iceberg => Format::Parquet(ParquetOptions::of_table(
                section
                    .get("compression_codec")?
                    .unwrap_or(ParquetCodec::Zstd),
            )),
        };
        if section.has("part_size_mb") && section.value("part_size_mb").is_some() {
            section.warn(
                "part_size_mb",
                "is from an old release of Airbyte's connector and is ignored. Set part_size_mb \
                 at the top level",
            );
        }
        section.warn_of_unknown_keys();
        Ok(format)
    }

    fn parse_json(section: &Section, layout: JsonLayout) -> Result<Self> {
        Ok(Format::Json {
            layout,
            flattened: is_flattened(section)?,
            codec: TextCodec::parse(section)?,
        })
    }

    /// A regular expression for every extension that this or an earlier release writes.
    pub const ANY_EXTENSION: &str = r"\.(?:jsonl|json|csv)(?:\.gz|\.zst)?|\.avro|\.parquet";

    /// The file extension, such as `.csv.gz`.
    pub fn extension(&self) -> String {
        let (base, codec) = match self {
            Format::Json {
                layout: JsonLayout::Lines,
                codec,
                ..
            } => (".jsonl", *codec),
            Format::Json { codec, .. } => (".json", *codec),
            Format::Csv { codec, .. } => (".csv", *codec),
            Format::Avro(_) => (".avro", TextCodec::None),
            Format::Parquet(_) => (".parquet", TextCodec::None),
        };
        match codec {
            TextCodec::None => base.to_owned(),
            TextCodec::Gzip(_) => format!("{base}.gz"),
            TextCodec::Zstd(_) => format!("{base}.zst"),
        }
    }

    pub fn content_type(&self) -> &'static str {
        match self {
            Format::Json {
                codec: TextCodec::Gzip(_),
                ..
            }
            | Format::Csv {
                codec: TextCodec::Gzip(_),
                ..
            } => "application/gzip",
            Format::Json {
                codec: TextCodec::Zstd(_),
                ..
            }
            | Format::Csv {
                codec: TextCodec::Zstd(_),
                ..
            } => "application/zstd",
            Format::Json {
                layout: JsonLayout::Lines,
                ..
            } => "application/x-ndjson",
            Format::Json { .. } => "application/json",
            Format::Csv { .. } => "text/csv",
            Format::Avro(_) => "application/avro",
            Format::Parquet(_) => "application/vnd.apache.parquet",
        }
    }

    pub fn is_typed(&self) -> bool {
        matches!(self, Format::Avro(_) | Format::Parquet(_))
    }

    /// Whether a field that the schema lacks has no place in the file.
    pub fn drops_undeclared_fields(&self) -> bool {
        self.is_typed()
            || matches!(
                self,
                Format::Csv {
                    flattened: true,
                    ..
                }
            )
    }
}

fn is_flattened(format: &Section) -> Result<bool> {
    Ok(format.text("flattening")?.as_deref() == Some("Root level flattening"))
}

impl TextCodec {
    fn parse(format: &Section) -> Result<Self> {
        format.note_if_blank("compression", Value::Null, "the default, GZIP");
        let Some(section) = format.section("compression") else {
            return Ok(TextCodec::Gzip(DEFAULT_GZIP_LEVEL));
        };
        let codec = match section.text("compression_type")?.as_deref() {
            Some("No Compression") => TextCodec::None,
            Some("ZSTD") => TextCodec::Zstd(compression_level(&section, DEFAULT_ZSTD_LEVEL)?),
            _ => TextCodec::Gzip(compression_level(&section, DEFAULT_GZIP_LEVEL)?),
        };
        section.warn_of_unknown_keys();
        Ok(codec)
    }
}

fn compression_level<T: DeserializeOwned>(codec: &Section, default: T) -> Result<T> {
    Ok(codec.get("compression_level")?.unwrap_or(default))
}

impl CsvOptions {
    fn parse(format: &Section) -> Result<Self> {
        let delimiter = match format
            .text_or_whitespace("delimiter")?
            .as_deref()
            .map(str::as_bytes)
        {
            None => b',',
            Some(b"\\t") => b'\t',
            // Numbers are written bare, so their characters cannot separate cells.
            Some(&[byte]) if !byte.is_ascii_alphanumeric() && !b"\"\r\n.+-".contains(&byte) => byte,
            Some(_) => {
                let rule = "must be one ASCII character such as , ; | or \\t, and not a letter, \
                    a digit, a line break or one of \" . + -";
                return Err(format.invalid("delimiter", rule));
            }
        };
        let null_text = format.verbatim("null_text")?;
        if null_text.as_ref().is_some_and(|text| {
            text.bytes()
                .any(|byte| byte == delimiter || b"\"\r\n".contains(&byte))
        }) {
            return Err(format.invalid(
                "null_text",
                "is written without quotes, so it cannot hold the delimiter, a quote or a line \
                 break",
            ));
        }
        Ok(Self {
            delimiter,
            null_text,
            include_header: format.get("include_header")?.unwrap_or(true),
            escape_formulas: format.get("escape_formulas")?.unwrap_or(false),
        })
    }
}

impl AvroCodec {
    fn parse(format: &Section) -> Result<Self> {
        let Some(section) = format.section("compression_codec") else {
            return Ok(AvroCodec::None);
        };
        let codec = match section.text("codec")?.as_deref() {
            Some("Deflate") => AvroCodec::Deflate(compression_level(&section, 0)?),
            Some("bzip2") => AvroCodec::Bzip2,
            Some("xz") => AvroCodec::Xz(compression_level(&section, 6)?),
            Some("zstandard") => AvroCodec::Zstandard {
                level: compression_level(&section, DEFAULT_ZSTD_LEVEL)?,
                checksum: section.get("include_checksum")?.unwrap_or(false),
            },
            Some("snappy") => AvroCodec::Snappy,
            _ => AvroCodec::None,
        };
        section.warn_of_unknown_keys();
        Ok(codec)
    }
}

impl ParquetOptions {
    /// The defaults of the Parquet format.
    pub fn of_table(codec: ParquetCodec) -> Self {
        let page_kb = if codec == ParquetCodec::Lz4 {
            MAX_LZ4_PAGE_KB
        } else {
            DEFAULT_PAGE_KB
        };
        let page_size = page_kb as usize * 1024;
        Self {
            codec,
            row_group_size: DEFAULT_ROW_GROUP_MB * MB,
            page_size,
            dictionary_size: Some(page_size),
        }
    }

    fn parse(format: &Section) -> Result<Self> {
        if format.text("compression_codec")?.as_deref() == Some(UNSUPPORTED_CODEC) {
            let reason = "is LZO, which this connector cannot write. Choose SNAPPY or LZ4 for \
                speed, or ZSTD, GZIP or BROTLI for size";
            return Err(format.invalid("compression_codec", reason));
        }
        let codec = format
            .get("compression_codec")?
            .unwrap_or(ParquetCodec::Uncompressed);
        let page_bytes = |key, least| -> Result<usize> {
            let mut kilobytes = format
                .number_within(key, least..=1 << 20)?
                .unwrap_or(DEFAULT_PAGE_KB);
            if codec == ParquetCodec::Lz4 {
                kilobytes = kilobytes.min(MAX_LZ4_PAGE_KB);
            }
            Ok(kilobytes as usize * 1024)
        };
        // The padding is checked but not used. It aligns row groups to HDFS blocks, which an object
        // store does not have.
        format.number_within("max_padding_size_mb", 0..=i32::MAX as u64)?;
        let dictionary_size = page_bytes("dictionary_page_size_kb", 0)?;
        let has_dictionary = format.get("dictionary_encoding")?.unwrap_or(true);
        // Airbyte's connector ignores this setting, so its users' configs may hold any number.
        let block_size = format
            .number_within("block_size_mb", 0..=i32::MAX as u64)?
            .filter(|&size| size > 0);
        Ok(Self {
            codec,
            row_group_size: block_size.unwrap_or(DEFAULT_ROW_GROUP_MB) * MB,
            page_size: page_bytes("page_size_kb", 1)?,
            dictionary_size: (has_dictionary && dictionary_size > 0).then_some(dictionary_size),
        })
    }
}
