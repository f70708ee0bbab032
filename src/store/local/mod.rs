//! The `file://` store: `DIR/<bucket>/<key>`.
//!
//! Under `DIR/.destination-s3/<bucket>/`, `uploads/` holds unfinished files, and `labels/` holds each
//! object's metadata as JSON, named by the SHA-256 of its key. Later releases must keep reading that.

mod index;
mod listing;
mod mount;

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tracing::debug;

pub use mount::require_mounted_local;

use super::{
    Attempt, Body, Cursor, Listing, NewObject, ObjectMetadata, SentPart, Store, StoreError,
    StoreErrorKind, Upload,
};
use crate::digest::sha256_hex;
use crate::error::{Error, Result};
use crate::sync;
use index::FolderIndex;

const HIDDEN: &str = ".destination-s3";
/// Ties a label to its file, in case someone puts another file at the key.
const SIZE: &str = "size";
/// An unfinished file this old was left by a process that was killed.
const STALE: Duration = Duration::from_secs(7 * 86_400);
/// Each page reads its folders whole, so pages are large.
const PAGE_SIZE: usize = 20_000;

pub struct LocalStore(Arc<Folders>);

struct Folders {
    objects: PathBuf,
    labels: PathBuf,
    uploads: PathBuf,
    lock: PathBuf,
    /// Threads queue here, since all that wait for a file's lock are woken at once.
    turn: Mutex<()>,
    index: FolderIndex,
}

impl LocalStore {
    pub fn open(root: &Path, bucket: &str) -> Result<Self> {
        let hidden = root.join(HIDDEN).join(bucket);
        let mut folders = Folders {
            objects: root.join(bucket),
            labels: hidden.join("labels"),
            uploads: hidden.join("uploads"),
            lock: hidden.join("lock"),
            turn: Mutex::default(),
            index: FolderIndex::default(),
        };
        for folder in [
            &mut folders.objects,
            &mut folders.labels,
            &mut folders.uploads,
        ] {
            *folder = fs::create_dir_all(&folder)
                .and_then(|()| folder.canonicalize())
                .map_err(|error| {
                    let mut failure = explain("create the folder", folder, &error).failure;
                    if error.kind() == ErrorKind::NotADirectory {
                        failure.message = format!(
                            "{} lies under a file. Set s3_endpoint to a folder.",
                            folder.display()
                        );
                    }
                    failure
                })?;
        }
        for entry in fs::read_dir(&folders.uploads)
            .into_iter()
            .flatten()
            .flatten()
        {
            if entry
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE))
            {
                // Left for the next run if it fails.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(Self(Arc::new(folders)))
    }

    async fn run<T: Send + 'static>(
        &self,
        action: &'static str,
        key: &str,
        work: impl FnOnce(&Folders, &str) -> io::Result<T> + Send + 'static,
    ) -> Attempt<T> {
        let (folders, owned_key) = (self.0.clone(), key.to_owned());
        let started = Instant::now();
        let outcome = tokio::task::spawn_blocking(move || work(&folders, &owned_key)).await;
        let outcome = outcome.unwrap_or_else(|error| Err(error.into()));
        debug!(
            "Request to {action} {}: {} in {} ms.",
            self.url(key),
            outcome
                .as_ref()
                .map_or_else(ToString::to_string, |_| "done".to_owned()),
            started.elapsed().as_millis()
        );
        outcome.map_err(|error| explain(action, &self.0.objects.join(key), &error))
    }
}

fn explain(action: &str, path: &Path, error: &io::Error) -> StoreError {
    let what = format!("Could not {action} {}: {error}.", path.display());
    let failure = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            Error::system(format!("{what} Free some space on that disk."))
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Error::config(format!(
            "{what} Set s3_endpoint to a folder that this user may write to."
        )),
        ErrorKind::InvalidInput
        | ErrorKind::InvalidFilename
        | ErrorKind::NotADirectory
        | ErrorKind::IsADirectory => Error::config(format!(
            "{what} Make it a valid file name through s3_bucket_path, s3_path_format or file_name_pattern."
        )),
        _ => Error::system(what),
    };
    StoreError::new(
        if error.kind() == ErrorKind::AlreadyExists {
            StoreErrorKind::Taken
        } else {
            StoreErrorKind::Permanent
        },
        failure,
    )
}

