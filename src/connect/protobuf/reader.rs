//! Reads a message into a value.
//!
//! A field may occur many times and anywhere in its message, so the occurrences are first sorted by
//! column.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::column::Column;
use super::plan::{Arity, Element, FieldPlan, MessagePlan, Plan, Scalar, Slot, UNSIGNED_DECIMAL};
use super::scalar;
use super::well_known::WellKnown;
use super::wire::{Cursor, Payload};
use crate::connect::decoder::{Allowance, Notes};
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;
use crate::connect::schema::Schema;
use crate::connect::value::{Member, Value};
use crate::value::{Finding, Path};

pub fn read<'a>(
    plan: &'a Plan,
    message: usize,
    schema: &Schema,
    bytes: &'a [u8],
    notes: &mut Notes,
) -> Outcome<Value<'a>> {
    let mut reader = ProtobufReader {
        plan,
        allowance: Allowance::for_message(bytes),
        notes,
    };
    let whole = Occurrence {
        payload: Payload { bits: 0, bytes },
        ..Occurrence::default()
    };
    let members = reader.message(message, &[whole], Column::of(schema), &Path::Root)?;
    Ok(Value::Struct(members))
}

#[derive(Clone, Copy, Default)]
struct Occurrence<'a> {
    slot: usize,
    member: usize,
    is_packed: bool,
    payload: Payload<'a>,
}

struct ProtobufReader<'a, 'n> {
    plan: &'a Plan,
    allowance: Allowance,
    notes: &'n mut Notes,
}

