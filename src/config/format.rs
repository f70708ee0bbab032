//! The `format` object.

use serde_json::Value;

use super::MB;
use super::section::Section;
use crate::error::Result;

/// gzip is most of a text sync's CPU. Level 6 costs half as much again, for files 6% smaller.
const DEFAULT_GZIP_LEVEL: u32 = 3;
const DEFAULT_ZSTD_LEVEL: i32 = 3;
/// Spark cannot read an LZ4 block over 256 KB, nor Polars a page of several. The rest is room for levels.
const MAX_LZ4_PAGE_KB: usize = 192;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
    /// Before compression.
    pub row_group_size: u64,
    pub page_size: usize,
    /// `None` turns dictionary encoding off.
    pub dictionary_size: Option<usize>,
}

impl Format {
    pub(super) fn parse(section: &Section) -> Result<Self> {
        let json = |layout| {
            Ok(Format::Json {
                layout,
                flattened: is_flattened(section)?,
                codec: TextCodec::parse(section)?,
            })
        };
        let format =
            match section.word("format_type", &["Avro", "CSV", "JSON", "JSONL", "Parquet"])? {
                None => Err(section.missing("format_type")),
                Some("JSONL") => json(JsonLayout::Lines),
                Some("JSON") => {
                    let layouts = [("array", JsonLayout::Array), ("object", JsonLayout::Object)];
                    json(
                        section
                            .choice("layout", &layouts)?
                            .unwrap_or(JsonLayout::Array),
                    )
                }
                Some("CSV") => Ok(Format::Csv {
                    options: CsvOptions::parse(section)?,
                    flattened: is_flattened(section)?,
                    codec: TextCodec::parse(section)?,
                }),
                Some("Avro") => AvroCodec::parse(section).map(Format::Avro),
                Some(_) => ParquetOptions::parse(section).map(Format::Parquet),
            }?;
        if section.has("part_size_mb") && section.value("part_size_mb").is_some() {
            section.warn(
                "part_size_mb",
                "is from an old release of Airbyte's connector and is ignored. Set part_size_mb at the top level",
            );
        }
        section.finish();
        Ok(format)
    }

    /// A regular expression for all that [`Format::extension`] gives, or ever gave.
    pub const ANY_EXTENSION: &str = r"\.(?:jsonl|json|csv)(?:\.gz|\.zst)?|\.avro|\.parquet";

    /// Such as `.csv.gz`.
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
    Ok(format
        .choice(
            "flattening",
            &[("No flattening", false), ("Root level flattening", true)],
        )?
        .unwrap_or(false))
}

impl TextCodec {
    fn parse(format: &Section) -> Result<Self> {
        format.note_if_blank("compression", Value::Null, "the default, GZIP");
        let Some(section) = format.section("compression")? else {
            return Ok(TextCodec::Gzip(DEFAULT_GZIP_LEVEL));
        };
        let codec = match section.word("compression_type", &["No Compression", "GZIP", "ZSTD"])? {
            Some("No Compression") => TextCodec::None,
            Some("ZSTD") => TextCodec::Zstd(
                section
                    .number("compression_level", -5..=22)?
                    .unwrap_or(DEFAULT_ZSTD_LEVEL),
            ),
            _ => TextCodec::Gzip(
                section
                    .number("compression_level", 0..=9)?
                    .unwrap_or(DEFAULT_GZIP_LEVEL),
            ),
        };
        section.finish();
        Ok(codec)
    }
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
            // Numbers are written bare, so their characters cannot part the cells.
            Some(&[byte]) if !byte.is_ascii_alphanumeric() && !b"\"\r\n.+-".contains(&byte) => byte,
            Some(_) => {
                let rule = "must be one ASCII character such as , ; | or \\t, and not a letter, a digit, a line break or one of \" . + -";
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
                "is written without quotes, so it cannot hold the delimiter, a quote or a line break",
            ));
        }
        Ok(Self {
            delimiter,
            null_text,
            include_header: format.flag("include_header")?.unwrap_or(true),
            escape_formulas: format.flag("escape_formulas")?.unwrap_or(false),
        })
    }
}

impl AvroCodec {
    fn parse(format: &Section) -> Result<Self> {
        let Some(section) = format.section("compression_codec")? else {
            return Ok(AvroCodec::None);
        };
        let codec = match section.word(
            "codec",
            &[
                "no compression",
                "Deflate",
                "bzip2",
                "xz",
                "zstandard",
                "snappy",
            ],
        )? {
            Some("Deflate") => {
                AvroCodec::Deflate(section.number("compression_level", 0..=9)?.unwrap_or(0))
            }
            Some("bzip2") => AvroCodec::Bzip2,
            Some("xz") => AvroCodec::Xz(section.number("compression_level", 0..=9)?.unwrap_or(6)),
            Some("zstandard") => AvroCodec::Zstandard {
                level: section
                    .number("compression_level", -5..=22)?
                    .unwrap_or(DEFAULT_ZSTD_LEVEL),
                checksum: section.flag("include_checksum")?.unwrap_or(false),
            },
            Some("snappy") => AvroCodec::Snappy,
            _ => AvroCodec::None,
        };
        section.finish();
        Ok(codec)
    }
}

impl ParquetOptions {
    fn parse(format: &Section) -> Result<Self> {
        if format
            .value("compression_codec")
            .and_then(Value::as_str)
            .is_some_and(|name| name.trim().eq_ignore_ascii_case("LZO"))
        {
            let problem = "is LZO, which this connector cannot write. Choose SNAPPY or LZ4 for speed, or ZSTD, GZIP or BROTLI for size";
            return Err(format.invalid("compression_codec", problem));
        }
        let codecs = [
            ("UNCOMPRESSED", ParquetCodec::Uncompressed),
            ("SNAPPY", ParquetCodec::Snappy),
            ("GZIP", ParquetCodec::Gzip),
            ("BROTLI", ParquetCodec::Brotli),
            ("LZ4", ParquetCodec::Lz4),
            ("ZSTD", ParquetCodec::Zstd),
        ];
        let codec = format
            .choice("compression_codec", &codecs)?
            .unwrap_or(ParquetCodec::Uncompressed);
        let most = if codec == ParquetCodec::Lz4 {
            MAX_LZ4_PAGE_KB
        } else {
            usize::MAX
        };
        let kilobytes = |key, least| {
            format
                .number::<usize>(key, least..=1 << 20)
                .map(|set| set.unwrap_or(1024).min(most) * 1024)
        };
        // Padding aligns row groups to HDFS blocks, which an object store does not have.
        format.number("max_padding_size_mb", 0..=i32::MAX)?;
        let dictionary_size = kilobytes("dictionary_page_size_kb", 0)?;
        // Upstream ignores this setting, so its users' configs may hold any number.
        let block_size = format
            .number("block_size_mb", 0..=i32::MAX as u64)?
            .filter(|&size| size > 0);
        Ok(Self {
            codec,
            row_group_size: block_size.unwrap_or(128) * MB,
            page_size: kilobytes("page_size_kb", 1)?,
            dictionary_size: (format.flag("dictionary_encoding")?.unwrap_or(true)
                && dictionary_size > 0)
                .then_some(dictionary_size),
        })
    }
}
