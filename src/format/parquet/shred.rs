//! Splits rows in Avro's binary encoding into columns with definition and repetition levels.

use super::column::Column;
use super::leaf::LeafKind;
use super::plan::{Node, Shape};
use crate::compare::leading_zeros;
use crate::value::wire::{self, RowReader};

/// Appends the rows to `columns`. Returns `None` if they do not fit the plan.
pub fn shred(fields: &[Node], rows: &[u8], count: u64, columns: &mut [Column]) -> Option<()> {
    let mut shredder = Shredder {
        rows: RowReader(rows),
        columns,
    };
    // Most fields of a wide stream are null in most rows, so runs of nulls are passed over, and a
    // field's columns catch up when it next has a value.
    let optional_run = optional_runs(fields);
    let mut rows_done = vec![0; fields.len()];
    for row in 0..count as usize {
        let mut index = 0;
        while let Some(node) = fields.get(index) {
            if optional_run[index] > 0 && shredder.rows.0.first() == Some(&0) {
                let nulls = leading_zeros(
                    &shredder.rows.0[..optional_run[index].min(shredder.rows.0.len())],
                );
                shredder.rows.fixed(nulls)?;
                index += nulls;
                continue;
            }
            shredder.catch_up(node, row - rows_done[index]);
            shredder.field(node, None)?;
            rows_done[index] = row + 1;
            index += 1;
        }
    }
    for (node, done) in fields.iter().zip(rows_done) {
        shredder.catch_up(node, count as usize - done);
    }
    if !shredder.rows.0.is_empty() {
        return None;
    }
    Some(())
}

/// Counts, for each field, the consecutive fields from it on that write null as a zero byte.
fn optional_runs(fields: &[Node]) -> Vec<usize> {
    let mut runs = vec![0; fields.len() + 1];
    for (index, node) in fields.iter().enumerate().rev() {
        runs[index] = if node.tagged && node.null_branch == Some(0) {
            runs[index + 1] + 1
        } else {
            0
        };
    }
    runs
}

struct Shredder<'a> {
    rows: RowReader<'a>,
    columns: &'a mut [Column],
}

/// The repetition level of the next value. It is `None` outside any list, where none is stored.
type Repetition = Option<u8>;

impl Shredder<'_> {
    fn fields(&mut self, nodes: &[Node], repetition: Repetition) -> Option<()> {
        for node in nodes {
            self.field(node, repetition)?;
        }
        Some(())
    }

    #[inline(always)]
    fn field(&mut self, node: &Node, repetition: Repetition) -> Option<()> {
        // Nearly every union has fewer than 64 branches, whose numbers take one byte.
        let branch = match self.rows.0 {
            _ if !node.tagged => 0,
            [small @ ..0x80, rest @ ..] => {
                self.rows.0 = rest;
                usize::from(small / 2)
            }
            _ => self.rows.long()? as usize,
        };
        if node.null_branch == Some(branch) {
            self.nulls(node, node.definition - 1, repetition);
            Some(())
        } else if let Shape::Leaf(kind) = node.shape {
            self.leaf(node, kind, repetition)
        } else {
            self.value(node, branch, repetition)
        }
    }

    /// Adds `rows` nulls to the columns of a top-level field.
    #[inline(always)]
    fn catch_up(&mut self, node: &Node, rows: usize) {
        if rows > 0 {
            for column in &mut self.columns[node.columns.clone()] {
                column
                    .definitions
                    .resize(column.definitions.len() + rows, 0);
                if column.is_in_list {
                    column.repetitions.resize(column.definitions.len(), 0);
                }
            }
        }
    }

    fn value(&mut self, node: &Node, branch: usize, repetition: Repetition) -> Option<()> {
        match &node.shape {
            Shape::Absent => {}
            Shape::Leaf(kind) => self.leaf(node, *kind, repetition)?,
            Shape::Enum(symbols) => {
                let symbol = symbols.get(self.rows.long()? as usize)?;
                push_sized(symbol.as_bytes(), self.entry(node, repetition));
            }
            Shape::Millis => {
                let micros = self.rows.long()?.saturating_mul(1000);
                self.entry(node, repetition)
                    .extend_from_slice(&micros.to_le_bytes());
            }
            Shape::SizedDecimal => {
                let bytes = self.rows.bytes()?;
                self.entry(node, repetition).extend_from_slice(bytes);
            }
            Shape::Group(nodes) => self.fields(nodes, repetition)?,
            Shape::Repeated {
                repetition: own,
                entry,
            } => self.repeated(node, entry, *own, repetition)?,
            Shape::Union(members) => {
                let chosen =
                    branch - usize::from(node.null_branch.is_some_and(|null| null < branch));
                push_sized(
                    members.get(chosen)?.0.as_bytes(),
                    self.entry(node, repetition),
                );
                for (index, (_, member)) in members.iter().enumerate() {
                    if index == chosen {
                        self.value(member, 0, repetition)?
                    } else {
                        self.nulls(member, node.definition, repetition)
                    }
                }
            }
        }
        Some(())
    }

    fn repeated(&mut self, node: &Node, entry: &[Node], own: u8, outer: Repetition) -> Option<()> {
        let mut count = self.rows.long()?;
        if count == 0 {
            self.nulls(node, node.definition, outer);
        }
        let mut repetition = outer.unwrap_or(0);
        while count > 0 {
            for _ in 0..count {
                self.fields(entry, Some(repetition))?;
                repetition = own;
            }
            count = self.rows.long()?;
        }
        Some(())
    }

    #[inline(always)]
    fn leaf(&mut self, node: &Node, kind: LeafKind, repetition: Repetition) -> Option<()> {
        match kind {
            LeafKind::Text | LeafKind::Binary => {
                let length = self.rows.long()? as usize;
                let onward = self.rows.0;
                self.rows.fixed(length)?;
                let values = self.entry(node, repetition);
                values.extend_from_slice(&(length as u32).to_le_bytes());
                wire::push_first(length, onward, values);
            }
            LeafKind::Int64 => {
                let value = self.rows.long()?;
                self.entry(node, repetition)
                    .extend_from_slice(&value.to_le_bytes());
            }
            LeafKind::Int32 => {
                let value = self.rows.long()? as i32;
                self.entry(node, repetition)
                    .extend_from_slice(&value.to_le_bytes());
            }
            LeafKind::Double => {
                let bytes = self.rows.fixed(8)?;
                self.entry(node, repetition).extend_from_slice(bytes);
            }
            LeafKind::Boolean => {
                let byte = self.rows.byte()?;
                self.entry(node, repetition).push(byte);
            }
            _ => {
                let bytes = self.rows.fixed(kind.width()?)?;
                self.entry(node, repetition).extend_from_slice(bytes);
            }
        }
        Some(())
    }

    /// Adds the levels of a value to the node's first column, and returns the place for the value.
    #[inline(always)]
    fn entry(&mut self, node: &Node, repetition: Repetition) -> &mut Vec<u8> {
        let column = &mut self.columns[node.columns.start];
        column.definitions.push(node.definition);
        if let Some(level) = repetition {
            column.repetitions.push(level);
        }
        &mut column.values
    }

    #[inline(always)]
    fn nulls(&mut self, node: &Node, definition: u8, repetition: Repetition) {
        for column in &mut self.columns[node.columns.clone()] {
            column.definitions.push(definition);
            // A list below a null has levels too.
            if column.is_in_list {
                column.repetitions.push(repetition.unwrap_or(0));
            }
        }
    }
}

#[inline(always)]
fn push_sized(bytes: &[u8], values: &mut Vec<u8>) {
    values.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    values.extend_from_slice(bytes);
}
