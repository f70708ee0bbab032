//! One schema's columns in a table, and what each of its rows says of its partition and its key.

use std::sync::Arc;

use iceberg::spec::{Datum, Literal, PartitionField, PrimitiveType, SchemaRef, Struct};
use iceberg::transform::{BoxedTransformFunction, create_transform_function};

use super::error::Explained;
use super::identity::{BoundIdentity, Source};
use super::loaded::Loaded;
use super::rows::{KeyHasher, Picker, Scalar};
use super::schema::{Fitted, is_within, leaves};
use crate::config::FieldPath;
use crate::error::{Error, Result};
use crate::format::TableColumns;
use crate::pipeline::{Binding, RowIdentity};
use crate::store::Bucket;
use crate::value::Record;

/// How many values are read without an allocation.
const ON_STACK: usize = 8;
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

pub struct TableBinding {
    pub schema: SchemaRef,
    pub spec_id: i32,
    pub identity: Option<BoundIdentity>,
    columns: Arc<TableColumns>,
    converted: Vec<String>,
    bucket: Arc<Bucket>,
    /// The key of the table's folder, with a slash at its end unless it is empty.
    folder: String,
    picker: Picker,
    partition: Vec<PartitionPart>,
}

struct PartitionPart {
    name: String,
    /// `None` if the rows lack the column.
    place: Option<usize>,
    source: PrimitiveType,
    result: PrimitiveType,
    transform: BoxedTransformFunction,
}

impl TableBinding {
    /// `table` has had the changes that `fitted` needs.
    pub fn new(
        name: String,
        table: &Loaded,
        fitted: Fitted,
        paths: Option<RowIdentity>,
        hasher: KeyHasher,
    ) -> Result<Self> {
        let Fitted {
            schema,
            mut columns,
            converted,
            key: key_ids,
            cursor: cursor_id,
            ..
        } = fitted;
        let spec = table.metadata.default_partition_spec();
        let sources = spec.fields().iter().map(|field| field.source_id);
        columns.ids.measured = key_ids
            .iter()
            .chain([&cursor_id])
            .flatten()
            .copied()
            .chain(sources)
            .collect();
        let leaves = leaves(
            columns.before.iter().chain(&columns.own),
            &schema,
            &columns.ids.measured,
        );
        let mut picker = Picker::default();
        let mut pick = |id: Option<i32>| {
            leaves
                .get(&id?)
                .map(|leaf| (picker.add(&leaf.places), leaf))
        };
        let identity = paths.map(|paths| {
            let mut source = |id: Option<i32>, path: &FieldPath| {
                let column = pick(id).zip(id.and_then(|id| schema.field_by_id(id)));
                Source::new(id, path, column, &converted)
            };
            let key = key_ids.iter().zip(&paths.key);
            let key = key.map(|(id, path)| source(*id, path)).collect();
            let cursor = paths.cursor.as_ref().map(|path| source(cursor_id, path));
            BoundIdentity::new(name, paths, key, cursor, hasher)
        });
        let part = |field: &PartitionField| {
            PartitionPart::new(
                field,
                &schema,
                pick(Some(field.source_id)).map(|(place, _)| place),
            )
        };
        let partition = spec.fields().iter().map(part).collect::<Result<_>>()?;
        let is_converted = |key: &String| converted.iter().any(|path| is_within(path, key));
        let location = format!("{}/", table.metadata.location());
        Ok(Self {
            spec_id: spec.spec_id(),
            identity,
            converted: columns
                .own
                .iter()
                .map(|field| field.key.clone())
                .filter(is_converted)
                .collect(),
            columns: Arc::new(columns),
            bucket: table.storage.bucket.clone(),
            folder: table.storage.key_of(&location)?.to_owned(),
            schema,
            picker,
            partition,
        })
    }

    /// The ids of the columns that its files have.
    pub fn written_ids(&self) -> &[i32] {
        &self.columns.ids.all
    }

    /// Those of its key, its cursor and its partitions.
    pub fn measured_ids(&self) -> &[i32] {
        &self.columns.ids.measured
    }

