//! The store on S3's API.

mod checksum;
mod client;
mod context;
mod customer_key;
mod diagnosis;
mod error_reply;
mod exchange;
mod explain;
mod head;
mod minio;
mod operation;
mod request;
mod request_error;
mod role;
mod store;
#[cfg(all(test, feature = "kafka"))]
mod tests;

pub use client::{http_client, http_connector, identity};
pub use store::S3Store;
