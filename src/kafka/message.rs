//! A Kafka message, wherever its bytes lie.

use std::fmt;

#[derive(Debug, Clone, Default)]
pub struct Message<'a> {
    pub partition: i32,
    pub offset: i64,
    /// In milliseconds since 1970.
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
}

/// A name and a value. A name may repeat.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// The two parts that a converter reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Key,
    Value,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl<'a> Message<'a> {
    pub fn part(&self, part: Part) -> Option<&'a [u8]> {
        match part {
            Part::Key => self.key,
            Part::Value => self.value,
        }
    }
}
