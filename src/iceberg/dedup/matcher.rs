//! Finds the rows of a table that may share a key with a batch, and joins the two.
//!
//! What a file has of the batch's keys never changes. So after a conflict only the files that have
//! come since are read, while the deletes of all are looked at again.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use iceberg::spec::DataFile;

use super::entries::{Entry, EntryLog, for_each_entry};
use super::filter::Filter;
use super::join::{Join, Side};
use super::key_range::KeyRange;
use super::losers::Losers;
use super::scan::KeyColumns;
use crate::error::Result;
use crate::iceberg::files::read_positions;
use crate::iceberg::manifests::{Inventory, LiveFile};
use crate::iceberg::rows::KeyHasher;
use crate::iceberg::transaction::Draft;
use crate::spool::Frozen;

const FILES_AT_ONCE: usize = 3;
/// A new row arrives after all of the table's.
const NEW: u64 = 1 << 63;

/// The rows of a batch that have one kind of key.
#[derive(Clone, Copy)]
pub struct NewRows<'a> {
    /// Their files must have other numbers than the table's.
    pub entries: Side<'a>,
    pub count: u64,
}

pub struct Matcher {
    columns: KeyColumns,
    /// For each column of the key that the table has.
    ranges: Vec<Option<KeyRange>>,
    /// It is made when the first file is read.
    filter: Option<Filter>,
    /// The rows of each file that has been read which have passed the filter.
    hits: HashMap<Arc<str>, Frozen>,
}

impl Matcher {
    pub fn new(columns: KeyColumns) -> Self {
        Self {
            ranges: columns.key_ids().map(|id| id.map(KeyRange::new)).collect(),
            columns,
            filter: None,
            hits: HashMap::default(),
        }
    }

    /// Call it with each file of the batch, first.
    pub fn widen(&mut self, file: &DataFile) {
        self.ranges
            .iter_mut()
            .flatten()
            .for_each(|range| range.widen(file));
    }

    pub fn may_match(&self, file: &DataFile) -> bool {
        self.ranges
            .iter()
            .flatten()
            .all(|range| range.may_be_in_file(file))
    }

    /// Adds the losers among `new` and the `old` files, which have their numbers, oldest first. Of
    /// all calls, the first must have the most rows.
    pub async fn find_losers(
        &mut self,
        draft: &Draft<'_>,
        new: NewRows<'_>,
        inventory: &Inventory,
        old: &[(u32, &LiveFile)],
        losers: &mut Losers,
    ) -> Result<()> {
        let context = draft.context;
        let unread: Vec<&LiveFile> = old
            .iter()
            .map(|(_, file)| *file)
            .filter(|file| !self.hits.contains_key(&file.url))
            .collect();
        if !unread.is_empty() && self.filter.is_none() {
            let mut filter = Filter::new(new.count, context.memory / 4);
            let filling = (new.entries)(&mut |entry| {
                filter.insert(entry.hash());
                Ok(())
            });
            filling.map_err(|error| context.spill_error(error))?;
            self.filter = Some(filter);
        }
        let reading = stream::iter(unread)
            .map(|file| self.read(draft, file))
            .buffer_unordered(FILES_AT_ONCE);
        let read: Vec<_> = reading.try_collect().await?;
        self.hits.extend(read);

        let live = self.live_hits(draft, inventory, old).await?;
        let later = |visit: &mut dyn FnMut(Entry) -> io::Result<()>| {
            (new.entries)(&mut |entry| {
                visit(Entry {
                    arrival: entry.arrival | NEW,
                    ..entry
                })
            })
        };
        let mut join = Join {
            memory: context.memory / 2,
            spill: &context.spill,
            losers,
        };
        join.run(&later, &|visit| for_each_entry(&live, visit), new.count)
            .map_err(|error| context.spill_error(error))
    }

    async fn read(&self, draft: &Draft<'_>, file: &LiveFile) -> Result<(Arc<str>, Frozen)> {
        let (context, mut identity) = (draft.context, Vec::new());
        let mut hits = EntryLog::new(&context.spill);
        let scanning = self.columns.scan(
            context,
            &draft.base.storage,
            file,
            &self.ranges,
            |position, hash, cursor| {
                if self
                    .filter
                    .as_ref()
                    .is_some_and(|filter| !filter.may_contain(hash))
                {
                    return Ok(());
                }
                identity.clear();
                KeyHasher::push_identity(
                    hash,
                    false,
                    cursor,
                    self.columns.text_order,
                    &mut identity,
                );
                hits.push(Entry {
                    file: 0,
                    position,
                    arrival: 0,
                    identity: &identity,
                })
            },
        );
        scanning.await?;
        Ok((
            file.url.clone(),
            hits.finish().map_err(|error| context.spill_error(error))?,
        ))
    }

    /// The hits that are not deleted, with their files' numbers.
    async fn live_hits(
        &self,
        draft: &Draft<'_>,
        inventory: &Inventory,
        old: &[(u32, &LiveFile)],
    ) -> Result<Frozen> {
        let context = draft.context;
        let with_hits = old.iter().filter_map(|&(number, file)| {
            Some((
                number,
                file,
                self.hits.get(&file.url).filter(|hits| hits.len() > 0)?,
            ))
        });
        let with_deletes = async |(number, file, hits): (u32, &LiveFile, _)| {
            let deletes: Vec<_> = inventory.deletes_of(file).all().collect();
            Result::<_>::Ok((
                number,
                hits,
                read_positions(context, &draft.base.storage, &deletes, &file.url).await?,
            ))
        };
        let mut files = std::pin::pin!(
            stream::iter(with_hits)
                .map(&with_deletes)
                .buffered(FILES_AT_ONCE)
        );
        let mut live = EntryLog::new(&context.spill);
        while let Some((file, hits, deleted)) = files.try_next().await? {
            let copying = for_each_entry(hits, |entry| match deleted.contains(entry.position) {
                true => Ok(()),
                false => live.push(Entry {
                    file,
                    arrival: u64::from(file) << 32 | u64::from(entry.position),
                    ..entry
                }),
            });
            copying.map_err(|error| context.spill_error(error))?;
        }
        live.finish().map_err(|error| context.spill_error(error))
    }
}
