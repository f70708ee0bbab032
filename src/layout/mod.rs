//! Keys: where a stream's files go, and which keys are a stream's. Nothing here does I/O.

mod file_name;
mod hive;
mod matcher;
mod partition;
mod path;
mod template;
#[cfg(test)]
mod tests;
mod time_pattern;

use serde_json::Value;

pub use matcher::{Fit, Matcher};
pub use partition::Partitioner;

use crate::config::StreamSettings;
use crate::failure::{Failure, Result};
use file_name::FileName;
use path::{PathTemplate, Token};

/// Stands in a key for a partition value that is missing or unreadable.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const UUID_PATTERN: &str = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";

/// What a stream's keys depend on.
pub struct KeyInputs<'a> {
    pub bucket_path: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub sync_id: i64,
    pub schema: &'a Value,
    pub cursor_field: &'a [String],
    pub settings: &'a StreamSettings,
    /// Such as `.csv.gz`.
    pub extension: &'a str,
    pub started_at: jiff::Timestamp,
}

pub struct Layout {
    path: PathTemplate,
    file_name: FileName,
    /// `None` if the path is the same for every record.
    pub partitioner: Option<Partitioner>,
    pub matcher: Matcher,
}

/// The keys that one file may take: the same text around a number.
#[derive(Debug, Clone)]
pub struct KeySeries {
    /// Files with the same id count on from each other.
    pub id: String,
    /// Earlier files of the series are under this prefix.
    pub prefix: String,
    /// Whether no other run can have made these keys.
    pub is_unique: bool,
    /// Whether no other file of this run can have this id.
    pub is_single: bool,
    /// The number goes between each two of these.
    pieces: Vec<String>,
    /// The number is `-1`, `-2`, ..., and the first file has none.
    is_suffix: bool,
}

impl Layout {
    pub fn new(inputs: &KeyInputs) -> Result<Self> {
        let invalid =
            |setting: &'static str| move |problem: String| Failure::config(format!("The setting {setting} {problem}."));
        let bucket_path = path::parse(inputs.bucket_path).map_err(invalid("s3_bucket_path"))?;
        let format = path::parse(&inputs.settings.path_format).map_err(invalid("s3_path_format"))?;
        let path = PathTemplate::new(bucket_path, format, inputs);
        let file_name = FileName::parse(inputs, path.ends_a_folder()).map_err(invalid("file_name_pattern"))?;
        let matcher = Matcher::new(&path, &file_name, inputs.extension, inputs.settings.locale);
        Ok(Self { partitioner: Partitioner::new(&path, inputs), path, file_name, matcher })
    }

    /// The keys for a file that opens now. `partition` comes from [`Partitioner::push`].
    pub fn series(&self, partition: &str, now: jiff::Timestamp) -> KeySeries {
        let path = self.path.expand(partition);
        let (mut pieces, is_suffix) = self.file_name.render(now);
        if let Some(first) = pieces.first_mut() {
            first.insert_str(0, &path);
        }
        let (id, prefix) = match &pieces[..] {
            [stem, extension] if is_suffix => (format!("{stem}\0{extension}"), stem.clone()),
            _ => (format!("{path}\0{}", self.file_name.source), path),
        };
        let is_single = self.path.has_uuid() || (is_suffix && self.file_name.has_uuid());
        KeySeries {
            id,
            prefix,
            is_unique: self.path.is_unique() || self.file_name.has_uuid(),
            is_single,
            pieces,
            is_suffix,
        }
    }

    /// The number of an existing key that is under the series' prefix, if it is of the series.
    pub fn number_in(&self, series: &KeySeries, key: &str) -> Option<u64> {
        let rest = key.strip_prefix(&series.prefix)?;
        if !series.is_suffix {
            return self.matcher.part_number(rest);
        }
        let extension = series.pieces.last()?;
        // Upstream puts the number after the extension.
        match rest.strip_suffix(extension).or_else(|| rest.strip_prefix(extension))? {
            "" => Some(0),
            suffix => suffix.strip_prefix('-')?.parse::<u32>().ok().map(u64::from),
        }
    }

    /// The key of a transferred file, which keeps its own name under the stream's path.
    pub fn transfer_key(&self, partition: &str, relative_path: &str) -> Result<String, String> {
        let mut steps = Vec::new();
        for step in relative_path.split('/').filter(|step| !matches!(*step, "" | ".")) {
            if step != ".." {
                steps.push(step);
            } else if steps.pop().is_none() {
                return Err("leaves the stream's folder".to_owned());
            }
        }
        if steps.is_empty() {
            return Err("names no file".to_owned());
        }
        let path = self.path.expand(partition);
        // Such an ending is harmless in front of a file's name, but here it would be a folder's.
        if matches!(path.rsplit('/').next(), Some("." | "..")) {
            return Err(format!(
                "would go under {path}, which leaves the stream's folder unless s3_path_format ends with /"
            ));
        }
        let joint = if self.path.ends_a_folder() { "" } else { "/" };
        Ok(format!("{path}{joint}{}", steps.join("/")))
    }

    /// The start that all of the stream's keys share, in this run and in earlier ones.
    pub fn fixed_prefix(&self) -> &str {
        self.path.fixed_prefix()
    }

    /// The path's tokens that name folders, and those that start the file's name.
    fn folders_and_rest(&self) -> (&[Token], &[Token]) {
        let tokens = &self.path.tokens;
        let last_slash = tokens.iter().rposition(|token| matches!(token, Token::Text(text) if text.contains('/')));
        tokens.split_at(if self.file_name.has_folder() { tokens.len() } else { last_slash.unwrap_or(0) })
    }

    pub fn has_partition_in_file_name(&self) -> bool {
        self.folders_and_rest().1.iter().any(|token| matches!(token, Token::Field(_) | Token::Time(_)))
    }

    /// Whether no two runs write to one folder.
    pub fn has_unique_folders(&self) -> bool {
        self.folders_and_rest().0.iter().any(Token::is_unique) || self.file_name.has_unique_folder()
    }

    /// Why these keys are not the ones that Airbyte's connector would write.
    pub fn moved_keys(&self) -> impl Iterator<Item = &'static str> {
        self.path.moved.iter().chain(&self.file_name.moved).copied()
    }
}

impl KeySeries {
    /// `None` stands for a UUID, where there are too many objects to find the highest number.
    pub fn key(&self, number: Option<u64>) -> String {
        let text = number.map_or_else(|| uuid::Uuid::new_v4().to_string(), |number| number.to_string());
        match (self.is_suffix, number) {
            (false, _) => self.pieces.join(&text),
            (true, Some(0)) => self.pieces.concat(),
            (true, _) => self.pieces.join(&format!("-{text}")),
        }
    }
}
