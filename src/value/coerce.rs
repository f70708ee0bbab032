//! Walks a record along its type tree and writes it in Avro's binary encoding.
//!
//! Avro and Parquet files are both made from these rows, so they follow the same value rules.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::change::{CoercionError, Path};
use super::findings::Finding;
use super::locate::Locator;
use super::record::{Conventions, EncodedRow, ValueCounts, quoted_non_finite};
use super::row_changes::RowChanges;
use super::scalar::{LIKELY_MILLIS, integer, push_null, push_plain, push_scalar};
use super::temporal::{Moment, TimeOfDay};
use super::wire;
use crate::compare::leading_zeros;
use crate::json::{Json, Kind};
use crate::schema::{Field, JsonShape, Plain, RecordType, Slot, Source, Type, Unit};

/// A required field of a supplied schema that the record cannot fill.
#[derive(Debug, PartialEq, Eq)]
pub struct RequiredFieldError {
    pub field: String,
    pub was_missing: bool,
}

/// Why a value was not written.
enum WriteError {
    /// The value does not fit its type. It becomes a null, if its slot may hold one.
    Coercion(CoercionError),
    /// A required field inside the value cannot be filled.
    RequiredField(Box<RequiredFieldError>),
}

/// Writes one record's fields as a row.
pub struct Coercer<'a> {
    pub out: &'a mut Vec<u8>,
    pub row_changes: &'a mut RowChanges,
    pub scratch: &'a mut Vec<u8>,
    pub conventions: Conventions,
    /// The row only carries a key to delete, so any value will do for a required field.
    pub is_delete: bool,
    /// What has been written to `out`. An option that is tried and abandoned still counts.
    pub counts: ValueCounts,
}

