//! Turns a type tree into Parquet's schema, and into the plan that splits rows into its columns.

use std::ops::Range;

use parquet::basic::{Repetition, Type as Physical};

use super::footer;
use super::leaf::{Leaf, LeafKind};
use super::page_index;
use super::schema::{Annotation, Logical, Schema};
use super::size_bound::{MAX_EXPANSION, PAGE_OVERHEAD};
use super::totals::Measured;
use crate::config::{ParquetCodec, ParquetOptions};
use crate::error::{Error, Result};
use crate::format::codec::LIGHT_MEMORY;
use crate::format::encoder::{Overhead, Sizes};
use crate::format::table_columns::FieldIds;
use crate::schema::{Field, Slot, Source, Type, Unit, names};

/// Iceberg's own writers keep statistics for this many columns, so that manifests stay small.
const MAX_MEASURED: usize = 100;

pub struct ParquetPlan {
    pub(super) schema: Schema,
    pub(super) fields: Vec<Node>,
    pub(super) leaves: Vec<Leaf>,
    /// Empty unless the file is a table's.
    pub(super) measured: Vec<Measured>,
    pub(super) options: ParquetOptions,
    /// The most that one row group adds to the footer.
    pub(super) group_footer_bound: u64,
    node_count: usize,
}

/// A slot of the type tree.
pub struct Node {
    pub tagged: bool,
    pub null_branch: Option<usize>,
    /// The definition level of a value that is present.
    pub definition: u8,
    pub columns: Range<usize>,
    pub shape: Shape,
}

pub enum Shape {
    /// The null type, which has no column.
    Absent,
    Leaf(LeafKind),
    Enum(Vec<String>),
    /// A decimal that has its length in front.
    SizedDecimal,
    /// Milliseconds that are stored as microseconds.
    Millis,
    Group(Vec<Node>),
    /// A list's element, or a map's key and value.
    Repeated {
        repetition: u8,
        entry: Vec<Node>,
    },
    /// The first column names the member that is set.
    Union(Vec<(String, Node)>),
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: u8,
    repetition: u8,
}

impl ParquetPlan {
    pub fn new(
        message_name: &str,
        fields: &[&Field],
        ids: Option<&FieldIds>,
        options: ParquetOptions,
    ) -> Result<Self> {
        let slots: Vec<_> = fields
            .iter()
            .map(|field| (field.column.as_str(), &field.slot))
            .collect();
        let mut builder = Builder {
            schema: Schema::new(message_name, stored_count(&slots)),
            leaves: Vec::new(),
            node_count: 0,
            ids,
            next_id: 0,
            measured: Vec::new(),
        };
        let fields = builder.slots(&slots, Levels::default())?;
        let Builder {
            schema,
            leaves,
            node_count,
            measured,
            ..
        } = builder;
        Ok(Self {
            group_footer_bound: footer::group_bound(&schema, &leaves),
            schema,
            fields,
            leaves,
            measured,
            options,
            node_count,
        })
    }

    pub fn sizes(&self) -> Sizes {
        /// A column's chunk, its dictionary and the allocations of its first page.
        const PER_BLOCK_COLUMN: usize = 704;
        /// A column's buffers in a worker.
        const PER_WORKER_COLUMN: usize = 256;
        /// The buffers in which a worker fills a stripe, with their spare room.
        const STRIPE: usize = 4 << 20;
        let columns = self.leaves.len();
        let expansion = if self.options.codec == ParquetCodec::Uncompressed {
            1.0
        } else {
            MAX_EXPANSION
        };
        let memory = self.schema.memory()
            + self.leaves.capacity() * size_of::<Leaf>()
            + self.node_count * size_of::<Node>();
        let entries = self
            .leaves
            .iter()
            .map(|leaf| page_index::entry_bound(leaf.kind));
        let per_page = PAGE_OVERHEAD + entries.clone().max().unwrap_or(0);
        Sizes {
            overhead: Overhead {
                per_file: footer::frame_bound(&self.schema, columns),
                // Any block may start a row group, with a data page and a dictionary page in each
                // column.
                per_block: self.group_footer_bound
                    + columns as u64 * 2 * PAGE_OVERHEAD
                    + entries.sum::<u64>(),
                per_byte: expansion + 2.0 * per_page as f64 / self.options.page_size as f64,
            },
            // A block gives a page to each column that has a value in it, so wide streams need
            // larger blocks.
            block_size: (columns * (16 << 10))
                .max(2 << 20)
                .min(self.options.row_group_size as usize / 8),
            block_memory: columns * PER_BLOCK_COLUMN,
            worker_memory: LIGHT_MEMORY + STRIPE + columns * PER_WORKER_COLUMN,
            encoder_memory: memory,
        }
    }
}

