//! A snapshot's live files, and which delete files apply to each data file.

use std::sync::Arc;

use foldhash::HashMap;
use iceberg::spec::{
    DataContentType, DataFile, DataFileFormat, ManifestEntry, ManifestFile, PrimitiveLiteral,
    SchemaRef, Snapshot, Struct, TableMetadata,
};

use super::read::Manifests;
use super::specs::Specs;
use crate::error::Result;

/// The field ids of a position delete file.
pub const POSITION_DELETE_PATH: i32 = 2_147_483_546;
pub const POSITION_DELETE_POSITION: i32 = 2_147_483_545;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Partition {
    pub spec_id: i32,
    pub values: Struct,
}

/// An entry without its statistics, so that a large table's fit in memory.
#[derive(Debug, Clone)]
pub struct LiveFile {
    pub url: Arc<str>,
    pub manifest: Arc<str>,
    pub partition: Partition,
    pub rows: u64,
    pub bytes: u64,
    pub sequence: i64,
    pub is_parquet: bool,
}

/// A delete file that may name several data files, or none.
struct SharedDelete {
    file: LiveFile,
    /// Bounds on the URLs in it.
    urls: Option<(String, String)>,
    is_by_equality: bool,
}

#[derive(Default)]
pub struct Inventory {
    pub data: Vec<LiveFile>,
    /// By the URL of the one data file that they name.
    own: HashMap<String, Vec<LiveFile>>,
    /// Equality deletes with no partition apply to all, and are under `None`.
    shared: HashMap<Option<Partition>, Vec<SharedDelete>>,
}

/// The delete files that apply to one data file.
#[derive(Default)]
pub struct Deletes<'a> {
    /// They name no other data file.
    pub own: Vec<&'a LiveFile>,
    pub shared: Vec<&'a LiveFile>,
    pub by_equality: Vec<&'a LiveFile>,
}

impl Inventory {
    /// Keeps the data files that `keep` chooses, and all delete files.
    pub async fn read(
        manifests: Manifests<'_>,
        metadata: &TableMetadata,
        schema: &SchemaRef,
        snapshot: Option<&Snapshot>,
        mut keep: impl FnMut(&DataFile) -> bool,
    ) -> Result<Self> {
        let (list, specs) = (
            manifests.live_list(snapshot).await?,
            Specs::new(metadata, schema),
        );
        let (mut inventory, mut last_manifest) = (Self::default(), Arc::<str>::from(""));
        let add = |manifest: &ManifestFile, entry: &ManifestEntry| {
            let file = &entry.data_file;
            if file.content_type() == DataContentType::Data && !keep(file) {
                return Ok(());
            }
            if *last_manifest != *manifest.manifest_path {
                last_manifest = manifest.manifest_path.as_str().into();
            }
            let spec_id = manifest.partition_spec_id;
            let live = LiveFile {
                url: file.file_path().into(),
                manifest: last_manifest.clone(),
                partition: Partition {
                    spec_id,
                    values: specs.get(spec_id)?.widen(file.partition()),
                },
                rows: file.record_count(),
                bytes: file.file_size_in_bytes(),
                sequence: entry.sequence_number.unwrap_or(0),
                is_parquet: file.file_format() == DataFileFormat::Parquet,
            };
            inventory.add(live, file);
            Ok(())
        };
        manifests.for_each_live(&list, add).await?;
        inventory.data.sort_by_key(|file| file.sequence);
        Ok(inventory)
    }

    fn add(&mut self, live: LiveFile, file: &DataFile) {
        let is_by_equality = match file.content_type() {
            DataContentType::Data => return self.data.push(live),
            content => content == DataContentType::EqualityDeletes,
        };
        let bound = |bounds: &std::collections::HashMap<i32, iceberg::spec::Datum>| match bounds
            .get(&POSITION_DELETE_PATH)?
            .literal()
        {
            PrimitiveLiteral::String(url) => Some(url.clone()),
            _ => None,
        };
        let urls = bound(file.lower_bounds()).zip(bound(file.upper_bounds()));
        // Spark leaves `referenced_data_file` out, and shows a single file by equal bounds.
        let only = file.referenced_data_file().or(urls
            .clone()
            .filter(|(least, greatest)| least == greatest)
            .map(|(url, _)| url));
        match only.filter(|_| !is_by_equality) {
            Some(url) => self.own.entry(url).or_default().push(live),
            None => {
                let is_global =
                    is_by_equality && live.partition.values.iter().all(|value| value.is_none());
                let scope = Some(live.partition.clone()).filter(|_| !is_global);
                self.shared.entry(scope).or_default().push(SharedDelete {
                    file: live,
                    urls,
                    is_by_equality,
                });
            }
        }
    }

    pub fn deletes_of(&self, file: &LiveFile) -> Deletes<'_> {
        let own = self.own.get(&*file.url).into_iter().flatten();
        let mut deletes = Deletes {
            own: own
                .filter(|delete| delete.sequence >= file.sequence)
                .collect(),
            ..Deletes::default()
        };
        if self.shared.is_empty() {
            return deletes;
        }
        let scopes = [None, Some(file.partition.clone())];
        for shared in scopes
            .iter()
            .filter_map(|scope| self.shared.get(scope))
            .flatten()
        {
            let may_name = shared.urls.as_ref().is_none_or(|(least, greatest)| {
                (least.as_str()..=greatest.as_str()).contains(&&*file.url)
            });
            if shared.is_by_equality && shared.file.sequence > file.sequence {
                deletes.by_equality.push(&shared.file);
            } else if !shared.is_by_equality && shared.file.sequence >= file.sequence && may_name {
                deletes.shared.push(&shared.file);
            }
        }
        deletes
    }

    pub fn delete_files(&self) -> impl Iterator<Item = &LiveFile> {
        let shared = self.shared.values().flatten().map(|shared| &shared.file);
        self.own.values().flatten().chain(shared)
    }

    /// The delete files that apply to none of the data files that `stays` chooses.
    pub fn dangling(&self, stays: impl Fn(&LiveFile) -> bool) -> Vec<&LiveFile> {
        let needed = self
            .data
            .iter()
            .filter(|file| stays(file))
            .flat_map(|file| self.deletes_of(file).all());
        let needed: foldhash::HashSet<&str> = needed.map(|delete| &*delete.url).collect();
        self.delete_files()
            .filter(|delete| !needed.contains(&*delete.url))
            .collect()
    }

    /// The bytes of a data file's share of rows that its own delete files leave.
    pub fn live_bytes(&self, file: &LiveFile) -> u64 {
        let live_rows = file.rows.saturating_sub(self.deletes_of(file).own_rows());
        (u128::from(file.bytes) * u128::from(live_rows) / u128::from(file.rows.max(1))) as u64
    }
}

impl<'a> Deletes<'a> {
    pub fn all(self) -> impl Iterator<Item = &'a LiveFile> {
        self.own
            .into_iter()
            .chain(self.shared)
            .chain(self.by_equality)
    }

    pub fn own_rows(&self) -> u64 {
        self.own.iter().map(|delete| delete.rows).sum()
    }
}
