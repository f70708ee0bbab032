//! Finds an open file by its partition, as each row must, or by its id.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smol_str::SmolStr;

use super::ids::{FileId, PlanId, SplitId};

/// What the rows of one open file have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Destination<'a> {
    pub plan: PlanId,
    pub split: Option<SplitId>,
    pub partition: &'a str,
}

/// With thousands of files, each pointer that a row follows is a cache miss. So a short partition
/// lies in the table itself, and the table leads straight to the file.
struct Entry<F> {
    plan: PlanId,
    split: Option<SplitId>,
    partition: SmolStr,
    id: FileId,
    file: Box<F>,
}

impl<F> Entry<F> {
    #[inline]
    fn destination(&self) -> Destination<'_> {
        Destination {
            plan: self.plan,
            split: self.split,
            partition: &self.partition,
        }
    }
}

pub struct FileMap<F> {
    entries: HashTable<Entry<F>>,
    /// Each file's hash in `entries`.
    hashes: HashMap<FileId, u64>,
    hasher: RandomState,
    next_id: FileId,
}

impl<F> FileMap<F> {
    pub fn new() -> Self {
        Self {
            entries: HashTable::new(),
            hashes: HashMap::default(),
            hasher: RandomState::default(),
            next_id: 0,
        }
    }

    /// Ids rise in the order in which files are added.
    #[inline]
    pub fn get_or_add(&mut self, to: Destination, new: impl FnOnce(FileId) -> F) -> &mut F {
        let hash = self.hasher.hash_one(to);
        let entry = self.entries.entry(
            hash,
            |entry| entry.destination() == to,
            |entry| self.hasher.hash_one(entry.destination()),
        );
        let entry = entry.or_insert_with(|| {
            let id = self.next_id;
            self.next_id += 1;
            self.hashes.insert(id, hash);
            Entry {
                plan: to.plan,
                split: to.split,
                partition: to.partition.into(),
                id,
                file: Box::new(new(id)),
            }
        });
        &mut entry.into_mut().file
    }

    pub fn find(&self, to: Destination) -> Option<FileId> {
        let hash = self.hasher.hash_one(to);
        Some(
            self.entries
                .find(hash, |entry| entry.destination() == to)?
                .id,
        )
    }

    pub fn get(&self, id: FileId) -> Option<&F> {
        let hash = *self.hashes.get(&id)?;
        Some(&self.entries.find(hash, |entry| entry.id == id)?.file)
    }

    pub fn get_mut(&mut self, id: FileId) -> Option<&mut F> {
        let hash = *self.hashes.get(&id)?;
        Some(&mut self.entries.find_mut(hash, |entry| entry.id == id)?.file)
    }

    pub fn remove(&mut self, id: FileId) -> Option<F> {
        let hash = self.hashes.remove(&id)?;
        let entry = self.entries.find_entry(hash, |entry| entry.id == id).ok()?;
        Some(*entry.remove().0.file)
    }

    pub fn iter(&self) -> impl Iterator<Item = &F> {
        self.entries.iter().map(|entry| &*entry.file)
    }
}
