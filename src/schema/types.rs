//! The type tree that Avro and Parquet share.

use foldhash::HashMap;

use super::names::Spelling;
use crate::compare::QuotedKey;
use crate::json::reader;

/// The most digits that Athena, Trino, Spark and DuckDB read as a decimal.
pub const MAX_PRECISION: u32 = 38;

#[derive(Debug, Clone, PartialEq)]
pub enum Type {
    Boolean,
    Long,
    Double,
    Text,
    /// Any value, stored as JSON text.
    Json(JsonShape),
    Date,
    Timestamp {
        zoned: bool,
        unit: Unit,
        source: Source,
    },
    Time {
        zoned: bool,
        unit: Unit,
    },
    Record(Box<RecordType>),
    Array(Box<Slot>),
    // The rest come only from the settings.
    Int,
    Float,
    Bytes,
    Fixed(usize),
    Uuid,
    Enum(Vec<String>),
    /// Always `size` bytes long. Unless `fixed`, Avro puts that length in front.
    Decimal {
        precision: u32,
        scale: u32,
        size: usize,
        fixed: bool,
    },
    Map(Box<Slot>),
}

/// What the schema said of a value that is stored as JSON text. It decides a union's branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonShape {
    Object,
    Array,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Millis,
    Micros,
}

/// Where a type was declared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Catalog,
    Supplied,
}

/// A place for a value: a field, an element or a map's value.
#[derive(Debug, Clone, PartialEq)]
pub struct Slot {
    /// None for the null type; several for a union.
    pub options: Vec<Type>,
    /// Null's place among the Avro union's branches, if the value may be null.
    pub null_branch: Option<usize>,
    /// Whether Avro writes a branch number in front of the value.
    pub tagged: bool,
    /// How many Parquet columns lie under it.
    pub columns: usize,
    /// Of any enum under it. A row holds a symbol's number, and Parquet its text.
    pub longest_symbol: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// The key in the record.
    pub key: String,
    /// The name in the file.
    pub column: String,
    pub slot: Slot,
    /// A supplied schema's default, in Avro's binary encoding.
    pub default: Option<Vec<u8>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RecordType {
    pub fields: Vec<Field>,
    /// For each field.
    pub plain: Vec<Plain>,
    pub index: KeyIndex,
    /// Every field that is absent is a zero byte in a row, so a run of them is written at once.
    pub is_all_optional: bool,
    pub columns: usize,
}

/// The commonest slots, `["null", T]` for a simple type, which have a short way through the
/// encoders.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plain {
    No,
    Text,
    Long,
    Double,
    Boolean,
    Date,
    /// With a zone, in microseconds.
    Instant,
}

/// Finds a key's place among the declared ones.
#[derive(Debug, Clone, PartialEq)]
pub struct KeyIndex {
    quoted: Vec<QuotedKey>,
    places: HashMap<Box<[u8]>, usize>,
    /// The keys are Avro names, which cannot spell every key of a record.
    pub is_supplied: bool,
    /// The whole record is stored too, so a key that is not among these is not lost.
    pub keeps_other_keys: bool,
}

impl Slot {
    pub fn new(mut options: Vec<Type>, null_branch: Option<usize>, tagged: bool) -> Self {
        // A catalog may have a hundred thousand slots.
        options.shrink_to_fit();
        let columns =
            options.iter().map(Type::columns).sum::<usize>() + usize::from(options.len() > 1);
        let longest_symbol = options.iter().map(Type::longest_symbol).max().unwrap_or(0);
        Self {
            options,
            null_branch,
            tagged,
            columns,
            longest_symbol,
        }
    }

    pub fn nullable(options: Vec<Type>) -> Self {
        let tagged = !options.is_empty();
        Self::new(options, Some(0), tagged)
    }

    pub fn required(kind: Type) -> Self {
        Self::new(vec![kind], None, false)
    }

    fn memory(&self) -> usize {
        self.options.iter().map(Type::memory).sum()
    }

    pub fn plain(&self) -> Plain {
        match self.options[..] {
            _ if !self.tagged || self.null_branch != Some(0) => Plain::No,
            [Type::Text] => Plain::Text,
            [Type::Long] => Plain::Long,
            [Type::Double] => Plain::Double,
            [Type::Boolean] => Plain::Boolean,
            [Type::Date] => Plain::Date,
            [
                Type::Timestamp {
                    zoned: true,
                    unit: Unit::Micros,
                    ..
                },
            ] => Plain::Instant,
            _ => Plain::No,
        }
    }

    #[inline]
    pub fn branch_of(&self, option: usize) -> usize {
        option + usize::from(self.null_branch.is_some_and(|null| null <= option))
    }
}

impl Type {
    pub fn record(fields: Vec<Field>) -> Self {
        Type::Record(Box::new(RecordType::new(fields)))
    }

    /// The bytes that a decimal of `precision` digits needs.
    pub fn decimal_size(precision: u32) -> usize {
        ((f64::from(precision) * std::f64::consts::LOG2_10 + 1.0) / 8.0).ceil() as usize
    }

