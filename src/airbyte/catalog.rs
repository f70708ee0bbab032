//! Reads the configured catalog, and finds a message's stream in it.

use foldhash::HashMap;

use crate::error::{Error, Result};
use crate::json::{Json, Kind, SplitJson};
use crate::pipeline::StreamSpec;
use crate::value;

/// The catalog's streams by name.
#[derive(Default)]
pub struct Streams {
    by_name: HashMap<Box<[u8]>, Vec<Known>>,
}

pub(super) struct Known {
    namespace: Option<String>,
    pub index: usize,
    pub includes_files: bool,
}

impl Streams {
    /// By exact namespace; then with `""` equal to none; then, with no namespace, by a unique name.
    #[inline]
    pub(super) fn find(&self, namespace: Option<&[u8]>, name: &[u8]) -> Option<&Known> {
        let candidates = self.by_name.get(name)?;
        let exact = |wanted: Option<&[u8]>| {
            candidates
                .iter()
                .find(|known| known.namespace.as_deref().map(str::as_bytes) == wanted)
        };
        exact(namespace).or_else(|| {
            namespace.is_none_or(<[u8]>::is_empty).then_some(())?;
            exact(None)
                .or_else(|| exact(Some(b"")))
                .or(candidates.first().filter(|_| candidates.len() == 1))
        })
    }
}

/// Gives `add` one stream at a time, so that only one schema is ever in memory. Also returns warnings.
pub fn read_catalog(
    catalog: &SplitJson,
    outline: Json,
    mut add: impl FnMut(&StreamSpec) -> Result<()>,
) -> Result<(Streams, Vec<String>)> {
    let entries = outline
        .get("streams")
        .filter(|streams| streams.kind() == Kind::Array);
    let entries = entries.ok_or_else(|| {
        Error::config("it has no list \"streams\". It must be a configured catalog.")
    })?;
    let (mut streams, mut warnings) = (Streams::default(), Vec::new());
    let expand = |entry| {
        catalog
            .expand(entry)
            .map_err(|error| Error::system(format!("it could not be read: {error}.")))
    };
    for (index, entry) in entries.children().enumerate() {
        let document = expand(entry)?;
        let entry = Entry {
            json: document.root(),
            index,
        };
        let (namespace, name) = (entry.text(&["stream", "namespace"])?, entry.name()?);
        let known = streams.by_name.entry(name.as_bytes().into()).or_default();
        if known.iter().any(|known| known.namespace == namespace) {
            return Err(entry.invalid(
                "stream",
                &format!("repeats the stream {name}. Keep one of the two"),
            ));
        }
        known.push(Known {
            namespace,
            index,
            includes_files: entry
                .find(&["include_files"])
                .is_some_and(|flag| flag.kind() == Kind::True),
        });
    }
    for (index, entry) in entries.children().enumerate() {
        add(&Entry {
            json: expand(entry)?.root(),
            index,
        }
        .spec(&streams, &mut warnings)?)?;
    }
    Ok((streams, warnings))
}

struct Entry<'a> {
    json: Json<'a>,
    index: usize,
}

impl<'a> Entry<'a> {
    fn spec(&self, streams: &Streams, warnings: &mut Vec<String>) -> Result<StreamSpec<'a>> {
        let (namespace, name) = (self.text(&["stream", "namespace"])?, self.name()?);
        let known =
            |namespace: Option<&str>| streams.find(namespace.map(str::as_bytes), name.as_bytes());
        let steps = |path| {
            Some(
                self.find(path)?
                    .children()
                    .filter_map(|step| Some(step.text()?.into_owned()))
                    .collect::<Vec<_>>(),
            )
        };
        let mode = self
            .text(&["destination_sync_mode"])?
            .unwrap_or_default()
            .to_ascii_lowercase();
        let spec = StreamSpec {
            schema: self.find(&["stream", "json_schema"]),
            cursor_field: (steps(&["cursor_field"]).filter(|steps| !steps.is_empty()))
                .or_else(|| steps(&["stream", "default_cursor_field"]))
                .unwrap_or_default(),
            is_overwrite: mode.starts_with("overwrite"),
            generation: self.id("generation_id")?,
            minimum_generation: self.id("minimum_generation_id")?,
            sync_id: self.id("sync_id")?,
            includes_files: known(namespace.as_deref()).is_some_and(|known| known.includes_files),
            has_twin: namespace.as_deref() == Some("")
                && known(None).is_some_and(|known| known.namespace.is_none()),
            namespace,
            name,
        };
        match mode.as_str() {
            "append" | "overwrite" => {}
            "append_dedup" | "overwrite_dedup" => warnings.push(format!(
                "Stream {} is in mode {mode}, but files cannot be deduplicated: every record is written, as in mode {}.",
                spec.full_name(),
                mode.trim_end_matches("_dedup")
            )),
            _ => return Err(self.invalid("destination_sync_mode", "must be append or overwrite")),
        }
        Ok(spec)
    }

    fn find(&self, path: &[&str]) -> Option<Json<'a>> {
        path.iter()
            .try_fold(self.json, |parent, key| parent.get(key))
    }

    fn invalid(&self, path: &str, problem: &str) -> Error {
        Error::config(format!("streams[{}].{path} {problem}.", self.index))
    }

    fn text(&self, path: &[&str]) -> Result<Option<String>> {
        let text = |value: Json| {
            value
                .text()
                .map(Into::into)
                .ok_or_else(|| self.invalid(&path.join("."), "must be text"))
        };
        self.find(path).map(text).transpose()
    }

    fn name(&self) -> Result<String> {
        let problem = "is missing. This must be a configured catalog, in which each entry wraps a \"stream\", not the output of discover";
        self.text(&["stream", "name"])?
            .ok_or_else(|| self.invalid("stream.name", problem))
    }

    fn id(&self, key: &str) -> Result<i64> {
        let Some(value) = self.find(&[key]) else {
            return Ok(0);
        };
        value::integer(value)
            .ok()
            .filter(|id| *id >= 0)
            .ok_or_else(|| self.invalid(key, "must be a whole number of 0 or more"))
    }
}
