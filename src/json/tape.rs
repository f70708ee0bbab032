//! A scanned JSON text: a flat list of tokens, and a cursor that walks it.

use std::borrow::Cow;
use std::ops::Range;

use super::escape::unescaped;
use crate::compare::same;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    /// A bare `NaN` or `Infinity`, which is stored as null.
    NonFinite,
    True,
    False,
    /// A number with neither a fraction nor an exponent.
    Integer,
    Decimal,
    String,
    Array,
    Object,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token {
    pub kind: Kind,
    /// A string that holds a backslash.
    pub escaped: bool,
    /// The source text is not the compact form, so it cannot be copied as it is.
    pub irregular: bool,
    pub start: u32,
    pub end: u32,
    /// How many tokens the value takes, its own included.
    pub span: u32,
}

/// One value of a scanned text.
#[derive(Debug, Clone, Copy)]
pub struct Json<'a> {
    pub(super) source: &'a str,
    /// Starts at the value's own token, so it is never empty.
    pub(super) tokens: &'a [Token],
}

impl<'a> Json<'a> {
    pub const EMPTY_OBJECT: Json<'static> = Json {
        source: "{}",
        tokens: &[Token {
            kind: Kind::Object,
            escaped: false,
            irregular: false,
            start: 0,
            end: 2,
            span: 1,
        }],
    };

    #[inline]
    pub fn kind(self) -> Kind {
        self.tokens[0].kind
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self.kind(), Kind::Null | Kind::NonFinite)
    }

    #[inline]
    pub fn is_number(self) -> bool {
        matches!(self.kind(), Kind::Integer | Kind::Decimal)
    }

    /// The value as the source spelled it.
    #[inline]
    pub fn raw(self) -> &'a str {
        let token = &self.tokens[0];
        &self.source[token.start as usize..token.end as usize]
    }

    #[inline]
    pub fn raw_bytes(self) -> &'a [u8] {
        let token = &self.tokens[0];
        &self.source.as_bytes()[token.start as usize..token.end as usize]
    }

    /// Where the value lies in the scanned text, in bytes.
    pub fn range(self) -> Range<u32> {
        self.tokens[0].start..self.tokens[0].end
    }

    /// The source from the value's first byte on.
    #[inline(always)]
    pub fn raw_onward(self) -> &'a [u8] {
        &self.source.as_bytes()[self.tokens[0].start as usize..]
    }

    /// The source from the value's second byte on, which in a string is the first of its text.
    #[inline(always)]
    pub fn onward(self) -> &'a [u8] {
        self.source
            .as_bytes()
            .get(self.tokens[0].start as usize + 1..)
            .unwrap_or_default()
    }

    /// The text of a string that needs no unescaping.
    #[inline(always)]
    pub fn plain_text(self) -> Option<&'a [u8]> {
        let token = &self.tokens[0];
        (token.kind == Kind::String && !token.escaped)
            .then(|| &self.source.as_bytes()[token.start as usize + 1..token.end as usize - 1])
    }

    /// The text of a string.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        let token = &self.tokens[0];
        if token.kind != Kind::String {
            return None;
        }
        let inner = &self.source[token.start as usize + 1..token.end as usize - 1];
        Some(if token.escaped {
            Cow::Owned(unescaped(inner))
        } else {
            Cow::Borrowed(inner)
        })
    }

    /// The text of a key, or of a string. Empty for anything else.
    #[inline(always)]
    pub fn name(self) -> Cow<'a, [u8]> {
        match self.plain_text() {
            Some(plain) => Cow::Borrowed(plain),
            None => Cow::Owned(self.unescaped_name()),
        }
    }

    #[cold]
    fn unescaped_name(self) -> Vec<u8> {
        self.text().unwrap_or_default().into_owned().into_bytes()
    }

    /// Whether this is a key or a string with the given text.
    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        same(&self.name(), text.as_bytes())
    }

    /// The elements of an array, or the keys and values of an object in turn.
    #[inline]
    pub fn children(self) -> Children<'a> {
        Children {
            source: self.source,
            rest: &self.tokens[1..self.tokens[0].span as usize],
        }
    }

    /// The keys and values of an object. Anything else has none.
    #[inline]
    pub fn members(self) -> Members<'a> {
        let mut children = self.children();
        if self.kind() != Kind::Object {
            children.rest = &[];
        }
        Members(children)
    }

    /// The last value under `key`, unless it is null.
    pub fn get(self, key: &str) -> Option<Json<'a>> {
        let found = self.members().filter(|(name, _)| name.is(key)).last();
        found
            .map(|(_, value)| value)
            .filter(|value| value.kind() != Kind::Null)
    }

    /// A number that [`Json::descendant`] turns back into `inner`.
    #[inline]
    pub fn offset_of(self, inner: Json<'a>) -> u32 {
        ((inner.tokens.as_ptr().addr() - self.tokens.as_ptr().addr()) / size_of::<Token>()) as u32
    }

    #[inline]
    pub fn descendant(self, offset: u32) -> Json<'a> {
        Json {
            source: self.source,
            tokens: &self.tokens[offset as usize..],
        }
    }

    /// Builds a tree, which is too slow for records but suits settings. Containers deeper than
    /// `depth` are left empty.
    pub fn to_tree(self, depth: usize) -> serde_json::Value {
        use serde_json::Value;
        let kept = if depth == 0 { 0 } else { usize::MAX };
        match self.kind() {
            Kind::Null | Kind::NonFinite => Value::Null,
            Kind::True => Value::Bool(true),
            Kind::False => Value::Bool(false),
            Kind::Integer | Kind::Decimal => self.raw().parse().map_or(Value::Null, Value::Number),
            Kind::String => Value::from(self.text().unwrap_or_default()),
            Kind::Array => self
                .children()
                .take(kept)
                .map(|item| item.to_tree(depth - 1))
                .collect(),
            Kind::Object => (self.members().take(kept))
                .map(|(key, value)| (key.text().unwrap_or_default(), value.to_tree(depth - 1)))
                .collect(),
        }
    }
}

pub struct Children<'a> {
    source: &'a str,
    rest: &'a [Token],
}

impl<'a> Iterator for Children<'a> {
    type Item = Json<'a>;

    #[inline]
    fn next(&mut self) -> Option<Json<'a>> {
        let (tokens, rest) = self
            .rest
            .split_at_checked(self.rest.first()?.span as usize)?;
        self.rest = rest;
        Some(Json {
            source: self.source,
            tokens,
        })
    }
}

pub struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Json<'a>, Json<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Children { source, rest } = self.0;
        let (key, rest) = rest.split_at_checked(1)?;
        let (value, rest) = rest.split_at_checked(rest.first()?.span as usize)?;
        self.0.rest = rest;
        Some((
            Json {
                source,
                tokens: key,
            },
            Json {
                source,
                tokens: value,
            },
        ))
    }
}
