//! A Kafka message, wherever its bytes lie.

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
