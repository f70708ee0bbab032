//! What a stream's files hold and where they are, whatever the engine.

use foldhash::{HashMap, HashSet};
use wildmatch::WildMatch;

use super::partitions::{Folder, FolderReader, Partition, glob};
use super::sql::{Engine, Script};
use crate::config::{Config, Format, TextCodec};
use crate::error::Result;
use crate::format::FileColumns;
use crate::layout::{Partitioner, Piece};
use crate::pipeline::{Plan, PlanSpec};
use crate::schema::names::with_suffix;
use crate::telemetry::listed;

/// How a stream's rows are told apart, and which of them is the latest.
pub struct Identity {
    /// The steps to each field of the key.
    pub primary_key: Vec<Vec<String>>,
    pub cursor: Vec<String>,
}

pub struct Table<'a> {
    /// The stream's name in messages.
    pub(super) stream: String,
    namespace: Option<String>,
    pub(super) name: String,
    /// The name of the view of each key's latest row.
    pub(super) current_name: String,
    is_renamed: bool,
    pub(super) format: &'a Format,
    pub(super) columns: FileColumns,
    pub(super) has_metadata: bool,
    pub(super) identity: Identity,
    /// The URL of the deepest folder that holds the files of all runs. It ends with a slash.
    pub(super) location: String,
    /// The folders below that, from the top.
    pub(super) folders: Vec<Folder>,
    pub(super) file_name: Vec<Piece>,
    /// The fields that are in the keys and not in the files.
    pub(super) dropped_fields: Vec<String>,
    pub(super) may_lack_time: bool,
    has_transfers: bool,
}

impl<'a> Table<'a> {
    /// `bucket_url` ends with a slash.
    pub fn new(
        config: &'a Config,
        bucket_url: &str,
        spec: &PlanSpec,
        plan: &Plan,
        identity: Identity,
    ) -> Result<Self> {
        let shape = spec.shape(&plan.layout);
        let columns = FileColumns::new(&config.format, &shape, spec.schema)?;
        let mut segments = plan.layout.segments(&spec.keys)?;
        let file_name = segments.pop().map(|name| name.timeless).unwrap_or_default();
        let (mut location, mut segments) = (bucket_url.to_owned(), &segments[..]);
        while let [first, rest @ ..] = segments
            && let [Piece::Text(folder)] = &first.pieces[..]
        {
            location.extend([folder, "/"]);
            segments = rest;
        }
        Ok(Self {
            stream: plan.name.clone(),
            namespace: shape
                .namespace
                .clone()
                .filter(|namespace| !namespace.is_empty()),
            name: shape.name.clone(),
            current_name: String::new(),
            is_renamed: false,
            format: &config.format,
            folders: FolderReader::new(&columns, &shape).read(segments),
            columns,
            has_metadata: spec.settings.metadata_columns,
            identity,
            location,
            file_name,
            dropped_fields: shape.left_out,
            may_lack_time: plan
                .layout
                .partitioner
                .as_ref()
                .is_some_and(Partitioner::reads_time_from_field),
            has_transfers: spec.has_file_path,
        })
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.folders
            .iter()
            .filter_map(|folder| folder.partition.as_ref())
    }

    /// The leading folders that are named `column=value`, which are all that a metastore can find.
    pub(super) fn hive_partitions(&self) -> Vec<&Partition> {
        let leading = self
            .folders
            .iter()
            .map_while(|folder| folder.partition.as_ref());
        leading
            .take_while(|partition| partition.is_hive_style())
            .collect()
    }

    /// The keys below the location, with `*` for each variable.
    pub(super) fn glob(&self, escape: fn(&str) -> String) -> String {
        let segments = self
            .folders
            .iter()
            .map(|folder| &folder.timeless)
            .chain([&self.file_name]);
        segments
            .map(|pieces| glob(pieces, escape))
            .collect::<Vec<_>>()
            .join("/")
    }

    pub(super) fn text_codec(&self) -> Option<TextCodec> {
        match self.format {
            Format::Json { codec, .. } | Format::Csv { codec, .. } => Some(*codec),
            Format::Avro(_) | Format::Parquet(_) => None,
        }
    }

    /// Engines tell a text file's compression by its extension.
    pub(super) fn has_usual_extension(&self) -> bool {
        let extension = self.format.extension();
        matches!(self.file_name.last(), Some(Piece::Text(ending)) if ending.ends_with(&extension))
    }

    /// What holds in every engine.
    pub(super) fn add_notes(&self, engine: Engine, all: &[Table], script: &mut Script) {
        if self.is_renamed {
            script.note(format!(
                "The table is named {}, since the stream's own name is shared, or has a control \
                 character.",
                self.name
            ));
        }
        let pattern = WildMatch::new(&(self.location.clone() + &self.glob(str::to_owned)));
        // DuckDB reads the files that fit a pattern, and the others all that a folder holds.
        let is_read_too = |other: &&Table| {
            !std::ptr::eq(*other, self)
                && other.location.starts_with(&self.location)
                && (engine != Engine::Duckdb
                    || pattern.matches(&(other.location.clone() + &other.glob(str::to_owned))))
        };
        let others = listed(all.iter().filter(is_read_too).map(|other| &other.stream));
        if !others.is_empty() {
            script.note(format!(
                "Warning: the table also reads the files of {others}, which lie under {}. Start \
                 s3_path_format with ${{NAMESPACE}}/${{STREAM_NAME}}/ to give each stream a \
                 folder.",
                self.location
            ));
        }
        if self.has_transfers {
            script.note(
                "Warning: the stream's transferred files lie in the table's folder, and may be \
                 taken for rows.",
            );
        }
        if engine != Engine::Duckdb
            && self
                .text_codec()
                .is_some_and(|codec| codec != TextCodec::None)
            && !self.has_usual_extension()
        {
            script.note(format!(
                "Warning: {engine} tells compression by a file's extension. End file_name_pattern \
                 with {{format_extension}}."
            ));
        }
    }
}

/// Gives each table and each view a name that no other has, in any letter case.
pub fn name_apart(tables: &mut [Table]) {
    let mut uses = HashMap::<String, usize>::default();
    for table in tables.iter() {
        *uses.entry(table.name.to_lowercase()).or_default() += 1;
    }
    let is_own = |name: &str| {
        uses[&name.to_lowercase()] == 1 && !name.is_empty() && !name.contains(char::is_control)
    };
    let own_names = tables
        .iter()
        .map(|table| &table.name)
        .filter(|name| is_own(name));
    let mut taken: HashSet<String> = own_names.map(|name| name.to_lowercase()).collect();
    let mut claim = |wanted: String| {
        let is_taken = |name: &str| name.is_empty() || taken.contains(&name.to_lowercase());
        let name = if is_taken(&wanted) {
            with_suffix(&wanted, is_taken)
        } else {
            wanted
        };
        taken.insert(name.to_lowercase());
        name
    };
    for table in tables.iter_mut().filter(|table| !is_own(&table.name)) {
        let namespace = table
            .namespace
            .as_ref()
            .filter(|_| uses[&table.name.to_lowercase()] > 1);
        let prefix = namespace
            .map(|namespace| format!("{namespace}_"))
            .unwrap_or_default();
        table.name = claim((prefix + &table.name).replace(char::is_control, "_"));
        table.is_renamed = true;
    }
    for table in tables {
        table.current_name = claim(format!("{}_current", table.name));
    }
}
