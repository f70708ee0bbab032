//! The file name pattern.

use jiff::tz::TimeZone;
use pure_rust_locales::Locale;

use super::inputs::{FileStart, KeyInputs};
use super::piece::Piece;
use super::template::{self, Segment, UUID_PATTERN};
use super::time_pattern::{self, TimeField, TimePiece};

const VARIABLES: &str = "{part_number}, {format_extension}, {sync_id}, {uuid}, {date}, \
                         {date:yyyy_MM}, {timestamp}, {timestamp:millis} and {timestamp:micros}, \
                         and under consume {topic}, {partition} and {offset}";

#[derive(Debug, Clone)]
enum Token {
    Text(String),
    SyncId(i64),
    /// A piece of the keys' date.
    Date(TimeField),
    PartNumber,
    Uuid,
    Millis,
    Micros,
    Extension,
    Topic(String),
    TopicPartition,
    /// With its least number of digits.
    Offset(usize),
}

impl Token {
    fn has_slash(&self) -> bool {
        matches!(self, Token::Text(text) if text.contains('/'))
    }
}

pub struct FileName {
    pub source: String,
    /// What stands before and after the place of a `-1`.
    stem: Vec<Token>,
    ending: Vec<Token>,
    pub extension: String,
    pub moved: Vec<&'static str>,
}

impl FileName {
    pub fn parse(inputs: &KeyInputs, starts_a_segment: bool) -> Result<Self, String> {
        let source = &inputs.settings.file_name_pattern;
        let (mut tokens, mut moved) = (parse_tokens(source, inputs)?, Vec::new());
        if matches!(tokens.last(), Some(Token::Text(text)) if text.ends_with('/')) {
            return Err(
                "ends with /, so it names no file. Folders go in s3_path_format".to_owned(),
            );
        }
        for (index, token) in tokens.iter_mut().enumerate() {
            if let Token::Text(text) = token {
                let collapsed = template::collapse_slashes(text);
                let clean = if index == 0 && starts_a_segment {
                    collapsed.trim_start_matches('/')
                } else {
                    &collapsed
                };
                moved.extend(
                    (clean != text).then_some("repeated slashes in file_name_pattern collapse"),
                );
                *text = clean.to_owned();
            }
        }
        if source.replace("{date:yyyy_MM}", "").contains("{date:") || source.contains("{timestamp:")
        {
            moved.push("{date:...} and {timestamp:...} are filled in, not left as text");
        }
        let ending = if let Some(place) = tokens
            .iter()
            .position(|token| matches!(token, Token::Extension))
        {
            tokens.split_off(place)
        } else if let Some(Token::Text(last)) = tokens.last_mut()
            && let Some(place) = literal_extension(last)
        {
            vec![Token::Text(last.split_off(place))]
        } else {
            moved.push("a file_name_pattern without an extension gets the format's");
            vec![Token::Extension]
        };
        let mut name = Self {
            source: source.clone(),
            stem: tokens,
            ending,
            extension: inputs.extension.to_owned(),
            moved,
        };
        if !name.has_part_number()
            && !name.has(|token| matches!(token, Token::Uuid | Token::Millis | Token::Micros))
        {
            name.moved
                .push("a taken key gets -1, -2, ... before its extension rather than after it");
        }
        Ok(name)
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        let suffix = (!self.has_part_number()).then_some(&Token::PartNumber);
        self.stem
            .iter()
            .chain(suffix)
            .chain(&self.ending)
            .map(|token| match token {
                Token::Text(text) | Token::Topic(text) => Piece::Text(text.clone()),
                Token::Extension => Piece::Text(self.extension.clone()),
                Token::Date(field) => Piece::RunTime(field.to_string()),
                _ => Piece::Other,
            })
    }

    fn has(&self, test: impl Fn(&Token) -> bool) -> bool {
        self.stem.iter().chain(&self.ending).any(test)
    }

    fn has_part_number(&self) -> bool {
        self.has(|token| matches!(token, Token::PartNumber))
    }

    pub fn has_uuid(&self) -> bool {
        self.has(|token| matches!(token, Token::Uuid))
    }

    /// Whether the name tells a file from the others of its partition with no number.
    pub fn is_named_by_offset(&self) -> bool {
        self.has(|token| matches!(token, Token::Offset(_))) && !self.has_part_number()
    }

    pub fn has_folder(&self) -> bool {
        self.stem.iter().any(Token::has_slash)
    }

    pub fn has_unique_folder(&self) -> bool {
        let mut folders = self
            .stem
            .iter()
            .rev()
            .skip_while(|token| !token.has_slash());
        folders.any(|token| matches!(token, Token::Uuid | Token::Millis | Token::Micros))
    }

