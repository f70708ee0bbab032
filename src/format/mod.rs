//! File formats. Nothing here touches the network.
//!
//! A record becomes a *row* as soon as it is read. A file's rows wait as bytes until they make a
//! *block*, which any worker can encode. The encoded blocks are then appended to the file in order.
//!
//! A format is a pair of a [`parts::Rows`] and a [`parts::Container`]. To add one, write those and
//! give them an arm in [`stream_encoder`]. The pipeline sees only the traits in [`encoder`].

mod avro;
mod codec;
mod columns;
mod csv;
mod deflate;
mod encoder;
mod json;
mod lz77;
mod metadata;
mod parquet;
mod parts;
mod raw_ids;
mod select;
mod snappy;
mod statistics;
mod stream;
mod table_columns;
mod table_writer;
mod text_file;
mod typed;
mod verbatim;

pub use codec::Compressors;
pub use columns::FileColumns;
pub use encoder::{
    Block, Ends, FileEncoder, Overhead, RowEncoder, RowForm, RowScratch, Sizes, StreamEncoder,
    StreamShape, StripePlace,
};
pub use metadata::{DATA, EXTRACTED_AT, FILE_PATH, META, RAW_ID, RESCUED, reserved};
pub use parquet::stripe;
pub use raw_ids::{RawIdRanges, RawIds};
pub use select::{stream_encoder, table_encoder};
pub use statistics::FileStatistics;
pub use stream::NewEncoder;
pub use table_columns::{FieldIds, TableColumns};
pub use table_writer::TableFileWriter;
