use std::sync::Arc;

use iceberg::spec::TableMetadata;

use super::{Fitted, Starting, fit, new_table};
use crate::config::{StreamSettings, TableSettings};
use crate::format::TableColumns;
use crate::pipeline::{SchemaKnowledge, TableRequest};
use crate::schema::{ColumnType, Field, JsonShape, Slot, Type};

fn field(name: &str, kind: Type) -> Field {
    Field::new(name, Slot::nullable(vec![kind]))
}

fn list(kind: Type) -> Type {
    Type::Array(Box::new(Slot::nullable(vec![kind])))
}

fn request(fields: Vec<Field>, pinned: &[&str]) -> TableRequest {
    let settings = StreamSettings {
        table: Some(TableSettings::default()),
        column_types: pinned
            .iter()
            .map(|entry| ColumnType::parse(entry).unwrap())
            .collect(),
        ..StreamSettings::default()
    };
    TableRequest {
        columns: TableColumns::of(fields),
        settings: Arc::new(settings),
        identity: None,
        knowledge: SchemaKnowledge::Whole,
    }
}

fn table(fields: Vec<Field>) -> TableMetadata {
    new_table(
        "s3://b/t".to_owned(),
        Default::default(),
        Some(&request(fields, &[])),
    )
    .unwrap()
}

/// Also tells whether the table has changed.
fn apply(table: &mut TableMetadata, request: &TableRequest, starting: Starting) -> (Fitted, bool) {
    let (fitted, builder) =
        fit(table, table.clone().into_builder(None), request, &starting).unwrap();
    let is_changed = builder.is_some();
    if let Some(builder) = builder {
        *table = builder.build().unwrap().metadata;
    }
    (fitted, is_changed)
}

fn outline(fitted: &Fitted) -> Vec<String> {
    let mut columns: Vec<_> = fitted
        .schema
        .field_id_to_fields()
        .values()
        .filter(|column| column.field_type.is_primitive())
        .collect();
    columns.sort_by_key(|column| column.id);
    columns
        .iter()
        .map(|column| {
            format!(
                "{} {}",
                fitted.schema.name_by_field_id(column.id).unwrap(),
                column.field_type
            )
        })
        .collect()
}

#[test]
fn a_new_table_already_fits_its_first_request_however_its_names_clash() {
    let inner = Type::record(vec![field(
        "b",
        list(Type::record(vec![
            field("x", Type::Long),
            field("X", Type::Long),
        ])),
    )]);
    let by_name = Type::Map(Box::new(Slot::nullable(vec![Type::Json(
        JsonShape::Unknown,
    )])));
    let fields = vec![
        field("a", inner),
        field("a.b", Type::Text),
        field("A", by_name),
        field("a_1", Type::Text),
        field("", Type::Text),
    ];
    let (fitted, is_changed) = apply(
        &mut table(fields.clone()),
        &request(fields, &[]),
        Starting::Current,
    );
    assert!(!is_changed && fitted.converted.is_empty());
    let expected = [
        "a.b string",
        "a_1 string",
        "_ string",
        "a.b_1.element.x long",
        "a.b_1.element.X_1 long",
        "A_2.key string",
        "A_2.value string",
    ];
    assert_eq!(outline(&fitted), expected);
    assert_eq!(fitted.columns.ids.all, [1, 6, 7, 8, 9, 2, 3, 10, 11, 4, 5]);
}

#[test]
fn a_type_is_widened_where_it_can_be_and_else_kept() {
    let mut table = table(vec![
        field("n", Type::Int),
        field("l", list(Type::Long)),
        field("t", Type::Text),
    ]);
    let later = vec![
        field("n", Type::Long),
        field("l", list(Type::Text)),
        field("t", Type::Long),
    ];
    let (fitted, _) = apply(&mut table, &request(later, &[]), Starting::Current);
    assert_eq!(
        outline(&fitted),
        [
            "n long",
            "t string",
            "l.element long",
            "_airbyte_rescued string"
        ]
    );
    assert_eq!(
        (fitted.converted, fitted.warnings.len()),
        (vec!["l".to_owned(), "t".to_owned()], 2)
    );
}

#[test]
fn inferred_integers_go_into_a_column_of_doubles_without_a_word() {
    let inferred = TableRequest {
        knowledge: SchemaKnowledge::Inferred,
        ..request(vec![field("n", Type::Long)], &[])
    };
    let (fitted, is_changed) = apply(
        &mut table(vec![field("n", Type::Double)]),
        &inferred,
        Starting::Current,
    );
    assert!(!is_changed && fitted.warnings.is_empty());
    assert_eq!(fitted.columns.own[0].slot.options, [Type::Double]);
}

#[test]
fn a_pinned_type_replaces_its_column_once() {
    let (mut table, pinned) = (
        table(vec![field("n", Type::Long)]),
        request(vec![field("n", Type::Text)], &["n=string"]),
    );
    assert_eq!(
        outline(&apply(&mut table, &pinned, Starting::Current).0),
        ["n_long long", "n string"]
    );
    assert!(!apply(&mut table, &pinned, Starting::Current).1);
    let (fitted, _) = apply(
        &mut table,
        &request(vec![field("n_long", Type::Long)], &[]),
        Starting::Current,
    );
    assert_eq!(fitted.columns.own[0].column, "n_long_1");
}

#[test]
fn an_overwrite_reserves_its_ids_and_leaves_the_current_schema() {
    let mut table = table(vec![
        field("gone", Type::Long),
        field("same", Type::Long),
        field("other", Type::Long),
    ]);
    let (before, fields) = (
        table.current_schema().clone(),
        vec![field("other", Type::Text), field("same", Type::Long)],
    );
    let (fitted, _) = apply(&mut table, &request(fields, &[]), Starting::Afresh);
    assert_eq!(
        (&fitted.columns.ids.all[..], table.last_column_id()),
        (&[4, 2][..], 4)
    );
    assert_eq!(*table.current_schema(), before);
}
