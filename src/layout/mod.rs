//! Keys: where a stream's files go, and which keys are a stream's. Nothing here does I/O.

mod collisions;
mod file_name;
mod hive;
mod inputs;
mod matcher;
mod outline;
mod own_folders;
mod partition;
mod path;
mod piece;
mod slips;
mod template;
#[cfg(test)]
mod tests;
mod time_pattern;

pub use collisions::{tells_partitions_apart, tells_topics_apart};
pub use hive::DEFAULT_PARTITION;
pub use inputs::{FileStart, KeyInputs};
pub use matcher::Fit;
pub use outline::KeySegment;
pub use own_folders::{
    dead_letter_folder, manifest_folder, manifest_subfolder, state_folder, warehouse_folder,
};
pub use partition::Partitioner;
pub use piece::Piece;
pub use slips::find as find_slips;

use crate::error::{Error, Result};
use crate::schema::names::Spelling;
use file_name::FileName;
use matcher::Matcher;
use path::{PathTemplate, Token, Unresolved};

pub struct Layout {
    keys: Matcher,
    /// As in [`KeyInputs`].
    date: Option<jiff::Timestamp>,
    /// The keys that the stream had before `preserve_names` was set, if they differ.
    cleaned_keys: Option<Box<Matcher>>,
    /// `None` if the path is the same for every record.
    pub partitioner: Option<Partitioner>,
}

/// What a stream's path makes of its names.
pub struct KeyNames {
    /// The path, with placeholders for what differs from file to file.
    pub path: String,
    /// The same if the names were not cleaned.
    pub uncleaned_path: String,
    /// The same with `preserve_names`.
    pub preserved_path: String,
    /// The names that the path uses, each with its spelling there.
    pub spellings: Vec<(String, String)>,
}

/// The keys that one file may take: the same text around a number.
#[derive(Debug, Clone)]
pub struct KeySeries {
    /// Files with the same id count on from each other.
    pub id: String,
    /// Earlier files of the series are under this prefix.
    pub prefix: String,
    /// What the keys' date variables show.
    pub date: jiff::Timestamp,
    pub uniqueness: Uniqueness,
    /// Whether no other file of this run can have this id.
    pub is_single: bool,
    /// The number goes between each two of these.
    pieces: Vec<String>,
    /// The number is `-1`, `-2`, ..., and the first file has none.
    is_suffix: bool,
}

/// Why no other run can have made a series' keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Uniqueness {
    None,
    ByDate,
    ByUuid,
    /// Only a run that has read the same record can have made them.
    ByOffset,
}

fn invalid(setting: &str) -> impl Fn(String) -> Error {
    move |problem| Error::config(format!("The setting {setting} {problem}."))
}

fn parse_path(inputs: &KeyInputs) -> Result<Vec<Unresolved>> {
    let bucket_path = path::parse(inputs.bucket_path).map_err(invalid("s3_bucket_path"))?;
    let format = path::parse(&inputs.settings.path_format).map_err(invalid("s3_path_format"))?;
    let path = path::join(bucket_path, format, inputs);
    let is_kafkas = |token: &Unresolved| matches!(token, Unresolved::Ready(Token::TopicPartition));
    if inputs.topic.is_none() && path.iter().any(is_kafkas) {
        return Err(Error::config(
            "The setting s3_path_format or s3_bucket_path has ${PARTITION}, which is a Kafka \
             partition and so is only for consume. For a record's field, use ${FIELD:name}.",
        ));
    }
    Ok(path)
}

impl KeyNames {
    pub fn new(inputs: &KeyInputs) -> Result<Self> {
        let path = parse_path(inputs)?;
        let spell = |name: &str| path::spell_name(name, inputs.settings.spelling());
        let name = |token: &Unresolved| match token {
            Unresolved::Namespace => inputs.namespace,
            Unresolved::StreamName => Some(inputs.name),
            _ => None,
        };
        Ok(Self {
            path: PathTemplate::new(&path, inputs, spell).outline(inputs.date),
            preserved_path: PathTemplate::new(&path, inputs, |name| {
                path::spell_name(name, Spelling::Preserved)
            })
            .outline(inputs.date),
            uncleaned_path: PathTemplate::new(&path, inputs, str::to_owned).outline(inputs.date),
            spellings: path
                .iter()
                .filter_map(name)
                .map(|name| (name.to_owned(), spell(name)))
                .collect(),
        })
    }
}

