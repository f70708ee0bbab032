//! The metadata that tells our offset commits from an operator's or another consumer's. Later
//! releases must keep reading it.

use serde::Deserialize;
use serde_json::json;

use super::brokers::Committed;
use crate::error::{Error, Result};

const VERSION: u32 = 1;

/// Who set the group's offset.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GroupOffset {
    Absent,
    /// An operator or another kind of consumer did.
    Unmarked(i64),
    /// It only mirrors the state at this address.
    Marked {
        offset: i64,
        address: String,
    },
}

#[derive(Deserialize)]
struct Mark {
    #[serde(rename = "destination-s3")]
    version: u32,
    offset: Option<i64>,
    #[serde(default)]
    state: String,
}

pub fn marked(offset: i64, address: &str) -> Committed {
    let mark = json!({"destination-s3": VERSION, "offset": offset, "state": address});
    Committed {
        offset,
        metadata: mark.to_string(),
    }
}

impl GroupOffset {
    pub fn read(committed: Option<Committed>) -> Result<Self> {
        let Some(Committed { offset, metadata }) = committed else {
            return Ok(Self::Absent);
        };
        match serde_json::from_str::<Mark>(&metadata) {
            Ok(mark) if mark.version > VERSION => Err(Error::config(format!(
                "The group's offset has a mark of version {}, and this release reads only up to \
                 {VERSION}. Run the newer release that wrote it.",
                mark.version
            ))),
            // A tool that moves the offset may keep the metadata.
            Ok(mark) if mark.offset == Some(offset) => Ok(Self::Marked {
                offset,
                address: mark.state,
            }),
            _ => Ok(Self::Unmarked(offset)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(offset: i64, metadata: &str) -> Result<GroupOffset> {
        GroupOffset::read(Some(Committed {
            offset,
            metadata: metadata.to_owned(),
        }))
    }

    #[test]
    fn a_mark_counts_only_beside_its_own_offset() {
        let version_1 = r#"{"destination-s3":1,"offset":7,"state":"b/k"}"#;
        assert_eq!(marked(7, "b/k").metadata, version_1);
        let address = "b/k".to_owned();
        assert_eq!(
            read(7, version_1).unwrap(),
            GroupOffset::Marked { offset: 7, address }
        );
        for metadata in [version_1, "", "{}", "another tool's"] {
            assert_eq!(read(3, metadata).unwrap(), GroupOffset::Unmarked(3));
        }
        assert!(
            read(7, r#"{"destination-s3":2}"#)
                .unwrap_err()
                .message
                .contains("version 2")
        );
    }
}
