//! Whether two Kafka partitions could make one key. Nothing guards a key between the look at it and
//! the end of its commit, so the templates alone must keep partitions apart.

use super::inputs::KeyInputs;
use super::template::{self, Segment};

/// Whether the keys hold a UUID, or the partition's number where no other digits run into it.
pub fn tells_partitions_apart(inputs: &KeyInputs) -> bool {
    has_variable(inputs, &["PARTITION", "partition"])
}

/// Topics that are routed may share a stream's name.
pub fn tells_topics_apart(inputs: &KeyInputs, is_routed: bool) -> bool {
    let names = ["topic", "STREAM_NAME"];
    has_variable(inputs, if is_routed { &names[..1] } else { &names })
}

fn has_variable(inputs: &KeyInputs, names: &[&str]) -> bool {
    let settings = inputs.settings;
    let (path, name) = (&settings.path_format, &settings.file_name_pattern);
    let key = format!("{}/{path}{name}", inputs.bucket_path);
    let mut segments = template::split(&key).unwrap_or_default();
    // Kafka's records have no namespace, so that variable is empty.
    segments
        .retain(|segment| !matches!(segment, Segment::Text("")) && !is(segment, &["NAMESPACE"]));
    let is_border = |segment: Option<&Segment>| match segment {
        Some(Segment::Text(text)) => text.contains(|character: char| !character.is_ascii_digit()),
        Some(variable) => is(variable, &["format_extension"]),
        None => true,
    };
    segments.iter().enumerate().any(|(place, segment)| {
        let before = place.checked_sub(1).and_then(|before| segments.get(before));
        let stands_alone = is_border(before) && is_border(segments.get(place + 1));
        is(segment, &["UUID", "uuid"]) || (is(segment, names) && stands_alone)
    })
}

fn is(segment: &Segment, names: &[&str]) -> bool {
    matches!(segment, Segment::Variable { name, .. } if names.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::StreamSettings;

    #[test]
    fn a_partition_or_a_topic_counts_only_where_nothing_runs_into_it() {
        for (path, name, partitions, topics) in [
            (
                "${STREAM_NAME}/partition=${PARTITION}/",
                "{offset}",
                true,
                true,
            ),
            ("all/", "{topic}+{partition}+{offset}", true, true),
            ("all/", "{partition}{format_extension}", true, false),
            ("all/", "{uuid}", true, true),
            ("${STREAM_NAME}/", "{offset}", false, true),
            ("${STREAM_NAME}/${EPOCH}_", "{part_number}", false, true),
            ("${STREAM_NAME}/${PARTITION}", "{part_number}", false, true),
            ("all/", "{topic}{partition}+{offset}", false, false),
            ("all/", "{partition}0{part_number}", false, false),
        ] {
            let settings = StreamSettings {
                path_format: path.to_owned(),
                file_name_pattern: name.to_owned(),
                ..StreamSettings::default()
            };
            let inputs = KeyInputs::sample("d", &settings, ".csv", None);
            let found = (
                tells_partitions_apart(&inputs),
                tells_topics_apart(&inputs, false),
            );
            assert_eq!(found, (partitions, topics), "{path}{name}");
        }
    }
}
