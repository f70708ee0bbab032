//! Warnings of a config that works, but probably not as it was meant to.

use jiff::tz::TimeZone;

use super::plan::{Plan, StreamPlan};
use crate::config::{Config, Extractor, OverwriteScope, StreamSettings};
use crate::layout::Partitioner;

/// Call it once the plan has all its streams, if it is to have any.
pub fn advise(config: &Config, plan: &Plan) -> Vec<String> {
    let all: Vec<_> = config.all_settings().zip(&plan.samples).collect();
    let mut warnings = idle_settings(&all);
    if config.overwrite_scope == OverwriteScope::Partition
        && plan.samples.iter().any(|sample| sample.layout.has_unique_folders())
    {
        warnings.push(
            "With overwrite_scope partition, nothing is ever deleted under a folder that is named by ${EPOCH} or a UUID, \
             since no later sync writes to it."
                .to_owned(),
        );
    }
    if config.all_settings().any(|set| ["${SYNC_ID}", "$<SYNC_ID>"].iter().any(|id| set.path_format.ends_with(id))) {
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
    for stream in plan.streams.iter().filter(|stream| stream.is_overwrite && !stream.replaces.is_any()) {
        warnings.push(format!(
            "Stream {} is in mode overwrite, but its minimum_generation_id is 0, so nothing will be deleted.",
            stream.name
        ));
    }
    warnings
}

/// Warnings for partition settings that no path gives anything to do.
fn idle_settings(all: &[(&StreamSettings, &StreamPlan)]) -> Vec<String> {
    type IsSet = fn(&StreamSettings) -> bool;
    type IsUsed = fn(&StreamSettings, Option<&Partitioner>) -> bool;
    let time: (IsUsed, _) = (|_, path| path.is_some_and(Partitioner::uses_time), "a ${TIME:...} in the path");
    let rules: [(&str, IsSet, (IsUsed, &str)); 6] = [
        ("timestamp_extractor", |set| set.extractor != Extractor::Record, time),
        ("partition_duration_ms", |set| set.partition_duration_ms.is_some(), time),
        ("locale", |set| set.locale != StreamSettings::default().locale, time),
        (
            "timestamp_field",
            |set| set.timestamp_field.is_some(),
            (|set, _| set.extractor == Extractor::RecordField, "timestamp_extractor RecordField"),
        ),
        (
            "timezone",
            |set| set.timezone != TimeZone::UTC,
            (
                |set, path| set.rotation.schedule_ms.is_some() || path.is_some_and(Partitioner::uses_time),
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
        let mut setters = all.iter().filter(|(settings, _)| is_set(settings)).peekable();
        setters.peek().is_some()
            && !setters.any(|(settings, stream)| is_used(settings, stream.layout.partitioner.as_ref()))
    };
    let idle = rules.into_iter().filter(|&(_, is_set, (is_used, _))| is_idle(is_set, is_used));
    idle.map(|(name, _, (_, needs))| format!("The setting {name} has no effect without {needs}.")).collect()
}
