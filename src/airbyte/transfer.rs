//! File transfer: a staged file goes to the bucket byte for byte, and is then deleted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tracing::warn;

use super::plan::SyncPlan;
use crate::error::{Error, Result};
use crate::format::FILE_PATH;
use crate::json::text;
use crate::layout::Fit;
use crate::pipeline::{AttachedFile, Attachment, StreamId};
use crate::store::{Body, Bucket, FileRange, WriteMode};
use crate::value::Record;

pub struct Transfer {
    pub stream: StreamId,
    pub staged: PathBuf,
    pub key: String,
    pub has_row: bool,
}

impl Transfer {
    pub fn into_attachment(self, plan: Arc<SyncPlan>) -> Attachment {
        let Self {
            stream,
            staged,
            key,
            has_row,
        } = self;
        Attachment {
            plan: stream,
            content_type: mime_guess::from_path(&key)
                .first_raw()
                .unwrap_or("application/octet-stream"),
            key,
            counts_as_record: !has_row,
            open: Box::new(move || Ok(Box::new(Staged::open(&staged, stream, plan)?))),
        }
    }
}

/// The record's text, with the key of its file as the last field.
pub fn with_file_path(record: &Record, key: &str) -> String {
    let mut data = b"{".to_vec();
    for (name, value) in record
        .data
        .members()
        .filter(|(name, _)| !name.is(FILE_PATH))
    {
        data.extend([name.raw_bytes(), b":", value.raw_bytes(), b","].concat());
    }
    text::push_quoted(FILE_PATH, &mut data);
    data.push(b':');
    text::push_quoted(key, &mut data);
    data.push(b'}');
    String::from_utf8_lossy(&data).into_owned()
}

/// A file that is known to lie in the staging folder.
struct Staged {
    path: PathBuf,
    file: Arc<File>,
    size: u64,
    version: Version,
    stream: StreamId,
    plan: Arc<SyncPlan>,
}

/// The inode and the time of the last change.
type Version = (u64, i64, i64);

fn version(file: &fs::Metadata) -> Version {
    (file.ino(), file.mtime(), file.mtime_nsec())
}

impl Staged {
    /// Links are followed before the check, so none can lead outside.
    fn open(named: &Path, stream: StreamId, plan: Arc<SyncPlan>) -> Result<Self> {
        let staging_folder = &plan.staging_folder;
        let unreadable = |error: io::Error| {
            Error::system(format!(
                "the staged file {} cannot be read: {error}. Check that the staging volume is \
                 shared with the source.",
                named.display()
            ))
            .caused_by(error)
        };
        let path = staging_folder
            .join(named)
            .canonicalize()
            .map_err(unreadable)?;
        let details = fs::metadata(&path).map_err(unreadable)?;
        if !staging_folder
            .canonicalize()
            .is_ok_and(|folder| path.starts_with(folder))
            || !details.is_file()
        {
            return Err(Error::system(format!(
                "{} is not a file inside the staging folder {}. Set AIRBYTE_STAGING_DIRECTORY to \
                 the folder that the source stages files in.",
                named.display(),
                staging_folder.display()
            )));
        }
        Ok(Self {
            file: Arc::new(File::open(&path).map_err(unreadable)?),
            size: details.len(),
            version: version(&details),
            path,
            stream,
            plan,
        })
    }

    /// Leaves a newer copy that the source has staged meanwhile, whose own record is still to come.
    fn remove(&self) -> io::Result<()> {
        if version(&fs::metadata(&self.path)?) == self.version {
            fs::remove_file(&self.path)
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl AttachedFile for Staged {
    fn size(&self) -> u64 {
        self.size
    }

    fn range(&self, start: u64, length: u64) -> Body {
        Arc::new(FileRange {
            file: self.file.clone(),
            start,
            size: length,
        })
    }

    /// A newer copy replaces an older one, but never a file of records or another stream's object.
    async fn write_mode(&self, bucket: &Bucket, key: &str) -> Result<WriteMode> {
        let Some(existing) = bucket.head(key).await? else {
            return Ok(WriteMode::New);
        };
        let own = &self.plan.streams[self.stream].plan;
        let is_older_copy = match existing.stream {
            Some(_) => existing.is_transferred && existing.stream == own.metadata.stream,
            // Airbyte's connector marks neither kind of object, so only the key tells them apart.
            None => self
                .plan
                .streams
                .iter()
                .all(|stream| stream.plan.layout.fit(key) < Fit::OtherExtension),
        };
        if is_older_copy {
            return Ok(WriteMode::Replace);
        }
        Err(Error::config(format!(
            "A transferred file of stream {} would replace {key}, which holds records or belongs \
             to another stream. Rename the file at the source, or change s3_path_format or \
             file_name_pattern.",
            own.name
        )))
    }

    fn on_stored(&self) {
        if self.plan.is_dry_run {
            return;
        }
        if let Err(error) = self.remove() {
            warn!(
                "The staged file {} was stored, but could not be deleted: {error}.",
                self.path.display()
            );
        }
    }
}
