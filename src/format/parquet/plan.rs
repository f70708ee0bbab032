//! From a type tree to Parquet's schema, and to the plan that splits rows into its columns.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type as Element, TypePtr};

use super::footer;
use crate::config::{ParquetCodec, ParquetOptions};
use crate::failure::{Failure, Result};
use crate::format::Overhead;
use crate::schema::{Field, Slot, Type, Unit, names};

/// A page's header, its levels' length and its codec's frame.
pub const PAGE_OVERHEAD: u64 = 96;
/// Snappy's worst case, which is the worst of the codecs.
pub const MAX_EXPANSION: f64 = 1.17;

pub struct ParquetPlan {
    pub(super) schema: Arc<SchemaDescriptor>,
    pub(super) fields: Vec<Node>,
    pub(super) leaves: Vec<Leaf>,
    pub(super) options: ParquetOptions,
    /// The most that one row group adds to the footer.
    pub(super) group_footer_bound: u64,
    empty_file_size: u64,
}

/// One column.
#[derive(Debug, Clone, Copy)]
pub struct Leaf {
    pub kind: LeafKind,
    pub max_definition: u8,
    pub max_repetition: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeafKind {
    Boolean,
    Int32,
    Int64,
    Float,
    Double,
    Text,
    Binary,
    Fixed(usize),
    Decimal(usize),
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
    pub fn new(message_name: &str, fields: &[Field], options: ParquetOptions) -> Result<Self> {
        Self::build(message_name, fields, options).map_err(|error| {
            Failure::config(format!("The schema cannot be written as Parquet ({error}). Change avro_schema."))
        })
    }

    fn build(message_name: &str, fields: &[Field], options: ParquetOptions) -> Result<Self, ParquetError> {
        let mut builder = Builder { leaves: Vec::new() };
        let (fields, elements) = builder.fields(fields, Levels::default())?;
        let root = Element::group_type_builder(message_name).with_fields(elements).build()?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let group_footer_bound = footer::group_bound(&schema, &builder.leaves);
        let mut plan = Self { schema, fields, leaves: builder.leaves, options, group_footer_bound, empty_file_size: 0 };
        plan.empty_file_size = footer::Footer::default().write(&plan)?.len() as u64;
        Ok(plan)
    }

    pub fn overhead(&self) -> Overhead {
        let expansion = if self.options.codec == ParquetCodec::Uncompressed { 1.0 } else { MAX_EXPANSION };
        Overhead {
            per_file: self.empty_file_size + 32,
            // Any block may start a row group, with a data page and a dictionary page in each column.
            per_block: self.group_footer_bound + self.leaves.len() as u64 * 2 * PAGE_OVERHEAD,
            per_weight: expansion + 2.0 * PAGE_OVERHEAD as f64 / self.options.page_size as f64,
        }
    }

    /// A block gives each column at least one page, so wide streams need larger blocks.
    pub fn block_weight(&self) -> usize {
        (self.leaves.len() * (16 << 10)).max(2 << 20).min(self.options.row_group_size as usize / 8)
    }
}

struct Builder {
    leaves: Vec<Leaf>,
}

type Built<T> = Result<T, ParquetError>;

impl Builder {
    fn fields(&mut self, fields: &[Field], levels: Levels) -> Built<(Vec<Node>, Vec<TypePtr>)> {
        self.slots(fields.iter().map(|field| (field.column.as_str(), &field.slot)), levels)
    }

    fn slots<'a>(
        &mut self,
        slots: impl IntoIterator<Item = (&'a str, &'a Slot)>,
        levels: Levels,
    ) -> Built<(Vec<Node>, Vec<TypePtr>)> {
        let (mut nodes, mut elements) = (Vec::new(), Vec::new());
        for (name, slot) in slots {
            let optional = slot.null_branch.is_some();
            let (node, element) = self.node(name, &slot.options, optional, levels)?;
            nodes.push(Node { tagged: slot.tagged, null_branch: slot.null_branch, ..node });
            elements.extend(element);
        }
        Ok((nodes, elements))
    }

