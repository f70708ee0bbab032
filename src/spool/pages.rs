//! Tracks which pages of the spill are in use.

use std::collections::BTreeSet;

/// Hands out the lowest free page, so that the end of the file empties first and can be cut off.
#[derive(Default)]
pub struct PageAllocator {
    /// The free pages below `end`.
    free: BTreeSet<u32>,
    end: u32,
}

impl PageAllocator {
    /// One more than the highest page in use.
    pub fn end(&self) -> u32 {
        self.end
    }

    #[cfg(test)]
    pub fn used(&self) -> usize {
        self.end as usize - self.free.len()
    }

    /// Returns `None` if `limit` pages are in use.
    pub fn allocate(&mut self, limit: u64) -> Option<u32> {
        if !self.free.is_empty() {
            return self.free.pop_first();
        }
        if u64::from(self.end) >= limit {
            return None;
        }
        self.end += 1;
        Some(self.end - 1)
    }

    pub fn release(&mut self, pages: impl Iterator<Item = u32>) {
        self.free.extend(pages);
        while self.free.last().is_some_and(|last| last + 1 == self.end) {
            self.free.pop_last();
            self.end -= 1;
        }
    }
}
