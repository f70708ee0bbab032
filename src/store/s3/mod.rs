//! The store trait on S3's API.

mod body;
mod client;
mod errors;
mod role;

use std::collections::HashSet;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{BuildError, ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, Delete, ObjectIdentifier};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Attempt, Body, Cursor, Label, Listed, Listing, NewObject, SentPart, Store, Upload};
use crate::config::{Config, Endpoint};
use crate::failure::Result;
use body::{Checksum, Md5InsteadOfCrc, Progress};
use errors::{Action, Fault, Site};

pub struct S3Store {
    client: Client,
    site: Site,
    is_aws: bool,
    tagging: Option<String>,
    timeout: Duration,
}

/// The SDK's builders for a PUT and for a new multipart upload share these setters, but no trait.
macro_rules! describe_object {
    ($store:expr, $request:expr, $key:expr, $object:expr) => {
        $request
            .bucket(&$store.site.bucket)
            .key($key)
            .content_type($object.content_type)
            .set_metadata(Some($object.label.to_metadata()))
            .set_server_side_encryption($store.site.objects.encryption.map(Into::into))
            .set_ssekms_key_id($store.site.objects.kms_key_id.clone())
            .set_storage_class($store.site.objects.storage_class.as_deref().map(Into::into))
            .set_acl($store.site.objects.canned_acl.map(Into::into))
            .set_tagging($store.tagging.clone())
    };
}

impl S3Store {
    pub async fn connect(config: &Config) -> Result<Self> {
        let access = &config.access;
        let client = client::build(access).await?;
        let region = client.config().region().map(ToString::to_string).unwrap_or_default();
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let tags: Vec<String> =
            config.objects.tags.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value))).collect();
        let site = Site {
            bucket: access.bucket.clone(),
            endpoint: if let Endpoint::Custom(url) = &access.endpoint { url.clone() } else { format!("AWS {region}") },
            region,
            objects: config.objects.clone(),
            has_role: access.role_arn.is_some(),
            has_fixed_keys: access.keys.is_some() && access.role_arn.is_none(),
            has_worked: AtomicBool::new(false),
        };
        Ok(Self {
            client,
            site,
            is_aws: access.endpoint == Endpoint::Aws,
            tagging: (!tags.is_empty()).then(|| tags.join("&")),
            timeout: config.retries.timeout,
        })
    }

    async fn watch<T, E>(
        &self,
        progress: &Progress,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Result<T, Fault>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let outcome = tokio::select! {
            outcome = request => outcome,
            () = progress.stalled(self.timeout) => return Err(Fault::Stalled { millis: self.timeout.as_millis() }),
        };
        self.site.has_worked.fetch_or(outcome.is_ok(), Relaxed);
        outcome.map_err(|error| Fault::of(&error))
    }

    /// Sends a request with no streamed body.
    async fn send<T, E>(
        &self,
        action: Action,
        key: &str,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Attempt<T>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        self.watch(&Progress::default(), request).await.map_err(|fault| self.site.explain(action, key, &fault))
    }

    /// Likewise, where a 404 is an answer rather than an error.
    async fn find<T, E>(
        &self,
        action: Action,
        key: &str,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Attempt<Option<T>>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        match self.watch(&Progress::default(), request).await {
            Err(fault) if fault.is_not_found() => Ok(None),
            outcome => outcome.map(Some).map_err(|fault| self.site.explain(action, key, &fault)),
        }
    }

    /// A 200 alone proves nothing: a proxy's or a console's page has one, and S3 sends its own before
    /// it knows whether an upload can be completed. `proof` takes from the reply what only a store gives.
    async fn write<T, E>(
        &self,
        key: &str,
        progress: &Progress,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        proof: impl FnOnce(T) -> Option<String>,
    ) -> Attempt<String>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let reply = self.watch(progress, request).await;
        reply
            .and_then(|reply| proof(reply).filter(|proof| !proof.is_empty()).ok_or(Fault::Unconfirmed))
            .map_err(|fault| self.site.explain(Action::Write, key, &fault))
    }

    async fn checksum(&self, key: &str, body: &Body) -> Attempt<Checksum> {
        let checksum = Checksum::of(body.clone(), self.is_aws).await;
        checksum.map_err(|error| self.site.explain(Action::Write, key, &Fault::Unreadable(error.to_string())))
    }
}

fn condition(if_absent: bool) -> Option<String> {
    if_absent.then(|| "*".to_owned())
}

#[async_trait]
impl Store for S3Store {
    async fn put(&self, key: &str, body: Body, object: &NewObject, if_absent: bool) -> Attempt<()> {
        let (checksum, progress) = (self.checksum(key, &body).await?, Progress::default());
        let request = describe_object!(self, self.client.put_object(), key, object)
            .set_if_none_match(condition(if_absent))
            .set_checksum_crc32(checksum.crc32)
            .set_content_md5(checksum.md5)
            .content_length(body.size() as i64)
            .body(progress.stream(&body));
        self.write(key, &progress, request.send(), |reply| reply.e_tag).await.map(drop)
    }

    async fn create_upload(&self, key: &str, object: &NewObject) -> Attempt<String> {
        let request = describe_object!(self, self.client.create_multipart_upload(), key, object)
            .set_checksum_algorithm(self.is_aws.then_some(ChecksumAlgorithm::Crc32));
        self.write(key, &Progress::default(), request.send(), |reply| reply.upload_id).await
    }

