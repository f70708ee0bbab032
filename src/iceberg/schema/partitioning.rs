//! Turns `partition_by` into a partition spec.

use foldhash::HashSet;
use iceberg::spec::{
    NestedFieldRef, PartitionField, Schema, TableMetadata, Transform, UnboundPartitionField,
    UnboundPartitionSpec,
};

use super::layout::chain_to;
use super::types::short_name;
use crate::config::{PartitionTerm, PartitionTransform};
use crate::error::{Error, Result};
use crate::iceberg::error::{Explained, INVALID_CHANGE};
use crate::schema::names;

/// A term whose column has been found.
pub struct Term {
    pub column: NestedFieldRef,
    transform: Transform,
}

impl Term {
    pub fn new(term: &PartitionTerm, column: &NestedFieldRef, schema: &Schema) -> Result<Self> {
        let transform = match term.transform {
            PartitionTransform::Identity => Transform::Identity,
            PartitionTransform::Year => Transform::Year,
            PartitionTransform::Month => Transform::Month,
            PartitionTransform::Day => Transform::Day,
            PartitionTransform::Hour => Transform::Hour,
            PartitionTransform::Bucket(count) => Transform::Bucket(count),
            PartitionTransform::Truncate(width) => Transform::Truncate(width),
        };
        if chain_to(schema, column.id).is_none()
            || transform.result_type(&column.field_type).is_err()
        {
            let path = term.path.join(".");
            let remedy = match term.transform.is_temporal() {
                true => format!("If its values are times, put {path}=timestamp in column_types"),
                false => "Choose another column or transform".to_owned(),
            };
            return Err(Error::config(format!(
                "The setting partition_by has {term}, which Iceberg does not allow for a column of \
                 the type {}. {remedy}.",
                short_name(&column.field_type)
            )));
        }
        Ok(Self {
            column: column.clone(),
            transform,
        })
    }

    fn is(&self, field: &PartitionField) -> bool {
        field.source_id == self.column.id && field.transform == self.transform
    }
}

pub fn is_default(metadata: &TableMetadata, terms: &[Term]) -> bool {
    let fields = metadata.default_partition_spec().fields().iter();
    let fields: Vec<_> = fields
        .filter(|field| field.transform != Transform::Void)
        .collect();
    fields.len() == terms.len() && terms.iter().zip(fields).all(|(term, field)| term.is(field))
}

/// A spec for `terms`, whose names fit each of `schemas` and those of the table.
pub fn spec(
    metadata: &TableMetadata,
    schemas: [&Schema; 2],
    terms: &[Term],
) -> Result<UnboundPartitionSpec> {
    let earlier = || {
        metadata
            .partition_specs_iter()
            .flat_map(|spec| spec.fields())
    };
    let all_schemas = metadata
        .schemas_iter()
        .map(|schema| &**schema)
        .chain(schemas);
    let columns = all_schemas.flat_map(|schema| schema.field_id_to_name_map().values());
    let mut taken: HashSet<String> = columns
        .chain(earlier().map(|field| &field.name))
        .map(|name| name.to_lowercase())
        .collect();
    let (mut fields, mut last_id) = (Vec::new(), metadata.last_partition_id());
    for term in terms {
        if let Some(known) = earlier().find(|field| term.is(field)) {
            fields.push(known.clone().into_unbound());
            continue;
        }
        let id = term.column.id;
        // A manifest has the name in its Avro schema.
        let column = names::sanitise(schemas[1].name_by_field_id(id).unwrap_or_default());
        let name = match term.transform {
            Transform::Identity => column,
            Transform::Bucket(count) => format!("{column}_bucket_{count}"),
            Transform::Truncate(width) => format!("{column}_trunc_{width}"),
            other => format!("{column}_{other}"),
        };
        let is_its_column = schemas
            .iter()
            .all(|schema| schema.field_id_by_name(&name) == Some(id))
            && earlier().all(|field| field.name != name);
        let is_taken = |name: &str| taken.contains(&name.to_lowercase());
        let name = if is_its_column || !is_taken(&name) {
            name
        } else {
            names::with_suffix(&name, is_taken)
        };
        taken.insert(name.to_lowercase());
        last_id += 1;
        fields.push(UnboundPartitionField {
            source_id: id,
            field_id: Some(last_id),
            name,
            transform: term.transform,
        });
    }
    Ok(UnboundPartitionSpec::builder()
        .add_partition_fields(fields)
        .explained(INVALID_CHANGE)?
        .build())
}
