//! The [`Store`] trait on the SDK's client.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::SharedCredentialsProvider;
use aws_sdk_s3::error::BuildError;
use aws_sdk_s3::types::{
    ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, Delete, ObjectIdentifier, Tag,
    Tagging,
};
use bytes::Bytes;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::checksum::{Checksum, Md5InsteadOfCrc};
use super::client;
use super::context::ErrorContext;
use super::customer_key::CustomerKey;
use super::exchange::Exchange;
use super::head::head;
use super::operation::Operation;
use super::request::Request;
use super::request_error::RequestError;
use crate::config::{Access, Config, Endpoint, ObjectOptions, Retries};
use crate::error::Result;
use crate::store::backend::{
    Cursor, Listed, Listing, NewObject, SentPart, Store, Tags, Upload, Versioned,
};
use crate::store::error::Attempt;
use crate::store::metadata::ObjectMetadata;
use crate::store::payload::Body;

pub struct S3Store {
    client: Client,
    context: ErrorContext,
    customer_key: CustomerKey,
    is_aws: bool,
    tagging: Option<String>,
    timeout: Duration,
}

/// The SDK's builders for a PUT and for a new multipart upload share these setters, but no trait.
macro_rules! describe_object {
    ($store:expr, $request:expr, $key:expr, $object:expr) => {
        $request
            .bucket(&$store.context.bucket)
            .key($key)
            .content_type($object.content_type)
            .set_metadata(Some($object.metadata.to_metadata()))
            .set_server_side_encryption(
                $store.context.objects.encryption.as_deref().map(Into::into),
            )
            .set_ssekms_key_id($store.context.objects.kms_key_id.clone())
            .set_storage_class(
                $store
                    .context
                    .objects
                    .storage_class
                    .as_deref()
                    .map(Into::into),
            )
            .set_acl($store.context.objects.canned_acl.as_deref().map(Into::into))
            .set_tagging($store.tagging.clone())
    };
}

/// Sends one of the SDK's builders with the request's exchange attached.
macro_rules! watched {
    ($call:expr, $request:expr $(, $interceptor:expr)?) => {
        $call
            .customize()
            $(.interceptor($interceptor))?
            .interceptor($request.exchange.clone())
            .send()
    };
}

impl S3Store {
    pub async fn connect(config: &Config) -> Result<Self> {
        Self::connect_with(&config.access, &config.objects, config.retries, None).await
    }

    /// `credentials` stand in for those that `access` names.
    pub async fn connect_with(
        access: &Access,
        objects: &ObjectOptions,
        retries: Retries,
        credentials: Option<SharedCredentialsProvider>,
    ) -> Result<Self> {
        let client = client::build(access, credentials).await?;
        let region = client
            .config()
            .region()
            .map(ToString::to_string)
            .unwrap_or_default();
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let tags: Vec<String> = objects
            .tags
            .iter()
            .map(|(key, value)| format!("{}={}", encode(key), encode(value)))
            .collect();
        Ok(Self {
            client,
            context: ErrorContext::new(access, objects, region),
            customer_key: CustomerKey(objects.customer_key.clone()),
            is_aws: access.endpoint == Endpoint::Aws,
            tagging: (!tags.is_empty()).then(|| tags.join("&")),
            timeout: retries.timeout,
        })
    }

    fn request<'a>(&'a self, operation: Operation, key: &'a str) -> Request<'a> {
        Request {
            context: &self.context,
            operation,
            key,
            timeout: self.timeout,
            exchange: Exchange::default(),
        }
    }

    async fn checksum(&self, request: &Request<'_>, body: &Body) -> Attempt<Checksum> {
        let checksum = Checksum::of(body.clone(), self.is_aws).await;
        checksum.map_err(|error| {
            request.explain(
                &RequestError::Unreadable(error.to_string()),
                Some(error.into()),
            )
        })
    }
}

fn condition(if_absent: bool) -> Option<String> {
    if_absent.then(|| "*".to_owned())
}

#[async_trait]
impl Store for S3Store {
    fn url(&self, key: &str) -> String {
        self.context.url(key)
    }

    fn customer_key_id(&self) -> Option<String> {
        self.customer_key.id()
    }

    async fn put(&self, key: &str, body: Body, object: &NewObject, if_absent: bool) -> Attempt<()> {
        let request = self.request(Operation::PutObject, key);
        let checksum = self.checksum(&request, &body).await?;
        let call = describe_object!(self, self.client.put_object(), key, object)
            .set_if_none_match(condition(if_absent))
            .set_checksum_crc32(checksum.crc32)
            .set_content_md5(checksum.md5)
            .content_length(body.size() as i64)
            .body(request.exchange.stream(&body));
        let reply = request
            .send(watched!(call, request, self.customer_key.clone()))
            .await?;
        request.confirm(reply.e_tag).map(drop)
    }

