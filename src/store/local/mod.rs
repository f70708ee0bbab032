//! The `file://` store: `DIR/<bucket>/<key>`.
//!
//! Under `DIR/.destination-s3/<bucket>/`, `uploads/` holds unfinished files, and `labels/` holds
//! each object's metadata as JSON, named by the SHA-256 of its key. Later releases must keep
//! reading that.

mod errors;
mod folders;
mod index;
mod listing;
mod mount;
mod store;
mod writer;

pub use mount::require_mounted_local;
pub use store::LocalStore;
