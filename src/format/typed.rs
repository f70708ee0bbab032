//! Rows of Avro and Parquet files: which columns a stream has, and a record in those columns.

use foldhash::HashMap;
use serde_json::Value;

use super::encoder::{RowForm, RowScratch, StreamShape};
use super::json::push_data;
use super::metadata::{self, DATA, Metadata, RESCUED, json_column};
use super::parquet;
use super::parts::Rows;
use super::table_columns::{FieldIds, TableColumns};
use crate::error::{Error, Result};
use crate::json::text;
use crate::schema::avro::SchemaWriter;
use crate::schema::{self, Field, RecordType, Retyper, StreamSchema, Style, Target, supplied};
use crate::value::{
    Coercer, Conventions, Record, RequiredFieldError, ValueCounts, encode_default, wire,
};

/// The most values that the connector's own columns add to a row that has no changes.
const OWN_VALUES: usize = 7;
/// An entry of `_airbyte_meta.changes` has a field, a change and a reason.
const VALUES_PER_CHANGE: usize = 3;

pub struct TypedRows {
    target: Target,
    metadata: Option<Metadata>,
    /// The whole record goes in one column of JSON text, since its schema declares no fields.
    has_data_column: bool,
    fields: RecordType,
    /// How many of the fields the schema declares. Those that `column_types` adds come after them.
    declared_count: usize,
    warnings: Vec<String>,
    rescuing: bool,
    left_out: Vec<String>,
    conventions: Conventions,
}

impl Rows for TypedRows {
    fn push(&self, record: &Record, scratch: &mut RowScratch, out: &mut Vec<u8>) -> Result<usize> {
        let start = out.len();
        let counts = self.push_row(record, scratch, out)?;
        let added = match self.target {
            Target::Avro => 0,
            Target::Parquet | Target::Iceberg => parquet::bytes_added_to_row(&counts),
        };
        Ok(out.len() - start + added)
    }

    fn memory(&self) -> usize {
        self.fields.memory()
    }

    fn typed_fields(&self) -> &[Field] {
        &self.fields.fields
    }

    fn row_type(&self) -> Option<&RecordType> {
        let is_whole = !self.has_data_column && self.declared_count == self.fields.fields.len();
        is_whole.then_some(&self.fields)
    }

    fn metadata(&self) -> Option<&Metadata> {
        self.metadata.as_ref()
    }

