mod config;
mod failure;
mod format;
mod record;
mod schema;
mod spool;
mod sync;
