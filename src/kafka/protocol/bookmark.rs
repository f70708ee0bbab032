//! A partition's state in an Iceberg table, which commits it together with the rows. Later releases
//! must keep reading it; the table's properties have its version.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::files::Files;
use super::state::State;
use crate::error::{Error, Result};
use crate::kafka::partition::Partition;
use crate::pipeline::{BookmarkSwap, Table, TableBatch};

#[async_trait]
pub trait TableFinder: Send + Sync {
    async fn table_of(&self, topic: &str) -> Result<Arc<dyn Table>>;

    /// Tells the topic's table from any other place for its state. It sends no request.
    fn address_of(&self, topic: &str) -> String;
}

#[derive(Serialize, Deserialize)]
struct Stored {
    /// Every record before this offset is in the table.
    offset: i64,
    topic_id: Option<String>,
    /// It changes when the offset is set by anything but a commit of records. So an offset that has
    /// been reset, and reached again, does not pass for one that has never moved.
    epoch: String,
}

/// The group is no part of its name, so a table has each record once, whichever groups write it.
pub struct Bookmark<'a> {
    pub tables: &'a dyn TableFinder,
    pub partition: &'a Partition,
}

impl Bookmark<'_> {
    fn name(&self) -> String {
        format!("kafka.{}.{}", self.partition.topic, self.partition.number)
    }

    fn parse(&self, text: &str) -> Result<Stored> {
        serde_json::from_str(text).map_err(|error| {
            Error::config(format!(
                "The table's property that ends in {} cannot be read: {error}. Remove it, and \
                 reset the group's offset to where reading should go on.",
                self.name()
            ))
        })
    }

    /// Returns the state, and its text as its version.
    pub async fn read(&self) -> Result<Option<(State, String)>> {
        let table = self.tables.table_of(&self.partition.topic).await?;
        let Some(text) = table.bookmark(&self.name()).await? else {
            return Ok(None);
        };
        let Stored {
            offset, topic_id, ..
        } = self.parse(&text)?;
        Ok(Some((
            State {
                topic_id,
                next: offset,
                from: offset,
                files: Vec::new(),
            },
            text,
        )))
    }

    /// Replaces the state of the version `expected`, and returns the new version unless that has
    /// gone. `files` have the records up to `state`; without them, reading is to start there.
    pub async fn swap(
        &self,
        expected: Option<&str>,
        state: &State,
        files: Option<Files>,
    ) -> Result<Option<String>> {
        let before = expected.map(|text| self.parse(text)).transpose()?;
        let is_same = before
            .as_ref()
            .is_some_and(|before| before.offset == state.next && before.topic_id == state.topic_id);
        if is_same && files.is_none() {
            return Ok(expected.map(str::to_owned));
        }
        let is_jump = before.is_some() && files.is_none();
        let epoch = before.filter(|_| !is_jump).map_or_else(
            || uuid::Uuid::new_v4().simple().to_string(),
            |before| before.epoch,
        );
        let value = serde_json::json!(Stored {
            offset: state.next,
            topic_id: state.topic_id.clone(),
            epoch
        })
        .to_string();
        let files = files.unwrap_or_default();
        let swap = BookmarkSwap {
            name: self.name(),
            expected: expected.map(str::to_owned),
            value: value.clone(),
            is_jump,
            is_last: files.are_last,
        };
        let batch = TableBatch {
            files: files.of_table,
            bookmark: Some(swap),
        };
        let has_landed = self
            .tables
            .table_of(&self.partition.topic)
            .await?
            .commit(batch)
            .await?;
        Ok(has_landed.then_some(value))
    }
}
