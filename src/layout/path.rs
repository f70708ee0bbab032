//! The bucket path and the path format, resolved for one stream and one run.

use jiff::Timestamp;
use unicode_normalization::char::is_combining_mark;

use super::hive;
use super::inputs::{FileStart, KeyInputs};
use super::template::{self, Segment};
use super::time_pattern::{self, TimeField, TimePiece};
use crate::schema::names::{Spelling, without_marks};

const VARIABLES: &str = "NAMESPACE, STREAM_NAME, SYNC_ID, YEAR, MONTH, DAY, HOUR, MINUTE, SECOND, \
                         MILLISECOND, EPOCH, UUID, FIELD:name and TIME:pattern, and under consume \
                         PARTITION, each written like ${YEAR}";
/// Marks a dot that came from a name until the path's segments are known. Templates cannot hold it.
const NAME_DOT: char = '\u{1}';
/// Separates the values of a partition, which never hold it.
pub const VALUE_END: char = '\0';
/// A value of a partition that is empty, and not missing.
pub const EMPTY_VALUE: &str = "\u{2}";

#[derive(Debug, Clone)]
pub enum Token {
    Text(String),
    /// A piece of the keys' date: a `strftime` format, and the pattern that its values fit.
    Date(&'static str, &'static str),
    /// The keys' date in milliseconds.
    Epoch,
    Uuid,
    Field(String),
    Time(TimeField),
    /// The number of the Kafka partition.
    TopicPartition,
}

impl Token {
    pub fn is_partition(&self) -> bool {
        matches!(self, Token::Field(_) | Token::Time(_))
    }

    /// Whether no other run has the same value.
    pub fn is_unique(&self) -> bool {
        matches!(self, Token::Uuid | Token::Epoch)
    }
}

/// A token whose value may depend on the stream.
#[derive(Clone)]
pub enum Unresolved {
    Ready(Token),
    Namespace,
    StreamName,
    SyncId,
}

pub struct PathTemplate {
    /// No two neighbours are both text.
    pub tokens: Vec<Token>,
    /// The path of a record that has no time, in which each [`Token::Time`] is a marker. `None` if
    /// no time is used.
    timeless: Option<Vec<Token>>,
    pub moved: Vec<&'static str>,
}

pub fn parse(source: &str) -> Result<Vec<Unresolved>, String> {
    let mut tokens = Vec::new();
    for segment in template::split(source)? {
        let (source, name, argument, has_dollar) = match segment {
            Segment::Variable {
                source,
                name,
                argument,
                has_dollar,
            } => (source, name, argument, has_dollar),
            Segment::Text(text) => {
                tokens.push(Unresolved::Ready(Token::Text(text.to_owned())));
                continue;
            }
        };
        let two_digits = |format| Unresolved::Ready(Token::Date(format, r"\d{2}"));
        tokens.push(match (has_dollar, name, argument) {
            (true, "NAMESPACE", None) => Unresolved::Namespace,
            (true, "STREAM_NAME", None) => Unresolved::StreamName,
            (true, "SYNC_ID", None) => Unresolved::SyncId,
            (true, "YEAR", None) => Unresolved::Ready(Token::Date("%Y", r"\d{4}")),
            (true, "MONTH", None) => two_digits("%m"),
            (true, "DAY", None) => two_digits("%d"),
            (true, "HOUR", None) => two_digits("%H"),
            (true, "MINUTE", None) => two_digits("%M"),
            (true, "SECOND", None) => two_digits("%S"),
            (true, "MILLISECOND", None) => Unresolved::Ready(Token::Date("0%3f", r"\d{4}")),
            (true, "EPOCH", None) => Unresolved::Ready(Token::Epoch),
            (true, "UUID", None) => Unresolved::Ready(Token::Uuid),
            (true, "PARTITION", None) => Unresolved::Ready(Token::TopicPartition),
            (true, "FIELD", Some(field)) if !field.is_empty() => {
                Unresolved::Ready(Token::Field(field.to_owned()))
            }
            (true, "TIME", Some(pattern)) => {
                let pieces = time_pattern::parse(pattern)
                    .map_err(|problem| format!("has {source}, {problem}"))?;
                tokens.extend(pieces.into_iter().map(|piece| match piece {
                    TimePiece::Text(text) => Unresolved::Ready(Token::Text(text)),
                    TimePiece::Field(field) => Unresolved::Ready(Token::Time(field)),
                }));
                continue;
            }
            _ => {
                return Err(format!(
                    "has the unknown variable {source}. A path takes {VARIABLES}"
                ));
            }
        });
    }
    Ok(tokens)
}

/// The bucket path and the path format as one list.
pub fn join(
    bucket_path: Vec<Unresolved>,
    format: Vec<Unresolved>,
    inputs: &KeyInputs,
) -> Vec<Unresolved> {
    let joint = (!matches!(inputs.bucket_path, "" | "/"))
        .then(|| Unresolved::Ready(Token::Text("/".to_owned())));
    let bucket_path = bucket_path
        .into_iter()
        .filter(|_| inputs.bucket_path != "/");
    bucket_path.chain(joint).chain(format).collect()
}

