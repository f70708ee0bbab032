//! Lists a folder tree in pages, in the order of its keys.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::errors::unless_missing;
use super::index::FolderIndex;
use crate::store::backend::{Cursor, Listed, Listing};

/// The first `size` objects under `prefix` whose keys come after `after`.
///
/// Links to folders are not followed: a file would then have two keys, and metadata under only one.
pub fn page(
    root: &Path,
    index: &FolderIndex,
    prefix: &str,
    after: &str,
    size: usize,
) -> io::Result<Listing> {
    let mut keys = BTreeSet::<String>::new();
    let mut folders =
        BTreeSet::from([prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)].to_owned()]);
    while let Some(folder) = folders.pop_first() {
        let may_add_keys = keys.len() < size || keys.last().is_some_and(|last| *last > folder);
        if !may_add_keys {
            break;
        }
        index.names(
            &root.join(&folder),
            prefix.strip_prefix(&folder).unwrap_or_default(),
            |name| {
                let key = format!("{folder}{name}");
                if name.ends_with('/') {
                    if *key > *after || after.starts_with(&key) {
                        folders.insert(key);
                    }
                } else if *key > *after {
                    keys.insert(key);
                    if keys.len() > size {
                        keys.pop_last();
                    }
                }
            },
        )?;
    }
    let next = keys
        .last()
        .filter(|_| keys.len() == size)
        .cloned()
        .map(Cursor::After);
    let mut objects = Vec::new();
    for key in keys {
        if let Some(file) = unless_missing(fs::symlink_metadata(root.join(&key)))? {
            objects.push(Listed {
                key,
                size: file.len(),
                version: format!("{} {}.{}", file.len(), file.mtime(), file.mtime_nsec()),
            });
        }
    }
    Ok(Listing { objects, next })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_any_size_give_each_key_under_the_prefix_once() {
        let root = tempfile::tempdir().unwrap();
        let wanted = [
            "d/a-1", "d/a.b/c", "d/a/1", "d/a/2/x", "d/a/2/y", "d/a/3", "d/a0", "d/ab/c/d",
        ];
        for path in wanted
            .iter()
            .chain(&["d/b", "e/a"])
            .map(|key| root.path().join(key))
        {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        for size in 1..10 {
            let (mut keys, mut next) = (Vec::new(), Some(Cursor::After(String::new())));
            while let Some(Cursor::After(after)) = next {
                let listing =
                    page(root.path(), &FolderIndex::default(), "d/a", &after, size).unwrap();
                assert!(listing.objects.len() <= size);
                keys.extend(listing.objects.into_iter().map(|object| object.key));
                next = listing.next;
            }
            assert_eq!(keys, wanted, "{size}");
        }
    }
}
