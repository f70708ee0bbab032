//! Atomic overwrite. Rows are staged on a branch, and one commit then publishes them.

mod publish;
mod staging;
mod withdraw;

pub use publish::{Publisher, check_specs, known_schema};
pub use staging::{Stage, Staging, is_staging_branch};
pub use withdraw::withdraw;
