//! The command line. Verbs may be spelled as flags, and stand anywhere.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgGroup, Parser, ValueEnum};

use crate::error::{Error, Result};

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    Spec,
    Check {
        config: PathBuf,
        catalog: Option<PathBuf>,
    },
    Write {
        config: PathBuf,
        catalog: PathBuf,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Verb {
    /// Print the settings form
    Spec,
    /// Try the config against the bucket
    Check,
    /// Write the messages on stdin to the bucket
    Write,
}

#[derive(Parser)]
#[command(version, about, group = ArgGroup::new("command").required(true))]
struct Arguments {
    #[arg(group = "command")]
    verb: Option<Verb>,
    #[arg(long, group = "command", hide = true)]
    spec: bool,
    #[arg(long, group = "command", hide = true)]
    check: bool,
    #[arg(long, group = "command", hide = true)]
    write: bool,
    /// The settings, for check and write
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The configured catalog: for write, and for check to warn of names and fields
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Ignored: a destination has no state of its own
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Command> {
    let given = Arguments::try_parse_from(arguments).map_err(|error| {
        if !error.use_stderr() {
            // `--help` and `--version`.
            error.exit();
        }
        let text = error.to_string();
        let problem = text
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        usage(&problem.split_whitespace().collect::<Vec<_>>().join(" "))
    })?;
    let file = |path: Option<PathBuf>, flag: &str| {
        path.ok_or_else(|| usage(&format!("--{flag} is missing")))
    };
    Ok(match given.verb {
        verb if given.spec || verb == Some(Verb::Spec) => Command::Spec,
        verb if given.check || verb == Some(Verb::Check) => Command::Check {
            config: file(given.config, "config")?,
            catalog: given.catalog,
        },
        _ => Command::Write {
            config: file(given.config, "config")?,
            catalog: file(given.catalog, "catalog")?,
        },
    })
}

fn usage(problem: &str) -> Error {
    Error::config(format!(
        "The command line is wrong: {problem}. Use one of: spec; check --config FILE; write \
         --config FILE --catalog FILE."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Command> {
        parse(
            format!("connector {line}")
                .split_whitespace()
                .map(Into::into),
        )
    }

    #[test]
    fn verbs_and_flags_come_in_any_form_and_order() {
        for line in [
            "write --config a --catalog b",
            "--catalog b --state s --write --config a",
            "--config=a write --catalog b",
        ] {
            assert_eq!(
                parsed(line).unwrap(),
                Command::Write {
                    config: "a".into(),
                    catalog: "b".into()
                }
            );
        }
        assert_eq!(
            parsed("--check --config a --catalog b").unwrap(),
            Command::Check {
                config: "a".into(),
                catalog: Some("b".into())
            }
        );
    }

    #[test]
    fn a_wrong_command_line_says_what_is_wrong() {
        for (line, cause) in [
            ("write --config a", "--catalog is missing"),
            ("read", "'read'"),
            ("spec --nope", "--nope"),
            ("", "spec; check"),
        ] {
            assert!(parsed(line).unwrap_err().message.contains(cause), "{line}");
        }
    }
}
