//! Infers a schema from plain JSON, and widens it so that no field is dropped and no value nulled.

mod pins;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use self::pins::{Pin, Pins};
use crate::compare::QuotedKey;
use crate::json::{Json, Kind};
use crate::value::{integer, quoted_non_finite};

/// An object with more keys than this, and several times as many as any one of its values has had,
/// is taken for a map.
const MAX_KEYS: usize = 200;
const MAX_TOP_KEYS: usize = 1000;
const KEYS_PER_WIDEST: usize = 4;
const MAX_FIELDS: usize = 10_000;
/// Parquet's readers refuse much deeper columns.
const MAX_LEVELS: usize = 24;
/// A double holds every integer of this many digits.
const EXACT_DIGITS: usize = 15;

/// All that has been seen of a topic's rows.
#[derive(Clone)]
pub struct Inferred {
    root: Object,
    limits: Limits,
    is_settled: bool,
}

#[derive(Clone)]
struct Limits {
    /// How many fields there are, at all levels.
    fields: usize,
    /// Only the top-level names matter, as in CSV.
    is_flat: bool,
    pins: Pins,
}

#[derive(Clone)]
enum Shape {
    /// Only null has been seen.
    Unknown,
    Boolean,
    /// Whether a double would hold each value exactly.
    Long {
        fits_double: bool,
    },
    Double,
    /// Only the texts `NaN`, `Infinity` and `-Infinity`, which may yet prove to be numbers.
    NonFinite,
    Text,
    Array(Box<Shape>),
    Object(Object),
    /// Values that no one type holds, which are stored as JSON text.
    Json,
}

#[derive(Clone, Default)]
struct Object {
    fields: IndexMap<Box<[u8]>, (Shape, Pin), foldhash::fast::RandomState>,
    /// For each field, once the object has been widened.
    shortcuts: Vec<Shortcut>,
    /// The most keys that one value has had.
    widest: usize,
    /// It takes no more keys.
    is_full: bool,
}

/// Settles the usual case, a field in its usual place with a plain value, with no branch on its
/// type.
#[derive(Clone)]
struct Shortcut {
    key: QuotedKey,
    /// For each kind of value, the length below which it surely fits.
    lengths: [u32; Kind::Object as usize + 1],
}

impl Inferred {
    /// `fixed` are top-level fields that the caller describes itself.
    pub fn new<'a>(
        is_flat: bool,
        pinned: Vec<String>,
        fixed: impl Iterator<Item = &'a str>,
    ) -> Self {
        let fields = fixed
            .map(|name| (name.as_bytes().into(), (Shape::Json, Pin::Here)))
            .collect();
        Self {
            root: Object {
                fields,
                ..Object::default()
            },
            limits: Limits {
                fields: 0,
                is_flat,
                pins: Pins::new(pinned),
            },
            is_settled: false,
        }
    }

    /// Whether the schema stores all of `row`, which must be an object.
    #[inline]
    pub fn fits(&self, row: Json) -> bool {
        self.root.fits(row)
    }

    /// Afterwards, `row` fits, as does every row that did before.
    pub fn widen(&mut self, row: Json) {
        self.root.widen(row, "", 0, &mut self.limits);
        self.is_settled = self.limits.pins.is_empty() && self.root.is_settled();
    }

    /// Whether a row fits if its values have the types of the schema's columns. It may not while
    /// a column's type is a stand-in, or is set by `column_types`.
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// Whether rows may have top-level fields that the schema lacks.
    pub fn is_full(&self) -> bool {
        self.root.is_full
    }

    /// The `properties` of a JSON Schema, in the order in which the fields appeared.
    pub fn properties(&self) -> Map<String, Value> {
        self.root.properties()
    }
}

impl Object {
    fn fits(&self, object: Json) -> bool {
        let mut expected = 0;
        for (key, value) in object.members() {
            let shortcut = self
                .shortcuts
                .get(expected)
                .filter(|shortcut| shortcut.key.starts(key.onward()));
            if shortcut.is_some_and(|shortcut| shortcut.takes(value)) {
                expected += 1;
                continue;
            }
            let place = shortcut
                .map(|_| expected)
                .or_else(|| self.fields.get_index_of(&*key.name()));
            match place.and_then(|place| Some((place, self.fields.get_index(place)?.1))) {
                Some((place, (shape, pin))) if shape.fits(value, *pin) => expected = place + 1,
                None if self.is_full => {}
                _ => return false,
            }
        }
        true
    }

