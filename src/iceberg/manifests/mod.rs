//! Reads manifests and their lists, to find which files a snapshot has.

mod inventory;
mod read;
mod specs;

pub use inventory::{
    Inventory, LiveFile, POSITION_DELETE_PATH, POSITION_DELETE_POSITION, Partition,
};
pub use read::{ManifestCache, Manifests, cells, has_live_files, inherit};
pub use specs::Specs;
