//! Adds new files to a snapshot, with the position deletes that they call for.

use std::any::Any;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{DataFile, Schema};
use roaring::RoaringBitmap;

use super::binding::TableBinding;
use super::dedup::{Entry, KeyColumns, Losers, Matcher, NewRows, for_each_identity};
use super::error::Explained;
use super::files::{Description, read_positions, write_positions};
use super::loaded::Loaded;
use super::manifests::{Inventory, LiveFile, Partition};
use super::rows::KeyHasher;
use super::schema::ColumnNotes;
use super::snapshot::SnapshotWriter;
use super::transaction::Draft;
use crate::error::{Error, Result};
use crate::format::FileStatistics;
use crate::pipeline::{RowIdentity, TableFile};
use crate::spool::Frozen;

const FILES_AT_ONCE: usize = 8;

pub struct NewFile {
    pub url: String,
    pub partition: Partition,
    pub rows: u64,
    pub bytes: u64,
    /// The positions of the rows that must not appear, whatever their keys.
    pub masked: RoaringBitmap,
    /// It says how the file's rows are deduplicated, if they are.
    pub binding: Arc<TableBinding>,
    pub identities: Frozen,
    pub listing: Listing,
    /// Its batch has been refused.
    pub is_withdrawn: bool,
}

/// What a file's entry in a manifest is made of.
pub enum Listing {
    Fresh(FileStatistics),
    Staged(Box<DataFile>),
}

/// The new files of one commit. It remembers the table's matching rows from one attempt to the
/// next.
pub struct Delta {
    pub files: Vec<NewFile>,
    hasher: KeyHasher,
    /// A Kafka topic may have several kinds of key.
    matchers: Vec<(RowIdentity, Matcher)>,
    /// The URLs of the files in which the last attempt has left no row.
    pub dropped: Vec<String>,
}

/// What the losers of one file come to.
enum Removal<'a> {
    New(usize),
    /// The file's own delete files go, and the file too unless there is a new one.
    Old(&'a LiveFile),
}

impl NewFile {
    pub fn new(file: TableFile) -> Result<Self> {
        let url = file.binding.bucket().url(&file.key);
        let binding: Arc<dyn Any + Send + Sync> = file.binding;
        let binding: Arc<TableBinding> = binding
            .downcast()
            .map_err(|_| Error::system(format!("{url} is no file of an Iceberg table.")))?;
        let count = u32::try_from(file.rows).explained(format_args!("{url} has too many rows"))?;
        let mut masked = RoaringBitmap::new();
        masked.insert_range(file.kept_rows as u32..count);
        Ok(Self {
            partition: Partition {
                spec_id: binding.spec_id,
                values: binding.partition_of(&file.partition)?,
            },
            url,
            rows: file.rows,
            bytes: file.bytes,
            masked,
            binding,
            identities: file.identities,
            listing: Listing::Fresh(file.statistics),
            is_withdrawn: false,
        })
    }

    fn data_file(&self) -> Result<DataFile> {
        let description = Description {
            url: &self.url,
            partition: &self.partition,
            rows: self.rows,
            bytes: self.bytes,
        };
        match &self.listing {
            Listing::Fresh(statistics) => description.data_file(statistics, &self.binding.schema),
            Listing::Staged(file) => Ok(DataFile::clone(file)),
        }
    }

    fn identity(&self) -> Option<&RowIdentity> {
        self.binding
            .identity
            .as_ref()
            .filter(|_| !self.is_withdrawn)
            .map(|identity| &identity.paths)
    }
}

/// The key and the cursor of a binding's rows in `schema`, which may have gained one of them since.
pub fn key_columns(
    table: &Loaded,
    schema: &Schema,
    binding: &TableBinding,
    hasher: KeyHasher,
) -> Result<Option<KeyColumns>> {
    let Some(identity) = &binding.identity else {
        return Ok(None);
    };
    let notes = ColumnNotes::of(&table.metadata)?;
    let find = |path: &Vec<String>| notes.find(schema, path).map(|column| column.id);
    let key: Vec<_> = identity
        .key
        .iter()
        .zip(&identity.paths.key)
        .map(|(part, path)| part.id.or_else(|| find(path)))
        .collect();
    let cursor = identity
        .cursor
        .as_ref()
        .and_then(|cursor| cursor.id)
        .or_else(|| find(identity.paths.cursor.as_ref()?));
    Ok(Some(KeyColumns::new(
        schema,
        &key,
        cursor,
        identity.paths.text_order,
        hasher,
    )))
}