    /// `prefix` is the object's path and a dot, or empty at the top.
    fn widen(&mut self, object: Json, prefix: &str, level: usize, limits: &mut Limits) {
        self.widest = self.widest.max(object.members().count());
        if limits.pins.learn_dotted_keys(object, prefix) {
            let above = self
                .fields
                .iter_mut()
                .filter(|(_, (_, pin))| *pin == Pin::Below);
            for (name, (_, pin)) in above {
                *pin = limits
                    .pins
                    .of(&format!("{prefix}{}", String::from_utf8_lossy(name)));
            }
        }
        let most = if level == 0 { MAX_TOP_KEYS } else { MAX_KEYS };
        for (key, value) in object.members() {
            let (name, path) = (
                key.name(),
                format!("{prefix}{}", key.text().unwrap_or_default()),
            );
            if !self.fields.contains_key(&*name) {
                let pin = limits.pins.of(&path);
                self.is_full |= limits.fields >= MAX_FIELDS
                    || self.fields.len() >= most.max(KEYS_PER_WIDEST * self.widest);
                if self.is_full {
                    continue;
                }
                let shape = if limits.is_flat {
                    Shape::Json
                } else {
                    Shape::Unknown
                };
                self.fields.insert(name.as_ref().into(), (shape, pin));
                limits.fields += 1;
            }
            if let Some((shape, pin)) = self.fields.get_mut(&*name) {
                shape.widen(value, *pin, &path, level + 1, limits);
            }
        }
        self.shortcuts = self
            .fields
            .iter()
            .map(|(name, (shape, _))| Shortcut::new(name, shape))
            .collect();
    }

    /// A field that has only been null has the null type, since a guess would clash with later
    /// files.
    fn properties(&self) -> Map<String, Value> {
        let schema = |shape: &Shape| match shape {
            Shape::Unknown => json!({"type": "null"}),
            known => known.schema(),
        };
        let fields = self.fields.iter();
        fields
            .map(|(name, (shape, _))| (String::from_utf8_lossy(name).into_owned(), schema(shape)))
            .collect()
    }

    fn is_settled(&self) -> bool {
        let mut shapes = self.fields.values().map(|(shape, _)| shape);
        shapes.all(|shape| matches!(shape, Shape::Unknown) || shape.is_settled())
    }

    fn has_typed_field(&self) -> bool {
        self.fields
            .values()
            .any(|(shape, _)| !matches!(shape, Shape::Unknown))
    }
}

impl Shortcut {
    fn new(name: &[u8], shape: &Shape) -> Self {
        let mut lengths = [0; Kind::Object as usize + 1];
        lengths[Kind::Null as usize] = u32::MAX;
        match shape {
            Shape::Boolean => {
                lengths[Kind::True as usize] = u32::MAX;
                lengths[Kind::False as usize] = u32::MAX;
            }
            Shape::Long { .. } | Shape::Double => {
                lengths[Kind::Integer as usize] = EXACT_DIGITS as u32 + 1
            }
            Shape::Text => lengths[Kind::String as usize] = u32::MAX,
            Shape::Json => lengths.fill(u32::MAX),
            _ => {}
        }
        Self {
            key: QuotedKey::new(name),
            lengths,
        }
    }

    #[inline(always)]
    fn takes(&self, value: Json) -> bool {
        let place = value.range();
        place.end - place.start < self.lengths[value.kind() as usize]
    }
}

/// The narrowest shape of a value, without what is inside it.
fn shape_of(value: Json) -> Shape {
    match value.kind() {
        Kind::Null | Kind::NonFinite => Shape::Unknown,
        Kind::True | Kind::False => Shape::Boolean,
        Kind::Integer => integer(value).map_or(Shape::Json, |long| Shape::Long {
            fits_double: long as f64 as i128 == i128::from(long),
        }),
        Kind::Decimal if value.raw().parse().is_ok_and(f64::is_finite) => Shape::Double,
        Kind::Decimal => Shape::Json,
        Kind::String if quoted_non_finite(value).is_some() => Shape::NonFinite,
        Kind::String => Shape::Text,
        Kind::Array => Shape::Array(Box::new(Shape::Unknown)),
        Kind::Object => Shape::Object(Object::default()),
    }
}

