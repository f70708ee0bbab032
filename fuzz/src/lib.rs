//! The connector's pure modules, without the AWS SDK, which would take many minutes to instrument.

// Much of each module serves only the engine, which is not here.
#![allow(dead_code, unused_imports)]

#[path = "../../src/compare.rs"]
mod compare;
#[path = "../../src/config/mod.rs"]
mod config;
#[path = "../../src/digest.rs"]
mod digest;
#[path = "../../src/failure.rs"]
mod failure;
#[path = "../../src/format/mod.rs"]
mod format;
#[path = "../../src/invariants/mod.rs"]
pub mod invariants;
#[path = "../../src/json/mod.rs"]
mod json;
#[path = "../../src/layout/mod.rs"]
mod layout;
#[path = "../../src/record/mod.rs"]
mod record;
#[path = "../../src/schema/mod.rs"]
mod schema;
#[path = "../../src/spool/mod.rs"]
mod spool;
#[path = "../../src/sync.rs"]
mod sync;
