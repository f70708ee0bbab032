//! The bucket, the credentials and what every object gets.

use super::translator::{Translator, simple_name};
use crate::config::{Config, Proxy};
use crate::error::Result;
use crate::kafka::settings::flat::invalid;

const RENAMED: [(&str, &str); 5] = [
    ("s3.bucket.name", "s3_bucket_name"),
    ("store.url", "s3_endpoint"),
    ("aws.access.key.id", "access_key_id"),
    ("aws.secret.access.key", "secret_access_key"),
    ("s3.acl.canned", "canned_acl"),
];
/// Each is a step of the default chain, under its name in one of the two AWS SDKs.
const IN_THE_CHAIN: [&str; 10] = [
    "DefaultAWSCredentialsProviderChain",
    "DefaultCredentialsProvider",
    "EnvironmentVariableCredentialsProvider",
    "ProfileCredentialsProvider",
    "WebIdentityTokenCredentialsProvider",
    "WebIdentityTokenFileCredentialsProvider",
    "ContainerCredentialsProvider",
    "EC2ContainerCredentialsProviderWrapper",
    "InstanceProfileCredentialsProvider",
    "STSProfileCredentialsServiceProvider",
];
/// S3 allows ten, and the offsets and the count take three.
const MAX_OWN_TAGS: usize = 7;

/// What none of our settings can say.
pub struct StoreExtras {
    pub offset_tags: Option<Vec<(String, String)>>,
    role_session_name: Option<String>,
    proxy: Option<Proxy>,
}

impl StoreExtras {
    pub fn translate(translator: &mut Translator) -> Result<Self> {
        const STYLE: &str = "s3.path.style.access.enabled";
        const WAN: &str = "s3.wan.mode";
        for (theirs, ours) in RENAMED {
            translator.rename(theirs, ours)?;
        }
        let region = translator.config.take("s3.region")?;
        translator.set(
            "s3.region",
            "s3_bucket_region",
            region.unwrap_or("us-west-2".to_owned()),
        );
        if let Some(is_path) = translator.config.take_flag(STYLE)? {
            translator.set(
                STYLE,
                "s3_addressing_style",
                if is_path {
                    "path_style"
                } else {
                    "virtual_hosted_style"
                },
            );
        }
        if translator.config.take_flag(WAN)? == Some(true) {
            return Err(invalid(
                WAN,
                "asks for S3's transfer acceleration, which this release lacks. Remove it",
            ));
        }
        let role_session_name = translate_credentials(translator)?;
        translate_encryption(translator)?;
        Ok(Self {
            offset_tags: take_tags(translator)?,
            role_session_name,
            proxy: take_proxy(translator)?,
        })
    }

    pub fn apply(self, output: &mut Config) {
        output.access.role_session_name = self.role_session_name;
        output.access.proxy = self.proxy;
    }
}

fn take_proxy(translator: &mut Translator) -> Result<Option<Proxy>> {
    const URL: &str = "s3.proxy.url";
    const USER: &str = "s3.proxy.user";
    const PASSWORD: &str = "s3.proxy.password";
    let Some(url) = translator.config.take(URL)? else {
        translator.ignore(&[USER, PASSWORD]);
        return Ok(None);
    };
    let (user, password) = (
        translator.config.take(USER)?,
        translator.config.take(PASSWORD)?,
    );
    let proxy = Proxy::new(URL, &url, user, password)?;
    translator.note(URL, &format!("the proxy {} for the store", proxy.url));
    Ok(Some(proxy))
}

/// Returns the name of the role's session, if there is one.
fn translate_credentials(translator: &mut Translator) -> Result<Option<String>> {
    const CLASS: &str = "s3.credentials.provider.class";
    const ROLE: &str = "s3.credentials.provider.sts.role.arn";
    let Some(class) = translator.config.take(CLASS)? else {
        return Ok(None);
    };
    let is_of_an_sdk = ["com.amazonaws.", "software.amazon.awssdk."]
        .iter()
        .any(|package| class.starts_with(package));
    if class == "io.confluent.connect.s3.auth.AwsAssumeRoleCredentialsProvider" {
        if !translator.config.has(ROLE) && !translator.config.has("role_arn") {
            return Err(invalid(
                ROLE,
                "is missing. AwsAssumeRoleCredentialsProvider needs the role to assume",
            ));
        }
        translator.rename(ROLE, "role_arn")?;
        translator.rename(
            "s3.credentials.provider.sts.role.external.id",
            "role_external_id",
        )?;
        translator
            .config
            .take("s3.credentials.provider.sts.role.session.name")
    } else if is_of_an_sdk && IN_THE_CHAIN.contains(&simple_name(&class)) {
        translator.note(CLASS, "the default chain of AWS credentials");
        Ok(None)
    } else {
        Err(invalid(
            CLASS,
            format!(
                "is {class}, which is Java code that cannot run here. Remove it to use the default \
                 chain of AWS credentials, or set access_key_id or role_arn"
            ),
        ))
    }
}

fn translate_encryption(translator: &mut Translator) -> Result<()> {
    const NAME: &str = "s3.ssea.name";
    const CUSTOMER_KEY: &str = "s3.sse.customer.key";
    const KMS_KEY: &str = "s3.sse.kms.key.id";
    match translator
        .config
        .take_choice(NAME, &[("AES256", "AES256"), ("aws:kms", "aws:kms")])?
    {
        Some("AES256") if translator.config.has(CUSTOMER_KEY) => {
            translator.rename(CUSTOMER_KEY, "sse_customer_key")?
        }
        Some("AES256") => _ = translator.set(NAME, "server_side_encryption", "AES256"),
        Some(_) if translator.config.has(KMS_KEY) => {
            translator.rename(KMS_KEY, "sse_kms_key_id")?
        }
        Some(_) => translator.warnings.push(format!(
            "The setting {NAME} has no effect without {KMS_KEY}, as in Confluent's sink, so the \
             bucket's own encryption applies. For AWS's key, set server_side_encryption to \
             aws:kms."
        )),
        None => {}
    }
    for (key, name) in [(CUSTOMER_KEY, "AES256"), (KMS_KEY, "aws:kms")] {
        if translator.config.take(key)?.is_some() {
            translator.warnings.push(format!(
                "The setting {key} has no effect unless {NAME} is {name}."
            ));
        }
    }
    Ok(())
}

fn take_tags(translator: &mut Translator) -> Result<Option<Vec<(String, String)>>> {
    const SWITCH: &str = "s3.object.tagging";
    const PAIRS: &str = "s3.object.tagging.key.value.pairs";
    if translator.config.take_flag(SWITCH)? != Some(true) {
        translator.ignore(&[PAIRS]);
        return Ok(None);
    }
    let listed = translator.config.take(PAIRS)?.unwrap_or_default();
    let pair = |entry: &str| {
        let pair = entry
            .split_once(':')
            .map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()));
        pair.filter(|(key, _)| !key.is_empty()).ok_or_else(|| {
            invalid(
                PAIRS,
                format!("holds {entry:?}, but each must be key:value"),
            )
        })
    };
    let pairs: Vec<_> = listed
        .split(',')
        .filter(|entry| !entry.trim().is_empty())
        .map(pair)
        .collect::<Result<_>>()?;
    if pairs.len() > MAX_OWN_TAGS {
        return Err(invalid(
            PAIRS,
            format!(
                "has {} tags, but S3 leaves room for {MAX_OWN_TAGS}",
                pairs.len()
            ),
        ));
    }
    translator.note(
        SWITCH,
        "the tags startOffset, endOffset and recordCount on each file of values",
    );
    Ok(Some(pairs))
}
