//! The blocking file operations behind the local store.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;

use super::errors::{explain, unless_missing};
use super::index::FolderIndex;
use super::listing;
use super::writer::FileWriter;
use crate::digest::sha256_hex;
use crate::error::{Error, Result};
use crate::store::backend::{Listing, Versioned};
use crate::store::metadata::ObjectMetadata;
use crate::store::payload::Body;
use crate::sync;

const HIDDEN: &str = ".destination-s3";
/// Ties metadata to its file, in case someone puts another file at the key.
const SIZE: &str = "size";
/// An unfinished file this old was left by a process that was killed.
const STALE: Duration = Duration::from_secs(7 * 86_400);
/// Each page reads its folders whole, so pages are large.
const PAGE_SIZE: usize = 20_000;

/// What a key must hold for a write to go ahead.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    Anything,
    Absent,
    Version(&'a str),
}

impl Condition<'_> {
    pub fn absent_if(if_absent: bool) -> Self {
        if if_absent {
            Self::Absent
        } else {
            Self::Anything
        }
    }
}

/// The folders of one bucket.
pub struct Folders {
    pub objects: PathBuf,
    metadata: PathBuf,
    uploads: PathBuf,
    lock: PathBuf,
    /// Threads queue here, since all that wait for a file's lock are woken at once.
    turn: Mutex<()>,
    index: FolderIndex,
    writer: FileWriter,
    /// Keeps apart the staged metadata of two processes that complete one upload.
    process: uuid::Uuid,
}

impl Folders {
    /// Creates the folders of `bucket` under `root`.
    pub fn open(root: &Path, bucket: &str) -> Result<Self> {
        Self::new(root, bucket, open_folder)
    }

    /// Takes the folders as they are, even if they are missing.
    pub fn find(root: &Path, bucket: &str) -> Result<Self> {
        Self::new(root, bucket, find_folder)
    }

    fn new(root: &Path, bucket: &str, locate: fn(&Path) -> Result<PathBuf>) -> Result<Self> {
        let hidden = root.join(HIDDEN).join(bucket);
        Ok(Self {
            objects: locate(&root.join(bucket))?,
            metadata: locate(&hidden.join("labels"))?,
            uploads: locate(&hidden.join("uploads"))?,
            lock: hidden.join("lock"),
            turn: Mutex::default(),
            index: FolderIndex::default(),
            writer: FileWriter::default(),
            process: uuid::Uuid::new_v4(),
        })
    }

    /// Removes the uploads of killed processes. One that cannot be removed is left for the next
    /// run.
    pub fn remove_stale_uploads(&self) {
        let Ok(entries) = fs::read_dir(&self.uploads) else {
            return;
        };
        for entry in entries.flatten() {
            let modified = entry.metadata().and_then(|file| file.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    pub fn object(&self, key: &str) -> io::Result<PathBuf> {
        if key.split('/').any(|step| matches!(step, "" | "." | "..")) {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                "a key in a local folder cannot have an empty, . or .. segment",
            ));
        }
        Ok(self.objects.join(key))
    }

    /// The file that holds a key's metadata. On a disk that ignores case a folder has several
    /// spellings, so the name is hashed from the disk's own.
    fn metadata_file(&self, key: &str) -> PathBuf {
        let respelled = key.rsplit_once('/').and_then(|(folder, name)| {
            let real = self.objects.join(folder).canonicalize().ok()?.join(name);
            Some(real.strip_prefix(&self.objects).ok()?.to_str()?.to_owned())
        });
        self.metadata
            .join(sha256_hex(respelled.as_deref().unwrap_or(key), 64))
    }

    /// Keeps other threads and processes from changing objects until it is dropped.
    fn lock(&self) -> io::Result<(File, MutexGuard<'_, ()>)> {
        let turn = sync::lock(&self.turn);
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(&self.lock)?;
        file.lock()?;
        Ok((file, turn))
    }

    pub fn write_at(&self, id: &str, offset: u64, body: &Body) -> io::Result<()> {
        let file = OpenOptions::new().write(true).open(self.uploads.join(id))?;
        self.writer.write(id, file, offset, body)
    }

    /// Makes what has been written to the upload durable.
    pub fn flush(&self, id: &str) -> io::Result<()> {
        self.writer.flush(id)
    }

    /// Starts an upload and returns its id.
    pub fn create(&self) -> io::Result<String> {
        let id = uuid::Uuid::new_v4().to_string();
        File::create_new(self.uploads.join(&id))?;
        Ok(id)
    }

    pub fn discard(&self, id: &str) -> io::Result<()> {
        self.writer.forget(id);
        unless_missing(fs::remove_file(self.staged_metadata(id)))?;
        unless_missing(fs::remove_file(self.uploads.join(id))).map(drop)
    }

    /// Moves a finished upload to its key and flushes the move to disk. The metadata moves first,
    /// so no object is ever without it.
    pub fn publish(
        &self,
        id: &str,
        key: &str,
        metadata: &ObjectMetadata,
        condition: Condition,
    ) -> io::Result<()> {
        let object = self.object(key)?;
        self.stage_metadata(id, metadata)?;
        let folder = object.parent().unwrap_or(&self.objects);
        let lock = self.lock()?;
        let missing_folders = folder
            .ancestors()
            .take_while(|folder| !folder.is_dir())
            .count();
        // The deepest folder that exists gains one name: the file's, or that of the first missing
        // folder.
        let grown = folder
            .ancestors()
            .nth(missing_folders)
            .unwrap_or(&self.objects);
        let name = key.rsplit('/').nth(missing_folders).unwrap_or_default();
        let name = if missing_folders == 0 {
            name.to_owned()
        } else {
            format!("{name}/")
        };
        self.index.add(grown, name, || {
            create_folders(folder)?;
            self.check(key, &object, condition)?;
            // Another process may have completed the upload, and the metadata must stay as it is.
            fs::metadata(self.uploads.join(id))?;
            fs::rename(self.staged_metadata(id), self.metadata_file(key))?;
            fs::rename(self.uploads.join(id), &object)
        })?;
        drop(lock);
        folder
            .ancestors()
            .take(missing_folders + 1)
            .chain([self.metadata.as_path()])
            .try_for_each(|folder| File::open(folder)?.sync_all())
    }

    fn check(&self, key: &str, object: &Path, condition: Condition) -> io::Result<()> {
        let existing = unless_missing(fs::symlink_metadata(object))?;
        if existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            return Err(ErrorKind::IsADirectory.into());
        }
        let is_met = match condition {
            Condition::Anything => true,
            Condition::Absent => existing.is_none(),
            Condition::Version(version) => self.get(key)?.is_some_and(|now| now.version == version),
        };
        if is_met {
            Ok(())
        } else {
            Err(ErrorKind::AlreadyExists.into())
        }
    }

