//! Warnings about the names of one stream's columns.

use indexmap::IndexMap;

use crate::schema::{Field, Slot, Style, Type, names};
use crate::telemetry::{Examples, listed};
use crate::value::{Path, cut_to};

/// The most bytes of a path that a warning shows.
const MAX_PATH: usize = 200;

#[derive(Default)]
pub struct ColumnReview {
    /// Fields that are cleaned to one name.
    alike: Examples,
    /// Fields whose column has no letter or digit.
    blank: Examples,
    /// Fields that are named like a metadata column.
    reserved: Examples,
    /// Columns that differ only in case.
    same_but_for_case: Examples,
}

/// A field of one object.
struct Name<'a> {
    key: &'a str,
    /// Its name in the file, unless another field has that too.
    spelled: String,
    column: &'a str,
}

impl ColumnReview {
    /// For the top-level fields of a text format, which are not cleaned.
    pub fn of_names(keys: Vec<&str>, reserved: &[&str]) -> Self {
        let columns = names::distinct(&keys, reserved, str::to_owned);
        let names = keys.iter().zip(&columns).map(|(key, column)| Name {
            key,
            spelled: (*key).to_owned(),
            column,
        });
        let mut review = Self::default();
        review.add_object(&Path::Root, &names.collect::<Vec<_>>(), reserved);
        review
    }

    pub fn of_fields(fields: &[Field], reserved: &[&str], style: Style) -> Self {
        let mut review = Self::default();
        review.add_fields(&Path::Root, fields, reserved, style);
        review
    }

    fn add_fields(&mut self, path: &Path, fields: &[Field], reserved: &[&str], style: Style) {
        let names = fields.iter().map(|field| Name {
            key: &field.key,
            spelled: style.spell(&field.key),
            column: &field.column,
        });
        self.add_object(path, &names.collect::<Vec<_>>(), reserved);
        for field in fields {
            self.add_slot(&Path::Field(path, &field.key), &field.slot, style);
        }
    }

    fn add_slot(&mut self, path: &Path, slot: &Slot, style: Style) {
        for option in &slot.options {
            match option {
                Type::Record(record) => self.add_fields(path, &record.fields, &[], style),
                Type::Array(items) | Type::Map(items) => {
                    self.add_slot(&Path::Index(path, 0), items, style)
                }
                _ => {}
            }
        }
    }

    fn add_object(&mut self, parent: &Path, names: &[Name], reserved: &[&str]) {
        let path = |name: &str| cut_to(MAX_PATH, format_args!("{:#}", Path::Field(parent, name)));
        let renamed = |name: &Name| {
            format!(
                "{} (as {})",
                path(name.key),
                cut_to(MAX_PATH, format_args!("{}", name.column))
            )
        };
        let mut by_spelling = IndexMap::<&str, Vec<&Name>>::new();
        let mut by_letters: IndexMap<String, Vec<&str>> = reserved
            .iter()
            .map(|&name| (name.to_owned(), vec![name]))
            .collect();
        for name in names {
            by_spelling.entry(&name.spelled).or_default().push(name);
            by_letters
                .entry(name.column.to_lowercase())
                .or_default()
                .push(name.column);
        }
        for (spelled, group) in by_spelling {
            match group[..] {
                _ if reserved.contains(&spelled) => {
                    self.reserved.extend(group.iter().map(|name| renamed(name)))
                }
                [only] if only.key != spelled && !spelled.contains(char::is_alphanumeric) => {
                    self.blank.push(renamed(only))
                }
                [_] => {}
                _ => self.alike.extend(group.iter().map(|name| renamed(name))),
            }
        }
        for group in by_letters.into_values().filter(|group| group.len() > 1) {
            self.same_but_for_case
                .push(listed(group.into_iter().map(path)).replace(", ", " and "));
        }
    }

    pub fn warnings(&self, stream: &str) -> Vec<String> {
        let kinds = [
            (
                &self.alike,
                "cleaning gives several fields one name, so they are numbered",
                "When the source adds such a field, the numbers can shift, and a column then \
                 changes its meaning. Set preserve_names to give each a name of its own.",
            ),
            (
                &self.blank,
                "cleaning leaves these fields no letter or digit",
                "Set preserve_names to give each a name of its own.",
            ),
            (
                &self.reserved,
                "these fields are named like a metadata column, and are renamed",
                "To keep their names, set metadata_columns to false.",
            ),
            (
                &self.same_but_for_case,
                "these columns differ only in case",
                "Athena, Trino, Spark and DuckDB ignore case, and will refuse or confuse them. \
                 preserve_names does not change that: rename or deselect one at the source.",
            ),
        ];
        let found = kinds
            .into_iter()
            .filter(|(examples, ..)| !examples.is_empty());
        found
            .map(|(examples, problem, remedy)| {
                format!("Stream {stream}: {problem}: {examples}. {remedy}")
            })
            .collect()
    }
}
