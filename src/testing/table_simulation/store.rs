//! One process's way to the bucket, on which requests are slow, lost or late.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::sleep;

use super::model::Task;
use super::reader::ROOT;
use super::world::World;
use crate::error::Error;
use crate::store::{
    Attempt, Body, Cursor, Listed, Listing, NewObject, ObjectMetadata, SentPart, Store, StoreError,
    StoreErrorKind, Upload, Versioned,
};

pub struct Link {
    pub world: Arc<Mutex<World>>,
    pub task: Mutex<Arc<Task>>,
}

pub fn refusal(kind: StoreErrorKind) -> StoreError {
    StoreError::new(kind, Error::transient("The simulated request has failed."))
}

fn version_of(bytes: &Bytes) -> String {
    crc32fast::hash(bytes).to_string()
}

impl Link {
    /// `serve` gets the task that the process had when it sent the request. Requests that commit
    /// meet more trouble than others.
    pub async fn request<T: Send + 'static>(
        &self,
        commits: bool,
        serve: impl FnOnce(&mut World, &Task) -> Attempt<T> + Send + 'static,
    ) -> Attempt<T> {
        let (world, task) = (self.world.clone(), self.task.lock().unwrap().clone());
        let (fate, delay) = {
            let random = &mut world.lock().unwrap().random;
            (
                random.u32(..if commits { 25 } else { 400 }),
                random.u64(1..20),
            )
        };
        let trouble = [
            "requests failed",
            "replies lost",
            "requests that landed late",
            "pauses",
        ]
        .get(fate as usize);
        trouble
            .into_iter()
            .for_each(|name| world.lock().unwrap().figures.note(name));
        sleep(Duration::from_millis(if fate == 3 {
            delay * 200
        } else {
            delay
        }))
        .await;
        let serve = move || serve(&mut world.lock().unwrap(), &task);
        match fate {
            0 => {}
            1 => _ = serve(),
            2 => {
                tokio::spawn(async move {
                    sleep(Duration::from_millis(delay * delay * 5)).await;
                    _ = serve();
                });
            }
            _ => return serve(),
        }
        Err(refusal(StoreErrorKind::Retryable))
    }
}

#[async_trait]
impl Store for Link {
    fn url(&self, key: &str) -> String {
        format!("{ROOT}{key}")
    }

    async fn put(&self, key: &str, body: Body, object: &NewObject, _: bool) -> Attempt<()> {
        let (key, metadata, mut bytes) = (key.to_owned(), object.metadata.clone(), Vec::new());
        body.for_each_frame(&mut |_, frame| std::io::Write::write_all(&mut bytes, frame))
            .unwrap();
        self.request(false, move |world, _| {
            world.objects.insert(key, (bytes.into(), metadata));
            Ok(())
        })
        .await
    }

    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>> {
        let key = key.to_owned();
        self.request(false, move |world, _| {
            Ok(world
                .objects
                .get(&key)
                .map(|(_, metadata)| metadata.clone()))
        })
        .await
    }

    async fn get(&self, key: &str) -> Attempt<Option<Versioned>> {
        let (key, versioned) = (key.to_owned(), |(body, _): &(Bytes, _)| Versioned {
            version: version_of(body),
            body: body.clone(),
        });
        self.request(false, move |world, _| {
            Ok(world.objects.get(&key).map(versioned))
        })
        .await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Attempt<Option<Bytes>> {
        Ok(self
            .get(key)
            .await?
            .map(|found| found.body.slice(range.start as usize..range.end as usize)))
    }

    async fn swap(&self, key: &str, body: Bytes, expected: Option<&str>) -> Attempt<String> {
        let (key, expected) = (key.to_owned(), expected.map(str::to_owned));
        let number = key
            .rsplit_once("/v")
            .and_then(|(_, name)| name.strip_suffix(".metadata.json")?.parse::<u64>().ok());
        self.request(number.is_some(), move |world, task| {
            if world.objects.get(&key).map(|(bytes, _)| version_of(bytes)) != expected {
                world.figures.add("commits refused", number.is_some());
                return Err(refusal(StoreErrorKind::Taken));
            }
            world
                .objects
                .insert(key, (body.clone(), ObjectMetadata::default()));
            match number {
                Some(number) if number > world.head.as_ref().map_or(0, |(head, _)| *head) => {
                    world.advance(serde_json::from_slice(&body).unwrap(), task)
                }
                Some(_) => world
                    .figures
                    .note("deleted versions that were created again"),
                None => {}
            }
            Ok(version_of(&body))
        })
        .await
    }

    async fn list(&self, prefix: &str, _: &Cursor) -> Attempt<Listing> {
        let prefix = prefix.to_owned();
        self.request(false, move |world, _| {
            let keys = world.objects.keys().filter(|key| key.starts_with(&prefix));
            let objects = keys.map(|key| Listed {
                key: key.clone(),
                size: 0,
                version: String::new(),
            });
            Ok(Listing {
                objects: objects.collect(),
                next: None,
            })
        })
        .await
    }

    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>> {
        let keys = keys.to_vec();
        self.request(false, move |world, _| {
            keys.iter().for_each(|key| world.delete(key));
            Ok(Vec::new())
        })
        .await
    }

    async fn delete(&self, key: &str) -> Attempt<()> {
        self.delete_many(&[key.to_owned()]).await.map(drop)
    }

    async fn create_upload(&self, _: &str, _: &NewObject) -> Attempt<String> {
        unreachable!("every file is small")
    }

    async fn put_part(&self, _: &Upload, _: u32, _: u64, _: Body) -> Attempt<SentPart> {
        unreachable!("every file is small")
    }

    async fn complete_upload(&self, _: &Upload, _: &[SentPart], _: bool) -> Attempt<()> {
        unreachable!("every file is small")
    }

    async fn abort_upload(&self, _: &Upload) -> Attempt<()> {
        unreachable!("every file is small")
    }
}
