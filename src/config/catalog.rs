//! The settings of an Iceberg format that hold for all its tables.

use secrecy::SecretString;

use super::objects::ObjectOptions;
use super::section::Section;
use crate::error::Result;

/// Objects of these classes cannot be read until they are restored.
const ARCHIVE_CLASSES: [&str; 2] = ["GLACIER", "DEEP_ARCHIVE"];

#[derive(Debug, Clone)]
pub struct TableOptions {
    pub catalog: CatalogSettings,
    pub has_maintenance: bool,
}

#[derive(Debug, Clone)]
pub enum CatalogSettings {
    Folder,
    Glue(GlueSettings),
    Rest(Box<RestSettings>),
}

#[derive(Debug, Clone)]
pub struct GlueSettings {
    pub id: Option<String>,
    pub endpoint: Option<String>,
}

#[derive(Debug, Clone)]
pub struct RestSettings {
    /// It has no slash at its end.
    pub uri: String,
    pub warehouse: Option<String>,
    pub login: Login,
}

#[derive(Debug, Clone)]
pub enum Login {
    None,
    Token(SecretString),
    OAuth(OAuthSettings),
    /// With the name of the AWS service.
    SigV4(String),
}

#[derive(Debug, Clone)]
pub struct OAuthSettings {
    pub client_id: String,
    pub client_secret: SecretString,
    pub scope: String,
    pub uri: String,
}

impl TableOptions {
    /// Returns `None` unless the format is Iceberg.
    pub(super) fn parse(root: &Section, format: &Section) -> Result<Option<Self>> {
        if format.text("format_type")?.as_deref() != Some("Iceberg") {
            return Ok(None);
        }
        if !cfg!(feature = "iceberg") {
            let reason = "is Iceberg, but this program was built without the feature iceberg";
            return Err(format.invalid("format_type", reason));
        }
        refuse_other_branch(root)?;
        refuse_other_branch(format)?;
        let catalog = match format.section("catalog") {
            Some(section) => CatalogSettings::parse(&section)?,
            None => CatalogSettings::Folder,
        };
        Ok(Some(Self {
            catalog,
            has_maintenance: format.get("maintenance")?.unwrap_or(true),
        }))
    }

    /// Refuses the settings under which a table's files could not be read back.
    pub(super) fn check_objects(root: &Section, objects: &ObjectOptions) -> Result<()> {
        if objects.customer_key.is_some() {
            let reason = "cannot be used with Iceberg, since catalogs and most engines could not \
                read the table. Use server_side_encryption";
            return Err(root.invalid("sse_customer_key", reason));
        }
        match objects.storage_class.as_deref() {
            Some(class) if ARCHIVE_CLASSES.contains(&class) => Err(root.invalid(
                "storage_class",
                format!("is {class}, in which nothing could read an Iceberg table. Remove it"),
            )),
            _ => Ok(()),
        }
    }

    /// The catalog's token or client secret, which must never be printed.
    pub fn secret(&self) -> Option<&SecretString> {
        let CatalogSettings::Rest(rest) = &self.catalog else {
            return None;
        };
        match &rest.login {
            Login::Token(token) => Some(token),
            Login::OAuth(oauth) => Some(&oauth.client_secret),
            Login::None | Login::SigV4(_) => None,
        }
    }
}

/// Airbyte's S3 Data Lake has this setting, so a config that was copied from there may too.
fn refuse_other_branch(section: &Section) -> Result<()> {
    match section.text("main_branch_name")? {
        Some(name) if name != "main" => Err(section.invalid(
            "main_branch_name",
            format!("is {name:?}, but commits always go to the branch main. Remove it"),
        )),
        _ => Ok(()),
    }
}

impl CatalogSettings {
    fn parse(section: &Section) -> Result<Self> {
        refuse_other_branch(section)?;
        let catalog = match section.text("catalog_type")?.as_deref() {
            Some("Glue") => Self::Glue(GlueSettings {
                id: section.text("glue_id")?,
                endpoint: url(section, "endpoint")?,
            }),
            Some("REST") => Self::Rest(Box::new(RestSettings::parse(section)?)),
            // To take such a config for a folder would put the tables where nobody looks.
            None if ["server_uri", "glue_id", "endpoint"]
                .iter()
                .any(|key| section.has(key)) =>
            {
                return Err(section.missing("catalog_type"));
            }
            _ => Self::Folder,
        };
        section.warn_of_unknown_keys();
        Ok(catalog)
    }
}

impl RestSettings {
    fn parse(section: &Section) -> Result<Self> {
        let uri = url(section, "server_uri")?.ok_or_else(|| section.missing("server_uri"))?;
        let uri = uri.strip_suffix("/v1").unwrap_or(&uri).to_owned();
        let given = [
            (
                "token",
                one_line(section, "token")?.map(|token| Login::Token(token.into())),
            ),
            (
                "client_id",
                OAuthSettings::parse(section, &uri)?.map(Login::OAuth),
            ),
            (
                "sigv4_service",
                one_line(section, "sigv4_service")?.map(Login::SigV4),
            ),
        ];
        let mut given = given
            .into_iter()
            .filter_map(|(key, login)| Some((key, login?)));
        let login = match (given.next(), given.next()) {
            (Some((first, _)), Some((second, _))) => {
                let reason = format!("cannot be set beside {first}. Keep one way to log in");
                return Err(section.invalid(second, reason));
            }
            (only, _) => only.map_or(Login::None, |(_, login)| login),
        };
        Ok(Self {
            warehouse: section.text("warehouse")?,
            uri,
            login,
        })
    }
}

impl OAuthSettings {
    fn parse(section: &Section, server: &str) -> Result<Option<Self>> {
        let (scope, uri) = (section.text("scope")?, url(section, "oauth_uri")?);
        match (section.text("client_id")?, section.text("client_secret")?) {
            (Some(client_id), Some(secret)) => Ok(Some(Self {
                client_id,
                client_secret: secret.into(),
                scope: scope.unwrap_or_else(|| "catalog".to_owned()),
                uri: uri.unwrap_or_else(|| format!("{server}/v1/oauth/tokens")),
            })),
            (Some(_), None) => Err(section.missing("client_secret")),
            (None, Some(_)) => Err(section.missing("client_id")),
            (None, None) => {
                for (key, _) in [("scope", scope), ("oauth_uri", uri)]
                    .iter()
                    .filter(|(_, value)| value.is_some())
                {
                    section.warn(key, "has no effect without client_id and client_secret");
                }
                Ok(None)
            }
        }
    }
}

/// Reads text that goes into a header.
fn one_line(section: &Section, key: &str) -> Result<Option<String>> {
    match section.text(key)? {
        Some(text) if !text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => Err(section
            .invalid(
                key,
                "has a line break or a character that is not ASCII in it. Paste it as one line",
            )),
        text => Ok(text),
    }
}

fn url(section: &Section, key: &str) -> Result<Option<String>> {
    let Some(text) = section.text(key)? else {
        return Ok(None);
    };
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", &text));
    let url = format!(
        "{}://{}",
        scheme.to_ascii_lowercase(),
        rest.trim_end_matches('/')
    );
    let is_valid = url.parse::<http::Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri
                .authority()
                .is_some_and(|host| !host.as_str().contains('@'))
            && uri.query().is_none()
    });
    if !is_valid {
        // The value is not shown, since it may hold a password.
        let form = "must be like https://host:8181/path, with no user, password or query in it";
        return Err(section.invalid(key, form));
    }
    Ok(Some(url))
}
