//! Reads a stream's JSON Schema. It never fails: what it cannot type is stored as JSON text.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;

use super::declared::Declared;
use super::types::{JsonShape, Source, Type, Unit};
use crate::json::{Json, Kind};

/// Objects and arrays below this level are stored as JSON text.
const MAX_LEVELS: usize = 64;
/// Unions and references add no level, but they do add to the stack.
const MAX_STEPS: usize = 400;
/// References that fan out can describe millions of columns in a few lines.
const MAX_REFERENCED_NODES: usize = 50_000;
/// Parquet's footer and Avro's namespaces spell out each column's whole path.
const MAX_REFERENCED_PATH_BYTES: usize = 8 << 20;
const UNIONS: [&str; 3] = ["oneOf", "anyOf", "allOf"];
const UNKNOWN: Declared = Declared::Scalar(Type::Json(JsonShape::Unknown));

/// The types that a record may have, and whether references were left unfollowed because there were
/// too many.
pub(super) fn read(root: Json) -> (Vec<Declared>, bool) {
    let mut reader = JsonSchemaReader {
        root,
        trail: vec![root.range().start],
        targets: HashMap::default(),
        own: Expansion::default(),
        all: Expansion::default(),
        is_cut: false,
    };
    (reader.read(root, Place::default()), reader.is_cut)
}

struct JsonSchemaReader<'a> {
    root: Json<'a>,
    /// Where each schema starts that is being read through a reference, to spot recursion.
    trail: Vec<u32>,
    targets: HashMap<String, Option<Json<'a>>>,
    /// Without the extras, which must not use up what the other columns need.
    own: Expansion,
    all: Expansion,
    is_cut: bool,
}

/// What has been read through references.
#[derive(Default)]
struct Expansion {
    nodes: usize,
    path_bytes: usize,
}

#[derive(Clone, Copy, Default)]
struct Place {
    level: usize,
    steps: usize,
    path_bytes: usize,
    is_extra: bool,
}

impl Expansion {
    fn add(&mut self, place: Place) {
        self.nodes += 1;
        self.path_bytes += place.path_bytes;
    }

    fn is_full(&self) -> bool {
        self.nodes >= MAX_REFERENCED_NODES || self.path_bytes >= MAX_REFERENCED_PATH_BYTES
    }
}

impl Place {
    fn below(self, name: &str) -> Self {
        Self {
            level: self.level + 1,
            path_bytes: self.path_bytes + name.len() + 1,
            ..self
        }
    }
}

impl<'a> JsonSchemaReader<'a> {
    /// The types that a value may have. Null is always allowed, and is not listed.
    ///
    /// As in Airbyte's connector, the first of `type`, `$ref` and a union decides them. The other
    /// keywords give extras.
    fn read(&mut self, schema: Json<'a>, place: Place) -> Vec<Declared> {
        if self.trail.len() > 1 {
            self.all.add(place);
            if !place.is_extra {
                self.own.add(place);
            }
        }
        if schema.kind() != Kind::Object || place.steps >= MAX_STEPS {
            return vec![UNKNOWN];
        }
        let place = Place {
            steps: place.steps + 1,
            ..place
        };
        let mut keywords = Keywords::of(schema);
        let mut options = self.deciding(&mut keywords, place);
        let extras = self.remaining(
            keywords,
            Place {
                is_extra: true,
                ..place
            },
        );
        options.extend(extras.into_iter().filter_map(Declared::into_extra));
        options.shrink_to_fit();
        options
    }

    /// Takes from `keywords` those that it reads.
    fn deciding(&mut self, keywords: &mut Keywords<'a>, place: Place) -> Vec<Declared> {
        if let Some(names) = keywords.kind.take() {
            // A repeated `object` or `array` would find its keyword taken.
            let mut seen = HashSet::default();
            let mut names = one_or_many(names);
            if names.len() > 1 {
                names.retain(|name| name.text().is_none_or(|name| seen.insert(name)));
            }
            if names.is_empty() {
                return vec![UNKNOWN];
            }
            return names
                .into_iter()
                .flat_map(|name| self.named(name, keywords, place))
                .collect();
        }
        if let Some(reference) = keywords.reference.take() {
            return self.referenced(reference, place);
        }
        match keywords
            .unions
            .iter_mut()
            .find_map(Option::take)
            .map(one_or_many)
        {
            Some(members) if members.is_empty() => vec![UNKNOWN],
            Some(members) => members
                .into_iter()
                .flat_map(|member| self.read(member, place))
                .collect(),
            None => vec![self.object(keywords.properties.take(), place)],
        }
    }

    fn remaining(&mut self, keywords: Keywords<'a>, place: Place) -> Vec<Declared> {
        let mut options = Vec::new();
        if keywords.properties.is_some() {
            options.push(self.object(keywords.properties, place));
        }
        if keywords.items.is_some() {
            options.push(self.array(keywords.items, place));
        }
        if let Some(reference) = keywords.reference {
            options.extend(self.referenced(reference, place));
        }
        for member in keywords.unions.into_iter().flatten().flat_map(one_or_many) {
            options.extend(self.read(member, place));
        }
        options
    }

