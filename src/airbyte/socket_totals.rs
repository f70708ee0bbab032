//! In socket mode the platform sees no record, so it shows the totals in our acknowledgements.

use std::sync::Arc;

use super::coverage::GLOBAL_KEYS;
use super::plan::SyncPlan;
use crate::json::{Json, Kind, text};
use crate::pipeline::{Scope, StreamId};

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub records: u64,
    pub bytes: u64,
}

pub struct Totals {
    plan: Arc<SyncPlan>,
    /// For each stream, what its checkpoints have covered so far.
    committed: Vec<Amount>,
}

impl Totals {
    pub fn new(plan: Arc<SyncPlan>) -> Self {
        Self {
            committed: vec![Amount::default(); plan.streams.len()],
            plan,
        }
    }

    pub fn add(&mut self, stream: StreamId, amount: Amount) {
        self.committed[stream].records += amount.records;
        self.committed[stream].bytes += amount.bytes;
    }

    /// The STATE with the totals that the platform shows for each stream.
    pub fn add_to(&self, scope: Scope, state: Json) -> Vec<u8> {
        let mut out = Vec::new();
        if let Scope::Stream(stream) = scope {
            self.push_with_totals(state, Some(stream), &mut out);
            return out;
        }
        out.push(b'{');
        for (key, value) in state.members() {
            match value.get("stream_states") {
                Some(list)
                    if list.kind() == Kind::Array
                        && GLOBAL_KEYS.iter().any(|name| key.is(name)) =>
                {
                    out.extend([key.raw_bytes(), b":"].concat());
                    self.push_global(value, list, &mut out);
                    out.push(b',');
                }
                _ => text::push_member(key, value, &mut out),
            }
        }
        text::close(b'}', &mut out);
        out
    }

    fn push_global(&self, global: Json, stream_states: Json, out: &mut Vec<u8>) {
        out.push(b'{');
        for (key, value) in global.members().filter(|(key, _)| !key.is("stream_states")) {
            text::push_member(key, value, out);
        }
        out.extend(br#""stream_states":["#);
        for entry in stream_states.children() {
            if entry.kind() == Kind::Object {
                self.push_with_totals(entry, self.plan.index.described(Some(entry)), out);
            } else {
                out.extend(entry.raw_bytes());
            }
            out.push(b',');
        }
        text::close(b']', out);
        out.push(b'}');
    }

    fn push_with_totals(&self, object: Json, stream: Option<StreamId>, out: &mut Vec<u8>) {
        let is_total =
            |key: &Json| key.is("committedRecordsCount") || key.is("committedBytesCount");
        out.push(b'{');
        for (key, value) in object.members().filter(|(key, _)| !is_total(key)) {
            text::push_member(key, value, out);
        }
        let Amount { records, bytes } = stream
            .map(|stream| self.committed[stream])
            .unwrap_or_default();
        out.extend(
            format!(r#""committedRecordsCount":{records},"committedBytesCount":{bytes}}}"#).bytes(),
        );
    }
}
