//! A server with Iceberg's REST protocol as a catalog. It writes the metadata files itself, from
//! updates and from what they require of the table.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use iceberg::spec::{MAIN_BRANCH, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use serde_json::{Value, json};
use tracing::info;

use super::backend::{Catalog, Change, Verdict};
use super::buckets::Buckets;
use super::rest_client::{RestClient, namespace_path, table_path};
use super::vended::directions;
use crate::config::{Config, RestSettings};
use crate::error::{Error, Result};
use crate::iceberg::loaded::{Loaded, Parsed};
use crate::iceberg::names::Ident;
use crate::store::StoreErrorKind;

pub struct RestCatalog {
    client: Arc<RestClient>,
    buckets: Buckets,
}

impl RestCatalog {
    pub async fn connect(
        config: &Config,
        settings: &RestSettings,
        buckets: Buckets,
    ) -> Result<Self> {
        let client = RestClient::connect(settings, &config.access, buckets.retries()).await?;
        Ok(Self {
            client: Arc::new(client),
            buckets,
        })
    }

    async fn create_namespace(&self, namespace: &str) -> Result<()> {
        // Many roles may create tables, and neither see nor create namespaces.
        let found = self
            .client
            .call(Method::GET, &namespace_path(namespace), None, &[403, 404])
            .await?;
        if found.status == 404 {
            let request = json!({"namespace": [namespace], "properties": {}});
            self.client
                .call(Method::POST, "namespaces", Some(&request), &[409])
                .await?;
        }
        Ok(())
    }

    /// Returns a sentence on the server's refusal, or `None` if the table is there now.
    async fn try_create(
        &self,
        ident: &Ident,
        request: &Value,
        refusals: &[u16],
    ) -> Result<Option<String>> {
        let path = format!("{}/tables", namespace_path(&ident.namespace));
        let reply = self
            .client
            .call(Method::POST, &path, Some(request), refusals)
            .await?;
        // The conflict may also be with a view of that name, or with a table at that location.
        if reply.is_success() || (reply.status == 409 && self.load(ident).await?.is_some()) {
            return Ok(None);
        }
        Ok(Some(self.client.describe(&Method::POST, &path, &reply)))
    }
}

/// Reads the reply to a load or to a commit, and returns the URL of its metadata file too.
fn parse(table: &Value) -> Result<(Parsed, String)> {
    let url = table["metadata-location"].as_str().unwrap_or_default();
    let parsed = Parsed::from_json(url, table["metadata"].to_string().as_bytes())?;
    Ok((parsed, url.to_owned()))
}

/// The protocol cannot assert a property. Ours are safe since they change only with a reference,
/// or with the last field id, or else are the same whoever sets them.
pub fn requirements(base: &Loaded, updates: &[TableUpdate]) -> Vec<TableRequirement> {
    let metadata = &base.metadata;
    let mut required = vec![TableRequirement::UuidMatch {
        uuid: metadata.uuid(),
    }];
    let mut refs: BTreeSet<&str> = base
        .refs
        .keys()
        .map(String::as_str)
        .chain([MAIN_BRANCH])
        .collect();
    let (mut changes_schema, mut changes_spec) = (false, false);
    for update in updates {
        match update {
            TableUpdate::SetSnapshotRef { ref_name, .. } => _ = refs.insert(ref_name),
            TableUpdate::AddSchema { .. } | TableUpdate::SetCurrentSchema { .. } => {
                changes_schema = true
            }
            TableUpdate::AddSpec { .. } | TableUpdate::SetDefaultSpec { .. } => changes_spec = true,
            _ => {}
        }
    }
    required.extend(
        refs.into_iter()
            .map(|name| TableRequirement::RefSnapshotIdMatch {
                r#ref: name.to_owned(),
                snapshot_id: base.refs.get(name).map(|reference| reference.snapshot_id),
            }),
    );
    if changes_schema || changes_spec {
        required.extend([
            TableRequirement::CurrentSchemaIdMatch {
                current_schema_id: metadata.current_schema_id(),
            },
            TableRequirement::LastAssignedFieldIdMatch {
                last_assigned_field_id: metadata.last_column_id(),
            },
        ]);
    }
    if changes_spec {
        required.extend([
            TableRequirement::DefaultSpecIdMatch {
                default_spec_id: metadata.default_partition_spec_id(),
            },
            TableRequirement::LastAssignedPartitionIdMatch {
                last_assigned_partition_id: metadata.last_partition_id(),
            },
        ]);
    }
    required
}

