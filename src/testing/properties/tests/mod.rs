//! Checks the properties on the same inputs every time.

mod generator;
mod mutations;
mod round_trips;
mod sizes;