    fn table_columns(&self) -> Option<TableColumns> {
        (self.target == Target::Iceberg).then(|| TableColumns {
            before: self.columns().before,
            own: self.fields.fields.clone(),
            is_rescuing: self.rescuing,
            ids: FieldIds::default(),
            declared_count: self.declared_count,
            is_supplied: self.fields.index.is_supplied,
            has_data_column: self.has_data_column,
            metadata: self.metadata.clone(),
            conventions: self.conventions,
        })
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl TypedRows {
    pub fn new(
        target: Target,
        metadata: Option<Metadata>,
        rescuing: bool,
        shape: &StreamShape,
        declared: StreamSchema,
    ) -> Result<Self> {
        // A table adds the rescue column unasked, once a column's type has changed.
        let may_rescue = rescuing || target == Target::Iceberg;
        let mut reserved = metadata::reserved(metadata.is_some(), may_rescue);
        let is_storable = |fields: &Vec<Field>| {
            metadata.is_some() || fields.iter().any(|field| field.slot.columns > 0)
        };
        let style = Style {
            target,
            spelling: shape.settings.spelling(),
        };
        let (mut warnings, mut declared_count) = (Vec::new(), 0);
        let (fields, has_data_column) = match &shape.settings.avro_schema {
            None => {
                let declared = match &shape.form {
                    RowForm::Fields(fields) => {
                        Some(kept(fields.to_vec(), &shape.left_out, &reserved))
                    }
                    _ => declared.into_fields(style, &shape.left_out, &reserved),
                };
                let declared = declared.filter(is_storable);
                let has_data_column = declared.is_none();
                reserved.extend(has_data_column.then_some(DATA));
                let mut fields = declared.unwrap_or_default();
                declared_count = fields.len();
                apply_column_types(shape, style, &reserved, &mut fields, &mut warnings)?;
                let mut record = RecordType::new(fields);
                record.index.keeps_other_keys = has_data_column;
                (record, has_data_column)
            }
            Some(schema) => {
                let fields = supplied_fields(schema, target, &shape.left_out, &reserved);
                let fields = fields.and_then(|fields| {
                    Some(fields)
                        .filter(is_storable)
                        .ok_or("it leaves no column to write".to_owned())
                });
                let fields = fields.map_err(|problem| {
                    Error::config(format!(
                        "The setting avro_schema cannot be used: {problem}."
                    ))
                })?;
                (RecordType::supplied(fields), false)
            }
        };
        Ok(Self {
            target,
            metadata,
            has_data_column,
            fields,
            declared_count,
            warnings,
            rescuing,
            left_out: shape.left_out.to_vec(),
            conventions: shape.conventions,
        })
    }

    pub fn of_table(columns: &TableColumns) -> Self {
        let mut fields = RecordType::new(columns.own.clone());
        fields.index.is_supplied = columns.is_supplied;
        fields.index.keeps_other_keys = columns.has_data_column;
        Self {
            target: Target::Iceberg,
            metadata: columns.metadata.clone(),
            has_data_column: columns.has_data_column,
            fields,
            declared_count: columns.declared_count,
            warnings: Vec::new(),
            rescuing: columns.is_rescuing,
            left_out: Vec::new(),
            conventions: columns.conventions,
        }
    }

    pub fn columns(&self) -> Columns<'_> {
        let mut before = if self.metadata.is_some() {
            metadata::fields()
        } else {
            Vec::new()
        };
        before.extend(self.has_data_column.then(|| json_column(DATA)));
        Columns {
            before,
            own: &self.fields.fields,
            rescued: self
                .rescuing
                .then(|| json_column(RESCUED))
                .into_iter()
                .collect(),
        }
    }

    /// Appends the row, and returns what it holds.
    fn push_row(
        &self,
        record: &Record,
        scratch: &mut RowScratch,
        out: &mut Vec<u8>,
    ) -> Result<ValueCounts> {
        let start = out.len();
        let metadata = self
            .metadata
            .as_ref()
            .map(|metadata| (metadata, scratch.raw_ids.next()));
        // The changes come before the fields that cause them, so the row starts as if it had none.
        if let Some((metadata, raw_id)) = &metadata {
            metadata.push_typed(raw_id, record.emitted_at, &[], out);
        }
        let fields_start = out.len();
        let mut counts = ValueCounts {
            values: OWN_VALUES,
            ..ValueCounts::default()
        };
        if self.has_data_column {
            push_data(
                record.data,
                &self.left_out,
                text::cleared(&mut scratch.text),
            );
            push_optional_text(Some(&scratch.text), out);
        }
        let mut coercer = Coercer {
            out,
            row_changes: &mut scratch.row_changes,
            scratch: &mut scratch.text,
            conventions: self.conventions,
            is_delete: record.is_delete,
            counts,
        };
        let (fields, data, left_out) = (&self.fields, record.data, &self.left_out);
        let written = match record.row {
            Some(row) => {
                coercer.counts = ValueCounts {
                    values: counts.values + row.counts.values,
                    ..row.counts
                };
                if row.gaps.is_empty() && self.declared_count == fields.fields.len() {
                    coercer.out.extend_from_slice(row.bytes);
                    Ok(())
                } else {
                    coercer.fill_gaps(fields, row, self.declared_count, data, left_out)
                }
            }
            None if self.has_data_column && fields.fields.is_empty() => Ok(()),
            None => coercer.root(fields, data, left_out),
        };
        written.map_err(required_field_error)?;
        counts = coercer.counts;
        if self.rescuing {
            push_optional_text(
                scratch.row_changes.rescued_object(record.data).as_deref(),
                out,
            );
        }
        if let Some((metadata, raw_id)) =
            metadata.filter(|_| !scratch.row_changes.changes.is_empty())
        {
            scratch.row_changes.order_changes();
            metadata.push_typed(
                &raw_id,
                record.emitted_at,
                &scratch.row_changes.changes,
                text::cleared(&mut scratch.text),
            );
            out.splice(start..fields_start, scratch.text.iter().copied());
            counts.values += scratch.row_changes.changes.len() * VALUES_PER_CHANGE;
        }
        Ok(counts)
    }
}

fn apply_column_types(
    shape: &StreamShape,
    style: Style,
    reserved: &[&str],
    fields: &mut Vec<Field>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    for column in &shape.settings.column_types {
        let path = &column.path;
        if shape.left_out.contains(path) {
            continue;
        }
        if reserved.contains(&path.as_str()) && fields.iter().all(|field| field.key != *path) {
            return Err(Error::config(format!(
                "The setting column_types names {path}, which is the connector's own column. \
                 Remove that entry."
            )));
        }
        let mut retyper = Retyper {
            column,
            style,
            warnings,
        };
        retyper.apply(fields, reserved).map_err(|problem| {
            Error::config(format!(
                "The setting column_types names {path}, but {problem}."
            ))
        })?;
    }
    Ok(())
}

fn push_optional_text(text: Option<&[u8]>, out: &mut Vec<u8>) {
    wire::push_long(text.is_some().into(), out);
    if let Some(text) = text {
        wire::push_bytes(text, out);
    }
}

fn required_field_error(RequiredFieldError { field, was_missing }: RequiredFieldError) -> Error {
    let problem = if was_missing {
        "is missing or null"
    } else {
        "has a value that does not fit its type"
    };
    Error::config(format!(
        "the field {field} {problem}, and avro_schema requires it. \
         Add \"null\" to the field's type there, or fix the record."
    ))
}

/// The fields that are not left out, under names that are not reserved.
fn kept(mut fields: Vec<Field>, left_out: &[String], reserved: &[&str]) -> Vec<Field> {
    fields.retain(|field| !left_out.contains(&field.key));
    let names: Vec<&str> = fields.iter().map(|field| field.column.as_str()).collect();
    let columns = schema::names::distinct(&names, reserved, str::to_owned);
    for (field, column) in fields.iter_mut().zip(columns) {
        field.column = column;
    }
    fields
}

fn supplied_fields(
    schema: &Value,
    target: Target,
    left_out: &[String],
    reserved: &[&str],
) -> Result<Vec<Field>, String> {
    let fields = kept(
        supplied::fields(schema, encode_default)?,
        left_out,
        reserved,
    );
    if target == Target::Avro {
        // A field that is left out may have defined a type that another one uses.
        supplied::validate(&supplied_schema(schema, &fields, Vec::new(), Vec::new()))?;
    }
    Ok(fields)
}

/// Returns the user's schema with only the fields in `own`, between the connector's own columns.
fn supplied_schema(schema: &Value, own: &[Field], before: Vec<Value>, after: Vec<Value>) -> Value {
    let by_key: HashMap<&str, &Field> = own
        .iter()
        .map(|field| (field.key.as_str(), field))
        .collect();
    let kept = schema["fields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|entry| {
            let field = by_key.get(entry["name"].as_str()?)?;
            let mut entry = entry.clone();
            entry["name"] = field.column.as_str().into();
            Some(entry)
        });
    let mut schema = schema.clone();
    schema["fields"] = before.into_iter().chain(kept).chain(after).collect();
    schema
}

