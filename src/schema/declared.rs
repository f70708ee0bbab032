//! The types that a JSON Schema allows, before a format decides how to store them.

use indexmap::IndexMap;

use super::types::Type;

pub(super) type Properties = Vec<(String, Vec<Declared>)>;

/// One type that a value may have.
#[derive(Debug)]
pub(super) enum Declared {
    Scalar(Type),
    Object(Properties),
    Array(Vec<Declared>),
    /// From a keyword that does not decide the value's type, such as an `allOf` beside `"type":
    /// "object"`. It can add fields to a record, and changes no column that exists without it.
    Extra(Box<Declared>),
}

impl Declared {
    pub fn is_object(&self) -> bool {
        matches!(self, Declared::Object(_))
    }

    pub fn is_extra(&self) -> bool {
        matches!(self, Declared::Extra(_))
    }

    /// `None` for a scalar, which has no fields to add.
    pub fn into_extra(self) -> Option<Self> {
        (!matches!(self, Declared::Scalar(_))).then(|| Declared::Extra(Box::new(self)))
    }

    pub fn into_inner(self) -> Self {
        match self {
            Declared::Extra(inner) => inner.into_inner(),
            plain => plain,
        }
    }

    pub fn properties(&self) -> Option<&Properties> {
        match self {
            Declared::Extra(inner) => inner.properties(),
            Declared::Object(properties) => Some(properties),
            _ => None,
        }
    }
}

/// The properties of all the objects among `options`, in first-seen order, and how many of them are
/// not extras. The extras come last, so that readers which go by position keep their columns.
pub(super) fn merged_properties(options: Vec<Declared>) -> (Properties, usize) {
    let (extras, own): (Vec<_>, Vec<_>) = options.into_iter().partition(Declared::is_extra);
    let properties = |options: Vec<Declared>| {
        options
            .into_iter()
            .flat_map(|option| match option.into_inner() {
                Declared::Object(properties) => properties,
                _ => Vec::new(),
            })
    };
    let mut merged = IndexMap::<String, Vec<Declared>>::new();
    let add = |known: &mut Vec<Declared>, more: Vec<Declared>| {
        if known.is_empty() {
            *known = more
        } else {
            known.extend(more)
        }
    };
    for (key, options) in properties(own) {
        add(merged.entry(key).or_default(), options);
    }
    let own_count = merged.len();
    for (key, options) in properties(extras) {
        let entry = merged.entry(key);
        if entry.index() < own_count {
            entry
                .or_default()
                .extend(options.into_iter().filter_map(Declared::into_extra));
        } else {
            add(entry.or_default(), options);
        }
    }
    (merged.into_iter().collect(), own_count)
}

/// Removes the extras at every level.
pub(super) fn drop_extras(options: &mut Vec<Declared>) {
    options.retain(|option| !option.is_extra());
    for option in options {
        match option {
            Declared::Object(properties) => properties
                .iter_mut()
                .for_each(|(_, options)| drop_extras(options)),
            Declared::Array(items) => drop_extras(items),
            _ => {}
        }
    }
}
