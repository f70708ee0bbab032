//! Compares the reader with prost-reflect's, on sound messages and on damaged ones.

use proptest::prelude::*;
use protox::prost_reflect::{
    self as reflect, FieldDescriptor, Kind, MapKey, ReflectMessage, Value as Theirs,
};

use super::*;
use crate::connect::Value;
use crate::connect::protobuf::well_known::unsigned_bytes;
use crate::testing::decoding::decode;

fn random_message(kind: &MessageDescriptor, depth: u32, rng: &mut fastrand::Rng) -> DynamicMessage {
    let mut message = DynamicMessage::new(kind.clone());
    for field in kind.fields() {
        if depth == 0 || rng.u8(..3) > 0 {
            continue;
        }
        let count = 0..rng.u8(..4);
        let mut random = |field: &FieldDescriptor| random_value(field.kind(), depth - 1, rng);
        let value = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let pair = |_| {
                    let key = random(&entry.map_entry_key_field()).into_map_key().unwrap();
                    (key, random(&entry.map_entry_value_field()))
                };
                // A larger map would be encoded in another order on each run.
                Theirs::Map(count.take(1).map(pair).collect())
            }
            _ if field.is_list() => Theirs::List(count.map(|_| random(&field)).collect()),
            _ => random(&field),
        };
        message.set_field(&field, value);
    }
    message
}

fn random_value(kind: Kind, depth: u32, rng: &mut fastrand::Rng) -> Theirs {
    let bits = rng.u64(..) >> [0, 32, 56, 63][rng.usize(..4)];
    match kind {
        Kind::Bool => Theirs::Bool(rng.bool()),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Theirs::I32(bits as i32),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Theirs::I64(bits as i64),
        Kind::Uint32 | Kind::Fixed32 => Theirs::U32(bits as u32),
        Kind::Uint64 | Kind::Fixed64 => Theirs::U64(bits),
        Kind::Float => Theirs::F32(f32::from_bits(bits as u32)),
        Kind::Double => Theirs::F64(f64::from_bits(bits)),
        Kind::String => Theirs::String("é".repeat(rng.usize(..3))),
        Kind::Bytes => Theirs::Bytes(bits.to_le_bytes()[..rng.usize(..8)].to_vec().into()),
        Kind::Enum(_) => Theirs::EnumNumber(rng.i32(-1..3)),
        Kind::Message(kind) => Theirs::Message(random_message(&kind, depth, rng)),
    }
}

/// Several messages in a row, which a reader must merge.
fn random_fields(kind: &MessageDescriptor, rng: &mut fastrand::Rng) -> Vec<u8> {
    let parts = 0..rng.u8(1..5);
    parts
        .flat_map(|_| random_message(kind, 3, rng).encode_to_vec())
        .collect()
}

fn is_same(ours: &Value, theirs: &reflect::Value) -> bool {
    match (ours, theirs) {
        (Value::Logical(_, ours), _) => is_same(ours, theirs),
        (Value::Bool(ours), Theirs::Bool(theirs)) => ours == theirs,
        (&Value::Int(ours), &Theirs::I32(theirs) | &Theirs::EnumNumber(theirs)) => {
            ours == i64::from(theirs)
        }
        (&Value::Int(ours), &Theirs::U32(theirs)) => ours == i64::from(theirs),
        (Value::Int(ours), Theirs::I64(theirs)) => ours == theirs,
        (_, &Theirs::U64(theirs)) => *ours == unsigned_bytes(theirs),
        (Value::Float(ours), Theirs::F32(theirs)) => ours.to_bits() == theirs.to_bits(),
        (Value::Double(ours), Theirs::F64(theirs)) => ours.to_bits() == theirs.to_bits(),
        (Value::Text(ours), Theirs::String(theirs)) => ours == theirs,
        (Value::Bytes(ours), Theirs::Bytes(theirs)) => **ours == **theirs,
        (Value::Array(ours), Theirs::List(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_same(a, b))
        }
        (Value::Map(ours), Theirs::Map(theirs)) => {
            let has = |(key, value): (&MapKey, &Theirs)| {
                let key = key.clone().into();
                ours.iter()
                    .any(|(a, b)| is_same(a, &key) && is_same(b, value))
            };
            ours.len() == theirs.len() && theirs.iter().all(has)
        }
        (Value::Struct(_), Theirs::Message(theirs)) => theirs.descriptor().fields().all(|field| {
            let ours = ours.get(field.name()).unwrap();
            if field.supports_presence() && !theirs.has_field(&field) {
                return ours.is_null();
            }
            is_same(ours, &theirs.get_field(&field))
        }),
        _ => false,
    }
}