impl Layout {
    pub fn new(inputs: &KeyInputs) -> Result<Self> {
        let path = parse_path(inputs)?;
        let keys_in = |spelling| {
            let path = PathTemplate::new(&path, inputs, |name| path::spell_name(name, spelling));
            let file_name = FileName::parse(inputs, path.ends_a_folder())
                .map_err(invalid("file_name_pattern"))?;
            Ok::<_, Error>(Matcher::new(path, file_name, inputs.settings.locale))
        };
        let keys = keys_in(inputs.settings.spelling())?;
        let cleaned_keys = inputs
            .settings
            .preserve_names
            .then(|| keys_in(Spelling::Cleaned))
            .transpose()?;
        let cleaned_keys = cleaned_keys
            .filter(|cleaned| cleaned.path.outline(None) != keys.path.outline(None))
            .map(Box::new);
        Ok(Self {
            partitioner: Partitioner::new(&keys.path, inputs),
            keys,
            date: inputs.date,
            cleaned_keys,
        })
    }

    /// The keys of all runs, cut at each slash. `inputs` are those that the layout was made of.
    pub fn segments(&self, inputs: &KeyInputs) -> Result<Vec<KeySegment>> {
        Ok(outline::segments(
            parse_path(inputs)?,
            &self.keys.file_name,
            inputs,
        ))
    }

    pub fn fit(&self, key: &str) -> Fit {
        self.keys.fit(key)
    }

    /// How well `key` fits the keys that the stream had before `preserve_names` was set.
    pub fn cleaned_fit(&self, key: &str) -> Fit {
        self.cleaned_keys
            .as_ref()
            .map_or(Fit::None, |keys| keys.fit(key))
    }

    /// The prefixes under which the stream may have objects. None lies under another.
    pub fn prefixes(&self) -> Vec<&str> {
        let own = self.fixed_prefix();
        match self
            .cleaned_keys
            .as_ref()
            .map(|keys| keys.path.fixed_prefix())
        {
            Some(cleaned) if own.starts_with(cleaned) => vec![cleaned],
            Some(cleaned) if !cleaned.starts_with(own) => vec![own, cleaned],
            _ => vec![own],
        }
    }

    /// Names the folder of one of the stream's keys. Every form that a partition's folder has had
    /// gets the same name.
    pub fn partition_of(&self, key: &str) -> String {
        let cleaned = self
            .cleaned_keys
            .as_ref()
            .filter(|_| self.fit(key) == Fit::None);
        let key = match cleaned {
            Some(cleaned) => cleaned.path.respell(key, &self.keys.path),
            None => key.to_owned(),
        };
        let folder = key.rsplit_once('/').map_or("", |(folder, _)| folder);
        let mut folder = folder
            .split('/')
            .map(hive::with_plain_start)
            .collect::<Vec<_>>()
            .join("/");
        if folder.contains(DEFAULT_PARTITION) {
            for (earlier, now) in self
                .keys
                .path
                .earlier_markers(self.date.unwrap_or_default())
            {
                folder = folder.replace(&earlier, &now);
            }
        }
        folder
    }

    /// The folder that holds all of this run's files.
    pub fn folder(&self) -> String {
        self.keys.path.folder(self.date)
    }

    /// The key of a first file, for a record of `time` whose partition fields all hold `example`.
    pub fn sample_key(&self, time: jiff::Timestamp) -> String {
        let partition = self
            .partitioner
            .as_ref()
            .map(|partitioner| partitioner.sample(time))
            .unwrap_or_default();
        self.series(&partition, time).key(Some(0))
    }

    /// The keys for a file that opens now. `partition` comes from [`Partitioner::push`].
    pub fn series(&self, partition: &str, now: jiff::Timestamp) -> KeySeries {
        self.series_from(FileStart::default(), partition, now)
    }

