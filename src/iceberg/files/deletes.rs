//! Position delete files. Each of ours names one data file.

use std::sync::Arc;

use arrow_array::Array;
use iceberg::spec::{DataContentType, DataFile, Datum, NestedField, NestedFieldRef, PrimitiveType};
use roaring::RoaringBitmap;

use super::describe::Description;
use super::reader::ParquetFile;
use super::writer::RowWriter;
use crate::error::Result;
use crate::format::FieldIds;
use crate::iceberg::context::Context;
use crate::iceberg::error::Explained;
use crate::iceberg::manifests::{
    LiveFile, POSITION_DELETE_PATH, POSITION_DELETE_POSITION, Partition,
};
use crate::iceberg::rows::{Scalar, ScalarColumn};
use crate::iceberg::storage::{PARQUET, Storage};
use crate::iceberg::transaction::Draft;
use crate::schema::{Field, Slot, Type};
use crate::value::wire;

fn columns() -> [[NestedFieldRef; 1]; 2] {
    let columns = [
        (POSITION_DELETE_PATH, "file_path", PrimitiveType::String),
        (POSITION_DELETE_POSITION, "pos", PrimitiveType::Long),
    ];
    columns.map(|(id, name, kind)| [Arc::new(NestedField::required(id, name, kind.into()))])
}

/// The positions that `deletes` have for the data file at `url`.
pub async fn read_positions(
    context: &Context,
    storage: &Storage,
    deletes: &[&LiveFile],
    url: &str,
) -> Result<RoaringBitmap> {
    let (mut positions, [of_url, of_position]) = (RoaringBitmap::new(), columns());
    for delete in deletes {
        let file = ParquetFile::open(context, storage, delete).await?;
        let leaves: Vec<usize> = [&of_url, &of_position]
            .into_iter()
            .filter_map(|chain| file.leaf_of(chain))
            .collect();
        file.read(
            &leaves,
            |_| true,
            |_, batch| {
                let (urls, numbers) = (
                    ScalarColumn::find(batch, &of_url)?,
                    ScalarColumn::find(batch, &of_position)?,
                );
                for row in
                    (0..batch.len()).filter(|&row| urls.get(row) == Scalar::Bytes(url.as_bytes()))
                {
                    if let Scalar::Int(position) = numbers.get(row) {
                        positions.extend(u32::try_from(position));
                    }
                }
                Ok(())
            },
        )
        .await?;
    }
    Ok(positions)
}

/// Writes the delete file of the data file at `url`. It must have that file's partition and spec,
/// or Trino and ClickHouse pass over it.
pub async fn write_positions(
    draft: &Draft<'_>,
    url: &str,
    partition: &Partition,
    positions: &RoaringBitmap,
) -> Result<DataFile> {
    let fields = [
        Field::new("file_path", Slot::required(Type::Text)),
        Field::new("pos", Slot::required(Type::Long)),
    ];
    let ids = FieldIds {
        all: vec![POSITION_DELETE_PATH, POSITION_DELETE_POSITION],
        measured: Vec::new(),
    };
    let mut writer = RowWriter::new(draft.context, &fields, &ids)?;
    for position in positions {
        let row = writer.next_row()?;
        wire::push_bytes(url.as_bytes(), row);
        wire::push_long(position.into(), row);
    }
    let (bytes, _) = writer.finish()?;
    let own_url = draft.base.new_data_url("-deletes");
    let description = Description {
        url: &own_url,
        partition,
        rows: positions.len(),
        bytes: bytes.len() as u64,
    };
    draft.write(&own_url, bytes, PARQUET).await?;
    // Readers find a delete file's data file by these bounds, so they must not be cut.
    let bounds = |position: Option<u32>| {
        [
            (POSITION_DELETE_PATH, Datum::string(url)),
            (POSITION_DELETE_POSITION, Datum::long(position.unwrap_or(0))),
        ]
        .into()
    };
    description
        .builder(DataContentType::PositionDeletes)
        .referenced_data_file(Some(url.to_owned()))
        .lower_bounds(bounds(positions.min()))
        .upper_bounds(bounds(positions.max()))
        .build()
        .explained("A delete file cannot be described")
}
