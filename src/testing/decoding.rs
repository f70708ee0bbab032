//! What the tests of a decoder need, whatever its format.

use std::sync::Arc;

use super::properties::messages::fits;
use crate::connect::{
    Decoder, Dialect, JsonStyle, JsonWriter, Kind, Notes, Outcome, Schema, SchemaSource, Value,
};
use crate::json::Scanner;
use crate::value::{Finding, Path};

#[derive(Debug)]
pub struct Decoded {
    pub schema: Arc<Schema>,
    pub value: Value<'static>,
    /// In our own style.
    pub json: String,
    pub notes: Vec<(Finding, String)>,
}

impl Decoded {
    pub fn tree(&self) -> serde_json::Value {
        serde_json::from_str(&self.json).unwrap()
    }

    /// The outline of one field of the root.
    pub fn column(&self, name: &str) -> String {
        let field = self.schema.fields().iter().find(|field| field.name == name);
        outline(&field.unwrap().schema)
    }
}

pub fn source(text: &str) -> SchemaSource {
    SchemaSource {
        text: text.to_owned(),
        ..SchemaSource::default()
    }
}

/// Also checks that the value fits its schema.
pub fn decode(decoder: &impl Decoder, body: &[u8]) -> Outcome<Decoded> {
    let (mut scanner, mut notes, mut out) = (Scanner::default(), Notes::default(), Vec::new());
    let data = decoder.decode(body, &mut scanner, &mut notes)?;
    let schema = data.schema.unwrap();
    assert!(fits(&schema, &data.value));
    let mut writer = JsonWriter {
        style: JsonStyle {
            dialect: Dialect::Own,
            ..JsonStyle::default()
        },
        notes: &mut Notes::default(),
        out: &mut out,
    };
    writer.push(Some(&schema), &data.value, &Path::Root)?;
    Ok(Decoded {
        schema,
        value: data.value.into_owned(),
        json: String::from_utf8(out).unwrap(),
        notes: notes.0,
    })
}

/// A schema on one line.
pub fn outline(schema: &Schema) -> String {
    let list = |fields: &[crate::connect::Field], separator| {
        let fields = fields.iter();
        let parts = fields.map(|field| format!("{}: {}", field.name, outline(&field.schema)));
        parts.collect::<Vec<_>>().join(separator)
    };
    match (&schema.kind, schema.logical) {
        (kind, Some(logical)) => format!("{} {logical:?}", kind.name()),
        (Kind::Any, _) => "any".to_owned(),
        (Kind::Array(items), _) => format!("[{}]", outline(items)),
        (Kind::Map { keys, values }, _) => format!("<{}, {}>", outline(keys), outline(values)),
        (Kind::Struct(fields), _) => format!("{{{}}}", list(fields, ", ")),
        (Kind::Union(branches), _) => format!("({})", list(branches, " | ")),
        (kind, _) => kind.name().to_owned(),
    }
}

/// Runs `work` with no more stack than a worker has.
pub fn on_small_stack(work: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(2 << 20).spawn(work);
    thread.unwrap().join().unwrap();
}