impl Coercer<'_> {
    /// Writes the fields of `data`. Those in `left_out` are not reported as undeclared.
    pub fn root(
        &mut self,
        record: &RecordType,
        data: Json,
        left_out: &[String],
    ) -> Result<(), RequiredFieldError> {
        self.fields(record, data, &Path::Root, left_out)
            .map_err(|error| *error)
    }

    /// Writes `row`, and from `data` the fields that it lacks: its gaps, and all after the first
    /// `covered`.
    pub fn fill_gaps(
        &mut self,
        record: &RecordType,
        row: EncodedRow,
        covered: usize,
        data: Json,
        left_out: &[String],
    ) -> Result<(), RequiredFieldError> {
        let (mut found, path) = (vec![0; record.fields.len()], &Path::Root);
        let index = &record.index;
        Locator {
            index,
            path,
            left_out,
        }
        .locate(data, &mut found, self.row_changes);
        let later = (covered..record.fields.len()).map(|number| (number, row.bytes.len()));
        let mut copied = 0;
        for (number, end) in row.gaps.iter().copied().chain(later) {
            self.out.extend_from_slice(&row.bytes[copied..end]);
            copied = end;
            self.field(&record.fields[number], &data, found[number], path)
                .map_err(|error| *error)?;
        }
        self.out.extend_from_slice(&row.bytes[copied..]);
        Ok(())
    }

    fn fields(
        &mut self,
        record: &RecordType,
        object: Json,
        path: &Path,
        left_out: &[String],
    ) -> Result<(), Box<RequiredFieldError>> {
        // Most records are small enough to need no allocation.
        let mut on_stack = [0; 32];
        let mut on_heap;
        let found = match on_stack.get_mut(..record.fields.len()) {
            Some(found) => found,
            None => {
                on_heap = vec![0; record.fields.len()];
                &mut on_heap[..]
            }
        };
        Locator {
            index: &record.index,
            path,
            left_out,
        }
        .locate(object, found, self.row_changes);
        let (mut index, mut has_skipped) = (0, false);
        while let (Some(&offset), Some(&plain)) = (found.get(index), record.plain.get(index)) {
            if offset == 0 && record.is_all_optional {
                let absent = leading_zeros(&found[index..]);
                self.out.resize(self.out.len() + absent, 0);
                index += absent;
                has_skipped = true;
                continue;
            }
            let is_written = offset != 0 && self.try_plain(plain, object.descendant(offset));
            if !is_written {
                self.field(&record.fields[index], &object, offset, path)?;
            }
            index += 1;
        }
        if has_skipped {
            self.counts.nulls += record.columns;
        }
        Ok(())
    }

    /// Writes a value that needs no conversion, and tells whether it was one.
    #[inline(always)]
    fn try_plain(&mut self, plain: Plain, value: Json) -> bool {
        let is_written = push_plain(plain, value, self.out);
        self.counts.values += usize::from(is_written);
        is_written
    }

    #[inline(never)]
    fn field(
        &mut self,
        field: &Field,
        object: &Json,
        offset: u32,
        parent: &Path,
    ) -> Result<(), Box<RequiredFieldError>> {
        let value = (offset != 0).then(|| object.descendant(offset));
        if let Some(default) = &field.default
            && value.is_none_or(|value| value.is_null() && field.slot.null_branch.is_none())
        {
            self.out.extend_from_slice(default);
            // The default is already encoded, so each of its bytes is counted as the most that it
            // could stand for.
            self.counts.unions += default.len();
            self.counts.symbol_bytes += default.len() * field.slot.longest_symbol;
            self.counts.values += default.len() * field.slot.columns;
            return Ok(());
        }
        self.slot(&field.slot, value, &Path::Field(parent, &field.key))
    }

    #[inline(always)]
    fn slot(
        &mut self,
        slot: &Slot,
        value: Option<Json>,
        path: &Path,
    ) -> Result<(), Box<RequiredFieldError>> {
        let Some(value) = value.filter(|value| !value.is_null()) else {
            return self.null(slot, path, true);
        };
        let outcome = if slot.options.len() == 1 {
            self.option(slot, 0, value, path)
        } else {
            self.union(slot, value, path)
        };
        match outcome {
            Ok(()) => Ok(()),
            Err(WriteError::Coercion(error)) => {
                self.row_changes.nulled(path, value, error);
                self.null(slot, path, false)
            }
            Err(WriteError::RequiredField(error)) => Err(error),
        }
    }

    #[inline(always)]
    fn null(
        &mut self,
        slot: &Slot,
        path: &Path,
        was_missing: bool,
    ) -> Result<(), Box<RequiredFieldError>> {
        let is_written = push_null(slot, self.out, &mut self.counts).is_some();
        if !is_written {
            if !self.is_delete {
                return Err(required_field_error(path, was_missing));
            }
            self.zero(slot);
        }
        Ok(())
    }

    /// Writes the zero, or the empty value, of the slot's first option.
    #[cold]
    fn zero(&mut self, slot: &Slot) {
        let Some(kind) = slot.options.first() else {
            return;
        };
        if slot.tagged {
            wire::push_long(slot.branch_of(0) as i64, self.out);
        }
        self.counts.values += slot.columns;
        self.counts.symbol_bytes += slot.longest_symbol;
        let size = match *kind {
            Type::Record(ref record) => {
                return record
                    .fields
                    .iter()
                    .for_each(|field| self.zero(&field.slot));
            }
            Type::Float => 4,
            Type::Double => 8,
            Type::Fixed(size)
            | Type::Decimal {
                size, fixed: true, ..
            } => size,
            Type::Decimal { size, .. } => {
                wire::push_long(size as i64, self.out);
                size
            }
            _ => 1,
        };
        self.out.resize(self.out.len() + size, 0);
    }

    /// Writes the value as one of the slot's options. After an error, nothing has been written.
    #[inline(always)]
    fn option(
        &mut self,
        slot: &Slot,
        option: usize,
        value: Json,
        path: &Path,
    ) -> Result<(), WriteError> {
        let start = self.out.len();
        if slot.tagged {
            wire::push_long(slot.branch_of(option) as i64, self.out);
        }
        let outcome = match &slot.options[option] {
            nested @ (Type::Record(_) | Type::Array(_) | Type::Map(_)) => {
                self.nested(nested, value, path)
            }
            Type::Double
                if self.conventions.quotes_non_finite
                    && let Some(number) = quoted_non_finite(value) =>
            {
                self.counts.values += 1;
                self.out.extend_from_slice(&number.to_le_bytes());
                Ok(())
            }
            Type::Float
                if self.conventions.quotes_non_finite
                    && let Some(number) = quoted_non_finite(value) =>
            {
                self.counts.values += 1;
                self.out.extend_from_slice(&(number as f32).to_le_bytes());
                Ok(())
            }
            Type::Bytes if self.conventions.encodes_bytes => self.base64(value),
            scalar => {
                if let Type::Timestamp {
                    source: Source::Supplied,
                    unit,
                    ..
                } = *scalar
                {
                    self.check_epoch(value, unit, path);
                }
                self.counts.values += 1;
                self.counts.symbol_bytes += slot.longest_symbol;
                push_scalar(scalar, value, self.out, self.scratch).map_err(WriteError::Coercion)
            }
        };
        if outcome.is_err() {
            self.out.truncate(start);
        }
        outcome
    }

    #[inline(never)]
    fn base64(&mut self, value: Json) -> Result<(), WriteError> {
        let bytes = value
            .text()
            .and_then(|text| BASE64_STANDARD.decode(&*text).ok());
        let bytes = bytes.ok_or(WriteError::Coercion(CoercionError::Unreadable))?;
        self.counts.values += 1;
        wire::push_bytes(&bytes, self.out);
        Ok(())
    }

    #[inline(never)]
    fn check_epoch(&mut self, value: Json, unit: Unit, path: &Path) {
        let per_milli = if unit == Unit::Millis { 1 } else { 1000 };
        if value.is_number()
            && integer(value)
                .is_ok_and(|count| !LIKELY_MILLIS.contains(&(count / per_milli).into()))
        {
            self.row_changes
                .findings
                .note(Finding::UnlikelyTimestamp, path);
        }
    }

    fn nested(&mut self, kind: &Type, value: Json, path: &Path) -> Result<(), WriteError> {
        let outcome = match (kind, value.kind()) {
            (Type::Record(record), Kind::Object) => self.fields(record, value, path, &[]),
            (Type::Array(items), Kind::Array) => self.array(items, value, path),
            (Type::Map(values), Kind::Object) => self.map(values, value, path),
            _ => return Err(WriteError::Coercion(CoercionError::Unreadable)),
        };
        outcome.map_err(WriteError::RequiredField)
    }

    fn array(
        &mut self,
        items: &Slot,
        array: Json,
        path: &Path,
    ) -> Result<(), Box<RequiredFieldError>> {
        self.start_block(array.children().count(), items);
        let plain = items.plain();
        for (index, item) in array.children().enumerate() {
            let is_written = self.try_plain(plain, item);
            if !is_written {
                self.slot(items, Some(item), &Path::Index(path, index))?;
            }
        }
        self.out.push(0);
        Ok(())
    }

    fn map(
        &mut self,
        values: &Slot,
        object: Json,
        path: &Path,
    ) -> Result<(), Box<RequiredFieldError>> {
        // Readers refuse a map with a repeated key, so the last one wins.
        let entries: indexmap::IndexMap<_, _> = object
            .members()
            .map(|(key, value)| (key.text().unwrap_or_default(), value))
            .collect();
        self.start_block(entries.len(), values);
        for (key, value) in entries {
            wire::push_bytes(key.as_bytes(), self.out);
            self.counts.values += 1;
            self.slot(values, Some(value), &Path::Field(path, &key))?;
        }
        self.out.push(0);
        Ok(())
    }

    fn start_block(&mut self, count: usize, items: &Slot) {
        if count == 0 {
            // A map has a column for its keys too.
            self.counts.nulls += items.columns + 1;
        } else {
            wire::push_long(count as i64, self.out);
        }
    }

    /// Takes the first option that fits, from the closest match to the loosest.
    fn union(&mut self, slot: &Slot, value: Json, path: &Path) -> Result<(), WriteError> {
        self.counts.unions += 1;
        self.counts.nulls += slot.columns;
        let mark = self.row_changes.mark();
        let mut first_error = None;
        for wanted in [
            OptionMatch::Natural,
            OptionMatch::Close,
            OptionMatch::Converted,
        ] {
            for (index, option) in slot.options.iter().enumerate() {
                if match_of(option, value, &slot.options) != wanted {
                    continue;
                }
                let Err(error) = self.option(slot, index, value, path) else {
                    return Ok(());
                };
                first_error.get_or_insert(error);
                self.row_changes.rewind(mark);
            }
        }
        Err(first_error.unwrap_or(WriteError::Coercion(CoercionError::Unreadable)))
    }
}

