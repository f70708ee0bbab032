//! Writes a snapshot's new manifests, and its list.

use std::sync::Arc;

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, ManifestContentType, ManifestEntry, ManifestFile, ManifestListWriter,
    ManifestStatus, ManifestWriterBuilder,
};
use indexmap::IndexMap;

use crate::error::Result;
use crate::iceberg::error::Explained;
use crate::iceberg::manifests::{Specs, cells, inherit};
use crate::iceberg::storage::AVRO;
use crate::iceberg::transaction::Draft;

/// The crate keeps a manifest in memory until it is whole, so each ends at about this size.
const MAX_CELLS: usize = 16_000;
/// The crate's writers write to this, and the bytes are then sent to the bucket.
const IN_MEMORY: &str = "memory:///file.avro";

pub struct ManifestSink<'a> {
    draft: &'a Draft<'a>,
    specs: Specs,
    /// By whether they list delete files, and by spec. Each has its cells.
    open: IndexMap<(bool, i32), (Vec<ManifestEntry>, usize)>,
    written: Vec<ManifestFile>,
    /// It is in the name of each file.
    uuid: uuid::Uuid,
}

impl<'a> ManifestSink<'a> {
    pub fn new(draft: &'a Draft<'a>, specs: Specs) -> Self {
        Self {
            draft,
            specs,
            open: IndexMap::new(),
            written: Vec::new(),
            uuid: uuid::Uuid::new_v4(),
        }
    }

    /// An entry that is `Added` inherits its sequence numbers.
    pub async fn push(&mut self, spec_id: i32, mut entry: ManifestEntry) -> Result<()> {
        entry.data_file = self.specs.get(spec_id)?.fit(entry.data_file)?;
        let group = (entry.content_type() != DataContentType::Data, spec_id);
        let (entries, size) = self.open.entry(group).or_default();
        *size += cells(&entry.data_file);
        entries.push(entry);
        if *size >= MAX_CELLS {
            let (entries, _) = self.open.shift_remove(&group).unwrap_or_default();
            self.write(group, entries).await?;
        }
        Ok(())
    }

    /// Writes the list of the new manifests and of those that are `kept`, and returns its URL.
    pub async fn finish(mut self, parent: Option<i64>, kept: Vec<ManifestFile>) -> Result<String> {
        for (group, (entries, _)) in std::mem::take(&mut self.open) {
            self.write(group, entries).await?;
        }
        let (draft, io) = (self.draft, FileIO::new_with_memory());
        let encoding = async {
            let mut list = ManifestListWriter::v2(
                io.new_output(IN_MEMORY)?.writer().await?,
                draft.snapshot_id,
                parent,
                draft.sequence(),
            );
            list.add_manifests(self.written.into_iter().chain(kept))?;
            list.close().await?;
            io.new_input(IN_MEMORY)?.read().await
        };
        let bytes = encoding
            .await
            .explained("A manifest list cannot be written")?;
        let url = draft
            .base
            .metadata_url(&format!("snap-{}-1-{}.avro", draft.snapshot_id, self.uuid));
        draft.write_bytes(&url, bytes, AVRO).await?;
        Ok(url)
    }

    async fn write(&mut self, group: (bool, i32), entries: Vec<ManifestEntry>) -> Result<()> {
        let draft = self.draft;
        let (mut manifest, bytes) = self.encode(group, &entries).await?;
        manifest.manifest_path =
            draft
                .base
                .metadata_url(&format!("{}-m{}.avro", self.uuid, self.written.len()));
        manifest.sequence_number = draft.sequence();
        draft
            .write_bytes(&manifest.manifest_path, bytes, AVRO)
            .await?;
        let entries = entries.into_iter().map(|entry| inherit(entry, &manifest));
        draft
            .context
            .manifests
            .insert(&manifest.manifest_path, Arc::new(entries.collect()));
        self.written.push(manifest);
        Ok(())
    }

    async fn encode(
        &self,
        (has_deletes, spec_id): (bool, i32),
        entries: &[ManifestEntry],
    ) -> Result<(ManifestFile, Bytes)> {
        let (spec, io, id) = (
            self.specs.get(spec_id)?,
            FileIO::new_with_memory(),
            self.draft.snapshot_id,
        );
        let encoding = async {
            let builder = ManifestWriterBuilder::new(
                io.new_output(IN_MEMORY)?,
                Some(id),
                spec.schema.clone(),
                (*spec.spec).clone(),
            );
            let mut writer = if has_deletes {
                builder.build_v2_deletes()
            } else {
                builder.build_v2_data()
            };
            for entry in entries {
                let (file, sequence) =
                    (entry.data_file.clone(), entry.sequence_number.unwrap_or(-1));
                match entry.status {
                    ManifestStatus::Added => writer.add_file(file, sequence)?,
                    ManifestStatus::Existing => writer.add_existing_file(
                        file,
                        entry.snapshot_id.unwrap_or(id),
                        sequence,
                        entry.file_sequence_number,
                    )?,
                    // Despite its name, this lists any kind of file as removed.
                    ManifestStatus::Deleted => {
                        writer.add_delete_file(file, sequence, entry.file_sequence_number)?
                    }
                }
            }
            iceberg::Result::Ok((
                writer.write_manifest_file().await?,
                io.new_input(IN_MEMORY)?.read().await?,
            ))
        };
        encoding.await.explained("A manifest cannot be written")
    }
}

/// The group of manifests that one can be merged with.
pub fn group_of(manifest: &ManifestFile) -> (bool, i32) {
    (
        manifest.content == ManifestContentType::Deletes,
        manifest.partition_spec_id,
    )
}
