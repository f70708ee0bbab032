//! Where objects go. A [`Store`] makes single attempts, and a [`Bucket`] makes them reliable.

mod activity;
mod backend;
mod bucket;
mod commit;
mod conditions;
mod connect;
mod delete;
mod dry_run;
mod error;
mod local;
mod metadata;
mod multipart;
mod payload;
mod requests;
mod retry;
mod s3;
mod swap;
mod tags;

pub use backend::{Listed, NewObject, SentPart, Tags, Upload};
pub use bucket::Bucket;
pub use commit::{WriteMode, WriteOutcome};
pub use conditions::{delete_probe, probe_conditions};
pub use connect::{bucket_url, connect, connect_for_dry_run};
pub use error::{Attempt, StoreError, StoreErrorKind};
pub use metadata::ObjectMetadata;
pub use multipart::{MAX_PARTS, Part, StagedUpload};
pub use payload::{Body, FileRange, Payload};
pub use requests::MAX_REQUESTS;
pub use retry::RetryPolicy;
pub use s3::{S3Store, http_client, http_connector, identity};
pub use swap::Swap;
// The simulation brings a store of its own.
#[cfg(test)]
pub use backend::{Cursor, Listing, Store, Versioned};
