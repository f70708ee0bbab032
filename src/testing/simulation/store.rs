//! A store in memory that delays, fails, loses replies, and lets rivals take keys.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::scenario::{PART_SIZE, one_in};
use super::world::{Era, Mishap, Object, Shared, World};
use crate::error::Error;
use crate::store::{
    Attempt, Body, Cursor, Listed, Listing, NewObject, ObjectMetadata, SentPart, Store, StoreError,
    StoreErrorKind, Upload, Versioned,
};

fn refuse<T>(problem: StoreErrorKind) -> Attempt<T> {
    Err(StoreError::new(
        problem,
        Error::transient(format!("The simulated store answered {problem:?}.")),
    ))
}

impl Shared {
    async fn request<T>(&self, serve: impl FnOnce(&mut World) -> Attempt<T>) -> Attempt<T> {
        self.delay().await;
        let reply = {
            let mut world = self.moment();
            world.carry("requests failed")?;
            serve(&mut world)
        };
        self.delay().await;
        self.moment().carry("replies lost").and(reply)
    }

    async fn delay(&self) {
        let draw = self.lock().random.u8(..40);
        match draw {
            0 => tokio::time::sleep(Duration::from_millis(2)).await,
            1..10 => tokio::task::yield_now().await,
            _ => {}
        }
    }
}

impl World {
    /// Whether a request or a reply gets through.
    fn carry(&mut self, figure: &'static str) -> Attempt<()> {
        match self.mishap {
            Some(Mishap::Crash) => refuse(StoreErrorKind::Permanent),
            Some(Mishap::Outage(problem)) => refuse(problem),
            _ if self.random.f64() < self.scenario.store.fault_rate => {
                self.figures.note(figure);
                refuse(StoreErrorKind::Retryable)
            }
            _ => Ok(()),
        }
    }

    fn receive(&mut self, body: &Body) -> Bytes {
        let mut bytes = Vec::new();
        let take = &mut |_, frame: &[u8]| {
            bytes.extend_from_slice(frame);
            Ok(())
        };
        self.violations.extend(
            body.for_each_frame(take)
                .err()
                .map(|error| format!("a body is unreadable: {error}")),
        );
        // Bytes in memory are shared between reads, and bytes on disk are not.
        if let (Ok(first), Ok(again)) = (body.frame_at(0), body.frame_at(0)) {
            self.figures
                .add("spilled bodies", first.as_ptr() != again.as_ptr());
        }
        bytes.into()
    }

    fn check_condition(&mut self, if_absent: bool, is_supported: bool) -> Attempt<()> {
        if if_absent && !is_supported {
            self.figures.note("conditions refused");
            return refuse(StoreErrorKind::Rejected);
        }
        Ok(())
    }

    /// Another run of the same stream, or a stranger, may write the key at the last moment.
    fn let_rival_in(&mut self, key: &str, ours: &Object) -> bool {
        let strikes =
            self.has_rivals && !self.objects.contains_key(key) && one_in(&mut self.random, 5);
        if strikes {
            let stream = ours.stream.filter(|_| self.random.bool());
            let hash = if stream.is_some() {
                ours.metadata.stream.clone()
            } else {
                Some("stranger".to_owned())
            };
            let metadata = ObjectMetadata {
                generation: Some(0),
                stream: hash,
                file_id: Some("rival".to_owned()),
                ..ObjectMetadata::default()
            };
            let era = Era {
                attempt: self.attempt,
                generation: 0,
            };
            self.objects.insert(
                key.to_owned(),
                Object {
                    metadata,
                    stream,
                    era,
                    ..Object::default()
                },
            );
            self.figures.note("keys taken by a rival");
        }
        strikes
    }

    fn commit(
        &mut self,
        key: &str,
        file: Bytes,
        new: &NewObject,
        if_absent: bool,
        is_multipart: bool,
    ) -> Attempt<()> {
        let object = match self.accept_file(key, file, &new.metadata) {
            Ok(object) => object,
            Err(violation) => {
                self.violations.push(format!("{key} {violation}"));
                return refuse(StoreErrorKind::Permanent);
            }
        };
        // Without the condition, nothing can keep a rival's object safe.
        if if_absent && object.file_of.is_none() && self.let_rival_in(key, &object) {
            self.has_lost_upload_to_rival |= is_multipart;
        }
        if let Some(existing) = self.objects.get(key) {
            if if_absent {
                return refuse(StoreErrorKind::Taken);
            }
            if let Some(row) = existing.file_of.filter(|&row| Some(row) == object.file_of) {
                self.replaced.push((row, existing.era));
                self.figures.note("files transferred again");
            } else if existing.metadata.file_id != object.metadata.file_id {
                let (old, new) = (existing.rows.first(), object.rows.first());
                self.violations.push(format!(
                    "{key}, which starts with {old:?}, was replaced by a file of {new:?}"
                ));
            }
        }
        self.figures.note("objects stored");
        self.figures.add("multipart objects", is_multipart);
        self.figures.add("rows stored", object.rows.len());
        self.objects.insert(key.to_owned(), object);
        let verdict = self.check_backlog();
        self.violations.extend(verdict.err());
        Ok(())
    }

