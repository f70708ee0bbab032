//! What error messages and remedies need to know about the store.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::config::{Access, Endpoint, ObjectOptions};

pub struct ErrorContext {
    pub bucket: String,
    pub endpoint: String,
    pub region: String,
    pub objects: ObjectOptions,
    pub has_role: bool,
    /// The config names a proxy, so the proxy variables do not count.
    pub has_proxy: bool,
    /// The credentials are the config's own, so nothing will renew them.
    pub has_fixed_keys: bool,
    /// A request has succeeded, so the credentials were valid at one time.
    pub has_worked: AtomicBool,
}

impl ErrorContext {
    pub fn new(access: &Access, objects: &ObjectOptions, region: String) -> Self {
        Self {
            bucket: access.bucket.clone(),
            endpoint: if let Endpoint::Custom(url) = &access.endpoint {
                url.clone()
            } else {
                format!("AWS {region}")
            },
            region,
            objects: objects.clone(),
            has_role: access.role_arn.is_some(),
            has_proxy: access.proxy.is_some(),
            has_fixed_keys: access.keys.is_some() && access.role_arn.is_none(),
            has_worked: AtomicBool::new(false),
        }
    }

    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.bucket)
    }

    pub fn is_directory_bucket(&self) -> bool {
        self.bucket.ends_with("--x-s3") || self.bucket.ends_with("--xa-s3")
    }

    /// Whether credentials that once worked may have expired. The SDK goes on signing with the
    /// environment's expired credentials while their provider is down.
    pub fn may_have_expired(&self) -> bool {
        !self.has_fixed_keys && self.has_worked.load(Relaxed)
    }
}
