//! RegexRouter: renames the topics that a pattern matches.

use regex_lite::Regex;

use super::options::Options;
use crate::connect::outcome::Outcome;

pub struct RegexRouter {
    pattern: Regex,
    whole: Regex,
    /// In the syntax of `regex_lite`.
    replacement: String,
}

impl RegexRouter {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        let (pattern, whole) = options.regex("regex")?;
        let replacement = options.required("replacement", "the topic's new name")?;
        let replacement = translated(&replacement, &pattern).ok_or_else(|| {
            let problem = "has a $ that names no group of the regex, or ends in a backslash. \
                           Write $1 or ${name} for a group, and \\$ for a dollar sign";
            options.says("replacement", problem)
        })?;
        Ok(Self {
            pattern,
            whole,
            replacement,
        })
    }

    /// As in Connect, the whole name must match, but it is the first match that is replaced.
    pub fn route(&self, topic: &str) -> Option<String> {
        let replace = || self.pattern.replace(topic, &self.replacement).into_owned();
        self.whole.is_match(topic).then(replace)
    }
}

/// In Java, a group's number takes as many digits as still name a group, and `\` escapes.
fn translated(replacement: &str, pattern: &Regex) -> Option<String> {
    let mut out = String::new();
    let mut characters = replacement.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next()? {
                '$' => out.push_str("$$"),
                escaped => out.push(escaped),
            },
            '$' if characters.next_if_eq(&'{').is_some() => {
                let name: String =
                    std::iter::from_fn(|| characters.next_if(|&next| next != '}')).collect();
                characters.next()?;
                let group = pattern
                    .capture_names()
                    .position(|known| known == Some(&name))?;
                out.push_str(&format!("${{{group}}}"));
            }
            '$' => {
                let extended = |group: usize, digit: char| {
                    Some(group * 10 + digit.to_digit(10)? as usize)
                        .filter(|&group| group < pattern.captures_len())
                };
                let mut group = extended(0, characters.next()?)?;
                while let Some(longer) = characters.peek().and_then(|&next| extended(group, next)) {
                    group = longer;
                    characters.next();
                }
                out.push_str(&format!("${{{group}}}"));
            }
            _ => out.push(character),
        }
    }
    Some(out)
}
