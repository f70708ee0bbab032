//! The command line. Airbyte's verbs may be spelled as flags, and any verb may stand anywhere.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};

use crate::ddl::Engine;
use crate::error::{Error, Result};

const FLAG_VERBS: [&str; 3] = ["--spec", "--check", "--write"];
/// These print a document, which must not have a protocol message in it.
const DOCUMENT_VERBS: [&str; 2] = ["catalog", "ddl"];

#[derive(Parser)]
#[command(
    version,
    about,
    args_override_self = true,
    after_help = "\
Example: an incremental pipeline, with no platform
  source-faker discover --config source.json |
    destination-s3 catalog > catalog.json
  echo '[]' > state.json
  source-faker read --config source.json \\
      --catalog catalog.json --state state.json |
    destination-s3 write --config config.json \\
      --catalog catalog.json --save-state state.json

Each command has its own --help."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Plain lines, Airbyte's messages, or for consume and check JSON lines [default: text in a
    /// terminal and for consume, else airbyte]
    #[arg(long, global = true, value_name = "STYLE", display_order = 100)]
    output: Option<OutputStyle>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OutputStyle {
    Text,
    Airbyte,
    Json,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the settings that a config may have
    #[command(after_help = "Example:\n  destination-s3 spec --output text | less")]
    Spec(SpecArguments),
    /// Try a config against the bucket, and a config of consume against Kafka too
    #[command(after_help = "\
With text output, a failed check exits 1.

Example:
  destination-s3 check --config config.json")]
    Check(CheckArguments),
    /// Write the Airbyte messages on stdin to the bucket
    #[command(after_help = "\
Example:
  source-faker read --config source.json \\
      --catalog catalog.json --state state.json |
    destination-s3 write --config config.json \\
      --catalog catalog.json --save-state state.json")]
    Write(WriteArguments),
    /// Write Kafka's topics to the bucket, each record once
    #[command(after_help = "\
It runs until SIGTERM or SIGINT, and then stores what it has read.

Example:
  destination-s3 consume --config kafka.json --listen :8080")]
    Consume(ConsumeArguments),
    /// Turn a source's discover output, on stdin, into a configured catalog
    #[command(after_help = "\
A stream is incremental and appended if the source has a cursor for it, and else overwritten.

Example:
  source-faker discover --config source.json |
    destination-s3 catalog --streams 'user*' > catalog.json")]
    Catalog(CatalogArguments),
    /// Print the SQL that makes each stream's files a table
    #[command(after_help = "\
A stream with a primary key also gets the view <name>_current, of each key's latest row.

Example:
  destination-s3 ddl --config config.json \\
    --catalog catalog.json --engine duckdb |
    duckdb lake.db")]
    Ddl(DdlArguments),
}

