//! Makes a configured catalog of what a source's `discover` prints.

use tracing::warn;
use wildmatch::WildMatch;

use super::messages::error_message;
use crate::error::{Error, Result};
use crate::json::{Document, Json, Kind, text};
use crate::telemetry::listed;

const PIPE_DISCOVER: &str = "Pipe in the output of a source's discover.";

/// Returns the catalog as JSON text. With no `globs`, it has every stream.
pub fn configure_catalog(input: &str, globs: &[String]) -> Result<String> {
    let message = find_catalog(input.trim_start_matches('\u{feff}'))?;
    let streams = streams_in(message.root())
        .into_iter()
        .flat_map(Json::children);
    let streams: Vec<Stream> = streams
        .enumerate()
        .map(Stream::new)
        .collect::<Result<_>>()?;
    if streams.is_empty() {
        return Err(Error::config(
            "The source discovered no stream. Check its config, and what its credentials may read.",
        ));
    }
    let patterns: Vec<WildMatch> = globs
        .iter()
        .map(|glob| WildMatch::new(glob.trim()))
        .collect();
    let is_idle = |pattern: &&WildMatch| !streams.iter().any(|stream| stream.matches(pattern));
    if let Some(pattern) = patterns.iter().find(is_idle) {
        return Err(Error::config(format!(
            "--streams {pattern} matches no stream. The source has {}.",
            listed(streams.iter().map(|stream| &stream.full_name))
        )));
    }
    let is_chosen = |stream: &&Stream| {
        patterns.is_empty() || patterns.iter().any(|pattern| stream.matches(pattern))
    };
    let entries: Vec<String> = streams
        .iter()
        .filter(is_chosen)
        .map(Stream::entry)
        .collect();
    Ok(format!(
        "{{\n  \"streams\": [\n{}\n  ]\n}}\n",
        entries.join(",\n")
    ))
}

/// The input is a source's messages, or one JSON text that was saved of them.
fn find_catalog(input: &str) -> Result<Document> {
    let parse = |text: &str| Document::parse(text.trim().to_owned());
    if let Some(whole) = parse(input)
        .ok()
        .filter(|whole| streams_in(whole.root()).is_some())
    {
        return Ok(whole);
    }
    let (mut catalog, mut damage) = (None, None);
    for (index, line) in input.lines().enumerate() {
        match parse(line) {
            Ok(message) if streams_in(message.root()).is_some() => catalog = Some(message),
            Ok(message) => refuse_error(message.root())?,
            Err(error) if line.contains("\"CATALOG\"") => {
                damage = Some(format!(
                    "The CATALOG at line {} is not valid JSON: {}.",
                    index + 1,
                    error.kind
                ));
            }
            Err(_) => {}
        }
    }
    catalog.ok_or_else(|| {
        let problem = damage
            .as_deref()
            .unwrap_or("The input has no CATALOG message.");
        Error::config(format!("{problem} {PIPE_DISCOVER}"))
    })
}

fn refuse_error(message: Json) -> Result<()> {
    match message.get("trace") {
        Some(trace) if trace.get("type").is_some_and(|kind| kind.is("ERROR")) => {
            Err(Error::config(format!(
                "The source's discover failed with {}.",
                error_message(trace)
            )))
        }
        _ => Ok(()),
    }
}

fn streams_in(message: Json) -> Option<Json> {
    let streams = message.get("catalog").unwrap_or(message).get("streams");
    streams.filter(|streams| streams.kind() == Kind::Array)
}

struct Stream<'a> {
    json: Json<'a>,
    name: String,
    full_name: String,
}

impl<'a> Stream<'a> {
    fn new((index, json): (usize, Json<'a>)) -> Result<Self> {
        let text = |key| Some(json.get(key)?.text()?.into_owned());
        let name = text("name").ok_or_else(|| match json.get("stream") {
            Some(_) => Error::config(format!(
                "The input is a configured catalog already. {PIPE_DISCOVER}"
            )),
            None => Error::config(format!(
                "The source's streams[{index}] has no name. {PIPE_DISCOVER}"
            )),
        })?;
        let namespace = text("namespace").filter(|namespace| !namespace.is_empty());
        let full_name =
            namespace.map_or_else(|| name.clone(), |namespace| format!("{namespace}.{name}"));
        Ok(Self {
            json,
            name,
            full_name,
        })
    }

    fn matches(&self, pattern: &WildMatch) -> bool {
        pattern.matches(&self.name) || pattern.matches(&self.full_name)
    }

    fn list(&self, key: &str) -> Option<Json<'a>> {
        self.json
            .get(key)
            .filter(|list| list.children().next().is_some())
    }

    fn supports(&self, wanted: &str) -> bool {
        self.list("supported_sync_modes")
            .is_some_and(|modes| modes.children().any(|mode| mode.is(wanted)))
    }

    /// What a person may want to change comes first, and each on a line of its own.
    fn entry(&self) -> String {
        let cursor = self.list("default_cursor_field");
        let has_own_cursor = self
            .json
            .get("source_defined_cursor")
            .is_some_and(|flag| flag.kind() == Kind::True);
        let is_incremental = self.supports("incremental") && (has_own_cursor || cursor.is_some());
        if !is_incremental && self.supports("incremental") && !self.supports("full_refresh") {
            warn!(
                "Stream {} supports only incremental syncs, but names no cursor. Give its entry a \
                 cursor_field, and the modes incremental and append.",
                self.full_name
            );
        }
        let (sync_mode, destination_mode) = if is_incremental {
            ("incremental", "append")
        } else {
            ("full_refresh", "overwrite")
        };
        let mut members = vec![
            format!(r#""sync_mode": "{sync_mode}""#),
            format!(r#""destination_sync_mode": "{destination_mode}""#),
        ];
        for (key, value) in [
            ("cursor_field", cursor.filter(|_| is_incremental)),
            ("primary_key", self.list("source_defined_primary_key")),
            ("stream", Some(self.json)),
        ] {
            members.extend(value.map(|value| format!(r#""{key}": {}"#, compact(value))));
        }
        format!("    {{\n      {}\n    }}", members.join(",\n      "))
    }
}

fn compact(value: Json) -> String {
    let mut out = Vec::new();
    text::push_compact(value, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}
