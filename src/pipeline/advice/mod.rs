//! Warnings of a config that works, but probably not as it was meant to.

mod catalog;
mod columns;

use indexmap::IndexMap;
use jiff::tz::TimeZone;

pub use catalog::CatalogReview;

use super::plan::{Plan, StreamPlan, StreamSpec};
use crate::config::{Config, Extractor, OverwriteScope, StreamSettings, TimestampUnit};
use crate::layout::{Layout, Partitioner, find_slips};

/// Call it once the plan has all its streams, if it is to have any.
pub fn advise(config: &Config, plan: &Plan) -> Vec<String> {
    let all: Vec<_> = config.all_settings().zip(&plan.samples).collect();
    let mut warnings = idle_settings(&all);
    warnings.extend(pattern_slips(config));
    warnings.extend(plan.review.warnings());
    if config.overwrite_scope == OverwriteScope::Partition
        && plan
            .samples
            .iter()
            .any(|sample| sample.layout.has_unique_folders())
    {
        warnings.push(
            "With overwrite_scope partition, nothing is ever deleted under a folder that is named by ${EPOCH} or a UUID, \
             since no later sync writes to it."
                .to_owned(),
        );
    }
    if config.all_settings().any(|set| {
        ["${SYNC_ID}", "$<SYNC_ID>"]
            .iter()
            .any(|id| set.path_format.ends_with(id))
    }) {
        warnings.push(
            "The setting s3_path_format ends with ${SYNC_ID}, which runs into the part number, so an overwrite by sync 11 \
             can take files of sync 1 for its own. Put / or _ after it."
                .to_owned(),
        );
    }
    for index in 0..config.stream_overrides.len() {
        if !plan.streams.is_empty() && !plan.used_overrides.contains(&index) {
            warnings.push(format!(
                "The setting stream_overrides[{index}] applies to no stream of this sync. If it should, check its spelling and the entries before it."
            ));
        }
    }
    for stream in plan
        .streams
        .iter()
        .filter(|stream| stream.is_overwrite && !stream.replaces.is_any())
    {
        warnings.push(format!(
            "Stream {} is in mode overwrite, but its minimum_generation_id is 0, so nothing will be deleted.",
            stream.name
        ));
    }
    warnings
}

/// Warnings that only `check` gives: a sync finds out from its records.
pub fn advise_on_fields(plan: &Plan) -> &[String] {
    &plan.review.undeclared_variables
}

fn pattern_slips(config: &Config) -> Vec<String> {
    /// Every field of this time has another value, so a wrong letter shows.
    const SAMPLE_TIME: jiff::Timestamp = jiff::Timestamp::constant(1_772_719_629, 0);
    let (spec, extension) = (StreamSpec::sample(), config.format.extension());
    let mut warnings = IndexMap::new();
    for settings in config.all_settings() {
        let Ok(layout) = Layout::new(&spec.key_inputs(config, settings, &extension, SAMPLE_TIME))
        else {
            continue;
        };
        let path = format!("{}/{}", config.bucket_path, settings.path_format);
        let has_start_hour = path.contains("HOUR");
        for (setting, source) in [
            ("the path", &path),
            ("file_name_pattern", &settings.file_name_pattern),
        ] {
            for slip in find_slips(source, has_start_hour) {
                let warning = format!(
                    "The date pattern {} in {setting} is probably a slip: {}. At {SAMPLE_TIME} it gives a key like {}. \
                     You probably meant {}.",
                    slip.pattern,
                    slip.reasons.join(", and "),
                    layout.sample_key(SAMPLE_TIME),
                    slip.likely
                );
                warnings.entry((setting, slip.pattern)).or_insert(warning);
            }
        }
    }
    warnings.into_values().collect()
}

/// Warnings for partition settings that no path gives anything to do.
fn idle_settings(all: &[(&StreamSettings, &StreamPlan)]) -> Vec<String> {
    type IsSet = fn(&StreamSettings) -> bool;
    type IsUsed = fn(&StreamSettings, Option<&Partitioner>) -> bool;
    let time: (IsUsed, _) = (
        |_, path| path.is_some_and(Partitioner::uses_time),
        "a ${TIME:...} in the path",
    );
    let rules: [(&str, IsSet, (IsUsed, &str)); 7] = [
        (
            "timestamp_extractor",
            |set| set.extractor != Extractor::Record,
            time,
        ),
        (
            "partition_duration_ms",
            |set| set.partition_duration_ms.is_some(),
            time,
        ),
        (
            "locale",
            |set| set.locale != StreamSettings::default().locale,
            time,
        ),
        (
            "timestamp_field",
            |set| set.timestamp_field.is_some(),
            (
                |set, _| set.extractor == Extractor::RecordField,
                "timestamp_extractor RecordField",
            ),
        ),
        (
            "timestamp_unit",
            |set| set.timestamp_unit != TimestampUnit::Millis,
            (
                |set, _| matches!(set.extractor, Extractor::RecordField | Extractor::Cursor),
                "timestamp_extractor RecordField or Cursor",
            ),
        ),
        (
            "timezone",
            |set| set.timezone != TimeZone::UTC,
            (
                |set, path| {
                    set.rotation.schedule_ms.is_some() || path.is_some_and(Partitioner::uses_time)
                },
                "a ${TIME:...} in the path or rotate_schedule_interval_ms",
            ),
        ),
        (
            "drop_partition_fields",
            |set| set.drop_partition_fields,
            (
                |_, path| path.is_some_and(|path| !path.dropped_fields().is_empty()),
                "a top-level ${FIELD:...} in the path",
            ),
        ),
    ];
    let is_idle = |is_set: IsSet, is_used: IsUsed| {
        let mut setters = all
            .iter()
            .filter(|(settings, _)| is_set(settings))
            .peekable();
        setters.peek().is_some()
            && !setters
                .any(|(settings, stream)| is_used(settings, stream.layout.partitioner.as_ref()))
    };
    let idle = rules
        .into_iter()
        .filter(|&(_, is_set, (is_used, _))| is_idle(is_set, is_used));
    idle.map(|(name, _, (_, needs))| format!("The setting {name} has no effect without {needs}."))
        .collect()
}
