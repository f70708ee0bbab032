//! Turns STATEs into the pipeline's checkpoints, each with the message that acknowledges it.

use foldhash::HashMap;

use super::messages::State;
use crate::error::Result;
use crate::pipeline::{Command, Origin, Scope, StreamId};

/// Knows which records a STATE covers. It gives a checkpoint only once the pipeline has taken all
/// of them, and gives those of one scope in the order in which the source must get them back.
pub trait States {
    /// Counts records that the pipeline has taken.
    fn add_records(&mut self, stream: StreamId, count: u64, origin: Origin);

    fn add_state(&mut self, state: State);

    /// Called once every lane has ended with no failure. An error says that records are missing.
    fn finish(&mut self) -> Result<()>;

    /// Call it after each of the methods above, until it returns `None`.
    fn next_checkpoint(&mut self) -> Result<Option<Command>>;

    fn cover_every_record(&self) -> bool;
}

/// The message that acknowledges a STATE, which is a compact JSON object.
pub fn acknowledgement(state: &[u8], records: u64) -> Vec<u8> {
    let unclosed = state.strip_suffix(b"}").unwrap_or(state);
    let comma = if unclosed == b"{" { "" } else { "," };
    let stats = format!(r#"{comma}"destinationStats":{{"recordCount":{records}.0}}"#);
    let head = br#"{"type":"STATE","state":"#;
    [head, unclosed, stats.as_bytes(), b"}}\n"].concat()
}

/// On stdin, a STATE covers the records that came before it.
#[derive(Default)]
pub struct StdinStates {
    /// Only the streams that have records since their last STATE.
    uncovered: HashMap<StreamId, u64>,
    due: Option<Command>,
}

impl States for StdinStates {
    fn add_records(&mut self, stream: StreamId, count: u64, _: Origin) {
        *self.uncovered.entry(stream).or_default() += count;
    }

    fn add_state(&mut self, State { scope, object, .. }: State) {
        let records = match scope {
            Scope::Stream(stream) => self.uncovered.remove(&stream).unwrap_or(0),
            Scope::All => self.uncovered.drain().map(|(_, count)| count).sum(),
            Scope::Unknown => 0,
        };
        self.due = Some(Command::Checkpoint {
            scope,
            message: acknowledgement(&object, records),
        });
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn next_checkpoint(&mut self) -> Result<Option<Command>> {
        Ok(self.due.take())
    }

    fn cover_every_record(&self) -> bool {
        self.uncovered.is_empty()
    }
}
