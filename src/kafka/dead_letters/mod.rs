//! Keeps the messages that cannot be read: in files, or in a topic.

mod admin;
mod files;
mod topic;

pub use admin::LetterAdmin;
pub use files::{letter, plan};
pub use topic::{LetterProducer, Undelivered};
