//! What we keep in a table's properties, which outlive compaction and expiry. Later releases must
//! keep reading them.

use std::collections::HashMap;

use iceberg::spec::TableMetadata;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const VERSION: u32 = 1;
const VERSION_KEY: &str = "destination-s3.version";
/// The namespace and the name of the table's stream.
pub const OWNER: &str = "destination-s3.stream";
/// The notes on columns.
pub const COLUMNS: &str = "destination-s3.columns";
/// It is set while the default spec comes from `partition_by`.
pub const PARTITIONED: &str = "destination-s3.partitioned";
/// The label of the last overwrite that was published.
pub const PUBLISHED: &str = "destination-s3.published";
/// The labels of the latest generations that have staged rows, and were not published.
pub const STAGED: &str = "destination-s3.staged";
/// Iceberg's own.
pub const DELETES_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";

pub type Properties = HashMap<String, String>;

pub fn bookmark(name: &str) -> String {
    format!("destination-s3.bookmark.{name}")
}

/// What marks a table as a stream's.
pub fn claim(owner: String) -> Properties {
    [
        (VERSION_KEY.to_owned(), VERSION.to_string()),
        (OWNER.to_owned(), owner),
    ]
    .into()
}

pub fn check_version(metadata: &TableMetadata) -> Result<()> {
    match metadata.properties().get(VERSION_KEY) {
        Some(found) if !found.parse().is_ok_and(|found: u32| found <= VERSION) => {
            Err(Error::config(format!(
                "The table at {} has the property {VERSION_KEY} = {found}, and this release reads \
                 only up to {VERSION}. Run the newer release that wrote it.",
                metadata.location()
            )))
        }
        _ => Ok(()),
    }
}

/// Reads a property that holds JSON.
pub fn read<T: DeserializeOwned + Default>(metadata: &TableMetadata, key: &str) -> Result<T> {
    let Some(text) = metadata.properties().get(key) else {
        return Ok(T::default());
    };
    serde_json::from_str(text).map_err(|error| {
        Error::config(format!(
            "The table's property {key} cannot be read: {error}. Restore it from an earlier \
             metadata file."
        ))
    })
}