    pub fn is_in_millis(&self) -> bool {
        matches!(
            self,
            Type::Timestamp {
                unit: Unit::Millis,
                ..
            } | Type::Time {
                unit: Unit::Millis,
                ..
            }
        )
    }

    /// The slots right below it.
    pub fn slots(&self) -> Vec<&Slot> {
        match self {
            Type::Record(record) => record.fields.iter().map(|field| &field.slot).collect(),
            Type::Array(items) | Type::Map(items) => vec![items],
            _ => Vec::new(),
        }
    }

    fn memory(&self) -> usize {
        const ALLOCATION: usize = size_of::<Type>() + 16;
        ALLOCATION
            + match self {
                Type::Record(record) => record.memory(),
                Type::Array(items) | Type::Map(items) => size_of::<Slot>() + items.memory(),
                Type::Enum(symbols) => symbols.iter().map(|symbol| symbol.len() + ALLOCATION).sum(),
                _ => 0,
            }
    }

    fn columns(&self) -> usize {
        match self {
            Type::Record(record) => record.columns,
            Type::Array(items) => items.columns,
            Type::Map(values) => 1 + values.columns,
            _ => 1,
        }
    }

    fn longest_symbol(&self) -> usize {
        match self {
            Type::Enum(symbols) => symbols.iter().map(String::len).max().unwrap_or(0),
            Type::Record(record) => record
                .fields
                .iter()
                .map(|field| field.slot.longest_symbol)
                .max()
                .unwrap_or(0),
            Type::Array(items) | Type::Map(items) => items.longest_symbol,
            _ => 0,
        }
    }
}

impl Field {
    /// A field whose key is also its name in the file.
    pub fn new(name: &str, slot: Slot) -> Self {
        Self {
            key: name.to_owned(),
            column: name.to_owned(),
            slot,
            default: None,
        }
    }
}

impl RecordType {
    pub fn new(mut fields: Vec<Field>) -> Self {
        fields.shrink_to_fit();
        Self {
            index: KeyIndex::new(fields.iter().map(|field| field.key.as_str())),
            is_all_optional: fields.iter().all(|field| {
                field.slot.tagged && field.slot.null_branch == Some(0) && field.default.is_none()
            }),
            plain: fields
                .iter()
                .map(|field| {
                    if field.default.is_some() {
                        Plain::No
                    } else {
                        field.slot.plain()
                    }
                })
                .collect(),
            columns: fields.iter().map(|field| field.slot.columns).sum(),
            fields,
        }
    }

    /// An estimate of what the tree takes on the heap.
    pub fn memory(&self) -> usize {
        /// The record's own four lists.
        const PER_RECORD: usize = size_of::<RecordType>() + 192;
        /// A field's entries in the key index, and the allocations of three copies of its name.
        const PER_FIELD: usize = size_of::<Field>() + 176;
        let field = |field: &Field| PER_FIELD + 3 * field.key.len() + field.slot.memory();
        PER_RECORD + self.fields.iter().map(field).sum::<usize>()
    }

    pub fn supplied(fields: Vec<Field>) -> Self {
        let mut record = Self::new(fields);
        record.index.is_supplied = true;
        record
    }
}

impl KeyIndex {
    pub fn new<'a>(keys: impl Iterator<Item = &'a str>) -> Self {
        let keys: Vec<Box<[u8]>> = keys.map(|key| key.as_bytes().into()).collect();
        let quoted = keys.iter().map(|key| QuotedKey::new(key)).collect();
        Self {
            quoted,
            places: keys.into_iter().zip(0..).collect(),
            is_supplied: false,
            keeps_other_keys: false,
        }
    }

    pub fn len(&self) -> usize {
        self.quoted.len()
    }

    /// Sources mostly print keys in the declared order, so this is tried before hashing. `source`
    /// starts with the key.
    #[inline(always)]
    pub fn is_at(&self, place: usize, source: &[u8]) -> bool {
        self.quoted.get(place).is_some_and(|key| key.starts(source))
    }

    /// The text after the key at `place`, if `text` is seen to start with it in quotes.
    #[inline(always)]
    pub fn after_key<'a>(&self, place: usize, text: &'a [u8]) -> Option<&'a [u8]> {
        self.quoted.get(place)?.after(text)
    }

    /// The place of the key that `text` starts with, and the text after it. The key must have no
    /// escapes.
    #[inline(always)]
    pub fn read_key<'a>(&self, expected: usize, text: &'a [u8]) -> Option<(usize, &'a [u8])> {
        if let Some(rest) = self.after_key(expected, text) {
            return Some((expected, rest));
        }
        let (key, rest) = reader::plain_string(text)?;
        Some((self.find(key)?, rest))
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.places.get(key).copied()
    }

    /// The name that a record's key would have as a column, and its place in a supplied schema.
    pub fn find_respelled(&self, key: &[u8]) -> Option<(String, usize)> {
        let key = str::from_utf8(key).ok().filter(|_| self.is_supplied)?;
        [Spelling::Preserved, Spelling::Cleaned]
            .into_iter()
            .find_map(|spelling| {
                let name = spelling.avro_name(key);
                let place = *self.places.get(name.as_bytes())?;
                Some((name, place))
            })
    }
}
