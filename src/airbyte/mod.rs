//! Airbyte's protocol as a source for the pipeline: its catalog, its messages on stdin or on
//! sockets, its STATEs, its overwrite, and its messages on stdout.

mod catalog;
mod completion;
mod coverage;
mod discovery;
mod envelope;
mod file_list;
mod finish;
mod frame;
mod generations;
mod input_log;
mod lines;
mod manifest;
mod mapping;
mod messages;
mod output;
mod overflow;
mod overwrite;
mod plan;
mod socket_acknowledgements;
mod socket_states;
mod socket_totals;
mod sockets;
mod source;
mod state_file;
mod states;
mod stdio;
mod sync;
mod tables;
mod transfer;
mod written;

pub use catalog::CatalogStream;
pub use discovery::configure_catalog;
#[cfg(test)]
pub use lines::Transport;
pub use mapping::NameMapping;
pub use output::Output;
pub use plan::SyncPlan;
pub use state_file::StateFile;
pub use stdio::Stdout;
pub use sync::{Channel, run_sync};
