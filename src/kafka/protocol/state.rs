//! The stored form of a partition's state. Later releases must keep reading it.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::store::{NewObject, ObjectMetadata, SentPart, StagedUpload, Tags, Upload};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Default)]
pub struct State {
    pub topic_id: Option<String>,
    /// Every record before this offset is in a file, or in one of `files`.
    pub next: i64,
    /// The offset at which the records of `files` begin.
    pub from: i64,
    pub files: Vec<StagedUpload>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct StoredState {
    version: u32,
    topic_id: Option<String>,
    next: i64,
    from: i64,
    /// Keeps an ETag from ever coming back.
    nonce: String,
    files: Vec<StoredFile>,
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    key: String,
    upload_id: String,
    /// It holds the file's id, by which a completed upload is recognised.
    metadata: BTreeMap<String, String>,
    parts: Vec<StoredPart>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    customer_key_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Tags,
}

#[derive(Serialize, Deserialize)]
struct StoredPart {
    number: u32,
    etag: Option<String>,
    crc32: Option<String>,
}

impl State {
    /// No two calls give the same bytes.
    pub fn encode(&self) -> Result<Bytes> {
        let stored = StoredState {
            version: VERSION,
            topic_id: self.topic_id.clone(),
            next: self.next,
            from: self.from,
            nonce: uuid::Uuid::new_v4().simple().to_string(),
            files: self.files.iter().map(StoredFile::of).collect(),
        };
        let bytes = serde_json::to_vec(&stored).map_err(|error| {
            Error::system(format!("The state could not be written as JSON: {error}."))
        })?;
        Ok(bytes.into())
    }

    /// `url` is where the bytes came from.
    pub fn decode(bytes: &[u8], url: &str) -> Result<Self> {
        let damaged = |error: serde_json::Error| {
            Error::config(format!(
                "The state {url} is damaged: {error}. Restore it; or delete it, and reset the \
                 group's offsets with --to-current, which can repeat the last commit's records."
            ))
        };
        let Versioned { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > VERSION {
            return Err(Error::config(format!(
                "The state {url} has version {version}, and this release reads only up to \
                 {VERSION}. Run the newer release that wrote it."
            )));
        }
        let stored: StoredState = serde_json::from_slice(bytes).map_err(damaged)?;
        Ok(Self {
            topic_id: stored.topic_id,
            next: stored.next,
            from: stored.from,
            files: stored
                .files
                .into_iter()
                .map(StoredFile::into_upload)
                .collect(),
        })
    }
}

impl StoredFile {
    fn of(
        StagedUpload {
            upload,
            parts,
            tags,
        }: &StagedUpload,
    ) -> Self {
        let part = |part: &SentPart| StoredPart {
            number: part.number,
            etag: part.etag.clone(),
            crc32: part.crc32.clone(),
        };
        Self {
            key: upload.key.clone(),
            upload_id: upload.id.clone(),
            metadata: upload.object.metadata.to_metadata().into_iter().collect(),
            parts: parts.iter().map(part).collect(),
            customer_key_id: upload.customer_key_id.clone(),
            tags: tags.clone(),
        }
    }

    fn into_upload(self) -> StagedUpload {
        let part = |StoredPart {
                        number,
                        etag,
                        crc32,
                    }| SentPart {
            number,
            etag,
            crc32,
        };
        let object = NewObject {
            metadata: ObjectMetadata::from_metadata(&self.metadata.into_iter().collect()),
            // The store took it when the upload was created.
            content_type: "",
        };
        StagedUpload {
            upload: Upload {
                key: self.key,
                id: self.upload_id,
                object,
                customer_key_id: self.customer_key_id,
            },
            parts: self.parts.into_iter().map(part).collect(),
            tags: self.tags,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = r#"{"version":1,"topic_id":"abc","next":9,"from":4,"nonce":"n","files":[{"key":"d/t/f.csv","upload_id":"u","metadata":{"ds3-file-id":"run-1"},"parts":[{"number":1,"etag":"\"e\"","crc32":null}]}]}"#;

    #[test]
    fn version_1_is_read_whole_and_written_the_same_but_for_its_nonce() {
        let state = State::decode(VERSION_1.as_bytes(), "").unwrap();
        let written = state.encode().unwrap();
        assert_ne!(written, state.encode().unwrap());
        let mut written: serde_json::Value = serde_json::from_slice(&written).unwrap();
        written["nonce"] = "n".into();
        assert_eq!(written.to_string(), VERSION_1);
    }

    #[test]
    fn a_files_optional_fields_are_kept() {
        let optional = r#"],"customer_key_id":"ab12","tags":[["recordCount","5"]]}]}"#;
        let text = VERSION_1.replace("]}]}", optional);
        let written = State::decode(text.as_bytes(), "")
            .unwrap()
            .encode()
            .unwrap();
        assert!(written.ends_with(optional.as_bytes()));
    }

    #[test]
    fn a_newer_or_damaged_state_is_refused() {
        let refusal = |text: &str| {
            State::decode(text.as_bytes(), "s3://b/k")
                .unwrap_err()
                .message
        };
        assert!(refusal(r#"{"version":2}"#).contains("s3://b/k has version 2"));
        assert!(refusal(&VERSION_1[..40]).contains("s3://b/k is damaged"));
    }
}
