//! Splits rows in Avro's binary encoding into columns with definition and repetition levels.

use super::column::Column;
use super::leaf::LeafKind;
use super::plan::{Node, Shape};
use crate::compare::leading_zeros;
use crate::value::wire::{self, RowReader};

/// Appends the rows to `columns`. Returns `None` if they do not fit the plan.
#[inline(never)]
pub fn shred(fields: &[Node], rows: &[u8], count: u64, columns: &mut [Column]) -> Option<()> {
    let mut rows = RowReader(rows);
    // Most fields of a wide stream are null in most rows, so runs of nulls are passed over, and a
    // field's columns catch up when it next has a value.
    let mut progress = progress(fields);
    for row in 0..count as usize {
        let mut index = 0;
        while let (Some(node), Some(own)) = (fields.get(index), progress.get_mut(index)) {
            if rows.0.starts_with(&[0, 0]) && own.optional_run > 0 {
                let nulls = leading_zeros(&rows.0[..own.optional_run.min(rows.0.len())]);
                rows.fixed(nulls)?;
                index += nulls;
                continue;
            }
            if own.rows_done < row {
                catch_up(node, row - own.rows_done, columns);
            }
            own.rows_done = row + 1;
            field(node, None, &mut rows, columns)?;
            index += 1;
        }
    }
    for (node, own) in fields.iter().zip(progress) {
        catch_up(node, count as usize - own.rows_done, columns);
    }
    if !rows.0.is_empty() {
        return None;
    }
    Some(())
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// How many consecutive fields, from this one on, write null as a zero byte.
    optional_run: usize,
    rows_done: usize,
}

fn progress(fields: &[Node]) -> Vec<Progress> {
    let (mut all, mut run) = (vec![Progress::default(); fields.len()], 0);
    for (own, node) in all.iter_mut().zip(fields).rev() {
        run = if node.tagged && node.null_branch == Some(0) {
            run + 1
        } else {
            0
        };
        own.optional_run = run;
    }
    all
}

/// Adds `rows` nulls to the columns of a top-level field.
#[inline(never)]
fn catch_up(node: &Node, rows: usize, columns: &mut [Column]) {
    for column in &mut columns[node.columns.clone()] {
        column
            .definitions
            .resize(column.definitions.len() + rows, 0);
        if column.is_in_list {
            column.repetitions.resize(column.definitions.len(), 0);
        }
    }
}

/// The repetition level of the next value. It is `None` outside any list, where none is stored.
pub type Repetition = Option<u8>;

#[inline(always)]
pub fn field(
    node: &Node,
    repetition: Repetition,
    rows: &mut RowReader,
    columns: &mut [Column],
) -> Option<()> {
    // Nearly every union has fewer than 64 branches, whose numbers take one byte.
    let branch = match rows.0 {
        _ if !node.tagged => 0,
        [small @ ..0x80, rest @ ..] => {
            rows.0 = rest;
            usize::from(small / 2)
        }
        _ => rows.long()? as usize,
    };
    if node.null_branch == Some(branch) {
        nulls(node, node.definition - 1, repetition, columns);
    } else if let Shape::Leaf(kind) = node.shape {
        leaf(kind, rows, entry(node, repetition, columns))?;
    } else {
        *rows = value(node, branch, repetition, RowReader(rows.0), columns)?;
    }
    Some(())
}

/// It takes the reader by value and gives it back, so that its caller's stays in registers.
#[inline(never)]
fn value<'a>(
    node: &Node,
    branch: usize,
    repetition: Repetition,
    mut rows: RowReader<'a>,
    columns: &mut [Column],
) -> Option<RowReader<'a>> {
    match &node.shape {
        Shape::Absent => {}
        Shape::Leaf(kind) => leaf(*kind, &mut rows, entry(node, repetition, columns))?,
        Shape::Enum(symbols) => {
            let symbol = symbols.get(rows.long()? as usize)?;
            push_sized(symbol.as_bytes(), entry(node, repetition, columns));
        }
        Shape::Millis => {
            let micros = micros(rows.long()?);
            entry(node, repetition, columns).extend_from_slice(&micros.to_le_bytes());
        }
        Shape::SizedDecimal => entry(node, repetition, columns).extend_from_slice(rows.bytes()?),
        Shape::Group(nodes) => {
            for node in nodes {
                field(node, repetition, &mut rows, columns)?;
            }
        }
        Shape::Repeated {
            repetition: own,
            entry,
        } => {
            let mut count = rows.long()?;
            if count == 0 {
                nulls(node, node.definition, repetition, columns);
            }
            let mut level = repetition.unwrap_or(0);
            while count > 0 {
                for _ in 0..count {
                    for node in entry {
                        field(node, Some(level), &mut rows, columns)?;
                    }
                    level = *own;
                }
                count = rows.long()?;
            }
        }
        Shape::Union(members) => {
            let chosen = branch - usize::from(node.null_branch.is_some_and(|null| null < branch));
            push_sized(
                members.get(chosen)?.0.as_bytes(),
                entry(node, repetition, columns),
            );
            for (index, (_, member)) in members.iter().enumerate() {
                if index == chosen {
                    rows = value(member, 0, repetition, rows, columns)?;
                } else {
                    nulls(member, node.definition, repetition, columns);
                }
            }
        }
    }
    Some(rows)
}

#[inline(always)]
fn leaf(kind: LeafKind, rows: &mut RowReader, values: &mut Vec<u8>) -> Option<()> {
    match kind {
        LeafKind::Text | LeafKind::Binary => {
            let length = rows.long()? as usize;
            let onward = rows.0;
            rows.fixed(length)?;
            push_sized_start(length, onward, values);
        }
        LeafKind::Int64 => values.extend_from_slice(&rows.long()?.to_le_bytes()),
        LeafKind::Int32 => values.extend_from_slice(&(rows.long()? as i32).to_le_bytes()),
        LeafKind::Double => values.extend_from_slice(rows.fixed(8)?),
        LeafKind::Boolean => values.push(rows.byte()?),
        _ => values.extend_from_slice(rows.fixed(kind.width()?)?),
    }
    Some(())
}

/// Adds the levels of a value to the node's first column, and returns the place for the value.
#[inline(always)]
pub fn entry<'a>(
    node: &Node,
    repetition: Repetition,
    columns: &'a mut [Column],
) -> &'a mut Vec<u8> {
    let column = &mut columns[node.columns.start];
    column.definitions.push(node.definition);
    if let Some(level) = repetition {
        column.repetitions.push(level);
    }
    &mut column.values
}

#[inline(always)]
pub fn nulls(node: &Node, definition: u8, repetition: Repetition, columns: &mut [Column]) {
    for column in &mut columns[node.columns.clone()] {
        column.definitions.push(definition);
        // A list below a null has levels too.
        if column.is_in_list {
            column.repetitions.push(repetition.unwrap_or(0));
        }
    }
}

#[inline(always)]
pub fn push_sized(bytes: &[u8], values: &mut Vec<u8>) {
    values.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    values.extend_from_slice(bytes);
}

/// As [`push_sized`], for the first `length` bytes. It is faster if more bytes follow them.
#[inline(always)]
pub fn push_sized_start(length: usize, onward: &[u8], values: &mut Vec<u8>) {
    values.extend_from_slice(&(length as u32).to_le_bytes());
    wire::push_first(length, onward, values);
}

/// The value of a [`Shape::Millis`] as its column has it.
pub fn micros(millis: i64) -> i64 {
    millis.saturating_mul(1000)
}
