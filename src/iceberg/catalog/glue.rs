//! AWS Glue as a catalog. A table's parameter `metadata_location` names its metadata file, and an
//! update holds only for the `VersionId` that it names.

use std::collections::HashSet;
use std::sync::Mutex;

use async_trait::async_trait;
use iceberg::spec::TableMetadata;
use serde_json::{Value, json};
use tracing::warn;

use super::backend::{Catalog, Change, Verdict, delete_old_metadata};
use super::buckets::{Buckets, Directions};
use super::glue_columns::columns;
use super::http::{Http, Reply, permanent, quoted};
use super::signer::{EXPIRED_TOKEN, Signer};
use crate::config::{Config, Endpoint, GlueSettings};
use crate::error::{Error, ErrorKind, Result};
use crate::iceberg::loaded::{Loaded, Parsed, to_json};
use crate::iceberg::names::Ident;
use crate::iceberg::storage::{JSON, Storage};
use crate::store::{Attempt, StoreError, StoreErrorKind};
use crate::sync::lock;

const NOT_FOUND: &str = "EntityNotFoundException";
const EXISTS: &str = "AlreadyExistsException";
const DENIED: &str = "AccessDeniedException";
const CONFLICT: &str = "ConcurrentModificationException";
/// Our own name for a refusal of a request's size, which Glue tells only by its message.
const TOO_LARGE: &str = "RequestTooLarge";
/// These come with the status 400.
const RETRYABLE: [&str; 5] = [
    "ThrottlingException",
    "OperationTimeoutException",
    "InternalServiceException",
    "FederationSourceRetryableException",
    "ResourceNotReadyException",
];
/// What an update must repeat of a table, or lose.
const KEPT: [&str; 7] = [
    "Description",
    "Owner",
    "Retention",
    "TableType",
    "Parameters",
    "StorageDescriptor",
    "PartitionKeys",
];

pub struct GlueCatalog {
    http: Http,
    signer: Signer,
    endpoint: String,
    catalog_id: Option<String>,
    buckets: Buckets,
    deletes_old: bool,
    /// The tables whose list of columns has been cut, with a warning.
    cut_tables: Mutex<HashSet<String>>,
}

/// A reply, or the name of an error that the caller has expected.
type Answer = Result<Value, &'static str>;

impl GlueCatalog {
    pub async fn connect(
        config: &Config,
        settings: &GlueSettings,
        buckets: Buckets,
        deletes_old: bool,
    ) -> Result<Self> {
        if settings.endpoint.is_none() && matches!(config.access.endpoint, Endpoint::Folder(_)) {
            return Err(Error::config(
                "Glue cannot hold tables in the local folder that s3_endpoint names. Use the \
                 Folder catalog.",
            ));
        }
        let signer = Signer::new(&config.access, "glue").await?;
        let endpoint = settings.endpoint.clone().unwrap_or_else(|| {
            let suffix = if signer.region.starts_with("cn-") {
                ".cn"
            } else {
                ""
            };
            format!("https://glue.{}.amazonaws.com{suffix}", signer.region)
        });
        Ok(Self {
            http: Http::new(
                &config.access,
                buckets.retries(),
                format!("Glue at {endpoint}"),
            )?,
            signer,
            endpoint,
            catalog_id: settings.id.clone(),
            buckets,
            deletes_old,
            cut_tables: Mutex::default(),
        })
    }

