//! Drives the real connector through a few syncs for each seed, over a store that misbehaves, with
//! crashes, stops and cut input, each followed by a retry from the last echoed STATE.
//!
//! `SIMULATION_SEEDS` gives a count (`10000`) or a range (`41..42`), and `--nocapture` shows the
//! figures. A seed fixes the settings and the input of the first attempt, but not how threads
//! interleave, so a failure may take a few runs to come back.

mod contents;
mod figures;
mod history;
mod pipes;
mod rules;
mod scenario;
mod script;
mod store;
mod world;

use std::ops::Range;
use std::thread;

use figures::Figures;

const DEFAULT_SEEDS: u64 = 300;
/// A seed spends much of its time waiting for the store.
const THREADS: usize = 4;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else {
        return 0..DEFAULT_SEEDS;
    };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| {
        text.parse()
            .expect("SIMULATION_SEEDS is a count, or a range such as 41..42")
    };
    number(start)..number(end)
}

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
            figures.never_reached(),
            [""; 0],
            "the seeds no longer reach these"
        );
    }
}
