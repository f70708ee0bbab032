//! Reads a value of one of the commonest types, in its usual form, from the front of a text.

use super::temporal;
use crate::json::reader;
use crate::schema::Plain;

pub enum PlainValue<'a> {
    /// It is the first `length` bytes of `onward`.
    Text {
        length: usize,
        onward: &'a [u8],
    },
    Boolean(bool),
    Double(f64),
    /// An integer, or an instant in microseconds.
    Long(i64),
    Days(i64),
}

impl<'a> PlainValue<'a> {
    /// Gives the value to `take`, and returns the text after it. Each kind has its own call, so
    /// that an inlined `take` need not tell them apart again.
    #[inline(always)]
    pub fn read(plain: Plain, text: &'a [u8], take: impl FnOnce(Self)) -> Option<&'a [u8]> {
        match plain {
            Plain::No => None,
            Plain::Text => {
                let (string, rest) = reader::plain_string(text)?;
                let (length, onward) = (string.len(), &text[1..]);
                take(Self::Text { length, onward });
                Some(rest)
            }
            Plain::Boolean => {
                let (value, rest) = reader::boolean(text)?;
                take(Self::Boolean(value));
                Some(rest)
            }
            Plain::Double => {
                let (value, rest) = reader::short_double(text)?;
                take(Self::Double(value));
                Some(rest)
            }
            Plain::Long => {
                let (value, rest) = reader::integer(text)?;
                take(Self::Long(value));
                Some(rest)
            }
            Plain::Date => {
                let (string, rest) = reader::plain_string(text)?;
                take(Self::Days(temporal::usual_days(string)?));
                Some(rest)
            }
            Plain::Instant => {
                let (string, rest) = reader::plain_string(text)?;
                take(Self::Long(temporal::usual_micros(string)?));
                Some(rest)
            }
        }
    }
}
