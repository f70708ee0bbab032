//! The fields that a stream declares.

use super::declared::{Declared, Properties, merged_properties};
use super::json_schema;
use super::types::{Field, JsonShape, Type};
use super::union::{self, Style};
use crate::json::Json;

#[derive(Default)]
pub struct StreamSchema {
    properties: Properties,
    /// How many of them are not extras.
    own_count: usize,
    /// Its references unfold into too many columns, so some are stored as JSON text.
    pub is_cut: bool,
}

/// What a schema says of the value at some path.
#[derive(Debug, PartialEq, Eq)]
pub enum Declaration {
    /// Its object has declared fields, and this is none of them. One of them may have a similar
    /// name.
    Missing {
        similar: Option<String>,
    },
    /// It lies in a value whose fields are not declared.
    Unknown,
    Time,
    Other,
}

impl StreamSchema {
    /// `added` names a column of text that the connector fills. It is left out if the schema has no
    /// columns.
    pub fn read(schema: Json, added: Option<&str>) -> Self {
        let (mut options, is_cut) = json_schema::read(schema);
        // A record is an object whatever its schema says, so here extras may stand in for a missing
        // one.
        while !options.iter().any(Declared::is_object) && options.iter().any(Declared::is_extra) {
            let promote = |option| {
                if let Declared::Extra(inner) = option {
                    Some(*inner)
                } else {
                    None
                }
            };
            options = options.into_iter().filter_map(promote).collect();
        }
        let (mut properties, mut own_count) = merged_properties(options);
        if let Some(name) = added.filter(|_| !properties.is_empty()) {
            let text = vec![Declared::Scalar(Type::Text)];
            match properties.iter_mut().find(|(key, _)| key == name) {
                Some((_, options)) => *options = text,
                None => {
                    properties.insert(own_count, (name.to_owned(), text));
                    own_count += 1;
                }
            }
        }
        Self {
            properties,
            own_count,
            is_cut,
        }
    }

    /// The top-level keys in catalog order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.properties.iter().map(|(key, _)| key.as_str())
    }

    /// The top-level fields in catalog order, without `left_out`; `None` if the schema declares
    /// none.
    pub fn into_fields(
        mut self,
        style: Style,
        left_out: &[String],
        reserved: &[&str],
    ) -> Option<Vec<Field>> {
        if self.properties.is_empty() {
            return None;
        }
        let own = &self.properties[..self.own_count];
        let own_count = own
            .iter()
            .filter(|(key, _)| !left_out.contains(key))
            .count();
        self.properties.retain(|(key, _)| !left_out.contains(key));
        Some(union::fields(
            self.properties,
            own_count,
            style,
            reserved,
            1,
        ))
    }

    pub fn find(&self, path: &[String]) -> Declaration {
        let mut objects = vec![&self.properties];
        let mut options: Vec<&Declared> = Vec::new();
        for step in path {
            let is_open = |option: &&Declared| {
                matches!(
                    option,
                    Declared::Scalar(Type::Json(JsonShape::Object | JsonShape::Unknown))
                )
            };
            if self.properties.is_empty() || (objects.is_empty() && options.iter().any(is_open)) {
                return Declaration::Unknown;
            }
            let properties = || objects.iter().copied().flatten();
            if properties().all(|(key, _)| key != step) {
                return Declaration::Missing {
                    similar: most_similar(step, properties().map(|(key, _)| key)),
                };
            }
            options = properties()
                .filter(|(key, _)| key == step)
                .flat_map(|(_, options)| options)
                .collect();
            objects = options
                .iter()
                .filter_map(|option| option.properties())
                .collect();
        }
        let is_time = |option: &&Declared| {
            matches!(
                option,
                Declared::Scalar(Type::Date | Type::Timestamp { .. })
            )
        };
        if options.iter().any(is_time) {
            Declaration::Time
        } else {
            Declaration::Other
        }
    }
}

fn most_similar<'a>(name: &str, candidates: impl Iterator<Item = &'a String>) -> Option<String> {
    let likeness = |candidate: &String| {
        strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &candidate.to_lowercase())
    };
    let best = candidates.max_by(|first, second| likeness(first).total_cmp(&likeness(second)))?;
    (likeness(best) >= 0.7).then(|| best.clone())
}
