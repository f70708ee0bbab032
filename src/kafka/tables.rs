//! The Iceberg table of each topic.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use foldhash::HashMap;
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tracing::warn;

use super::protocol::TableFinder;
use super::settings::ConsumeConfig;
use crate::error::Result;
use crate::pipeline::{Completeness, Table, TableName, TablePlan, TableRequest, Tables};
use crate::sync::lock;

type Opened = Arc<OnceCell<Arc<dyn Table>>>;

pub struct TopicTables {
    tables: Arc<dyn Tables>,
    config: Arc<ConsumeConfig>,
    runtime: Handle,
    by_name: Mutex<HashMap<String, Opened>>,
}

impl TopicTables {
    pub fn new(tables: Arc<dyn Tables>, config: Arc<ConsumeConfig>, runtime: Handle) -> Self {
        Self {
            tables,
            config,
            runtime,
            by_name: Mutex::default(),
        }
    }

    /// A new table has no columns, since its offsets must be stored before a record is read.
    async fn named(&self, name: &str) -> Result<Arc<dyn Table>> {
        let opened = lock(&self.by_name)
            .entry(name.to_owned())
            .or_default()
            .clone();
        let name = TableName {
            namespace: None,
            name: name.to_owned(),
        };
        opened
            .get_or_try_init(|| self.tables.open(&name, None, None))
            .await
            .cloned()
    }

    /// It blocks until the table has the request's columns, so the runtime's threads must not call
    /// it.
    pub fn bind(&self, name: &str, request: TableRequest) -> Result<TablePlan> {
        self.runtime.block_on(async {
            let table = self.named(name).await?;
            let binding = table.bind(request).await?;
            Ok(TablePlan { table, binding })
        })
    }

    /// Does each table's last maintenance.
    pub async fn finish(&self) {
        let tables: Vec<_> = lock(&self.by_name)
            .values()
            .filter_map(|opened| opened.get().cloned())
            .collect();
        let outcomes = join_all(
            tables
                .iter()
                .map(|table| table.finish(Completeness::Complete)),
        )
        .await;
        outcomes
            .into_iter()
            .filter_map(Result::err)
            .for_each(|error| warn!("{error}"));
    }
}

#[async_trait]
impl TableFinder for TopicTables {
    async fn table_of(&self, topic: &str) -> Result<Arc<dyn Table>> {
        self.named(&self.config.values.transforms.route_of(topic))
            .await
    }

    fn address_of(&self, topic: &str) -> String {
        let (output, name) = (
            &self.config.output,
            self.config.values.transforms.route_of(topic),
        );
        format!(
            "{}/{}/default/{name} (a table)",
            output.access.bucket,
            output.bucket_path.trim_matches('/')
        )
    }
}