    async fn create_upload(&self, key: &str, object: &NewObject) -> Attempt<String> {
        let request = self.request(Operation::CreateMultipartUpload, key);
        let call = describe_object!(self, self.client.create_multipart_upload(), key, object)
            .set_checksum_algorithm(self.is_aws.then_some(ChecksumAlgorithm::Crc32))
            .customize()
            .interceptor(self.customer_key.clone())
            // Google Cloud Storage answers 411 to a POST over HTTP/1.1 that has no length.
            .mutate_request(|http| {
                http.headers_mut().insert("content-length", "0");
            });
        let reply = request
            .send(call.interceptor(request.exchange.clone()).send())
            .await?;
        request.confirm(reply.upload_id)
    }

    async fn put_part(
        &self,
        upload: &Upload,
        number: u32,
        _: u64,
        body: Body,
    ) -> Attempt<SentPart> {
        let request = self.request(Operation::UploadPart, &upload.key);
        let checksum = self.checksum(&request, &body).await?;
        let call = self
            .client
            .upload_part()
            .bucket(&self.context.bucket)
            .key(&upload.key)
            .upload_id(&upload.id)
            .part_number(number as i32)
            .set_checksum_crc32(checksum.crc32.clone())
            .set_content_md5(checksum.md5)
            .content_length(body.size() as i64)
            .body(request.exchange.stream(&body));
        let reply = request
            .send(watched!(call, request, self.customer_key.clone()))
            .await?;
        Ok(SentPart {
            number,
            etag: Some(request.confirm(reply.e_tag)?),
            crc32: checksum.crc32,
        })
    }

    async fn complete_upload(
        &self,
        upload: &Upload,
        parts: &[SentPart],
        if_absent: bool,
    ) -> Attempt<()> {
        let completed = |part: &SentPart| {
            CompletedPart::builder()
                .part_number(part.number as i32)
                .set_e_tag(part.etag.clone())
                .set_checksum_crc32(part.crc32.clone())
                .build()
        };
        let request = self.request(Operation::CompleteMultipartUpload, &upload.key);
        let call = self
            .client
            .complete_multipart_upload()
            .bucket(&self.context.bucket)
            .key(&upload.key)
            .upload_id(&upload.id)
            .set_if_none_match(condition(if_absent))
            .multipart_upload(
                CompletedMultipartUpload::builder()
                    .set_parts(Some(parts.iter().map(completed).collect()))
                    .build(),
            );
        // An earlier run may have staged the upload before there was a key.
        let customer_key = match upload.customer_key_id {
            Some(_) => self.customer_key.clone(),
            None => CustomerKey::default(),
        };
        let reply = request.send(watched!(call, request, customer_key)).await?;
        request.confirm(reply.e_tag).map(drop)
    }

    async fn abort_upload(&self, upload: &Upload) -> Attempt<()> {
        let request = self.request(Operation::AbortMultipartUpload, &upload.key);
        let call = self
            .client
            .abort_multipart_upload()
            .bucket(&self.context.bucket)
            .key(&upload.key)
            .upload_id(&upload.id);
        request.find(watched!(call, request)).await.map(drop)
    }

    async fn put_tags(&self, key: &str, tags: &Tags) -> Attempt<()> {
        let request = self.request(Operation::PutObjectTagging, key);
        // The request replaces all of the object's tags, and must have no key twice.
        let mut seen = HashSet::new();
        let tagging = (tags.iter().chain(&self.context.objects.tags))
            .filter(|(name, _)| seen.insert(name))
            .map(|(name, value)| Tag::builder().key(name).value(value).build())
            .collect::<Result<Vec<_>, BuildError>>()
            .and_then(|tags| Tagging::builder().set_tag_set(Some(tags)).build())
            .map_err(|error| request.unsendable(error))?;
        let mut call = self
            .client
            .put_object_tagging()
            .bucket(&self.context.bucket)
            .key(key)
            .tagging(tagging)
            .customize()
            .interceptor(request.exchange.clone());
        if !self.is_aws {
            call = call.interceptor(Md5InsteadOfCrc);
        }
        request.send(call.send()).await.map(drop)
    }

    async fn head(&self, key: &str) -> Attempt<Option<ObjectMetadata>> {
        let new_request = || self.request(Operation::HeadObject, key);
        head(&self.client, &self.customer_key, new_request).await
    }

