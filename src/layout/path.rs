//! The bucket path and the path format, resolved for one stream and one run.

use super::KeyInputs;
use super::template::{self, Segment};
use super::time_pattern::{self, TimeField, TimePiece};
use crate::schema::names::without_marks;

const VARIABLES: &str = "NAMESPACE, STREAM_NAME, SYNC_ID, YEAR, MONTH, DAY, HOUR, MINUTE, SECOND, MILLISECOND, EPOCH, UUID, \
    FIELD:name and TIME:pattern, each written like ${YEAR}";
/// Marks a dot that came from a name until the path's segments are known. Templates cannot hold it.
const NAME_DOT: char = '\u{1}';
const EPOCH_PATTERN: &str = r"\d+";
/// Parts the values of a partition, which never hold it.
pub const VALUE_END: char = '\0';

#[derive(Debug, Clone)]
pub enum Token {
    Text(String),
    /// A piece of the run's start time, and the pattern that other runs' values fit.
    RunTime {
        value: String,
        pattern: &'static str,
    },
    Uuid,
    Field(String),
    Time(TimeField),
}

impl Token {
    /// Whether no other run has the same value.
    pub fn is_unique(&self) -> bool {
        matches!(self, Token::Uuid | Token::RunTime { pattern: EPOCH_PATTERN, .. })
    }
}

/// A token whose value depends on the stream or the run.
pub enum Unresolved {
    Ready(Token),
    Namespace,
    StreamName,
    SyncId,
    /// A `strftime` format, and the pattern that its values fit.
    StartTime(&'static str, &'static str),
    Epoch,
}

pub struct PathTemplate {
    /// No two neighbours are both text.
    pub tokens: Vec<Token>,
    pub moved: Vec<&'static str>,
}

pub fn parse(source: &str) -> Result<Vec<Unresolved>, String> {
    let mut tokens = Vec::new();
    for segment in template::split(source)? {
        let (source, name, argument, has_dollar) = match segment {
            Segment::Variable { source, name, argument, has_dollar } => (source, name, argument, has_dollar),
            Segment::Text(text) => {
                tokens.push(Unresolved::Ready(Token::Text(text.to_owned())));
                continue;
            }
        };
        let two_digits = |format| Unresolved::StartTime(format, r"\d{2}");
        tokens.push(match (has_dollar, name, argument) {
            (true, "NAMESPACE", None) => Unresolved::Namespace,
            (true, "STREAM_NAME", None) => Unresolved::StreamName,
            (true, "SYNC_ID", None) => Unresolved::SyncId,
            (true, "YEAR", None) => Unresolved::StartTime("%Y", r"\d{4}"),
            (true, "MONTH", None) => two_digits("%m"),
            (true, "DAY", None) => two_digits("%d"),
            (true, "HOUR", None) => two_digits("%H"),
            (true, "MINUTE", None) => two_digits("%M"),
            (true, "SECOND", None) => two_digits("%S"),
            (true, "MILLISECOND", None) => Unresolved::StartTime("0%3f", r"\d{4}"),
            (true, "EPOCH", None) => Unresolved::Epoch,
            (true, "UUID", None) => Unresolved::Ready(Token::Uuid),
            (true, "FIELD", Some(field)) if !field.is_empty() => Unresolved::Ready(Token::Field(field.to_owned())),
            (true, "TIME", Some(pattern)) => {
                let pieces = time_pattern::parse(pattern).map_err(|problem| format!("has {source}, {problem}"))?;
                tokens.extend(pieces.into_iter().map(|piece| match piece {
                    TimePiece::Text(text) => Unresolved::Ready(Token::Text(text)),
                    TimePiece::Field(field) => Unresolved::Ready(Token::Time(field)),
                }));
                continue;
            }
            _ => return Err(format!("has the unknown variable {source}. A path takes {VARIABLES}")),
        });
    }
    Ok(tokens)
}

