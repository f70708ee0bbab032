//! A connection's rules for namespaces and stream names. On stdin the platform applies them, and in
//! socket mode it leaves that to us.

use std::path::Path;

use serde::Deserialize;
use tracing::warn;

use crate::config::{Environment, JsonFile};
use crate::error::{Error, Result};

const DEFAULT_FILE: &str = "namespace-mapping.json";

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NameMapping {
    namespace_definition_type: Option<NamespaceRule>,
    namespace_format: Option<String>,
    stream_prefix: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum NamespaceRule {
    #[serde(alias = "SOURCE")]
    Source,
    #[serde(alias = "DESTINATION")]
    Destination,
    #[serde(
        alias = "CUSTOMFORMAT",
        alias = "CUSTOM_FORMAT",
        alias = "custom_format"
    )]
    CustomFormat,
}

impl NameMapping {
    /// Outside socket mode, it changes no name.
    pub fn load(environment: &Environment) -> Result<Self> {
        let Some(sockets) = &environment.sockets else {
            return Ok(Self::default());
        };
        let path = sockets
            .mapping_file
            .as_deref()
            .unwrap_or(Path::new(DEFAULT_FILE));
        // A platform always writes the file. Unmapped names could be those of another connection,
        // whose objects an overwrite would then delete.
        if !environment.on_platform && sockets.mapping_file.is_none() && !path.exists() {
            warn!(
                "The working folder has no {DEFAULT_FILE}, so streams are stored under the \
                 source's names. If the connection maps them, set NAMESPACE_MAPPING_PATH."
            );
            return Ok(Self::default());
        }
        let file = JsonFile {
            role: "namespace mapping",
            named_by: "NAMESPACE_MAPPING_PATH",
            path,
        };
        serde_json::from_value(file.read()?.root().to_tree(4)).map_err(|error| {
            let message = format!(
                "The namespace mapping file {} is not valid: {error}. Correct it there.",
                path.display()
            );
            Error::config(message).caused_by(error)
        })
    }

    /// The namespace and the name under which a stream is stored.
    pub(super) fn apply(&self, namespace: Option<&str>, name: &str) -> (Option<String>, String) {
        let has_text = |text: &String| !text.trim().is_empty();
        let namespace = match self.namespace_definition_type {
            None | Some(NamespaceRule::Source) => namespace.map(str::to_owned),
            Some(NamespaceRule::Destination) => None,
            Some(NamespaceRule::CustomFormat) => {
                let source = namespace
                    .filter(|namespace| !namespace.trim().is_empty())
                    .unwrap_or_default();
                let format = self.namespace_format.as_ref();
                format
                    .map(|format| format.replace("${SOURCE_NAMESPACE}", source))
                    .filter(has_text)
            }
        };
        let prefix = self
            .stream_prefix
            .clone()
            .filter(has_text)
            .unwrap_or_default();
        (namespace, prefix + name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_rule_maps_names_as_the_platform_does() {
        for (rule, format, prefix, namespace, expected) in [
            ("source", "x", " ", Some("a"), (Some("a"), "u")),
            ("destination", "x", "p_", Some("a"), (None, "p_u")),
            (
                "customformat",
                "r_${SOURCE_NAMESPACE}",
                "",
                Some("a"),
                (Some("r_a"), "u"),
            ),
            (
                "customformat",
                "r_${SOURCE_NAMESPACE}",
                "",
                None,
                (Some("r_"), "u"),
            ),
            ("customformat", "${SOURCE_NAMESPACE}", "", None, (None, "u")),
        ] {
            let rules = json!({"namespaceDefinitionType": rule, "namespaceFormat": format, "streamPrefix": prefix});
            let (namespace, name) = serde_json::from_value::<NameMapping>(rules)
                .unwrap()
                .apply(namespace, "u");
            assert_eq!((namespace.as_deref(), name.as_str()), expected);
        }
    }
}
