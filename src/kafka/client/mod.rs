//! librdkafka's clients. A consumer has two: the member, which is in the group and reads nothing,
//! and the fetcher, which reads and is in no group. So a full pipeline can stop polling for
//! records, for however long, without leaving the group.

mod cluster;
mod errors;
mod factory;
mod fetch_queue;
mod fetcher;
pub mod grant;
mod member;
mod msk;
mod native;
mod token;
mod tokens;

pub use cluster::Cluster;
pub use errors::EventLog;
pub use factory::{ClientFactory, keep_until_exit};
pub use fetch_queue::FetchedMessage;
pub use fetcher::{FetchEvent, Fetcher, prefetch_memory};
pub use member::{Member, Rebalance};