/// Older servers on Iceberg's Java library take only one snapshot in each removal.
fn one_by_one(update: TableUpdate) -> Vec<TableUpdate> {
    match update {
        TableUpdate::RemoveSnapshots { snapshot_ids } => {
            let removal = |id| TableUpdate::RemoveSnapshots {
                snapshot_ids: vec![id],
            };
            snapshot_ids.into_iter().map(removal).collect()
        }
        other => vec![other],
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn check(&self) -> Result<()> {
        self.client
            .call(Method::GET, &namespace_path("default"), None, &[403, 404])
            .await
            .map(drop)
    }

    async fn load(&self, ident: &Ident) -> Result<Option<Loaded>> {
        let reply = self
            .client
            .call(Method::GET, &table_path(ident), None, &[404])
            .await?;
        if !reply.is_success() {
            return Ok(None);
        }
        let table: Value = self.client.http.parse(&reply)?;
        let (parsed, url) = parse(&table)?;
        let directions = directions(&self.client, ident, &table);
        let storage = self
            .buckets
            .storage_for(parsed.metadata.location(), directions)
            .await?;
        Ok(Some(parsed.at(url, storage, Value::Null)))
    }

    async fn create(&self, ident: &Ident, metadata: TableMetadata) -> Result<()> {
        self.create_namespace(&ident.namespace).await?;
        let mut anywhere = json!({
            "name": ident.name,
            "schema": metadata.current_schema(),
            "partition-spec": metadata.default_partition_spec(),
            "properties": metadata.properties(),
        });
        anywhere["properties"]["format-version"] = "2".into();
        let mut here = anywhere.clone();
        here["location"] = metadata.location().into();
        let refusals = [400, 403, 409, 422];
        let Some(said) = self.try_create(ident, &here, &refusals).await? else {
            return Ok(());
        };
        if let Some(said) = self.try_create(ident, &anywhere, &[409]).await? {
            return Err(Error::config(format!(
                "{said} Yet it has no table {ident}. Drop or rename the view or the table that is \
                 in the way, or give the stream another namespace."
            )));
        }
        info!("{said} So it has chosen the place of the table {ident} itself.");
        Ok(())
    }

    async fn commit(&self, ident: &Ident, base: &Loaded, change: Change) -> Result<Verdict> {
        let path = table_path(ident);
        let is_new_branch = |update: &TableUpdate| match update {
            TableUpdate::SetSnapshotRef { ref_name, .. } => {
                ref_name != MAIN_BRANCH && !base.refs.contains_key(ref_name)
            }
            _ => false,
        };
        let starts_branch = change.changes.iter().any(is_new_branch);
        let request = json!({
            "identifier": {"namespace": [ident.namespace], "name": ident.name},
            "requirements": requirements(base, &change.changes),
            "updates": change.changes.into_iter().flat_map(one_by_one).collect::<Vec<_>>(),
        });
        let sending = self
            .client
            .attempt(Method::POST, &path, Some(&request), &[409]);
        let mut refusal = match sending.await {
            Ok(reply) if reply.is_success() => {
                let table = self.client.http.parse(&reply);
                let Ok((parsed, url)) = table.and_then(|table| parse(&table)) else {
                    return Ok(Verdict::unknown(None));
                };
                let table = parsed.at(url, base.storage.clone(), Value::Null);
                return Ok(Verdict::Committed(Box::new(table)));
            }
            Ok(conflict) => Error::transient(self.client.describe(&Method::POST, &path, &conflict)),
            // Some servers call a sequence number that another branch has taken a bad request.
            Err(error) if error.kind == StoreErrorKind::Permanent => error.explained,
            Err(error) => return Ok(Verdict::unknown(Some(error))),
        };
        if starts_branch {
            refusal.message += " An overwrite also needs a catalog whose tables can have branches.";
        }
        Ok(Verdict::rejected(refusal))
    }

    /// The protocol has no such rule, but servers that are built on PyIceberg do.
    fn needs_main_first(&self) -> bool {
        true
    }
}