struct Builder<'a> {
    schema: Schema,
    leaves: Vec<Leaf>,
    node_count: usize,
    ids: Option<&'a FieldIds>,
    /// The place in `ids` of the next slot's.
    next_id: usize,
    measured: Vec<Measured>,
}

/// Counts the slots that are in the schema, which leaves out those of the null type.
fn stored_count(slots: &[(&str, &Slot)]) -> usize {
    slots
        .iter()
        .filter(|(_, slot)| !slot.options.is_empty())
        .count()
}

impl Builder<'_> {
    /// Call it once for each slot that is in the schema.
    fn annotate(&mut self, logical: Option<Logical>) -> Annotation {
        let id = self.ids.and_then(|ids| ids.all.get(self.next_id)).copied();
        self.next_id += 1;
        Annotation { logical, id }
    }

    fn slots(&mut self, slots: &[(&str, &Slot)], levels: Levels) -> Result<Vec<Node>> {
        let mut nodes = Vec::with_capacity(slots.len());
        for (name, slot) in slots {
            let node = self.node(name, &slot.options, slot.null_branch.is_some(), levels)?;
            nodes.push(Node {
                tagged: slot.tagged,
                null_branch: slot.null_branch,
                ..node
            });
        }
        Ok(nodes)
    }

    fn node(
        &mut self,
        name: &str,
        options: &[Type],
        optional: bool,
        mut levels: Levels,
    ) -> Result<Node> {
        levels.definition += u8::from(optional);
        let repetition = if optional {
            Repetition::OPTIONAL
        } else {
            Repetition::REQUIRED
        };
        let first = self.leaves.len();
        let shape = match options {
            [] => Shape::Absent,
            [only] => self.single(name, only, repetition, levels)?,
            _ => self.union(name, options, repetition, levels)?,
        };
        self.node_count += 1;
        Ok(Node {
            tagged: false,
            null_branch: None,
            definition: levels.definition,
            columns: first..self.leaves.len(),
            shape,
        })
    }

    fn union(
        &mut self,
        name: &str,
        options: &[Type],
        repetition: Repetition,
        levels: Levels,
    ) -> Result<Shape> {
        self.schema
            .start_group(name, repetition, Annotation::default(), 1 + options.len());
        self.leaf("type", &Type::Text, Repetition::REQUIRED, levels);
        let labels: Vec<&str> = options.iter().map(Type::member_name).collect();
        let mut members = Vec::new();
        for (label, option) in names::distinct(&labels, &[], str::to_owned)
            .into_iter()
            .zip(options)
        {
            let node = self.node(&label, std::slice::from_ref(option), true, levels)?;
            members.push((label, node));
        }
        self.schema.end_group();
        Ok(Shape::Union(members))
    }

    fn single(
        &mut self,
        name: &str,
        kind: &Type,
        repetition: Repetition,
        levels: Levels,
    ) -> Result<Shape> {
        let key = Slot::required(Type::Text);
        let (logical, entry_name, entry) = match kind {
            Type::Record(record) if record.columns == 0 => return Err(no_columns_error(name)),
            Type::Array(items) | Type::Map(items) if items.columns == 0 => {
                return Err(no_columns_error(name));
            }
            Type::Record(record) => {
                let slots: Vec<_> = record
                    .fields
                    .iter()
                    .map(|field| (field.column.as_str(), &field.slot))
                    .collect();
                let annotation = self.annotate(None);
                return self
                    .group(name, repetition, annotation, &slots, levels)
                    .map(Shape::Group);
            }
            Type::Array(items) => (Logical::List, "list", vec![("element", &**items)]),
            Type::Map(values) => (
                Logical::Map,
                "key_value",
                vec![("key", &key), ("value", &**values)],
            ),
            scalar => return Ok(self.leaf(name, scalar, repetition, levels)),
        };
        let inside = Levels {
            definition: levels.definition + 1,
            repetition: levels.repetition + 1,
        };
        let annotation = self.annotate(Some(logical));
        self.schema.start_group(name, repetition, annotation, 1);
        let entry = self.group(
            entry_name,
            Repetition::REPEATED,
            Annotation::default(),
            &entry,
            inside,
        )?;
        self.schema.end_group();
        Ok(Shape::Repeated {
            repetition: inside.repetition,
            entry,
        })
    }

    fn group(
        &mut self,
        name: &str,
        repetition: Repetition,
        annotation: Annotation,
        slots: &[(&str, &Slot)],
        levels: Levels,
    ) -> Result<Vec<Node>> {
        self.schema
            .start_group(name, repetition, annotation, stored_count(slots));
        let nodes = self.slots(slots, levels)?;
        self.schema.end_group();
        Ok(nodes)
    }

    fn leaf(&mut self, name: &str, scalar: &Type, repetition: Repetition, levels: Levels) -> Shape {
        let (kind, logical) = match self.ids {
            Some(_) => stored_in_table_as(scalar),
            None => stored_as(scalar),
        };
        let annotation = self.annotate(logical);
        if let Some((id, ids)) = annotation.id.zip(self.ids)
            && levels.repetition == 0
            && (self.measured.len() < MAX_MEASURED || ids.measured.contains(&id))
        {
            let leaf = self.leaves.len();
            self.measured.push(Measured { leaf, id });
        }
        let length = kind
            .width()
            .filter(|_| kind.physical() == Physical::FIXED_LEN_BYTE_ARRAY);
        self.schema
            .add_column(name, repetition, kind.physical(), length, annotation);
        self.leaves.push(Leaf {
            kind,
            max_definition: levels.definition,
            max_repetition: levels.repetition,
        });
        match scalar {
            Type::Enum(symbols) => Shape::Enum(symbols.clone()),
            Type::Decimal { fixed: false, .. } => Shape::SizedDecimal,
            _ if self.ids.is_some() && scalar.is_in_millis() => Shape::Millis,
            _ => Shape::Leaf(kind),
        }
    }
}

