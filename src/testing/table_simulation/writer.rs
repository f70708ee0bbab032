//! A writer's runs, one after another. It stands in for the pipeline, and makes the files itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::model::{Batch, Row, Task};
use super::reader::ROOT;
use super::server::Server;
use super::store::Link;
use super::world::{MAX_GENERATION, World};
use crate::config::{
    OverwriteScope, ParquetCodec, ParquetOptions, PartitionTerm, PartitionTransform, Retries,
    StreamSettings, TableSettings,
};
use crate::error::Result;
use crate::format::{TableColumns, TableFileWriter};
use crate::iceberg::{
    Catalog, Context, FolderCatalog, Locations, Naming, OpenTable, Storage, Verdict,
};
use crate::json::Document;
use crate::pipeline::{
    Binding, BookmarkSwap, Completeness, Overwrite, RowIdentity, SchemaKnowledge, TableBatch,
    TableFile, TableName, TableRequest, TextOrder,
};
use crate::schema::{Field, Slot, Type};
use crate::spool::{SpillFile, Spool};
use crate::store::{Bucket, RetryPolicy};
use crate::value::{Record, wire};

const RUNS: usize = 3;
const KEYS: i64 = 12;
/// So little that most joins are split.
const MEMORY: usize = 1 << 10;
const PARQUET: ParquetOptions = ParquetOptions {
    codec: ParquetCodec::Uncompressed,
    row_group_size: 1 << 20,
    page_size: 1 << 20,
    dictionary_size: None,
};
/// How a run may fail with nothing wrong in the connector.
const FAIR_FAILURES: [&str; 3] = [
    "are gone, with the branch",
    "reply was lost",
    "has dropped or replaced the column",
];

#[derive(Debug, Clone, Copy, Default)]
pub struct Mode {
    deduplicates: bool,
    overwrites: Option<OverwriteScope>,
    has_bookmarks: bool,
}

pub struct Writer {
    link: Arc<Link>,
    mode: Mode,
    generation: i64,
}

impl Mode {
    pub fn pair(seed: u64) -> [Self; 2] {
        let (plain, deduplicates) = (Self::default(), seed % 2 == 1);
        let own = Self {
            deduplicates,
            ..plain
        };
        match seed / 2 % 5 {
            0 => [own, own],
            1 => [
                Self {
                    deduplicates: true,
                    ..plain
                },
                own,
            ],
            2 => [
                Self {
                    overwrites: Some(OverwriteScope::Stream),
                    ..own
                },
                own,
            ],
            3 => [
                Self {
                    overwrites: Some(OverwriteScope::Partition),
                    ..own
                },
                own,
            ],
            _ => {
                [Self {
                    has_bookmarks: true,
                    ..own
                }; 2]
            }
        }
    }
}

impl Writer {
    pub fn new(world: &Arc<Mutex<World>>, mode: Mode) -> Self {
        let link = Link {
            world: world.clone(),
            task: Mutex::default(),
        };
        Self {
            link: Arc::new(link),
            mode,
            generation: 1,
        }
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.link.world.lock().unwrap()
    }

    fn draw(&self, below: i64) -> i64 {
        self.world().random.i64(0..below)
    }

    fn start(&self, task: Task) {
        *self.link.task.lock().unwrap() = Arc::new(task);
    }

