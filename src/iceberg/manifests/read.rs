//! Reads manifests a piece at a time, and remembers the latest small ones.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use iceberg::spec::{
    DataFile, FormatVersion, Manifest, ManifestEntry, ManifestFile, ManifestList, Snapshot,
};
use indexmap::IndexMap;

use crate::error::Result;
use crate::iceberg::error::Explained;
use crate::iceberg::storage::Storage;
use crate::sync::lock;

/// The crate reads a manifest whole, into a hundred times the size that Java compresses it to. So
/// it is given this much at a time.
const PIECE_SIZE: usize = 64 << 10;
/// An Avro file has this many bytes of a marker after its header, and after each block.
const MARKER_SIZE: usize = 16;
const MANIFESTS_AT_ONCE: usize = 4;
const CACHED_CELLS: usize = 16_000;

/// Entries with the ids and sequence numbers that they inherit.
pub type Entries = Arc<Vec<ManifestEntry>>;

/// A manifest never changes, and most commits read those of the commit before.
#[derive(Default)]
pub struct ManifestCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    /// Oldest first, each with its cells.
    by_url: IndexMap<String, (Entries, usize)>,
    cells: usize,
}

#[derive(Clone, Copy)]
pub struct Manifests<'a> {
    pub storage: &'a Storage,
    pub cache: &'a ManifestCache,
}

/// A measure of an entry's memory. A cell is the statistics of one column, some 300 bytes.
pub fn cells(file: &DataFile) -> usize {
    file.value_counts().len().max(file.column_sizes().len()) + 4
}

pub fn has_live_files(manifest: &ManifestFile) -> bool {
    manifest.has_added_files() || manifest.has_existing_files()
}

impl ManifestCache {
    pub fn insert(&self, url: &str, entries: Entries) {
        let size = entries.iter().map(|entry| cells(&entry.data_file)).sum();
        let Cached { by_url, cells } = &mut *lock(&self.0);
        if size > CACHED_CELLS / 4 || by_url.contains_key(url) {
            return;
        }
        by_url.insert(url.to_owned(), (entries, size));
        *cells += size;
        while *cells > CACHED_CELLS {
            *cells -= by_url
                .shift_remove_index(0)
                .map_or(*cells, |(_, (_, size))| size);
        }
    }

    fn get(&self, url: &str) -> Option<Entries> {
        lock(&self.0)
            .by_url
            .get(url)
            .map(|(entries, _)| entries.clone())
    }
}

impl<'a> Manifests<'a> {
    pub async fn list(self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let url = snapshot.manifest_list();
        let list =
            ManifestList::parse_with_version(&self.storage.read(url).await?, FormatVersion::V2);
        Ok(list
            .explained(format_args!("The manifest list {url} cannot be read"))?
            .consume_entries()
            .into_iter()
            .collect())
    }

    /// The manifests that have a live file in `snapshot`.
    pub async fn live_list(self, snapshot: Option<&Snapshot>) -> Result<Vec<ManifestFile>> {
        let mut list = match snapshot {
            Some(snapshot) => self.list(snapshot).await?,
            None => Vec::new(),
        };
        list.retain(has_live_files);
        Ok(list)
    }

    /// The entries of `manifests`, in order and in pieces.
    pub fn entries(
        self,
        manifests: impl IntoIterator<Item = &'a ManifestFile> + 'a,
    ) -> impl Stream<Item = Result<(&'a ManifestFile, Entries)>> + 'a {
        let open = move |manifest: &'a ManifestFile| async move {
            let pieces: Box<dyn Iterator<Item = Result<Entries>>> =
                match self.cache.get(&manifest.manifest_path) {
                    Some(entries) => Box::new([Ok(entries)].into_iter()),
                    None => Box::new(
                        self.parse(manifest, self.storage.read(&manifest.manifest_path).await?),
                    ),
                };
            Result::<_>::Ok(stream::iter(
                pieces.map(move |piece| Ok((manifest, piece?))),
            ))
        };
        stream::iter(manifests)
            .map(open)
            .buffered(MANIFESTS_AT_ONCE)
            .try_flatten()
    }

    /// Shows `visit` each live entry of `manifests`.
    pub async fn for_each_live(
        self,
        manifests: &'a [ManifestFile],
        mut visit: impl FnMut(&ManifestFile, &ManifestEntry) -> Result<()>,
    ) -> Result<()> {
        let mut pieces = std::pin::pin!(self.entries(manifests));
        while let Some((manifest, entries)) = pieces.try_next().await? {
            entries
                .iter()
                .filter(|entry| entry.is_alive())
                .try_for_each(|entry| visit(manifest, entry))?;
        }
        Ok(())
    }

    fn parse(
        self,
        manifest: &'a ManifestFile,
        bytes: Bytes,
    ) -> impl Iterator<Item = Result<Entries>> + 'a {
        let (url, ends) = (&manifest.manifest_path, piece_ends(&bytes));
        (1..ends.len()).map(move |place| {
            let piece = [&bytes[..ends[0]], &bytes[ends[place - 1]..ends[place]]].concat();
            let parsed = Manifest::parse_avro(&piece)
                .explained(format_args!("The manifest {url} cannot be read"))?;
            let entries = parsed
                .into_parts()
                .0
                .into_iter()
                .map(|entry| inherit(Arc::unwrap_or_clone(entry), manifest));
            let entries = Arc::new(entries.collect());
            if ends.len() == 2 {
                self.cache.insert(url, Arc::clone(&entries));
            }
            Ok(entries)
        })
    }
}

/// Where an Avro file's header ends, and then each piece of whole blocks. There is always a piece.
fn piece_ends(bytes: &[u8]) -> Vec<usize> {
    let marker = &bytes[bytes.len().saturating_sub(MARKER_SIZE)..];
    let mut ends: Vec<usize> = Vec::new();
    for end in memchr::memmem::find_iter(bytes, marker).map(|start| start + marker.len()) {
        if ends
            .last()
            .is_none_or(|last| end - last >= PIECE_SIZE && end < bytes.len())
        {
            ends.push(end);
        }
    }
    ends.push(bytes.len());
    ends
}

pub fn inherit(mut entry: ManifestEntry, manifest: &ManifestFile) -> ManifestEntry {
    entry.snapshot_id.get_or_insert(manifest.added_snapshot_id);
    let sequence = *entry
        .sequence_number
        .get_or_insert(manifest.sequence_number);
    // Early writers of format 2 left this out of entries that they had only copied.
    let inherited = match entry.status {
        iceberg::spec::ManifestStatus::Added => manifest.sequence_number,
        _ => sequence,
    };
    entry.file_sequence_number.get_or_insert(inherited);
    entry
}
