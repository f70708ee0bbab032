//! The S3 operations that the store uses.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    PutObject,
    CreateMultipartUpload,
    UploadPart,
    CompleteMultipartUpload,
    AbortMultipartUpload,
    PutObjectTagging,
    HeadObject,
    GetObject,
    ListObjectsV2,
    DeleteObject,
    DeleteObjects,
}

impl Operation {
    /// The action, as it follows "Could not" in a message.
    pub fn verb(self) -> &'static str {
        match self {
            Self::PutObject
            | Self::CreateMultipartUpload
            | Self::UploadPart
            | Self::CompleteMultipartUpload => "write",
            Self::AbortMultipartUpload => "abort the upload of",
            Self::PutObjectTagging => "tag",
            Self::HeadObject => "read the metadata of",
            Self::GetObject => "read",
            Self::ListObjectsV2 => "list",
            Self::DeleteObject | Self::DeleteObjects => "delete",
        }
    }
}
