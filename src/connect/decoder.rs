//! What the decoders of Schema Registry's three formats have in common.

use super::logical::Logical;
use super::outcome::Outcome;
use super::record::Data;
use super::schema::Schema;
use crate::json::Scanner;
use crate::value::{Finding, Path};

/// Reads the messages of one of the registry's schemas.
pub trait Decoder: Send + Sync {
    /// `body` is what follows the schema's id. An error says what is wrong with it, in words that
    /// can follow "its value does not fit schema 7: ". Each call gives the same `Arc` for the same
    /// schema.
    fn decode<'a>(
        &'a self,
        body: &'a [u8],
        scanner: &'a mut Scanner,
        notes: &mut Notes,
    ) -> Outcome<Data<'a>>;

    /// Whether a message's JSON can have a list of `key` and `value` where its column is a map.
    fn has_entry_lists(&self) -> bool {
        false
    }
}

/// A schema as the registry has it.
#[derive(Debug, Clone, Default)]
pub struct SchemaSource {
    pub text: String,
    /// The name and the text of each schema that it needs. Each comes after those that it needs.
    pub references: Vec<(String, String)>,
    /// Its version in its subject, if that was asked for.
    pub version: Option<i32>,
}

/// Whose columns a typed value gets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Every type survives.
    #[default]
    Own,
    /// Those of Confluent's sink, which knows four logical types.
    Confluent,
}

impl Dialect {
    pub fn logical_of(self, schema: &Schema) -> Option<Logical> {
        match self {
            Self::Own => schema.logical,
            Self::Confluent => schema.native_logical(),
        }
    }
}

/// The values of one message that the user should hear of, each with its column.
#[derive(Debug, Default)]
pub struct Notes(pub Vec<(Finding, String)>);

impl Notes {
    /// A message with ids for keys would otherwise have a note for each.
    const MOST: usize = 256;

    #[cold]
    pub fn add(&mut self, finding: Finding, path: &Path) {
        if self.0.len() < Self::MOST {
            self.0.push((finding, format!("{path:#}")));
        }
    }
}

/// Keeps a message that claims much, or that nests deeply, from taking much memory or stack.
pub struct Allowance {
    values: usize,
    depth: usize,
}

impl Allowance {
    pub const MAX_DEPTH: usize = 200;
    const LEAST_VALUES: usize = 400_000;

    pub fn for_message(body: &[u8]) -> Self {
        Self {
            values: Self::LEAST_VALUES.max(2 * body.len()),
            depth: Self::MAX_DEPTH,
        }
    }

    /// Call it before making room for `count` values.
    #[inline]
    pub fn take(&mut self, count: usize) -> Outcome<()> {
        let left = self.values.checked_sub(count);
        self.values =
            left.ok_or("it has or claims too many values for its size, absent fields included")?;
        Ok(())
    }

    #[inline]
    pub fn descend(&mut self) -> Outcome<()> {
        let left = self.depth.checked_sub(1);
        self.depth = left.ok_or_else(Self::too_deep)?;
        Ok(())
    }

    pub fn too_deep() -> String {
        format!("it nests over {} levels", Self::MAX_DEPTH)
    }

    #[inline]
    pub fn ascend(&mut self) {
        self.depth += 1;
    }
}

/// A few bytes can stand for a long symbol or for thousands of zeros, so a list can make a row far
/// larger than its message. Call it before each item, with the row's size so far.
#[inline]
pub fn check_row_size(bytes: usize, index: usize) -> Outcome<()> {
    const MOST_MIB: usize = 64;
    if index > 0 && bytes > MOST_MIB << 20 {
        return Err(format!("its lists would make a row of over {MOST_MIB} MiB"));
    }
    Ok(())
}

/// Decides where the unfolding of named types into one tree stops. A type that is refused becomes
/// [`Kind::Any`](super::Kind::Any).
pub struct Unfolding<Id> {
    open: Vec<Id>,
    fields: usize,
}

impl<Id: PartialEq> Unfolding<Id> {
    const MAX_DEPTH: usize = 24;
    /// Types that use each other can describe millions of columns in a few lines.
    const MAX_FIELDS: usize = 20_000;

    pub fn new() -> Self {
        Self {
            open: Vec::new(),
            fields: 0,
        }
    }

    /// Whether a type with so many fields may be unfolded here. If so, [`Unfolding::leave`] must
    /// follow.
    pub fn enter(&mut self, id: Id, fields: usize) -> bool {
        let is_allowed = self.open.is_empty()
            || (self.open.len() < Self::MAX_DEPTH
                && self.fields + fields <= Self::MAX_FIELDS
                && !self.open.contains(&id));
        if is_allowed {
            self.open.push(id);
            self.fields += fields;
        }
        is_allowed
    }

    pub fn leave(&mut self) {
        self.open.pop();
    }
}
