//! What this run has stored of each stream, for its overwrite and its manifest.

use foldhash::{HashMap, HashSet};

use super::file_list::{FileList, FileLists, ListedFile};
use super::plan::SyncPlan;
use crate::config::OverwriteScope;
use crate::pipeline::{DataFile, Files, StreamId};

pub struct Written {
    streams: HashMap<StreamId, StreamFiles>,
    lists: FileLists,
}

pub struct StreamFiles {
    pub total: Files,
    /// Empty unless there is to be a manifest.
    pub list: FileList,
    /// Empty unless the stream overwrites only the folders that it writes to.
    pub folders: HashSet<String>,
}

impl StreamFiles {
    fn new(lists: &FileLists) -> Self {
        Self {
            total: Files::default(),
            list: lists.empty(),
            folders: HashSet::default(),
        }
    }
}

impl Written {
    pub fn new(lists: FileLists) -> Self {
        Self {
            streams: HashMap::default(),
            lists,
        }
    }

    pub fn add(&mut self, plan: &SyncPlan, DataFile { uploaded, contents }: &DataFile) {
        let key = &uploaded.key;
        let id = contents.plan.stream;
        let replaces = plan.streams[id].replaces.is_any();
        if !replaces && !plan.writes_manifests {
            return;
        }
        let files = self
            .streams
            .entry(id)
            .or_insert_with(|| StreamFiles::new(&self.lists));
        files.total.add(contents);
        if plan.writes_manifests {
            files.list.push(&ListedFile {
                key: key.clone(),
                size: contents.bytes,
                rows: Some(contents.rows),
            });
        }
        if replaces && plan.overwrite_scope == OverwriteScope::Partition {
            files.folders.insert(contents.plan.layout.partition_of(key));
        }
    }

    pub fn take(&mut self, stream: StreamId) -> StreamFiles {
        self.streams
            .remove(&stream)
            .unwrap_or_else(|| StreamFiles::new(&self.lists))
    }
}
