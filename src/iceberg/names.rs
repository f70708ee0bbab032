//! A stream's table in each kind of catalog.

use std::fmt;

use crate::digest::sha256_hex;
use crate::pipeline::TableName;
use crate::schema::names::without_marks;

const DEFAULT_NAMESPACE: &str = "default";
const HASH_DIGITS: usize = 8;
/// File systems and Glue allow 255 bytes, and a hash may be added.
const MAX_BYTES: usize = 240;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Ident {
    pub namespace: String,
    pub name: String,
}

/// Which names a catalog takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// Those that can be a folder, in a URL that engines do not escape.
    Path,
    /// Lower-case ASCII letters, digits and `_`.
    Glue,
    /// Any, apart from those that a URL's path cannot hold.
    Free,
}

impl Naming {
    /// The table that a stream gets, unless another stream has that.
    pub fn first_choice(self, stream: &TableName) -> Ident {
        Ident {
            namespace: self.clean(namespace_of(stream)),
            name: self.clean(&stream.name),
        }
    }

    /// A table that no other stream can have.
    pub fn second_choice(self, stream: &TableName) -> Ident {
        let mut ident = self.first_choice(stream);
        ident.name = format!(
            "{}_{}",
            ident.name,
            sha256_hex(owner_text(stream), HASH_DIGITS)
        );
        ident
    }

    pub fn respells(self, stream: &TableName) -> bool {
        let ident = self.first_choice(stream);
        stream.namespace.as_ref() != Some(&ident.namespace) || stream.name != ident.name
    }

    fn clean(self, name: &str) -> String {
        let replace = |is_allowed: bool, character| if is_allowed { character } else { '_' };
        let is_in_path =
            |character: char| !character.is_control() && !r#"/\?#%*:{}[]"#.contains(character);
        let mut clean: String = match self {
            Self::Glue => without_marks(name)
                .map(|character| {
                    replace(
                        character.is_ascii_alphanumeric(),
                        character.to_ascii_lowercase(),
                    )
                })
                .collect(),
            Self::Path => name
                .trim()
                .chars()
                .map(|character| replace(is_in_path(character), character))
                .collect(),
            Self::Free => name
                .chars()
                .map(|character| replace(!character.is_control() && character != '/', character))
                .collect(),
        };
        clean.truncate(clean.floor_char_boundary(MAX_BYTES));
        if clean.chars().all(|character| character == '.') {
            clean.insert(0, '_');
        }
        clean
    }
}

fn namespace_of(stream: &TableName) -> &str {
    let namespace = stream
        .namespace
        .as_deref()
        .filter(|namespace| !namespace.is_empty());
    namespace.unwrap_or(DEFAULT_NAMESPACE)
}

/// What a table's properties say of its stream. It differs for any two streams.
pub fn owner_text(stream: &TableName) -> String {
    serde_json::json!([stream.namespace, stream.name]).to_string()
}

impl Ident {
    /// The key of the table's folder, with no slash at its end. `warehouse` ends in one, or is
    /// empty.
    pub fn folder(&self, warehouse: &str) -> String {
        // A name that is no folder's gets a hash, since the catalog keeps it apart from its like.
        let step = |name: &str| match Naming::Path.clean(name) {
            clean if clean == name || name.len() > MAX_BYTES && name.starts_with(&clean) => {
                name.to_owned()
            }
            clean => format!("{clean}_{}", sha256_hex(name, HASH_DIGITS)),
        };
        format!("{warehouse}{}/{}", step(&self.namespace), step(&self.name))
    }
}

impl fmt::Display for Ident {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(namespace: Option<&str>, name: &str) -> TableName {
        TableName {
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        }
    }

    #[test]
    fn a_name_is_cleaned_only_as_far_as_its_catalog_needs() {
        let name = stream(None, "Größe a/b?");
        let cleaned = [Naming::Path, Naming::Glue, Naming::Free]
            .map(|naming| naming.first_choice(&name).to_string());
        assert_eq!(
            cleaned,
            [
                "default.Größe a_b_",
                "default.gro_e_a_b_",
                "default.Größe a_b?"
            ]
        );
        let dots = Naming::Path.first_choice(&stream(Some(".."), ""));
        assert_eq!(dots.folder("d/"), "d/_../_");
    }

    #[test]
    fn streams_with_one_first_choice_have_different_second_ones() {
        let streams = [
            stream(None, "a"),
            stream(Some("default"), "a"),
            stream(Some(""), "a"),
            stream(None, "A"),
        ];
        let second: foldhash::HashSet<_> = streams
            .iter()
            .map(|stream| Naming::Glue.second_choice(stream))
            .collect();
        assert_eq!(second.len(), streams.len());
        assert!(
            streams
                .iter()
                .all(|stream| Naming::Glue.first_choice(stream).to_string() == "default.a")
        );
    }
}
