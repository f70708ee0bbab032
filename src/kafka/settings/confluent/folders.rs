//! Confluent's partitioners and file names, as a path format and a file name pattern.

use super::translator::{Translator, simple_name};
use crate::config::locale_named;
use crate::error::Result;
use crate::kafka::settings::flat::{Flat, invalid};

const CLASS: &str = "partitioner.class";
const FORMAT: &str = "path.format";
const DURATION: &str = "partition.duration.ms";
const FIELDS: &str = "partition.field.name";
const HOUR: i64 = 3_600_000;

pub struct Folders {
    /// If not, the config has an `s3_path_format` of its own.
    pub is_translated: bool,
    pub tombstone_path: String,
    pub offset_digits: usize,
}

/// What a partitioner puts between the topic's folder and the file.
struct Partitioner {
    template: String,
    duration_ms: Option<i64>,
}

impl Folders {
    pub fn translate(translator: &mut Translator, has_plain_json: bool) -> Result<Self> {
        const WIDTH: &str = "filename.offset.zero.pad.width";
        const AFFIX: &str = "s3.schema.partition.affix.type";
        let config = &mut *translator.config;
        if config
            .take(AFFIX)?
            .is_some_and(|affix| !affix.eq_ignore_ascii_case("none"))
        {
            return Err(invalid(
                AFFIX,
                "puts the schema's name in each path, which this release cannot. Set it to NONE",
            ));
        }
        let slash = take_delimiter(config, "directory.delim", "/")?;
        let plus = take_delimiter(config, "file.delim", "+")?;
        if let Some(locale) = config.take("locale")? {
            config.0.insert("locale".to_owned(), locale.into());
        }
        let offset_digits = config.take_number(WIDTH)?.unwrap_or(10);
        if offset_digits > 100 {
            return Err(invalid(WIDTH, "must be at most 100"));
        }
        let tombstones = config
            .take("tombstone.encoded.partition")?
            .unwrap_or("tombstone".to_owned());
        let top = config
            .take_raw("topics.dir")?
            .unwrap_or("topics".to_owned());
        warn_of_empty_folder(translator, "topics.dir", &top);
        let top = top.trim_matches('/');
        // Only a slash can stand between the bucket path and the rest.
        let (bucket_path, start) = match (top, slash.as_str()) {
            ("", _) => ("/", String::new()),
            (_, "/") => (top, String::new()),
            _ => ("/", format!("{top}{slash}")),
        };
        translator.set("topics.dir", "s3_bucket_path", bucket_path);
        let in_topic = |folder: &str| format!("{start}${{STREAM_NAME}}{slash}{folder}{slash}");
        let has_duration = translator.config.has(DURATION);
        let partitioner = Partitioner::take(translator, &slash, has_plain_json)?;
        let origin = format!("{CLASS} with its options");
        let is_translated =
            translator.set(&origin, "s3_path_format", in_topic(&partitioner.template));
        // A path of the user's own keeps the duration and the clock that they had.
        let path = translator
            .config
            .0
            .get("s3_path_format")
            .and_then(|path| path.as_str());
        let is_by_time = path.is_some_and(|path| path.contains("${TIME:"))
            && partitioner.template.contains("${TIME:");
        if let Some(millis) = partitioner
            .duration_ms
            .filter(|_| is_translated || (is_by_time && has_duration))
        {
            translator.set(DURATION, "partition_duration_ms", millis);
        }
        translate_time(translator, is_by_time)?;
        translator.set(
            "file.delim",
            "file_name_pattern",
            format!("{{topic}}{plus}{{partition}}{plus}{{offset}}{{format_extension}}"),
        );
        Ok(Self {
            is_translated,
            tombstone_path: in_topic(&tombstones),
            offset_digits,
        })
    }
}

fn take_delimiter(config: &mut Flat, key: &str, default: &str) -> Result<String> {
    match config.take_raw(key)? {
        Some(text) if text.is_empty() => Err(invalid(
            key,
            format!("is empty, so two keys could be the same. Remove it, to get {default}"),
        )),
        given => Ok(given.unwrap_or(default.to_owned())),
    }
}

