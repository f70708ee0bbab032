//! The metadata on every object. Later releases must keep reading these names and values.

use std::collections::HashMap;

use crate::digest::sha256_hex;

const GENERATION: &str = "ab-generation-id";
const STREAM: &str = "ds3-stream";
const FILE_ID: &str = "ds3-file-id";
const TRANSFERRED: &str = "ds3-transferred";
const OVERWRITE: &str = "ds3-overwrite";
const MANIFEST: &str = "ds3-manifest";

/// What this connector records on an object. Objects from other writers lack some or all of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObjectMetadata {
    pub generation: Option<i64>,
    /// See [`ObjectMetadata::stream_hash`].
    pub stream: Option<String>,
    /// The run's id, a dash and a count.
    pub file_id: Option<String>,
    pub is_transferred: bool,
    /// Its run was to replace all earlier runs, which no generation shows.
    pub is_overwrite: bool,
    /// Set on a manifest, to the version of its form.
    pub manifest_version: Option<u32>,
}

impl ObjectMetadata {
    /// No Airbyte stream has this hash, so no overwrite of plain files takes a table's for its own.
    pub fn of_table() -> Self {
        Self {
            stream: Some(Self::stream_hash(Some("\0iceberg"), "")),
            ..Self::default()
        }
    }

    /// Names a stream in ASCII of a fixed length, whatever it is called.
    pub fn stream_hash(namespace: Option<&str>, name: &str) -> String {
        sha256_hex(serde_json::json!([namespace, name]).to_string(), 32)
    }

    pub fn run_id(&self) -> Option<&str> {
        self.file_id.as_ref()?.split('-').next()
    }

    pub fn to_metadata(&self) -> HashMap<String, String> {
        let entries = [
            (
                GENERATION,
                self.generation.map(|generation| generation.to_string()),
            ),
            (STREAM, self.stream.clone()),
            (FILE_ID, self.file_id.clone()),
            (TRANSFERRED, self.is_transferred.then(|| "true".to_owned())),
            (OVERWRITE, self.is_overwrite.then(|| "true".to_owned())),
            (
                MANIFEST,
                self.manifest_version.map(|version| version.to_string()),
            ),
        ];
        entries
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect()
    }

    pub fn from_metadata(metadata: &HashMap<String, String>) -> Self {
        let get = |name: &str| {
            metadata
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value.clone())
        };
        Self {
            generation: get(GENERATION).and_then(|text| text.trim().parse().ok()),
            stream: get(STREAM),
            file_id: get(FILE_ID),
            is_transferred: get(TRANSFERRED).is_some(),
            is_overwrite: get(OVERWRITE).is_some(),
            manifest_version: get(MANIFEST).and_then(|text| text.trim().parse().ok()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Overwrite finds the objects of earlier releases by this value.
    #[test]
    fn the_stream_hash_never_changes() {
        assert_eq!(
            ObjectMetadata::stream_hash(Some("public"), "users"),
            "b5e552ed8f3539f84055e77e66f4a2cf"
        );
        assert_ne!(
            ObjectMetadata::stream_hash(Some("a.b"), "c"),
            ObjectMetadata::stream_hash(Some("a"), "b.c")
        );
    }
}
