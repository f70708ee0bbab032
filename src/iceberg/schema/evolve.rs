//! Walks a stream's fields beside a table's columns, and changes each side to fit the other.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, StructType, Type as TableType,
};

use super::inner::{inner_names, inner_steps, is_within};
use super::notes::ColumnNotes;
use super::types::{describe, has_text_keys, primitive_of, short_name, type_of, widens};
use crate::error::{Error, Result};
use crate::format::RESCUED;
use crate::schema::{Field, JsonShape, RecordType, Slot, Type, names};

/// What decides a column's fate. Paths are the source's names with dots between them.
#[derive(Default)]
pub struct Rules {
    /// The result is to have the stream's columns alone, each with the stream's type.
    pub replaces: bool,
    /// The stream's types are only those of its values so far.
    pub is_inferred: bool,
    /// A key may come as text for no other reason than that a message's key is read so.
    pub has_message_keys: bool,
    /// The paths that `column_types` names.
    pub pinned: HashSet<String>,
    pub key: HashSet<String>,
    /// The paths of the key, the cursor and the partitions.
    pub essential: HashSet<String>,
    /// The ids that a spec or a sort order names. Engines cannot read a table that has lost one.
    pub anchors: HashSet<i32>,
}

pub struct Evolver<'a> {
    pub rules: &'a Rules,
    pub notes: ColumnNotes,
    pub last_id: i32,
    /// In lower case, the full names that a new column cannot have, beside those of its siblings.
    pub taken: HashSet<String>,
    pub warnings: Vec<String>,
    /// The paths of the fields that will not be written as the stream has them.
    pub converted: Vec<String>,
    /// Some of their values may not fit.
    pub is_lossy: bool,
}

/// Where a struct is.
#[derive(Clone, Default)]
pub struct Place {
    /// In the source, with a dot at the end unless it is the record.
    source: String,
    /// In the table, likewise.
    column: String,
}

/// A column, and the place among the stream's fields of the one that fills it.
struct Pair {
    column: NestedField,
    field: Option<usize>,
    is_new: bool,
}

fn text() -> TableType {
    TableType::Primitive(PrimitiveType::String)
}