/// Confluent's sink joins the parts as they are, and we never write `//`.
fn warn_of_empty_folder(translator: &mut Translator, key: &str, path: &str) {
    if !path.is_empty() && path.split('/').any(str::is_empty) {
        translator.warnings.push(format!(
            "The setting {key} has a slash too many. Confluent's sink makes a folder with no name \
             of it, and we do not, so a table on its files would not see ours. Move them, or the \
             table."
        ));
    }
}

impl Partitioner {
    fn take(translator: &mut Translator, slash: &str, has_plain_json: bool) -> Result<Self> {
        let class = translator
            .config
            .take(CLASS)?
            .unwrap_or("DefaultPartitioner".to_owned());
        let is_stock = class.starts_with("io.confluent.connect.") || !class.contains('.');
        let daily = format!("'year'=YYYY'{slash}month'=MM'{slash}day'=dd");
        let by_time = |pattern: &str, duration_ms| Self {
            template: format!("${{TIME:{pattern}}}"),
            duration_ms,
        };
        let partitioner = match simple_name(&class) {
            "DefaultPartitioner" if is_stock => Self {
                template: "partition=${PARTITION}".to_owned(),
                duration_ms: None,
            },
            "FieldPartitioner" if is_stock => Self::by_fields(translator, slash, has_plain_json)?,
            "DailyPartitioner" if is_stock => by_time(&daily, Some(24 * HOUR)),
            "HourlyPartitioner" if is_stock => {
                by_time(&format!("{daily}'{slash}hour'=HH"), Some(HOUR))
            }
            "TimeBasedPartitioner" if is_stock => {
                let pattern = translator.config.take(FORMAT)?;
                let pattern = pattern.ok_or_else(|| {
                    invalid(
                        FORMAT,
                        "is missing. TimeBasedPartitioner needs one, such as \
                         'year'=YYYY/'month'=MM",
                    )
                })?;
                let pattern = pattern.strip_suffix(slash).unwrap_or(&pattern);
                warn_of_empty_folder(translator, FORMAT, pattern);
                let duration_ms = translator
                    .config
                    .take_number(DURATION)?
                    .filter(|&millis: &i64| millis > 0);
                by_time(&in_locale(translator.config, pattern), duration_ms)
            }
            _ => {
                return Err(invalid(
                    CLASS,
                    format!(
                        "is {class}, which is not one of Confluent's own five. Remove it, and give \
                         its folders in s3_path_format"
                    ),
                ));
            }
        };
        translator.ignore(&[FORMAT, DURATION, FIELDS]);
        if has_unknown_locale(translator.config) && !has_own_locale(translator.config) {
            translator.config.0.shift_remove("locale");
            translator.note(
                "locale",
                "the short English names of months and days, as in Confluent's sink",
            );
        }
        Ok(partitioner)
    }

    fn by_fields(translator: &mut Translator, slash: &str, has_plain_json: bool) -> Result<Self> {
        let fields = translator.config.take(FIELDS)?;
        let fields = fields.ok_or_else(|| {
            invalid(
                FIELDS,
                "is missing. FieldPartitioner needs the fields that name the folders",
            )
        })?;
        let fields: Vec<&str> = fields
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .collect();
        let names_a_field = |format: &String| {
            fields
                .iter()
                .any(|name| format.contains(&format!("${{{name}}}")))
        };
        match translator.config.take(FORMAT)? {
            Some(format) if has_plain_json && names_a_field(&format) => {
                let folders = format
                    .trim_matches('/')
                    .split('/')
                    .map(|folder| mixed_folder(translator.config, folder));
                return Ok(Self {
                    template: folders.collect::<Vec<_>>().join("/"),
                    duration_ms: translator
                        .config
                        .take_number(DURATION)?
                        .filter(|&millis: &i64| millis > 0),
                });
            }
            Some(_) => translator.warnings.push(format!(
                "The setting {FORMAT} has no effect under FieldPartitioner, as in Confluent's \
                 sink. For folders by field and by time, set s3_path_format."
            )),
            None => {}
        }
        let folders: Vec<String> = fields
            .iter()
            .map(|name| format!("{name}=${{FIELD:{name}}}"))
            .collect();
        Ok(Self {
            template: folders.join(slash),
            duration_ms: None,
        })
    }
}