impl PathTemplate {
    pub fn new(bucket_path: Vec<Unresolved>, format: Vec<Unresolved>, inputs: &KeyInputs) -> Self {
        let joint = (!matches!(inputs.bucket_path, "" | "/")).then(|| Unresolved::Ready(Token::Text("/".to_owned())));
        let bucket_path = bucket_path.into_iter().filter(|_| inputs.bucket_path != "/");
        let mut template = Self { tokens: Vec::new(), moved: Vec::new() };
        for token in bucket_path.chain(joint).chain(format) {
            let token = match token {
                Unresolved::Ready(token) => token,
                Unresolved::Namespace => Token::Text(sanitise(inputs.namespace.unwrap_or_default())),
                Unresolved::StreamName => Token::Text(sanitise(inputs.name)),
                Unresolved::SyncId => Token::Text(inputs.sync_id.to_string()),
                Unresolved::StartTime(format, pattern) => {
                    Token::RunTime { value: inputs.started_at.strftime(format).to_string(), pattern }
                }
                Unresolved::Epoch => {
                    Token::RunTime { value: inputs.started_at.as_millisecond().to_string(), pattern: EPOCH_PATTERN }
                }
            };
            match (template.tokens.last_mut(), token) {
                (Some(Token::Text(text)), Token::Text(more)) => text.push_str(&more),
                (_, token) => template.tokens.push(token),
            }
        }
        template.normalise(inputs.settings.file_name_pattern.starts_with('/'));
        template
    }

    fn normalise(&mut self, is_followed_by_slash: bool) {
        let count = self.tokens.len();
        for (index, token) in self.tokens.iter_mut().enumerate() {
            let Token::Text(text) = token else { continue };
            *text = template::collapse_slashes(text);
            if index == 0 && text.starts_with('/') {
                text.remove(0);
                self.moved.push("keys do not start with a slash");
            }
            let last = text.matches('/').count();
            let segments = text.split('/').enumerate().map(|(place, segment)| {
                // A variable or the file name continues the segments at either end.
                let ends_here = place < last || (index + 1 == count && is_followed_by_slash);
                let is_whole = ends_here && (place > 0 || index == 0);
                let is_dots = segment.len() <= 2
                    && segment.contains(NAME_DOT)
                    && segment.chars().all(|dot| dot == '.' || dot == NAME_DOT);
                if is_whole && is_dots {
                    self.moved.push("a name of . or .. becomes _ or __");
                    "_".repeat(segment.len())
                } else {
                    segment.replace(NAME_DOT, ".")
                }
            });
            *text = segments.collect::<Vec<_>>().join("/");
        }
        self.tokens.retain(|token| !matches!(token, Token::Text(text) if text.is_empty()));
    }

    /// The path for one file. A `${UUID}` is new on each call.
    pub fn expand(&self, partition: &str) -> String {
        let mut values = partition.split(VALUE_END);
        let mut path = String::new();
        for token in &self.tokens {
            match token {
                Token::Text(text) | Token::RunTime { value: text, .. } => path.push_str(text),
                Token::Uuid => path.push_str(&uuid::Uuid::new_v4().to_string()),
                Token::Field(_) | Token::Time(_) => {
                    path.push_str(values.next().filter(|value| !value.is_empty()).unwrap_or(super::DEFAULT_PARTITION));
                }
            }
        }
        path
    }

    pub fn fixed_prefix(&self) -> &str {
        match self.tokens.first() {
            Some(Token::Text(text)) => text,
            _ => "",
        }
    }

    /// Whether what follows starts a segment of the key.
    pub fn ends_a_folder(&self) -> bool {
        self.tokens.last().is_none_or(|token| matches!(token, Token::Text(text) if text.ends_with('/')))
    }

    pub fn has_uuid(&self) -> bool {
        self.tokens.iter().any(|token| matches!(token, Token::Uuid))
    }

    pub fn is_unique(&self) -> bool {
        self.tokens.iter().any(Token::is_unique)
    }
}

/// Upstream's spelling of a namespace or a stream's name in a key.
fn sanitise(name: &str) -> String {
    let spell = |character: char| match character {
        '.' => NAME_DOT,
        _ if character.is_ascii_alphanumeric() || "/!_*'()&$@=;:+,?-".contains(character) => character,
        _ => '_',
    };
    without_marks(name).map(spell).collect()
}