/// A file's columns, in order.
pub struct Columns<'a> {
    before: Vec<Field>,
    own: &'a [Field],
    rescued: Vec<Field>,
}

impl Columns<'_> {
    pub fn all(&self) -> Vec<&Field> {
        self.before
            .iter()
            .chain(self.own)
            .chain(&self.rescued)
            .collect()
    }

    /// Returns the file's Avro schema as JSON text.
    pub fn avro_schema(&self, shape: &StreamShape) -> Result<String> {
        let Some(schema) = &shape.settings.avro_schema else {
            return Ok(schema_writer(shape).record(self.all()));
        };
        let entries = |fields: &[Field]| {
            serde_json::from_str(&schema_writer(shape).fields(fields)).map_err(|error| {
                Error::system(format!(
                    "The connector's own Avro columns are not valid: {error}."
                ))
                .caused_by(error)
            })
        };
        Ok(supplied_schema(
            schema,
            self.own,
            entries(&self.before)?,
            entries(&self.rescued)?,
        )
        .to_string())
    }
}

fn schema_writer(shape: &StreamShape) -> SchemaWriter<'_> {
    SchemaWriter::new(
        shape.namespace.as_deref(),
        &shape.name,
        shape.settings.spelling(),
    )
}

/// Parquet's message is named as the Avro record would be.
pub fn message_name(shape: &StreamShape) -> String {
    match &shape.settings.avro_schema {
        Some(root) => ["namespace", "name"]
            .iter()
            .filter_map(|key| root[key].as_str())
            .collect::<Vec<_>>()
            .join("."),
        None => {
            let (namespace, name) = schema_writer(shape).claim_name();
            format!("{namespace}.{name}")
        }
    }
}