/// Flat oneofs and numbered enums are what prost-reflect has.
fn rivals() -> (ProtobufDecoder, MessageDescriptor) {
    let options = ProtobufOptions {
        flatten_unions: true,
        int_for_enums: true,
        ..ProtobufOptions::default()
    };
    let decoder = ProtobufDecoder::new(&source(SAMPLE), Dialect::Own, options).unwrap();
    (decoder, descriptor(SAMPLE, "sample.Plain"))
}

/// Whether each of the two reads the fields. If both do, they must agree.
fn compare(decoder: &ProtobufDecoder, kind: &MessageDescriptor, fields: &[u8]) -> (bool, bool) {
    let ours = decode(decoder, &[PLAIN, fields].concat());
    let theirs = DynamicMessage::decode(kind.clone(), fields).map(Theirs::Message);
    if let (Ok(ours), Ok(theirs)) = (&ours, &theirs) {
        assert!(
            is_same(&ours.value, theirs),
            "{fields:?} gave {}",
            ours.json
        );
    }
    // prost-reflect does not check the wire type of a map.
    let is_unchecked = |error: &String| {
        let field = error.strip_suffix(" has the wrong wire type");
        field.is_some_and(|field| field.ends_with("counts") || field.ends_with("by_id"))
    };
    let is_sound = theirs.is_ok() && !ours.as_ref().is_err_and(is_unchecked);
    (ours.is_ok(), is_sound)
}

#[test]
fn sound_and_damaged_messages_are_read_as_prost_reads_them() {
    let (decoder, kind) = rivals();
    proptest!(crate::seeded(300), |(seed: u64)| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let sound = random_fields(&kind, &mut rng);
        prop_assert_eq!(compare(&decoder, &kind, &sound), (true, true));
        for _ in 0..sound.len().min(8) {
            let mut damaged = sound.clone();
            damaged[rng.usize(..sound.len())] ^= 1 << rng.u8(..8);
            // We may accept more, since we never look inside a value that a later one replaces.
            prop_assert_ne!(compare(&decoder, &kind, &damaged), (false, true), "{:?}", damaged);
        }
    });
}

#[test]
fn a_message_that_is_cut_is_read_only_where_prost_reads_it() {
    let (decoder, kind) = rivals();
    for seed in 0..5 {
        let fields = random_fields(&kind, &mut fastrand::Rng::with_seed(seed));
        for length in 0..fields.len() {
            let (ours, theirs) = compare(&decoder, &kind, &fields[..length]);
            assert_eq!(ours, theirs, "{:?}", &fields[..length]);
        }
    }
}

#[test]
fn any_event_fits_its_schema_or_names_a_field() {
    let decoders = [Dialect::Own, Dialect::Confluent].map(|dialect| decoder(SAMPLE, dialect));
    let kind = descriptor(SAMPLE, "sample.Event");
    proptest!(crate::seeded(500), |(seed: u64)| {
        let body = [EVENT, &random_fields(&kind, &mut fastrand::Rng::with_seed(seed))].concat();
        for error in decoders.iter().filter_map(|decoder| decode(decoder, &body).err()) {
            prop_assert!(error.starts_with("its field "), "{}", error);
        }
    });
}
