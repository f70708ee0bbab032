//! Which seeds a simulation runs.

use std::ops::Range;

use super::figures::Figures;

pub const DEFAULT_SEEDS: u64 = 300;

/// `SIMULATION_SEEDS` gives a count (`10000`) or a range (`41..42`).
pub fn seeds() -> Range<u64> {
    seeds_or(DEFAULT_SEEDS)
}

fn seeds_or(default: u64) -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else {
        return 0..default;
    };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| {
        text.parse()
            .expect("SIMULATION_SEEDS is a count, or a range such as 41..42")
    };
    number(start)..number(end)
}

/// Fails if a seed does, or if `default` seeds or more never reach one of the `required` figures.
pub fn check_seeds(
    default: u64,
    required: &[&'static str],
    run: impl Fn(u64, &mut Figures) -> Result<(), String>,
) {
    let (seeds, mut figures) = (seeds_or(default), Figures::default());
    let failures = seeds
        .clone()
        .filter_map(|seed| run(seed, &mut figures).err());
    let failures = failures.inspect(|failure| println!("{failure}")).count();
    println!("Seeds {seeds:?}\n{figures}");
    assert_eq!(failures, 0, "so many seeds have failed");
    if seeds.count() as u64 >= default {
        assert_eq!(
            figures.never_reached(required),
            [""; 0],
            "the seeds no longer reach these"
        );
    }
}

/// One thread in simulated time. It also seeds the waits of retries.
pub fn seeded_runtime(seed: u64) -> tokio::runtime::Runtime {
    fastrand::seed(seed);
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
}
