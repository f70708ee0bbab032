//! Drives the real commits and maintenance of an Iceberg table with two writers, which crash and
//! pause, over a store and a catalog that lose requests and replies, and let some land late.
//!
//! Every version of the table is read back by a reader of the simulation's own, and compared with a
//! model. Time is simulated and one thread runs everything.

mod model;
mod reader;
mod server;
mod store;
mod world;
mod writer;

use std::sync::{Arc, Mutex};

use super::figures::Figures;
use super::seeds::{check_seeds, seeded_runtime};
use world::{Bug, World};
use writer::{Mode, Writer};

/// Enough to reach all that is required, and few enough for a debug build.
const DEFAULT_SEEDS: u64 = 48;
const REQUIRED: [&str; 17] = [
    "batches refused",
    "commits refused",
    "compactions",
    "crashes",
    "data files deleted",
    "delete files",
    "manifests merged",
    "metadata files deleted",
    "overwrites of partitions",
    "overwrites resumed",
    "pauses",
    "refusals of commits that landed",
    "replies lost",
    "requests that landed late",
    "rows masked",
    "snapshots expired",
    "whole overwrites",
];

fn run(seed: u64, bug: Option<Bug>, figures: &mut Figures) -> Result<(), String> {
    let runtime = seeded_runtime(seed);
    let world = Arc::new(Mutex::new(World::new(seed, bug)));
    let [first, second] = Mode::pair(seed);
    runtime.block_on(async {
        tokio::join!(
            Writer::new(&world, first).run_many(),
            Writer::new(&world, second).run_many()
        );
    });
    let mut world = world.lock().unwrap();
    figures.merge(std::mem::take(&mut world.figures));
    world
        .violation
        .take()
        .map_or(Ok(()), |violation| Err(format!("seed {seed}: {violation}")))
}

#[test]
fn every_snapshot_is_right_and_no_live_file_is_deleted() {
    check_seeds(DEFAULT_SEEDS, &REQUIRED, |seed, figures| {
        run(seed, None, figures)
    });
}

#[test]
fn each_broken_variant_is_caught() {
    for (bug, symptom) in [
        (Bug::NoCondition, "but the model"),
        (Bug::HiddenCommit, "which a snapshot"),
    ] {
        let mut failures =
            (0..100).filter_map(|seed| run(seed, Some(bug), &mut Figures::default()).err());
        let caught = failures.find(|failure| failure.contains(symptom));
        println!(
            "{bug:?}: {}",
            caught.unwrap_or_else(|| panic!("no seed catches {bug:?}"))
        );
    }
}
