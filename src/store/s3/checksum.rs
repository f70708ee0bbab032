//! The checksums of request bodies.

use std::io;

use aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};

use crate::store::payload::Body;

/// A body's checksum, in the one form that its store is sure to take.
#[derive(Default)]
pub struct Checksum {
    pub crc32: Option<String>,
    pub md5: Option<String>,
}

impl Checksum {
    pub async fn of(body: Body, is_aws: bool) -> io::Result<Self> {
        tokio::task::spawn_blocking(move || {
            let (mut crc32, mut md5) = (crc32fast::Hasher::new(), Md5::new());
            body.for_each_frame(&mut |_, frame| {
                if is_aws {
                    crc32.update(frame)
                } else {
                    md5.update(frame)
                }
                Ok(())
            })?;
            Ok(Self {
                crc32: is_aws.then(|| BASE64_STANDARD.encode(crc32.finalize().to_be_bytes())),
                md5: (!is_aws).then(|| BASE64_STANDARD.encode(md5.finalize())),
            })
        })
        .await?
    }
}

/// The SDK adds a CRC32 to every bulk delete and tagging. Many stores refuse that, and want
/// Content-MD5.
#[derive(Debug)]
pub struct Md5InsteadOfCrc;

impl Intercept for Md5InsteadOfCrc {
    fn name(&self) -> &'static str {
        "Md5InsteadOfCrc"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request_mut();
        let digest = Md5::digest(
            request
                .body()
                .bytes()
                .ok_or("the request's body is not in memory")?,
        );
        let headers = request.headers_mut();
        let added: Vec<String> = headers
            .iter()
            .map(|(name, _)| name.to_owned())
            .filter(|name| name.contains("checksum"))
            .collect();
        for name in added {
            headers.remove(name);
        }
        headers.insert("content-md5", BASE64_STANDARD.encode(digest));
        Ok(())
    }
}
