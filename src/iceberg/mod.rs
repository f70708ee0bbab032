//! Iceberg tables, in format 2. The `iceberg` crate has the format's types, and this has the
//! catalogs, the commits and the maintenance. `docs/architecture.md` has the picture.

mod binding;
mod catalog;
mod context;
mod dedup;
mod delta;
mod doubts;
mod error;
mod files;
mod identity;
mod loaded;
mod maintenance;
mod manifests;
mod names;
mod opening;
mod overwrite;
mod properties;
mod rows;
mod schema;
mod service;
mod snapshot;
mod storage;
mod table;
mod tiers;
mod transaction;
mod warehouse;

pub use warehouse::{Warehouse, check_request, places};
// The simulation brings its own store, server and threads.
#[cfg(test)]
pub use {
    catalog::{Catalog, Change, FolderCatalog, Verdict, requirements},
    context::Context,
    loaded::{Loaded, Parsed, to_json},
    names::{Ident, Naming},
    opening::Locations,
    storage::Storage,
    table::OpenTable,
};
