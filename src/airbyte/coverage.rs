//! How a STATE names its records in socket mode.

use std::borrow::Cow;

use indexmap::IndexSet;

use crate::json::Json;
use crate::value::integer;

/// Python's models spell the key with an underscore.
pub const GLOBAL_KEYS: [&str; 2] = ["global", "global_"];

pub struct Coverage {
    /// The STATE's place among those of its scope, from 1.
    pub id: Option<u64>,
    /// The ids of the partitions that it covers, without repeats.
    pub partitions: Box<[String]>,
    /// How many records it covers.
    pub records: Option<u64>,
}

impl Coverage {
    pub fn of(state: Json) -> Self {
        let entries = GLOBAL_KEYS
            .into_iter()
            .filter_map(|key| state.get(key)?.get("stream_states"))
            .flat_map(Json::children);
        let partitions: IndexSet<Cow<str>> = [state]
            .into_iter()
            .chain(entries)
            .filter_map(|part| part.get("partition_id"))
            .map(partition_name)
            .collect();
        let stats = state.get("sourceStats");
        Self {
            id: whole_number(state.get("id")),
            partitions: partitions.into_iter().map(Cow::into_owned).collect(),
            records: whole_number(stats.and_then(|stats| stats.get("recordCount"))),
        }
    }
}

/// A partition id is text, and one that is a number counts as its digits.
pub fn partition_name(id: Json<'_>) -> Cow<'_, str> {
    id.text().unwrap_or_else(|| id.raw().into())
}

fn whole_number(value: Option<Json>) -> Option<u64> {
    u64::try_from(integer(value?).ok()?).ok()
}
