//! What the reader needs to know of each message type, with the dialect and the options applied.

use foldhash::HashMap;

use super::well_known::WellKnown;
use super::wire::WireType;
use crate::connect::logical::Logical;
use crate::connect::value::Value;

/// The column of a uint64 in our own dialect.
pub const UNSIGNED_DECIMAL: Logical = Logical::Decimal {
    precision: Some(20),
    scale: 0,
};

/// Types refer to each other by their places in these lists, so they may form cycles.
pub struct Plan {
    pub messages: Vec<MessagePlan>,
    pub enums: Vec<Symbols>,
    /// The messages at the top of the schema's own text.
    pub top_level: Vec<usize>,
}

/// The name of each number of an enum.
pub type Symbols = HashMap<i32, String>;

pub struct MessagePlan {
    pub name: String,
    /// In the order of their columns.
    pub slots: Vec<Slot>,
    /// Sorted by number.
    pub addresses: Vec<Address>,
    /// The messages that are written inside it.
    pub nested: Vec<usize>,
}

/// One field, or all the members of a oneof. At most one field of a slot has a value.
pub struct Slot {
    pub fields: Vec<FieldPlan>,
    /// The struct that holds the fields. Without one, each is a column of the message.
    pub struct_name: Option<String>,
}

/// Where the field with a number is.
#[derive(Clone, Copy)]
pub struct Address {
    pub number: u32,
    pub slot: usize,
    pub member: usize,
}

pub struct FieldPlan {
    pub name: String,
    /// Of one value, if the field repeats.
    pub wire_type: WireType,
    pub element: Element,
    pub arity: Arity,
}

pub enum Arity {
    /// It is null when absent.
    Optional,
    /// It has its zero value when absent.
    Implicit,
    /// It has proto2's declared default when absent.
    Defaulted(Value<'static>),
    Repeated,
    /// The element is the entry, a message of a key and a value.
    Map {
        as_list: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Element {
    Scalar(Scalar),
    Message(usize),
    /// A message that stands for one value.
    WellKnown(usize, WellKnown),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    /// Connect's int8 and int16 travel as an int32.
    Int8,
    Int16,
    Int32,
    Sint32,
    Uint32,
    Int64,
    Sint64,
    Uint64AsInt64,
    Uint64AsDecimal,
    Float,
    Double,
    String,
    Bytes,
    Enum(usize),
}

impl FieldPlan {
    /// Repeated numbers may come packed or not, whatever the schema says.
    pub fn accepts(&self, wire_type: WireType) -> bool {
        wire_type == self.wire_type
            || (wire_type == WireType::Delimited
                && matches!(
                    (&self.arity, self.element),
                    (Arity::Repeated, Element::Scalar(_))
                ))
    }
}