impl Delta {
    pub fn new(files: Vec<NewFile>, hasher: KeyHasher) -> Self {
        Self {
            files,
            hasher,
            matchers: Vec::new(),
            dropped: Vec::new(),
        }
    }

    /// What deduplicating it may take, in bytes.
    pub fn memory(&self) -> usize {
        /// For the pages of the files that are read.
        const READING: usize = 4 << 20;
        match self
            .files
            .iter()
            .map(|file| file.identities.len())
            .sum::<usize>()
        {
            0 => 0,
            identities => READING + 3 * identities,
        }
    }

    /// Files that are withdrawn must stay so in later attempts. The table's files that `snapshot`
    /// has removed already take no part.
    pub async fn write(
        &mut self,
        draft: &Draft<'_>,
        snapshot: &mut SnapshotWriter<'_>,
    ) -> Result<()> {
        let context = draft.context;
        self.check_columns(snapshot.schema())?;
        self.add_matchers(draft.base, snapshot.schema())?;
        let may_match = |file: &DataFile| {
            self.matchers
                .iter()
                .any(|(_, matcher)| matcher.may_match(file))
        };
        let inherited = snapshot.inherited().filter(|_| !self.matchers.is_empty());
        let inventory = Inventory::read(
            draft.manifests(),
            &draft.base.metadata,
            snapshot.schema(),
            inherited,
            may_match,
        )
        .await?;
        let numbered = (self.files.len() as u32..).zip(&inventory.data);
        let old: Vec<(u32, &LiveFile)> = numbered
            .filter(|(_, file)| !snapshot.is_removed(file))
            .collect();
        refuse_equality_deletes(&inventory, &old)?;

        let mut losers = Losers::new(&context.spill);
        for (identity, matcher) in &mut self.matchers {
            let files = || {
                (0..)
                    .zip(&self.files)
                    .filter(|(_, file)| file.identity() == Some(identity))
            };
            let entries = |visit: &mut dyn FnMut(Entry) -> io::Result<()>| {
                files().try_for_each(|(number, file)| {
                    for_each_identity(&file.identities, number, |entry| {
                        if file.masked.contains(entry.position) {
                            Ok(())
                        } else {
                            visit(entry)
                        }
                    })
                })
            };
            let new = NewRows {
                entries: &entries,
                count: files().map(|(_, file)| file.rows).sum(),
            };
            matcher
                .find_losers(draft, new, &inventory, &old, &mut losers)
                .await?;
        }
        // One of its masked rows is enough to have a file looked at.
        for (number, file) in (0..)
            .zip(&self.files)
            .filter(|(_, file)| !file.is_withdrawn)
        {
            if let Some(position) = file.masked.min() {
                losers
                    .push(number, position)
                    .map_err(|error| context.spill_error(error))?;
            }
        }
        let emptied = self.delete(draft, snapshot, &inventory, losers).await?;
        self.dropped.clear();
        for (place, file) in self
            .files
            .iter()
            .enumerate()
            .filter(|(_, file)| !file.is_withdrawn)
        {
            match emptied.contains(place as u32) {
                true => self.dropped.push(file.url.clone()),
                false => {
                    snapshot
                        .add(file.partition.spec_id, file.data_file()?)
                        .await?
                }
            }
        }
        Ok(())
    }

    /// Deletes rows of the files that `snapshot` starts with. `rows` has their positions by URL.
    pub async fn take_back(
        &self,
        draft: &Draft<'_>,
        snapshot: &mut SnapshotWriter<'_>,
        rows: &HashMap<String, Range<u32>>,
    ) -> Result<()> {
        let (metadata, spill) = (&draft.base.metadata, &draft.context.spill);
        let is_named = |file: &DataFile| rows.contains_key(file.file_path());
        let (schema, inherited) = (snapshot.schema(), snapshot.inherited());
        let inventory =
            Inventory::read(draft.manifests(), metadata, schema, inherited, is_named).await?;
        let mut losers = Losers::new(spill);
        for (number, file) in (self.files.len() as u32..).zip(&inventory.data) {
            let mut positions = rows.get(&*file.url).cloned().unwrap_or_default();
            positions
                .try_for_each(|position| losers.push(number, position))
                .map_err(|error| draft.context.spill_error(error))?;
        }
        self.delete(draft, snapshot, &inventory, losers)
            .await
            .map(drop)
    }