/// One folder of a format such as `tenant=${tenant}/year=YYYY`, whose labels may lack quotes.
fn mixed_folder(config: &Flat, folder: &str) -> String {
    let (label, value) = folder.split_at(folder.find('=').map_or(0, |place| place + 1));
    let (label, value) = match label.matches('\'').count() % 2 {
        0 => (label.replace('\'', ""), value.to_owned()),
        _ => (
            label.replace('\'', ""),
            format!("'{value}").replacen("''", "", 1),
        ),
    };
    if value.contains("${") {
        format!(
            "{label}{}",
            value.replace('\'', "").replace("${", "${FIELD:")
        )
    } else if label.is_empty() && !is_time_pattern(&value) {
        value.replace('\'', "")
    } else {
        format!("{label}${{TIME:{}}}", in_locale(config, &value))
    }
}

/// A folder with no label may also be a word, such as `raw`.
fn is_time_pattern(folder: &str) -> bool {
    let unquoted = folder.split('\'').step_by(2).flat_map(str::chars);
    unquoted
        .filter(char::is_ascii_alphabetic)
        .all(|letter| "YyxMwDdHm".contains(letter))
}

fn locale(config: &Flat) -> Option<&str> {
    config.0.get("locale")?.as_str()
}

/// Confluent's sink takes the whole locale for a language, so Java knows none such as `en-US`.
fn has_unknown_locale(config: &Flat) -> bool {
    locale(config)
        .is_some_and(|tag| tag.contains(['-', '_']) || tag == "US" || locale_named(tag).is_none())
}

/// Under a path of ours, a locale that we know has our meaning.
fn has_own_locale(config: &Flat) -> bool {
    config.has("s3_path_format") && locale(config).and_then(locale_named).is_some()
}

/// For a language that it does not know, Java writes the short English names.
fn in_locale(config: &Flat, pattern: &str) -> String {
    if !has_unknown_locale(config) {
        return pattern.to_owned();
    }
    let shorten = |(place, part): (usize, &str)| {
        let mut part = part.to_owned();
        for long in ["MMMM", "EEEE"] {
            while place % 2 == 0 && part.contains(long) {
                part = part.replace(long, &long[1..]);
            }
        }
        part
    };
    pattern
        .split('\'')
        .enumerate()
        .map(shorten)
        .collect::<Vec<_>>()
        .join("'")
}

fn translate_time(translator: &mut Translator, is_by_time: bool) -> Result<()> {
    const EXTRACTOR: &str = "timestamp.extractor";
    const FIELD: &str = "timestamp.field";
    let choices = ["Wallclock", "Record", "RecordField"].map(|name| (name, name));
    // Each may also be given as its class.
    if let Some(given) = translator.config.take(EXTRACTOR)? {
        let stock =
            given.strip_prefix("io.confluent.connect.storage.partitioner.TimeBasedPartitioner$");
        let name = stock.and_then(|class| class.strip_suffix("TimestampExtractor"));
        translator
            .config
            .0
            .insert(EXTRACTOR.to_owned(), name.unwrap_or(&given).into());
    }
    let extractor = translator
        .config
        .take_choice(EXTRACTOR, &choices)?
        .or(is_by_time.then_some("Wallclock"));
    if let Some(extractor) = extractor {
        translator.set(EXTRACTOR, "timestamp_extractor", extractor);
    }
    if extractor == Some("RecordField") {
        let field = translator
            .config
            .take(FIELD)?
            .unwrap_or("timestamp".to_owned());
        translator.set(FIELD, "timestamp_field", field);
    }
    translator.ignore(&[FIELD]);
    Ok(())
}
