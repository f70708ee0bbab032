//! Makes the plan from descriptors.

use foldhash::{HashMap, HashSet};
use protox::prost_reflect::{
    self, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor,
};

use super::compile::{Annotations, Compiled};
use super::field_meta::FieldMeta;
use super::options::ProtobufOptions;
use super::plan::{Address, Arity, Element, FieldPlan, MessagePlan, Plan, Scalar, Slot, Symbols};
use super::well_known::{WellKnown, unsigned_bytes};
use super::wire::WireType;
use crate::connect::decoder::Dialect;
use crate::connect::value::Value;

pub fn plan(compiled: &Compiled, dialect: Dialect, options: &ProtobufOptions) -> Plan {
    let pool = compiled.file.parent_pool();
    let messages = pool.all_messages().map(|one| one.full_name().to_owned());
    let enums = pool.all_enums().map(|one| one.full_name().to_owned());
    let symbols: Vec<_> = pool.all_enums().map(|one| symbols(&one)).collect();
    let planner = Planner {
        symbols: &symbols,
        places: messages.zip(0..).chain(enums.zip(0..)).collect(),
        annotations: &compiled.annotations,
        dialect,
        options,
    };
    let messages = pool.all_messages().map(|one| planner.message(&one));
    Plan {
        messages: messages.collect(),
        top_level: planner.written(compiled.file.messages()),
        enums: symbols,
    }
}

/// Of several names for one number, the first is used.
fn symbols(enumeration: &EnumDescriptor) -> Symbols {
    let values = enumeration.enum_descriptor_proto().value.iter().rev();
    values
        .map(|value| (value.number(), value.name().to_owned()))
        .collect()
}

struct Planner<'a> {
    /// The place in the plan of each message and enum of the pool, by its full name.
    places: HashMap<String, usize>,
    symbols: &'a [Symbols],
    annotations: &'a Annotations,
    dialect: Dialect,
    options: &'a ProtobufOptions,
}

impl Planner<'_> {
    /// The compiler makes up a message for each map, which message indexes do not count.
    fn written(&self, messages: impl Iterator<Item = MessageDescriptor>) -> Vec<usize> {
        let entries = &self.annotations.written_entries;
        messages
            .filter(|message| !message.is_map_entry() || entries.contains(message.full_name()))
            .map(|message| self.places[message.full_name()])
            .collect()
    }

    fn message(&self, message: &MessageDescriptor) -> MessagePlan {
        let is_json = WellKnown::is_json(message);
        let is_flat = self.options.flatten_unions || is_json;
        let declared = message.descriptor_proto().field.iter();
        let fields: Vec<_> = declared
            .filter_map(|field| message.get_field_by_name(field.name()))
            .collect();
        // The members of a oneof are declared together.
        let mut groups: Vec<_> = fields
            .chunk_by(|one, next| oneof_of(one).is_some() && oneof_of(one) == oneof_of(next))
            .collect();
        if !is_flat {
            groups.sort_by_key(|group| oneof_of(&group[0]).is_none());
        }
        let plain = fields.iter().filter(|field| oneof_of(field).is_none());
        let mut names = plain.map(|field| field.name().to_owned()).collect();
        let (mut slots, mut addresses) = (Vec::new(), Vec::new());
        for (slot, group) in groups.into_iter().enumerate() {
            addresses.extend(group.iter().enumerate().map(|(member, field)| Address {
                number: field.number(),
                slot,
                member,
            }));
            let oneof = oneof_of(&group[0]).filter(|_| !is_flat);
            slots.push(Slot {
                fields: group.iter().map(|one| self.field(one, is_json)).collect(),
                struct_name: oneof.map(|oneof| self.struct_name(&oneof, slot, &mut names)),
            });
        }
        addresses.sort_by_key(|address| address.number);
        MessagePlan {
            name: message.full_name().to_owned(),
            slots,
            addresses,
            nested: self.written(message.child_messages()),
        }
    }

    fn struct_name(
        &self,
        oneof: &OneofDescriptor,
        index: usize,
        taken: &mut HashSet<String>,
    ) -> String {
        let mut name = oneof.name().to_owned();
        if self.options.generate_index_for_unions {
            name = format!("{name}_{index}");
        }
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    fn field(&self, field: &FieldDescriptor, is_json: bool) -> FieldPlan {
        let element = self.element(field);
        let is_in_entry = field.parent_message().is_map_entry();
        let arity = match element {
            _ if field.is_map() => Arity::Map {
                as_list: self.dialect == Dialect::Confluent && !is_json,
            },
            _ if field.is_list() => Arity::Repeated,
            _ if oneof_of(field).is_some() => Arity::Optional,
            // The default of a proto2 enum is its first value, which need not be zero.
            Element::Scalar(scalar) if is_in_entry => {
                default_of(field, scalar, self.symbols).map_or(Arity::Optional, Arity::Defaulted)
            }
            _ if field.supports_presence() && !is_in_entry => Arity::Optional,
            _ => Arity::Implicit,
        };
        FieldPlan {
            name: field.name().to_owned(),
            wire_type: wire_type(field),
            element,
            arity,
        }
    }

    fn element(&self, field: &FieldDescriptor) -> Element {
        let meta = self.annotations.metas.get(field.full_name()).copied();
        let meta = meta.unwrap_or_default();
        Element::Scalar(match field.kind() {
            Kind::Message(message) => return self.message_element(&message, meta),
            Kind::Enum(_) if self.options.int_for_enums => Scalar::Int32,
            Kind::Enum(enumeration) => Scalar::Enum(self.places[enumeration.full_name()]),
            Kind::Bool => Scalar::Bool,
            Kind::Int32 if meta.bits == Some(8) => Scalar::Int8,
            Kind::Int32 if meta.bits == Some(16) => Scalar::Int16,
            Kind::Int32 | Kind::Sfixed32 => Scalar::Int32,
            Kind::Sint32 => Scalar::Sint32,
            Kind::Uint32 | Kind::Fixed32 => Scalar::Uint32,
            Kind::Int64 | Kind::Sfixed64 => Scalar::Int64,
            Kind::Sint64 => Scalar::Sint64,
            Kind::Uint64 | Kind::Fixed64 => match self.dialect {
                Dialect::Own => Scalar::Uint64AsDecimal,
                Dialect::Confluent => Scalar::Uint64AsInt64,
            },
            Kind::Float => Scalar::Float,
            Kind::Double => Scalar::Double,
            Kind::String => Scalar::String,
            Kind::Bytes => Scalar::Bytes,
        })
    }

    fn message_element(&self, message: &MessageDescriptor, meta: FieldMeta) -> Element {
        let place = self.places[message.full_name()];
        match WellKnown::of(message, self.dialect, meta) {
            Some(WellKnown::Wrapper) if !self.options.wrapper_for_raw_primitives => {
                Element::Message(place)
            }
            Some(known) => Element::WellKnown(place, known),
            None => Element::Message(place),
        }
    }
}

