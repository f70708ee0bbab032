//! The top-level fields of plain JSON that a transform has made times of.

use indexmap::IndexMap;

use crate::connect::{Logical, Time, Value};

/// Each has JSON Schema's `format` for it. A field that has also held another value has none, so
/// that it keeps its inferred type and no value is nulled.
#[derive(Clone, Default, PartialEq)]
pub struct TimeColumns(IndexMap<String, Option<&'static str>>);

impl TimeColumns {
    pub fn formats(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let columns = self.0.iter();
        columns.filter_map(|(name, format)| Some((name.as_str(), (*format)?)))
    }

    pub fn fit(&self, row: &Value) -> bool {
        formats_in(row).all(|(name, format)| match self.0.get(name) {
            Some(known) => known.is_none() || *known == format,
            None => format.is_none(),
        })
    }

    pub fn widen(&mut self, row: &Value) {
        for (name, format) in formats_in(row) {
            match self.0.get_mut(name) {
                Some(known) => *known = format.filter(|_| *known == format),
                None if format.is_some() => _ = self.0.insert(name.to_owned(), format),
                None => {}
            }
        }
    }
}

fn formats_in<'a>(row: &'a Value) -> impl Iterator<Item = (&'a str, Option<&'static str>)> {
    let members = match row {
        Value::Struct(members) => &members[..],
        _ => &[],
    };
    let present = members.iter().filter(|(_, value)| !value.is_null());
    present.map(|(name, value)| (&**name, format_of(value)))
}

/// `None` unless it is a time that a column can read from its text.
fn format_of(value: &Value) -> Option<&'static str> {
    let Value::Logical(logical, count) = value else {
        return None;
    };
    let (time, _) = Time::read(*logical, count)?;
    time.is_in_range().then_some(match logical {
        Logical::Date => "date",
        Logical::Time(_) => "time",
        _ => "date-time",
    })
}