    /// As [`Layout::series`], for a file of Kafka's records.
    pub fn series_from(
        &self,
        start: FileStart,
        partition: &str,
        now: jiff::Timestamp,
    ) -> KeySeries {
        let date = self.date.unwrap_or(now);
        let path = self.keys.path.expand(partition, date, start);
        let (mut pieces, is_suffix) = self.keys.file_name.render(date, now, start);
        if let Some(first) = pieces.first_mut() {
            first.insert_str(0, &path);
        }
        let (id, prefix) = match &pieces[..] {
            [stem, extension] if is_suffix => (format!("{stem}\0{extension}"), stem.clone()),
            _ => {
                let (name, number) = (&self.keys.file_name.source, start.partition);
                (format!("{path}\0{name}\0{number}"), path)
            }
        };
        let by_offset = self.keys.file_name.is_named_by_offset();
        let is_single =
            self.keys.path.has_uuid() || by_offset || (is_suffix && self.keys.file_name.has_uuid());
        let uniqueness = if self.keys.path.has_uuid() || self.keys.file_name.has_uuid() {
            Uniqueness::ByUuid
        } else if by_offset {
            Uniqueness::ByOffset
        } else if self.keys.path.is_unique() {
            Uniqueness::ByDate
        } else {
            Uniqueness::None
        };
        KeySeries {
            id,
            prefix,
            date,
            uniqueness,
            is_single,
            pieces,
            is_suffix,
        }
    }

    /// The number of an existing key that is under the series' prefix, if it is of the series.
    pub fn number_in(&self, series: &KeySeries, key: &str) -> Option<u64> {
        let rest = key.strip_prefix(&series.prefix)?;
        if !series.is_suffix {
            return self.keys.part_number(rest);
        }
        let extension = series.pieces.last()?;
        // Airbyte's connector puts the number after the extension.
        match rest
            .strip_suffix(extension)
            .or_else(|| rest.strip_prefix(extension))?
        {
            "" => Some(0),
            suffix => suffix.strip_prefix('-')?.parse::<u32>().ok().map(u64::from),
        }
    }

    /// The key of a transferred file, which keeps its own name under the stream's path.
    pub fn transfer_key(
        &self,
        partition: &str,
        relative_path: &str,
        now: jiff::Timestamp,
    ) -> Result<String, String> {
        let mut steps = Vec::new();
        for step in relative_path
            .split('/')
            .filter(|step| !matches!(*step, "" | "."))
        {
            if step != ".." {
                steps.push(step);
            } else if steps.pop().is_none() {
                return Err("leaves the stream's folder".to_owned());
            }
        }
        if steps.is_empty() {
            return Err("names no file".to_owned());
        }
        let path = self
            .keys
            .path
            .expand(partition, self.date.unwrap_or(now), FileStart::default());
        // Such an ending is harmless in front of a file's name, but here it would be a folder's.
        if matches!(path.rsplit('/').next(), Some("." | "..")) {
            return Err(format!(
                "would go under {path}, which leaves the stream's folder unless s3_path_format \
                 ends with /"
            ));
        }
        let joint = if self.keys.path.ends_a_folder() {
            ""
        } else {
            "/"
        };
        Ok(format!("{path}{joint}{}", steps.join("/")))
    }

    /// The start that all of the stream's keys share, in this run and in earlier ones.
    pub fn fixed_prefix(&self) -> &str {
        self.keys.path.fixed_prefix()
    }

    /// The path's tokens that name folders, and those that start the file's name.
    fn folders_and_rest(&self) -> (&[Token], &[Token]) {
        let tokens = &self.keys.path.tokens;
        let last_slash = tokens
            .iter()
            .rposition(|token| matches!(token, Token::Text(text) if text.contains('/')));
        tokens.split_at(if self.keys.file_name.has_folder() {
            tokens.len()
        } else {
            last_slash.unwrap_or(0)
        })
    }

    pub fn has_partition_in_file_name(&self) -> bool {
        self.folders_and_rest().1.iter().any(Token::is_partition)
    }

    /// Whether no two runs write to one folder.
    pub fn has_unique_folders(&self) -> bool {
        self.folders_and_rest().0.iter().any(Token::is_unique)
            || self.keys.file_name.has_unique_folder()
    }

    /// Why these keys are not the ones that Airbyte's connector would write.
    pub fn moved_keys(&self) -> impl Iterator<Item = &'static str> {
        self.keys
            .path
            .moved
            .iter()
            .chain(&self.keys.file_name.moved)
            .copied()
    }
}

impl KeySeries {
    /// `None` stands for a UUID, where there are too many objects to find the highest number.
    pub fn key(&self, number: Option<u64>) -> String {
        let text = number.map_or_else(
            || uuid::Uuid::new_v4().to_string(),
            |number| number.to_string(),
        );
        match (self.is_suffix, number) {
            (false, _) => self.pieces.join(&text),
            (true, Some(0)) => self.pieces.concat(),
            (true, _) => self.pieces.join(&format!("-{text}")),
        }
    }
}
