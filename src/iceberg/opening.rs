//! Finds a stream's table, or creates it.

use std::sync::Arc;

use tracing::{info, warn};

use super::context::Context;
use super::error::{Explained, INVALID_CHANGE};
use super::loaded::Loaded;
use super::names::{Ident, Naming, owner_text};
use super::properties::{self, DELETES_OLD_METADATA, OWNER};
use super::schema::new_table;
use super::table::OpenTable;
use super::transaction::{Draft, Target};
use crate::error::{Error, Result};
use crate::pipeline::{Overwrite, TableName, TableRequest};

/// Where tables go.
pub struct Locations {
    pub naming: Naming,
    /// The URL of the bucket, and the key of the warehouse's folder in it.
    pub bucket_url: String,
    pub folder: String,
}

impl Locations {
    /// Where a table is, unless its catalog chooses otherwise.
    pub fn location(&self, ident: &Ident) -> String {
        format!("{}{}", self.bucket_url, ident.folder(&self.folder))
    }

    /// A table belongs to the first stream that writes to it. Another stream whose names come to
    /// the same gets a table with a hash in its name.
    pub async fn open(
        &self,
        context: &Arc<Context>,
        stream: &TableName,
        overwrite: Option<Overwrite>,
        first: Option<&TableRequest>,
    ) -> Result<OpenTable> {
        let choices = [
            self.naming.first_choice(stream),
            self.naming.second_choice(stream),
        ];
        let mut first_choice = context.catalog.load(&choices[0]).await?;
        // The first choice may have been dropped since it was found taken.
        let has_second = first_choice.is_none()
            && self.naming.respells(stream)
            && context.catalog.load(&choices[1]).await?.is_some();
        for ident in choices.iter().skip(has_second.into()) {
            let found = match *ident == choices[0] {
                true => first_choice.take(),
                false => context.catalog.load(ident).await?,
            };
            let table = match found {
                Some(table) => table,
                None => self.create(context, ident, stream, first).await?,
            };
            let target = Target {
                ident: ident.clone(),
                uuid: table.metadata.uuid(),
            };
            let location = table.metadata.location().to_owned();
            if claim(context, &target, &table, stream).await? {
                return Ok(OpenTable::new(context.clone(), target, location, overwrite));
            }
            if *ident == choices[0] {
                warn!(
                    "The table {ident} is that of another stream with a like name, so the stream \
                     {} goes to {}.",
                    stream.name, choices[1]
                );
            }
        }
        Err(Error::config(format!(
            "The tables {} and {} both belong to other streams. Rename the stream.",
            choices[0], choices[1]
        )))
    }

    async fn create(
        &self,
        context: &Context,
        ident: &Ident,
        stream: &TableName,
        first: Option<&TableRequest>,
    ) -> Result<Loaded> {
        let mut properties = properties::claim(owner_text(stream));
        if context.has_maintenance {
            properties.insert(DELETES_OLD_METADATA.to_owned(), "true".to_owned());
        }
        let metadata = new_table(self.location(ident), properties, first)?;
        let uuid = metadata.uuid();
        context.catalog.create(ident, metadata).await?;
        let table = context.catalog.load(ident).await?;
        let table = table.ok_or_else(|| {
            Error::transient(format!(
                "The table {ident} was dropped as soon as it was created."
            ))
        })?;
        if (table.metadata.uuid() == uuid || table.metadata.metadata_log().is_empty())
            && !table.storage.bucket.is_dry_run()
        {
            info!(
                "The table {ident} is new, at {}.",
                table.metadata.location()
            );
        }
        Ok(table)
    }
}

/// Marks a table that another engine has made, and tells whether the table is the stream's.
async fn claim(
    context: &Context,
    target: &Target,
    table: &Loaded,
    stream: &TableName,
) -> Result<bool> {
    let own = owner_text(stream);
    if let Some(owner) = table.property(OWNER) {
        return Ok(owner == own);
    }
    let mark = async |draft: &Draft| match draft.base.property(OWNER) {
        Some(_) => Ok(None),
        None => draft
            .base
            .builder()
            .set_properties(properties::claim(own.clone()))
            .explained(INVALID_CHANGE)
            .map(Some),
    };
    Ok(target.transact(context, mark).await?.table.property(OWNER) == Some(&own))
}
