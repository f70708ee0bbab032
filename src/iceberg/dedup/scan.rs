//! Reads the keys and the cursors of a file in the table.

use std::io;

use arrow_array::Array;
use iceberg::spec::{NestedFieldRef, Schema};
use parquet::file::metadata::RowGroupMetaData;

use super::entries::EntryLog;
use super::key_range::KeyRange;
use crate::error::Result;
use crate::iceberg::context::Context;
use crate::iceberg::files::ParquetFile;
use crate::iceberg::manifests::LiveFile;
use crate::iceberg::rows::{KeyHasher, Scalar, ScalarColumn};
use crate::iceberg::schema::chain_to;
use crate::iceberg::storage::Storage;
use crate::pipeline::TextOrder;
use crate::spool::Frozen;

/// Each column has those around it in front. One that the table lacks has none, and is null.
#[derive(Clone)]
pub struct KeyColumns {
    key: Vec<Vec<NestedFieldRef>>,
    cursor: Vec<NestedFieldRef>,
    pub(super) text_order: TextOrder,
    hasher: KeyHasher,
}

impl KeyColumns {
    pub fn new(
        schema: &Schema,
        key: &[Option<i32>],
        cursor: Option<i32>,
        text_order: TextOrder,
        hasher: KeyHasher,
    ) -> Self {
        let chain = |id: Option<i32>| id.and_then(|id| chain_to(schema, id)).unwrap_or_default();
        Self {
            key: key.iter().copied().map(chain).collect(),
            cursor: chain(cursor),
            text_order,
            hasher,
        }
    }

    pub fn key_ids(&self) -> impl Iterator<Item = Option<i32>> {
        self.key.iter().map(|chain| Some(chain.last()?.id))
    }

    /// Shows `visit` the position, the hash and the cursor of each row. It passes over the row
    /// groups that lie outside one of `ranges`, which are for the key's columns.
    pub(super) async fn scan(
        &self,
        context: &Context,
        storage: &Storage,
        file: &LiveFile,
        ranges: &[Option<KeyRange>],
        mut visit: impl FnMut(u32, u128, Scalar) -> io::Result<()>,
    ) -> Result<()> {
        let file = ParquetFile::open(context, storage, file).await?;
        let key_leaves: Vec<Option<usize>> =
            self.key.iter().map(|chain| file.leaf_of(chain)).collect();
        let leaves: Vec<usize> = key_leaves
            .iter()
            .copied()
            .chain([file.leaf_of(&self.cursor)])
            .flatten()
            .collect();
        // An imported file may count time in other units than its table.
        let ranges = if file.has_ids() { ranges } else { &[] };
        let is_wanted = |group: &RowGroupMetaData| {
            let known = ranges.iter().zip(&key_leaves).filter_map(|(range, leaf)| {
                Some((range.as_ref()?, group.column((*leaf)?).statistics()?))
            });
            known
                .into_iter()
                .all(|(range, statistics)| range.may_be_in_group(statistics))
        };
        file.read(&leaves, is_wanted, |first, batch| {
            let key = self
                .key
                .iter()
                .map(|chain| ScalarColumn::find(batch, chain))
                .collect::<Result<Vec<_>>>()?;
            let cursor = ScalarColumn::find(batch, &self.cursor)?;
            let mut show = |row: usize| {
                let hash = self.hasher.hash(key.iter().map(|column| column.get(row)));
                visit(first + row as u32, hash, cursor.get(row))
            };
            (0..batch.len())
                .try_for_each(&mut show)
                .map_err(|error| context.spill_error(error))
        })
        .await
    }

    /// The identities of all of a file's rows, in the form that the pipeline gives them. They
    /// arrive after `earlier` others.
    pub async fn identities(
        &self,
        context: &Context,
        storage: &Storage,
        file: &LiveFile,
        earlier: u64,
    ) -> Result<Frozen> {
        let (mut log, mut identity) = (EntryLog::new(&context.spill), Vec::new());
        self.scan(context, storage, file, &[], |position, hash, cursor| {
            identity.clear();
            KeyHasher::push_identity(hash, false, cursor, self.text_order, &mut identity);
            log.push_identity(earlier + u64::from(position), &identity)
        })
        .await?;
        log.finish().map_err(|error| context.spill_error(error))
    }
}
