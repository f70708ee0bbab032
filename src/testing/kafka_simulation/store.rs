//! A bucket in memory, with the requests that the commit protocol makes.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::{Value, json};

use super::world::{Bug, Link, OpenUpload, World};
use crate::error::Error;
use crate::store::{
    Attempt, Body, Cursor, Listing, NewObject, ObjectMetadata, SentPart, Store, StoreError,
    StoreErrorKind, Tags, Upload, Versioned,
};

fn refuse<T>(kind: StoreErrorKind) -> Attempt<T> {
    Err(StoreError::new(
        kind,
        Error::transient(format!("The simulated store answered {kind:?}.")),
    ))
}

impl Link {
    async fn attempt<T: Send + 'static>(
        &self,
        serve: impl FnOnce(&mut World) -> Attempt<T> + Send + 'static,
    ) -> Attempt<T> {
        self.request(serve)
            .await
            .unwrap_or_else(|| refuse(StoreErrorKind::Retryable))
    }
}

impl World {
    fn swap(
        &mut self,
        tenure: usize,
        key: String,
        body: Bytes,
        expected: Option<String>,
    ) -> Attempt<String> {
        let state: Value = serde_json::from_slice(&body).unwrap();
        let current = self.states.get(&key);
        if current.map(|current| &current.version) != expected.as_ref()
            && self.bug != Some(Bug::NoCondition)
        {
            let is_repeat = current.is_some_and(|current| current.body == body);
            self.figures.add(
                "intents that were refused",
                state["files"] != json!([]) && !is_repeat,
            );
            return refuse(StoreErrorKind::Taken);
        }
        let number: usize = key.rsplit(['/', '.']).nth(1).unwrap().parse().unwrap();
        let (log, next) = (&mut self.logs[number], state["next"].as_i64().unwrap());
        self.figures.add(
            "swaps by a consumer that had lost the partition",
            log.owner != Some(tenure),
        );
        if next < log.next
            && log.reset.as_ref().is_some_and(|reset| reset.start == next)
            && log.replayed.is_none()
        {
            log.replayed = Some(next..log.next);
            self.figures.note("resets honoured");
        }
        log.next = next;
        let version = self.random.u64(..).to_string();
        self.states.insert(
            key,
            Versioned {
                body,
                version: version.clone(),
            },
        );
        Ok(version)
    }

    fn complete(&mut self, tenure: usize, upload: Upload, if_absent: bool) -> Attempt<()> {
        if !self.uploads.contains_key(&upload.id) {
            return if self.bug == Some(Bug::IgnoreLostUpload) {
                Ok(())
            } else {
                refuse(StoreErrorKind::UploadGone)
            };
        }
        assert!(if_absent, "a completion could replace an object");
        if self.objects.contains_key(&upload.key) {
            return refuse(StoreErrorKind::Taken);
        }
        let OpenUpload { creator, body } = self.uploads.remove(&upload.id).unwrap();
        for offset in &body[1..] {
            *self.logs[body[0] as usize]
                .stored
                .entry(*offset)
                .or_default() += 1;
        }
        self.untagged.insert(upload.key.clone(), tenure);
        self.objects.insert(upload.key, upload.object.metadata);
        self.figures.note("files stored");
        self.figures
            .add("intents that another consumer completed", creator != tenure);
        Ok(())
    }
}

#[async_trait]
impl Store for Link {
    fn url(&self, key: &str) -> String {
        key.to_owned()
    }

    async fn create_upload(&self, _: &str, _: &NewObject) -> Attempt<String> {
        let creator = self.tenure;
        self.attempt(move |world| {
            let id = world.random.u64(..).to_string();
            world.uploads.insert(
                id.clone(),
                OpenUpload {
                    creator,
                    body: Vec::new(),
                },
            );
            Ok(id)
        })
        .await
    }

    async fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        _: u64,
        body: Body,
    ) -> Attempt<SentPart> {
        let (id, body) = (
            upload.id.clone(),
            serde_json::from_slice(&body.frame_at(0).unwrap()).unwrap(),
        );
        self.attempt(move |world| {
            // An upload that has expired by now is found out when it is to be completed.
            world
                .uploads
                .entry(id)
                .and_modify(|upload| upload.body = body);
            Ok(SentPart {
                number,
                ..SentPart::default()
            })
        })
        .await
    }

    async fn complete_upload(
        &self,
        upload: &Upload,
        _: &[SentPart],
        if_absent: bool,
    ) -> Attempt<()> {
        let (tenure, upload) = (self.tenure, upload.clone());
        self.attempt(move |world| world.complete(tenure, upload, if_absent))
            .await
    }

    async fn abort_upload(&self, upload: &Upload) -> Attempt<()> {
        let id = upload.id.clone();
        self.attempt(move |world| {
            world
                .figures
                .add("uploads aborted", world.uploads.remove(&id).is_some());
            Ok(())
        })
        .await
    }

    /// It never fails, since the protocol gives tags up after a few failures. A crash stops it.
    async fn put_tags(&self, key: &str, tags: &Tags) -> Attempt<()> {
        tokio::time::sleep(Duration::from_millis(40)).await;
        self.awake().await;
        assert_eq!(*tags, [("key".to_owned(), key.to_owned())]);
        let mut world = self.lock();
        let completer = world.untagged.remove(key);
        let is_left_over = completer.is_some_and(|tenure| tenure != self.tenure);
        world
            .figures
            .add("files that another consumer tagged", is_left_over);
        Ok(())
    }

    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>> {
        let key = key.to_owned();
        self.attempt(move |world| Ok(world.objects.get(&key).cloned()))
            .await
    }

    async fn get(&self, key: &str) -> Attempt<Option<Versioned>> {
        let key = key.to_owned();
        let mut found = self
            .attempt(move |world| Ok(world.states.get(&key).cloned()))
            .await?;
        if let Some(found) = found.as_mut().filter(|_| self.has(Bug::NoRollForward)) {
            let mut state: Value = serde_json::from_slice(&found.body).unwrap();
            state["files"] = json!([]);
            found.body = state.to_string().into();
        }
        Ok(found)
    }

    async fn get_range(&self, _: &str, _: std::ops::Range<u64>) -> Attempt<Option<Bytes>> {
        unreachable!("only a table reads a part of an object")
    }

    async fn swap(&self, key: &str, body: Bytes, expected: Option<&str>) -> Attempt<String> {
        let state: Value = serde_json::from_slice(&body).unwrap();
        let (tenure, key, expected) = (self.tenure, key.to_owned(), expected.map(str::to_owned));
        let reply = self
            .request(move |world| world.swap(tenure, key, body, expected))
            .await;
        if reply.is_none() && self.has(Bug::AbortOnTimeout) {
            for file in state["files"].as_array().unwrap() {
                self.lock()
                    .uploads
                    .remove(file["upload_id"].as_str().unwrap());
            }
        }
        reply.unwrap_or_else(|| refuse(StoreErrorKind::Retryable))
    }

    async fn put(&self, key: &str, _: Body, _: &NewObject, _: bool) -> Attempt<()> {
        panic!("{key} was written outside the protocol")
    }

    async fn list(&self, prefix: &str, _: &Cursor) -> Attempt<Listing> {
        panic!("the protocol needs no listing, but asked for {prefix}")
    }

    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>> {
        panic!("the protocol deletes nothing, but deleted {keys:?}")
    }

    async fn delete(&self, key: &str) -> Attempt<()> {
        panic!("the protocol deletes nothing, but deleted {key}")
    }
}
