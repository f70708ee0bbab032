//! Takes records from any [`Source`] to objects in a bucket, and acknowledges each checkpoint once
//! the records before it are stored. `docs/architecture.md` has the picture and the glossary.

mod attachment;
mod backlog;
mod batch;
mod batch_builder;
mod budget;
mod checkpoints;
mod committer;
mod context;
mod delivery;
mod encode_queue;
mod events;
mod file_map;
mod gather;
mod ids;
mod input;
mod joint;
mod ledger;
mod loaded_plans;
mod memory;
mod naming;
mod one_pass_backoff;
mod open_files;
mod placement;
mod plan;
mod plans;
mod pressure;
mod rotation;
mod sequencer;
mod source;
mod splits;
mod stats;
mod summary;
mod table;
mod table_rows;
#[cfg(test)]
mod tests;
mod transactions;
mod upload_task;
mod uploads;
pub mod warnings;
mod workers;
mod writing;

pub use attachment::{AttachedFile, Attachment};
pub use batch::Origin;
pub use batch_builder::BatchBuilder;
pub use budget::{Budget, MEMORY_PER_INPUT_BYTE};
pub use checkpoints::Acknowledger;
pub use committer::{Commit, Committer};
pub use context::{Pipeline, stopped};
pub use ids::{PlanId, Position, Scope, SplitId, SplitOffset, StreamId};
pub use memory::{Reservation, Share};
pub use plan::{Lineage, Plan, PlanSpec};
pub use plans::Plans;
pub use sequencer::run;
pub use source::{Command, Fetched, Frame, Lane, Source, Uncovered};
pub use stats::Stats;
pub use summary::{Files, Summary};
pub use table::{
    Binding, BookmarkSwap, Completeness, Overwrite, RowIdentity, SchemaKnowledge, Table,
    TableBatch, TableFile, TableName, TablePlan, TableRequest, Tables, TextOrder,
};
pub use uploads::DataFile;
