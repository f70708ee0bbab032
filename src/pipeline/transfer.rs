//! File transfer: a staged file goes to the bucket byte for byte, and is then deleted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::stream;
use tracing::warn;

use super::upload::{Contents, Stored, Uploads};
use crate::error::{Error, Result};
use crate::layout::Fit;
use crate::store::{Body, FileRange, MAX_PARTS, Part, WriteMode, WriteOutcome};

pub struct Transfer {
    pub stream: usize,
    pub staged: PathBuf,
    pub key: String,
    pub has_row: bool,
}

/// A file that is known to lie in the staging folder.
pub struct Staged {
    path: PathBuf,
    file: Arc<File>,
    size: u64,
    version: Version,
}

/// The inode and the time of the last change.
type Version = (u64, i64, i64);

fn version(file: &fs::Metadata) -> Version {
    (file.ino(), file.mtime(), file.mtime_nsec())
}

impl Staged {
    /// Links are followed before the check, so none can lead outside.
    pub fn open(named: &Path, staging_folder: &Path) -> Result<Self> {
        let unreadable = |error: io::Error| {
            Error::system(format!(
                "the staged file {} cannot be read: {error}. Check that the staging volume is shared with the source.",
                named.display()
            ))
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
                "{} is not a file inside the staging folder {}. Set AIRBYTE_STAGING_DIRECTORY to the folder that the source stages files in.",
                named.display(),
                staging_folder.display()
            )));
        }
        Ok(Self {
            file: Arc::new(File::open(&path).map_err(unreadable)?),
            size: details.len(),
            version: version(&details),
            path,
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

    fn range(&self, start: u64, most: u64) -> Body {
        Arc::new(FileRange {
            file: self.file.clone(),
            start,
            size: most.min(self.size - start),
        })
    }
}

impl Transfer {
    pub async fn run(
        self,
        staged: Staged,
        contents: Contents,
        uploads: Arc<Uploads>,
    ) -> Result<Option<Stored>> {
        let (engine, key) = (&uploads.engine, &self.key);
        let Some(mode) = uploads
            .cancel
            .run_until_cancelled(self.write_mode(&uploads))
            .await
            .transpose()?
        else {
            return Ok(None);
        };
        let object = uploads.describe(
            self.stream,
            mime_guess::from_path(key)
                .first_raw()
                .unwrap_or("application/octet-stream"),
            true,
        );
        let part_size = (engine.budget.part_size as u64).max(staged.size.div_ceil(MAX_PARTS));
        let commit = if staged.size <= part_size {
            let put = engine
                .bucket
                .put(key, staged.range(0, part_size), &object, mode);
            uploads
                .cancel
                .run_until_cancelled(put)
                .await
                .unwrap_or(Ok(WriteOutcome::Abandoned))?
        } else {
            let part = |start| Part {
                body: staged.range(start, part_size),
                is_last: start + part_size >= staged.size,
            };
            let parts: Vec<Part> = (0..staged.size)
                .step_by(part_size as usize)
                .map(part)
                .collect();
            engine
                .bucket
                .put_parts(key, stream::iter(parts), &object, mode, &uploads.cancel)
                .await?
        };
        match commit {
            WriteOutcome::Abandoned => Ok(None),
            WriteOutcome::Taken => Err(Error::transient(format!(
                "Another writer took the key {key} during its transfer. Run the sync again."
            ))),
            WriteOutcome::Stored => {
                if let Err(error) = staged.remove() {
                    let path = staged.path.display();
                    warn!("The staged file {path} was stored, but could not be deleted: {error}.");
                }
                Ok(Some(Stored {
                    stream: self.stream,
                    key: self.key,
                    contents,
                    bytes: staged.size,
                    is_transfer: true,
                }))
            }
        }
    }

    /// A newer copy replaces an older one, but never a file of records or another stream's object.
    async fn write_mode(&self, uploads: &Uploads) -> Result<WriteMode> {
        let Some(label) = uploads.engine.bucket.head(&self.key).await? else {
            return Ok(WriteMode::New);
        };
        let streams = &uploads.engine.plan.streams;
        let own = &streams[self.stream];
        let is_older_copy = match &label.stream {
            Some(hash) => label.is_transferred && *hash == own.hash,
            // Upstream marks neither kind of object, so only the key can tell them apart.
            None => streams
                .iter()
                .all(|stream| stream.layout.fit(&self.key) < Fit::OtherExtension),
        };
        if is_older_copy {
            return Ok(WriteMode::Replace);
        }
        Err(Error::config(format!(
            "A transferred file of stream {} would replace {}, which holds records or belongs to another stream. \
             Rename the file at the source, or change s3_path_format or file_name_pattern.",
            own.name, self.key
        )))
    }
}