    async fn put_part(&self, upload: &Upload, number: u32, _: u64, body: Body) -> Attempt<SentPart> {
        let (checksum, progress) = (self.checksum(&upload.key, &body).await?, Progress::default());
        let request = (self.client.upload_part().bucket(&self.site.bucket).key(&upload.key).upload_id(&upload.id))
            .part_number(number as i32)
            .set_checksum_crc32(checksum.crc32.clone())
            .set_content_md5(checksum.md5)
            .content_length(body.size() as i64)
            .body(progress.stream(&body));
        let etag = self.write(&upload.key, &progress, request.send(), |reply| reply.e_tag).await?;
        Ok(SentPart { number, etag: Some(etag), crc32: checksum.crc32 })
    }

    async fn complete_upload(&self, upload: &Upload, parts: &[SentPart], if_absent: bool) -> Attempt<()> {
        let completed = |part: &SentPart| {
            CompletedPart::builder()
                .part_number(part.number as i32)
                .set_e_tag(part.etag.clone())
                .set_checksum_crc32(part.crc32.clone())
                .build()
        };
        let request =
            (self.client.complete_multipart_upload().bucket(&self.site.bucket).key(&upload.key).upload_id(&upload.id))
                .set_if_none_match(condition(if_absent))
                .multipart_upload(
                    CompletedMultipartUpload::builder().set_parts(Some(parts.iter().map(completed).collect())).build(),
                );
        // This can take minutes, in which the store sends spaces.
        let progress = Progress::default();
        let request = request.customize().interceptor(progress.clone());
        self.write(&upload.key, &progress, request.send(), |reply| reply.e_tag).await.map(drop)
    }

    async fn abort_upload(&self, upload: &Upload) -> Attempt<()> {
        let request =
            self.client.abort_multipart_upload().bucket(&self.site.bucket).key(&upload.key).upload_id(&upload.id);
        self.find(Action::Abort, &upload.key, request.send()).await.map(drop)
    }

    async fn head(&self, key: &str) -> Attempt<Option<Label>> {
        let reply =
            self.find(Action::Head, key, self.client.head_object().bucket(&self.site.bucket).key(key).send()).await?;
        let Some(reply) = reply else { return Ok(None) };
        let metadata = reply.metadata.unwrap_or_default();
        // A proxy's page would pass for an object with no generation, which an overwrite deletes.
        if metadata.is_empty() && reply.e_tag.is_none() {
            return Err(self.site.explain(Action::Head, key, &Fault::Unconfirmed));
        }
        Ok(Some(Label::from_metadata(&metadata)))
    }

    async fn list(&self, prefix: &str, cursor: &Cursor) -> Attempt<Listing> {
        // A directory bucket lists whole folders only.
        let folder = prefix.trim_end_matches(|character| character != '/');
        let asked = if self.site.is_directory_bucket() { folder } else { prefix };
        let request = self.client.list_objects_v2().bucket(&self.site.bucket).prefix(asked);
        let request = match cursor {
            Cursor::Start => request,
            Cursor::Token(token) => request.continuation_token(token),
            Cursor::After(key) => request.start_after(key),
        };
        let page = self.send(Action::List, prefix, request.send()).await?;
        // The SDK takes a reply that is cut short, which would pass for an empty folder.
        if page.is_truncated.is_none() && page.key_count.is_none() && page.contents.is_none() {
            return Err(self.site.explain(Action::List, prefix, &Fault::Unconfirmed));
        }
        let listed = |object: aws_sdk_s3::types::Object| {
            let modified = object.last_modified.map_or(0, |time| time.secs());
            Some(Listed { key: object.key?, version: format!("{} {modified}", object.e_tag.unwrap_or_default()) })
        };
        let mut objects: Vec<Listed> = page.contents.into_iter().flatten().filter_map(listed).collect();
        let next = match page.next_continuation_token.filter(|token| !token.is_empty()) {
            Some(token) if page.is_truncated != Some(false) => Some(Cursor::Token(token)),
            _ if page.is_truncated != Some(true) => None,
            _ => Some(objects.last().map_or_else(|| cursor.clone(), |last| Cursor::After(last.key.clone()))),
        };
        objects.retain(|object| object.key.starts_with(prefix));
        Ok(Listing { objects, next })
    }

    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>> {
        let first = keys.first().map_or("", String::as_str);
        let objects =
            keys.iter().map(|key| ObjectIdentifier::builder().key(key).build()).collect::<Result<Vec<_>, BuildError>>();
        let delete = objects.and_then(|objects| Delete::builder().set_objects(Some(objects)).build());
        let delete =
            delete.map_err(|error| self.site.explain(Action::Delete, first, &Fault::Unsendable(error.to_string())))?;
        let mut request = self.client.delete_objects().bucket(&self.site.bucket).delete(delete).customize();
        if !self.is_aws {
            request = request.interceptor(Md5InsteadOfCrc);
        }
        // No error is not proof: the SDK takes a reply that is cut short, and stores pass over odd keys.
        let reply = self.send(Action::Delete, first, request.send()).await?;
        let deleted: HashSet<&str> = reply.deleted().iter().filter_map(|object| object.key()).collect();
        Ok(keys.iter().filter(|key| !deleted.contains(key.as_str())).cloned().collect())
    }

    async fn delete(&self, key: &str) -> Attempt<()> {
        self.find(Action::Delete, key, self.client.delete_object().bucket(&self.site.bucket).key(key).send())
            .await
            .map(drop)
    }
}
