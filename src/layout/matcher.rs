//! Tells whether a key is one that a stream's layout makes, in this run or an earlier one.

use std::sync::OnceLock;

use pure_rust_locales::Locale;
use regex_lite::Regex;

use super::file_name::FileName;
use super::path::{PathTemplate, Token};
use super::{DEFAULT_PARTITION, UUID_PATTERN, hive};
use crate::config::Format;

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

pub struct Matcher {
    prefix: String,
    exact: Pattern,
    any_extension: Pattern,
    folder: Pattern,
    file_name: Pattern,
}

/// Compiled on first use: most streams of a large catalog never need it.
struct Pattern {
    source: String,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    fn new(body: String) -> Self {
        Self { source: format!("^{body}$"), compiled: OnceLock::new() }
    }

    /// `None` only for a template of megabytes, which then fits no key and deletes nothing.
    fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| Regex::new(&self.source).ok()).as_ref()
    }

    fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }
}

impl Matcher {
    pub(super) fn new(path: &PathTemplate, file_name: &FileName, extension: &str, locale: Locale) -> Self {
        let prefix = path.fixed_prefix().to_owned();
        let pattern = |token: &Token| match token {
            Token::Text(text) => regex_lite::escape(text),
            Token::RunTime { pattern, .. } => (*pattern).to_owned(),
            Token::Uuid => UUID_PATTERN.to_owned(),
            Token::Field(_) => hive::VALUE_PATTERN.to_owned(),
            Token::Time(field) => format!("(?:{}|{DEFAULT_PARTITION})", field.pattern(locale)),
        };
        let variable: String = path.tokens.iter().skip(usize::from(!prefix.is_empty())).map(pattern).collect();
        let exact_name = file_name.pattern(&regex_lite::escape(extension), false);
        Self {
            prefix,
            exact: Pattern::new(format!("{variable}{exact_name}")),
            any_extension: Pattern::new(format!(
                "{variable}{}",
                file_name.pattern(&format!("(?:{})?", Format::ANY_EXTENSION), true)
            )),
            folder: Pattern::new(format!("{variable}{}(?s:.+)", if path.ends_a_folder() { "" } else { "/" })),
            file_name: Pattern::new(exact_name),
        }
    }

    pub fn fit(&self, key: &str) -> Fit {
        let Some(rest) = key.strip_prefix(&self.prefix) else { return Fit::None };
        let fits = [(&self.exact, Fit::Exact), (&self.any_extension, Fit::OtherExtension), (&self.folder, Fit::Folder)];
        fits.into_iter().find(|(pattern, _)| pattern.is_match(rest)).map_or(Fit::None, |(_, fit)| fit)
    }

    /// The part number in a file's name. One too large to count on from is not ours.
    pub(super) fn part_number(&self, name: &str) -> Option<u64> {
        let groups = self.file_name.regex()?.captures(name)?;
        groups.iter().skip(1).flatten().next()?.as_str().parse().ok().filter(|&number| number < u64::MAX / 2)
    }
}
