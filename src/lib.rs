mod config;
mod failure;
mod record;
mod schema;
