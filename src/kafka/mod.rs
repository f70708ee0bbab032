//! Reads Kafka as a source of the pipeline, and commits each partition's files exactly once.

mod assignment;
mod check;
mod client;
mod consumer;
mod dead_letters;
mod frame;
mod inference;
mod lane;
mod message;
mod metrics;
mod partition;
mod planner;
mod protocol;
mod readings;
mod registry;
mod rows;
mod server;
mod settings;
mod shutdown;
mod source;
mod split;
mod subscription;
mod topics;
mod until_end;

pub use check::check;
pub use consumer::{Consumer, Options};
pub use server::bind;
pub use settings::{ConsumeConfig, SettingsFile};
pub use shutdown::Shutdown;
pub use topics::Topics;
#[cfg(test)]
pub use {
    partition::Partition,
    protocol::{Brokers, Committed, Cut, Head, Protocol, Reader, Reading, TopicId, hold},
    settings::CommitSettings,
};
