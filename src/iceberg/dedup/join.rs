//! Finds the winner among the rows of each new key. If the keys do not fit in memory, both sides
//! are split by their hash, and joined part by part.

use std::io;
use std::sync::Arc;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry as Place;

use super::entries::{Entry, EntryLog, for_each_entry};
use super::losers::Losers;
use crate::spool::{Frozen, SpillFile};

/// What a key takes in memory, with its place in the table and a short cursor.
const KEY_MEMORY: usize = size_of::<Best>() + 24;
const MAX_PARTS: usize = 128;
/// Each split takes 16 of the upper bits of the hash. After this many, a part holds a single key.
const MAX_DEPTH: u32 = 4;

/// Shows its argument every entry of one side. It can be called again.
pub type Side<'a> = &'a dyn Fn(&mut dyn FnMut(Entry) -> io::Result<()>) -> io::Result<()>;

pub struct Join<'a> {
    pub memory: usize,
    pub spill: &'a Arc<SpillFile>,
    pub losers: &'a mut Losers,
}

/// The row that has won its key so far.
struct Best {
    hash: [u64; 2],
    arrival: u64,
    file: u32,
    position: u32,
    cursor: std::ops::Range<u32>,
    is_delete: bool,
}

#[derive(Default)]
struct Winners {
    places: HashTable<u32>,
    all: Vec<Best>,
    cursors: Vec<u8>,
}

impl Join<'_> {
    /// Adds to the losers every row of a key in `new` but the one with the greatest cursor, and
    /// then the greatest arrival; and that one too if it is a delete. `new` has `count` entries.
    pub fn run(&mut self, new: Side, old: Side, count: u64) -> io::Result<()> {
        self.run_at(0, new, old, count)
    }

    fn run_at(&mut self, depth: u32, new: Side, old: Side, count: u64) -> io::Result<()> {
        let needed = (count as usize).saturating_mul(KEY_MEMORY);
        // A part may be large only because one key has many rows.
        if needed <= self.memory || depth > 0 {
            let limit = if depth < MAX_DEPTH {
                self.memory
            } else {
                usize::MAX
            };
            match self.in_memory(new, old, needed.min(self.memory) / KEY_MEMORY, limit) {
                // The losers so far have lost to real rows, so they stand.
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory && depth < MAX_DEPTH => {}
                outcome => return outcome,
            }
        }
        let parts = (needed / self.memory.max(1))
            .saturating_mul(2)
            .clamp(4, MAX_PARTS);
        let (new, old) = (
            self.split(new, depth, parts)?,
            self.split(old, depth, parts)?,
        );
        for ((new, count), (old, _)) in new
            .into_iter()
            .zip(old)
            .filter(|((_, count), _)| *count > 0)
        {
            self.run_at(
                depth + 1,
                &|visit| for_each_entry(&new, visit),
                &|visit| for_each_entry(&old, visit),
                count,
            )?;
        }
        Ok(())
    }

    fn split(&self, side: Side, depth: u32, parts: usize) -> io::Result<Vec<(Frozen, u64)>> {
        let mut logs: Vec<EntryLog> = (0..parts).map(|_| EntryLog::new(self.spill)).collect();
        side(&mut |entry| {
            let bits = (entry.hash() >> (112 - 16 * depth)) as u16;
            logs[(usize::from(bits) * parts) >> 16].push(entry)
        })?;
        let finish = |log: EntryLog| {
            let count = log.count;
            Ok((log.finish()?, count))
        };
        logs.into_iter().map(finish).collect()
    }

    fn in_memory(&mut self, new: Side, old: Side, capacity: usize, limit: usize) -> io::Result<()> {
        let mut winners = Winners {
            places: HashTable::with_capacity(capacity),
            all: Vec::with_capacity(capacity),
            cursors: Vec::new(),
        };
        for (side, adds_keys) in [(new, true), (old, false)] {
            side(&mut |entry| {
                if let Some((file, position)) = winners.enter(entry, adds_keys) {
                    self.losers.push(file, position)?;
                }
                let is_full = winners.all.len() * (KEY_MEMORY - 12) + winners.cursors.len() > limit;
                if is_full {
                    Err(io::ErrorKind::OutOfMemory.into())
                } else {
                    Ok(())
                }
            })?;
        }
        let mut deletes = winners.all.iter().filter(|best| best.is_delete);
        deletes.try_for_each(|best| self.losers.push(best.file, best.position))
    }
}

