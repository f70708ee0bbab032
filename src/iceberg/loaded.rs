//! One version of a table.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use iceberg::spec::{
    FormatVersion, MAIN_BRANCH, SnapshotRef, SnapshotReference, SnapshotRetention, TableMetadata,
    TableMetadataBuilder,
};
use serde::Deserialize;
use serde_json::Value;

use super::error::Explained;
use super::properties;
use super::storage::Storage;
use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Loaded {
    pub metadata: Arc<TableMetadata>,
    /// The crate keeps these to itself.
    pub refs: BTreeMap<String, SnapshotReference>,
    /// The URL of its metadata file.
    pub url: String,
    pub storage: Storage,
    /// What its catalog must know to replace it.
    pub handle: Value,
}

/// A metadata file, before its table's bucket is known.
pub struct Parsed {
    pub metadata: TableMetadata,
    refs: BTreeMap<String, SnapshotReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outline {
    format_version: u32,
    refs: Option<BTreeMap<String, SnapshotReference>>,
}

impl Parsed {
    /// `url` is that of the file, whose name says whether it is compressed.
    pub fn from_file(url: &str, bytes: &[u8]) -> Result<Self> {
        if !url.ends_with(".gz.metadata.json") && !url.ends_with(".gz") {
            return Self::from_json(url, bytes);
        }
        let mut json = Vec::new();
        let unpacking = flate2::read::GzDecoder::new(bytes).read_to_end(&mut json);
        unpacking.explained(format_args!("The metadata file {url} cannot be read"))?;
        Self::from_json(url, &json)
    }

    pub fn from_json(url: &str, json: &[u8]) -> Result<Self> {
        let unreadable = format!("The metadata file {url} cannot be read");
        let outline: Outline = serde_json::from_slice(json).explained(&unreadable)?;
        if outline.format_version != FormatVersion::V2 as u32 {
            let remedy = match outline.format_version {
                1 => "Set its property format-version to 2",
                _ => "Write to another table",
            };
            return Err(Error::config(format!(
                "The table of {url} is in Iceberg's format {}, and only format 2 can be written. \
                 {remedy}.",
                outline.format_version
            )));
        }
        let metadata: TableMetadata = serde_json::from_slice(json).explained(&unreadable)?;
        properties::check_version(&metadata)?;
        let mut refs = outline.refs.unwrap_or_default();
        if let Some(id) = metadata.current_snapshot_id() {
            let plain = SnapshotReference::new(id, SnapshotRetention::branch(None, None, None));
            refs.entry(MAIN_BRANCH.to_owned()).or_insert(plain);
        }
        Ok(Self { metadata, refs })
    }

    pub fn at(self, url: String, storage: Storage, handle: Value) -> Loaded {
        Loaded {
            metadata: Arc::new(self.metadata),
            refs: self.refs,
            url,
            storage,
            handle,
        }
    }
}

/// The text of a metadata file. Some readers take its lists to be in the order of their making.
pub fn to_json(metadata: &TableMetadata) -> Result<Bytes> {
    const FAILED: &str = "The table's metadata cannot be written";
    let mut json = serde_json::to_value(metadata).explained(FAILED)?;
    for (list, order) in [
        ("snapshots", "sequence-number"),
        ("schemas", "schema-id"),
        ("partition-specs", "spec-id"),
    ] {
        if let Some(items) = json.get_mut(list).and_then(Value::as_array_mut) {
            items.sort_by_key(|item| item[order].as_i64());
        }
    }
    Ok(serde_json::to_vec(&json).explained(FAILED)?.into())
}

impl Loaded {
    pub fn builder(&self) -> TableMetadataBuilder {
        TableMetadata::clone(&self.metadata).into_builder(Some(self.url.clone()))
    }

    pub fn head_of(&self, branch: &str) -> Option<&SnapshotRef> {
        self.metadata.snapshot_for_ref(branch)
    }

    pub fn properties(&self) -> &HashMap<String, String> {
        self.metadata.properties()
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties().get(name).map(String::as_str)
    }

    /// The URL for a new data file or delete file.
    pub fn new_data_url(&self, suffix: &str) -> String {
        format!(
            "{}/data/{}{suffix}.parquet",
            self.metadata.location(),
            uuid::Uuid::new_v4()
        )
    }

    pub fn metadata_url(&self, name: &str) -> String {
        format!("{}/metadata/{name}", self.metadata.location())
    }
}
