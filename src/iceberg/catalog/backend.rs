//! The trait that each kind of catalog implements.

use async_trait::async_trait;
use iceberg::spec::{TableMetadata, TableMetadataBuildResult};

use crate::error::{Error, Result};
use crate::iceberg::loaded::Loaded;
use crate::iceberg::names::Ident;
use crate::iceberg::properties::DELETES_OLD_METADATA;
use crate::iceberg::storage::is_under;
use crate::store::StoreError;

/// The next version of a table, and the updates that lead to it.
pub type Change = TableMetadataBuildResult;

/// A `metadata_file` is the URL of one that was written for the change, and that the caller deletes
/// once the table shows that it is unused.
pub enum Verdict {
    Committed(Box<Loaded>),
    /// It has not landed, and never will.
    Failed(Error),
    /// A server has refused the change. It may have landed all the same, since a gateway that sends
    /// a request twice passes on the refusal of the second.
    Rejected {
        error: Error,
        metadata_file: Option<String>,
    },
    /// It may have landed, or may yet. An outage is worth a wait.
    Unknown {
        outage: Option<StoreError>,
        metadata_file: Option<String>,
    },
}

impl Verdict {
    pub fn rejected(error: Error) -> Self {
        Self::Rejected {
            error,
            metadata_file: None,
        }
    }

    pub fn unknown(outage: Option<StoreError>) -> Self {
        Self::Unknown {
            outage,
            metadata_file: None,
        }
    }
}

/// Every call but [`Catalog::commit`] makes its own retries.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// Fails unless the catalog can be used. It leaves nothing behind.
    async fn check(&self) -> Result<()>;

    /// It sees every commit that has returned.
    async fn load(&self, ident: &Ident) -> Result<Option<Loaded>>;

    /// Creates the namespace too if that is missing. It does nothing to a table that exists, and
    /// may choose another location than that of `metadata`.
    async fn create(&self, ident: &Ident, metadata: TableMetadata) -> Result<()>;

    /// Lands `change` only if the table's snapshot references are still those of `base`, and also
    /// its schemas and specs, if it changes those. After an error it may have landed.
    async fn commit(&self, ident: &Ident, base: &Loaded, change: Change) -> Result<Verdict>;

    /// Whether it may refuse another branch while `main` has no snapshot.
    fn needs_main_first(&self) -> bool {
        false
    }
}

/// Deletes the metadata files that a commit has dropped from the table's log, oldest first.
pub async fn delete_old_metadata(base: &Loaded, change: &Change) {
    if base
        .property(DELETES_OLD_METADATA)
        .is_some_and(|flag| flag.eq_ignore_ascii_case("false"))
    {
        return;
    }
    let urls = change
        .expired_metadata_logs
        .iter()
        .map(|entry| &entry.metadata_file);
    let own: Vec<_> = urls
        .filter(|url| is_under(url, base.metadata.location()))
        .collect();
    base.storage.delete(own).await;
}
