//! How one column of a Parquet file is stored.

use parquet::basic::Type as Physical;

/// A leaf of the schema, which is one column of the file.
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

impl LeafKind {
    pub fn physical(self) -> Physical {
        match self {
            LeafKind::Boolean => Physical::BOOLEAN,
            LeafKind::Int32 => Physical::INT32,
            LeafKind::Int64 => Physical::INT64,
            LeafKind::Float => Physical::FLOAT,
            LeafKind::Double => Physical::DOUBLE,
            LeafKind::Text | LeafKind::Binary => Physical::BYTE_ARRAY,
            LeafKind::Fixed(_) | LeafKind::Decimal(_) => Physical::FIXED_LEN_BYTE_ARRAY,
        }
    }

    /// Returns the size of each value in bytes, or `None` if each has its length in front.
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