impl Unresolved {
    fn is_time(&self) -> bool {
        matches!(self, Unresolved::Ready(Token::Time(_)))
    }

    fn text(&self) -> Option<&str> {
        if let Unresolved::Ready(Token::Text(text)) = self {
            Some(text)
        } else {
            None
        }
    }
}

/// Leaves one time field in the place of each folder's value, so that engines read its marker as
/// null.
fn without_time(path: &[Unresolved], ends_a_folder: bool) -> Vec<Unresolved> {
    let by_character = |token: &Unresolved| match token.text() {
        Some(text) => text
            .chars()
            .map(|character| Unresolved::Ready(Token::Text(character.into())))
            .collect(),
        None => vec![token.clone()],
    };
    let path: Vec<Unresolved> = path.iter().flat_map(by_character).collect();
    let mut kept = Vec::new();
    for segment in path.split_inclusive(|token| token.text() == Some("/")) {
        let (name, slash) = segment.split_at(
            segment.len() - usize::from(segment.last().and_then(Unresolved::text) == Some("/")),
        );
        let first_time = name.iter().position(Unresolved::is_time).unwrap_or(0);
        let label = name[..first_time]
            .iter()
            .rposition(|token| token.text() == Some("="));
        let is_only_time = |label: &usize| {
            name[*label..]
                .iter()
                .all(|token| token.is_time() || token.text().is_some())
        };
        match label
            .filter(is_only_time)
            .filter(|_| ends_a_folder || !slash.is_empty())
        {
            Some(label) => kept.extend(name[..=label].iter().chain([&name[first_time]]).cloned()),
            None => kept.extend(with_joined_times(name)),
        }
        kept.extend_from_slice(slash);
    }
    kept
}

/// Keeps the first of the time fields that have only text between them.
fn with_joined_times(name: &[Unresolved]) -> Vec<Unresolved> {
    let mut kept: Vec<Unresolved> = Vec::new();
    for token in name {
        match kept.iter().rposition(|earlier| earlier.text().is_none()) {
            Some(earlier) if token.is_time() && kept[earlier].is_time() => {
                kept.truncate(earlier + 1)
            }
            _ => kept.push(token.clone()),
        }
    }
    kept
}

impl PathTemplate {
    /// `spell` gives a namespace's or a stream's name as the key has it.
    pub fn new(path: &[Unresolved], inputs: &KeyInputs, spell: impl Fn(&str) -> String) -> Self {
        let is_followed_by_slash = inputs.settings.file_name_pattern.starts_with('/');
        let resolve = |path: &[Unresolved]| {
            let mut template = Self {
                tokens: Vec::new(),
                timeless: None,
                moved: Vec::new(),
            };
            for token in path {
                template.push(token, inputs, &spell);
            }
            template.normalise(is_followed_by_slash);
            template
        };
        let timeless = path
            .iter()
            .any(Unresolved::is_time)
            .then(|| resolve(&without_time(path, is_followed_by_slash)).tokens);
        Self {
            timeless,
            ..resolve(path)
        }
    }

    fn push(&mut self, token: &Unresolved, inputs: &KeyInputs, spell: impl Fn(&str) -> String) {
        let name =
            |name: &str| Token::Text(spell(name).replace('.', NAME_DOT.encode_utf8(&mut [0; 4])));
        let token = match *token {
            Unresolved::Ready(ref token) => token.clone(),
            Unresolved::Namespace => name(inputs.namespace.unwrap_or_default()),
            Unresolved::StreamName => name(inputs.name),
            Unresolved::SyncId => Token::Text(inputs.sync_id.to_string()),
        };
        match (self.tokens.last_mut(), token) {
            (Some(Token::Text(text)), Token::Text(more)) => text.push_str(&more),
            (_, token) => self.tokens.push(token),
        }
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
        self.tokens
            .retain(|token| !matches!(token, Token::Text(text) if text.is_empty()));
    }

    /// The path for one file. A `${UUID}` is new on each call.
    pub fn expand(&self, partition: &str, date: Timestamp, start: FileStart) -> String {
        let values = || {
            let variables = self.tokens.iter().filter(|token| token.is_partition());
            variables.zip(partition.split(VALUE_END).chain(std::iter::repeat("")))
        };
        if values().any(|(token, value)| matches!(token, Token::Time(_)) && value.is_empty()) {
            let mut fields = values()
                .filter(|(token, _)| matches!(token, Token::Field(_)))
                .map(|(_, value)| value);
            return render(self.timeless(), date, start, |token| {
                if matches!(token, Token::Field(_)) {
                    fields.next()
                } else {
                    None
                }
            });
        }
        let mut values = values();
        render(&self.tokens, date, start, |_| {
            values.next().map(|(_, value)| value)
        })
    }