    fn named(
        &mut self,
        name: Json<'a>,
        keywords: &mut Keywords<'a>,
        place: Place,
    ) -> Vec<Declared> {
        if name.is_null() {
            return Vec::new();
        }
        if name.kind() == Kind::Object {
            return self.read(name, place);
        }
        let text = |keyword: Option<Json<'a>>| keyword.and_then(Json::text).unwrap_or_default();
        let airbyte_type = text(keywords.airbyte_type);
        let scalar = match (&*text(Some(name)), &*text(keywords.format)) {
            ("null", _) => return Vec::new(),
            ("object", _) => return vec![self.object(keywords.properties.take(), place)],
            ("array", _) => return vec![self.array(keywords.items.take(), place)],
            ("string", "date") => Type::Date,
            ("string", "date-time") => timestamp(airbyte_type != "timestamp_without_timezone"),
            ("string", "time") => time(airbyte_type != "time_without_timezone"),
            ("string", _) => Type::Text,
            ("integer" | "int", _) => Type::Long,
            ("number", _) if airbyte_type == "integer" => Type::Long,
            ("number", _) => Type::Double,
            ("boolean", _) => Type::Boolean,
            _ => return vec![UNKNOWN],
        };
        vec![Declared::Scalar(scalar)]
    }

    fn object(&mut self, properties: Option<Json<'a>>, place: Place) -> Declared {
        // A repeated key has its first place and its last value.
        let members = properties.into_iter().flat_map(Json::members);
        let members: IndexMap<_, _> = members
            .map(|(key, schema)| (key.text().unwrap_or_default(), schema))
            .collect();
        if members.is_empty() || place.level > MAX_LEVELS {
            return Declared::Scalar(Type::Json(JsonShape::Object));
        }
        let read = |(key, schema): (Cow<str>, _)| {
            let options = self.read(schema, place.below(&key));
            (key.into_owned(), options)
        };
        Declared::Object(members.into_iter().map(read).collect())
    }

    fn array(&mut self, items: Option<Json<'a>>, place: Place) -> Declared {
        match items.map(one_or_many) {
            Some(items) if !items.is_empty() && place.level <= MAX_LEVELS => Declared::Array(
                items
                    .into_iter()
                    .flat_map(|item| self.read(item, place.below("list.element")))
                    .collect(),
            ),
            _ => Declared::Scalar(Type::Json(JsonShape::Array)),
        }
    }

    fn referenced(&mut self, reference: Json, place: Place) -> Vec<Declared> {
        let reference = reference.text().unwrap_or_default();
        if let Some(name) = reference.strip_prefix("WellKnownTypes.json#/definitions/") {
            return vec![well_known(name).map_or(UNKNOWN, Declared::Scalar)];
        }
        let target = *self
            .targets
            .entry(reference.to_string())
            .or_insert_with(|| follow(self.root, &reference));
        let Some(target) = target.filter(|target| !self.trail.contains(&target.range().start))
        else {
            return vec![UNKNOWN];
        };
        let expansion = if place.is_extra { &self.all } else { &self.own };
        if expansion.is_full() {
            self.is_cut = true;
            return vec![UNKNOWN];
        }
        self.trail.push(target.range().start);
        let options = self.read(target, place);
        self.trail.pop();
        options
    }
}

/// The keywords of one schema that bear on its columns. Null counts as absent.
#[derive(Default)]
struct Keywords<'a> {
    kind: Option<Json<'a>>,
    format: Option<Json<'a>>,
    airbyte_type: Option<Json<'a>>,
    properties: Option<Json<'a>>,
    items: Option<Json<'a>>,
    reference: Option<Json<'a>>,
    unions: [Option<Json<'a>>; UNIONS.len()],
}

impl<'a> Keywords<'a> {
    fn of(schema: Json<'a>) -> Self {
        let mut keywords = Self::default();
        for (key, value) in schema.members() {
            let keyword = match &*key.name() {
                b"type" => &mut keywords.kind,
                b"format" => &mut keywords.format,
                b"airbyte_type" => &mut keywords.airbyte_type,
                b"properties" => &mut keywords.properties,
                b"items" => &mut keywords.items,
                b"$ref" => &mut keywords.reference,
                _ => match UNIONS.iter().position(|union| key.is(union)) {
                    Some(index) => &mut keywords.unions[index],
                    None => continue,
                },
            };
            *keyword = (!value.is_null()).then_some(value);
        }
        keywords
    }
}

/// Resolves a local reference, which is `#` and a JSON Pointer.
fn follow<'a>(root: Json<'a>, reference: &str) -> Option<Json<'a>> {
    let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy();
    if pointer.is_empty() {
        return Some(root);
    }
    pointer
        .strip_prefix('/')?
        .split('/')
        .try_fold(root, |parent, step| match parent.kind() {
            Kind::Array => parent.children().nth(step.parse().ok()?),
            _ => parent.get(&step.replace("~1", "/").replace("~0", "~")),
        })
}

fn one_or_many(value: Json<'_>) -> Vec<Json<'_>> {
    if value.kind() == Kind::Array {
        value.children().collect()
    } else {
        vec![value]
    }
}

fn timestamp(zoned: bool) -> Type {
    Type::Timestamp {
        zoned,
        unit: Unit::Micros,
        source: Source::Catalog,
    }
}

fn time(zoned: bool) -> Type {
    Type::Time {
        zoned,
        unit: Unit::Micros,
    }
}

fn well_known(name: &str) -> Option<Type> {
    Some(match name {
        "String" | "BinaryData" => Type::Text,
        "Integer" => Type::Long,
        "Number" => Type::Double,
        "Boolean" => Type::Boolean,
        "Date" => Type::Date,
        "TimestampWithTimezone" => timestamp(true),
        "TimestampWithoutTimezone" => timestamp(false),
        "TimeWithTimezone" => time(true),
        "TimeWithoutTimezone" => time(false),
        _ => return None,
    })
}
