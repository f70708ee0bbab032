//! The settings that `stream_overrides` may change for a stream.

use jiff::tz::{Offset, TimeZone};
use pure_rust_locales::Locale;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::format::Format;
use super::section::Section;
use super::table::TableSettings;
use super::units::MB;
use super::validate::is_blank;
use crate::error::{Error, Result};
use crate::schema::names::Spelling;
use crate::schema::supplied;
use crate::schema::{ColumnType, Target};
use crate::value::temporal;

/// Languages whose usual country does not share their code, as `de_DE` does.
const HOME_COUNTRIES: [&str; 25] = [
    "en_US", "ar_SA", "bn_BD", "ca_ES", "cs_CZ", "da_DK", "el_GR", "et_EE", "fa_IR", "fil_PH",
    "he_IL", "hi_IN", "ja_JP", "ko_KR", "ms_MY", "nb_NO", "sl_SI", "sr_RS", "sv_SE", "sw_KE",
    "ta_IN", "uk_UA", "ur_PK", "vi_VN", "zh_CN",
];

#[derive(Debug, Clone)]
pub struct StreamSettings {
    pub path_format: String,
    pub file_name_pattern: String,
    pub rotation: Rotation,
    pub extractor: Extractor,
    pub timestamp_field: Option<String>,
    pub timestamp_unit: TimestampUnit,
    pub timezone: TimeZone,
    pub locale: Locale,
    pub partition_duration_ms: Option<i64>,
    pub drop_partition_fields: bool,
    pub metadata_columns: bool,
    pub rescue_column: bool,
    pub preserve_names: bool,
    /// 0 lets an overwrite shrink the stream to any size.
    pub min_overwrite_percent: u8,
    pub column_types: Vec<ColumnType>,
    pub avro_schema: Option<Value>,
    /// Set if the format is Iceberg.
    pub table: Option<TableSettings>,
    /// If set, a file of Kafka's records is tagged with its offsets and its count, and with these.
    pub offset_tags: Option<Vec<(String, String)>>,
    pub joint_rotation: Option<JointRotation>,
    /// Those of the value, key and header files that share a name, if there are several.
    pub sibling_extensions: Vec<String>,
    /// The least number of digits in `{offset}`.
    pub offset_digits: usize,
    /// Folders are named, and times are read and rounded, as in Confluent's sink.
    pub has_confluent_folders: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Rotation {
    pub max_bytes: u64,
    pub max_rows: Option<u64>,
    pub max_age_ms: i64,
    pub schedule_ms: Option<i64>,
}

/// Limits on all the open files of a Kafka partition together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct JointRotation {
    pub max_rows: Option<u64>,
    /// It is measured by the times that the path uses.
    pub interval_ms: Option<i64>,
    /// With an interval, a record for another folder closes the files too.
    pub follows_folder: bool,
}

/// Where `${TIME:...}` takes a record's time from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Extractor {
    Record,
    RecordField,
    Cursor,
    Wallclock,
}

/// What a number in a record's time field counts since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum TimestampUnit {
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Millis,
    #[serde(rename = "us")]
    Micros,
    #[serde(rename = "ns")]
    Nanos,
}

impl TimestampUnit {
    pub fn nanos(self) -> i64 {
        match self {
            Self::Seconds => 1_000_000_000,
            Self::Millis => 1_000_000,
            Self::Micros => 1000,
            Self::Nanos => 1,
        }
    }
}

impl Default for StreamSettings {
    fn default() -> Self {
        Self {
            path_format: "${NAMESPACE}/${STREAM_NAME}/${YEAR}_${MONTH}_${DAY}_${EPOCH}_".to_owned(),
            file_name_pattern: "{part_number}{format_extension}".to_owned(),
            rotation: Rotation {
                max_bytes: 200 * MB,
                max_rows: None,
                max_age_ms: 900_000,
                schedule_ms: None,
            },
            extractor: Extractor::Record,
            timestamp_field: None,
            timestamp_unit: TimestampUnit::Millis,
            timezone: TimeZone::UTC,
            locale: Locale::en_US,
            partition_duration_ms: None,
            drop_partition_fields: false,
            metadata_columns: true,
            rescue_column: false,
            preserve_names: false,
            min_overwrite_percent: 0,
            column_types: Vec::new(),
            avro_schema: None,
            table: None,
            offset_tags: None,
            joint_rotation: None,
            sibling_extensions: Vec::new(),
            offset_digits: 10,
            has_confluent_folders: false,
        }
    }
}

