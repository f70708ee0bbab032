//! Reads the configured catalog, and finds a message's stream in it.

use foldhash::{HashMap, HashSet};

use super::mapping::NameMapping;
use crate::error::{Error, Result};
use crate::json::{Json, Kind, SplitJson};
use crate::pipeline::StreamId;
use crate::value;

const MUST_BE_CONFIGURED: &str = "This must be a configured catalog, in which each entry wraps a \
     \"stream\", not the output of discover. The command catalog makes one of that";

/// A stream as its catalog describes it, under the names that it is stored by.
#[derive(Debug, Clone, Default)]
pub struct CatalogStream<'a> {
    pub namespace: Option<String>,
    pub name: String,
    pub schema: Option<Json<'a>>,
    pub cursor_field: Vec<String>,
    /// The steps to each field of the key.
    pub primary_key: Vec<Vec<String>>,
    pub is_full_refresh: bool,
    pub is_overwrite: bool,
    /// Its mode ends in `_dedup`.
    pub is_dedup: bool,
    /// The three ids are 0 where the catalog has none.
    pub generation: i64,
    pub minimum_generation: i64,
    pub sync_id: i64,
    pub includes_files: bool,
    /// Another stream has the same name and no namespace, so this one's `""` must not pass for
    /// none.
    pub has_twin: bool,
}

impl CatalogStream<'_> {
    /// The namespace in object metadata and manifests, where `""` passes for none if it can.
    pub fn stored_namespace(&self) -> Option<&str> {
        self.namespace
            .as_deref()
            .filter(|namespace| !namespace.is_empty() || self.has_twin)
    }

    pub fn full_name(&self) -> String {
        match self.namespace.as_deref() {
            None | Some("") => self.name.clone(),
            Some(namespace) => format!("{namespace}.{}", self.name),
        }
    }
}

/// The catalog's streams, by the names that messages use.
#[derive(Default)]
pub struct StreamIndex {
    by_name: HashMap<Box<[u8]>, Vec<Known>>,
}

pub struct Known {
    namespace: Option<String>,
    pub id: StreamId,
    pub includes_files: bool,
}

/// A namespace and a name.
type Names = (Option<String>, String);

impl StreamIndex {
    /// The stream that the `stream_descriptor` in `parent` names.
    pub fn described(&self, parent: Option<Json>) -> Option<StreamId> {
        let descriptor = parent?.get("stream_descriptor")?;
        Some(
            self.named(descriptor.get("namespace"), descriptor.get("name")?)?
                .id,
        )
    }

    #[inline]
    pub fn named(&self, namespace: Option<Json>, name: Json) -> Option<&Known> {
        self.find(namespace.map(Json::name).as_deref(), &name.name())
    }

    /// By exact namespace; then with `""` equal to none; then, with no namespace, by a unique name.
    #[inline]
    fn find(&self, namespace: Option<&[u8]>, name: &[u8]) -> Option<&Known> {
        let candidates = self.by_name.get(name)?;
        let exact = |wanted: Option<&[u8]>| {
            candidates
                .iter()
                .find(|known| known.namespace.as_deref().map(str::as_bytes) == wanted)
        };
        exact(namespace).or_else(|| {
            if namespace.is_some_and(|namespace| !namespace.is_empty()) {
                return None;
            }
            exact(None)
                .or_else(|| exact(Some(b"")))
                .or(candidates.first().filter(|_| candidates.len() == 1))
        })
    }
}

