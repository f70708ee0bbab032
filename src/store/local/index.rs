//! Remembers the names in large folders.
//!
//! A disk lists only whole folders. Where partitions share one, each would read all of it to find
//! its own few files.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::errors::unless_missing;
use crate::sync::lock;

/// A smaller folder is read again each time.
const MIN_NAMES: usize = 256;
/// The limit for all folders together, which is about a million names.
const MAX_MEMORY: usize = 16 << 20;
/// What a name in a `BTreeSet` takes beyond its text.
const ADDED_NAME_OVERHEAD: usize = 64;

#[derive(Default)]
pub struct FolderIndex(Mutex<VecDeque<Folder>>);

/// A subfolder's name ends with a slash. Names of deleted files may remain.
struct Folder {
    path: PathBuf,
    /// When another process changes the folder, this no longer matches, and the folder is read
    /// again.
    modified: SystemTime,
    /// The names that were read, each followed by a NUL, and where each starts, in their order.
    text: String,
    starts: Vec<u32>,
    added: BTreeSet<String>,
    memory: usize,
}

impl FolderIndex {
    /// Calls `visit` with each name in `folder` that starts with `prefix`, in no order. A
    /// subfolder's ends with a slash.
    pub fn names(
        &self,
        folder: &Path,
        prefix: &str,
        mut visit: impl FnMut(&str),
    ) -> io::Result<()> {
        let mut folders = lock(&self.0);
        let Some(modified) = modified(folder)? else {
            return Ok(());
        };
        folders.retain(|known| known.path != folder || known.modified == modified);
        if let Some(known) = folders.iter().find(|known| known.path == folder) {
            known.names(prefix).for_each(visit);
            return Ok(());
        }
        let (mut text, mut starts, mut fits) = (String::new(), Vec::new(), true);
        for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let Ok(mut name) = entry.file_name().into_string() else {
                continue;
            };
            if unless_missing(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
                name.push('/');
            }
            if name.starts_with(prefix) {
                visit(&name);
            }
            fits &= text.len() + size_of_val(&starts[..]) < MAX_MEMORY;
            if fits {
                starts.push(text.len() as u32);
                text.extend([&name, "\0"]);
            }
        }
        if fits && starts.len() >= MIN_NAMES {
            folders.push_back(Folder::new(folder, modified, text, starts));
            evict(&mut folders);
        }
        Ok(())
    }

    /// Runs `change`, which adds `name` to `folder`, and keeps the folder's index current.
    pub fn add(
        &self,
        folder: &Path,
        name: String,
        change: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut folders = lock(&self.0);
        let Some(position) = folders.iter().position(|known| known.path == folder) else {
            return change();
        };
        let was_current = modified(folder)? == Some(folders[position].modified);
        change()?;
        match modified(folder)? {
            Some(modified) if was_current => folders[position].add(name, modified),
            _ => {
                folders.remove(position);
            }
        }
        evict(&mut folders);
        Ok(())
    }
}

fn modified(folder: &Path) -> io::Result<Option<SystemTime>> {
    unless_missing(fs::metadata(folder).and_then(|folder| folder.modified()))
}

fn evict(folders: &mut VecDeque<Folder>) {
    while folders.iter().map(|folder| folder.memory).sum::<usize>() > MAX_MEMORY {
        folders.pop_front();
    }
}

fn name_at(text: &str, start: u32) -> &str {
    text[start as usize..]
        .split('\0')
        .next()
        .unwrap_or_default()
}

impl Folder {
    fn new(path: &Path, modified: SystemTime, text: String, mut starts: Vec<u32>) -> Self {
        starts.sort_unstable_by_key(|&start| name_at(&text, start));
        let memory = text.len() + size_of_val(&starts[..]);
        Self {
            path: path.to_owned(),
            modified,
            text,
            starts,
            added: BTreeSet::new(),
            memory,
        }
    }

    fn add(&mut self, name: String, modified: SystemTime) {
        self.memory += name.len() + ADDED_NAME_OVERHEAD;
        self.modified = modified;
        self.added.insert(name);
    }

    /// The names that start with `prefix`. A name may come twice.
    fn names<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let first = self
            .starts
            .partition_point(|&start| name_at(&self.text, start) < prefix);
        let read = self.starts[first..]
            .iter()
            .map(|&start| name_at(&self.text, start));
        let added = self
            .added
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded))
            .map(String::as_str);
        let has_prefix = move |name: &&str| name.starts_with(prefix);
        read.take_while(has_prefix)
            .chain(added.take_while(has_prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_indexed_folder_shows_our_changes_and_those_of_others() {
        let (folder, index) = (tempfile::tempdir().unwrap(), FolderIndex::default());
        let create = |name: &str| fs::write(folder.path().join(name), "");
        let names = || {
            let mut names = BTreeSet::new();
            index
                .names(folder.path(), "7_", |name| {
                    _ = names.insert(name.to_owned())
                })
                .unwrap();
            Vec::from_iter(names)
        };
        (0..MIN_NAMES).for_each(|number| create(&format!("{number}_0")).unwrap());
        assert_eq!(names(), ["7_0"]);
        index
            .add(folder.path(), "7_1".to_owned(), || create("7_1"))
            .unwrap();
        assert_eq!(lock(&index.0)[0].added.len(), 1);
        assert_eq!(names(), ["7_0", "7_1"]);
        fs::create_dir(folder.path().join("7_x")).unwrap();
        // The disk's clock may be too coarse to show a change this soon.
        fs::File::open(folder.path())
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
        assert_eq!(names(), ["7_0", "7_1", "7_x/"]);
    }
}
