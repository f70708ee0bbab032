//! Reads Kafka as a source of the pipeline, and commits each partition's files exactly once.

mod assignment;
mod bad_record;
mod check;
mod client;
mod consumer;
mod converters;
mod dead_letters;
mod debezium;
mod frame;
mod inference;
mod kafka_columns;
mod key_fields;
mod lane;
mod message;
mod messages;
mod metrics;
mod partition;
mod plain;
mod planner;
mod prefetch;
mod protocol;
mod readings;
mod records;
mod registry;
mod rows;
mod schema_id;
mod schemaless;
mod schemas;
mod server;
mod settings;
mod shaper;
mod shutdown;
mod source;
mod split;
mod stream;
mod subscription;
mod tables;
mod text_decoder;
mod time_columns;
mod topics;
mod until_end;
mod upsert;

pub use check::check;
pub use consumer::{Consumer, Options};
pub use server::bind;
pub use settings::{ConsumeConfig, SettingsFile};
pub use shutdown::Shutdown;
pub use topics::Topics;
#[cfg(test)]
pub use {
    partition::Partition,
    protocol::{Brokers, Committed, Cut, Files, Head, Protocol, Reader, Reading, TopicId, hold},
    settings::CommitSettings,
};
