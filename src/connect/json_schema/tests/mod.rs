mod references;
mod types;
mod unions;

use serde_json::{Value as Node, json};

use super::JsonSchemaDecoder;
use crate::connect::{Dialect, Outcome, SchemaSource};
use crate::testing::decoding::{Decoded, decode, on_small_stack, outline, source};

fn read_as(dialect: Dialect, schema: &Node, body: &str) -> Outcome<Decoded> {
    let decoder = JsonSchemaDecoder::new(&source(&schema.to_string()), dialect)?;
    decode(&decoder, body.as_bytes())
}

fn read(schema: &Node, body: &str) -> Outcome<Decoded> {
    read_as(Dialect::Own, schema, body)
}

fn columns(schema: &Node) -> String {
    outline(&read(schema, "null").unwrap().schema)
}
