//! The engines' ways to quote, and the text of one table's statements.

use std::fmt;

use clap::ValueEnum;
use indexmap::IndexSet;

use crate::schema::names::Spelling;
use crate::telemetry::on_one_line;

const COMMENT_WIDTH: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    Athena,
    Trino,
    Duckdb,
    Spark,
}

impl Engine {
    /// Athena runs its queries on Trino, though its DDL is Hive's.
    pub fn is_trino(self) -> bool {
        matches!(self, Engine::Athena | Engine::Trino)
    }

    /// A name in a query.
    pub fn name(self, name: &str) -> String {
        match self {
            Engine::Spark => backticked(name),
            _ => quoted(name),
        }
    }

    /// The name under which the engine's catalog can keep a table or a view.
    pub fn catalog_name(self, name: &str) -> String {
        match self {
            Engine::Spark if !is_plain(name) => Spelling::Preserved.avro_name(name),
            _ => name.to_owned(),
        }
    }

    /// Text in a query.
    pub fn literal(self, text: &str) -> String {
        match self {
            Engine::Spark => hive_literal(text),
            _ => literal(text),
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Engine::Athena => "Athena",
            Engine::Trino => "Trino",
            Engine::Duckdb => "DuckDB",
            Engine::Spark => "Spark",
        })
    }
}

/// Whether a name has only what Hive's catalog takes.
pub fn is_plain(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn backticked(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Hive and Spark escape with a backslash, and would join `'a''b'` into `ab`.
pub fn hive_literal(text: &str) -> String {
    let escape = |character: char| match character {
        '\\' | '\'' => format!("\\{character}"),
        '\0'..' ' => format!("\\{:03o}", u32::from(character)),
        _ => character.to_string(),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

/// The items on lines of their own, with commas between.
pub fn indented(items: impl IntoIterator<Item = String>) -> String {
    let lines: Vec<String> = items.into_iter().map(|item| format!("  {item}")).collect();
    lines.join(",\n")
}

/// Lines of comment, which no text can break out of. None ends with `;`, as only statements do.
pub fn comment(text: &str) -> String {
    let (mut lines, mut width) = ("--".to_owned(), 0);
    for word in on_one_line(text).split_whitespace() {
        if width > 0 && width + word.len() > COMMENT_WIDTH && !lines.ends_with(';') {
            lines += "\n--";
            width = 0;
        }
        lines.extend([" ", word]);
        width += 1 + word.len();
    }
    lines
        + if text.trim_end().ends_with(';') {
            ".\n"
        } else {
            "\n"
        }
}

/// One table's comments, and then its statements.
#[derive(Default)]
pub struct Script {
    notes: IndexSet<String>,
    statements: Vec<String>,
}

impl Script {
    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.insert(text.into());
    }

    pub fn add(&mut self, statement: String) {
        self.statements.push(statement);
    }
}

impl fmt::Display for Script {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for note in &self.notes {
            out.write_str(&comment(note))?;
        }
        self.statements
            .iter()
            .try_for_each(|statement| writeln!(out, "{statement};"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_quotes() {
        assert_eq!(quoted(r#"a"b"#), r#""a""b""#);
        assert_eq!(backticked("a`b"), "`a``b`");
        assert_eq!(literal(r"it's \"), r"'it''s \'");
        assert_eq!(hive_literal("it's \\\t"), r"'it\'s \\\011'");
    }

    #[test]
    fn text_cannot_leave_its_comment() {
        let text = format!("x\nDROP TABLE y;\r{}", "word; other ".repeat(50) + "end;");
        let lines = comment(&text);
        assert!(lines.lines().count() > 3 && !lines.contains('\r'));
        assert!(
            lines
                .lines()
                .all(|line| line.starts_with("-- ") && !line.ends_with(';'))
        );
    }
}
