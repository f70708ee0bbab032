//! What a deduplicated table must know of Debezium's events.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};

use crate::connect::{Data, Outcome, Value};

/// It stands for a large value that an update has not changed, and that PostgreSQL then leaves out.
const PLACEHOLDER: &str = "__debezium_unavailable_value";
const TRUNCATED: &str = "it says that its source table was truncated, which is not mirrored. Put t \
                         in Debezium's skipped.operations, and empty this table by hand";
const LOGICAL_MESSAGE: &str =
    "it is one of Debezium's logical messages, which has no row. Leave its topic out";
const NO_ROW: &str = "it is an event of Debezium's whose field after holds no row. For MongoDB, \
                      have the source apply ExtractNewDocumentState";

/// The placeholder as bytes in JSON without a schema, in an array of UUIDs, and as an `hstore`.
static OTHER_FORMS: LazyLock<[String; 3]> = LazyLock::new(|| {
    let id = uuid::Builder::from_md5_bytes(Md5::digest(PLACEHOLDER).into()).into_uuid();
    [
        BASE64_STANDARD.encode(PLACEHOLDER),
        id.to_string(),
        format!(r#"{{"{PLACEHOLDER}":"{PLACEHOLDER}"}}"#),
    ]
});

pub enum Event<'a> {
    /// The row after an insert or an update, and the row before it as far as that is known.
    Upsert(Data<'a>, Value<'a>),
    /// The row as it was, which may be null, or have little but its key.
    Delete(Data<'a>),
}

/// Takes the rows out of `value` if it is Debezium's envelope.
pub fn unwrap<'a>(value: &mut Data<'a>) -> Outcome<Option<Event<'a>>> {
    let (Some(Value::Text(operation)), Some(Value::Struct(_))) =
        (value.value.get("op"), value.value.get("source"))
    else {
        return Ok(None);
    };
    // JSON without a schema may leave a null out.
    let has = |name| value.value.get(name).is_some();
    let is_delete = match &**operation {
        "t" => return Err(TRUNCATED.to_owned()),
        "m" if has("message") => return Err(LOGICAL_MESSAGE.to_owned()),
        "d" if has("before") || has("after") => true,
        "c" | "r" | "u" if has("after") => false,
        _ => return Ok(None),
    };
    let (before, after) = (take_member(value, "before"), take_member(value, "after"));
    match after.value {
        _ if is_delete => Ok(Some(Event::Delete(before))),
        Value::Struct(_) => Ok(Some(Event::Upsert(after, before.value))),
        _ => Err(NO_ROW.to_owned()),
    }
}

fn take_member<'a>(parent: &mut Data<'a>, name: &str) -> Data<'a> {
    let fields = parent.schema.iter().flat_map(|schema| schema.fields());
    let schema = fields
        .into_iter()
        .find(|field| field.name == name)
        .map(|field| Arc::clone(&field.schema));
    let member = match &mut parent.value {
        Value::Struct(members) => members.iter_mut().find(|(key, _)| key == name),
        _ => None,
    };
    Data {
        schema,
        value: member
            .map(|(_, value)| std::mem::take(value))
            .unwrap_or_default(),
    }
}

/// Fails if a field of the row holds the placeholder, which would replace its real value.
pub fn refuse_placeholder(row: &Value) -> Outcome<()> {
    let Value::Struct(members) = row else {
        return Ok(());
    };
    match members.iter().find(|(_, value)| has_placeholder(value)) {
        Some((name, _)) => Err(format!(
            "its field {name} holds {PLACEHOLDER} in place of a large value that has not changed, \
             and would erase that value. Give the source table REPLICA IDENTITY FULL, or use \
             Debezium's reselect post processor"
        )),
        None => Ok(()),
    }
}

fn has_placeholder(value: &Value) -> bool {
    let is_code = |(item, byte): (&Value, u8)| match item {
        Value::Int(code) => *code == i64::from(byte),
        Value::Number(digits) => digits.parse() == Ok(byte),
        _ => false,
    };
    match value {
        Value::Text(text) => text == PLACEHOLDER || OTHER_FORMS.iter().any(|form| form == text),
        Value::Bytes(bytes) => **bytes == *PLACEHOLDER.as_bytes(),
        Value::Array(items) => {
            let is_codes = items.len() == PLACEHOLDER.len()
                && items.iter().zip(PLACEHOLDER.bytes()).all(is_code);
            is_codes || items.iter().any(has_placeholder)
        }
        Value::Struct(members) => members.iter().any(|(_, value)| has_placeholder(value)),
        Value::Map(entries) => entries.iter().any(|(_, value)| has_placeholder(value)),
        Value::Branch(_, inner) | Value::Logical(_, inner) => has_placeholder(inner),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_placeholder_is_refused_in_each_form_that_a_column_gives_it() {
        let row = |value| Value::Struct(vec![("body".into(), value)]);
        let text = |text: &'static str| Value::Text(text.into());
        let codes = PLACEHOLDER.bytes().map(|byte| Value::Int(byte.into()));
        for value in [
            text(PLACEHOLDER),
            Value::Bytes(PLACEHOLDER.as_bytes().into()),
            text("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="),
            Value::Array(codes.collect()),
            Value::Array(vec![text(PLACEHOLDER)]),
        ] {
            let error = refuse_placeholder(&row(value)).unwrap_err();
            assert!(error.starts_with("its field body holds"), "{error}");
        }
        assert!(refuse_placeholder(&row(text("__debezium"))).is_ok());
    }
}