impl StreamSettings {
    /// What `section` leaves unset comes from `base`.
    pub(super) fn parse(section: &Section, base: &Self, format: &Format) -> Result<Self> {
        let template = |key, base: &String| {
            if section.is_root() {
                section.note_if_blank(key, "".into(), "the default");
            }
            section
                .verbatim(key)
                .map(|set| set.unwrap_or_else(|| base.clone()))
        };
        let settings = Self {
            path_format: template("s3_path_format", &base.path_format)?,
            file_name_pattern: template("file_name_pattern", &base.file_name_pattern)?,
            rotation: Rotation {
                max_bytes: section
                    .get("max_file_size_mb")?
                    .map_or(base.rotation.max_bytes, |size: u64| size * MB),
                max_rows: section.get("flush_size")?.or(base.rotation.max_rows),
                max_age_ms: section
                    .get("rotate_interval_ms")?
                    .unwrap_or(base.rotation.max_age_ms),
                schedule_ms: section
                    .get("rotate_schedule_interval_ms")?
                    .or(base.rotation.schedule_ms),
            },
            extractor: inheritable(section, "timestamp_extractor", base.extractor)?,
            timestamp_unit: inheritable(section, "timestamp_unit", base.timestamp_unit)?,
            timestamp_field: section
                .text("timestamp_field")?
                .or_else(|| base.timestamp_field.clone()),
            timezone: parse_timezone(section)?.unwrap_or_else(|| base.timezone.clone()),
            locale: parse_locale(section)?.unwrap_or(base.locale),
            partition_duration_ms: section
                .get("partition_duration_ms")?
                .or(base.partition_duration_ms),
            drop_partition_fields: section
                .get("drop_partition_fields")?
                .unwrap_or(base.drop_partition_fields),
            metadata_columns: section
                .get("metadata_columns")?
                .unwrap_or(base.metadata_columns),
            rescue_column: section.get("rescue_column")?.unwrap_or(base.rescue_column),
            preserve_names: section
                .get("preserve_names")?
                .unwrap_or(base.preserve_names),
            min_overwrite_percent: section
                .get("min_overwrite_percent")?
                .unwrap_or(base.min_overwrite_percent),
            column_types: parse_column_types(section, format)?,
            avro_schema: if section.is_root() {
                None
            } else {
                parse_avro_schema(section, format)?
            },
            table: TableSettings::parse(section, base.table.as_ref())?,
            ..base.clone()
        };
        if settings.avro_schema.is_some() && !settings.column_types.is_empty() {
            return Err(section.invalid(
                "column_types",
                "cannot be set beside avro_schema, which gives every column its type. Keep one of \
                 the two",
            ));
        }
        if settings.rescue_column && !base.rescue_column && !format.drops_undeclared_fields() {
            section.warn(
                "rescue_column",
                "has no effect, since this format keeps every field of a record",
            );
        }
        Ok(match settings.table {
            Some(_) => settings.without_keys(section),
            None => settings,
        })
    }

    /// A table chooses its own keys, and keeps the source's names.
    fn without_keys(self, section: &Section) -> Self {
        let unset = Self::default();
        let changed = [
            ("s3_path_format", self.path_format != unset.path_format),
            (
                "file_name_pattern",
                self.file_name_pattern != unset.file_name_pattern,
            ),
            ("timestamp_extractor", self.extractor != unset.extractor),
            ("timestamp_field", self.timestamp_field.is_some()),
            (
                "timestamp_unit",
                self.timestamp_unit != unset.timestamp_unit,
            ),
            ("locale", self.locale != unset.locale),
            (
                "partition_duration_ms",
                self.partition_duration_ms.is_some(),
            ),
            ("drop_partition_fields", self.drop_partition_fields),
        ];
        for (key, _) in changed.iter().filter(|(_, is_changed)| *is_changed) {
            let reason = "has no effect, since an Iceberg table names its own files. To partition \
                the table, set partition_by";
            section.warn(key, reason);
        }
        Self {
            rotation: self.rotation,
            timezone: self.timezone,
            metadata_columns: self.metadata_columns,
            rescue_column: self.rescue_column,
            preserve_names: true,
            min_overwrite_percent: self.min_overwrite_percent,
            column_types: self.column_types,
            avro_schema: self.avro_schema,
            table: self.table,
            ..unset
        }
    }

    /// Whether the settings ask for it. A stream's mode may too.
    pub fn is_deduplicated(&self) -> bool {
        self.table.as_ref().is_some_and(|table| table.deduplicate)
    }

    /// What decides the columns of a Parquet file.
    pub fn parquet_target(&self) -> Target {
        match self.table {
            Some(_) => Target::Iceberg,
            None => Target::Parquet,
        }
    }

    pub fn spelling(&self) -> Spelling {
        if self.preserve_names {
            Spelling::Preserved
        } else {
            Spelling::Cleaned
        }
    }

