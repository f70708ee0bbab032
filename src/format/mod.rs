//! File formats. Nothing here touches the network.
//!
//! A record becomes a *row* as soon as it is read. A file's rows wait as bytes until they make a *block*, which any
//! worker can encode. The encoded blocks are then appended to the file in order.
//!
//! A format is a pair of a [`parts::Rows`] and a [`parts::Container`]. To add one, write those and give them an arm in
//! [`stream_encoder`]. The pipeline sees only the traits in [`encoder`].

mod avro;
mod codec;
mod csv;
mod encoder;
mod json;
mod metadata;
mod parquet;
mod parts;
mod stream;
mod text_file;
mod typed;

pub use codec::Compressors;
pub use encoder::{
    Block, Buffered, EncodeJob, Ends, FileEncoder, Overhead, RowEncoder, RowScratch, Sizes,
    StreamEncoder, StreamShape,
};
pub use metadata::{FILE_PATH, META, RESCUED, reserved};
pub use stream::NewEncoder;

use crate::config::{Format, JsonLayout};
use crate::error::Result;
use crate::json::Json;
use crate::schema::Target;
use avro::AvroContainer;
use csv::CsvRows;
use json::JsonRows;
use parquet::ParquetContainer;
use text_file::{Frame, TextContainer};
use typed::TypedRows;

/// Resolves a stream's JSON Schema for a format. It fails only if the stream's `avro_schema` cannot be used.
pub fn stream_encoder(
    format: &Format,
    shape: StreamShape,
    schema: Option<Json>,
) -> Result<NewEncoder> {
    // A format that keeps every field of a record has no use for the schema.
    let schema = schema.filter(|_| format.drops_undeclared_fields());
    let is_rescuing = shape.settings.rescue_column && format.drops_undeclared_fields();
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
                    Target::Parquet,
                    shape.metadata(),
                    is_rescuing,
                    shape,
                    schema,
                )?;
                let container = ParquetContainer::new(
                    &typed::message_name(shape),
                    &rows.columns().all(),
                    options,
                )?;
                Ok((rows, container))
            })
        }
    }
}