/// Some callers pass the same flags to every verb.
#[derive(Debug, Args)]
pub struct SpecArguments {
    #[arg(long, hide = true)]
    config: Option<PathBuf>,
    #[arg(long, hide = true)]
    catalog: Option<PathBuf>,
    #[arg(long, hide = true)]
    state: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct CheckArguments {
    /// The settings, as JSON
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// A configured catalog, whose names and fields are checked too
    #[arg(long, value_name = "FILE")]
    pub catalog: Option<PathBuf>,
    /// For a config of consume: Kafka Connect's worker file
    #[cfg(feature = "kafka")]
    #[arg(long, value_name = "FILE", conflicts_with = "catalog")]
    pub worker: Option<PathBuf>,
    #[arg(long, hide = true)]
    state: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct ConsumeArguments {
    /// The settings, as JSON or as properties
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// Kafka Connect's worker file, for the brokers, security and converters that the config lacks
    #[arg(long, value_name = "FILE")]
    pub worker: Option<PathBuf>,
    /// Stop once the group has stored all that the topics hold now
    #[arg(long)]
    pub until_end: bool,
    /// Serve /health and /metrics at HOST:PORT, or at :PORT on every interface
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
}

#[derive(Debug, Args)]
pub struct WriteArguments {
    /// The settings, as JSON
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// The configured catalog
    #[arg(long, value_name = "FILE")]
    pub catalog: PathBuf,
    /// Keep the latest states in this file, for the source's --state
    #[arg(long, value_name = "FILE")]
    pub save_state: Option<PathBuf>,
    /// Log the keys that would be stored and deleted, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Ignored: a destination has no state of its own
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct CatalogArguments {
    /// Only the streams whose name or namespace.name fits, with * and ? as wildcards. Give several
    /// with commas between
    #[arg(long, value_name = "GLOB", value_delimiter = ',', num_args = 1..)]
    pub streams: Vec<String>,
}

#[derive(Debug, Args)]
pub struct DdlArguments {
    /// The settings that the files were written with
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// The configured catalog
    #[arg(long, value_name = "FILE")]
    pub catalog: PathBuf,
    /// The engine whose SQL to print
    #[arg(long, ignore_case = true)]
    pub engine: Engine,
}

/// The style is known even if the rest is wrong, so that the error can be reported in it.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> (Result<Command>, OutputStyle) {
    let words = with_verb_first(arguments.into_iter().collect());
    let is_service = words.get(1).is_some_and(|verb| verb == "consume");
    let usual = if is_service || io::stdout().is_terminal() {
        OutputStyle::Text
    } else {
        OutputStyle::Airbyte
    };
    let error = match Arguments::try_parse_from(&words) {
        Ok(Arguments {
            command,
            output: Some(OutputStyle::Json),
        }) if !matches!(command, Command::Consume(_) | Command::Check(_)) => Arguments::command()
            .error(
                ErrorKind::InvalidValue,
                "--output json is only for consume and check",
            ),
        Ok(given) => return (Ok(given.command), given.output.unwrap_or(usual)),
        Err(error) => error,
    };
    let is_document = words
        .get(1)
        .is_some_and(|verb| DOCUMENT_VERBS.iter().any(|name| verb == name));
    let style = if is_document {
        OutputStyle::Text
    } else {
        named_style(&words).unwrap_or(usual)
    };
    let is_bare = error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
    // `--help` and `--version`, or a person who has typed the name alone.
    if !error.use_stderr() || (is_bare && style == OutputStyle::Text) {
        error.exit();
    }
    (Err(usage(&error, is_bare)), style)
}

fn with_verb_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let command = Arguments::command();
    let takes_value = |word: &str| {
        let verbs_flags = command
            .get_subcommands()
            .flat_map(|verb| verb.get_arguments());
        let mut flags = command.get_arguments().chain(verbs_flags);
        flags.any(|flag| {
            flag.get_long() == word.strip_prefix("--") && flag.get_action().takes_values()
        })
    };
    let mut place = 1;
    while let Some(word) = words
        .get(place)
        .map(|word| word.to_string_lossy().into_owned())
    {
        if FLAG_VERBS.contains(&word.as_str()) || !word.starts_with('-') {
            words.remove(place);
            words.insert(1, word.trim_start_matches("--").into());
            break;
        }
        place += if takes_value(&word) { 2 } else { 1 };
    }
    words
}

fn named_style(words: &[OsString]) -> Option<OutputStyle> {
    let pieces = words
        .iter()
        .filter_map(|word| word.to_str())
        .flat_map(|word| word.splitn(2, '='));
    let name = pieces.skip_while(|piece| *piece != "--output").nth(1)?;
    OutputStyle::from_str(name, false).ok()
}

/// Puts clap's problem and its tip on one line.
fn usage(error: &clap::Error, is_bare: bool) -> Error {
    let text = error.to_string();
    let is_wanted =
        |paragraph: &&str| !paragraph.starts_with("Usage:") && !paragraph.starts_with("For more");
    let paragraphs = text
        .trim_start_matches("error: ")
        .split("\n\n")
        .take_while(is_wanted);
    let lines: Vec<String> = paragraphs
        .map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let problem = if is_bare {
        "it names no command".to_owned()
    } else {
        lines.join("; ")
    };
    Error::config(format!(
        "The command line is wrong: {problem}. Use one of: spec; check --config FILE; write \
         --config FILE --catalog FILE; consume --config FILE; catalog; ddl. Each has a --help."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> (Result<Command>, OutputStyle) {
        parse(
            format!("connector {line}")
                .split_whitespace()
                .map(Into::into),
        )
    }

    #[test]
    fn verbs_and_flags_come_in_any_form_and_order() {
        for line in [
            "write --config check --catalog catalog",
            "--catalog catalog --state s --write --config check",
            "--config=check write --catalog catalog",
            "--config check --dry-run --output text write --catalog catalog",
        ] {
            let Ok(Command::Write(given)) = parsed(line).0 else {
                panic!("{line}")
            };
            assert_eq!(
                (given.config, given.catalog),
                ("check".into(), "catalog".into())
            );
        }
        let Ok(Command::Check(given)) = parsed("--check --config a --catalog b --state s").0 else {
            panic!("not a check")
        };
        assert_eq!(
            (given.config, given.catalog),
            ("a".into(), Some("b".into()))
        );
        assert!(matches!(parsed("--config a spec").0, Ok(Command::Spec(_))));
    }

    #[test]
    fn a_wrong_command_line_says_what_is_wrong() {
        for (line, cause) in [
            ("write --config a", "not provided: --catalog"),
            ("read", "'read'"),
            ("spec --nope", "--nope"),
            ("wirte", "'write'"),
            (
                "ddl --config a --catalog b --engine hive",
                "athena, trino, duckdb, spark",
            ),
            ("--output airbyte", "spec; check"),
        ] {
            let message = parsed(line).0.unwrap_err().message;
            assert!(message.contains(cause), "{line}: {message}");
        }
    }

    #[test]
    fn a_wrong_command_line_is_reported_in_the_style_that_it_asks_for() {
        for (line, style) in [
            ("write --nope --output text", OutputStyle::Text),
            ("--output=airbyte write", OutputStyle::Airbyte),
            ("ddl --output airbyte", OutputStyle::Text),
        ] {
            assert_eq!(parsed(line).1, style, "{line}");
        }
    }
}
