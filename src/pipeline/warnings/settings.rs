//! Warnings about a config, whatever its streams are.

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::config::{Config, Extractor, StreamSettings, TimestampUnit};
use crate::layout::{KeyInputs, Layout, Partitioner, find_slips};

/// Every field of this time has another value, so a wrong pattern letter shows.
const SAMPLE_TIME: Timestamp = Timestamp::constant(1_772_719_629, 0);

/// The defaults or an override, with the keys that they give a made-up stream.
struct Sample<'a> {
    settings: &'a StreamSettings,
    layout: Layout,
}

/// Settings whose templates are not valid get an error elsewhere, and no warning here.
/// `topic` is set if the records come from Kafka.
pub fn about_settings(config: &Config, topic: Option<&str>) -> Vec<String> {
    let extension = config.format.extension();
    let sample = |settings| {
        let inputs =
            KeyInputs::sample(&config.bucket_path, settings, &extension, Some(SAMPLE_TIME));
        Some(Sample {
            settings,
            layout: Layout::new(&KeyInputs { topic, ..inputs }).ok()?,
        })
    };
    let samples: Vec<Sample> = config.all_settings().filter_map(sample).collect();
    let mut warnings = idle_settings(&samples);
    warnings.extend(pattern_slips(&config.bucket_path, &samples));
    warnings
}

fn pattern_slips(bucket_path: &str, samples: &[Sample]) -> Vec<String> {
    // An override that inherits a pattern must not repeat its warning.
    let mut warnings = IndexMap::new();
    for Sample { settings, layout } in samples {
        let path = format!("{bucket_path}/{}", settings.path_format);
        for slip in find_slips(&path, &settings.file_name_pattern) {
            let warning = format!(
                "The date pattern {} is probably a slip: {}. At {SAMPLE_TIME} it gives a key like \
                 {}. You probably meant {}.",
                slip.pattern,
                slip.reasons.join(", and "),
                layout.sample_key(SAMPLE_TIME),
                slip.likely
            );
            warnings.entry(slip.pattern).or_insert(warning);
        }
    }
    warnings.into_values().collect()
}

/// A setting that does something only together with another.
struct Dependency {
    setting: &'static str,
    is_set: fn(&StreamSettings) -> bool,
    needs: &'static str,
    is_met: fn(&Sample) -> bool,
}

const NEEDS_TIME: &str = "a ${TIME:...} in the path";
const DEPENDENCIES: [Dependency; 7] = [
    Dependency {
        setting: "timestamp_extractor",
        is_set: |settings| settings.extractor != Extractor::Record,
        needs: NEEDS_TIME,
        is_met: uses_time,
    },
    Dependency {
        setting: "partition_duration_ms",
        is_set: |settings| settings.partition_duration_ms.is_some(),
        needs: NEEDS_TIME,
        is_met: uses_time,
    },
    Dependency {
        setting: "locale",
        is_set: |settings| settings.locale != StreamSettings::default().locale,
        needs: NEEDS_TIME,
        is_met: uses_time,
    },
    Dependency {
        setting: "timestamp_field",
        is_set: |settings| settings.timestamp_field.is_some(),
        needs: "timestamp_extractor RecordField",
        is_met: |sample| sample.settings.extractor == Extractor::RecordField,
    },
    Dependency {
        setting: "timestamp_unit",
        is_set: |settings| settings.timestamp_unit != TimestampUnit::Millis,
        needs: "timestamp_extractor RecordField or Cursor",
        is_met: |sample| {
            matches!(
                sample.settings.extractor,
                Extractor::RecordField | Extractor::Cursor
            )
        },
    },
    Dependency {
        setting: "timezone",
        is_set: |settings| settings.timezone != TimeZone::UTC,
        needs: "a ${TIME:...} in the path or rotate_schedule_interval_ms",
        is_met: |sample| uses_time(sample) || sample.settings.rotation.schedule_ms.is_some(),
    },
    Dependency {
        setting: "drop_partition_fields",
        is_set: |settings| settings.drop_partition_fields,
        needs: "a top-level ${FIELD:...} in the path",
        is_met: |sample| {
            sample
                .layout
                .partitioner
                .iter()
                .any(|partitioner| !partitioner.dropped_fields().is_empty())
        },
    },
];

fn uses_time(sample: &Sample) -> bool {
    sample
        .layout
        .partitioner
        .as_ref()
        .is_some_and(Partitioner::uses_time)
}

/// A setting is idle if none of the places that set or inherit it has what it needs.
fn idle_settings(samples: &[Sample]) -> Vec<String> {
    let mut warnings = Vec::new();
    for Dependency {
        setting,
        is_set,
        needs,
        is_met,
    } in DEPENDENCIES
    {
        let setters: Vec<&Sample> = samples
            .iter()
            .filter(|sample| is_set(sample.settings))
            .collect();
        if !setters.is_empty() && !setters.into_iter().any(is_met) {
            warnings.push(format!(
                "The setting {setting} has no effect without {needs}."
            ));
        }
    }
    warnings
}
