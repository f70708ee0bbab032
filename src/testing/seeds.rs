//! Which seeds a simulation runs.

use std::ops::Range;

pub const DEFAULT_SEEDS: u64 = 300;

/// `SIMULATION_SEEDS` gives a count (`10000`) or a range (`41..42`).
pub fn seeds() -> Range<u64> {
    seeds_or(DEFAULT_SEEDS)
}

pub fn seeds_or(default: u64) -> Range<u64> {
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
