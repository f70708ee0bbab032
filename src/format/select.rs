//! Chooses the two parts of each format.

use std::sync::Arc;

use super::avro::AvroContainer;
use super::csv::CsvRows;
use super::encoder::{RowForm, StreamShape};
use super::json::JsonRows;
use super::parquet::ParquetContainer;
use super::stream::{self, NewEncoder};
use super::table_columns::TableColumns;
use super::table_writer::MESSAGE_NAME;
use super::text_file::{Frame, TextContainer};
use super::typed::{self, TypedRows};
use super::verbatim::VerbatimRows;
use crate::config::{Format, JsonLayout, ParquetOptions};
use crate::error::Result;
use crate::json::Json;
use crate::schema::Target;

/// Resolves a stream's JSON Schema for a format. It fails only if the stream's `avro_schema` cannot
/// be used.
pub fn stream_encoder(
    format: &Format,
    shape: StreamShape,
    schema: Option<Json>,
) -> Result<NewEncoder> {
    // A format that keeps every field of a record has no use for the schema.
    let schema = schema.filter(|_| format.drops_undeclared_fields());
    let is_rescuing = shape.settings.rescue_column && format.drops_undeclared_fields();
    match (format, shape.form.clone()) {
        (&Format::Avro(codec), RowForm::Avro(schema)) => {
            return stream::new(shape, None, false, move |_, _| {
                Ok((VerbatimRows, AvroContainer::new(&schema, codec)))
            });
        }
        (&Format::Json { codec, .. }, RowForm::Raw) => {
            let frame = || Frame::Header(Vec::new());
            return stream::new(shape, None, false, move |_, _| {
                Ok((
                    VerbatimRows,
                    TextContainer {
                        frame: frame(),
                        codec,
                    },
                ))
            });
        }
        _ => {}
    }
    match format.clone() {
        Format::Json {
            layout,
            flattened,
            codec,
        } => stream::new(shape, schema, is_rescuing, move |shape, _| {
            let frame = match layout {
                JsonLayout::Array => Frame::Array,
                JsonLayout::Lines | JsonLayout::Object => Frame::Header(Vec::new()),
            };
            let rows = JsonRows::new(layout, flattened, shape.metadata(), &shape.left_out);
            Ok((rows, TextContainer { frame, codec }))
        }),
        Format::Csv {
            options,
            flattened,
            codec,
        } => stream::new(shape, schema, is_rescuing, move |shape, schema| {
            let (rows, header) = CsvRows::new(
                &options,
                flattened,
                shape.metadata(),
                is_rescuing,
                shape,
                &schema,
            );
            Ok((
                rows,
                TextContainer {
                    frame: Frame::Header(header),
                    codec,
                },
            ))
        }),
        Format::Avro(codec) => stream::new(shape, schema, is_rescuing, move |shape, schema| {
            let rows = TypedRows::new(Target::Avro, shape.metadata(), is_rescuing, shape, schema)?;
            let container = AvroContainer::new(&rows.columns().avro_schema(shape)?, codec);
            Ok((rows, container))
        }),
        Format::Parquet(options) => {
            stream::new(shape, schema, is_rescuing, move |shape, schema| {
                let rows = TypedRows::new(
                    shape.settings.parquet_target(),
                    shape.metadata(),
                    is_rescuing,
                    shape,
                    schema,
                )?;
                let container = ParquetContainer::new(
                    &typed::message_name(shape),
                    &rows.columns().all(),
                    None,
                    options,
                )?;
                Ok((rows, container))
            })
        }
    }
}

/// The encoder for columns that have been fitted to a table.
pub fn table_encoder(columns: Arc<TableColumns>, options: ParquetOptions) -> Result<NewEncoder> {
    stream::new(
        StreamShape::default(),
        None,
        columns.is_rescuing,
        move |_, _| {
            let rescued = columns.is_rescuing.then(TableColumns::rescue_column);
            let all: Vec<_> = columns
                .before
                .iter()
                .chain(&columns.own)
                .chain(&rescued)
                .collect();
            let container = ParquetContainer::new(MESSAGE_NAME, &all, Some(&columns.ids), options)?;
            Ok((TypedRows::of_table(&columns), container))
        },
    )
}