    /// Readers find columns by id, so rows whose columns the table has lost would be null in
    /// silence.
    fn check_columns(&self, schema: &Schema) -> Result<()> {
        let mut bindings: Vec<_> = self
            .files
            .iter()
            .filter(|file| !file.is_withdrawn)
            .map(|file| &file.binding)
            .collect();
        bindings.dedup_by(|one, other| Arc::ptr_eq(one, other));
        for binding in bindings {
            if let Some(lost) = binding
                .written_ids()
                .iter()
                .find(|id| schema.field_by_id(**id).is_none())
            {
                return Err(Error::transient(format!(
                    "Another writer has dropped or replaced the column {} while rows were being \
                     written to it, so those were not committed. The next run adds it again.",
                    binding.schema.name_by_field_id(*lost).unwrap_or_default()
                )));
            }
        }
        Ok(())
    }

    fn add_matchers(&mut self, table: &Loaded, schema: &Schema) -> Result<()> {
        if !self.matchers.is_empty() {
            return Ok(());
        }
        let mut matchers: Vec<(RowIdentity, Matcher)> = Vec::new();
        for file in &self.files {
            let Some(identity) = file.identity() else {
                continue;
            };
            if matchers.iter().all(|(known, _)| known != identity) {
                let columns = key_columns(table, schema, &file.binding, self.hasher)?;
                matchers.extend(columns.map(|columns| (identity.clone(), Matcher::new(columns))));
            }
            let listed = file.data_file()?;
            matchers
                .iter_mut()
                .filter(|(known, _)| known == identity)
                .for_each(|(_, matcher)| matcher.widen(&listed));
        }
        self.matchers = matchers;
        Ok(())
    }

    /// Gives each file that has losers one delete file. Returns the places of the new files that
    /// have no row left.
    async fn delete(
        &self,
        draft: &Draft<'_>,
        snapshot: &mut SnapshotWriter<'_>,
        inventory: &Inventory,
        losers: Losers,
    ) -> Result<RoaringBitmap> {
        let losers =
            stream::iter(losers.by_file()).map_err(|error| draft.context.spill_error(error));
        let write =
            |(number, positions)| self.write_deletes(draft, inventory, number as usize, positions);
        let mut written = std::pin::pin!(
            losers
                .map(|losers| async { write(losers?).await })
                .buffered(FILES_AT_ONCE)
        );
        let mut emptied = RoaringBitmap::new();
        while let Some((removal, deletes)) = written.try_next().await? {
            let partition = match removal {
                Removal::New(place) => {
                    if deletes.is_none() {
                        emptied.insert(place as u32);
                    }
                    &self.files[place].partition
                }
                Removal::Old(file) => {
                    for replaced in inventory.deletes_of(file).own {
                        snapshot.remove(replaced);
                    }
                    if deletes.is_none() {
                        snapshot.remove(file);
                    }
                    &file.partition
                }
            };
            if let Some(deletes) = deletes {
                snapshot.add(partition.spec_id, deletes).await?;
            }
        }
        Ok(emptied)
    }

    /// Writes no delete file for a file that has no row left.
    async fn write_deletes<'a>(
        &self,
        draft: &Draft<'_>,
        inventory: &'a Inventory,
        number: usize,
        mut positions: RoaringBitmap,
    ) -> Result<(Removal<'a>, Option<DataFile>)> {
        let (context, storage) = (draft.context, &draft.base.storage);
        let (removal, url, partition, is_empty) = match self.files.get(number) {
            Some(file) => {
                positions |= &file.masked;
                (
                    Removal::New(number),
                    &*file.url,
                    &file.partition,
                    positions.len() >= file.rows,
                )
            }
            None => {
                let file = &inventory.data[number - self.files.len()];
                let deletes = inventory.deletes_of(file);
                positions |= read_positions(context, storage, &deletes.own, &file.url).await?;
                // These stay in their own files, since engines add up the rows of all delete files.
                let shared = read_positions(context, storage, &deletes.shared, &file.url).await?;
                (
                    Removal::Old(file),
                    &*file.url,
                    &file.partition,
                    positions.union_len(&shared) >= file.rows,
                )
            }
        };
        match is_empty {
            true => Ok((removal, None)),
            false => Ok((
                removal,
                Some(write_positions(draft, url, partition, &positions).await?),
            )),
        }
    }
}

/// They could hide a row that would otherwise win its key.
fn refuse_equality_deletes(inventory: &Inventory, files: &[(u32, &LiveFile)]) -> Result<()> {
    match files
        .iter()
        .find_map(|(_, file)| inventory.deletes_of(file).by_equality.first().copied())
    {
        Some(delete) => Err(Error::config(format!(
            "The table has equality deletes, such as {}, so it cannot be deduplicated. Compact it \
             with another engine, as Spark's rewrite_data_files does, or refresh the stream.",
            delete.url
        ))),
        None => Ok(()),
    }
}
