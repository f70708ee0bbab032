//! Gets a schema with its references and its version.

use std::collections::HashSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::FetchError;
use super::nodes::Nodes;
use super::schema::{
    ContextId, Reference, Registered, SchemaId, SchemaType, SubjectVersion, context_of,
};
use crate::connect::SchemaSource;
use crate::error::Result;
use crate::kafka::settings::RegistrySettings;

const NO_SUCH_SUBJECT: u64 = 40401;
const NO_SUCH_VERSION: u64 = 40402;
const NO_SUCH_SCHEMA: u64 = 40403;
/// The registry's ids are Java's integers.
const MAX_ID: u32 = i32::MAX as u32;
const MAX_REFERENCES: usize = 500;
const MAX_REFERENCE_BYTES: usize = 32 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Its calls block, make one attempt on each node, and cache nothing but a token.
pub struct RegistryClient {
    nodes: Nodes,
}

#[derive(Default)]
struct References {
    /// A name is entered before its own references are followed, which ends any cycle.
    names: HashSet<String>,
    bytes: usize,
    in_order: Vec<(String, String)>,
}

impl RegistryClient {
    pub fn new(settings: &RegistrySettings) -> Result<Self> {
        Ok(Self {
            nodes: Nodes::new(settings)?,
        })
    }

    /// `subject` is the one that the schema is expected in. It need not be there.
    pub fn fetch(
        &self,
        id: SchemaId,
        subject: &str,
        wants_version: bool,
    ) -> Result<(SchemaType, SchemaSource), FetchError> {
        let (found, scope) = self.find(id, subject)?;
        let kind = found.known_type().ok_or_else(|| {
            FetchError::refused(format!(
                "The registry's {id} has the type {:?}, but only AVRO, PROTOBUF and JSON can be \
                 read. Store the topic with ByteArrayConverter.",
                found.schema_type.as_deref().unwrap_or_default()
            ))
        })?;
        if found.is_encrypted() {
            return Err(FetchError::refused(format!(
                "The registry's {id} has a rule that encrypts data, which cannot be decrypted \
                 here. Store the topic with ByteArrayConverter, or read a decrypted copy of it."
            )));
        }
        let mut references = References::default();
        let parent = found.subject.as_deref().unwrap_or(subject);
        self.follow(id, &found, parent, &mut references)?;
        let version = if wants_version {
            self.version(id, subject, scope)?
        } else {
            None
        };
        let source = SchemaSource {
            text: found.schema,
            references: references.in_order,
            version,
        };
        Ok((kind, source))
    }

    /// Proves the address and the credentials by reading a schema, which need not exist.
    pub fn probe(&self) -> Result<(), FetchError> {
        match self
            .nodes
            .get::<Registered>(&format!("/schemas/ids/{MAX_ID}"))?
        {
            Ok(_) => Ok(()),
            Err(denial) if denial.code == Some(NO_SUCH_SCHEMA) => Ok(()),
            // Rights are given on subjects, and no subject has this schema.
            Err(denial) if denial.status == 403 => {
                let types = self.nodes.get::<Vec<String>>("/schemas/types")?;
                types.map(drop).map_err(|_| denial.error)
            }
            Err(denial) => Err(denial.error),
        }
    }

