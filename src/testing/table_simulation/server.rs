//! A catalog with the semantics of the REST protocol: it applies updates to its latest version, if
//! that meets their requirements.

use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use serde_json::Value;

use super::store::Link;
use super::world::{Bug, World};
use crate::error::{Error, Result};
use crate::iceberg::{
    Catalog, Change, Ident, Loaded, Parsed, Storage, Verdict, requirements, to_json,
};
use crate::store::Attempt;

pub struct Server {
    pub link: Arc<Link>,
    pub storage: Storage,
}

impl Server {
    fn loaded(&self, (number, metadata): (u64, Arc<TableMetadata>)) -> Result<Loaded> {
        let url = format!("{}/metadata/{number}.metadata.json", metadata.location());
        Ok(Parsed::from_json(&url, &to_json(&metadata)?)?.at(
            url,
            self.storage.clone(),
            Value::Null,
        ))
    }

    async fn retrying<T: Send + 'static>(
        &self,
        serve: impl Fn(&mut World) -> T + Clone + Send + 'static,
    ) -> T {
        loop {
            let serve = serve.clone();
            if let Ok(answer) = self
                .link
                .request(false, move |world, _| Ok(serve(world)))
                .await
            {
                return answer;
            }
        }
    }
}

#[async_trait]
impl Catalog for Server {
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    async fn load(&self, _: &Ident) -> Result<Option<Loaded>> {
        self.retrying(|world| world.stale_head.take().or(world.head.clone()))
            .await
            .map(|head| self.loaded(head))
            .transpose()
    }

    async fn create(&self, _: &Ident, metadata: TableMetadata) -> Result<()> {
        self.retrying(move |world| _ = world.head.get_or_insert((1, Arc::new(metadata.clone()))))
            .await;
        Ok(())
    }

    async fn commit(&self, _: &Ident, base: &Loaded, change: Change) -> Result<Verdict> {
        let required = requirements(base, &change.changes);
        let committing = self.link.request(true, move |world, task| {
            let (_, latest) = world.head.clone().unwrap();
            let is_met = required
                .iter()
                .all(|requirement| requirement.check(Some(&latest)).is_ok());
            // A table's first snapshot has no parent, and the crate does not check its number.
            let is_fresh = change.changes.iter().all(|update| match update {
                iceberg::TableUpdate::AddSnapshot { snapshot } => {
                    snapshot.sequence_number() > latest.last_sequence_number()
                }
                _ => true,
            });
            let builder = Arc::unwrap_or_clone(latest).into_builder(None);
            let applied = change
                .changes
                .into_iter()
                .try_fold(builder, |builder, update| update.apply(builder))
                .and_then(|builder| builder.build());
            let Some(next) = applied
                .ok()
                .filter(|_| (is_met && is_fresh) || world.bug == Some(Bug::NoCondition))
            else {
                world.figures.note("commits refused");
                return Attempt::Ok(None);
            };
            let before = world.head.clone();
            world.advance(next.metadata, task);
            if world.bug == Some(Bug::HiddenCommit) && world.random.bool() {
                world.stale_head = before;
                return Ok(None);
            }
            // A gateway has sent the request twice.
            if world.random.u8(..10) == 0 {
                world.figures.note("refusals of commits that landed");
                return Ok(None);
            }
            Ok(world.head.clone())
        });
        Ok(match committing.await {
            Ok(Some(head)) => Verdict::Committed(Box::new(self.loaded(head)?)),
            Ok(None) => Verdict::rejected(Error::transient("The table has changed.")),
            Err(error) => Verdict::unknown(Some(error)),
        })
    }
}