impl Shape {
    #[inline]
    fn fits(&self, value: Json, pin: Pin) -> bool {
        let is_short = || value.raw_bytes().len() <= EXACT_DIGITS;
        let is_plain =
            || value.raw_bytes().len() < 300 && value.raw_bytes().iter().all(|byte| *byte <= b'9');
        match (self, value.kind()) {
            (Self::Text, Kind::String)
            | (Self::Boolean, Kind::True | Kind::False)
            | (Self::Json, _)
            | (_, Kind::Null) => true,
            (Self::Long { .. } | Self::Double, Kind::Integer) if is_short() => true,
            (Self::Double, Kind::Decimal) if is_plain() => true,
            (Self::Object(object), Kind::Object) => pin == Pin::Here || object.fits(value),
            (Self::Array(items), Kind::Array) => value.children().all(|item| items.fits(item, pin)),
            _ => self.joined(value, pin).is_none(),
        }
    }

    /// The shape that holds this one's values and also `value`, if it is another. What lies inside
    /// the value is not looked at.
    #[inline(never)]
    fn joined(&self, value: Json, pin: Pin) -> Option<Self> {
        let other = shape_of(value);
        let is_container = matches!(other, Self::Array(_) | Self::Object(_));
        match (self, other) {
            (Self::Json, _) | (_, Self::Unknown) => None,
            (Self::Unknown, other) => (pin != Pin::Below || is_container).then_some(other),
            // PHP writes an empty object as `[]`.
            (Self::Array(items), object @ Self::Object(_))
                if pin == Pin::Below && matches!(**items, Self::Unknown) =>
            {
                Some(object)
            }
            _ if pin != Pin::None => None,
            (Self::Long { fits_double: true }, wider @ Self::Long { fits_double: false }) => {
                Some(wider)
            }
            (Self::Long { fits_double: true }, Self::Double | Self::NonFinite)
            | (Self::NonFinite, Self::Double | Self::Long { fits_double: true }) => {
                Some(Self::Double)
            }
            (Self::NonFinite, Self::Text) => Some(Self::Text),
            (Self::Double, Self::Long { fits_double: true } | Self::NonFinite)
            | (Self::Text, Self::NonFinite) => None,
            (_, other) if std::mem::discriminant(self) == std::mem::discriminant(&other) => None,
            _ => Some(Self::Json),
        }
    }

    fn widen(&mut self, value: Json, pin: Pin, path: &str, level: usize, limits: &mut Limits) {
        if self.fits(value, pin) {
            return;
        }
        if let Some(joined) = self.joined(value, pin) {
            self.replace(joined, limits);
        }
        match self {
            Self::Array(_) | Self::Object(_) if level > MAX_LEVELS => {
                self.replace(Self::Json, limits)
            }
            Self::Array(items) => {
                for item in value.children() {
                    items.widen(item, pin, path, level + 1, limits);
                }
            }
            Self::Object(object) if pin != Pin::Here => {
                object.widen(value, &format!("{path}."), level, limits);
                if object.is_full && pin == Pin::None {
                    self.replace(Self::Json, limits);
                }
            }
            _ => {}
        }
    }

    fn replace(&mut self, shape: Self, limits: &mut Limits) {
        limits.fields -= self.field_count();
        *self = shape;
    }

    fn field_count(&self) -> usize {
        match self {
            Self::Array(items) => items.field_count(),
            Self::Object(object) => object
                .fields
                .values()
                .map(|(shape, _)| 1 + shape.field_count())
                .sum(),
            _ => 0,
        }
    }

    fn is_settled(&self) -> bool {
        match self {
            Self::Unknown | Self::NonFinite => false,
            Self::Array(items) => items.is_settled(),
            Self::Object(object) => object.has_typed_field() && object.is_settled(),
            _ => true,
        }
    }

    fn schema(&self) -> Value {
        match self {
            Self::Boolean => json!({"type": "boolean"}),
            Self::Long { .. } => json!({"type": "integer"}),
            Self::Double => json!({"type": "number"}),
            Self::Unknown | Self::NonFinite | Self::Text => json!({"type": "string"}),
            Self::Array(items) => json!({"type": "array", "items": items.schema()}),
            Self::Object(object) if !object.has_typed_field() => json!({"type": "object"}),
            Self::Object(object) => json!({"type": "object", "properties": object.properties()}),
            Self::Json => json!(true),
        }
    }
}
