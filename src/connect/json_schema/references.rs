//! Finds what a `$ref` points to, in the schema's own text or in one of its references.

use std::ptr;

use foldhash::HashMap;
use percent_encoding::percent_decode_str;
use serde_json::Value as Node;

use crate::connect::outcome::Outcome;
use crate::telemetry::shortened;

/// An address is copied into every `$id` and `$ref` under it.
const MAX_ADDRESS_BYTES: usize = 2000;

/// A whole text, or a part of one that has an `$id`.
struct Resource<'s> {
    address: String,
    node: &'s Node,
    document: &'s Node,
}

#[derive(Default)]
pub struct References<'s> {
    resources: Vec<Resource<'s>>,
    /// The resource with each name and each `$id`.
    by_address: HashMap<String, usize>,
    anchors: HashMap<(usize, &'s str), &'s Node>,
    /// The resource that each `$ref` lies in.
    homes: HashMap<*const Node, usize>,
}

impl<'s> References<'s> {
    pub fn new(documents: &'s [(&str, Node)]) -> Self {
        let mut references = Self::default();
        // The registry's names win over any `$id`.
        for (name, document) in documents {
            references.add(joined("", name), document, document);
        }
        for (place, (_, document)) in documents.iter().enumerate() {
            references.index(document, place);
        }
        references
    }

    fn add(&mut self, address: String, node: &'s Node, document: &'s Node) -> usize {
        let place = self.resources.len();
        self.by_address.entry(address.clone()).or_insert(place);
        self.resources.push(Resource {
            address,
            node,
            document,
        });
        place
    }

    /// The parser has already limited how deep a text nests.
    fn index(&mut self, node: &'s Node, mut home: usize) {
        let text = |key| node.get(key).and_then(Node::as_str);
        let id = text("$id").or_else(|| text("id")).unwrap_or_default();
        let (address, anchor) = id.split_once('#').unwrap_or((id, ""));
        let outer = &self.resources[home];
        if !address.is_empty() && outer.address.len() + address.len() <= MAX_ADDRESS_BYTES {
            let address = joined(&outer.address, address);
            if ptr::eq(node, outer.node) {
                self.by_address.entry(address.clone()).or_insert(home);
                self.resources[home].address = address;
            } else {
                home = self.add(address, node, outer.document);
            }
        }
        let anchor = text("$anchor")
            .or_else(|| text("$dynamicAnchor"))
            .unwrap_or(anchor);
        if !anchor.is_empty() {
            self.anchors.entry((home, anchor)).or_insert(node);
        }
        if text("$ref").is_some() {
            self.homes.insert(node, home);
        }
        match node {
            Node::Object(members) => members.values().for_each(|inner| self.index(inner, home)),
            Node::Array(items) => items.iter().for_each(|inner| self.index(inner, home)),
            _ => {}
        }
    }

    /// `None` if the node has no `$ref`.
    pub fn target(&self, node: &Node) -> Outcome<Option<&'s Node>> {
        let (Some(&home), Some(link)) =
            (self.homes.get(&ptr::from_ref(node)), node["$ref"].as_str())
        else {
            return Ok(None);
        };
        let target = self.follow(link, home).ok_or_else(|| {
            let link = shortened(link, 200);
            format!("its $ref {link:?} is in neither its text nor its references")
        })?;
        Ok(Some(target))
    }

    fn follow(&self, link: &str, home: usize) -> Option<&'s Node> {
        if link.len() > MAX_ADDRESS_BYTES {
            return None;
        }
        let (address, fragment) = link.split_once('#').unwrap_or((link, ""));
        let under = |base| self.by_address.get(&joined(base, address)).copied();
        let place = match address {
            "" => home,
            _ => under(&self.resources[home].address).or_else(|| under(""))?,
        };
        let Resource { node, document, .. } = self.resources[place];
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        // Generators put an `$id` on every property, and still point from the top of the text.
        node.pointer(&fragment)
            .or_else(|| document.pointer(&fragment))
            .or_else(|| self.anchors.get(&(place, &*fragment)).copied())
    }
}

/// Resolves an address against a base, which may itself be a bare file name.
fn joined(base: &str, address: &str) -> String {
    let address = address.trim_end_matches('#');
    if address
        .split('/')
        .next()
        .is_some_and(|first| first.contains(':'))
    {
        return address.to_owned();
    }
    let mut segments: Vec<_> = base.split('/').collect();
    // The scheme, the gap between the two slashes, and the host.
    let origin = if base.contains("://") { 3 } else { 0 };
    if address.starts_with('/') {
        segments.truncate(origin);
    } else if segments.len() > origin {
        segments.pop();
    }
    for segment in address.split('/') {
        match segment {
            "" | "." => {}
            ".." if segments.len() > origin && segments.last() != Some(&"..") => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}