#[cold]
fn required_field_error(path: &Path, was_missing: bool) -> Box<RequiredFieldError> {
    Box::new(RequiredFieldError {
        field: path.to_string(),
        was_missing,
    })
}

/// How well one option of a union suits a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OptionMatch {
    /// The option is of the value's own kind.
    Natural,
    /// The value keeps its meaning, as an integer does in a double.
    Close,
    /// The value would have to be converted, which may fail.
    Converted,
}

fn fits_a_double(whole: Json) -> bool {
    integer(whole).is_ok_and(|whole| whole.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS)
}

fn match_of(option: &Type, value: Json, siblings: &[Type]) -> OptionMatch {
    let natural_if = |natural| {
        if natural {
            OptionMatch::Natural
        } else {
            OptionMatch::Close
        }
    };
    // A sibling that differs only in having a zone takes the values that are written its way.
    let suits =
        |zoned: bool, has_zone: bool, other: Type| zoned == has_zone || !siblings.contains(&other);
    match (option, value.kind()) {
        (Type::Boolean, Kind::True | Kind::False)
        | (Type::Long | Type::Int, Kind::Integer)
        | (Type::Double | Type::Float | Type::Decimal { .. }, Kind::Decimal)
        | (Type::Text | Type::Enum(_) | Type::Uuid | Type::Bytes | Type::Fixed(_), Kind::String)
        | (Type::Array(_) | Type::Json(JsonShape::Array), Kind::Array)
        | (Type::Map(_) | Type::Json(JsonShape::Object), Kind::Object) => OptionMatch::Natural,
        (Type::Record(record), Kind::Object) => {
            let alone = siblings
                .iter()
                .filter(|sibling| matches!(sibling, Type::Record(_) | Type::Map(_)))
                .count()
                == 1;
            natural_if(
                alone
                    || value
                        .members()
                        .all(|(key, _)| record.index.find(&key.name()).is_some()),
            )
        }
        // Text keeps the digits that a double would round.
        (Type::Text, Kind::Integer)
            if siblings.contains(&Type::Double) && !fits_a_double(value) =>
        {
            OptionMatch::Close
        }
        (Type::Double, Kind::Integer)
            if siblings.contains(&Type::Text) && !fits_a_double(value) =>
        {
            OptionMatch::Converted
        }
        (Type::Double | Type::Float | Type::Decimal { .. }, Kind::Integer) => OptionMatch::Close,
        (Type::Date, Kind::String) => {
            natural_if(Moment::parse(&value.name()).is_ok_and(|moment| moment.clock.is_none()))
        }
        (
            &Type::Timestamp {
                zoned,
                unit,
                source,
            },
            Kind::String,
        ) => natural_if(Moment::parse(&value.name()).is_ok_and(|moment| {
            moment.clock.is_some()
                && suits(
                    zoned,
                    moment.zone.is_some(),
                    Type::Timestamp {
                        zoned: !zoned,
                        unit,
                        source,
                    },
                )
        })),
        (&Type::Time { zoned, unit }, Kind::String) => {
            natural_if(TimeOfDay::parse(&value.name()).is_ok_and(|time| {
                suits(
                    zoned,
                    time.zone.is_some(),
                    Type::Time {
                        zoned: !zoned,
                        unit,
                    },
                )
            }))
        }
        _ => OptionMatch::Converted,
    }
}
