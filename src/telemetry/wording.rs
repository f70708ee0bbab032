//! Pieces of messages.

use std::fmt;

/// Such as `1 file` or `2 files`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `most` characters, with an ellipsis if there were more.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Escapes control characters, so that users' text can neither end a line nor steer a terminal.
pub fn on_one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// The first few of any number of items. It prints them, and how many more there were.
#[derive(Default)]
pub struct Examples {
    first: Vec<String>,
    more: usize,
}

impl Examples {
    pub fn push(&mut self, item: String) {
        const NAMED: usize = 10;
        if self.first.len() < NAMED {
            self.first.push(item)
        } else {
            self.more += 1
        }
    }

    pub fn extend(&mut self, items: impl IntoIterator<Item = impl AsRef<str>>) {
        items
            .into_iter()
            .for_each(|item| self.push(item.as_ref().to_owned()));
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }
}

impl fmt::Display for Examples {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.first.join(", "))?;
        if self.more > 0 {
            write!(out, ", and {} more", self.more)
        } else {
            Ok(())
        }
    }
}

/// The first few items, and how many more there are.
pub fn listed(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut examples = Examples::default();
    examples.extend(items);
    examples.to_string()
}