    /// Also gives the subject, or the context, in which the id was found.
    fn find<'a>(
        &self,
        id: SchemaId,
        subject: &'a str,
    ) -> Result<(Registered, &'a str), FetchError> {
        let unknown = || FetchError::BadRecord(format!("the registry has no {id}"));
        let path = match id {
            SchemaId::Number(number) if number > MAX_ID => return Err(unknown()),
            SchemaId::Number(number) => format!("/schemas/ids/{number}"),
            SchemaId::Guid(guid) => format!("/schemas/guids/{guid}"),
        };
        let get = |scope: &str| match scope {
            "" => self.nodes.get(&path),
            _ => self
                .nodes
                .get(&format!("{path}?subject={}", escaped(scope))),
        };
        let mut scope = match id {
            SchemaId::Number(_) => subject,
            SchemaId::Guid(_) => "",
        };
        let mut answer = get(scope)?;
        // Some registries look in the given subject alone, and a mirrored topic has another.
        let is_elsewhere = |code| matches!(code, Some(NO_SUCH_SUBJECT | NO_SUCH_SCHEMA));
        if !scope.is_empty()
            && answer
                .as_ref()
                .is_err_and(|denial| is_elsewhere(denial.code))
        {
            scope = context_of(subject).unwrap_or_default();
            answer = get(scope)?;
        }
        match answer {
            Ok(found) => Ok((found, scope)),
            Err(denial) if denial.code == Some(NO_SUCH_SCHEMA) => Err(unknown()),
            Err(denial) => Err(denial.error),
        }
    }

    fn follow(
        &self,
        id: SchemaId,
        parent: &Registered,
        parent_subject: &str,
        references: &mut References,
    ) -> Result<(), FetchError> {
        for reference in parent.references.iter().flatten() {
            if !references.names.insert(reference.name.clone()) {
                continue;
            }
            // A reference is in its parent's context, unless it names one.
            let subject = match (context_of(&reference.subject), context_of(parent_subject)) {
                (None, Some(context)) => format!("{context}{}", reference.subject),
                _ => reference.subject.clone(),
            };
            let found = self.referenced(id, reference, &subject)?;
            references.bytes += found.schema.len();
            if references.names.len() > MAX_REFERENCES || references.bytes > MAX_REFERENCE_BYTES {
                return Err(FetchError::refused(format!(
                    "The registry's {id} needs over {MAX_REFERENCES} other schemas, or over {} MB \
                     of them. Store the topic with ByteArrayConverter.",
                    MAX_REFERENCE_BYTES >> 20
                )));
            }
            self.follow(id, &found, &subject, references)?;
            let name = reference.name.clone();
            references.in_order.push((name, found.schema));
        }
        Ok(())
    }

    fn referenced(
        &self,
        id: SchemaId,
        reference: &Reference,
        subject: &str,
    ) -> Result<Registered, FetchError> {
        let version = reference.version;
        let path = format!(
            "/subjects/{}/versions/{version}?deleted=true",
            escaped(subject)
        );
        self.nodes.get(&path)?.map_err(|denial| match denial.code {
            Some(NO_SUCH_SUBJECT | NO_SUCH_VERSION | NO_SUCH_SCHEMA) => {
                FetchError::BadRecord(format!(
                    "{id} needs version {version} of the subject {subject:?}, which the registry \
                     does not have"
                ))
            }
            _ => denial.error,
        })
    }

    fn version(&self, id: SchemaId, subject: &str, scope: &str) -> Result<Option<i32>, FetchError> {
        let (number, scope) = match id {
            SchemaId::Number(number) => (number, scope.to_owned()),
            SchemaId::Guid(guid) => {
                let ids: Vec<ContextId> = self.list(&format!("/schemas/guids/{guid}/ids"))?;
                let context = context_of(subject).map_or(".", |name| name.trim_matches(':'));
                let own = ids.iter().find(|one| one.context == context);
                match own.or(ids.first()) {
                    Some(one) if one.context == "." => (one.id, String::new()),
                    Some(one) => (one.id, format!(":{}:", one.context)),
                    None => return Ok(None),
                }
            }
        };
        let mut path = format!("/schemas/ids/{number}/versions?deleted=true");
        if !scope.is_empty() {
            path += &format!("&subject={}", escaped(&scope));
        }
        let uses: Vec<SubjectVersion> = self.list(&path)?;
        let best = uses
            .iter()
            .max_by_key(|one| (one.subject == subject, one.version));
        Ok(best.map(|one| one.version))
    }

    /// A registry that does not have the list, or the route, has nothing in it.
    fn list<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, FetchError> {
        match self.nodes.get(path)? {
            Ok(items) => Ok(items),
            Err(denial) if denial.status == 404 => Ok(Vec::new()),
            Err(denial) => Err(denial.error),
        }
    }
}

fn escaped(subject: &str) -> String {
    utf8_percent_encode(subject, ESCAPED).to_string()
}