impl<'a> ProtobufReader<'a, '_> {
    /// The parts of a message that occurs more than once are merged, as if they were one.
    fn message(
        &mut self,
        place: usize,
        parts: &[Occurrence<'a>],
        column: Column,
        path: &Path,
    ) -> Outcome<Vec<Member<'a>>> {
        let message = &self.plan.messages[place];
        self.allowance.descend()?;
        self.allowance.take(message.slots.len())?;
        let found = self.split(message, parts, path)?;
        let mut members = Vec::with_capacity(message.slots.len());
        let mut rest = &found[..];
        for (place, slot) in message.slots.iter().enumerate() {
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(|one| one.slot == place).count());
            match &slot.struct_name {
                None => self.slot(slot, own, column, &mut members, path)?,
                Some(name) if own.is_empty() => members.push((name.into(), Value::Null)),
                Some(name) => {
                    let column = column.member(members.len());
                    let mut inner = Vec::with_capacity(slot.fields.len());
                    self.slot(slot, own, column, &mut inner, &Path::Field(path, name))?;
                    members.push((name.into(), Value::Struct(inner)));
                }
            }
        }
        self.allowance.ascend();
        Ok(members)
    }

    /// The occurrences of known fields, by slot and then in the order in which they came.
    fn split(
        &mut self,
        message: &MessagePlan,
        parts: &[Occurrence<'a>],
        path: &Path,
    ) -> Outcome<Vec<Occurrence<'a>>> {
        let mut found = Vec::with_capacity(message.slots.len());
        for part in parts {
            let mut cursor = Cursor(part.payload.bytes);
            while !cursor.0.is_empty() {
                let (number, wire_type) = cursor.tag().map_err(|cause| blame(path, cause))?;
                let payload = cursor.payload(number, wire_type);
                let addresses = &message.addresses;
                let Ok(place) = addresses.binary_search_by_key(&number, |one| one.number) else {
                    payload.map_err(|cause| blame(path, cause))?;
                    let mut digits = itoa::Buffer::new();
                    let path = Path::Field(path, digits.format(number));
                    self.notes.add(Finding::NotInSchema, &path);
                    continue;
                };
                let address = addresses[place];
                let field = &message.slots[address.slot].fields[address.member];
                let path = Path::Field(path, &field.name);
                if !field.accepts(wire_type) {
                    return Err(blame(&path, "has the wrong wire type"));
                }
                found.push(Occurrence {
                    slot: address.slot,
                    member: address.member,
                    is_packed: wire_type != field.wire_type,
                    payload: payload.map_err(|cause| blame(&path, cause))?,
                });
            }
        }
        found.sort_by_key(|one| one.slot);
        Ok(found)
    }

    /// Appends a member for each field. A member of a oneof clears those that came before it.
    fn slot(
        &mut self,
        slot: &'a Slot,
        found: &[Occurrence<'a>],
        column: Column,
        members: &mut Vec<Member<'a>>,
        path: &Path,
    ) -> Outcome<()> {
        self.allowance.take(slot.fields.len() - 1)?;
        let mut runs = found.chunk_by(|one, next| one.member == next.member);
        let last = runs.next_back().unwrap_or_default();
        for (member, field) in slot.fields.iter().enumerate() {
            let is_set = last.first().is_some_and(|one| one.member == member);
            let own = if is_set { last } else { &[] };
            let column = column.member(members.len());
            let value = self.field(field, own, column, &Path::Field(path, &field.name))?;
            members.push((Cow::Borrowed(&field.name), value));
        }
        Ok(())
    }

    fn field(
        &mut self,
        field: &'a FieldPlan,
        found: &[Occurrence<'a>],
        column: Column,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        match (&field.arity, field.element) {
            (Arity::Optional, _) if found.is_empty() => Ok(Value::Null),
            (Arity::Defaulted(default), Element::Scalar(scalar)) if found.is_empty() => {
                Ok(column.describe(borrowed(default), logical_of(scalar)))
            }
            (Arity::Repeated, _) => self.list(field, found, column, path),
            (&Arity::Map { as_list }, Element::Message(entry)) => {
                self.map(entry, as_list, found, column, path)
            }
            (_, element) => self.element(element, found, column, path),
        }
    }

    fn list(
        &mut self,
        field: &FieldPlan,
        found: &[Occurrence<'a>],
        column: Column,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        let column = column.item();
        let mut items = Vec::with_capacity(found.len());
        for &one in found {
            if !one.is_packed {
                let path = Path::Index(path, items.len());
                items.push(self.element(field.element, &[one], column, &path)?);
                continue;
            }
            let mut cursor = Cursor(one.payload.bytes);
            while !cursor.0.is_empty() {
                let path = Path::Index(path, items.len());
                let payload = cursor.payload(0, field.wire_type);
                let payload = payload.map_err(|cause| blame(&path, cause))?;
                let one = Occurrence { payload, ..one };
                items.push(self.element(field.element, &[one], column, &path)?);
            }
        }
        Ok(Value::Array(items))
    }

    /// Of the entries with one key, the last wins.
    fn map(
        &mut self,
        entry: usize,
        as_list: bool,
        found: &[Occurrence<'a>],
        column: Column,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        let mut entries = IndexMap::with_hasher(foldhash::fast::RandomState::default());
        for (index, &one) in found.iter().enumerate() {
            let members = self.message(entry, &[one], column.item(), &Path::Index(path, index))?;
            entries.insert(Key::of(&members[0].1), members);
        }
        let entries = entries.into_values();
        Ok(if as_list {
            Value::Array(entries.map(Value::Struct).collect())
        } else {
            Value::Map(entries.filter_map(pair).collect())
        })
    }

    /// With no occurrence, it is the type's zero value.
    fn element(
        &mut self,
        element: Element,
        found: &[Occurrence<'a>],
        column: Column,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        match element {
            Element::Scalar(scalar) => {
                let payload = found.last().map(|one| one.payload).unwrap_or_default();
                let value = scalar::read(scalar, payload, &self.plan.enums);
                let value = value.map_err(|cause| blame(path, cause))?;
                Ok(column.describe(value, logical_of(scalar)))
            }
            Element::Message(place) => self.message(place, found, column, path).map(Value::Struct),
            Element::WellKnown(place, known) => {
                let members = self.message(place, found, column, path)?;
                self.well_known(known, members, column, path)
            }
        }
    }

    fn well_known(
        &mut self,
        known: WellKnown,
        members: Vec<Member<'a>>,
        column: Column,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        let (value, is_rounded) = known.convert(members).map_err(|cause| blame(path, cause))?;
        if is_rounded {
            self.notes.add(Finding::Rounded, path);
        }
        // Rescaling can make a long decimal of a few bytes.
        if let Value::Bytes(Cow::Owned(bytes)) = &value {
            self.allowance.take(bytes.len() / 8)?;
        }
        Ok(column.describe(value, known.logical()))
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Number(i64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Key<'a> {
    fn of(key: &Value<'a>) -> Option<Self> {
        Some(match key {
            &Value::Bool(flag) => Self::Number(flag.into()),
            &Value::Int(number) => Self::Number(number),
            Value::Text(text) => Self::Text(text.clone()),
            Value::Bytes(bytes) => Self::Bytes(bytes.clone()),
            Value::Logical(_, inner) => return Self::of(inner),
            _ => return None,
        })
    }
}

fn pair(members: Vec<Member<'_>>) -> Option<(Value<'_>, Value<'_>)> {
    let [(_, key), (_, value)] = members.try_into().ok()?;
    Some((key, value))
}

fn borrowed<'a>(value: &'a Value) -> Value<'a> {
    match value {
        Value::Text(text) => Value::Text(Cow::Borrowed(text)),
        Value::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
        number => number.clone(),
    }
}

fn logical_of(scalar: Scalar) -> Option<Logical> {
    (scalar == Scalar::Uint64AsDecimal).then_some(UNSIGNED_DECIMAL)
}

#[cold]
fn blame(path: &Path, cause: &str) -> String {
    match path {
        Path::Root => format!("it {cause}"),
        _ => format!("its field {path} {cause}"),
    }
}
