//! The decoder of one JSON Schema.

use std::sync::Arc;

use serde_json::Value as Node;

use super::compile::compile;
use super::reader;
use super::references::References;
use super::shape::Shape;
use crate::connect::decoder::{Allowance, Decoder, Dialect, Notes, SchemaSource};
use crate::connect::outcome::Outcome;
use crate::connect::record::Data;
use crate::json::{Scanner, SyntaxErrorKind};
use crate::telemetry::shortened;

const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct JsonSchemaDecoder {
    root: Shape,
    has_entry_lists: bool,
}

impl JsonSchemaDecoder {
    /// An error says what is wrong with the schema, and calls it "it".
    pub fn new(source: &SchemaSource, dialect: Dialect) -> Outcome<Self> {
        let own = parse(&source.text).map_err(|cause| format!("it {cause}"))?;
        let mut documents = vec![("", own)];
        for (name, text) in &source.references {
            let blame = |cause| format!("its reference {} {cause}", shortened(name, 200));
            documents.push((name, parse(text).map_err(blame)?));
        }
        let own = &documents[0].1;
        let mut root = compile(own, References::new(&documents), dialect)?;
        let schema = Arc::make_mut(&mut root.schema);
        let declared = own["connect.version"].as_i64();
        let declared = declared.and_then(|version| version.try_into().ok());
        schema.version = declared.or(source.version);
        if let (Some(title), None) = (own["title"].as_str(), schema.logical) {
            schema.name = Some(title.to_owned());
        }
        Ok(Self {
            has_entry_lists: root.has_entry_lists(),
            root,
        })
    }
}

fn parse(text: &str) -> Outcome<Node> {
    match serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK)) {
        Ok(node @ (Node::Object(_) | Node::Bool(_))) => Ok(node),
        Ok(_) => Err("is neither an object nor a boolean".to_owned()),
        Err(error) => Err(format!("is not valid JSON: {error}")),
    }
}

impl Decoder for JsonSchemaDecoder {
    fn decode<'a>(
        &'a self,
        body: &'a [u8],
        scanner: &'a mut Scanner,
        notes: &mut Notes,
    ) -> Outcome<Data<'a>> {
        let text = simdutf8::basic::from_utf8(body).map_err(|_| "it is not valid UTF-8")?;
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let scanned =
            scanner
                .scan(text, Allowance::MAX_DEPTH)
                .map_err(|error| match error.kind {
                    SyntaxErrorKind::TooDeep => Allowance::too_deep(),
                    _ => format!("it is not valid JSON: {error}"),
                })?;
        Ok(Data {
            schema: Some(self.root.schema.clone()),
            value: reader::read(&self.root, scanned.root, notes)?,
        })
    }

    fn has_entry_lists(&self) -> bool {
        self.has_entry_lists
    }
}