    /// The name, cut where its number goes, and whether that number is a suffix such as `-1`.
    pub fn render(
        &self,
        date: jiff::Timestamp,
        now: jiff::Timestamp,
        start: FileStart,
    ) -> (Vec<String>, bool) {
        let is_suffix = !self.has_part_number();
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        for token in self
            .stem
            .iter()
            .chain(is_suffix.then_some(&Token::PartNumber))
            .chain(&self.ending)
        {
            match token {
                Token::Text(text) | Token::Topic(text) => piece.push_str(text),
                Token::TopicPartition => piece.push_str(&start.partition.to_string()),
                Token::Offset(digits) => piece.push_str(&format!("{:0digits$}", start.offset)),
                Token::SyncId(id) => piece.push_str(&id.to_string()),
                Token::Date(field) => field.push(
                    &date.to_zoned_datetime(TimeZone::UTC),
                    Locale::en_US,
                    &mut piece,
                ),
                Token::Extension => piece.push_str(&self.extension),
                Token::Uuid => piece.push_str(&uuid::Uuid::new_v4().to_string()),
                Token::Millis => piece.push_str(&now.as_millisecond().to_string()),
                Token::Micros => piece.push_str(&now.as_microsecond().to_string()),
                Token::PartNumber => pieces.push(std::mem::take(&mut piece)),
            }
        }
        pieces.push(piece);
        (pieces, is_suffix)
    }

    /// A regular expression for the name from any run, with `extension` where the format's goes,
    /// and beside a literal one. Its first group is the part number.
    pub fn pattern(&self, extension: &str, accepts_other_literal: bool) -> String {
        let join = |tokens: &[Token]| -> String {
            let pattern = |token: &Token| match token {
                Token::Text(text) | Token::Topic(text) => regex_lite::escape(text),
                Token::SyncId(_) => r"-?\d+".to_owned(),
                Token::Date(field) => field.pattern(Locale::en_US),
                Token::PartNumber => format!(r"(?:(\d+)|{UUID_PATTERN})"),
                Token::Uuid => UUID_PATTERN.to_owned(),
                Token::Millis | Token::Micros | Token::TopicPartition | Token::Offset(_) => {
                    r"\d+".to_owned()
                }
                Token::Extension => extension.to_owned(),
            };
            tokens.iter().map(pattern).collect()
        };
        let ending = match &self.ending[..] {
            [Token::Text(_)] if accepts_other_literal => {
                format!("(?:{}|{extension})", join(&self.ending))
            }
            _ => join(&self.ending),
        };
        let stem = join(&self.stem);
        format!(r"{stem}(?:(?:-\d+|-{UUID_PATTERN})?{ending}|{ending}-\d+)")
    }
}

fn parse_tokens(source: &str, inputs: &KeyInputs) -> Result<Vec<Token>, String> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut push = |token| match (tokens.last_mut(), token) {
        (Some(Token::Text(text)), Token::Text(more)) => text.push_str(&more),
        (_, Token::Text(text)) if text.is_empty() => {}
        (_, token) => tokens.push(token),
    };
    for segment in template::split(source)? {
        match segment {
            Segment::Text(text) => push(Token::Text(text.to_owned())),
            Segment::Variable {
                source,
                has_dollar: true,
                ..
            } => {
                return Err(format!(
                    "has {source}, but such variables go in s3_path_format. A file name takes \
                     {VARIABLES}"
                ));
            }
            Segment::Variable {
                source,
                name: "date",
                argument,
                ..
            } => {
                for piece in time_pattern::parse(argument.unwrap_or("yyyy_MM_dd"))
                    .map_err(|problem| format!("has {source}, {problem}"))?
                {
                    push(match piece {
                        TimePiece::Text(text) => Token::Text(text),
                        TimePiece::Field(field) => Token::Date(field),
                    });
                }
            }
            Segment::Variable {
                source,
                name,
                argument,
                ..
            } => push(match (name, argument) {
                ("part_number", None) => Token::PartNumber,
                ("format_extension", None) => Token::Extension,
                ("uuid", None) => Token::Uuid,
                ("sync_id", None) => Token::SyncId(inputs.sync_id),
                ("topic", None) if let Some(topic) = inputs.topic => Token::Topic(topic.to_owned()),
                ("partition", None) if inputs.topic.is_some() => Token::TopicPartition,
                ("offset", None) if inputs.topic.is_some() => {
                    Token::Offset(inputs.settings.offset_digits)
                }
                ("timestamp", None | Some("millis")) => Token::Millis,
                ("timestamp", Some("micros" | "micro")) => Token::Micros,
                _ => {
                    return Err(format!(
                        "has the unknown variable {source}. A file name takes {VARIABLES}"
                    ));
                }
            }),
        }
    }
    Ok(tokens)
}

/// Where an ending such as `.json` or `.csv.gz` starts. The `.2` of `v1.2` is none.
fn literal_extension(text: &str) -> Option<usize> {
    let (stem, last) = text.rsplit_once('.')?;
    let is_extension = last.len() <= 10
        && last.starts_with(|first: char| first.is_ascii_alphabetic())
        && last.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let inner = matches!(last, "gz" | "zst" | "gzip" | "zstd")
        .then(|| literal_extension(stem))
        .flatten();
    is_extension.then(|| inner.unwrap_or(stem.len()))
}