    pub fn put(
        &self,
        key: &str,
        body: &Body,
        metadata: &ObjectMetadata,
        condition: Condition,
    ) -> io::Result<()> {
        let id = self.create()?;
        let outcome = self
            .write_at(&id, 0, body)
            .and_then(|()| self.flush(&id))
            .and_then(|()| self.publish(&id, key, metadata, condition));
        if outcome.is_err() {
            // The first error is the one to report.
            let _ = self.discard(&id);
        }
        outcome
    }

    pub fn get(&self, key: &str) -> io::Result<Option<Versioned>> {
        let body = unless_missing(fs::read(self.object(key)?))?;
        Ok(body.map(|body| Versioned {
            version: version_of(&body),
            body: body.into(),
        }))
    }

    pub fn get_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Bytes>> {
        let Some(file) = unless_missing(File::open(self.object(key)?))? else {
            return Ok(None);
        };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start)?;
        Ok(Some(bytes.into()))
    }

    pub fn swap(&self, key: &str, body: Bytes, expected: Option<&str>) -> io::Result<String> {
        let (version, body): (_, Body) = (version_of(&body), Arc::new(body));
        let condition = expected.map_or(Condition::Absent, Condition::Version);
        self.put(key, &body, &ObjectMetadata::default(), condition)?;
        Ok(version)
    }

    /// Writes an upload's metadata beside it, ready to be moved into place.
    fn stage_metadata(&self, id: &str, metadata: &ObjectMetadata) -> io::Result<()> {
        let size = fs::metadata(self.uploads.join(id))?.len();
        let mut entries = metadata.to_metadata();
        entries.insert(SIZE.to_owned(), size.to_string());
        let mut file = File::create(self.staged_metadata(id))?;
        file.write_all(&serde_json::to_vec(&entries)?)?;
        file.sync_data()
    }

    fn staged_metadata(&self, id: &str) -> PathBuf {
        self.uploads.join(format!("{id}.{}.label", self.process))
    }

    pub fn list(&self, prefix: &str, after: &str) -> io::Result<Listing> {
        listing::page(&self.objects, &self.index, prefix, after, PAGE_SIZE)
    }

    pub fn head(&self, key: &str) -> io::Result<Option<ObjectMetadata>> {
        let Some(file) =
            unless_missing(fs::metadata(self.object(key)?))?.filter(fs::Metadata::is_file)
        else {
            return Ok(None);
        };
        let metadata: HashMap<String, String> =
            match unless_missing(fs::read(self.metadata_file(key)))? {
                Some(json) => serde_json::from_slice(&json)?,
                None => HashMap::new(),
            };
        let is_of_this_file = metadata.get(SIZE) == Some(&file.len().to_string());
        Ok(Some(if is_of_this_file {
            ObjectMetadata::from_metadata(&metadata)
        } else {
            ObjectMetadata::default()
        }))
    }

    pub fn delete(&self, key: &str) -> io::Result<()> {
        let object = self.object(key)?;
        let _lock = self.lock()?;
        unless_missing(fs::remove_file(&object))?;
        unless_missing(fs::remove_file(self.metadata_file(key)))?;
        // A bucket has no empty folders. Removal stops at the first parent that is not empty.
        let _ = object
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.objects)
            .try_for_each(fs::remove_dir);
        Ok(())
    }
}

fn version_of(body: &[u8]) -> String {
    sha256_hex(body, 32)
}

/// The folder's absolute path, whether or not it exists.
fn find_folder(folder: &Path) -> Result<PathBuf> {
    let found = unless_missing(folder.canonicalize());
    found
        .and_then(|found| found.map_or_else(|| std::path::absolute(folder), Ok))
        .map_err(|error| explain("find the folder", folder, error).into())
}

/// Creates `folder` if it is missing, and returns its canonical path.
fn open_folder(folder: &Path) -> Result<PathBuf> {
    let opened = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    opened.map_err(|error| {
        if error.kind() != ErrorKind::NotADirectory {
            return explain("create the folder", folder, error).into();
        }
        let folder = folder.display();
        Error::config(format!(
            "{folder} lies under a file. Set s3_endpoint to a folder."
        ))
        .caused_by(error)
    })
}

/// A file in the folder's place is not reported as `AlreadyExists`, which would mean a taken key.
fn create_folders(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => ErrorKind::NotADirectory.into(),
        _ => error,
    })
}
