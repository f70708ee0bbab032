//! Replaces an object only if nobody else has, and settles whether that worked.

use bytes::Bytes;

use super::error::{REFUSALS_AS_EVIDENCE, StoreErrorKind};
use super::requests::Requests;
use crate::error::{Error, Result};

const MAX_FALSE_CONFLICTS: u32 = 6;

#[derive(Debug)]
pub enum Swap {
    /// The object holds the new bytes, under this version.
    Done(String),
    /// Another writer has replaced the object. The new bytes may have been there before that.
    Conflict,
    /// The store refuses the request itself, as one does that has no conditional writes.
    Refused(Error),
}

/// `body` must differ from every other that the key has held, since it is how a write whose reply
/// was lost is recognised. Every attempt expects the same version, so at most one of them lands.
pub async fn swap(
    requests: &Requests,
    key: &str,
    body: Bytes,
    expected: Option<&str>,
) -> Result<Swap> {
    let _pending = requests.activity.begin();
    let (mut backoff, mut refusals, mut false_conflicts) = (requests.retries.backoff(), 0, 0);
    loop {
        let attempt = requests.store.swap(key, body.clone(), expected);
        let mut error = match requests.once(attempt).await {
            Ok(version) => return Ok(Swap::Done(version)),
            Err(error) => error,
        };
        match error.kind {
            StoreErrorKind::Unsupported | StoreErrorKind::Rejected => {
                refusals += 1;
                if refusals == REFUSALS_AS_EVIDENCE {
                    return Ok(Swap::Refused(error.explained));
                }
                requests.retries.log(&error, "Retrying.");
                continue;
            }
            StoreErrorKind::Taken | StoreErrorKind::Retryable => {}
            _ => {
                backoff.wait(error).await?;
                continue;
            }
        }
        let current = requests.retrying(|| requests.store.get(key)).await?;
        if let Some(current) = current.as_ref().filter(|current| current.body == body) {
            // A taken key is no trouble of the store's: another writer may have put the same bytes.
            if error.kind != StoreErrorKind::Taken {
                let next_step = "The object was stored all the same.";
                requests.retries.log(&error, next_step);
            }
            return Ok(Swap::Done(current.version.clone()));
        }
        let is_unchanged = current.as_ref().map(|current| &*current.version) == expected;
        if !is_unchanged {
            return Ok(Swap::Conflict);
        }
        if error.kind == StoreErrorKind::Taken {
            // The condition held, so either another write is under way or the store misreads it.
            false_conflicts += 1;
            if false_conflicts == MAX_FALSE_CONFLICTS {
                return Ok(Swap::Refused(error.explained));
            }
            error.kind = StoreErrorKind::Retryable;
        }
        backoff.wait(error).await?;
    }
}
