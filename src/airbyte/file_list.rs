//! Lists of a stream's files. There may be millions, so the lists spill.

use std::io;
use std::sync::Arc;

use bytes::Buf;

use super::overflow::Overflow;
use crate::error::Result;
use crate::pipeline::{Reservation, Share};
use crate::spool::Spool;

/// What all lists of a sync may keep in memory.
const MEMORY: usize = 2 << 20;
/// An entry starts with three numbers: its size, its rows and the length of its key.
const HEAD: usize = 3 * size_of::<u64>();
const UNKNOWN_ROWS: u64 = u64::MAX;

#[derive(Debug, PartialEq, Eq)]
pub struct ListedFile {
    pub key: String,
    pub size: u64,
    /// `None` for a file of records that another run wrote. A transferred file has 0.
    pub rows: Option<u64>,
}

impl ListedFile {
    /// A file of records is never empty.
    pub fn is_transferred(&self) -> bool {
        self.rows == Some(0)
    }
}

/// Makes lists that share one allowance of memory.
#[derive(Clone)]
pub struct FileLists {
    memory: Arc<Share>,
    pub overflow: Arc<Overflow>,
}

/// Files in the order in which they were pushed. It is read by popping, since a spill can be read
/// only from its front.
pub struct FileList {
    entries: Spool,
    count: u64,
    memory: Reservation,
    lists: FileLists,
}

impl FileLists {
    pub fn new(overflow: Arc<Overflow>) -> Self {
        Self {
            memory: Share::new(MEMORY),
            overflow,
        }
    }

    pub fn empty(&self) -> FileList {
        FileList {
            entries: Spool::default(),
            count: 0,
            memory: self.memory.reserve(0),
            lists: self.clone(),
        }
    }
}

impl FileList {
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn push(&mut self, file: &ListedFile) {
        let head = [
            file.size,
            file.rows.unwrap_or(UNKNOWN_ROWS),
            file.key.len() as u64,
        ];
        self.entries
            .extend_from_slice(head.map(u64::to_be_bytes).as_flattened());
        self.entries.extend_from_slice(file.key.as_bytes());
        self.count += 1;
        self.memory.resize(self.entries.memory());
        if !self.lists.memory.has_room_for(0) {
            self.lists.overflow.spill(&mut self.entries);
            self.memory.resize(self.entries.memory());
        }
    }

    pub fn pop(&mut self) -> Result<Option<ListedFile>> {
        if self.count == 0 {
            return Ok(None);
        }
        let file = self
            .read()
            .map_err(|error| self.lists.overflow.read_error("A list of files", error))?;
        self.count -= 1;
        Ok(Some(file))
    }

    fn read(&mut self) -> io::Result<ListedFile> {
        let mut head = &self.entries.pop_front(HEAD)?[..];
        let (size, rows, key_length) = (head.get_u64(), head.get_u64(), head.get_u64());
        let key = self.entries.pop_front(key_length as usize)?;
        Ok(ListedFile {
            key: String::from_utf8(key).map_err(io::Error::other)?,
            size,
            rows: (rows != UNKNOWN_ROWS).then_some(rows),
        })
    }

    /// Shows `keep` each file in order, and removes those that it refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&ListedFile) -> bool) -> Result<()> {
        for _ in 0..self.count {
            if let Some(file) = self.pop()?.filter(&mut keep) {
                self.push(&file);
            }
        }
        Ok(())
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&ListedFile)) -> Result<()> {
        self.retain(|file| {
            visit(file);
            true
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spool::SpillFile;

    #[test]
    fn a_long_list_keeps_its_order_within_its_memory() {
        let spill = Arc::new(SpillFile::new(std::env::temp_dir(), 1 << 30));
        let lists = FileLists::new(Overflow::new(spill.clone()));
        let file = |number: u64| ListedFile {
            key: format!("d/订单/{number:0200}"),
            size: number,
            rows: number.checked_sub(10),
        };
        let mut list = lists.empty();
        (0..30_000).for_each(|number| list.push(&file(number)));
        assert!(spill.used() > 0 && list.entries.memory() <= MEMORY);

        list.retain(|file| file.size % 3 == 0).unwrap();
        assert_eq!(list.count(), 10_000);
        for number in (0..30_000).step_by(3) {
            assert_eq!(list.pop().unwrap(), Some(file(number)));
        }
        assert_eq!(list.pop().unwrap(), None);
    }
}
