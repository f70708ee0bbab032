//! Reads a few columns of a row in the row form, and skips the others.

use super::scalar::Scalar;
use crate::schema::{Field, Slot, Type};
use crate::value::wire::RowReader;

#[derive(Default)]
pub struct Picker {
    /// One for each top-level field, up to the last that is read.
    steps: Vec<Step>,
    count: usize,
}

#[derive(Clone, Default)]
enum Step {
    #[default]
    Skip,
    /// With the value's place in the result.
    Take(usize),
    Descend(Vec<Step>),
}

impl Picker {
    /// Has the column at `places` read, and returns the place of its value in the result.
    pub fn add(&mut self, places: &[usize]) -> usize {
        let mut steps = &mut self.steps;
        for (depth, &place) in places.iter().enumerate() {
            steps.resize(steps.len().max(place + 1), Step::Skip);
            let step = &mut steps[place];
            if matches!(step, Step::Skip) {
                *step = match depth + 1 == places.len() {
                    true => Step::Take(self.count),
                    false => Step::Descend(Vec::new()),
                };
            }
            match step {
                Step::Descend(inner) => steps = inner,
                &mut Step::Take(known) if known < self.count => return known,
                Step::Take(_) | Step::Skip => break,
            }
        }
        self.count += 1;
        self.count - 1
    }

    /// How many values it reads.
    pub fn count(&self) -> usize {
        self.count
    }

    /// `values` must start as nulls. Returns `None` if the row does not fit `fields`.
    #[inline]
    pub fn read<'a>(
        &self,
        fields: impl Iterator<Item = &'a Field>,
        row: &'a [u8],
        values: &mut [Scalar<'a>],
    ) -> Option<()> {
        let mut row = RowReader(row);
        fields
            .zip(&self.steps)
            .try_for_each(|(field, step)| visit(&field.slot, step, &mut row, values))
    }
}

#[inline]
fn visit<'a>(
    slot: &'a Slot,
    step: &Step,
    row: &mut RowReader<'a>,
    values: &mut [Scalar<'a>],
) -> Option<()> {
    let branch = if slot.tagged { row.long()? as usize } else { 0 };
    // A table has no unions, so a slot has at most one option.
    let Some(kind) = slot
        .options
        .first()
        .filter(|_| !slot.tagged || slot.null_branch != Some(branch))
    else {
        return Some(());
    };
    match kind {
        Type::Record(_) | Type::Array(_) | Type::Map(_) => visit_nested(kind, step, row, values),
        _ => {
            let value = scalar(kind, row)?;
            if let Step::Take(place) = step {
                values[*place] = value;
            }
            Some(())
        }
    }
}

fn visit_nested<'a>(
    kind: &'a Type,
    step: &Step,
    row: &mut RowReader<'a>,
    values: &mut [Scalar<'a>],
) -> Option<()> {
    let items = match kind {
        Type::Array(items) | Type::Map(items) => items,
        Type::Record(record) => {
            let steps = match step {
                Step::Descend(steps) => &steps[..],
                Step::Skip | Step::Take(_) => &[],
            };
            let mut fields = record.fields.iter().enumerate();
            return fields.try_for_each(|(place, field)| {
                let step = steps.get(place).unwrap_or(&Step::Skip);
                visit(&field.slot, step, row, values)
            });
        }
        _ => return None,
    };
    while let count @ 1.. = row.long()? {
        for _ in 0..count {
            if matches!(kind, Type::Map(_)) {
                row.bytes()?;
            }
            visit(items, &Step::Skip, row, values)?;
        }
    }
    Some(())
}

#[inline]
fn scalar<'a>(kind: &'a Type, row: &mut RowReader<'a>) -> Option<Scalar<'a>> {
    Some(match kind {
        Type::Text | Type::Json(_) | Type::Uuid | Type::Bytes => Scalar::Bytes(row.bytes()?),
        Type::Time { .. } | Type::Timestamp { .. } if kind.is_in_millis() => {
            Scalar::Int(row.long()?.saturating_mul(1000))
        }
        Type::Int | Type::Long | Type::Date | Type::Time { .. } | Type::Timestamp { .. } => {
            Scalar::Int(row.long()?)
        }
        Type::Boolean => Scalar::Int(row.byte()?.into()),
        Type::Float => Scalar::Float(f32::from_le_bytes(row.fixed(4)?.try_into().ok()?).into()),
        Type::Double => Scalar::Float(f64::from_le_bytes(row.fixed(8)?.try_into().ok()?)),
        Type::Fixed(size) => Scalar::Bytes(row.fixed(*size)?),
        Type::Enum(symbols) => Scalar::Bytes(symbols.get(row.long()? as usize)?.as_bytes()),
        Type::Decimal {
            fixed: true, size, ..
        } => Scalar::decimal(row.fixed(*size)?),
        Type::Decimal { .. } => Scalar::decimal(row.bytes()?),
        Type::Record(_) | Type::Array(_) | Type::Map(_) => return None,
    })
}