    fn remove(&mut self, key: &str) {
        self.violations.extend(
            self.accept_delete(key)
                .err()
                .map(|violation| format!("{key} was deleted, but {violation}")),
        );
        self.figures
            .add("objects deleted", self.objects.remove(key).is_some());
        self.has_deleted = true;
    }
}

#[async_trait]
impl Store for Shared {
    fn url(&self, key: &str) -> String {
        key.to_owned()
    }

    async fn put(&self, key: &str, body: Body, object: &NewObject, if_absent: bool) -> Attempt<()> {
        self.request(|world| {
            world.check_condition(if_absent, world.scenario.store.takes_conditional_put)?;
            let file = world.receive(&body);
            world.commit(key, file, object, if_absent, false)
        })
        .await
    }

    async fn create_upload(&self, key: &str, _object: &NewObject) -> Attempt<String> {
        let id = self
            .request(|world| Ok(format!("{key}#{}", world.random.u64(..))))
            .await?;
        // An upload whose id was lost cannot be aborted, so it is not counted as open.
        self.lock().uploads.insert(id.clone(), Default::default());
        Ok(id)
    }

    async fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        offset: u64,
        body: Body,
    ) -> Attempt<SentPart> {
        self.request(|world| {
            let bytes = world.receive(&body);
            let Some(parts) = world.uploads.get_mut(&upload.id) else {
                return refuse(StoreErrorKind::UploadGone);
            };
            parts.insert(number, (offset, bytes));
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
        parts: &[SentPart],
        if_absent: bool,
    ) -> Attempt<()> {
        self.request(|world| {
            world.check_condition(if_absent, world.scenario.store.takes_conditional_complete)?;
            let Some(received) = world.uploads.get(&upload.id) else {
                return refuse(StoreErrorKind::UploadGone);
            };
            let mut file = Vec::new();
            for (place, part) in parts.iter().enumerate() {
                match received.get(&part.number) {
                    Some((offset, bytes))
                        if [*offset as usize, file.len()] == [place * PART_SIZE; 2] =>
                    {
                        file.extend_from_slice(bytes);
                    }
                    _ => world.violations.push(format!(
                        "part {} of {} is out of place",
                        part.number, upload.key
                    )),
                }
            }
            world.commit(&upload.key, file.into(), &upload.object, if_absent, true)?;
            world.uploads.remove(&upload.id);
            Ok(())
        })
        .await
    }

    async fn abort_upload(&self, upload: &Upload) -> Attempt<()> {
        self.request(|world| {
            world.figures.add(
                "uploads aborted",
                world.uploads.remove(&upload.id).is_some(),
            );
            Ok(())
        })
        .await
    }

    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>> {
        self.request(|world| Ok(world.objects.get(key).map(|object| object.metadata.clone())))
            .await
    }

    async fn get(&self, key: &str) -> Attempt<Option<Versioned>> {
        panic!("a sync reads no object, but read {key}")
    }

    async fn get_range(&self, _: &str, _: std::ops::Range<u64>) -> Attempt<Option<Bytes>> {
        unreachable!("only a table reads a part of an object")
    }

    async fn swap(&self, key: &str, _: Bytes, _: Option<&str>) -> Attempt<String> {
        panic!("a sync swaps no object, but swapped {key}")
    }

    async fn list(&self, prefix: &str, cursor: &Cursor) -> Attempt<Listing> {
        self.request(|world| {
            let after = match cursor {
                Cursor::Start => "",
                Cursor::Token(key) | Cursor::After(key) => key,
            };
            world.figures.add("listings continued", !after.is_empty());
            let mut found = (world.objects.range(prefix.max(after).to_owned()..))
                .skip_while(|(key, _)| *key == after)
                .take_while(|(key, _)| key.starts_with(prefix))
                .map(|(key, object)| Listed {
                    key: key.clone(),
                    size: object.size as u64,
                    version: object.era.attempt.to_string(),
                });
            let objects: Vec<_> = found
                .by_ref()
                .take(world.scenario.store.page_size)
                .collect();
            let next = found
                .next()
                .and(objects.last())
                .map(|last| Cursor::Token(last.key.clone()));
            Ok(Listing { objects, next })
        })
        .await
    }

    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>> {
        self.request(|world| {
            if !world.scenario.store.takes_bulk_delete {
                world.figures.note("bulk deletes refused");
                return refuse(StoreErrorKind::Rejected);
            }
            let fault_rate = world.scenario.store.fault_rate;
            let (left, gone): (Vec<_>, Vec<_>) = keys
                .iter()
                .cloned()
                .partition(|_| world.random.f64() < fault_rate);
            gone.iter().for_each(|key| world.remove(key));
            Ok(left)
        })
        .await
    }

    async fn delete(&self, key: &str) -> Attempt<()> {
        self.request(|world| {
            world.remove(key);
            Ok(())
        })
        .await
    }
}
