//! Interprets the errors of the file system.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::error::Error;
use crate::store::error::{StoreError, StoreErrorKind};

/// Says which action failed on which path, and adds a remedy where one is known.
pub fn explain(action: &str, path: &Path, error: io::Error) -> StoreError {
    let what = format!("Could not {action} {}: {error}.", path.display());
    let explained = match error.kind() {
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
            "{what} Make it a valid file name through s3_bucket_path, s3_path_format or \
             file_name_pattern."
        )),
        _ => Error::system(what),
    };
    let kind = match error.kind() {
        ErrorKind::AlreadyExists => StoreErrorKind::Taken,
        _ => StoreErrorKind::Permanent,
    };
    StoreError::new(kind, explained.caused_by(error))
}

/// Turns the error for a path that does not exist into `None`.
pub fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}
