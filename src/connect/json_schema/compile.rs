//! Compiles a schema into a tree of shapes.

use std::ptr;

use indexmap::IndexMap;
use serde_json::Value as Node;

use super::conjunction::{Conjunction, JsonType};
use super::references::References;
use super::shape::{Form, Object, Shape};
use super::union::union_of;
use crate::connect::decoder::{Dialect, Unfolding};
use crate::connect::logical::Logical;
use crate::connect::outcome::Outcome;
use crate::connect::schema::{Field, Kind, Schema};
use crate::connect::type_names::logical_named;

/// Choices multiply, so a few lines can have millions of alternatives. What lies past this much
/// work, or deeper than this, is untyped. A unit of work is about one subschema or one short text.
const MAX_WORK: usize = 1_000_000;
const MAX_DEPTH: usize = 80;
const WORK_PER_SHAPE: usize = 8;
const BYTES_PER_WORK: usize = 16;

pub fn compile<'s>(root: &'s Node, references: References<'s>, dialect: Dialect) -> Outcome<Shape> {
    let mut compiler = Compiler {
        references,
        dialect,
        unfolding: Unfolding::new(),
        work: 0,
        depth: 0,
    };
    compiler.column(&[root])
}

struct Compiler<'s> {
    references: References<'s>,
    dialect: Dialect,
    /// A container is known by the subschemas that describe its contents.
    unfolding: Unfolding<Vec<*const Node>>,
    work: usize,
    depth: usize,
}

impl<'s> Compiler<'s> {
    /// The shape of a value to which all of `nodes` apply.
    fn column(&mut self, nodes: &[&'s Node]) -> Outcome<Shape> {
        let shape = self.narrowed(&Conjunction::default(), nodes)?;
        Ok(shape.unwrap_or_else(Shape::any))
    }

    /// `None` if no value but null is allowed.
    fn narrowed(&mut self, known: &Conjunction<'s>, nodes: &[&'s Node]) -> Outcome<Option<Shape>> {
        if self.work > MAX_WORK || self.depth == MAX_DEPTH {
            return Ok(Some(Shape::any()));
        }
        let mut rules = known.clone();
        for node in nodes {
            rules.add(node, &self.references)?;
        }
        self.work += WORK_PER_SHAPE + rules.size;
        self.depth += 1;
        let mut shapes = Vec::new();
        if let Some(branches) = rules.take_choice() {
            self.work += branches.len();
            for branch in branches {
                shapes.extend(self.narrowed(&rules, &[branch])?);
            }
        } else if let Some(types) = rules.types() {
            for json_type in types {
                shapes.push(self.typed(json_type, &rules)?);
            }
        } else {
            shapes.push(Shape::any());
        }
        self.depth -= 1;
        Ok(union_of(shapes, self.dialect))
    }

    fn typed(&mut self, json_type: JsonType, rules: &Conjunction<'s>) -> Outcome<Shape> {
        let kind = match (json_type, rules.texts("connect.type").next()) {
            (JsonType::Object, _) => return self.object(rules),
            (JsonType::Array, marker) => return self.array(rules, marker == Some("map")),
            (JsonType::Boolean, _) => Kind::Boolean,
            (_, Some("bytes")) => Kind::Bytes,
            (JsonType::String, _) => Kind::String,
            (_, Some("int8")) => Kind::Int8,
            (_, Some("int16")) => Kind::Int16,
            (_, Some("int32")) => Kind::Int32,
            (_, Some("float32")) => Kind::Float32,
            (_, Some("float64")) => Kind::Float64,
            (JsonType::Integer, _) | (_, Some("int64")) => Kind::Int64,
            (JsonType::Number, _) => Kind::Float64,
        };
        Ok(self.scalar(kind, rules))
    }

    fn scalar(&mut self, kind: Kind, rules: &Conjunction<'s>) -> Shape {
        let is_own = self.dialect == Dialect::Own;
        // A schema written by hand may name a logical type and leave out `connect.type`.
        let implied = match kind {
            Kind::Int64 => Some(Kind::Int32),
            Kind::Float64 => Some(Kind::Bytes),
            _ => None,
        };
        let mut kinds = [kind.clone()].into_iter().chain(implied);
        let schema = kinds.find_map(|kind| titled_logical(&kind, rules));
        let schema = schema.unwrap_or_else(|| Schema {
            logical: match rules.texts("format").next() {
                _ if !is_own || kind != Kind::String => None,
                Some("date") => Some(Logical::IsoDate),
                Some("date-time") => Some(Logical::IsoTimestamp { is_local: false }),
                _ => None,
            },
            ..Schema::optional(kind)
        });
        let constants = rules.constants().unwrap_or_default().iter();
        let constants = constants.filter(|one| !one.is_array() && !one.is_object());
        let constants: Vec<_> = constants.cloned().collect();
        self.count_texts(constants.iter().filter_map(Node::as_str));
        let is_time = is_own
            && matches!(
                schema.logical,
                Some(Logical::IsoDate | Logical::IsoTimestamp { .. })
            );
        Shape::new(schema, Form::Scalar { constants, is_time })
    }

