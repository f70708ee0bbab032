//! The rows that are to be deleted, which come in any order and are wanted by file.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::spool::{SpillFile, Spool};

/// Only the positions of one group of files are in memory at a time.
const GROUPS: usize = 32;
const BUFFER_SIZE: usize = 32 << 10;

pub struct Losers {
    groups: Vec<Spool>,
    spill: Arc<SpillFile>,
}

impl Losers {
    pub fn new(spill: &Arc<SpillFile>) -> Self {
        Self {
            groups: (0..GROUPS).map(|_| Spool::default()).collect(),
            spill: spill.clone(),
        }
    }

    /// A row may be added several times.
    pub fn push(&mut self, file: u32, position: u32) -> io::Result<()> {
        let group = &mut self.groups[file as usize % GROUPS];
        group.extend_from_slice(&(u64::from(file) << 32 | u64::from(position)).to_le_bytes());
        if group.memory() > BUFFER_SIZE {
            group.spill(&self.spill)?;
        }
        Ok(())
    }

    /// Each file that has a loser, with all of them.
    pub fn by_file(self) -> impl Iterator<Item = io::Result<(u32, RoaringBitmap)>> {
        self.groups.into_iter().flat_map(|group| {
            let (files, error) = match gather(group) {
                Ok(files) => (files, None),
                Err(error) => (BTreeMap::new(), Some(Err(error))),
            };
            files.into_iter().map(Ok).chain(error)
        })
    }
}

fn gather(mut group: Spool) -> io::Result<BTreeMap<u32, RoaringBitmap>> {
    let mut files = BTreeMap::<u32, RoaringBitmap>::new();
    while group.len() > 0 {
        for bytes in group.pop_front(group.len().min(BUFFER_SIZE))?.as_chunks().0 {
            let place = u64::from_le_bytes(*bytes);
            files
                .entry((place >> 32) as u32)
                .or_default()
                .insert(place as u32);
        }
    }
    Ok(files)
}
