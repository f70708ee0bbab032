//! The files of one commit.

use crate::pipeline::TableFile;
use crate::store::StagedUpload;

/// What a commit makes appear.
#[derive(Default)]
pub struct Files {
    pub uploads: Vec<StagedUpload>,
    pub of_table: Vec<TableFile>,
    /// The reading has ended with them.
    pub are_last: bool,
}