    fn node(
        &mut self,
        name: &str,
        options: &[Type],
        optional: bool,
        mut levels: Levels,
    ) -> Built<(Node, Option<TypePtr>)> {
        levels.definition += u8::from(optional);
        let repetition = if optional { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let first = self.leaves.len();
        let (shape, element) = match options {
            [] => (Shape::Absent, None),
            [only] => self.single(name, only, repetition, levels).map(|(shape, element)| (shape, Some(element)))?,
            _ => {
                let (_, tag) = self.single("type", &Type::Text, Repetition::REQUIRED, levels)?;
                let (mut members, mut elements) = (Vec::new(), vec![tag]);
                let labels: Vec<&str> = options.iter().map(Type::member_name).collect();
                for (label, option) in names::distinct(&labels, &[], str::to_owned).into_iter().zip(options) {
                    let (node, element) = self.node(&label, std::slice::from_ref(option), true, levels)?;
                    members.push((label, node));
                    elements.extend(element);
                }
                (Shape::Union(members), Some(group(name, repetition, None, elements)?))
            }
        };
        Ok((
            Node {
                tagged: false,
                null_branch: None,
                definition: levels.definition,
                columns: first..self.leaves.len(),
                shape,
            },
            element,
        ))
    }

    fn single(&mut self, name: &str, kind: &Type, repetition: Repetition, levels: Levels) -> Built<(Shape, TypePtr)> {
        let key = Slot::required(Type::Text);
        let (logical, entry_name, entry) = match kind {
            Type::Record(record) => {
                let (nodes, elements) = self.fields(&record.fields, levels)?;
                return Ok((Shape::Group(nodes), group(name, repetition, None, elements)?));
            }
            Type::Array(items) => (LogicalType::List, "list", vec![("element", &**items)]),
            Type::Map(values) if values.columns == 0 => return Err(no_columns(name)),
            Type::Map(values) => (LogicalType::Map, "key_value", vec![("key", &key), ("value", &**values)]),
            scalar => return self.leaf(name, scalar, repetition, levels),
        };
        let inside = Levels { definition: levels.definition + 1, repetition: levels.repetition + 1 };
        let (entry, elements) = self.slots(entry, inside)?;
        let repeated = group(entry_name, Repetition::REPEATED, None, elements).map_err(|_| no_columns(name))?;
        Ok((
            Shape::Repeated { repetition: inside.repetition, entry },
            group(name, repetition, Some(logical), vec![repeated])?,
        ))
    }

    fn leaf(&mut self, name: &str, scalar: &Type, repetition: Repetition, levels: Levels) -> Built<(Shape, TypePtr)> {
        let (kind, logical) = stored_as(scalar);
        let physical = match kind {
            LeafKind::Boolean => Physical::BOOLEAN,
            LeafKind::Int32 => Physical::INT32,
            LeafKind::Int64 => Physical::INT64,
            LeafKind::Float => Physical::FLOAT,
            LeafKind::Double => Physical::DOUBLE,
            LeafKind::Text | LeafKind::Binary => Physical::BYTE_ARRAY,
            LeafKind::Fixed(_) | LeafKind::Decimal(_) => Physical::FIXED_LEN_BYTE_ARRAY,
        };
        let mut element =
            Element::primitive_type_builder(name, physical).with_repetition(repetition).with_logical_type(logical);
        if let LeafKind::Fixed(size) | LeafKind::Decimal(size) = kind {
            element = element.with_length(size as i32);
        }
        if let Type::Decimal { precision, scale, .. } = *scalar {
            element = element.with_precision(precision as i32).with_scale(scale as i32);
        }
        self.leaves.push(Leaf { kind, max_definition: levels.definition, max_repetition: levels.repetition });
        let shape = match scalar {
            Type::Enum(symbols) => Shape::Enum(symbols.clone()),
            Type::Decimal { fixed: false, .. } => Shape::SizedDecimal,
            _ => Shape::Leaf(kind),
        };
        Ok((shape, Arc::new(element.build()?)))
    }
}

fn stored_as(scalar: &Type) -> (LeafKind, Option<LogicalType>) {
    let in_unit = |unit| if unit == Unit::Millis { TimeUnit::MILLIS } else { TimeUnit::MICROS };
    match *scalar {
        Type::Boolean => (LeafKind::Boolean, None),
        Type::Int => (LeafKind::Int32, None),
        Type::Long => (LeafKind::Int64, None),
        Type::Float => (LeafKind::Float, None),
        Type::Double => (LeafKind::Double, None),
        Type::Bytes => (LeafKind::Binary, None),
        Type::Fixed(size) => (LeafKind::Fixed(size), None),
        Type::Date => (LeafKind::Int32, Some(LogicalType::Date)),
        Type::Timestamp { zoned, unit, source } => {
            // Upstream marks even a timestamp without a zone as UTC, and tables depend on that.
            let is_adjusted_to_u_t_c = zoned || source == crate::schema::Source::Catalog;
            (LeafKind::Int64, Some(LogicalType::Timestamp { is_adjusted_to_u_t_c, unit: in_unit(unit) }))
        }
        Type::Time { unit, .. } => (
            if unit == Unit::Millis { LeafKind::Int32 } else { LeafKind::Int64 },
            Some(LogicalType::Time { is_adjusted_to_u_t_c: true, unit: in_unit(unit) }),
        ),
        Type::Decimal { precision, scale, size, .. } => {
            (LeafKind::Decimal(size), Some(LogicalType::Decimal { scale: scale as i32, precision: precision as i32 }))
        }
        _ => (LeafKind::Text, Some(LogicalType::String)),
    }
}

fn group(name: &str, repetition: Repetition, logical: Option<LogicalType>, fields: Vec<TypePtr>) -> Built<TypePtr> {
    if fields.is_empty() {
        return Err(no_columns(name));
    }
    Element::group_type_builder(name)
        .with_repetition(repetition)
        .with_logical_type(logical)
        .with_fields(fields)
        .build()
        .map(Arc::new)
}

fn no_columns(name: &str) -> ParquetError {
    ParquetError::General(format!("the field {name} holds nothing but nulls"))
}

impl LeafKind {
    /// The bytes of each value; `None` where a length stands in front of each.
    #[inline]
    pub fn width(self) -> Option<usize> {
        match self {
            LeafKind::Boolean => Some(1),
            LeafKind::Int32 | LeafKind::Float => Some(4),
            LeafKind::Int64 | LeafKind::Double => Some(8),
            LeafKind::Fixed(size) | LeafKind::Decimal(size) => Some(size),
            LeafKind::Text | LeafKind::Binary => None,
        }
    }
}
