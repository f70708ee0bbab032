//! The settings of one stream's Iceberg table.

use std::fmt;

use serde_json::Value;

use super::section::Section;
use super::validate::is_blank;
use crate::error::Result;

const TERM_FORMS: &str = "each entry must be a column, or text like day(created_at), \
    bucket(16, id) or truncate(4, name). The transforms of a time are year, month, day and hour";

/// The steps from a record to one of its fields.
pub type FieldPath = Vec<String>;

#[derive(Debug, Clone, Default)]
pub struct TableSettings {
    pub deduplicate: bool,
    pub partition_by: Vec<PartitionTerm>,
    /// If it is empty, the source's key counts.
    pub primary_key: Vec<FieldPath>,
    pub cursor_field: Option<FieldPath>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartitionTerm {
    pub transform: PartitionTransform,
    pub path: FieldPath,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartitionTransform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
    Truncate(u32),
}

impl TableSettings {
    /// What `section` leaves unset comes from `base`, which is `None` unless the format is Iceberg.
    pub(super) fn parse(section: &Section, base: Option<&Self>) -> Result<Option<Self>> {
        let deduplicate = section.get("deduplicate")?;
        let partition_by = parse_partition_by(section)?;
        let (primary_key, cursor_field) = if section.is_root() {
            warn_of_misplaced(section);
            (Vec::new(), None)
        } else {
            (
                parse_key(section)?,
                section.text("cursor_field")?.as_deref().map(steps),
            )
        };
        let Some(base) = base else {
            let given = [
                ("deduplicate", deduplicate == Some(true)),
                (
                    "partition_by",
                    partition_by.is_some_and(|terms| !terms.is_empty()),
                ),
                ("primary_key", !primary_key.is_empty()),
                ("cursor_field", cursor_field.is_some()),
            ];
            for (key, _) in given.iter().filter(|(_, is_given)| *is_given) {
                section.warn(key, "has no effect, since the format is not Iceberg");
            }
            return Ok(None);
        };
        Ok(Some(Self {
            deduplicate: deduplicate.unwrap_or(base.deduplicate),
            partition_by: partition_by.unwrap_or_else(|| base.partition_by.clone()),
            primary_key,
            cursor_field,
        }))
    }
}

fn warn_of_misplaced(root: &Section) {
    for key in ["primary_key", "cursor_field"] {
        if root.has(key) && root.value(key).is_some() {
            let reason = "has no effect at the top level. Move it into an entry of \
                stream_overrides, whose stream may be *";
            root.warn(key, reason);
        }
    }
}

fn steps(path: &str) -> FieldPath {
    path.trim().split('.').map(str::to_owned).collect()
}

fn entries<'a>(section: &Section<'a>, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    section.list(key).iter().filter(|entry| !is_blank(entry))
}

fn parse_key(section: &Section) -> Result<Vec<FieldPath>> {
    let path = |entry: &Value| {
        entry.as_str().map(steps).ok_or_else(|| {
            let reason = format!("holds {entry}, but each entry must be text like id or shop.id");
            section.invalid("primary_key", reason)
        })
    };
    entries(section, "primary_key").map(path).collect()
}

fn parse_partition_by(section: &Section) -> Result<Option<Vec<PartitionTerm>>> {
    const KEY: &str = "partition_by";
    if section.value(KEY).is_none() {
        return Ok(None);
    }
    let mut terms = Vec::new();
    for entry in entries(section, KEY) {
        let invalid = |problem| section.invalid(KEY, format!("holds {entry}, but {problem}"));
        let term = entry.as_str().and_then(PartitionTerm::parse);
        let term = term.ok_or_else(|| invalid(TERM_FORMS))?;
        if terms.iter().any(|earlier| term.repeats(earlier)) {
            return Err(invalid(
                "an earlier entry divides that column in the same way. Keep one",
            ));
        }
        terms.push(term);
    }
    Ok(Some(terms))
}

impl PartitionTerm {
    fn parse(text: &str) -> Option<Self> {
        use PartitionTransform::{Bucket, Day, Hour, Identity, Month, Truncate, Year};
        let text = text.trim();
        let Some((name, rest)) = text.split_once('(') else {
            return Self::of(Identity, text);
        };
        let arguments = rest.strip_suffix(')')?;
        // Spark's SQL has the plurals, and Trino's puts the number last.
        let with_number = |transform: fn(u32) -> PartitionTransform| {
            let number = |text: &str| text.trim().parse::<i32>().ok().filter(|number| *number > 0);
            let first = arguments
                .split_once(',')
                .and_then(|(size, path)| Some((number(size)?, path)));
            let last = arguments
                .rsplit_once(',')
                .and_then(|(path, size)| Some((number(size)?, path)));
            let (size, path) = first.or(last)?;
            Self::of(transform(size.unsigned_abs()), path)
        };
        match name.trim().to_ascii_lowercase().as_str() {
            "identity" => Self::of(Identity, arguments),
            "year" | "years" => Self::of(Year, arguments),
            "month" | "months" => Self::of(Month, arguments),
            "day" | "days" => Self::of(Day, arguments),
            "hour" | "hours" => Self::of(Hour, arguments),
            "bucket" => with_number(Bucket),
            "truncate" => with_number(Truncate),
            _ => None,
        }
    }

    fn of(transform: PartitionTransform, path: &str) -> Option<Self> {
        (!path.trim().is_empty()).then(|| Self {
            transform,
            path: steps(path),
        })
    }

    /// Iceberg allows a column only one transform of its time.
    fn repeats(&self, other: &Self) -> bool {
        let are_times = self.transform.is_temporal() && other.transform.is_temporal();
        self.path == other.path && (self.transform == other.transform || are_times)
    }
}

impl PartitionTransform {
    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }
}

impl fmt::Display for PartitionTerm {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let path = self.path.join(".");
        match self.transform {
            PartitionTransform::Identity => write!(out, "{path}"),
            PartitionTransform::Year => write!(out, "year({path})"),
            PartitionTransform::Month => write!(out, "month({path})"),
            PartitionTransform::Day => write!(out, "day({path})"),
            PartitionTransform::Hour => write!(out, "hour({path})"),
            PartitionTransform::Bucket(count) => write!(out, "bucket({count}, {path})"),
            PartitionTransform::Truncate(width) => write!(out, "truncate({width}, {path})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_read_as_each_engine_spells_them() {
        let read = |text| PartitionTerm::parse(text).map(|term| term.to_string());
        for (text, expected) in [
            (" shop.country ", "shop.country"),
            ("DAYS( at )", "day(at)"),
            ("bucket(16,id)", "bucket(16, id)"),
            ("bucket(id, 16)", "bucket(16, id)"),
            ("truncate (4, a, b)", "truncate(4, a, b)"),
            ("identity(price (usd))", "price (usd)"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected));
        }
        for text in [
            "day()",
            "day(at",
            "week(at)",
            "bucket(id)",
            "bucket(0, id)",
            "bucket(2147483648, id)",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