    /// The items of a tuple differ from each other, so they are untyped.
    fn array(&mut self, rules: &Conjunction<'s>, is_map: bool) -> Outcome<Shape> {
        let is_tuple = rules.has("prefixItems") || rules.all("items").any(Node::is_array);
        let items: Vec<_> = rules.all("items").filter(|_| !is_tuple).collect();
        let Some(item) = self.contents(&items)? else {
            return Ok(Shape::any());
        };
        let field = |name| item.schema.fields().iter().find(|field| field.name == name);
        Ok(match (field("key"), field("value")) {
            (Some(key), Some(value)) if is_map && item.schema.fields().len() == 2 => {
                let kind = Kind::Map {
                    keys: Schema::clone(&key.schema).optional_if(false).into(),
                    values: value.schema.clone(),
                };
                Shape::new(Schema::optional(kind), Form::Entries(item.into()))
            }
            _ => {
                let kind = Kind::Array(item.schema.clone());
                Shape::new(Schema::optional(kind), Form::Array(item.into()))
            }
        })
    }

    /// The shape of an array's items or of a map's values. `None` if it is not to be unfolded.
    fn contents(&mut self, nodes: &[&'s Node]) -> Outcome<Option<Shape>> {
        if !self.unfolding.enter(identity(nodes), 1) {
            return Ok(None);
        }
        let shape = self.column(nodes)?;
        self.unfolding.leave();
        Ok(Some(shape))
    }

    fn object(&mut self, rules: &Conjunction<'s>) -> Outcome<Shape> {
        let has_members = |node: &&Node| node.as_object().is_some_and(|all| !all.is_empty());
        let lists: Vec<_> = rules.all("properties").filter(has_members).collect();
        let others: Vec<_> = rules.all("additionalProperties").collect();
        let has_patterns = rules.has("patternProperties");
        let is_closed = !has_patterns && others.iter().any(|node| node.as_bool() == Some(false));
        if !lists.is_empty() || is_closed {
            return self.structure(rules, &lists, is_closed);
        }
        if has_patterns || !others.iter().any(|node| node.is_object()) {
            return Ok(Shape::any());
        }
        Ok(self.contents(&others)?.map_or_else(Shape::any, |value| {
            let kind = Kind::Map {
                keys: Schema::required(Kind::String).into(),
                values: value.schema.clone(),
            };
            Shape::new(Schema::optional(kind), Form::Map(value.into()))
        }))
    }

    fn structure(
        &mut self,
        rules: &Conjunction<'s>,
        lists: &[&'s Node],
        is_closed: bool,
    ) -> Outcome<Shape> {
        let declared = self.properties(lists);
        if !self.unfolding.enter(identity(lists), declared.len()) {
            return Ok(Shape::any());
        }
        let (mut fields, mut properties) = (Vec::new(), Vec::new());
        for (name, nodes) in &declared {
            let shape = self.column(nodes)?;
            fields.push(Field::new(*name, shape.schema.clone()));
            properties.push(shape);
        }
        self.unfolding.leave();
        let required = rules.all("required").filter_map(Node::as_array).flatten();
        let required: Vec<_> = required.filter_map(Node::as_str).collect();
        let title = rules.texts("title").next();
        self.count_texts(required.iter().copied().chain(title));
        let names = declared.keys().map(|name| name.as_bytes().into());
        let object = Object {
            properties,
            places: names.zip(0..).collect(),
            required: required.into_iter().map(str::to_owned).collect(),
            is_closed,
        };
        let schema = Schema {
            name: title.map(str::to_owned),
            ..Schema::optional(Kind::Struct(fields))
        };
        let schema = titled_logical(&schema.kind, rules).unwrap_or(schema);
        Ok(Shape::new(schema, Form::Object(object)))
    }

    /// The subschemas of each property, by `connect.index` and otherwise in the order of the text.
    fn properties(&mut self, lists: &[&'s Node]) -> IndexMap<&'s str, Vec<&'s Node>> {
        let mut declared = IndexMap::<_, Vec<_>>::new();
        for (name, node) in lists.iter().filter_map(|list| list.as_object()).flatten() {
            self.work += 1 + name.len() / BYTES_PER_WORK;
            declared.entry(name.as_str()).or_default().push(node);
        }
        declared.sort_by_cached_key(|_, nodes| {
            let index = nodes.iter().find_map(|node| node["connect.index"].as_u64());
            index.unwrap_or(u64::MAX)
        });
        declared
    }

    fn count_texts<'t>(&mut self, texts: impl Iterator<Item = &'t str>) {
        self.work += texts.map(str::len).sum::<usize>() / BYTES_PER_WORK;
    }
}

fn identity(nodes: &[&Node]) -> Vec<*const Node> {
    nodes.iter().map(|&node| ptr::from_ref(node)).collect()
}

/// The schema of `kind`, if a title names one of Connect's or Debezium's logical types for it.
fn titled_logical(kind: &Kind, rules: &Conjunction) -> Option<Schema> {
    let parameter = |key: &str| {
        let mut lists = rules.all("connect.parameters");
        match lists.find_map(|list| list.get(key))? {
            Node::String(digits) => digits.parse().ok(),
            number => number.as_i64()?.try_into().ok(),
        }
    };
    rules.texts("title").find_map(|title| {
        Some(Schema {
            logical: Some(logical_named(title, kind, parameter)?),
            ..Schema::optional(kind.clone()).named(title)
        })
    })
}