    async fn get(&self, key: &str) -> Attempt<Option<Versioned>> {
        let request = self.request(Operation::GetObject, key);
        let call = self
            .client
            .get_object()
            .bucket(&self.context.bucket)
            .key(key);
        let Some(reply) = request.find(watched!(call, request)).await? else {
            return Ok(None);
        };
        let version = request.confirm(reply.e_tag)?;
        let body = request.read(reply.body).await?;
        Ok(Some(Versioned { body, version }))
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Attempt<Option<Bytes>> {
        let request = self.request(Operation::GetObject, key);
        let call = self
            .client
            .get_object()
            .bucket(&self.context.bucket)
            .key(key)
            .range(format!("bytes={}-{}", range.start, range.end - 1));
        match request.find(watched!(call, request)).await? {
            Some(reply) => request.read(reply.body).await.map(Some),
            None => Ok(None),
        }
    }

    async fn swap(&self, key: &str, body: Bytes, expected: Option<&str>) -> Attempt<String> {
        let (request, body): (_, Body) = (self.request(Operation::PutObject, key), Arc::new(body));
        let checksum = self.checksum(&request, &body).await?;
        let object = NewObject {
            metadata: ObjectMetadata::default(),
            content_type: "application/json",
        };
        let call = describe_object!(self, self.client.put_object(), key, object)
            // An archive class could not be read back, and others charge for a month of each write.
            .set_storage_class(None)
            .set_if_match(expected.map(str::to_owned))
            .set_if_none_match(condition(expected.is_none()))
            .set_checksum_crc32(checksum.crc32)
            .set_content_md5(checksum.md5)
            .content_length(body.size() as i64)
            .body(request.exchange.stream(&body));
        let reply = request.send(watched!(call, request)).await?;
        request.confirm(reply.e_tag)
    }

    async fn list(&self, prefix: &str, cursor: &Cursor) -> Attempt<Listing> {
        // A directory bucket lists whole folders only.
        let folder = prefix.trim_end_matches(|character| character != '/');
        let asked = if self.context.is_directory_bucket() {
            folder
        } else {
            prefix
        };
        let request = self.request(Operation::ListObjectsV2, prefix);
        let call = self
            .client
            .list_objects_v2()
            .bucket(&self.context.bucket)
            .prefix(asked);
        let call = match cursor {
            Cursor::Start => call,
            Cursor::Token(token) => call.continuation_token(token),
            Cursor::After(key) => call.start_after(key),
        };
        let page = request.send(watched!(call, request)).await?;
        // The SDK accepts a reply that is cut short, which would pass for an empty folder.
        if page.is_truncated.is_none() && page.key_count.is_none() && page.contents.is_none() {
            return Err(request.unconfirmed());
        }
        let listed = |object: aws_sdk_s3::types::Object| {
            let modified = object.last_modified.map_or(0, |time| time.secs());
            Some(Listed {
                key: object.key?,
                size: object.size.unwrap_or(0).unsigned_abs(),
                version: format!("{} {modified}", object.e_tag.unwrap_or_default()),
            })
        };
        let mut objects: Vec<Listed> = page
            .contents
            .into_iter()
            .flatten()
            .filter_map(listed)
            .collect();
        let next = match page
            .next_continuation_token
            .filter(|token| !token.is_empty())
        {
            Some(token) if page.is_truncated != Some(false) => Some(Cursor::Token(token)),
            _ if page.is_truncated != Some(true) => None,
            _ => Some(
                objects
                    .last()
                    .map_or_else(|| cursor.clone(), |last| Cursor::After(last.key.clone())),
            ),
        };
        objects.retain(|object| object.key.starts_with(prefix));
        Ok(Listing { objects, next })
    }

    async fn delete_many(&self, keys: &[String]) -> Attempt<Vec<String>> {
        let request = self.request(
            Operation::DeleteObjects,
            keys.first().map_or("", String::as_str),
        );
        let objects = keys
            .iter()
            .map(|key| ObjectIdentifier::builder().key(key).build())
            .collect::<Result<Vec<_>, BuildError>>();
        let delete =
            objects.and_then(|objects| Delete::builder().set_objects(Some(objects)).build());
        let delete = delete.map_err(|error| request.unsendable(error))?;
        let mut call = self
            .client
            .delete_objects()
            .bucket(&self.context.bucket)
            .delete(delete)
            .customize();
        if !self.is_aws {
            call = call.interceptor(Md5InsteadOfCrc);
        }
        // Only a key that the reply lists counts as deleted, since the SDK accepts a reply that is
        // cut short and some stores skip unusual keys.
        let reply = request
            .send(call.interceptor(request.exchange.clone()).send())
            .await?;
        let deleted: HashSet<&str> = reply
            .deleted()
            .iter()
            .filter_map(|object| object.key())
            .collect();
        Ok(keys
            .iter()
            .filter(|key| !deleted.contains(key.as_str()))
            .cloned()
            .collect())
    }

    async fn delete(&self, key: &str) -> Attempt<()> {
        let request = self.request(Operation::DeleteObject, key);
        let call = self
            .client
            .delete_object()
            .bucket(&self.context.bucket)
            .key(key);
        request.find(watched!(call, request)).await.map(drop)
    }
}
