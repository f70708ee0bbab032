mod config;
mod failure;
mod format;
mod layout;
mod record;
mod schema;
mod spool;
mod sync;
