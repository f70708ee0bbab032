//! The credentials for a Schema Registry.

use secrecy::SecretString;
use url::Url;

use super::options::Options;
use crate::error::Result;
use crate::kafka::settings::client::ClientSettings;
use crate::kafka::settings::flat::invalid;
use crate::kafka::settings::sasl::{OAuthClient, TokenSource};
use crate::telemetry::hide_secret;

const BASIC_SOURCE: &str = "basic.auth.credentials.source";
const USER_INFO: &str = "basic.auth.user.info";
const BEARER_SOURCE: &str = "bearer.auth.credentials.source";
const TOKEN: &str = "bearer.auth.token";
const ISSUER: &str = "bearer.auth.issuer.endpoint.url";
const CLIENT_ID: &str = "bearer.auth.client.id";
const CLIENT_SECRET: &str = "bearer.auth.client.secret";
const SCOPE: &str = "bearer.auth.scope";

#[derive(Clone)]
pub enum RegistryAuth {
    /// Each server gets the user info of its own address, if that has any.
    Url,
    /// `user:password`.
    Basic(SecretString),
    Token(SecretString),
    OAuth(OAuthClient),
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Url,
    UserInfo,
    SaslPassword,
    StaticToken,
    OAuth,
    SaslOAuth,
}

impl RegistryAuth {
    pub(super) fn take(
        options: &mut Options,
        urls_have_user_info: bool,
        client: &ClientSettings,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let source = take_source(options, urls_have_user_info)?;
        let auth = match source {
            Source::Url => Self::Url,
            Source::UserInfo => user_info(options)?,
            Source::SaslPassword => sasl_password(options, client)?,
            Source::StaticToken => static_token(options)?,
            Source::OAuth => Self::OAuth(oauth(options, None)?),
            Source::SaslOAuth => match &client.tokens {
                Some(TokenSource::Endpoint(brokers)) => Self::OAuth(oauth(options, Some(brokers))?),
                _ => {
                    return Err(invalid(
                        &options.key(BEARER_SOURCE),
                        "is SASL_OAUTHBEARER_INHERIT, but the brokers have no token endpoint. Use \
                         OAUTHBEARER or STATIC_TOKEN",
                    ));
                }
            },
        };
        for name in [USER_INFO, TOKEN, ISSUER, CLIENT_ID, CLIENT_SECRET, SCOPE] {
            let key = options.key(name);
            if options.take(name)?.is_some() {
                warnings.push(format!(
                    "The setting {key} has no effect, since the registry's credentials come from \
                     another source."
                ));
            }
        }
        Ok(auth)
    }
}

/// Credentials that are given without their source are used all the same.
fn take_source(options: &mut Options, urls_have_user_info: bool) -> Result<Source> {
    let (basic_key, bearer_key) = (options.key(BASIC_SOURCE), options.key(BEARER_SOURCE));
    let basic = [
        ("URL", Source::Url),
        ("USER_INFO", Source::UserInfo),
        ("SASL_INHERIT", Source::SaslPassword),
    ];
    let bearer = [
        ("STATIC_TOKEN", Source::StaticToken),
        ("OAUTHBEARER", Source::OAuth),
        ("SASL_OAUTHBEARER_INHERIT", Source::SaslOAuth),
    ];
    let basic = options.given.take_choice(&basic_key, &basic)?;
    let bearer = options.given.take_choice(&bearer_key, &bearer)?;
    let has = |name| options.given.has(&options.key(name));
    Ok(match (basic, bearer) {
        (None | Some(Source::Url), Some(source)) | (Some(source), None) => source,
        (Some(_), Some(_)) => {
            let reason = format!("cannot be used with {basic_key}. Remove one of them");
            return Err(invalid(&bearer_key, reason));
        }
        (None, None) if urls_have_user_info => Source::Url,
        (None, None) if has(USER_INFO) => Source::UserInfo,
        (None, None) if has(TOKEN) => Source::StaticToken,
        (None, None) if has(ISSUER) => Source::OAuth,
        (None, None) => Source::Url,
    })
}

fn user_info(options: &mut Options) -> Result<RegistryAuth> {
    let key = options.key(USER_INFO);
    let text = options.take(USER_INFO)?.unwrap_or_default();
    let (_, password) = text.split_once(':').ok_or_else(|| {
        invalid(
            &key,
            "must be the registry's user and password, as user:password",
        )
    })?;
    hide_secret(password);
    Ok(RegistryAuth::Basic(text.into()))
}

fn sasl_password(options: &Options, client: &ClientSettings) -> Result<RegistryAuth> {
    let property = |name: &str| client.properties.get(name);
    let credentials = property("sasl.username").zip(property("sasl.password"));
    let (user, password) = credentials.ok_or_else(|| {
        invalid(
            &options.key(BASIC_SOURCE),
            "is SASL_INHERIT, but the brokers have no SASL user and password. Use USER_INFO",
        )
    })?;
    Ok(RegistryAuth::Basic(format!("{user}:{password}").into()))
}

fn static_token(options: &mut Options) -> Result<RegistryAuth> {
    let key = options.key(TOKEN);
    let token = options.take(TOKEN)?;
    let token = token
        .filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))
        .ok_or_else(|| invalid(&key, "must be the registry's token, on one line"))?;
    hide_secret(&token);
    Ok(RegistryAuth::Token(token.into()))
}

/// What the converter does not set comes from `brokers`.
fn oauth(options: &mut Options, brokers: Option<&OAuthClient>) -> Result<OAuthClient> {
    let issuer_key = options.key(ISSUER);
    let url = options.take(ISSUER)?;
    let id = options.take(CLIENT_ID)?;
    let secret = options.take(CLIENT_SECRET)?;
    hide_secret(secret.as_deref().unwrap_or_default());
    let scope = options.take(SCOPE)?;
    let missing = |name| {
        invalid(
            &options.key(name),
            "is missing. OAuth needs it, to get tokens",
        )
    };
    let client = OAuthClient {
        url: (url.or(brokers.map(|client| client.url.clone()))).ok_or_else(|| missing(ISSUER))?,
        id: (id.or(brokers.map(|client| client.id.clone()))).ok_or_else(|| missing(CLIENT_ID))?,
        secret: secret
            .map(SecretString::from)
            .or(brokers.map(|client| client.secret.clone()))
            .ok_or_else(|| missing(CLIENT_SECRET))?,
        scope: scope.or(brokers.and_then(|client| client.scope.clone())),
        extensions: brokers.map_or(Vec::new(), |client| client.extensions.clone()),
    };
    let is_plain_http =
        |url: Url| matches!(url.scheme(), "http" | "https") && url.password().is_none();
    if !Url::parse(&client.url).is_ok_and(is_plain_http) {
        return Err(invalid(
            &issuer_key,
            "must be an address like https://login.example.com/token, with no password in it",
        ));
    }
    Ok(client)
}
