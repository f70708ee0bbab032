//! Chooses the files to rewrite. Nothing here does I/O.

use indexmap::IndexMap;

use crate::iceberg::loaded::Loaded;
use crate::iceberg::manifests::{Inventory, LiveFile, Partition};
use crate::iceberg::storage::is_under;
use crate::iceberg::tiers::worth_merging;

/// A partition's small files are merged once there are this many.
const MERGED_FROM: usize = 10;
/// A partition that has had no file for this many commits may never get to that number.
const QUIET_AFTER: i64 = 24;
/// A file is rewritten once this share of its rows is deleted.
const DELETED_PERCENT: u64 = 30;
/// What any pass may rewrite, beside its share of what was added.
const FREE_FILES: usize = 1000;
const FREE_TARGETS: u64 = 2;
const PER_ADDED: u64 = 4;
/// A table has this property if files with no field ids were imported into it.
const NAME_MAPPING: &str = "schema.name-mapping.default";

/// What a pass may spend.
#[derive(Debug, Clone, Copy, Default)]
pub struct Effort {
    /// What has been committed since the last pass.
    pub added_files: usize,
    pub added_bytes: u64,
    /// The size of a full file.
    pub target_size: u64,
}

/// Returns groups of files of one partition, oldest first, each of which is to become one file.
pub fn groups<'a>(
    table: &Loaded,
    inventory: &'a Inventory,
    effort: Effort,
) -> Vec<Vec<&'a LiveFile>> {
    let last_sequence = table.metadata.last_sequence_number();
    // A file with no field ids cannot be rewritten, and only its footer would show that. It must
    // not hold up our own files, by being in their group.
    let has_imports = table.property(NAME_MAPPING).is_some();
    let has_ids = |file: &&LiveFile| !has_imports || has_our_name(table, &file.url);
    let mut partitions = IndexMap::<&Partition, Vec<&LiveFile>>::new();
    for file in inventory.data.iter().filter(has_ids) {
        partitions.entry(&file.partition).or_default().push(file);
    }
    let mut groups: Vec<_> = partitions
        .into_values()
        .flat_map(|files| of_partition(inventory, files, last_sequence, effort.target_size))
        .collect();
    // What saves the most files comes first. The rest is left to later passes.
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let mut files_left = FREE_FILES + PER_ADDED as usize * effort.added_files;
    let mut bytes_left = effort
        .target_size
        .saturating_mul(FREE_TARGETS)
        .saturating_add(PER_ADDED * effort.added_bytes);
    groups.retain(|group| {
        let fits = files_left > 0 && bytes_left > 0;
        files_left = files_left.saturating_sub(group.len());
        bytes_left = bytes_left.saturating_sub(group.iter().map(|file| file.bytes).sum());
        fits
    });
    groups
}

fn has_our_name(table: &Loaded, url: &str) -> bool {
    let name = url.rsplit_once("/data/").map(|(_, name)| name);
    let stem = name.and_then(|name| name.strip_suffix(".parquet"));
    is_under(url, table.metadata.location())
        && stem.is_some_and(|stem| uuid::Uuid::try_parse(stem).is_ok())
}

fn of_partition<'a>(
    inventory: &Inventory,
    files: Vec<&'a LiveFile>,
    last_sequence: i64,
    target: u64,
) -> Vec<Vec<&'a LiveFile>> {
    let is_quiet = files
        .iter()
        .all(|file| last_sequence - file.sequence >= QUIET_AFTER);
    let is_worn = |file: &LiveFile| {
        inventory.deletes_of(file).own_rows() * 100 >= file.rows * DELETED_PERCENT
    };
    let is_readable = |file: &&LiveFile| {
        let deletes = inventory.deletes_of(file);
        file.is_parquet
            && deletes.by_equality.is_empty()
            && deletes.all().all(|delete| delete.is_parquet)
    };
    let mut sized: Vec<(u64, &LiveFile)> = files
        .into_iter()
        .filter(is_readable)
        .map(|file| (inventory.live_bytes(file), file))
        .collect();
    sized.sort_by_key(|(size, _)| *size);
    let small = sized.partition_point(|(size, _)| *size < target / 4);
    let merged = match small >= MERGED_FROM || is_quiet {
        true => worth_merging(sized[..small].iter().map(|(size, _)| *size)),
        false => 0,
    };
    let chosen = sized
        .into_iter()
        .enumerate()
        .filter(|(place, (_, file))| *place < merged || is_worn(file));
    let mut chosen: Vec<(u64, &LiveFile)> = chosen.map(|(_, sized)| sized).collect();
    // Files of about one age have keys and times that lie together, which keeps their bounds
    // narrow.
    chosen.sort_by_key(|(_, file)| file.sequence);
    let (mut groups, mut room) = (Vec::<Vec<&LiveFile>>::new(), 0);
    for (size, file) in chosen {
        match groups.last_mut() {
            Some(group) if size <= room && group.len() < FREE_FILES => group.push(file),
            _ => {
                groups.push(vec![file]);
                room = target;
            }
        }
        room = room.saturating_sub(size);
    }
    groups.retain(|group| group.len() > 1 || group.iter().any(|file| is_worn(file)));
    groups
}