    pub fn is_dry_run(&self) -> bool {
        self.bucket.is_dry_run()
    }

    /// Reads what [`Binding::inspect`] has written.
    pub fn partition_of(&self, text: &str) -> Result<Struct> {
        let value = |(part, digits): (&PartitionPart, &str)| {
            let Some(digits) = digits.strip_prefix('=') else {
                return Ok(None);
            };
            let bytes = (0..digits.len() / 2)
                .map(|place| u8::from_str_radix(&digits[2 * place..][..2], 16));
            let bytes = bytes
                .collect::<Result<Vec<u8>, _>>()
                .explained("A file's partition is damaged")?;
            let datum = Datum::try_from_bytes(&bytes, part.result.clone())
                .explained("A file's partition is damaged")?;
            Ok(Some(Literal::Primitive(datum.literal().clone())))
        };
        self.partition
            .iter()
            .zip(text.split(','))
            .map(value)
            .collect()
    }
}

impl Binding for TableBinding {
    fn columns(&self) -> &Arc<TableColumns> {
        &self.columns
    }

    fn converted_fields(&self) -> &[String] {
        &self.converted
    }

    fn bucket(&self) -> &Arc<Bucket> {
        &self.bucket
    }

    fn new_key(&self) -> String {
        format!("{}data/{}.parquet", self.folder, uuid::Uuid::new_v4())
    }

    fn is_deduplicated(&self) -> bool {
        self.identity.is_some()
    }

    fn is_partitioned(&self) -> bool {
        !self.partition.is_empty()
    }

    fn inspect(
        &self,
        record: &Record,
        row: &[u8],
        partition: &mut String,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if !self.is_partitioned() && !self.is_deduplicated() {
            return Ok(());
        }
        let (mut on_stack, mut on_heap) = ([Scalar::Null; ON_STACK], Vec::new());
        let values = on_stack.get_mut(..self.picker.count()).unwrap_or_else(|| {
            on_heap.resize(self.picker.count(), Scalar::Null);
            &mut on_heap
        });
        let fields = self.columns.before.iter().chain(&self.columns.own);
        self.picker
            .read(fields, row, values)
            .ok_or_else(|| Error::system("its row does not fit its table's columns."))?;
        let value = |place: Option<usize>| place.map_or(Scalar::Null, |place| values[place]);
        for part in &self.partition {
            part.push(value(part.place), partition).map_err(|error| {
                Error::system(format!(
                    "it has no value for the partition field {}: {error}. Fix the record.",
                    part.name
                ))
            })?;
        }
        match &self.identity {
            Some(identity) => identity.push(record, values, out),
            None => Ok(()),
        }
    }
}

impl PartitionPart {
    fn new(field: &PartitionField, schema: &SchemaRef, place: Option<usize>) -> Result<Self> {
        let unusable = || {
            Error::config(format!(
                "The table's partition field {} is {} of a column that cannot be partitioned so. \
                 Set partition_by.",
                field.name, field.transform
            ))
        };
        let source = &schema
            .field_by_id(field.source_id)
            .ok_or_else(unusable)?
            .field_type;
        let result = field
            .transform
            .result_type(source)
            .map_err(|_| unusable())?;
        Ok(Self {
            name: field.name.clone(),
            place,
            source: source.as_primitive_type().ok_or_else(unusable)?.clone(),
            result: result.as_primitive_type().ok_or_else(unusable)?.clone(),
            transform: create_transform_function(&field.transform).map_err(|_| unusable())?,
        })
    }

    /// Appends `=` and the hex digits of the value in Iceberg's binary form, unless it is null, and
    /// then a comma.
    fn push(&self, value: Scalar, out: &mut String) -> iceberg::Result<()> {
        if let Some(source) = value.to_datum(&self.source)?
            && let Some(result) = self.transform.transform_literal(&source)?
        {
            out.push('=');
            for byte in result.to_bytes()? {
                out.extend(
                    [byte >> 4, byte & 15].map(|digit| char::from(HEX_DIGITS[usize::from(digit)])),
                );
            }
        }
        out.push(',');
        Ok(())
    }
}
