//! Connect's single message transforms, and Debezium's ExtractNewRecordState.
//! `docs/reference/transforms.md` lists how they differ from the originals.

mod cast;
mod chain;
mod date_format;
mod edit;
mod extract_field;
mod flatten;
mod hoist_field;
mod insert_field;
mod mask_field;
mod memo;
mod new_record_state;
mod numbers;
mod options;
mod predicate;
mod regex_router;
mod replace_field;
mod structs;
#[cfg(test)]
mod tests;
mod timestamp_converter;

pub use chain::Transforms;
pub use memo::Memo;
