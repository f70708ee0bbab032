//! A file's schema as the footer holds it. The field ids are those of `parquet.thrift`.

use parquet::basic::{ConvertedType, Repetition, Type as Physical};

use super::thrift::{self, Fields, Kind};
use crate::schema::Unit;

#[derive(Debug, Clone, Copy)]
pub enum Logical {
    String,
    Map,
    List,
    Decimal { precision: u32, scale: u32 },
    Date,
    Time { is_utc: bool, unit: Unit },
    Timestamp { is_utc: bool, unit: Unit },
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Annotation {
    pub logical: Option<Logical>,
    /// Iceberg's field id.
    pub id: Option<i32>,
}

/// The encoded schema. Its elements must be added parent first.
#[derive(Default)]
pub struct Schema {
    /// Encoded `SchemaElement`s.
    pub elements: Vec<u8>,
    pub element_count: usize,
    /// Each column's encoded `path_in_schema`, and where each ends.
    paths: Vec<u8>,
    path_ends: Vec<usize>,
    /// The encoded names of the open groups below the root, and where each starts.
    open_path: Vec<u8>,
    open_starts: Vec<usize>,
}

impl Schema {
    pub fn new(message_name: &str, children: usize) -> Self {
        let mut schema = Self::default();
        schema.push_element(|element| {
            element.binary(4, message_name.as_bytes());
            element.i32(5, children as i32);
        });
        schema
    }

    pub fn start_group(
        &mut self,
        name: &str,
        repetition: Repetition,
        annotation: Annotation,
        children: usize,
    ) {
        self.push_element(|element| {
            element.i32(3, repetition as i32);
            element.binary(4, name.as_bytes());
            element.i32(5, children as i32);
            annotation.write(element);
        });
        self.open_starts.push(self.open_path.len());
        thrift::push_binary(name.as_bytes(), &mut self.open_path);
    }

    pub fn end_group(&mut self) {
        let start = self.open_starts.pop().unwrap_or_default();
        self.open_path.truncate(start);
    }

    /// `length` is that of a `FIXED_LEN_BYTE_ARRAY`.
    pub fn add_column(
        &mut self,
        name: &str,
        repetition: Repetition,
        physical: Physical,
        length: Option<usize>,
        annotation: Annotation,
    ) {
        self.push_element(|element| {
            element.i32(1, physical as i32);
            if let Some(length) = length {
                element.i32(2, length as i32);
            }
            element.i32(3, repetition as i32);
            element.binary(4, name.as_bytes());
            annotation.write(element);
        });
        thrift::push_list_header(Kind::Binary, self.open_starts.len() + 1, &mut self.paths);
        self.paths.extend_from_slice(&self.open_path);
        thrift::push_binary(name.as_bytes(), &mut self.paths);
        self.path_ends.push(self.paths.len());
    }

    fn push_element(&mut self, write: impl FnOnce(&mut Fields)) {
        thrift::push_struct(&mut self.elements, write);
        self.element_count += 1;
    }

    /// Each column's path, as an encoded list.
    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.path_ends.iter().copied());
        starts
            .zip(&self.path_ends)
            .map(|(start, &end)| &self.paths[start..end])
    }

    pub fn memory(&self) -> usize {
        self.elements.capacity()
            + self.paths.capacity()
            + self.path_ends.capacity() * size_of::<usize>()
    }
}

impl Annotation {
    /// Writes the type twice: as the `converted_type` that old readers know, and as the
    /// `logicalType`.
    fn write(self, element: &mut Fields) {
        if let Some(logical) = self.logical {
            element.i32(6, logical.codes().0 as i32);
        }
        if let Some(Logical::Decimal { precision, scale }) = self.logical {
            element.i32(7, scale as i32);
            element.i32(8, precision as i32);
        }
        if let Some(id) = self.id {
            element.i32(9, id);
        }
        if let Some(logical) = self.logical {
            element.structure(10, |union| {
                union.structure(logical.codes().1, |details| logical.write_details(details))
            });
        }
    }
}

impl Logical {
    /// Its converted type, and its member of the union of logical types.
    fn codes(self) -> (ConvertedType, u8) {
        match self {
            Logical::String => (ConvertedType::UTF8, 1),
            Logical::Map => (ConvertedType::MAP, 2),
            Logical::List => (ConvertedType::LIST, 3),
            Logical::Decimal { .. } => (ConvertedType::DECIMAL, 5),
            Logical::Date => (ConvertedType::DATE, 6),
            Logical::Time {
                unit: Unit::Millis, ..
            } => (ConvertedType::TIME_MILLIS, 7),
            Logical::Time {
                unit: Unit::Micros, ..
            } => (ConvertedType::TIME_MICROS, 7),
            Logical::Timestamp {
                unit: Unit::Millis, ..
            } => (ConvertedType::TIMESTAMP_MILLIS, 8),
            Logical::Timestamp {
                unit: Unit::Micros, ..
            } => (ConvertedType::TIMESTAMP_MICROS, 8),
        }
    }

    fn write_details(self, details: &mut Fields) {
        let (is_utc, unit) = match self {
            Logical::Decimal { precision, scale } => {
                details.i32(1, scale as i32);
                details.i32(2, precision as i32);
                return;
            }
            Logical::Time { is_utc, unit } | Logical::Timestamp { is_utc, unit } => (is_utc, unit),
            _ => return,
        };
        details.boolean(1, is_utc);
        details.structure(2, |union| {
            union.structure(if unit == Unit::Millis { 1 } else { 2 }, |_| {})
        });
    }
}