impl Evolver<'_> {
    /// Returns a struct's new columns, and gives `fields` their names and types. New ids are given
    /// in the order of Iceberg's own, so that a catalog which numbers a new table agrees.
    pub fn fit_struct(
        &mut self,
        columns: &[NestedFieldRef],
        fields: &mut [Field],
        place: &Place,
    ) -> Result<Vec<NestedFieldRef>> {
        for field in fields.iter_mut() {
            self.make_storable(field, place);
        }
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
        for Pair {
            column,
            field,
            is_new,
        } in &mut pairs
        {
            let Some(field) = field.map(|index| &mut fields[index]) else {
                self.relax(column, &format!("{}{}", place.column, column.name));
                continue;
            };
            let inner = Place {
                source: format!("{}{}", place.source, field.key),
                column: format!("{}{}", place.column, column.name),
            };
            let conversions = self.converted.len();
            self.fit_slot(column, *is_new, &mut field.slot, &inner)?;
            field.column.clone_from(&column.name);
            if self.converted.len() > conversions {
                // It is encoded for the type that the field no longer has.
                field.default = None;
            }
        }
        Ok(pairs
            .into_iter()
            .map(|pair| Arc::new(pair.column))
            .collect())
    }

    /// A supplied schema can have unions, and decimals that are too long.
    fn make_storable(&mut self, field: &mut Field, place: &Place) {
        fn visit(slot: &mut Slot) -> bool {
            let replacement = match &mut slot.options[..] {
                [] | [Type::Record(_)] => return false,
                [Type::Array(items) | Type::Map(items)] => return visit(items),
                [only] if primitive_of(only).is_some() => return false,
                [_] => Type::Text,
                _ => Type::Json(JsonShape::Unknown),
            };
            *slot = Slot::nullable(vec![replacement]);
            true
        }
        if visit(&mut field.slot) {
            field.default = None;
            self.converted
                .push(format!("{}{}", place.source, field.key));
        }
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

    /// Whether a column cannot take the type of `slot`. The members of a struct count for themselves.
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

    fn has_anchor(&self, column: &NestedField) -> bool {
        self.rules.anchors.contains(&column.id)
            || matches!(&*column.field_type, TableType::Struct(members) if members.fields().iter().any(|member| self.has_anchor(member)))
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
            "column_types gives {path} a type that Iceberg cannot widen {old_type} to, so its values \
             so far stay in the column {name}, and new ones go to a new column."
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

    fn next_id(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }

    /// Another writer's table may require a value that we do not always have.
    fn relax(&mut self, column: &mut NestedField, name: &str) {
        if std::mem::take(&mut column.required) {
            self.warnings.push(format!(
                "its column {name} was required, and is made optional, since records may lack it. \
                 An optional column cannot be an identifier field."
            ));
        }
    }

    /// A new column has no type yet. `place` is the column's own, with no dot at its end.
    fn fit_slot(
        &mut self,
        column: &mut NestedField,
        is_new: bool,
        slot: &mut Slot,
        place: &Place,
    ) -> Result<()> {
        let Some(mut kind) = slot.options.first().cloned() else {
            return Ok(());
        };
        if is_new {
            *column.field_type = self.outline(&kind);
            if matches!(kind, Type::Json(_)) {
                self.notes.json.insert(column.id);
            }
        }
        let inside = |step: &str| Place {
            source: place.source.clone(),
            column: format!("{}.{step}", place.column),
        };
        let is_fitted = match (&mut *column.field_type, &mut kind) {
            (TableType::Struct(members), Type::Record(record)) => {
                let inner = Place {
                    source: format!("{}.", place.source),
                    ..inside("")
                };
                let (mut fields, is_supplied) =
                    (std::mem::take(&mut record.fields), record.index.is_supplied);
                *members =
                    StructType::new(self.fit_struct(members.fields(), &mut fields, &inner)?);
                **record = RecordType::new(fields);
                record.index.is_supplied = is_supplied;
                true
            }
            (TableType::List(list), Type::Array(items)) => {
                self.fit_slot(
                    Arc::make_mut(&mut list.element_field),
                    is_new,
                    items,
                    &inside("element"),
                )?;
                true
            }
            (TableType::Map(map), Type::Map(values)) if has_text_keys(&map.key_field) => {
                self.fit_slot(
                    Arc::make_mut(&mut map.value_field),
                    is_new,
                    values,
                    &inside("value"),
                )?;
                true
            }
            (TableType::Primitive(own), kind) => {
                self.fit_primitive(column.id, own, kind, &place.source)
            }
            _ => false,
        };
        *slot = match is_fitted {
            true => Slot::new(vec![kind], slot.null_branch, slot.tagged),
            false => Slot::nullable(vec![self.convert(column, &kind, &place.source)?]),
        };
        if slot.null_branch.is_some() {
            self.relax(column, &place.column);
        }
        Ok(())
    }

    /// A new column's type, down to the next struct, which is still empty.
    fn outline(&mut self, kind: &Type) -> TableType {
        match kind {
            Type::Record(_) => TableType::Struct(StructType::new(Vec::new())),
            Type::Array(_) => TableType::List(ListType::new(
                NestedField::list_element(self.next_id(), text(), false).into(),
            )),
            Type::Map(_) => TableType::Map(MapType::optional(
                self.next_id(),
                text(),
                self.next_id(),
                text(),
            )),
            scalar => primitive_of(scalar).map_or_else(text, TableType::Primitive),
        }
    }

    /// Widens the column if that is enough, and tells whether it then takes `kind` as it is.
    fn fit_primitive(&mut self, id: i32, own: &mut PrimitiveType, kind: &Type, path: &str) -> bool {
        match primitive_of(kind) {
            Some(wanted) if widens(own, &wanted) => *own = wanted,
            Some(wanted) if wanted == *own => {}
            _ => return false,
        }
        let is_json = matches!(kind, Type::Json(_));
        if self.rules.pinned.contains(path) {
            _ = if is_json {
                self.notes.json.insert(id)
            } else {
                self.notes.json.remove(&id)
            };
        }
        // Objects and arrays have the same text either way.
        is_json == self.notes.json.contains(&id)
            || matches!(kind, Type::Json(JsonShape::Object | JsonShape::Array))
    }

    /// The column keeps its type. Returns the one that its values are then written as.
    fn convert(&mut self, column: &NestedField, wanted: &Type, path: &str) -> Result<Type> {
        let source = |column: &NestedField| {
            // No key is this, so a column that has been replaced stays null.
            let key = self
                .notes
                .source_of(column)
                .map_or_else(|| format!("\0{}", column.id), str::to_owned);
            (key, self.notes.json.contains(&column.id))
        };
        let kind = type_of(column, &source).ok_or_else(|| {
            Error::config(format!(
                "The table's column for {path} is of the type {}, which cannot be written. Rename \
                 or drop that column.",
                column.field_type
            ))
        })?;
        self.converted.push(path.to_owned());
        let is_safe = holds_all(&kind, wanted, self.rules.is_inferred);
        // A key that does not fit fails the run, so there is nothing to rescue.
        let is_lossy = !is_safe && !self.rules.key.contains(path);
        self.is_lossy |= is_lossy;
        let is_message_key = self.rules.has_message_keys
            && self.rules.key.contains(path)
            && matches!(wanted, Type::Text);
        if is_lossy || !(self.rules.is_inferred || is_message_key) {
            let effect = match is_lossy {
                true => format!(
                    "Values are converted where that takes no guess. The others are null, and are kept in {RESCUED}"
                ),
                false if is_safe => "Values are converted".to_owned(),
                false => "Values are converted, and a record whose key does not fit is refused"
                    .to_owned(),
            };
            let remedy = match self.has_anchor(column) {
                true => {
                    "A partition column's type changes only with a refresh in Airbyte, or in a new table"
                }
                false => {
                    "To change the column's type, name the type in column_types, or refresh the stream in Airbyte"
                }
            };
            self.warnings.push(format!(
                "its column {path} is {}, but the source's field is now {}. {effect}. {remedy}.",
                describe(&kind),
                describe(wanted)
            ));
        }
        Ok(kind)
    }
}

/// Whether a column that is written as `own` has room for every value of `wanted`.
fn holds_all(own: &Type, wanted: &Type, is_inferred: bool) -> bool {
    match (own, wanted) {
        (Type::Text | Type::Json(_), _) | (Type::Double, Type::Int) => true,
        // JSON does not tell 1 from 1.0, and an empty array or object says nothing of its members.
        (Type::Double, Type::Long)
        | (Type::Array(_), Type::Json(JsonShape::Array))
        | (Type::Record(_) | Type::Map(_), Type::Json(JsonShape::Object)) => is_inferred,
        _ => primitive_of(wanted)
            .zip(primitive_of(own))
            .is_some_and(|(from, to)| widens(&from, &to)),
    }
}
