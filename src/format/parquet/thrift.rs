//! As much of Thrift's compact protocol as a Parquet footer needs.
//!
//! The `parquet` crate writes a footer only from a tree of all row groups, which takes some 600
//! bytes for each column chunk. A footer that is written group by group can wait in the spill file.

use crate::value::wire::{push_long, push_varint};

#[derive(Clone, Copy)]
pub enum Kind {
    True = 1,
    False = 2,
    I32 = 5,
    I64 = 6,
    Binary = 8,
    List = 9,
    Struct = 12,
}

/// Writes the fields of one struct. Their ids must rise, by at most 15 at a time.
pub struct Fields<'a> {
    pub out: &'a mut Vec<u8>,
    last_id: u8,
}

/// Appends a whole struct.
pub fn push_struct(out: &mut Vec<u8>, write: impl FnOnce(&mut Fields)) {
    write(&mut Fields::after(0, out));
    out.push(0);
}

pub fn push_binary(bytes: &[u8], out: &mut Vec<u8>) {
    push_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Appends what stands in front of a list's elements.
pub fn push_list_header(kind: Kind, length: usize, out: &mut Vec<u8>) {
    const LONG: usize = 15;
    out.push((length.min(LONG) as u8) << 4 | kind as u8);
    if length >= LONG {
        push_varint(length as u64, out);
    }
}

impl<'a> Fields<'a> {
    /// Goes on with a struct whose last field had the id `last_id`.
    pub fn after(last_id: u8, out: &'a mut Vec<u8>) -> Self {
        Self { out, last_id }
    }

    /// The caller appends the value.
    pub fn header(&mut self, id: u8, kind: Kind) {
        self.out.push((id - self.last_id) << 4 | kind as u8);
        self.last_id = id;
    }

    pub fn boolean(&mut self, id: u8, value: bool) {
        self.header(id, if value { Kind::True } else { Kind::False });
    }

    pub fn i32(&mut self, id: u8, value: i32) {
        self.header(id, Kind::I32);
        push_long(value.into(), self.out);
    }

    pub fn i64(&mut self, id: u8, value: u64) {
        self.header(id, Kind::I64);
        push_long(value as i64, self.out);
    }

    pub fn binary(&mut self, id: u8, bytes: &[u8]) {
        self.header(id, Kind::Binary);
        push_binary(bytes, self.out);
    }

    pub fn structure(&mut self, id: u8, write: impl FnOnce(&mut Fields)) {
        self.header(id, Kind::Struct);
        push_struct(self.out, write);
    }

    pub fn boolean_list(&mut self, id: u8, values: impl ExactSizeIterator<Item = bool>) {
        self.list(id, Kind::True, values.len());
        let byte = |value| if value { Kind::True } else { Kind::False } as u8;
        self.out.extend(values.map(byte));
    }

    /// The caller appends the elements.
    pub fn list(&mut self, id: u8, kind: Kind, length: usize) {
        self.header(id, Kind::List);
        push_list_header(kind, length, self.out);
    }
}