/// Gives `add` one stream at a time, so that only one schema is ever in memory.
pub fn read_catalog(
    catalog: &SplitJson,
    outline: Json,
    mapping: &NameMapping,
    mut add: impl FnMut(&CatalogStream) -> Result<()>,
) -> Result<StreamIndex> {
    let entries = outline
        .get("streams")
        .filter(|streams| streams.kind() == Kind::Array);
    let entries = entries.ok_or_else(|| {
        Error::config(format!("it has no list \"streams\". {MUST_BE_CONFIGURED}."))
    })?;
    let expand = |entry| {
        let outcome = catalog.expand(entry);
        outcome.map_err(|error| {
            Error::system(format!("it could not be read: {error}.")).caused_by(error)
        })
    };
    let (mut streams, mut stored_names) = (StreamIndex::default(), HashSet::default());
    for (index, entry) in entries.children().enumerate() {
        let document = expand(entry)?;
        let entry = Entry {
            json: document.root(),
            index,
        };
        let (namespace, name) = entry.names()?;
        let known = streams.by_name.entry(name.as_bytes().into()).or_default();
        if known.iter().any(|known| known.namespace == namespace) {
            return Err(entry.invalid(
                "stream",
                &format!("repeats the stream {name}. Keep one of the two"),
            ));
        }
        let is_new = stored_names.insert(mapping.apply(namespace.as_deref(), &name));
        if !is_new {
            let problem = format!(
                "is one of two streams {name} that the connection maps to the same namespace. Keep \
                 their source namespaces apart, or sync them in two connections"
            );
            return Err(entry.invalid("stream", &problem));
        }
        known.push(Known {
            namespace,
            id: index,
            includes_files: entry.includes_files(),
        });
    }
    for (index, entry) in entries.children().enumerate() {
        let document = expand(entry)?;
        let json = document.root();
        let stream = Entry { json, index }.stream(mapping, &stored_names)?;
        add(&stream)?;
    }
    Ok(streams)
}

struct Entry<'a> {
    json: Json<'a>,
    index: usize,
}

impl<'a> Entry<'a> {
    fn names(&self) -> Result<Names> {
        Ok((self.text(&["stream", "namespace"])?, self.name()?))
    }

    fn includes_files(&self) -> bool {
        self.find(&["include_files"])
            .is_some_and(|flag| flag.kind() == Kind::True)
    }

    fn stream(
        &self,
        mapping: &NameMapping,
        stored_names: &HashSet<Names>,
    ) -> Result<CatalogStream<'a>> {
        let (namespace, name) = self.names()?;
        let (namespace, name) = mapping.apply(namespace.as_deref(), &name);
        let cursor = self.chosen("cursor_field", "default_cursor_field");
        let key = self.chosen("primary_key", "source_defined_primary_key");
        let mode = self
            .text(&["destination_sync_mode"])?
            .unwrap_or_default()
            .to_ascii_lowercase();
        let stream = CatalogStream {
            schema: self.find(&["stream", "json_schema"]),
            cursor_field: cursor.map(steps).unwrap_or_default(),
            primary_key: key.into_iter().flat_map(items).map(steps).collect(),
            is_full_refresh: self
                .find(&["sync_mode"])
                .is_some_and(|mode| mode.name().eq_ignore_ascii_case(b"full_refresh")),
            is_overwrite: mode.starts_with("overwrite"),
            is_dedup: mode.ends_with("_dedup"),
            generation: self.id("generation_id")?,
            minimum_generation: self.id("minimum_generation_id")?,
            sync_id: self.id("sync_id")?,
            includes_files: self.includes_files(),
            has_twin: namespace.as_deref() == Some("")
                && stored_names.contains(&(None, name.clone())),
            namespace,
            name,
        };
        match mode.as_str() {
            "append" | "overwrite" | "append_dedup" | "overwrite_dedup" => Ok(stream),
            _ => Err(self.invalid("destination_sync_mode", "must be append or overwrite")),
        }
    }

    /// The entry's own value, or the source's if the entry leaves it empty.
    fn chosen(&self, own: &str, sources: &str) -> Option<Json<'a>> {
        self.find(&[own])
            .filter(|value| !items(*value).is_empty())
            .or_else(|| self.find(&["stream", sources]))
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
        let problem = format!("is missing. {MUST_BE_CONFIGURED}");
        self.text(&["stream", "name"])?
            .ok_or_else(|| self.invalid("stream.name", &problem))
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

/// The items of a list. In a catalog that was edited by hand, a name may stand for a list of one.
fn items(list: Json<'_>) -> Vec<Json<'_>> {
    match list.text() {
        Some(name) if name.is_empty() => Vec::new(),
        Some(_) => vec![list],
        None => list.children().collect(),
    }
}

/// The names that lead to a field.
fn steps(path: Json) -> Vec<String> {
    let names = items(path).into_iter().filter_map(Json::text);
    names.map(Into::into).collect()
}
