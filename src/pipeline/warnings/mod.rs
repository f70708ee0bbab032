//! Warnings of what works, but probably not as it was meant to.

mod columns;
mod settings;
mod streams;
mod values;

pub use settings::about_settings;
pub use streams::StreamReview;
pub(super) use values::ValueWarnings;
