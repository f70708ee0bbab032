//! Reads a snapshot as the specification says, with none of the connector's own reading.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use iceberg::spec::{
    DataContentType, FormatVersion, Literal, Manifest, ManifestEntry, ManifestFile, ManifestList,
    Snapshot,
};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use super::model::{Row, Rows};

pub const ROOT: &str = "s3://b/";

/// Files never change, so each is parsed once, by its key.
#[derive(Default)]
pub struct Reader {
    lists: HashMap<String, Arc<Vec<ManifestFile>>>,
    manifests: HashMap<String, Arc<Vec<ManifestEntry>>>,
    files: HashMap<String, Arc<Vec<BTreeMap<String, Field>>>>,
}

pub type Objects<'a> = &'a dyn Fn(&str) -> Option<Bytes>;

fn cached<T>(
    cache: &mut HashMap<String, Arc<T>>,
    objects: Objects,
    url: &str,
    parse: impl FnOnce(Bytes) -> T,
) -> Result<Arc<T>, String> {
    let key = url.strip_prefix(ROOT).unwrap();
    let bytes = objects(key).ok_or_else(|| format!("{key}, which a snapshot needs, is missing"))?;
    Ok(cache
        .entry(key.to_owned())
        .or_insert_with(|| Arc::new(parse(bytes)))
        .clone())
}

impl Reader {
    pub fn list(
        &mut self,
        objects: Objects,
        snapshot: &Snapshot,
    ) -> Result<Arc<Vec<ManifestFile>>, String> {
        cached(
            &mut self.lists,
            objects,
            snapshot.manifest_list(),
            |bytes| {
                ManifestList::parse_with_version(&bytes, FormatVersion::V2)
                    .unwrap()
                    .entries()
                    .to_vec()
            },
        )
    }

    /// Its live entries, with their sequence numbers.
    fn manifest(
        &mut self,
        objects: Objects,
        manifest: &ManifestFile,
    ) -> Result<Arc<Vec<ManifestEntry>>, String> {
        cached(
            &mut self.manifests,
            objects,
            &manifest.manifest_path,
            |bytes| {
                let entries = Manifest::parse_avro(&bytes)
                    .unwrap()
                    .into_parts()
                    .0
                    .into_iter()
                    .map(Arc::unwrap_or_clone);
                let inherit = |entry: ManifestEntry| ManifestEntry {
                    sequence_number: entry.sequence_number.or(Some(manifest.sequence_number)),
                    ..entry
                };
                entries
                    .filter(ManifestEntry::is_alive)
                    .map(inherit)
                    .collect()
            },
        )
    }

    fn file(
        &mut self,
        objects: Objects,
        url: &str,
    ) -> Result<Arc<Vec<BTreeMap<String, Field>>>, String> {
        cached(&mut self.files, objects, url, |bytes| {
            let file = SerializedFileReader::new(bytes).unwrap();
            file.get_row_iter(None)
                .unwrap()
                .map(|row| row.unwrap().into_columns().into_iter().collect())
                .collect()
        })
    }

    /// Adds the keys of all the snapshot's files to `keys`.
    pub fn add_keys(
        &mut self,
        objects: Objects,
        snapshot: &Snapshot,
        keys: &mut BTreeSet<String>,
    ) -> Result<(), String> {
        let mut add = |url: &str| keys.insert(url[ROOT.len()..].to_owned());
        add(snapshot.manifest_list());
        for manifest in self.list(objects, snapshot)?.iter() {
            let is_new = add(&manifest.manifest_path);
            if is_new {
                self.manifest(objects, manifest)?
                    .iter()
                    .for_each(|entry| _ = add(entry.file_path()));
            }
        }
        Ok(())
    }

    pub fn rows(&mut self, objects: Objects, snapshot: &Snapshot) -> Result<Rows, String> {
        let mut entries = Vec::new();
        for manifest in self.list(objects, snapshot)?.iter() {
            entries.extend(
                self.manifest(objects, manifest)?
                    .iter()
                    .map(|entry| (manifest.partition_spec_id, entry.clone())),
            );
        }
        let (data, deletes): (Vec<_>, Vec<_>) = entries
            .into_iter()
            .partition(|(_, entry)| entry.content_type() == DataContentType::Data);
        let long = |row: &BTreeMap<String, Field>, name: &str| {
            if let Field::Long(number) = row[name] {
                Some(number)
            } else {
                None
            }
        };
        let mut rows = Rows::new();
        for (spec, entry) in &data {
            let (url, partition, mut deleted) = (
                entry.file_path(),
                entry.data_file.partition(),
                BTreeSet::new(),
            );
            for (its_spec, delete) in &deletes {
                if its_spec == spec
                    && delete.data_file.partition() == partition
                    && delete.sequence_number >= entry.sequence_number
                {
                    let named = self.file(objects, delete.file_path())?;
                    deleted.extend(
                        named
                            .iter()
                            .filter(
                                |row| matches!(&row["file_path"], Field::Str(own) if own == url),
                            )
                            .map(|row| long(row, "pos")),
                    );
                }
            }
            for (position, row) in (0..).zip(self.file(objects, url)?.iter()) {
                let (serial, part) = (long(row, "serial").unwrap(), long(row, "part").unwrap());
                if partition
                    .iter()
                    .any(|value| value != Some(&Literal::long(part)))
                {
                    return Err(format!("{url} has a row of another partition"));
                }
                if !deleted.contains(&Some(position)) {
                    rows.push(Row {
                        serial,
                        key: long(row, "key"),
                        part,
                        cursor: long(row, "cursor"),
                    });
                }
            }
        }
        let total = |name: &str| {
            snapshot.summary().additional_properties[name]
                .parse::<usize>()
                .unwrap()
        };
        if total("total-records") - total("total-position-deletes") != rows.len() {
            return Err(format!(
                "a snapshot of {} rows has the summary {:?}",
                rows.len(),
                snapshot.summary()
            ));
        }
        rows.sort();
        Ok(rows)
    }
}
