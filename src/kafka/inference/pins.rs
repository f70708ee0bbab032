//! The paths that `column_types` gives a type.

use crate::json::Json;

/// Bounds the work for a key that is nothing but dots.
const MAX_DOTS: usize = 24;

#[derive(Clone)]
pub struct Pins(Vec<PinnedPath>);

#[derive(Clone)]
struct PinnedPath {
    text: String,
    /// The places of the dots that have proved to be part of a key, as in `service.name`.
    dots_in_keys: Vec<usize>,
}

/// A value that does not suit a pinned type must not change the schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pin {
    None,
    Here,
    Below,
}

impl PinnedPath {
    /// What follows `path`, if this leads to it or through it.
    fn after(&self, path: &str) -> Option<&str> {
        let rest = self.text.strip_prefix(path)?;
        let ends_key = rest.is_empty() || rest.starts_with('.');
        (ends_key && !self.dots_in_keys.contains(&path.len())).then_some(rest)
    }
}

impl Pins {
    pub fn new(paths: Vec<String>) -> Self {
        let path = |text| PinnedPath {
            text,
            dots_in_keys: Vec::new(),
        };
        Self(paths.into_iter().map(path).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether a pinned path leads through a key with a dot. It then says nothing of a
    /// field that is named as the key's first part.
    pub fn learn_dotted_keys(&mut self, object: Json, prefix: &str) -> bool {
        let mut has_learnt = false;
        for (key, _) in object.members() {
            let key = key.text().unwrap_or_default();
            for (dot, _) in key.match_indices('.').take(MAX_DOTS) {
                let dot = prefix.len() + dot;
                for pinned in &mut self.0 {
                    if !pinned.dots_in_keys.contains(&dot)
                        && pinned.after(&format!("{prefix}{key}")).is_some()
                    {
                        pinned.dots_in_keys.push(dot);
                        has_learnt = true;
                    }
                }
            }
        }
        has_learnt
    }

    pub fn of(&self, path: &str) -> Pin {
        let rests = || self.0.iter().filter_map(|pinned| pinned.after(path));
        if rests().any(|rest| !rest.is_empty()) {
            Pin::Below
        } else if rests().next().is_some() {
            Pin::Here
        } else {
            Pin::None
        }
    }
}