impl Folders {
    fn object(&self, key: &str) -> io::Result<PathBuf> {
        if key.split('/').any(|step| matches!(step, "" | "." | "..")) {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                "a key in a local folder cannot have an empty, . or .. segment",
            ));
        }
        Ok(self.objects.join(key))
    }

    /// A folder may have several spellings, as on a disk that ignores case, so the disk's own one counts.
    fn label(&self, key: &str) -> PathBuf {
        let respelled = key.rsplit_once('/').and_then(|(folder, name)| {
            let real = self.objects.join(folder).canonicalize().ok()?.join(name);
            Some(real.strip_prefix(&self.objects).ok()?.to_str()?.to_owned())
        });
        self.labels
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

    fn write_at(&self, id: &str, offset: u64, body: &Body) -> io::Result<()> {
        let file = OpenOptions::new().write(true).open(self.uploads.join(id))?;
        body.for_each_frame(&mut |at, frame| file.write_all_at(frame, offset + at))?;
        file.sync_data()
    }

    fn create(&self) -> io::Result<String> {
        let id = uuid::Uuid::new_v4().to_string();
        File::create_new(self.uploads.join(&id))?;
        Ok(id)
    }

    fn discard(&self, id: &str) -> io::Result<()> {
        unless_missing(fs::remove_file(self.uploads.join(format!("{id}.label"))))?;
        unless_missing(fs::remove_file(self.uploads.join(id))).map(drop)
    }

    /// Moves a finished file to its key. The label goes first, so no object is ever without one.
    fn publish(
        &self,
        id: &str,
        key: &str,
        label: &ObjectMetadata,
        if_absent: bool,
    ) -> io::Result<()> {
        let (finished, new_label, object) = (
            self.uploads.join(id),
            self.uploads.join(format!("{id}.label")),
            self.object(key)?,
        );
        let mut metadata = label.to_metadata();
        metadata.insert(SIZE.to_owned(), fs::metadata(&finished)?.len().to_string());
        let mut file = File::create(&new_label)?;
        file.write_all(&serde_json::to_vec(&metadata)?)?;
        file.sync_data()?;
        let folder = object.parent().unwrap_or(&self.objects);
        let lock = self.lock()?;
        let missing_folders = folder
            .ancestors()
            .take_while(|folder| !folder.is_dir())
            .count();
        // The deepest folder that exists gains one name: the file's, or that of the first missing folder.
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
            fs::create_dir_all(folder).map_err(|error| {
                if error.kind() == ErrorKind::AlreadyExists {
                    ErrorKind::NotADirectory.into()
                } else {
                    error
                }
            })?;
            match unless_missing(fs::symlink_metadata(&object))? {
                Some(existing) if existing.is_dir() => return Err(ErrorKind::IsADirectory.into()),
                Some(_) if if_absent => return Err(ErrorKind::AlreadyExists.into()),
                _ => {}
            }
            fs::rename(&new_label, self.label(key))?;
            fs::rename(&finished, &object)
        })?;
        drop(lock);
        folder
            .ancestors()
            .take(missing_folders + 1)
            .chain([self.labels.as_path()])
            .try_for_each(|folder| File::open(folder)?.sync_all())
    }

    fn head(&self, key: &str) -> io::Result<Option<ObjectMetadata>> {
        let Some(file) =
            unless_missing(fs::metadata(self.object(key)?))?.filter(fs::Metadata::is_file)
        else {
            return Ok(None);
        };
        let metadata: HashMap<String, String> = match unless_missing(fs::read(self.label(key)))? {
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

    fn delete(&self, key: &str) -> io::Result<()> {
        let object = self.object(key)?;
        let _lock = self.lock()?;
        unless_missing(fs::remove_file(&object))?;
        unless_missing(fs::remove_file(self.label(key)))?;
        // A bucket has no empty folders. The first that is not empty ends the climb.
        let _ = object
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.objects)
            .try_for_each(fs::remove_dir);
        Ok(())
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

#[async_trait]
impl Store for LocalStore {
    fn url(&self, key: &str) -> String {
        format!("file://{}/{key}", self.0.objects.display())
    }

    async fn put(&self, key: &str, body: Body, object: &NewObject, if_absent: bool) -> Attempt<()> {
        let label = object.label.clone();
        self.run("write", key, move |folders, key| {
            let id = folders.create()?;
            let outcome = folders
                .write_at(&id, 0, &body)
                .and_then(|()| folders.publish(&id, key, &label, if_absent));
            // The first error is the one to report.
            outcome.inspect_err(|_| drop(folders.discard(&id)))
        })
        .await
    }

    async fn create_upload(&self, key: &str, _: &NewObject) -> Attempt<String> {
        self.run("write", key, |folders, key| {
            folders.object(key).and_then(|_| folders.create())
        })
        .await
    }

    async fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        offset: u64,
        body: Body,
    ) -> Attempt<SentPart> {
        let id = upload.id.clone();
        self.run("write", &upload.key, move |folders, _| {
            folders.write_at(&id, offset, &body)
        })
        .await?;
        Ok(SentPart {
            number,
            ..SentPart::default()
        })
    }

    async fn complete_upload(
        &self,
        upload: &Upload,
        _: &[SentPart],
        if_absent: bool,
    ) -> Attempt<()> {
        let (id, label) = (upload.id.clone(), upload.object.label.clone());
        self.run("write", &upload.key, move |folders, key| {
            folders.publish(&id, key, &label, if_absent)
        })
        .await
    }

    async fn abort_upload(&self, upload: &Upload) -> Attempt<()> {
        let id = upload.id.clone();
        self.run("discard the unfinished", &upload.key, move |folders, _| {
            folders.discard(&id)
        })
        .await
    }

    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>> {
        self.run("read the metadata of", key, Folders::head).await
    }

    async fn list(&self, prefix: &str, cursor: &Cursor) -> Attempt<Listing> {
        let after = if let Cursor::After(key) = cursor {
            key.clone()
        } else {
            String::new()
        };
        self.run("list", prefix, move |folders, prefix| {
            listing::page(&folders.objects, &folders.index, prefix, &after, PAGE_SIZE)
        })
        .await
    }

    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>> {
        let keys = keys.to_vec();
        self.run("delete in", "", |folders, _| {
            Ok(keys
                .into_iter()
                .filter(|key| folders.delete(key).is_err())
                .collect())
        })
        .await
    }

    async fn delete(&self, key: &str) -> Attempt<()> {
        self.run("delete", key, Folders::delete).await
    }
}
