//! Counts what the runs reached, so that a simulation which has gone soft cannot pass.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct Figures(BTreeMap<&'static str, usize>);

impl Figures {
    pub fn add(&mut self, name: &'static str, count: impl Into<usize>) {
        *self.0.entry(name).or_default() += count.into();
    }

    pub fn note(&mut self, name: &'static str) {
        self.add(name, true);
    }

    pub fn merge(&mut self, other: Self) {
        other
            .0
            .into_iter()
            .for_each(|(name, count)| self.add(name, count));
    }

    pub fn never_reached(&self, required: &[&'static str]) -> Vec<&'static str> {
        required
            .iter()
            .copied()
            .filter(|name| self.0.get(name).is_none_or(|&count| count == 0))
            .collect()
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|(name, count)| writeln!(out, "{count:>9} {name}"))
    }
}
