//! A snapshot's summary. Some engines answer `count(*)` from its totals.

use std::collections::HashMap;

use iceberg::spec::{DataContentType, DataFile, Operation, Summary};

/// Each count's name when it is added, when it is removed, and in total.
const NAMES: [[&str; 3]; 6] = [
    ["added-data-files", "deleted-data-files", "total-data-files"],
    ["added-records", "deleted-records", "total-records"],
    [
        "added-delete-files",
        "removed-delete-files",
        "total-delete-files",
    ],
    [
        "added-position-deletes",
        "removed-position-deletes",
        "total-position-deletes",
    ],
    [
        "added-equality-deletes",
        "removed-equality-deletes",
        "total-equality-deletes",
    ],
    ["added-files-size", "removed-files-size", "total-files-size"],
];

/// In the order of [`NAMES`].
#[derive(Default, PartialEq, Eq)]
pub struct Counts([u64; NAMES.len()]);

#[derive(Default)]
pub struct Changes {
    pub added: Counts,
    pub removed: Counts,
}

impl Counts {
    pub fn add(&mut self, file: &DataFile) {
        let [
            data_files,
            records,
            delete_files,
            positions,
            equalities,
            size,
        ] = &mut self.0;
        let (files, rows) = match file.content_type() {
            DataContentType::Data => (data_files, records),
            DataContentType::PositionDeletes => (delete_files, positions),
            DataContentType::EqualityDeletes => (delete_files, equalities),
        };
        *files += 1;
        *rows += file.record_count();
        *size += file.file_size_in_bytes();
    }
}

impl Changes {
    /// Java's compaction looks for no conflict in an `append`, so one must have no delete file.
    pub fn operation(&self) -> Operation {
        let [data_files, _, delete_files, ..] = self.added.0;
        match data_files {
            _ if delete_files == 0 && self.removed == Counts::default() => Operation::Append,
            0 => Operation::Delete,
            _ => Operation::Overwrite,
        }
    }

    /// `before` is the parent's summary, or `None` if no earlier file stays. A total that the
    /// parent lacks is left out.
    pub fn properties(&self, before: Option<&Summary>) -> HashMap<String, String> {
        let mut properties = HashMap::from([
            ("engine-name".to_owned(), env!("CARGO_PKG_NAME").to_owned()),
            (
                "engine-version".to_owned(),
                env!("CARGO_PKG_VERSION").to_owned(),
            ),
        ]);
        for ((names, added), removed) in NAMES.into_iter().zip(self.added.0).zip(self.removed.0) {
            let total = match before {
                None => Some(added),
                Some(before) => before
                    .additional_properties
                    .get(names[2])
                    .and_then(|total| (total.parse::<u64>().ok()? + added).checked_sub(removed)),
            };
            let counts = [
                Some(added).filter(|count| *count > 0),
                Some(removed).filter(|count| *count > 0),
                total,
            ];
            properties.extend(
                names
                    .into_iter()
                    .zip(counts)
                    .filter_map(|(name, count)| Some((name.to_owned(), count?.to_string()))),
            );
        }
        properties
    }
}
