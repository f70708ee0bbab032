//! `flush.size` and the two intervals, with Confluent's meanings.

use super::translator::Translator;
use crate::config::JointRotation;
use crate::error::Result;
use crate::kafka::settings::flat::invalid;

/// The largest that `max_file_size_mb` may be.
const UNLIMITED_MB: u64 = 1_000_000;

/// The path must have been translated already.
pub fn translate(translator: &mut Translator) -> Result<JointRotation> {
    const SIZE: &str = "flush.size";
    const INTERVAL: &str = "rotate.interval.ms";
    const SCHEDULE: &str = "rotate.schedule.interval.ms";
    let mut rotation = JointRotation::default();
    match translator.config.take_number::<i64>(SIZE)? {
        Some(..=0) => return Err(invalid(SIZE, "must be 1 or more")),
        Some(size) if !translator.is_overruled(SIZE, "flush_size") => {
            rotation.max_rows = Some(size.unsigned_abs());
            translator.note(
                SIZE,
                &format!("a limit of {size} records on all of a partition's open files together"),
            );
            if !translator.config.has("max_file_size_mb") {
                translator.set(
                    "Confluent's lack of a limit in bytes",
                    "max_file_size_mb",
                    UNLIMITED_MB,
                );
            }
        }
        _ => {}
    }
    let follows_folder = translator
        .config
        .take_flag("rotate.file.on.partition.change")?;
    let interval = translator
        .config
        .take_number::<i64>(INTERVAL)?
        .filter(|&millis| millis > 0);
    if let Some(millis) = interval {
        let path = translator
            .config
            .0
            .get("s3_path_format")
            .and_then(|path| path.as_str());
        if path.is_some_and(|path| path.contains("${TIME:")) {
            rotation.interval_ms = Some(millis);
            rotation.follows_folder = follows_folder.unwrap_or(true);
            let or_folder = if rotation.follows_folder {
                ", or is for another folder"
            } else {
                ""
            };
            let outcome = format!(
                "a new set of files when a record's time is {millis} ms after the \
                 first's{or_folder}"
            );
            translator.note(INTERVAL, &outcome);
        } else {
            translator.warnings.push(format!(
                "The setting {INTERVAL} has no effect without a partitioner by time, as in \
                 Confluent's sink. To close files by age, set rotate_interval_ms."
            ));
        }
    }
    if let Some(millis) = translator
        .config
        .take_number::<i64>(SCHEDULE)?
        .filter(|&millis| millis > 0)
    {
        translator.set(SCHEDULE, "rotate_schedule_interval_ms", millis);
    }
    if !translator.config.has("rotate_interval_ms") {
        translator.note(
            "Confluent's lack of a limit in age",
            "15 minutes for each file, unless you set rotate_interval_ms",
        );
    }
    Ok(rotation)
}
