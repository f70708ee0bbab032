//! The key of SSE-C, which the store is sent with each request and does not keep.

use aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use secrecy::{ExposeSecret, SecretString};

use crate::digest::sha256_hex;

/// Adds the key to a request, if there is one.
#[derive(Debug, Clone, Default)]
pub struct CustomerKey(pub Option<SecretString>);

impl CustomerKey {
    /// It is kept in a consumer's state, so it must never change.
    pub fn id(&self) -> Option<String> {
        let key = self.0.as_ref()?;
        Some(sha256_hex(key.expose_secret(), 16))
    }
}

impl Intercept for CustomerKey {
    fn name(&self) -> &'static str {
        "CustomerKey"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Some(key) = self.0.as_ref().map(ExposeSecret::expose_secret) else {
            return Ok(());
        };
        let digest = BASE64_STANDARD.encode(Md5::digest(BASE64_STANDARD.decode(key)?));
        let headers = context.request_mut().headers_mut();
        headers.insert("x-amz-server-side-encryption-customer-algorithm", "AES256");
        headers.insert("x-amz-server-side-encryption-customer-key", key.to_owned());
        headers.insert("x-amz-server-side-encryption-customer-key-md5", digest);
        Ok(())
    }
}
