//! The store on S3's API.

mod checksum;
mod client;
mod context;
mod diagnosis;
mod error_reply;
mod exchange;
mod explain;
mod operation;
mod request;
mod request_error;
mod role;
mod store;

pub use client::{http_client, http_connector};
pub use store::S3Store;