    pub async fn run_many(mut self) {
        for _ in 0..RUNS {
            let life = Duration::from_millis(if self.draw(3) == 0 {
                self.draw(2500) as u64
            } else {
                3_600_000
            });
            match tokio::time::timeout(life, self.run()).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => match FAIR_FAILURES
                    .iter()
                    .find(|reason| error.message.contains(**reason))
                {
                    Some(reason) => self.world().figures.note(reason),
                    None => self.world().fail(format!("a run has failed: {error}")),
                },
                Err(_) if life.as_secs() < 10 => self.world().figures.note("crashes"),
                Err(_) => self.world().fail("a run has hung".to_owned()),
            }
            // A generation that has staged rows is mostly resumed, and another mostly followed.
            let is_staged = self.world().model.staged.contains_key(&self.generation);
            if is_staged == (self.draw(4) == 0) {
                self.generation = MAX_GENERATION.min(self.generation + 1);
            }
        }
    }

    async fn run(&self) -> Result<()> {
        self.start(Task::Other);
        let (context, request) = (self.context(), self.request());
        let locations = Locations {
            naming: Naming::Path,
            bucket_url: ROOT.to_owned(),
            folder: String::new(),
        };
        let overwrite = self.mode.overwrites.map(|scope| Overwrite {
            generation: Some(self.generation),
            scope,
            min_percent: 0,
        });
        let table = locations
            .open(
                &context,
                &TableName {
                    namespace: None,
                    name: "t".to_owned(),
                },
                overwrite,
                Some(&request),
            )
            .await?;
        self.shorten_history(&table).await?;
        let binding: Arc<dyn Binding> = table.bind(&request).await?;
        let is_resumed =
            overwrite.is_some() && self.world().model.staged.contains_key(&self.generation);
        self.world().figures.add("overwrites resumed", is_resumed);
        for _ in 0..self.draw(7) {
            self.commit(&table, &binding).await?;
            self.start(Task::Other);
            table.maintain_if_due(self.mode.has_bookmarks).await;
        }
        let is_complete = self.draw(4) > 0;
        if let Some(overwrite) = overwrite.filter(|_| is_complete) {
            let is_whole = overwrite.scope == OverwriteScope::Stream;
            self.start(Task::Publish {
                generation: self.generation,
                is_whole,
                deduplicates: self.mode.deduplicates,
            });
        }
        table
            .finish(if is_complete {
                Completeness::Complete
            } else {
                Completeness::Incomplete
            })
            .await?;
        if overwrite.is_some()
            && is_complete
            && self.world().model.published != Some(self.generation)
        {
            self.world()
                .fail("an overwrite has finished, and was not published".to_owned());
        }
        Ok(())
    }

    fn context(&self) -> Arc<Context> {
        let retries = Retries {
            max: None,
            is_endless: true,
            backoff: Duration::from_millis(20),
            timeout: Duration::from_secs(60),
        };
        let storage = Storage {
            bucket: Arc::new(Bucket::new(self.link.clone(), retries)),
        };
        let catalog: Arc<dyn Catalog> = match self.world().has_server {
            true => Arc::new(Server {
                link: self.link.clone(),
                storage,
            }),
            false => Arc::new(FolderCatalog::new(storage, "", true)),
        };
        Arc::new(Context {
            catalog,
            retries: RetryPolicy::new(retries),
            parquet: PARQUET,
            has_maintenance: true,
            spill: Arc::new(SpillFile::new(std::env::temp_dir(), u64::MAX)),
            manifests: Default::default(),
            memory: MEMORY,
            free_memory: Semaphore::new(MEMORY >> 10),
        })
    }

    /// Some runs bring a column of their own.
    fn request(&self) -> TableRequest {
        let extra = format!("extra{}", self.draw(3));
        let names = ["serial", "key", "part", "cursor", &extra]
            .into_iter()
            .take(4 + usize::from(self.draw(3) == 0));
        let path = |name: &str| vec![name.to_owned()];
        let by_part = PartitionTerm {
            transform: PartitionTransform::Identity,
            path: path("part"),
        };
        let table = TableSettings {
            partition_by: self
                .world()
                .is_partitioned
                .then_some(by_part)
                .into_iter()
                .collect(),
            ..TableSettings::default()
        };
        TableRequest {
            columns: TableColumns::of(
                names
                    .map(|name| Field::new(name, Slot::nullable(vec![Type::Long])))
                    .collect(),
            ),
            settings: Arc::new(StreamSettings {
                table: Some(table),
                ..StreamSettings::default()
            }),
            identity: self.mode.deduplicates.then(|| RowIdentity {
                text_order: TextOrder::Bytewise,
                key: vec![path("key")],
                cursor: Some(path("cursor")),
            }),
            knowledge: SchemaKnowledge::Whole,
        }
    }

    async fn shorten_history(&self, table: &OpenTable) -> Result<()> {
        let properties = [
            ("history.expire.max-snapshot-age-ms", "0"),
            ("write.metadata.previous-versions-max", "2"),
        ];
        while self.world().is_forgetful {
            let base = table.target.load(&table.context).await?;
            if base.property(properties[0].0).is_some() {
                break;
            }
            let builder = base.builder().set_properties(
                properties
                    .map(|(name, value)| (name.to_owned(), value.to_owned()))
                    .into(),
            );
            let _: Verdict = table
                .context
                .catalog
                .commit(
                    &table.target.ident,
                    &base,
                    builder.unwrap().build().unwrap(),
                )
                .await?;
        }
        Ok(())
    }

    async fn commit(&self, table: &OpenTable, binding: &Arc<dyn Binding>) -> Result<()> {
        let (mut batches, mut modelled) = (Vec::new(), Vec::new());
        for name in ["first", "second"]
            .into_iter()
            .take(1 + usize::from(self.mode.has_bookmarks && self.draw(2) == 0))
        {
            let bookmark = match self.mode.has_bookmarks {
                true => Some((table.bookmark(name).await?, self.draw(i64::MAX).to_string())),
                false => None,
            };
            let bookmark = bookmark.map(|(expected, value)| BookmarkSwap {
                name: name.to_owned(),
                expected,
                value,
                is_jump: false,
                is_last: false,
            });
            let (files, rows) = self.write_files(binding).await?;
            batches.push(TableBatch {
                files,
                bookmark: bookmark.clone(),
            });
            modelled.push(Batch { rows, bookmark });
        }
        let (id, generation) = (
            self.draw(i64::MAX) as u64,
            self.mode.overwrites.map(|_| self.generation),
        );
        let task = Task::Commit {
            id,
            batches: modelled,
            deduplicates: self.mode.deduplicates,
            generation,
        };
        self.start(task.clone());
        self.world().commits.insert(id, (task, Default::default()));
        self.world().note_idle_batches();
        let answers = table.commit(batches).await?;
        let world = &mut *self.world();
        let (task, done) = world.commits.remove(&id).unwrap();
        world
            .figures
            .add("batches refused", answers.contains(&false));
        if answers
            .iter()
            .enumerate()
            .any(|(place, has_landed)| *has_landed && !done.contains(&place))
        {
            world.fail(format!("{task:?} was acknowledged, and has not landed"));
        }
        Ok(())
    }

    /// Returns the files of a few new rows, and those of the rows that are not masked.
    async fn write_files(
        &self,
        binding: &Arc<dyn Binding>,
    ) -> Result<(Vec<TableFile>, Vec<(Row, bool)>)> {
        let (count, no_fields) = (1 + self.draw(8), Document::parse("{}".to_owned()).unwrap());
        let kept = if self.mode.has_bookmarks || self.draw(5) > 0 {
            count
        } else {
            self.draw(count)
        };
        self.world()
            .figures
            .add("rows masked", (count - kept) as usize);
        let (mut partitions, mut rows) = (
            BTreeMap::<String, (Vec<u8>, Spool, u64, u64)>::new(),
            Vec::new(),
        );
        for place in 0..count {
            let (row, is_delete) = (self.new_row(), self.mode.deduplicates && self.draw(6) == 0);
            let (mut bytes, mut partition, mut identity) = (Vec::new(), String::new(), Vec::new());
            for value in [Some(row.serial), row.key, Some(row.part), row.cursor, None]
                .into_iter()
                .take(binding.columns().own.len())
            {
                wire::push_long(value.is_some().into(), &mut bytes);
                value
                    .into_iter()
                    .for_each(|value| wire::push_long(value, &mut bytes));
            }
            binding.inspect(
                &Record {
                    is_delete,
                    ..Record::new(no_fields.root(), 0)
                },
                &bytes,
                &mut partition,
                &mut identity,
            )?;
            let (all, identities, file_rows, kept_rows) = partitions.entry(partition).or_default();
            all.extend(bytes);
            if !identity.is_empty() {
                identities.extend_from_slice(
                    &[
                        &row.serial.to_le_bytes()[..],
                        &(identity.len() as u32).to_le_bytes(),
                        &identity,
                    ]
                    .concat(),
                );
            }
            *file_rows += 1;
            *kept_rows += u64::from(place < kept);
            rows.extend((place < kept).then_some((row, is_delete)));
        }
        let (columns, storage, mut files) = (
            binding.columns(),
            Storage {
                bucket: binding.bucket().clone(),
            },
            Vec::new(),
        );
        for (partition, (bytes, identities, rows, kept_rows)) in partitions {
            let (file, statistics) = TableFileWriter::new(&columns.own, &columns.ids, PARQUET)?
                .finish(bytes.into(), rows)
                .unwrap();
            let (key, bytes) = (binding.new_key(), file.len() as u64);
            storage.write(&format!("{ROOT}{key}"), file, "").await?;
            let (binding, partition, identities) =
                (binding.clone(), partition.into(), identities.freeze());
            files.push(TableFile {
                binding,
                key,
                partition,
                bytes,
                rows,
                kept_rows,
                covered_rows: kept_rows,
                statistics,
                identities,
            });
        }
        Ok((files, rows))
    }

    /// Nothing says which of two old rows with one key and cursor stays, so rows that are only
    /// appended have cursors of their own.
    fn new_row(&self) -> Row {
        self.world().last_serial += 1;
        let serial = self.world().last_serial;
        let level = self.draw(4) * 10_000;
        let cursor = if self.mode.deduplicates {
            Some(level).filter(|level| *level > 0)
        } else {
            Some(level + serial)
        };
        // Keys that drift let whole files be passed over.
        let key = Some(self.draw(KEYS))
            .filter(|key| *key > 0)
            .map(|key| key + serial / 8);
        Row {
            serial,
            key,
            part: self.draw(3),
            cursor,
        }
    }
}
