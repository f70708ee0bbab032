//! Counts what the runs reached, so that a simulation which has gone soft cannot pass.

use std::collections::BTreeMap;
use std::fmt;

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

    pub fn never_reached(&self) -> Vec<&'static str> {
        REQUIRED
            .into_iter()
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
