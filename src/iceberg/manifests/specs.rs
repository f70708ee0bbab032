//! A table's partition specs, each with a schema that it fits.

use foldhash::HashMap;
use iceberg::spec::{
    DataFile, DataFileBuilder, Literal, PartitionSpecRef, PrimitiveLiteral, PrimitiveType,
    SchemaRef, Struct, StructType, TableMetadata, Type,
};

use crate::error::{Error, Result};
use crate::iceberg::error::Explained;

pub struct Specs(HashMap<i32, Spec>);

pub struct Spec {
    pub spec: PartitionSpecRef,
    pub schema: SchemaRef,
    partition_type: StructType,
}

impl Specs {
    /// An old spec may name a column that only an older schema than `preferred` has.
    pub fn new(metadata: &TableMetadata, preferred: &SchemaRef) -> Self {
        let mut older: Vec<&SchemaRef> = metadata.schemas_iter().collect();
        older.sort_by_key(|schema| std::cmp::Reverse(schema.schema_id()));
        let bind = |spec: &PartitionSpecRef| {
            let mut schemas = [preferred].into_iter().chain(older.iter().copied());
            let (schema, partition_type) = schemas
                .find_map(|schema| Some((schema.clone(), spec.partition_type(schema).ok()?)))?;
            Some((
                spec.spec_id(),
                Spec {
                    spec: spec.clone(),
                    schema,
                    partition_type,
                },
            ))
        };
        Self(metadata.partition_specs_iter().filter_map(bind).collect())
    }

    pub fn get(&self, id: i32) -> Result<&Spec> {
        self.0.get(&id).ok_or_else(|| {
            Error::transient(format!(
                "The table has no usable partition spec {id}, which some of its files have."
            ))
        })
    }
}

impl Spec {
    /// A partition's values, in the types that their columns may since have been widened to.
    pub fn widen(&self, values: &Struct) -> Struct {
        let widen =
            |(value, kind): (Option<&Literal>, &Type)| match (value, kind.as_primitive_type()) {
                (
                    Some(&Literal::Primitive(PrimitiveLiteral::Int(number))),
                    Some(PrimitiveType::Long),
                ) => Some(Literal::long(number)),
                (
                    Some(Literal::Primitive(PrimitiveLiteral::Float(number))),
                    Some(PrimitiveType::Double),
                ) => Some(Literal::double(number.0)),
                _ => value.cloned(),
            };
        values
            .iter()
            .zip(
                self.partition_type
                    .fields()
                    .iter()
                    .map(|field| &*field.field_type),
            )
            .map(widen)
            .collect()
    }

    /// The file as a manifest of this spec must have it.
    pub fn fit(&self, file: DataFile) -> Result<DataFile> {
        if file.partition().fields().len() != self.partition_type.fields().len() {
            return Err(Error::system(format!(
                "The partition of {} does not fit its spec.",
                file.file_path()
            )));
        }
        let partition = self.widen(file.partition());
        if partition == *file.partition() {
            return Ok(file);
        }
        let mut copy = DataFileBuilder::default();
        if let Some(order) = file.sort_order_id() {
            copy.sort_order_id(order);
        }
        copy.content(file.content_type())
            .file_path(file.file_path().to_owned())
            .file_format(file.file_format())
            .partition_spec_id(self.spec.spec_id())
            .partition(partition)
            .record_count(file.record_count())
            .file_size_in_bytes(file.file_size_in_bytes())
            .column_sizes(file.column_sizes().clone())
            .value_counts(file.value_counts().clone())
            .null_value_counts(file.null_value_counts().clone())
            .nan_value_counts(file.nan_value_counts().clone())
            .lower_bounds(file.lower_bounds().clone())
            .upper_bounds(file.upper_bounds().clone())
            .key_metadata(file.key_metadata().map(<[u8]>::to_vec))
            .split_offsets(file.split_offsets().map(<[i64]>::to_vec))
            .equality_ids(file.equality_ids())
            .referenced_data_file(file.referenced_data_file())
            .build()
            .explained("A manifest's entry cannot be copied")
    }
}
