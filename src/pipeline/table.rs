//! What the pipeline and its sources need from a table format.
//!
//! A table's files count only once a commit names them. So a table is the committer of its
//! stream's files, whether checkpoints or a split's cuts end their batches.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;

use crate::config::{FieldPath, OverwriteScope, StreamSettings};
use crate::error::Result;
use crate::format::{FileStatistics, TableColumns};
use crate::spool::Frozen;
use crate::store::Bucket;
use crate::value::Record;

/// The names of the stream that a table belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TableName {
    pub namespace: Option<String>,
    pub name: String,
}

/// What a run's rows replace.
#[derive(Debug, Clone, Copy)]
pub struct Overwrite {
    /// Runs with the same generation add to each other. Without one, each run starts afresh.
    pub generation: Option<i64>,
    pub scope: OverwriteScope,
    pub min_percent: u8,
}

/// What tells the versions of one row apart in a deduplicated table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RowIdentity {
    pub key: Vec<FieldPath>,
    pub cursor: Option<FieldPath>,
    pub text_order: TextOrder,
}

/// How cursors in a column of text are compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextOrder {
    Bytewise,
    /// Numbers go by their values, and come before all other text.
    Numeric,
}

/// The rows that a plan is to write.
#[derive(Clone)]
pub struct TableRequest {
    pub columns: TableColumns,
    pub settings: Arc<StreamSettings>,
    pub identity: Option<RowIdentity>,
    pub knowledge: SchemaKnowledge,
}

/// How much a request's columns say of its stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SchemaKnowledge {
    /// They are all its columns.
    Whole,
    /// They are one of its schemas, and others may have more columns.
    Partial,
    /// As `Partial`, and their types are only those of the values so far.
    Inferred,
}

/// A catalog of tables.
#[async_trait]
pub trait Tables: Send + Sync {
    /// Creates the table if it is missing, for the rows of `first` if that is given.
    async fn open(
        &self,
        name: &TableName,
        overwrite: Option<Overwrite>,
        first: Option<&TableRequest>,
    ) -> Result<Arc<dyn Table>>;

    /// Whether the catalog must change the name, so that another stream could claim the result.
    fn respells(&self, name: &TableName) -> bool;

    /// Stops the work that still runs. Call it before the runtime ends.
    async fn close(&self);
}

/// Dropping a call's future does not stop its work, so a commit may land all the same.
#[async_trait]
pub trait Table: Send + Sync {
    /// The URL of its folder.
    fn location(&self) -> String;

    /// Gives the table the columns and the partitions that the request needs.
    async fn bind(&self, request: TableRequest) -> Result<Arc<dyn Binding>>;

    /// The value that the latest commit has left under a bookmark's name.
    async fn bookmark(&self, name: &str) -> Result<Option<String>>;

    /// Adds the batch's rows, all at once. Returns `false` if its bookmark is not the expected one,
    /// or if only the bookmark can tell whether it has landed. After an error it may have landed.
    async fn commit(&self, batch: TableBatch) -> Result<bool>;

    /// Follows the last commit of a run.
    async fn finish(&self, ending: Completeness) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Completeness {
    /// The rows are all that the source meant to send, so an overwrite is published.
    Complete,
    /// They may not be, so an overwrite stays unseen.
    Incomplete,
}

/// One schema's columns, as a table has them.
pub trait Binding: Any + Send + Sync {
    fn columns(&self) -> &Arc<TableColumns>;

    /// The keys of the top-level fields whose types are not those that were asked for.
    fn converted_fields(&self) -> &[String];

    /// A catalog may keep a table in a bucket of its own choice.
    fn bucket(&self) -> &Arc<Bucket>;

    /// A key in that bucket which no file has had.
    fn new_key(&self) -> String;

    fn is_deduplicated(&self) -> bool;

    fn is_partitioned(&self) -> bool;

    /// Appends the row's partition to `partition`, and if the table is deduplicated, what decides
    /// that to `identity`. It fails if the record's key does not fit its columns.
    fn inspect(
        &self,
        record: &Record,
        row: &[u8],
        partition: &mut String,
        identity: &mut Vec<u8>,
    ) -> Result<()>;
}

/// Where a plan's files go, if that is a table.
#[derive(Clone)]
pub struct TablePlan {
    pub table: Arc<dyn Table>,
    pub binding: Arc<dyn Binding>,
}

/// A stored file that no commit has named yet.
pub struct TableFile {
    pub binding: Arc<dyn Binding>,
    pub key: String,
    pub partition: Arc<str>,
    pub bytes: u64,
    pub rows: u64,
    /// The rows after these must never appear.
    pub kept_rows: u64,
    /// No checkpoint covers the rows after these, so a source that starts again sends them again.
    pub covered_rows: u64,
    pub statistics: FileStatistics,
    /// For each row of a deduplicated table: a number that rises with arrival in 8 bytes, the
    /// length of its identity in 4, and the identity. The numbers are little-endian.
    pub identities: Frozen,
}

#[derive(Default)]
pub struct TableBatch {
    /// The table deletes those that it does not keep.
    pub files: Vec<TableFile>,
    pub bookmark: Option<BookmarkSwap>,
}

/// A source's place in its input, which changes in one commit with the rows up to there.
#[derive(Debug, Clone)]
pub struct BookmarkSwap {
    pub name: String,
    pub expected: Option<String>,
    pub value: String,
    /// It does not follow on from `expected`, so it must shut out the commits that do.
    pub is_jump: bool,
    /// No commit follows until the bookmark has been read again.
    pub is_last: bool,
}
