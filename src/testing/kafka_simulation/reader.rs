//! Stands in for the pipeline. It cuts anywhere and spreads records over folders at random, which
//! covers every rotation, partitioning and change of settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use tokio_util::sync::CancellationToken;

use super::world::{Bug, Link};
use crate::error::Result;
use crate::kafka::{Cut, Files, Head, Partition, Reader, Reading};
use crate::store::{Bucket, NewObject, ObjectMetadata, Part, StagedUpload};

#[derive(Clone)]
pub struct RandomReader {
    pub link: Link,
    pub bucket: Arc<Bucket>,
}

struct RandomReading {
    reader: RandomReader,
    number: usize,
    next: i64,
    stop: CancellationToken,
    has_ended: bool,
}

struct RandomCut(i64, Vec<StagedUpload>);

impl Reader for RandomReader {
    fn start(
        &self,
        partition: &Partition,
        head: &Head,
        stop: &CancellationToken,
    ) -> Result<Box<dyn Reading>> {
        let number = partition.number as usize;
        Ok(Box::new(RandomReading {
            reader: self.clone(),
            number,
            next: head.next,
            stop: stop.clone(),
            has_ended: false,
        }))
    }
}

impl RandomReading {
    async fn stage(&self, folder: u8, offsets: Vec<i64>) -> Result<StagedUpload> {
        let RandomReader { link, bucket } = &self.reader;
        let mut key = format!("{folder}/{}+{}", self.number, offsets[0]);
        while bucket.is_taken(&key).await? {
            link.lock().figures.note("keys that were taken");
            key += "-1";
        }
        let file_id = Some(link.lock().random.u64(..).to_string());
        let object = NewObject {
            metadata: ObjectMetadata {
                file_id,
                ..ObjectMetadata::default()
            },
            content_type: "",
        };
        let body =
            Bytes::from(serde_json::to_vec(&[vec![self.number as i64], offsets].concat()).unwrap());
        let parts = stream::iter([Part {
            body: Arc::new(body),
            is_last: true,
        }]);
        let mut staged = bucket
            .stage(&key, parts, &object, &CancellationToken::new())
            .await?
            .unwrap();
        staged.tags = vec![("key".to_owned(), key)];
        if link.has(Bug::PublishFirst) {
            bucket.complete(&staged).await?;
        }
        Ok(staged)
    }
}

#[async_trait]
impl Reading for RandomReading {
    async fn next_cut(&mut self) -> Result<Option<Box<dyn Cut>>> {
        if self.has_ended {
            return Ok(None);
        }
        let wait = self.reader.link.lock().up_to(400);
        self.has_ended = self
            .stop
            .run_until_cancelled(tokio::time::sleep(wait))
            .await
            .is_none();
        let mut folders = BTreeMap::<u8, Vec<i64>>::new();
        {
            let world = &mut *self.reader.link.lock();
            let log = &world.logs[self.number];
            let end = log.end.min(self.next + world.random.i64(1..10));
            for offset in log.records.range(self.next..end) {
                folders
                    .entry(world.random.u8(..3))
                    .or_default()
                    .push(*offset);
            }
            self.next = end;
        }
        let staging: Vec<_> = folders
            .into_iter()
            .map(|(folder, offsets)| self.stage(folder, offsets))
            .collect();
        let files = futures_util::future::try_join_all(staging).await?;
        Ok(Some(Box::new(RandomCut(self.next, files))))
    }

    fn on_committed(&mut self) {}
}

impl Cut for RandomCut {
    fn offset(&self) -> i64 {
        self.0
    }

    fn take_files(&mut self) -> Files {
        Files {
            uploads: std::mem::take(&mut self.1),
            ..Files::default()
        }
    }
}