/// The oneof that the compiler makes up for proto3's `optional` does not count.
fn oneof_of(field: &FieldDescriptor) -> Option<OneofDescriptor> {
    let is_made_up = field.field_descriptor_proto().proto3_optional();
    field.containing_oneof().filter(|_| !is_made_up)
}

fn wire_type(field: &FieldDescriptor) -> WireType {
    match field.kind() {
        _ if field.is_group() => WireType::Group,
        Kind::Message(_) | Kind::String | Kind::Bytes => WireType::Delimited,
        Kind::Fixed32 | Kind::Sfixed32 | Kind::Float => WireType::Fixed32,
        Kind::Fixed64 | Kind::Sfixed64 | Kind::Double => WireType::Fixed64,
        _ => WireType::Varint,
    }
}

/// `None` if the column cannot hold it, as with a uint64 whose default is its largest value.
fn default_of(
    field: &FieldDescriptor,
    scalar: Scalar,
    symbols: &[Symbols],
) -> Option<Value<'static>> {
    use prost_reflect::Value as Declared;
    Some(match (field.default_value(), scalar) {
        (Declared::Bool(flag), _) => Value::Bool(flag),
        (Declared::I32(number), Scalar::Int8) => Value::Int(i8::try_from(number).ok()?.into()),
        (Declared::I32(number), Scalar::Int16) => Value::Int(i16::try_from(number).ok()?.into()),
        (Declared::EnumNumber(number), Scalar::Enum(place)) => {
            Value::Text(symbols[place].get(&number)?.clone().into())
        }
        (Declared::I32(number) | Declared::EnumNumber(number), _) => Value::Int(number.into()),
        (Declared::I64(number), _) => Value::Int(number),
        (Declared::U32(number), _) => Value::Int(number.into()),
        (Declared::U64(number), Scalar::Uint64AsDecimal) => unsigned_bytes(number),
        (Declared::U64(number), _) => Value::Int(number.try_into().ok()?),
        (Declared::F32(number), _) => Value::Float(number),
        (Declared::F64(number), _) => Value::Double(number),
        (Declared::String(text), _) => Value::Text(text.into()),
        (Declared::Bytes(bytes), _) => Value::Bytes(bytes.to_vec().into()),
        (Declared::Message(_) | Declared::List(_) | Declared::Map(_), _) => return None,
    })
}