impl Winners {
    /// Returns the file and the position of the row that this makes lose.
    #[inline]
    fn enter(&mut self, entry: Entry, adds_key: bool) -> Option<(u32, u32)> {
        let Self {
            places,
            all,
            cursors,
        } = self;
        let hash = [entry.hash() as u64, (entry.hash() >> 64) as u64];
        let is_its = |&place: &u32| all[place as usize].hash == hash;
        let place = if adds_key {
            match places.entry(hash[0], is_its, |&place| all[place as usize].hash[0]) {
                Place::Occupied(known) => *known.get(),
                Place::Vacant(free) => {
                    free.insert(all.len() as u32);
                    all.push(Best::new(entry, hash, 0..0, cursors));
                    return None;
                }
            }
        } else {
            *places.find(hash[0], is_its)?
        };
        let best = &mut all[place as usize];
        let cursor = &cursors[best.cursor.start as usize..best.cursor.end as usize];
        if (entry.cursor(), entry.arrival) <= (cursor, best.arrival) {
            return Some((entry.file, entry.position));
        }
        let loser = (best.file, best.position);
        *best = Best::new(entry, hash, best.cursor.clone(), cursors);
        Some(loser)
    }
}

impl Best {
    /// Its cursor goes to `free` if it fits there, so that many rows of one key take no more room.
    #[inline]
    fn new(
        entry: Entry,
        hash: [u64; 2],
        free: std::ops::Range<u32>,
        cursors: &mut Vec<u8>,
    ) -> Self {
        let (cursor, mut start) = (entry.cursor(), free.start as usize);
        if cursor.len() <= free.len() {
            cursors[start..start + cursor.len()].copy_from_slice(cursor);
        } else {
            start = cursors.len();
            cursors.extend_from_slice(cursor);
        }
        Self {
            hash,
            arrival: entry.arrival,
            file: entry.file,
            position: entry.position,
            cursor: start as u32..(start + cursor.len()) as u32,
            is_delete: entry.is_delete(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::prelude::*;

    use super::*;
    use crate::iceberg::rows::{KeyHasher, Scalar};
    use crate::pipeline::TextOrder;

    /// A key, a cursor, and whether it is a delete.
    type Row = (u8, Option<String>, bool);

    fn rows(may_delete: bool) -> impl Strategy<Value = Vec<Row>> {
        let is_delete = prop::bool::weighted(if may_delete { 0.2 } else { 0.0 });
        prop::collection::vec((0..60u8, prop::option::of("[ab]{0,3}"), is_delete), 0..200)
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn any_memory_gives_the_losers_of_a_plain_comparison(old in rows(false), new in rows(true), memory in 100..20_000usize) {
            let all: Vec<&Row> = old.iter().chain(&new).collect();
            let mut best = BTreeMap::new();
            for (place, (key, cursor, _)) in all.iter().enumerate() {
                let entry = best.entry(key).or_insert((cursor, place));
                *entry = (*entry).max((cursor, place));
            }
            let loses = |&place: &usize| {
                let (key, _, is_delete) = all[place];
                new.iter().any(|row| row.0 == *key) && (*is_delete || best[key].1 != place)
            };
            let expected: BTreeSet<usize> = (0..all.len()).filter(loses).collect();

            let (hasher, spill) = (KeyHasher::random(), Arc::new(SpillFile::new(std::env::temp_dir(), u64::MAX)));
            let feed = |places: std::ops::Range<usize>, visit: &mut dyn FnMut(Entry) -> io::Result<()>| {
                places.rev().try_for_each(|place| {
                    let ((key, cursor, is_delete), mut identity) = (all[place], Vec::new());
                    let cursor = cursor.as_ref().map_or(Scalar::Null, |text| Scalar::Bytes(text.as_bytes()));
                    KeyHasher::push_identity(hasher.hash([Scalar::Int((*key).into())].into_iter()), *is_delete, cursor, TextOrder::Bytewise, &mut identity);
                    visit(Entry { file: place as u32 % 50, position: place as u32 / 50, arrival: place as u64, identity: &identity })
                })
            };
            let mut losers = Losers::new(&spill);
            let mut join = Join { memory, spill: &spill, losers: &mut losers };
            join.run(&|visit| feed(old.len()..all.len(), visit), &|visit| feed(0..old.len(), visit), new.len() as u64).unwrap();
            let files = losers.by_file().map(Result::unwrap);
            let found = files.flat_map(|(file, positions)| positions.into_iter().map(move |position| (position * 50 + file) as usize));
            prop_assert_eq!(found.collect::<BTreeSet<_>>(), expected);
        }
    }
}
