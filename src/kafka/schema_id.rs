//! Finds the id of a message's schema, which Confluent's serializers put before its body or in a
//! header.

use super::message::{Message, Part};
use super::registry::SchemaId;
use crate::connect::Outcome;

/// Returns the id and the body, or `None` if the part is null.
pub fn find<'a>(message: &Message<'a>, part: Part) -> Outcome<Option<(SchemaId, Body<'a>)>> {
    let Some(bytes) = message.part(part) else {
        return Ok(None);
    };
    let header = match part {
        Part::Key => &b"__key_schema_id"[..],
        Part::Value => b"__value_schema_id",
    };
    let in_header = message.headers.iter().rfind(|(name, _)| *name == header);
    if let Some(value) = in_header.and_then(|(_, value)| *value) {
        let (id, indexes) = split(value)
            .ok_or_else(|| format!("its header __{part}_schema_id is not the id of a schema"))?;
        return Ok(Some((id, Body { indexes, bytes })));
    }
    let indexes = &[];
    let found = split(bytes).map(|(id, bytes)| (id, Body { indexes, bytes }));
    found.map(Some).ok_or_else(|| {
        let hint = match bytes.first() {
            Some(b'{' | b'[') => " (it looks like plain JSON, which JsonConverter reads)",
            _ => "",
        };
        format!("its {part} does not start with the id of a schema, and no header has one{hint}")
    })
}

#[derive(Clone, Copy)]
pub struct Body<'a> {
    /// Protobuf's message indexes follow the id, so they too may be in the header.
    pub indexes: &'a [u8],
    pub bytes: &'a [u8],
}

fn split(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => {
            let (id, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Number(u32::from_be_bytes(*id)), rest))
        }
        (1, rest) => {
            let (guid, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Guid(uuid::Uuid::from_bytes(*guid)), rest))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_header_wins_over_the_prefix() {
        let guid = [&[1][..], &[7; 16], &[2, 2]].concat();
        let mut message = Message {
            value: Some(&[0, 0, 0, 1, 0, 9]),
            ..Message::default()
        };
        let found = |message: &Message| {
            let (id, body) = find(message, Part::Value).unwrap().unwrap();
            (id, body.indexes.to_vec(), body.bytes.len())
        };
        assert_eq!(found(&message), (SchemaId::Number(256), vec![], 1));
        message.headers = vec![
            (b"__value_schema_id", Some(&[0, 0, 0, 0, 5])),
            (b"__value_schema_id", Some(&guid)),
        ];
        assert_eq!(
            found(&message),
            (
                SchemaId::Guid(uuid::Uuid::from_bytes([7; 16])),
                vec![2, 2],
                6
            )
        );
        message.key = Some(&[0, 0, 0]);
        assert!(find(&message, Part::Key).is_err());
    }
}
