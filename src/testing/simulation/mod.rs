//! Drives the real connector through a few syncs for each seed, over a store that misbehaves, with
//! crashes, stops and cut input, each followed by a retry from the last echoed STATE.
//!
//! `SIMULATION_SEEDS` gives a count (`10000`) or a range (`41..42`), and `--nocapture` shows the
//! figures. A seed fixes the settings and the input of the first attempt, but not how threads
//! interleave, so a failure may take a few runs to come back.

mod contents;
mod history;
mod pipes;
mod rules;
mod scenario;
mod script;
mod store;
mod world;

use std::thread;

use super::figures::Figures;
use super::seeds::{DEFAULT_SEEDS, seeds};

/// A seed spends much of its time waiting for the store.
const THREADS: usize = 4;

const REQUIRED: [&str; 41] = [
    "attempts",
    "attempts resumed from a STATE",
    "bulk deletes refused",
    "conditions refused",
    "crashes",
    "echoes",
    "echoes of unknown streams",
    "echoes that passed an unknown stream's",
    "files closed by a timer",
    "files transferred",
    "files transferred again",
    "attempts short of memory",
    "attempts short of spill",
    "files of flush_size rows",
    "files over half their size limit",
    "inputs cut",
    "keys taken by a rival",
    "listings continued",
    "mishaps while deleting",
    "multipart objects",
    "objects deleted",
    "objects stored",
    "outages",
    "overwrites below a minimum",
    "overwrites left unfinished",
    "overwrites of earlier runs",
    "overwrites of other generations",
    "overwrites of partitions",
    "quiet files closed",
    "replies lost",
    "requests failed",
    "rows repeated in finished overwrites",
    "rows in finished overwrites",
    "rows stored",
    "echoes on several sockets",
    "records lost on a socket",
    "STATEs sent before their records",
    "spilled bodies",
    "stops",
    "uploads aborted",
    "writes behind a quiet file",
];

fn run_all(seeds: impl Iterator<Item = u64>) -> (Figures, Vec<String>) {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_time()
        .build()
        .unwrap();
    let mut figures = Figures::default();
    let failures = seeds
        .filter_map(|seed| history::run(seed, runtime.handle(), &mut figures).err())
        .collect();
    (figures, failures)
}

#[test]
fn no_fault_loses_an_acknowledged_row_or_touches_another_streams_object() {
    let (seeds, mut figures, mut failures) = (seeds(), Figures::default(), Vec::new());
    let share = |place| seeds.clone().skip(place).step_by(THREADS);
    let threads: Vec<_> = (0..THREADS)
        .map(share)
        .map(|share| thread::spawn(|| run_all(share)))
        .collect();
    for thread in threads {
        let (counted, failed) = thread.join().unwrap();
        figures.merge(counted);
        failures.extend(failed);
    }
    println!("Seeds {seeds:?}\n{figures}");
    assert!(
        failures.is_empty(),
        "{} seeds failed:\n{}",
        failures.len(),
        failures[..failures.len().min(10)].join("\n")
    );
    if seeds.count() as u64 >= DEFAULT_SEEDS {
        assert_eq!(
            figures.never_reached(&REQUIRED),
            [""; 0],
            "the seeds no longer reach these"
        );
    }
}
