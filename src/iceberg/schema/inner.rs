//! The full names that a nested column takes beside its own.

use iceberg::spec::{NestedField, NestedFieldRef, Type as TableType};

use crate::schema::{Slot, Type};

/// What follows a new column's name in those of its elements, keys and values.
pub fn inner_steps(slot: &Slot) -> Vec<String> {
    let (step, others, inner) = match &slot.options[..] {
        [Type::Array(items)] => (".element", None, items),
        [Type::Map(values)] => (".value", Some(".key"), values),
        _ => return Vec::new(),
    };
    let deeper = inner_steps(inner)
        .into_iter()
        .map(|end| format!("{step}{end}"));
    others
        .into_iter()
        .chain([step])
        .map(str::to_owned)
        .chain(deeper)
        .collect()
}

/// In lower case, what follows a column's name in those of all the fields inside it.
pub fn inner_names(column: &NestedField) -> Vec<String> {
    let children: Vec<&NestedFieldRef> = match &*column.field_type {
        TableType::Struct(members) => members.fields().iter().collect(),
        TableType::List(list) => vec![&list.element_field],
        TableType::Map(map) => vec![&map.key_field, &map.value_field],
        _ => Vec::new(),
    };
    let names = |child: &NestedFieldRef| {
        let own = format!(".{}", child.name.to_lowercase());
        let ends = inner_names(child).into_iter().chain([String::new()]);
        ends.map(move |end| format!("{own}{end}"))
    };
    children.into_iter().flat_map(names).collect()
}

/// Whether a dotted path is `outer`, or that of a field inside it.
pub fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
