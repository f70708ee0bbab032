//! Takes a row's key and cursor, and refuses those that their columns would make into others.

use std::sync::Once;

use iceberg::spec::{NestedFieldRef, PrimitiveType};
use tracing::warn;

use super::rows::{KeyHasher, Scalar};
use super::schema::Leaf;
use crate::config::FieldPath;
use crate::error::{Error, Result};
use crate::json::{Json, Kind};
use crate::pipeline::RowIdentity;
use crate::value::temporal::Moment;
use crate::value::{Record, Scientific, cut_to, integer};

const RETYPE: &str = "Fix the record, or name another type in column_types, and then refresh the \
                      stream or write to a new table.";

pub struct BoundIdentity {
    pub paths: RowIdentity,
    pub key: Vec<Source>,
    pub cursor: Option<Source>,
    table: String,
    hasher: KeyHasher,
    warning: Once,
}

/// A field of the key, or the cursor.
pub struct Source {
    /// `None` if the table did not have its column yet.
    pub id: Option<i32>,
    /// Its place among the picked values, and its type, if the rows have its column.
    column: Option<(usize, PrimitiveType)>,
    /// The keys that lead to it in a record.
    keys: Vec<String>,
    /// The source gives it another type than its column has.
    is_converted: bool,
}

impl BoundIdentity {
    pub fn new(
        table: String,
        paths: RowIdentity,
        key: Vec<Source>,
        cursor: Option<Source>,
        hasher: KeyHasher,
    ) -> Self {
        Self {
            paths,
            key,
            cursor,
            table,
            hasher,
            warning: Once::new(),
        }
    }

    /// Appends the identity of the row that the picked `values` are from.
    #[inline]
    pub fn push(&self, record: &Record, values: &[Scalar], out: &mut Vec<u8>) -> Result<()> {
        for part in &self.key {
            part.check_key(part.value(values), record.data)?;
        }
        let mut cursor = Scalar::Null;
        if let Some(source) = &self.cursor {
            cursor = source.value(values);
            if cursor == Scalar::Null {
                self.check_null_cursor(source, record)?;
            }
        }
        let hash = self
            .hasher
            .hash(self.key.iter().map(|part| part.value(values)));
        KeyHasher::push_identity(hash, record.is_delete, cursor, self.paths.text_order, out);
        Ok(())
    }

    /// Such a record loses to every stored row that has a cursor.
    fn check_null_cursor(&self, cursor: &Source, record: &Record) -> Result<()> {
        let name = || cursor.keys.join(".");
        let subject = match find(record.data, &cursor.keys) {
            // After a change of type no update would ever win again.
            Some(given) if cursor.is_converted => {
                return Err(Error::system(format!(
                    "its cursor {} is {}, which does not fit the column's type, so it cannot be \
                     compared with those of the stored rows. {RETYPE}",
                    name(),
                    shown(given)
                )));
            }
            Some(_) => "a record's cursor does not fit its column",
            None if record.is_delete => "a delete has no cursor",
            None => return Ok(()),
        };
        self.warning.call_once(|| {
            warn!(
                "Table {}: {subject}. A null in {} is the least cursor, so such a record is \
                 dropped if another of its key has one. Fix the source, or set cursor_field in \
                 stream_overrides.",
                self.table,
                name()
            );
        });
        Ok(())
    }
}

impl Source {
    pub fn new(
        id: Option<i32>,
        path: &FieldPath,
        column: Option<((usize, &Leaf), &NestedFieldRef)>,
        converted: &[String],
    ) -> Self {
        let keys = column.map_or(path, |((_, leaf), _)| &leaf.keys).clone();
        Self {
            id,
            column: column.and_then(|((place, _), column)| {
                Some((place, column.field_type.as_primitive_type()?.clone()))
            }),
            is_converted: converted.contains(&keys.join(".")),
            keys,
        }
    }

    #[inline]
    fn value<'a>(&self, values: &[Scalar<'a>]) -> Scalar<'a> {
        let place = self.column.as_ref().map(|(place, _)| *place);
        place.map_or(Scalar::Null, |place| values[place])
    }

    /// Fails if the column holds another value than the record, since two keys could then be one.
    #[inline]
    fn check_key(&self, stored: Scalar, data: Json) -> Result<()> {
        use PrimitiveType::{Int, Long};
        let kind = self.column.as_ref().map(|(_, kind)| kind);
        let is_exact = matches!(
            (stored, kind),
            (Scalar::Bytes(_) | Scalar::Decimal(_), _) | (Scalar::Int(_), Some(Int | Long))
        );
        if is_exact && !self.is_converted {
            return Ok(());
        }
        let Some(given) = find(data, &self.keys) else {
            return Ok(());
        };
        let problem = match kind {
            Some(kind) if is_same(given, stored, kind) => return Ok(()),
            Some(_) => "which does not fit the column's type",
            None => "but the table has no column of single values for it",
        };
        Err(Error::system(format!(
            "its key field {} is {}, {problem}, so the row cannot be deduplicated. {RETYPE}",
            self.keys.join("."),
            shown(given)
        )))
    }
}

fn shown(value: Json) -> String {
    cut_to(100, format_args!("{}", value.raw()))
}

/// The value at `keys` unless it is null, or that of a field around it which is no object. Keys may
/// together be one name with dots in it.
fn find<'a>(parent: Json<'a>, keys: &[String]) -> Option<Json<'a>> {
    let [first, rest @ ..] = keys else {
        return Some(parent);
    };
    if parent.kind() != Kind::Object {
        return Some(parent);
    }
    let dotted = |count| find(parent.get(&keys[..count].join("."))?, &keys[count..]);
    let own = parent.get(first).and_then(|child| find(child, rest));
    own.or_else(|| (2..=keys.len()).find_map(dotted))
}

fn is_same(given: Json, stored: Scalar, kind: &PrimitiveType) -> bool {
    use PrimitiveType::{Date, Int, Long, Time, Timestamp, Timestamptz};
    match (stored, kind, given.plain_text()) {
        (Scalar::Null, ..) => false,
        (Scalar::Float(number), ..) if given.kind() == Kind::Integer => {
            number.abs() < (1u32 << f32::MANTISSA_DIGITS).into()
                || integer(given).is_ok_and(|whole| i128::from(whole) == number as i128)
        }
        (Scalar::Float(number), _, text) => has_digits(number, text.unwrap_or(given.raw_bytes())),
        // The text "007" is not the key 7.
        (Scalar::Int(number), Int | Long, Some(text)) => {
            text == itoa::Buffer::new().format(number).as_bytes()
        }
        (_, Date, Some(text)) => {
            !Moment::parse(text).is_ok_and(|moment| moment.clock.is_some_and(|clock| clock != 0))
        }
        (_, Time | Timestamp | Timestamptz, Some(text)) => !has_nanos(text),
        _ => true,
    }
}

/// Whether `number` gives `text` again when it is written with as many digits.
fn has_digits(number: f64, text: &[u8]) -> bool {
    let Some(given) = Scientific::parse(text) else {
        return !number.is_finite();
    };
    let written = format!("{number:.*e}", given.digits.len().clamp(1, 800) - 1);
    Scientific::parse(written.as_bytes()) == Some(given)
}

/// Whether a time has digits below a microsecond.
fn has_nanos(text: &[u8]) -> bool {
    let fraction = text.rsplitn(2, |byte| b".,".contains(byte)).next();
    let digits = fraction
        .filter(|fraction| fraction.len() < text.len())
        .unwrap_or_default();
    let digits = digits.iter().take_while(|byte| byte.is_ascii_digit());
    digits.skip(6).any(|digit| *digit != b'0')
}
