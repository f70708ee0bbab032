//! Drives the real commit protocol with several consumers, which crash, pause and change
//! partitions, over a store and a group that lose requests and replies, and let some land late.
//!
//! Time is simulated and one thread runs everything, so a seed always gives the same history.

mod brokers;
mod director;
mod reader;
mod store;
mod world;

use super::figures::Figures;
use super::seeds::{DEFAULT_SEEDS, check_seeds, seeded_runtime};
use world::Bug;

const REQUIRED: [&str; 18] = [
    "crashes",
    "files stored",
    "files that another consumer tagged",
    "groups deleted",
    "hand-overs",
    "intents that another consumer completed",
    "intents that were refused",
    "keys that were taken",
    "offsets refused",
    "outages",
    "pauses",
    "replies lost",
    "requests failed",
    "requests that landed late",
    "resets honoured",
    "stops for an expired upload",
    "swaps by a consumer that had lost the partition",
    "uploads aborted",
];

fn run(seed: u64, bug: Option<Bug>, figures: &mut Figures) -> Result<(), String> {
    let runtime = seeded_runtime(seed);
    let (counted, verdict) = runtime.block_on(director::run(seed, bug));
    figures.merge(counted);
    verdict.map_err(|violation| format!("seed {seed}: {violation}"))
}

#[test]
fn no_record_is_lost_or_repeated() {
    check_seeds(DEFAULT_SEEDS, &REQUIRED, |seed, figures| {
        run(seed, None, figures)
    });
}

#[test]
fn each_broken_variant_is_caught() {
    for (bug, symptom) in [
        (Bug::NoCondition, "stored 2 times"),
        (Bug::PublishFirst, "stored 2 times"),
        (Bug::TrustGroup, "stored 2 times"),
        (Bug::SkipMark, "times"),
        (Bug::NoRollForward, "stored 0 times"),
        (Bug::IgnoreLostUpload, "stored 0 times"),
        (Bug::AbortOnTimeout, "may be missing"),
    ] {
        let mut failures = (0..DEFAULT_SEEDS)
            .filter_map(|seed| run(seed, Some(bug), &mut Figures::default()).err());
        let caught = failures.find(|failure| failure.contains(symptom));
        println!(
            "{bug:?}: {}",
            caught.unwrap_or_else(|| panic!("no seed catches {bug:?}"))
        );
    }
}
