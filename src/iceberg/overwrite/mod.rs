//! Atomic overwrite. Rows are staged on a branch, and one commit then publishes them.

mod publish;
mod staging;
mod withdraw;

pub use publish::{Publisher, check_specs, known_schema};
pub use staging::{
    Stage, Staging, check_staged_columns, is_staging_branch, staged_schema, start_main,
};
pub use withdraw::withdraw;