/// Iceberg has only microseconds, and only its `timestamptz` is in UTC.
fn stored_in_table_as(scalar: &Type) -> (LeafKind, Option<Logical>) {
    let unit = Unit::Micros;
    match *scalar {
        Type::Timestamp { zoned, .. } => (
            LeafKind::Int64,
            Some(Logical::Timestamp {
                is_utc: zoned,
                unit,
            }),
        ),
        Type::Time { .. } => (
            LeafKind::Int64,
            Some(Logical::Time {
                is_utc: false,
                unit,
            }),
        ),
        _ => stored_as(scalar),
    }
}

fn stored_as(scalar: &Type) -> (LeafKind, Option<Logical>) {
    match *scalar {
        Type::Boolean => (LeafKind::Boolean, None),
        Type::Int => (LeafKind::Int32, None),
        Type::Long => (LeafKind::Int64, None),
        Type::Float => (LeafKind::Float, None),
        Type::Double => (LeafKind::Double, None),
        Type::Bytes => (LeafKind::Binary, None),
        Type::Fixed(size) => (LeafKind::Fixed(size), None),
        Type::Date => (LeafKind::Int32, Some(Logical::Date)),
        // Airbyte's connector marks even a timestamp without a zone as UTC, and tables depend on
        // that.
        Type::Timestamp {
            zoned,
            unit,
            source,
        } => (
            LeafKind::Int64,
            Some(Logical::Timestamp {
                is_utc: zoned || source == Source::Catalog,
                unit,
            }),
        ),
        Type::Time {
            unit: unit @ Unit::Millis,
            ..
        } => (LeafKind::Int32, Some(Logical::Time { is_utc: true, unit })),
        Type::Time { unit, .. } => (LeafKind::Int64, Some(Logical::Time { is_utc: true, unit })),
        Type::Decimal {
            precision,
            scale,
            size,
            ..
        } => (
            LeafKind::Decimal(size),
            Some(Logical::Decimal { precision, scale }),
        ),
        _ => (LeafKind::Text, Some(Logical::String)),
    }
}

/// Only a supplied schema can have such a field.
fn no_columns_error(name: &str) -> Error {
    Error::config(format!(
        "The schema cannot be written as Parquet: the field {name} holds nothing but nulls. \
         Change avro_schema."
    ))
}