    pub fn require_time_source(&self) -> Result<()> {
        if self.extractor == Extractor::RecordField && self.timestamp_field.is_none() {
            return Err(Error::config(
                "The setting timestamp_field is missing. With timestamp_extractor RecordField, \
                 it names the field that holds the time.",
            ));
        }
        Ok(())
    }
}

/// Reads a choice. Airbyte's form cannot select a blank one, so an override also takes `inherit`.
fn inheritable<T: DeserializeOwned>(section: &Section, key: &str, inherited: T) -> Result<T> {
    if section.value(key).is_some_and(|choice| choice == "inherit") {
        return Ok(inherited);
    }
    Ok(section.get(key)?.unwrap_or(inherited))
}

fn parse_timezone(section: &Section) -> Result<Option<TimeZone>> {
    let Some(name) = section.text("timezone")? else {
        return Ok(None);
    };
    // An offset is not parsed as a POSIX zone, in which GMT+7 lies west of Greenwich.
    let offset = || {
        Some(TimeZone::fixed(
            Offset::from_seconds(temporal::offset(name.as_bytes())?).ok()?,
        ))
    };
    let zone = TimeZone::get(&name)
        .ok()
        .filter(|zone| !zone.is_unknown())
        .or_else(offset);
    zone.map(Some).ok_or_else(|| {
        section.invalid(
            "timezone",
            format!("is {name:?}, but must be a zone such as UTC, Asia/Jakarta or +07:00"),
        )
    })
}

fn parse_locale(section: &Section) -> Result<Option<Locale>> {
    let Some(tag) = section.text("locale")? else {
        return Ok(None);
    };
    let locale = locale_named(&tag).ok_or_else(|| {
        section.invalid(
            "locale",
            format!("is {tag:?}, but must be a language and country such as en-US or de-DE"),
        )
    });
    locale.map(Some)
}

pub fn locale_named(tag: &str) -> Option<Locale> {
    // Confluent's own examples give the country alone.
    if tag == "US" {
        return Some(Locale::en_US);
    }
    let (language, country) = tag.split_once(['-', '_']).unwrap_or((tag, ""));
    let language = language.to_ascii_lowercase();
    // Java calls Norwegian `no`.
    let language = if language == "no" {
        "nb".to_owned()
    } else {
        language
    };
    let home = HOME_COUNTRIES
        .iter()
        .find_map(|name| name.strip_prefix(&language)?.strip_prefix('_'));
    let named = |country: &str| {
        Locale::try_from(format!("{language}_{}", country.to_ascii_uppercase()).as_str()).ok()
    };
    named(country).or_else(|| named(home.unwrap_or(&language)))
}

fn parse_column_types(section: &Section, format: &Format) -> Result<Vec<ColumnType>> {
    const KEY: &str = "column_types";
    if section.is_root() {
        if section.has(KEY) && section.value(KEY).is_some() {
            section.warn(
                KEY,
                "has no effect at the top level. Move it into an entry of stream_overrides, whose \
                 stream may be *",
            );
        }
        return Ok(Vec::new());
    }
    let mut columns: Vec<ColumnType> = Vec::new();
    for entry in section.list(KEY).iter().filter(|entry| !is_blank(entry)) {
        let invalid = |problem| section.invalid(KEY, format!("holds {entry}, but {problem}"));
        let column = ColumnType::parse(entry.as_str().unwrap_or_default()).map_err(invalid)?;
        if let Some(other) = columns.iter().find(|other| other.path == column.path) {
            return Err(invalid(format!(
                "{} has a type already. Keep one",
                other.path
            )));
        }
        columns.push(column);
    }
    // A column's own type comes first, so that an entry below it cannot be undone in silence.
    columns.sort_by_key(|column| column.path.matches('.').count());
    if !columns.is_empty() && !format.is_typed() {
        section.warn(
            KEY,
            "has no effect, since the format is neither Avro nor Parquet",
        );
    }
    Ok(columns)
}

fn parse_avro_schema(section: &Section, format: &Format) -> Result<Option<Value>> {
    let schema = match section.value("avro_schema") {
        None => return Ok(None),
        Some(Value::String(text)) => serde_json::from_str(text).map_err(|error| {
            section
                .invalid("avro_schema", format!("is not valid JSON: {error}"))
                .caused_by(error)
        })?,
        Some(inline) => inline.clone(),
    };
    supplied::validate(&schema)
        .map_err(|reason| section.invalid("avro_schema", format!("cannot be used: {reason}")))?;
    if !format.is_typed() {
        section.warn(
            "avro_schema",
            "has no effect, since the format is neither Avro nor Parquet",
        );
    }
    Ok(Some(schema))
}
