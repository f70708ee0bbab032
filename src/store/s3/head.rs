//! Reads an object's metadata, whichever SSE-C key it was stored under, if any.
//!
//! A store answers 400 both to a key for a plain object and to no key for an encrypted one, and 403
//! or 400 to a wrong key. A HEAD's error has no body, so it takes more requests to tell these from
//! an expired token or a missing permission.

use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;

use super::customer_key::CustomerKey;
use super::request::Request;
use super::request_error::RequestError;
use crate::store::error::{Attempt, StoreError};
use crate::store::metadata::ObjectMetadata;

pub async fn head<'a>(
    client: &Client,
    customer_key: &CustomerKey,
    new_request: impl Fn() -> Request<'a>,
) -> Attempt<Option<ObjectMetadata>> {
    let first = new_request();
    let outcome = send(client, &first, customer_key.clone()).await;
    let first_status = first.exchange.status();
    match (first_status, &customer_key.0) {
        (400 | 403, Some(_)) => {}
        (400, None) if needs_key(client, &new_request()).await => return Err(other_key(&first)),
        _ => return outcome,
    }
    let plain = new_request();
    let outcome = send(client, &plain, CustomerKey::default()).await;
    let is_encrypted = plain.exchange.status() == 400
        && (first_status == 403 || needs_key(client, &new_request()).await);
    if !is_encrypted {
        return outcome;
    }
    // The first refusal may have had a cause that has passed, such as a wrong clock. A writer that
    // took its own file for another's would store the records twice.
    let last = new_request();
    let outcome = send(client, &last, customer_key.clone()).await;
    if last.exchange.status() == first_status {
        return Err(other_key(&last));
    }
    outcome
}

fn other_key(request: &Request) -> StoreError {
    request.explain(&RequestError::OtherCustomerKey, None)
}

async fn send(
    client: &Client,
    request: &Request<'_>,
    customer_key: CustomerKey,
) -> Attempt<Option<ObjectMetadata>> {
    let call = client
        .head_object()
        .bucket(&request.context.bucket)
        .key(request.key)
        .customize()
        .interceptor(customer_key)
        .interceptor(request.exchange.clone());
    let Some(reply) = request.find(call.send()).await? else {
        return Ok(None);
    };
    let metadata = reply.metadata.unwrap_or_default();
    // A proxy's page would pass for an object with no generation, which an overwrite deletes.
    if metadata.is_empty() && reply.e_tag.is_none() {
        return Err(request.unconfirmed());
    }
    Ok(Some(ObjectMetadata::from_metadata(&metadata)))
}

/// Asks for one byte, since a GET's error says why it was refused.
async fn needs_key(client: &Client, request: &Request<'_>) -> bool {
    let call = client
        .get_object()
        .bucket(&request.context.bucket)
        .key(request.key)
        .range("bytes=0-0");
    let Ok(Err(error)) = tokio::time::timeout(request.timeout, call.send()).await else {
        return false;
    };
    let message = error.message().unwrap_or_default().to_ascii_lowercase();
    matches!(error.code(), Some("InvalidRequest" | "InvalidArgument"))
        && message.contains("encrypt")
}
