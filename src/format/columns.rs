//! The columns of a stream's files, for those who describe the files to a reader.

use super::encoder::StreamShape;
use super::metadata::{self, DATA, RESCUED};
use super::typed::TypedRows;
use crate::config::Format;
use crate::error::Result;
use crate::json::Json;
use crate::schema::names::Spelling;
use crate::schema::{Field, Slot, Style, Target, Type};

/// Text formats keep the source's names, and can hold whatever Parquet can.
const AS_DECLARED: Style = Style {
    target: Target::Parquet,
    spelling: Spelling::Preserved,
};

pub struct FileColumns {
    /// In the files' order. In a text format, a column has the type that the source declares for
    /// it.
    pub stored: Vec<Field>,
    /// The source's own fields, wherever they are stored.
    pub declared: Vec<Field>,
    /// The schema in an Avro file's header.
    pub avro_schema: Option<String>,
}

impl FileColumns {
    pub fn new(format: &Format, shape: &StreamShape, schema: Option<Json>) -> Result<Self> {
        let is_rescuing = shape.settings.rescue_column && format.drops_undeclared_fields();
        let typed = |target| {
            TypedRows::new(
                target,
                shape.metadata(),
                is_rescuing,
                shape,
                shape.read_schema(schema),
            )
        };
        let cloned = |rows: &TypedRows| rows.columns().all().into_iter().cloned().collect();
        let (stored, avro_schema) = match format {
            Format::Avro(_) => {
                let rows = typed(Target::Avro)?;
                (cloned(&rows), Some(rows.columns().avro_schema(shape)?))
            }
            Format::Parquet(_) => (cloned(&typed(Target::Parquet)?), None),
            Format::Json { .. } | Format::Csv { .. } => {
                (text_columns(format, shape, schema, is_rescuing), None)
            }
        };
        let declared = shape.read_schema(schema).into_fields(AS_DECLARED, &[], &[]);
        Ok(Self {
            stored,
            declared: declared.unwrap_or_default(),
            avro_schema,
        })
    }
}

fn text_columns(
    format: &Format,
    shape: &StreamShape,
    schema: Option<Json>,
    is_rescuing: bool,
) -> Vec<Field> {
    let has_metadata = shape.settings.metadata_columns;
    let reserved = metadata::reserved(has_metadata, is_rescuing);
    let own = shape
        .read_schema(schema)
        .into_fields(AS_DECLARED, &shape.left_out, &reserved);
    let own = match format {
        Format::Json { flattened, .. } if *flattened || !has_metadata => {
            Some(own.unwrap_or_default())
        }
        Format::Csv {
            flattened: true, ..
        } => own.filter(|fields| has_metadata || !fields.is_empty()),
        _ => None,
    };
    let in_millis = |mut field: Field| {
        if let [Type::Timestamp { .. }] = field.slot.options[..] {
            field.slot = Slot::required(Type::Long);
        }
        field
    };
    let ours = metadata::fields().into_iter().filter(|_| has_metadata);
    ours.map(in_millis)
        .chain(own.unwrap_or_else(|| vec![metadata::json_column(DATA)]))
        .chain(is_rescuing.then(|| metadata::json_column(RESCUED)))
        .collect()
}
