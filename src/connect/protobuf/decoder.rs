//! The decoder of one .proto schema, which may describe many message types.

use std::sync::{Arc, OnceLock};

use super::compile::compile;
use super::options::ProtobufOptions;
use super::plan::Plan;
use super::wire::{Cursor, unzigzag};
use super::{planner, reader, unfold};
use crate::connect::decoder::{Decoder, Dialect, Notes, SchemaSource};
use crate::connect::outcome::Outcome;
use crate::connect::record::Data;
use crate::connect::schema::Schema;
use crate::json::Scanner;

pub struct ProtobufDecoder {
    plan: Plan,
    /// One for each message of the plan.
    schemas: Vec<OnceLock<Arc<Schema>>>,
    version: Option<i32>,
}

impl ProtobufDecoder {
    /// An error says what is wrong with the schema, and calls it "it".
    pub fn new(source: &SchemaSource, dialect: Dialect, options: ProtobufOptions) -> Outcome<Self> {
        let plan = planner::plan(&compile(source)?, dialect, &options);
        Ok(Self {
            schemas: vec![OnceLock::new(); plan.messages.len()],
            plan,
            version: source.version,
        })
    }

    /// Reads the message indexes: a count, and then a path through the nested messages of the text.
    fn message_type(&self, cursor: &mut Cursor) -> Outcome<usize> {
        const UNKNOWN: &str = "its message indexes name no message of the schema";
        let mut next = || {
            let bits = cursor.varint();
            let bits = bits.map_err(|_| "its message indexes are missing or damaged")?;
            usize::try_from(unzigzag(bits)).map_err(|_| UNKNOWN)
        };
        let count = next()?;
        // A count of zero is short for the first message.
        let first = if count == 0 { 0 } else { next()? };
        let mut place = *self.plan.top_level.get(first).ok_or(UNKNOWN)?;
        for _ in 1..count {
            let nested = &self.plan.messages[place].nested;
            place = *nested.get(next()?).ok_or(UNKNOWN)?;
        }
        Ok(place)
    }
}

impl Decoder for ProtobufDecoder {
    fn decode<'a>(
        &'a self,
        body: &'a [u8],
        _: &'a mut Scanner,
        notes: &mut Notes,
    ) -> Outcome<Data<'a>> {
        let mut cursor = Cursor(body);
        let message = self.message_type(&mut cursor)?;
        let schema = self.schemas[message].get_or_init(|| {
            Arc::new(Schema {
                version: self.version,
                ..unfold::schema_of(&self.plan, message)
            })
        });
        Ok(Data {
            value: reader::read(&self.plan, message, schema, cursor.0, notes)?,
            schema: Some(schema.clone()),
        })
    }
}
