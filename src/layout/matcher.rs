//! Tells whether a key is one that a stream's layout makes, in this run or an earlier one.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use foldhash::HashMap;
use pure_rust_locales::Locale;
use regex_lite::Regex;

use super::file_name::FileName;
use super::hive::{DEFAULT_PATTERN, VALUE_PATTERN};
use super::path::{PathTemplate, Token};
use super::template::UUID_PATTERN;
use super::time_pattern::TimeField;
use crate::config::Format;
use crate::digest::sha256_hex;
use crate::sync::lock;

/// A compiled pattern takes tens of kilobytes, and a catalog may have thousands of streams.
const MAX_CACHED: usize = 64;

/// By [`Matcher::id`]. Most streams differ only in their fixed prefix, and so share one entry.
static CACHE: LazyLock<Mutex<HashMap<String, Arc<Patterns>>>> = LazyLock::new(Mutex::default);

/// From the loosest to the closest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    None,
    /// Under the stream's path, where transferred files go.
    Folder,
    /// A file of records with another of our extensions, or with none.
    OtherExtension,
    Exact,
}

/// A stream's templates.
pub struct Matcher {
    pub path: PathTemplate,
    pub file_name: FileName,
    locale: Locale,
    /// A hash of the patterns, made on first use: most streams never need them.
    id: OnceLock<String>,
}

/// For what follows the fixed prefix.
struct Patterns {
    exact: Pattern,
    any_extension: Pattern,
    folder: Pattern,
    file_name: Pattern,
}

/// Compiled on first use.
struct Pattern {
    source: String,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    fn new(body: String) -> Self {
        Self {
            source: format!("^{body}$"),
            compiled: OnceLock::new(),
        }
    }

    /// `None` only for a template of megabytes, which then fits no key and deletes nothing.
    fn regex(&self) -> Option<&Regex> {
        self.compiled
            .get_or_init(|| Regex::new(&self.source).ok())
            .as_ref()
    }

    fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }
}

impl Matcher {
    pub fn new(path: PathTemplate, file_name: FileName, locale: Locale) -> Self {
        Self {
            path,
            file_name,
            locale,
            id: OnceLock::new(),
        }
    }

    fn patterns(&self) -> Arc<Patterns> {
        let id = self.id.get_or_init(|| {
            let Patterns {
                exact,
                any_extension,
                folder,
                file_name,
            } = self.make_patterns();
            sha256_hex(
                [exact, any_extension, folder, file_name]
                    .map(|pattern| pattern.source)
                    .join("\0"),
                32,
            )
        });
        let mut cache = lock(&CACHE);
        if let Some(patterns) = cache.get(id) {
            return patterns.clone();
        }
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache
            .entry(id.clone())
            .or_insert_with(|| Arc::new(self.make_patterns()))
            .clone()
    }

    fn make_patterns(&self) -> Patterns {
        let (path, file_name) = (&self.path, &self.file_name);
        // Earlier releases gave each field of a missing time a marker of its own.
        let timed = self.path_pattern(&path.tokens, |field| {
            format!("(?:{}|{DEFAULT_PATTERN})", field.pattern(self.locale))
        });
        let timeless = self.path_pattern(path.timeless(), |_| DEFAULT_PATTERN.to_owned());
        let variable = if timed == timeless {
            timed
        } else {
            format!("(?:{timed}|{timeless})")
        };
        let exact_name = file_name.pattern(&regex_lite::escape(&file_name.extension), false);
        let any_name = file_name.pattern(&format!("(?:{})?", Format::ANY_EXTENSION), true);
        Patterns {
            exact: Pattern::new(format!("{variable}{exact_name}")),
            any_extension: Pattern::new(format!("{variable}{any_name}")),
            folder: Pattern::new(format!(
                "{variable}{}(?s:.+)",
                if path.ends_a_folder() { "" } else { "/" }
            )),
            file_name: Pattern::new(exact_name),
        }
    }

    fn path_pattern(&self, tokens: &[Token], time: impl Fn(TimeField) -> String) -> String {
        let pattern = |(index, token): (usize, &Token)| match token {
            Token::Text(text) if index == 0 => {
                regex_lite::escape(&text[self.path.fixed_prefix().len()..])
            }
            Token::Text(text) => regex_lite::escape(text),
            Token::Date(_, pattern) => (*pattern).to_owned(),
            Token::Epoch | Token::TopicPartition => r"\d+".to_owned(),
            Token::Uuid => UUID_PATTERN.to_owned(),
            Token::Field(_) => VALUE_PATTERN.to_owned(),
            Token::Time(field) => time(*field),
        };
        tokens.iter().enumerate().map(pattern).collect()
    }

    pub fn fit(&self, key: &str) -> Fit {
        let Some(rest) = key.strip_prefix(self.path.fixed_prefix()) else {
            return Fit::None;
        };
        // Where many streams share a prefix, this spares each of them the patterns for the others'
        // keys.
        if self
            .path
            .timeless()
            .iter()
            .any(|token| matches!(token, Token::Text(text) if !key.contains(text)))
        {
            return Fit::None;
        }
        let patterns = self.patterns();
        let fits = [
            (&patterns.exact, Fit::Exact),
            (&patterns.any_extension, Fit::OtherExtension),
            (&patterns.folder, Fit::Folder),
        ];
        fits.into_iter()
            .find(|(pattern, _)| pattern.is_match(rest))
            .map_or(Fit::None, |(_, fit)| fit)
    }

    /// The part number in a file's name. One too large to count on from is not ours.
    pub fn part_number(&self, name: &str) -> Option<u64> {
        let patterns = self.patterns();
        let groups = patterns.file_name.regex()?.captures(name)?;
        groups
            .iter()
            .skip(1)
            .flatten()
            .next()?
            .as_str()
            .parse()
            .ok()
            .filter(|&number| number < u64::MAX / 2)
    }
}
