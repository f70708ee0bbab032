//! Reads SASL's credentials, from `sasl.jaas.config` or from librdkafka's own settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use regex_lite::Regex;
use secrecy::SecretString;
use url::form_urlencoded;

use super::flat::{Flat, invalid};
use crate::error::{Error, Result};
use crate::telemetry::hide_secret;

pub const MECHANISMS: [&str; 5] = [
    "PLAIN",
    "SCRAM-SHA-256",
    "SCRAM-SHA-512",
    "OAUTHBEARER",
    "AWS_MSK_IAM",
];
const JAAS: &str = "sasl.jaas.config";
const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";

/// Where OAUTHBEARER's tokens come from.
#[derive(Debug, Clone)]
pub enum TokenSource {
    Endpoint(OAuthClient),
    /// Something else keeps a token in this file.
    File(PathBuf),
    /// The unsigned token that Kafka offers for development.
    Unsecured {
        subject: String,
    },
    MskIam {
        profile: Option<String>,
        role: Option<MskRole>,
    },
}

/// The role that is assumed to sign MSK's tokens.
#[derive(Debug, Clone)]
pub struct MskRole {
    pub arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<SecretString>,
}

#[derive(Debug, Clone)]
pub struct OAuthClient {
    pub url: String,
    pub id: String,
    pub secret: SecretString,
    pub scope: Option<String>,
    pub extensions: Vec<(String, String)>,
}

/// The options of a login module.
type Options = BTreeMap<String, String>;

pub fn translate(
    given: &mut Flat,
    properties: &mut BTreeMap<String, String>,
) -> Result<Option<TokenSource>> {
    let jaas = given.take(JAAS)?.unwrap_or_default();
    let mut options = parse_options(&jaas)?;
    let login_handler = given
        .take("sasl.login.callback.handler.class")?
        .unwrap_or_default();
    let client_handler = given
        .take("sasl.client.callback.handler.class")?
        .unwrap_or_default();
    let is_iam = [&login_handler, &client_handler, &jaas]
        .iter()
        .any(|text| text.contains("msk.auth.iam."));
    let choices = MECHANISMS.map(|name| (name, name));
    let Some(mechanism) = given.take_choice("sasl.mechanism", &choices)? else {
        return Ok(None);
    };
    let tokens = match mechanism {
        "AWS_MSK_IAM" => Some(msk_iam(options)?),
        "OAUTHBEARER" if is_iam => Some(msk_iam(options)?),
        "OAUTHBEARER" => Some(oauth(given, options)?),
        _ => {
            for name in ["username", "password"] {
                let key = format!("sasl.{name}");
                let value = given.take(&key)?.or(options.remove(name)).ok_or_else(|| {
                    invalid(
                        JAAS,
                        format!("must have {name}=\"...\" for {mechanism}, unless {key} is set"),
                    )
                })?;
                properties.insert(key, value);
            }
            None
        }
    };
    let mechanism = if tokens.is_some() {
        "OAUTHBEARER"
    } else {
        mechanism
    };
    properties.insert("sasl.mechanism".to_owned(), mechanism.to_owned());
    Ok(tokens)
}

fn msk_iam(mut options: Options) -> Result<TokenSource> {
    if options.contains_key("awsRoleAccessKeyId") {
        return Err(invalid(
            JAAS,
            "has awsRoleAccessKeyId, but a role is assumed with the process's own credentials. \
             Give those keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in a profile",
        ));
    }
    let external_id = options.remove("awsRoleExternalId");
    hide_secret(external_id.as_deref().unwrap_or_default());
    let role = options.remove("awsRoleArn").map(|arn| MskRole {
        arn,
        session_name: options.remove("awsRoleSessionName"),
        external_id: external_id.map(SecretString::from),
    });
    Ok(TokenSource::MskIam {
        profile: options.remove("awsProfileName"),
        role,
    })
}

fn oauth(given: &mut Flat, mut options: Options) -> Result<TokenSource> {
    given.take("sasl.oauthbearer.method")?;
    let Some(url) = given
        .take(ENDPOINT)?
        .or(options.remove("oauth.token.endpoint.uri"))
    else {
        let subject = options.remove("unsecuredLoginStringClaim_sub");
        let missing = || {
            invalid(
                ENDPOINT,
                "is missing. OAUTHBEARER needs it, to get its tokens",
            )
        };
        return Ok(TokenSource::Unsecured {
            subject: subject.ok_or_else(missing)?,
        });
    };
    if let Some(path) = url.strip_prefix("file:") {
        return Ok(TokenSource::File(path.into()));
    }
    let mut extensions: Vec<(String, String)> = options
        .iter()
        .filter_map(|(name, value)| {
            Some((name.strip_prefix("extension_")?.to_owned(), value.clone()))
        })
        .collect();
    let listed = given
        .take("sasl.oauthbearer.extensions")?
        .unwrap_or_default();
    let pairs = listed
        .split(',')
        .filter_map(|pair| pair.trim().split_once('='));
    extensions.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
    // Java's setting, librdkafka's, Java's login option, and Strimzi's.
    let mut credential = |name: &str, option: &str| -> Result<Option<String>> {
        let java = given.take(&format!("sasl.oauthbearer.client.credentials.{name}"))?;
        let own = java.or(given.take(&format!("sasl.oauthbearer.{name}"))?);
        Ok(own
            .or(options.remove(option))
            .or(options.remove(&format!("oauth.{name}"))))
    };
    let missing = |option| {
        invalid(
            JAAS,
            format!("must have {option}=\"...\", for the token endpoint"),
        )
    };
    let mut id = credential("client.id", "clientId")?.ok_or_else(|| missing("clientId"))?;
    let mut secret =
        credential("client.secret", "clientSecret")?.ok_or_else(|| missing("clientSecret"))?;
    hide_secret(&secret);
    let scope = credential("scope", "scope")?;
    if given.take_flag("sasl.oauthbearer.header.urlencode")? == Some(true) {
        for text in [&mut id, &mut secret] {
            *text = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        }
        hide_secret(&secret);
    }
    Ok(TokenSource::Endpoint(OAuthClient {
        url,
        id,
        secret: secret.into(),
        scope,
        extensions,
    }))
}

/// Reads each `name=value`, whose value may be in either kind of quotes.
fn parse_options(jaas: &str) -> Result<Options> {
    let option =
        Regex::new(r#"([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#)
            .map_err(|error| Error::system(error.to_string()))?;
    let unescape = |mut rest: std::str::Chars| {
        let next = || {
            rest.next().and_then(|first| {
                if first == '\\' {
                    rest.next()
                } else {
                    Some(first)
                }
            })
        };
        std::iter::from_fn(next).collect::<String>()
    };
    let pairs = option.captures_iter(jaas).filter_map(|found| {
        let value = found.iter().skip(2).flatten().next()?;
        Some((found[1].to_owned(), unescape(value.as_str().chars())))
    });
    Ok(pairs.collect())
}