    async fn attempt(
        &self,
        action: &str,
        mut input: Value,
        expected: &[&'static str],
    ) -> Attempt<Answer> {
        if let Some(id) = &self.catalog_id {
            input["CatalogId"] = id.as_str().into();
        }
        let request = http::Request::post(format!("{}/", self.endpoint))
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", format!("AWSGlue.{action}"));
        let mut request = self.http.build(request, input.to_string().into())?;
        self.signer.sign(&mut request).await?;
        let reply = self.http.send(request).await?;
        if reply.is_success() {
            let output = if reply.body.is_empty() {
                Ok(Value::Null)
            } else {
                self.http.parse(&reply)
            };
            // Such a reply does not show that the request had no effect.
            return output
                .map(Ok)
                .map_err(|error| StoreError::new(StoreErrorKind::Unexplained, error));
        }
        let (name, message) = read_error(&reply);
        let is_too_large = reply.status == 413 || message.starts_with("Payload size");
        if is_too_large && expected.contains(&TOO_LARGE) {
            return Ok(Err(TOO_LARGE));
        }
        match expected.iter().find(|expected| **expected == name) {
            Some(name) => Ok(Err(name)),
            None => Err(self.explain(action, &reply, &name, &message).await),
        }
    }

    async fn call(&self, action: &str, input: Value, expected: &[&'static str]) -> Result<Answer> {
        self.http
            .retrying(|| self.attempt(action, input.clone(), expected))
            .await
    }

    /// Makes one attempt at an action that takes a `TableInput`. Glue limits a request's size, and
    /// its list of columns is only a copy. So that list is halved until Glue takes it.
    async fn send_table(
        &self,
        action: &str,
        mut input: Value,
        expected: &[&'static str],
    ) -> Attempt<Answer> {
        let or_too_large = [expected, &[TOO_LARGE]].concat();
        loop {
            let answer = self.attempt(action, input.clone(), &or_too_large).await?;
            if answer != Err(TOO_LARGE) {
                return Ok(answer);
            }
            let columns = input.pointer_mut("/TableInput/StorageDescriptor/Columns");
            match columns.and_then(Value::as_array_mut) {
                Some(columns) if columns.len() > 1 => columns.truncate(columns.len() / 2),
                _ => return self.attempt(action, input, expected).await,
            }
            let [database, name] = [&input["DatabaseName"], &input["TableInput"]["Name"]]
                .map(|name| name.as_str().unwrap_or_default());
            if lock(&self.cut_tables).insert(format!("{database}.{name}")) {
                warn!(
                    "The table {name} has more columns than Glue takes in one request, so Glue \
                     lists only the first. The table keeps all of them, but Athena's editor and \
                     Lake Formation go by that list."
                );
            }
        }
    }

    async fn explain(&self, action: &str, reply: &Reply, name: &str, message: &str) -> StoreError {
        let said = format!(
            "{} answered {action} with {} {name}: {}.",
            self.http.server,
            reply.status,
            quoted(message)
        );
        if reply.is_outage() || RETRYABLE.contains(&name) || name == CONFLICT {
            return reply.retryable(said);
        }
        if name.starts_with(EXPIRED_TOKEN) {
            self.signer.forget().await;
            return StoreError::new(
                StoreErrorKind::Unexplained,
                Error::config(format!("{said} Renew the credentials.")),
            );
        }
        let remedy = match name {
            DENIED => format!(
                "Allow glue:{action} on the catalog, the database and its tables, also in Lake \
                 Formation if that governs them"
            ),
            "InvalidInputException" | "ValidationException" => {
                "Rename what it names, or leave that out of the sync".to_owned()
            }
            "ResourceNumberLimitExceededException" => {
                "Raise that quota of Glue's, or delete what is unused".to_owned()
            }
            "GlueEncryptionException" => {
                "Allow the use of the KMS key that encrypts the catalog".to_owned()
            }
            _ => "Check the credentials, s3_bucket_region, and the catalog's glue_id and endpoint"
                .to_owned(),
        };
        permanent(Error::config(format!("{said} {remedy}.")))
    }

    /// Writes the metadata file after the one at `previous`, and returns its URL and its text.
    async fn write_metadata(
        storage: &Storage,
        metadata: &TableMetadata,
        previous: Option<&str>,
    ) -> Result<(String, bytes::Bytes)> {
        let number = |url: &str| {
            url.rsplit('/')
                .next()?
                .split('-')
                .next()?
                .parse::<u64>()
                .ok()
        };
        let version = previous.and_then(number).map_or(0, |version| version + 1);
        let url = format!(
            "{}/metadata/{version:05}-{}.metadata.json",
            metadata.location(),
            uuid::Uuid::new_v4()
        );
        let bytes = to_json(metadata)?;
        storage.write_bytes(&url, bytes.clone(), JSON).await?;
        Ok((url, bytes))
    }
}

fn read_error(reply: &Reply) -> (String, String) {
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let full = reply
        .error_type
        .as_deref()
        .or(body["__type"].as_str())
        .unwrap_or_default();
    let name = full
        .split(':')
        .next()
        .and_then(|name| name.rsplit('#').next());
    let message = body["Message"].as_str().or(body["message"].as_str());
    let message = message.map_or_else(
        || String::from_utf8_lossy(&reply.body).into_owned(),
        str::to_owned,
    );
    (name.unwrap_or_default().to_owned(), message)
}

/// `existing` is the table as Glue has it, or null.
fn table_input(ident: &Ident, existing: &Value, metadata: &TableMetadata, url: &str) -> Value {
    let mut input = json!({"Name": ident.name, "TableType": "EXTERNAL_TABLE"});
    for key in KEPT.into_iter().filter(|key| !existing[key].is_null()) {
        input[key] = existing[key].clone();
    }
    let parameters = &mut input["Parameters"];
    if let Some(previous) = existing["Parameters"].get("metadata_location") {
        parameters["previous_metadata_location"] = previous.clone();
    }
    parameters["table_type"] = "ICEBERG".into();
    parameters["metadata_location"] = url.into();
    input["StorageDescriptor"]["Location"] = metadata.location().into();
    input["StorageDescriptor"]["Columns"] = columns(
        metadata.current_schema(),
        &existing["StorageDescriptor"]["Columns"],
    )
    .into();
    input
}

#[async_trait]
impl Catalog for GlueCatalog {
    async fn check(&self) -> Result<()> {
        let input = json!({"Name": "default"});
        // A role that is confined to its own databases gets the same answer, so this is no failure.
        if self
            .call("GetDatabase", input, &[NOT_FOUND, DENIED])
            .await?
            == Err(DENIED)
        {
            warn!(
                "Glue did not allow a look at the database default, so its permissions are \
                 untried. Check glue_id, and that the role has glue:GetDatabase, GetTable, \
                 CreateTable and UpdateTable on the streams' databases."
            );
        }
        Ok(())
    }

    async fn load(&self, ident: &Ident) -> Result<Option<Loaded>> {
        let input = json!({"DatabaseName": ident.namespace, "Name": ident.name});
        let Ok(mut output) = self.call("GetTable", input, &[NOT_FOUND]).await? else {
            return Ok(None);
        };
        let table = output.get_mut("Table").map(Value::take).unwrap_or_default();
        let parameters = &table["Parameters"];
        let is_iceberg = parameters["table_type"]
            .as_str()
            .is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
        let has_parts =
            table["StorageDescriptor"].is_object() || table["StorageDescriptor"].is_null();
        let Some(url) = parameters["metadata_location"]
            .as_str()
            .filter(|_| is_iceberg && has_parts)
        else {
            return Err(Error::config(format!(
                "Glue has a table {ident} that is no Iceberg table. Drop or rename it, or give the \
                 stream another namespace."
            )));
        };
        let storage = self.buckets.storage_for(url, Directions::default()).await?;
        let parsed = Parsed::from_file(url, &storage.read(url).await?)?;
        Ok(Some(parsed.at(url.to_owned(), storage, table.clone())))
    }

    async fn create(&self, ident: &Ident, metadata: TableMetadata) -> Result<()> {
        // Many roles may create tables and not databases.
        let database = json!({"Name": ident.namespace});
        let found = self
            .call("GetDatabase", database.clone(), &[NOT_FOUND])
            .await?;
        if found.is_err() {
            _ = self
                .call(
                    "CreateDatabase",
                    json!({"DatabaseInput": database}),
                    &[EXISTS],
                )
                .await?;
        }
        let storage = self
            .buckets
            .storage_for(metadata.location(), Directions::default())
            .await?;
        let (url, _) = Self::write_metadata(&storage, &metadata, None).await?;
        let table = table_input(ident, &Value::Null, &metadata, &url);
        let input = json!({"DatabaseName": ident.namespace, "TableInput": table});
        let attempt = || self.send_table("CreateTable", input.clone(), &[EXISTS]);
        let outcome = self.http.retrying(attempt).await;
        let is_refused = match &outcome {
            Ok(answer) => answer.is_err(),
            Err(error) => error.kind != ErrorKind::Transient,
        };
        // The refusal may be that of a retry, after an attempt that has made the table.
        if is_refused
            && let Ok(found) = self.load(ident).await
            && found.is_none_or(|table| table.metadata.uuid() != metadata.uuid())
        {
            storage.delete([url]).await;
        }
        outcome.map(drop)
    }

    async fn commit(&self, ident: &Ident, base: &Loaded, change: Change) -> Result<Verdict> {
        let (url, bytes) =
            Self::write_metadata(&base.storage, &change.metadata, Some(&base.url)).await?;
        let mut input = json!({
            "DatabaseName": ident.namespace,
            "TableInput": table_input(ident, &base.handle, &change.metadata, &url),
            // Glue allows a table only so many archived versions.
            "SkipArchive": true,
        });
        if let Some(version) = base.handle.get("VersionId") {
            input["VersionId"] = version.clone();
        }
        let error = match self
            .send_table("UpdateTable", input, &[CONFLICT, NOT_FOUND])
            .await
        {
            Ok(Ok(_)) => {
                if self.deletes_old {
                    delete_old_metadata(base, &change).await;
                }
                let table =
                    Parsed::from_json(&url, &bytes)?.at(url, base.storage.clone(), Value::Null);
                return Ok(Verdict::Committed(Box::new(table)));
            }
            Ok(Err(name)) => Error::transient(format!(
                "Glue refused a commit to the table {ident} with {name}."
            )),
            Err(error) if error.kind == StoreErrorKind::Permanent => error.explained,
            Err(error) => {
                return Ok(Verdict::Unknown {
                    outage: Some(error),
                    metadata_file: Some(url),
                });
            }
        };
        Ok(Verdict::Rejected {
            error,
            metadata_file: Some(url),
        })
    }
}
