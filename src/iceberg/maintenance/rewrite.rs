//! Writes the live rows of some files into one, under the table's present schema.

use arrow_array::Array;
use futures_util::{StreamExt, TryStreamExt, stream};
use iceberg::spec::DataFile;

use crate::error::{Error, Result};
use crate::iceberg::context::Context;
use crate::iceberg::files::{Description, ParquetFile, RowWriter, read_positions};
use crate::iceberg::loaded::Loaded;
use crate::iceberg::manifests::{Inventory, LiveFile};
use crate::iceberg::rows::RowSource;
use crate::iceberg::schema::all_columns;
use crate::iceberg::storage::PARQUET;

const FILES_AT_ONCE: usize = 4;

/// Returns `None` if the files have no live row. The columns in `measured` are sure to get
/// statistics.
pub async fn rewrite(
    context: &Context,
    table: &Loaded,
    inventory: &Inventory,
    files: &[&LiveFile],
    measured: &[i32],
) -> Result<Option<DataFile>> {
    let (schema, storage) = (table.metadata.current_schema(), &table.storage);
    let (fields, mut ids) = all_columns(schema).map_err(|column| {
        Error::config(format!(
            "The column {} is of the type {}, which cannot be written.",
            column.name, column.field_type
        ))
    })?;
    ids.measured = measured.to_vec();
    let mut writer = RowWriter::new(context, &fields, &ids)?;
    let opening = stream::iter(files).map(|file| async {
        let deletes: Vec<_> = inventory.deletes_of(file).all().collect();
        let deleted = read_positions(context, storage, &deletes, &file.url).await?;
        let opened = ParquetFile::open(context, storage, file).await?;
        Result::<_>::Ok((file.url.clone(), deleted, opened))
    });
    let mut opened = std::pin::pin!(opening.buffered(FILES_AT_ONCE));
    let mut rows = 0;
    while let Some((url, deleted, file)) = opened.try_next().await? {
        if !file.has_ids() {
            return Err(Error::config(format!(
                "The file {url} has no field ids, so its columns cannot be told for sure."
            )));
        }
        let leaves: Vec<usize> = (0..file.leaf_count()).collect();
        file.read(
            &leaves,
            |_| true,
            |first, batch| {
                let columns = RowSource::members(batch, schema.as_struct())?;
                for row in (0..batch.len()).filter(|&row| !deleted.contains(first + row as u32)) {
                    let out = writer.next_row()?;
                    columns.iter().for_each(|column| column.push(row, out));
                    rows += 1;
                }
                Ok(())
            },
        )
        .await?;
    }
    let Some(first) = files.first().filter(|_| rows > 0) else {
        return Ok(None);
    };
    let (bytes, statistics) = writer.finish()?;
    let url = table.new_data_url("");
    let description = Description {
        url: &url,
        partition: &first.partition,
        rows,
        bytes: bytes.len() as u64,
    };
    storage.write(&url, bytes, PARQUET).await?;
    description.data_file(&statistics, schema).map(Some)
}
