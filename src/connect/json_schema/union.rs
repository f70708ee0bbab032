//! Makes one shape of the alternatives of a `oneOf`, an `anyOf` or a list of types.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::shape::{Alternative, Form, Shape};
use crate::connect::decoder::Dialect;
use crate::connect::schema::{Field, Kind, Schema};

const CONFLUENT_NAME: &str = "io.confluent.connect.json.OneOf";

/// `None` if there is no alternative. One that is untyped makes the whole untyped.
pub fn union_of(shapes: Vec<Shape>, dialect: Dialect) -> Option<Shape> {
    let mut flat = Vec::new();
    for shape in shapes {
        match shape.form {
            Form::Any => return Some(shape),
            Form::Union(inner) => flat.extend(inner.into_iter().map(|one| one.shape)),
            _ => flat.push(shape),
        }
    }
    if flat.len() < 2 {
        return flat.pop();
    }
    let (mut columns, mut places) = (Vec::new(), HashMap::default());
    // Confluent numbers every alternative, even one whose type an earlier one has.
    let is_shared = dialect == Dialect::Own || flat.iter().all(|one| one.schema == flat[0].schema);
    let alternative = |shape: Shape| {
        let mut branch = columns.len();
        if is_shared {
            branch = *places.entry(shape.schema.clone()).or_insert(branch);
        }
        if branch == columns.len() {
            columns.push(shape.schema.clone());
        }
        Alternative { branch, shape }
    };
    let form = Form::Union(flat.into_iter().map(alternative).collect());
    if columns.len() == 1 {
        return columns.pop().map(|schema| Shape { schema, form });
    }
    let schema = Schema::optional(Kind::Union(branches(columns.into_iter(), dialect)));
    Some(match dialect {
        Dialect::Own => Shape::new(schema, form),
        Dialect::Confluent => Shape::new(schema.named(CONFLUENT_NAME), form),
    })
}

fn branches(columns: impl Iterator<Item = Arc<Schema>>, dialect: Dialect) -> Vec<Field> {
    let mut taken = HashSet::default();
    let branch = |(place, schema): (usize, Arc<Schema>)| {
        let mut name = match (dialect, &schema.kind, &schema.name) {
            (Dialect::Confluent, ..) => format!("{CONFLUENT_NAME}.field.{place}"),
            (_, Kind::Struct(_), Some(title)) => title.clone(),
            (_, kind, _) => kind.name().to_owned(),
        };
        while !taken.insert(name.clone()) {
            name = format!("{name}_{place}");
        }
        Field::new(name, Schema::clone(&schema).optional_if(false))
    };
    columns.enumerate().map(branch).collect()
}
