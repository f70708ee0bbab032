//! What a worker remembers between records, so that it builds no schema or topic twice.

use std::sync::Arc;

use foldhash::HashMap;

use crate::connect::outcome::Outcome;
use crate::connect::schema::Schema;

/// It serves one chain of transforms. It grows, so keep one only for a batch of messages.
#[derive(Default)]
pub struct Memo(Vec<StepMemo>);

impl Memo {
    pub(super) fn steps(&mut self, count: usize) -> &mut [StepMemo] {
        self.0.resize_with(count, StepMemo::default);
        &mut self.0
    }
}

/// The address of an input schema, and the label of one of its outputs.
type SchemaKey = (usize, &'static str);

#[derive(Default)]
pub struct StepMemo {
    /// The input is held beside the output, so that no other schema can get its address.
    schemas: HashMap<SchemaKey, (Arc<Schema>, Arc<Schema>)>,
    topics: HashMap<String, Option<String>>,
}

impl StepMemo {
    /// The output for `input`, with the input's version. Equal outputs of an input share one `Arc`.
    /// A step that has several outputs for one input gives each a `label`.
    pub fn schema(
        &mut self,
        input: &Arc<Schema>,
        label: &'static str,
        build: impl FnOnce() -> Outcome<Schema>,
    ) -> Outcome<Arc<Schema>> {
        let key = (Arc::as_ptr(input).addr(), label);
        if let Some((_, output)) = self.schemas.get(&key) {
            return Ok(output.clone());
        }
        let mut built = build()?;
        built.version = input.version.or(built.version);
        let siblings = self
            .schemas
            .values()
            .filter(|(other, _)| Arc::ptr_eq(other, input));
        let output = siblings
            .map(|(_, output)| output)
            .chain([input])
            .find(|known| ***known == built)
            .cloned();
        let output = output.unwrap_or_else(|| Arc::new(built));
        self.schemas.insert(key, (input.clone(), output.clone()));
        Ok(output)
    }

    /// The new name of `topic`, if it has one.
    pub fn topic(&mut self, topic: &str, route: impl FnOnce() -> Option<String>) -> Option<String> {
        if let Some(routed) = self.topics.get(topic) {
            return routed.clone();
        }
        let routed = route();
        self.topics.insert(topic.to_owned(), routed.clone());
        routed
    }
}
