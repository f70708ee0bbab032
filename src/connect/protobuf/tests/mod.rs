mod differential;
mod hostile;
mod messages;
mod schemas;

use protox::prost::Message;
use protox::prost_reflect::{DynamicMessage, MessageDescriptor};

use super::compile::compile;
use super::{ProtobufDecoder, ProtobufOptions};
use crate::connect::{Dialect, SchemaSource};
use crate::testing::decoding::source;

const SAMPLE: &str = include_str!("../sample.proto");
/// The message indexes of the sample's types.
const EVENT: &[u8] = &[0];
const PLAIN: &[u8] = &[2, 2];
const KNOWN: &[u8] = &[2, 4];

fn decoder(text: &str, dialect: Dialect) -> ProtobufDecoder {
    ProtobufDecoder::new(&source(text), dialect, ProtobufOptions::default()).unwrap()
}

fn refusal(source: &SchemaSource) -> String {
    let decoder = ProtobufDecoder::new(source, Dialect::Own, ProtobufOptions::default());
    decoder.err().unwrap()
}

fn descriptor(text: &str, name: &str) -> MessageDescriptor {
    let file = compile(&source(text)).unwrap().file;
    file.parent_pool().get_message_by_name(name).unwrap()
}

/// A body of one of the sample's types, from Protobuf's text format.
fn body(indexes: &[u8], fields: &str) -> Vec<u8> {
    let name = match indexes {
        EVENT => "sample.Event",
        PLAIN => "sample.Plain",
        _ => "sample.Known",
    };
    let message = DynamicMessage::parse_text_format(descriptor(SAMPLE, name), fields).unwrap();
    [indexes, &message.encode_to_vec()].concat()
}