    pub fn timeless(&self) -> &[Token] {
        self.timeless.as_ref().unwrap_or(&self.tokens)
    }

    /// Pairs of texts for a missing time: with a marker for each time field, as earlier releases
    /// wrote it, and as it is now.
    pub fn earlier_markers(&self, date: Timestamp) -> Vec<(String, String)> {
        let pieces = |tokens| {
            let path = render(tokens, date, FileStart::default(), |token| {
                matches!(token, Token::Field(_)).then_some("/")
            });
            path.split('/')
                .map(hive::with_plain_start)
                .collect::<Vec<_>>()
        };
        let pairs = pieces(&self.tokens)
            .into_iter()
            .zip(pieces(self.timeless()));
        pairs
            .filter(|(earlier, now)| earlier != now && earlier.contains(hive::DEFAULT_PARTITION))
            .collect()
    }

    /// The folder that holds all of this run's files.
    pub fn folder(&self, date: Option<Timestamp>) -> String {
        let is_fixed = |token: &&Token| match token {
            Token::Text(_) => true,
            Token::Date(..) | Token::Epoch => date.is_some(),
            _ => false,
        };
        let fixed = self.tokens.iter().take_while(is_fixed).count();
        let mut path = render(
            &self.tokens[..fixed],
            date.unwrap_or_default(),
            FileStart::default(),
            |_| None,
        );
        path.truncate(path.rfind('/').map_or(0, |slash| slash + 1));
        path
    }

    /// The path with a placeholder for each variable that differs from file to file.
    pub fn outline(&self, date: Option<Timestamp>) -> String {
        let piece = |token: &Token| match token {
            Token::Text(text) => text.clone(),
            Token::Date(..) | Token::Epoch => match date {
                Some(date) => render(
                    std::slice::from_ref(token),
                    date,
                    FileStart::default(),
                    |_| None,
                ),
                None => "${DATE}".to_owned(),
            },
            Token::Uuid => "${UUID}".to_owned(),
            Token::TopicPartition => "${PARTITION}".to_owned(),
            Token::Field(name) => format!("${{FIELD:{name}}}"),
            Token::Time(field) => format!("${{TIME:{field}}}"),
        };
        self.tokens.iter().map(piece).collect()
    }

    /// Turns a key of this path into one of `other`, which is the same path with its names spelled
    /// otherwise.
    pub fn respell(&self, key: &str, other: &Self) -> String {
        let (mut respelled, mut rest) = (String::new(), key);
        for pair in self.tokens.iter().zip(&other.tokens) {
            if let (Token::Text(own), Token::Text(others)) = pair
                && let Some((before, after)) = rest.split_once(own.as_str())
            {
                respelled.extend([before, others]);
                rest = after;
            }
        }
        respelled + rest
    }

    pub fn fixed_prefix(&self) -> &str {
        // A missing time may shorten the first text, and never lengthens it.
        match self.timeless().first() {
            Some(Token::Text(text)) => text,
            _ => "",
        }
    }

    /// Whether what follows starts a segment of the key.
    pub fn ends_a_folder(&self) -> bool {
        self.tokens
            .last()
            .is_none_or(|token| matches!(token, Token::Text(text) if text.ends_with('/')))
    }

    pub fn has_uuid(&self) -> bool {
        self.tokens.iter().any(|token| matches!(token, Token::Uuid))
    }

    pub fn is_unique(&self) -> bool {
        self.tokens.iter().any(Token::is_unique)
    }
}

/// `value_of` gives the value of each partition variable in turn.
fn render<'a>(
    tokens: &[Token],
    date: Timestamp,
    start: FileStart,
    mut value_of: impl FnMut(&Token) -> Option<&'a str>,
) -> String {
    let mut path = String::new();
    for token in tokens {
        match token {
            Token::Text(text) => path.push_str(text),
            Token::Date(format, _) => path.push_str(&date.strftime(format).to_string()),
            Token::Epoch => path.push_str(&date.as_millisecond().to_string()),
            Token::Uuid => path.push_str(&uuid::Uuid::new_v4().to_string()),
            Token::TopicPartition => path.push_str(&start.partition.to_string()),
            Token::Field(_) | Token::Time(_) => match value_of(token) {
                None | Some("") => hive::push_default(&mut path),
                Some(EMPTY_VALUE) => {}
                Some(value) => path.push_str(value),
            },
        }
    }
    path
}

/// A namespace or a stream's name as a key has it.
pub fn spell_name(name: &str, spelling: Spelling) -> String {
    let is_safe = |character: char| {
        character.is_ascii_alphanumeric() || "/!_.*'()&$@=;:+,?-".contains(character)
    };
    let is_of_a_word =
        |character: char| character.is_alphanumeric() || is_combining_mark(character);
    match spelling {
        Spelling::Cleaned => without_marks(name)
            .map(|character| if is_safe(character) { character } else { '_' })
            .collect(),
        Spelling::Preserved => name.replace(
            |character| !is_safe(character) && !is_of_a_word(character),
            "_",
        ),
    }
}
