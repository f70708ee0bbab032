//! All the subschemas that apply to one value, with `$ref` and `allOf` followed.

use std::ptr;

use foldhash::HashSet;
use serde_json::Value as Node;

use super::references::References;
use crate::connect::outcome::Outcome;

const MAX_CHAIN: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonType {
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Default)]
pub struct Conjunction<'s> {
    parts: Vec<&'s Node>,
    seen: HashSet<*const Node>,
    /// The branches of each `oneOf` and `anyOf` that is still to be decided.
    choices: Vec<&'s [Node]>,
    /// Where the parts of the latest branch begin.
    branch_start: usize,
    /// How many subschemas and listed values were met, as a measure of work.
    pub size: usize,
}

impl<'s> Conjunction<'s> {
    pub fn add(&mut self, node: &'s Node, references: &References<'s>) -> Outcome<()> {
        self.add_under(node, references, &mut Vec::new())
    }

    fn add_under(
        &mut self,
        node: &'s Node,
        references: &References<'s>,
        chain: &mut Vec<*const Node>,
    ) -> Outcome<()> {
        if chain.contains(&ptr::from_ref(node)) {
            return Err("it has a $ref that leads only back to itself".to_owned());
        }
        if chain.len() == MAX_CHAIN {
            return Err(format!("it chains over {MAX_CHAIN} of $ref and allOf"));
        }
        self.size += 1;
        if !self.seen.insert(node) {
            return Ok(());
        }
        self.parts.push(node);
        let list = |key: &str| node[key].as_array().map_or(&[][..], Vec::as_slice);
        self.size += list("type").len() + list("enum").len() + list("required").len();
        let choices = [list("oneOf"), list("anyOf")].into_iter();
        self.choices
            .extend(choices.filter(|branches| !branches.is_empty()));
        chain.push(node);
        for inner in references.target(node)?.into_iter().chain(list("allOf")) {
            self.add_under(inner, references, chain)?;
        }
        chain.pop();
        Ok(())
    }

    /// Removes a choice. The caller adds each of its branches to a copy of what is left.
    pub fn take_choice(&mut self) -> Option<&'s [Node]> {
        let branches = self.choices.pop()?;
        self.branch_start = self.parts.len();
        Some(branches)
    }

    /// Every value of a keyword, outermost first.
    pub fn all(&self, key: &str) -> impl Iterator<Item = &'s Node> {
        self.parts.iter().filter_map(move |part| part.get(key))
    }

    /// The same for a keyword that holds text, except that a branch speaks before its parent.
    pub fn texts(&self, key: &str) -> impl Iterator<Item = &'s str> {
        let (shared, own) = self.parts.split_at(self.branch_start);
        let parts = own.iter().chain(shared);
        parts.filter_map(move |part| part.get(key)?.as_str())
    }

    pub fn has(&self, key: &str) -> bool {
        self.all(key).next().is_some()
    }

    /// The values of a `const`, or else of an `enum`.
    pub fn constants(&self) -> Option<&'s [Node]> {
        let constant = self.all("const").next().map(std::slice::from_ref);
        constant.or_else(|| Some(self.all("enum").filter_map(Node::as_array).last()?))
    }

    /// The types other than null that a value may have. `None` if nothing says.
    pub fn types(&self) -> Option<Vec<JsonType>> {
        if self.parts.iter().any(|part| part.as_bool() == Some(false)) {
            return Some(Vec::new());
        }
        let declared = self.all("type").filter_map(declared_types);
        declared
            .reduce(common_types)
            .or_else(|| self.implied_types())
    }

    fn implied_types(&self) -> Option<Vec<JsonType>> {
        if let Some(constants) = self.constants() {
            let mut types = distinct(constants.iter().filter_map(type_of));
            if types.contains(&JsonType::Number) {
                types.retain(|&one| one != JsonType::Integer);
            }
            Some(types)
        } else if self.has("properties") || self.has("additionalProperties") {
            Some(vec![JsonType::Object])
        } else if self.has("items") || self.has("prefixItems") {
            Some(vec![JsonType::Array])
        } else {
            None
        }
    }
}

/// `None` if a type is unknown, such as draft 3's `any`.
fn declared_types(node: &Node) -> Option<Vec<JsonType>> {
    let names = node
        .as_array()
        .map_or(std::slice::from_ref(node), Vec::as_slice);
    let mut types = Vec::new();
    for name in names {
        types.push(match name.as_str()? {
            "null" => continue,
            "boolean" => JsonType::Boolean,
            "integer" => JsonType::Integer,
            "number" => JsonType::Number,
            "string" => JsonType::String,
            "array" => JsonType::Array,
            "object" => JsonType::Object,
            _ => return None,
        });
    }
    Some(distinct(types.into_iter()))
}

fn common_types(ours: Vec<JsonType>, theirs: Vec<JsonType>) -> Vec<JsonType> {
    use JsonType::{Integer, Number};
    distinct(ours.into_iter().filter_map(|one| match one {
        _ if theirs.contains(&one) => Some(one),
        Integer if theirs.contains(&Number) => Some(Integer),
        Number if theirs.contains(&Integer) => Some(Integer),
        _ => None,
    }))
}

fn type_of(constant: &Node) -> Option<JsonType> {
    Some(match constant {
        Node::Null => return None,
        Node::Bool(_) => JsonType::Boolean,
        Node::Number(number) if number.is_i64() => JsonType::Integer,
        Node::Number(_) => JsonType::Number,
        Node::String(_) => JsonType::String,
        Node::Array(_) => JsonType::Array,
        Node::Object(_) => JsonType::Object,
    })
}

fn distinct(types: impl Iterator<Item = JsonType>) -> Vec<JsonType> {
    let mut found = Vec::new();
    for one in types {
        if !found.contains(&one) {
            found.push(one);
        }
    }
    found
}
