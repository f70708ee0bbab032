//! Finds the column of each of a struct's fields, and names the columns that are new or replaced.

use foldhash::{HashMap, HashSet};
use iceberg::spec::{NestedField, NestedFieldRef, Type as TableType};

use super::evolver::{Evolver, Place, text};
use super::inner::{inner_names, inner_steps, is_within};
use super::types::{has_text_keys, primitive_of, short_name, widens};
use crate::error::{Error, Result};
use crate::schema::{Field, Slot, Type, names};

/// A column, and the place among the stream's fields of the one that fills it.
pub struct Pair {
    pub column: NestedField,
    pub field: Option<usize>,
    pub is_new: bool,
}

impl Evolver<'_> {
    /// Returns the columns that the struct is to have, in their order.
    pub(super) fn pair_all(
        &mut self,
        columns: &[NestedFieldRef],
        fields: &[Field],
        place: &Place,
    ) -> Result<Vec<Pair>> {
        let mut pairs = self.pair(columns, fields, place)?;
        if self.rules.replaces {
            pairs.retain(|pair| pair.field.is_some() || self.has_anchor(&pair.column));
            let kept = pairs.iter().flat_map(|Pair { column, .. }| {
                let name = format!("{}{}", place.column, column.name).to_lowercase();
                // A struct's members are kept one by one.
                let inner = (!column.field_type.is_struct()).then(|| inner_names(column));
                let ends = inner.into_iter().flatten().chain([String::new()]);
                ends.map(move |end| format!("{name}{end}"))
            });
            self.taken.extend(kept);
        }
        self.add_missing(&mut pairs, fields, place);
        if self.rules.replaces {
            pairs.sort_by_key(|pair| pair.field.unwrap_or(usize::MAX));
        }
        Ok(pairs)
    }

    /// Finds each column's field. A column whose type must give way to its field's gets none.
    fn pair(
        &mut self,
        columns: &[NestedFieldRef],
        fields: &[Field],
        place: &Place,
    ) -> Result<Vec<Pair>> {
        let stored = fields
            .iter()
            .enumerate()
            .filter(|(_, field)| !field.slot.options.is_empty());
        let mut unpaired: HashMap<&str, usize> = stored
            .map(|(index, field)| (&*field.column, index))
            .collect();
        let mut pairs = Vec::new();
        for column in columns {
            let mut column = NestedField::clone(column);
            let mut field = self
                .notes
                .source_of(&column)
                .and_then(|name| unpaired.remove(name));
            if let Some(own) = field.map(|index| &fields[index]) {
                let path = format!("{}{}", place.source, own.key);
                if self.rules.replaces {
                    field = field.filter(|_| !self.differs(&column, &own.slot, true));
                    if field.is_none() && self.has_anchor(&column) {
                        let name = self.set_aside(&mut column, columns, place);
                        self.warnings.push(format!(
                            "{path} has a new type, and Iceberg must keep a column that files were \
                             partitioned or sorted by. So the old column stays, empty, as {name}."
                        ));
                    }
                } else if self.rules.pinned.contains(&path)
                    && self.differs(&column, &own.slot, false)
                {
                    self.retire(&mut column, &path, columns, place)?;
                    field = None;
                }
            }
            pairs.push(Pair {
                column,
                field,
                is_new: false,
            });
        }
        Ok(pairs)
    }

    /// Whether a column cannot take the type of `slot`. The members of a struct count for
    /// themselves.
    fn differs(&self, column: &NestedField, slot: &Slot, counts_json: bool) -> bool {
        match (&*column.field_type, &slot.options[..]) {
            (TableType::Struct(_), [Type::Record(_)]) => false,
            (TableType::List(list), [Type::Array(items)]) => {
                self.differs(&list.element_field, items, counts_json)
            }
            (TableType::Map(map), [Type::Map(values)]) => {
                !has_text_keys(&map.key_field)
                    || self.differs(&map.value_field, values, counts_json)
            }
            (TableType::Primitive(own), [kind]) => {
                let fits =
                    primitive_of(kind).is_some_and(|wanted| wanted == *own || widens(own, &wanted));
                !fits
                    || (counts_json
                        && matches!(kind, Type::Json(_)) != self.notes.json.contains(&column.id))
            }
            _ => true,
        }
    }

    fn retire(
        &mut self,
        column: &mut NestedField,
        path: &str,
        siblings: &[NestedFieldRef],
        place: &Place,
    ) -> Result<()> {
        let old_type = short_name(&column.field_type);
        let mut essential = self.rules.essential.iter();
        if self.has_anchor(column) || essential.any(|other| is_within(other, path)) {
            return Err(Error::config(format!(
                "The setting column_types gives {path} a type that its column of {old_type} cannot \
                 be widened to, and a key, cursor or partition column cannot be replaced. Remove \
                 that entry, or write to a new table."
            )));
        }
        // The new column takes this name, and those inside it.
        let inner = inner_names(column);
        let freed = format!("{}{}", place.column, column.name).to_lowercase();
        let name = self.set_aside(column, siblings, place);
        let is_freed = |taken: &String| {
            let rest = taken.strip_prefix(&freed);
            rest.is_some_and(|rest| rest.is_empty() || inner.iter().any(|name| name == rest))
        };
        self.taken.retain(|taken| !is_freed(taken));
        self.warnings.push(format!(
            "column_types gives {path} a type that Iceberg cannot widen {old_type} to, so its \
             values so far stay in the column {name}, and new ones go to a new column."
        ));
        Ok(())
    }

    /// Renames a column to `<name>_<type>`, after which no field fills it. Returns that name.
    fn set_aside(
        &mut self,
        column: &mut NestedField,
        siblings: &[NestedFieldRef],
        place: &Place,
    ) -> String {
        let is_sibling = |name: &str| {
            siblings
                .iter()
                .any(|other| other.name.to_lowercase() == name.to_lowercase())
        };
        let name = format!("{}_{}", column.name, short_name(&column.field_type));
        let name = self.claim_name(name, &[], place, is_sibling);
        let old_name = std::mem::replace(&mut column.name, name.clone());
        self.notes.retired.insert(column.id, old_name);
        name
    }

    fn add_missing(&mut self, pairs: &mut Vec<Pair>, fields: &[Field], place: &Place) {
        let paired: HashSet<usize> = pairs.iter().filter_map(|pair| pair.field).collect();
        let mut siblings: HashSet<String> = pairs
            .iter()
            .map(|pair| pair.column.name.to_lowercase())
            .collect();
        let wanted: HashSet<String> = fields
            .iter()
            .map(|field| field.column.to_lowercase())
            .collect();
        for (index, field) in fields.iter().enumerate() {
            if paired.contains(&index) || field.slot.options.is_empty() {
                continue;
            }
            let own = if field.column.is_empty() {
                "_"
            } else {
                &field.column
            };
            let inner = inner_steps(&field.slot);
            let name = self.claim_name(own.to_owned(), &inner, place, |name| {
                let lower = name.to_lowercase();
                siblings.contains(&lower) || (name != own && wanted.contains(&lower))
            });
            siblings.insert(name.to_lowercase());
            let column = NestedField::optional(self.next_id(), name, text());
            if column.name != field.column {
                self.notes.sources.insert(column.id, field.column.clone());
            }
            pairs.push(Pair {
                column,
                field: Some(index),
                is_new: true,
            });
        }
    }

    /// Engines ignore case, and cannot tell a column `a.b` from the member `b` of `a`. `inner`
    /// has the ends of the full names that come with the column.
    fn claim_name(
        &mut self,
        name: String,
        inner: &[String],
        place: &Place,
        is_sibling: impl Fn(&str) -> bool,
    ) -> String {
        let full = |name: &str| format!("{}{name}", place.column).to_lowercase();
        let ends = || inner.iter().map(String::as_str).chain([""]);
        let is_taken = |name: &str| {
            is_sibling(name) || ends().any(|end| self.taken.contains(&(full(name) + end)))
        };
        let name = if is_taken(&name) {
            names::with_suffix(&name, is_taken)
        } else {
            name
        };
        self.taken.extend(ends().map(|end| full(&name) + end));
        name
    }
}
