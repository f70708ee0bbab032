//! The change that a table needs before it can take a request's rows.

use std::sync::Arc;

use foldhash::HashSet;
use iceberg::spec::{
    FormatVersion, NestedField, NestedFieldRef, PartitionSpec, Schema, SchemaRef, SortOrder,
    StructType, TableMetadata, TableMetadataBuilder, Type,
};

use super::evolver::{Evolver, Place, Rules};
use super::layout::{chain_to, push_ids};
use super::notes::ColumnNotes;
use super::partitioning::{self, Term};
use super::types::short_name;
use crate::config::{FieldPath, PartitionTerm};
use crate::error::{Error, Result};
use crate::format::TableColumns;
use crate::iceberg::error::{Explained, INVALID_CHANGE};
use crate::iceberg::properties::{self, Properties};
use crate::pipeline::{SchemaKnowledge, TableRequest};
use crate::schema::{Field, names};

/// The schema that a request's columns are fitted to.
pub enum Starting {
    /// The table's own, which then changes.
    Current,
    /// The stream's replaces the table's, once its overwrite is published.
    Afresh,
    /// That of the rows which an overwrite has staged.
    Staged(SchemaRef),
}

pub struct Fitted {
    pub schema: SchemaRef,
    pub columns: TableColumns,
    /// As in [`Evolver::converted`].
    pub converted: Vec<String>,
    /// A column is `None` if the table does not have it yet.
    pub key: Vec<Option<i32>>,
    pub cursor: Option<i32>,
    /// Each follows the table's name in a message.
    pub warnings: Vec<String>,
}

/// The metadata of a table that has the columns and the partitions of `request`, or none.
pub fn new_table(
    location: String,
    properties: Properties,
    request: Option<&TableRequest>,
) -> Result<TableMetadata> {
    let create = |schema: Schema, spec: PartitionSpec, properties: Properties| {
        let order = SortOrder::unsorted_order();
        let builder = TableMetadataBuilder::new(
            schema,
            spec,
            order,
            location.clone(),
            FormatVersion::V2,
            properties,
        );
        let built = builder.and_then(TableMetadataBuilder::build);
        built.map(|built| built.metadata).explained(INVALID_CHANGE)
    };
    let empty = create(
        build_schema(Vec::new(), None)?,
        PartitionSpec::unpartition_spec(),
        properties,
    )?;
    let Some(request) = request else {
        return Ok(empty);
    };
    let (_, Some(builder)) = fit(
        &empty,
        empty.clone().into_builder(None),
        request,
        &Starting::Current,
    )?
    else {
        return Ok(empty);
    };
    let whole = builder.build().explained(INVALID_CHANGE)?.metadata;
    create(
        Schema::clone(whole.current_schema()),
        PartitionSpec::clone(whole.default_partition_spec()),
        whole.properties().clone(),
    )
}

/// Also returns `builder` with the changes that the table needs, if it needs any.
pub fn fit(
    metadata: &TableMetadata,
    builder: TableMetadataBuilder,
    request: &TableRequest,
    starting: &Starting,
) -> Result<(Fitted, Option<TableMetadataBuilder>)> {
    let rules = rules(metadata, request, starting);
    let base = match starting {
        Starting::Staged(schema) => schema,
        Starting::Current | Starting::Afresh => metadata.current_schema(),
    };
    let old_notes = ColumnNotes::of(metadata)?;
    let specs = metadata.partition_specs_iter();
    let mut taken: HashSet<String> = specs
        .flat_map(|spec| spec.fields())
        .map(|field| field.name.to_lowercase())
        .collect();
    if !rules.replaces {
        taken.extend(
            base.field_id_to_name_map()
                .values()
                .map(|name| name.to_lowercase()),
        );
    }
    let mut evolver = Evolver {
        rules: &rules,
        notes: old_notes.clone(),
        last_id: metadata.last_column_id(),
        taken,
        warnings: Vec::new(),
        converted: Vec::new(),
        is_lossy: false,
    };
    let (columns, schema) = fit_columns(&mut evolver, base, request.columns.clone())?;
    let Evolver {
        notes,
        mut warnings,
        converted,
        ..
    } = evolver;

    let finder = Finder {
        schema: &schema,
        notes: &notes,
        request,
        written: &columns.ids.all,
    };
    let identity = request.identity.as_ref();
    let key = identity
        .iter()
        .flat_map(|identity| &identity.key)
        .map(|path| finder.single(path, "primary key", "primary_key"));
    let key = key.collect::<Result<Vec<_>>>()?;
    let cursor = identity
        .and_then(|identity| identity.cursor.as_ref())
        .map(|path| finder.single(path, "cursor", "cursor_field"));
    let cursor = cursor.transpose()?.flatten();
    let terms = finder.terms(&mut warnings)?;
    if matches!(starting, Starting::Current) && metadata.current_snapshot().is_some() {
        let added = key
            .iter()
            .flatten()
            .filter(|id| base.field_by_id(**id).is_none());
        warnings.extend(added.filter_map(|id| schema.name_by_field_id(*id)).map(|name| {
            format!(
                "its key column {name} is new, and null in all its rows so far. A null is a key \
                 like any other, so one record without {name} may replace them all. To give them \
                 keys, refresh the stream in Airbyte, or write to a new table."
            )
        }));
    }

    let mut update = Update {
        metadata,
        builder,
        is_needed: false,
    };
    let current = match starting {
        Starting::Current => schema.clone(),
        Starting::Afresh | Starting::Staged(_) => {
            with_sources(metadata.current_schema(), &schema, &terms)?
        }
    };
    update = update
        .schemas(&schema, &current)?
        .partitions(request, [&current, &schema], &terms)?;
    if notes != old_notes {
        let text = serde_json::to_string(&notes).explained(INVALID_CHANGE)?;
        update = update.change(|builder| {
            builder.set_properties([(properties::COLUMNS.to_owned(), text)].into())
        })?;
    }
    let fitted = Fitted {
        schema: Arc::new(schema),
        columns,
        converted,
        key,
        cursor,
        warnings,
    };
    Ok((fitted, update.is_needed.then_some(update.builder)))
}

fn partition_by(request: &TableRequest) -> &[PartitionTerm] {
    request
        .settings
        .table
        .as_ref()
        .map_or(&[], |table| &table.partition_by)
}

fn rules(metadata: &TableMetadata, request: &TableRequest, starting: &Starting) -> Rules {
    let dotted = |path: &FieldPath| path.join(".");
    let key: HashSet<String> = request
        .identity
        .iter()
        .flat_map(|identity| &identity.key)
        .map(dotted)
        .collect();
    let cursor = request
        .identity
        .iter()
        .flat_map(|identity| &identity.cursor);
    let others = cursor
        .chain(partition_by(request).iter().map(|term| &term.path))
        .map(dotted);
    let of_specs = metadata
        .partition_specs_iter()
        .flat_map(|spec| spec.fields())
        .map(|field| field.source_id);
    let of_orders = metadata
        .sort_orders_iter()
        .flat_map(|order| &order.fields)
        .map(|field| field.source_id);
    Rules {
        replaces: matches!(starting, Starting::Afresh),
        is_inferred: request.knowledge == SchemaKnowledge::Inferred,
        has_message_keys: request.knowledge != SchemaKnowledge::Whole,
        pinned: request
            .settings
            .column_types
            .iter()
            .map(|column| column.path.clone())
            .collect(),
        essential: key.iter().cloned().chain(others).collect(),
        key,
        anchors: of_specs.chain(of_orders).collect(),
    }
}

fn fit_columns(
    evolver: &mut Evolver,
    base: &Schema,
    mut columns: TableColumns,
) -> Result<(TableColumns, Schema)> {
    let (before, own) = (columns.before.len(), columns.own.len());
    let mut fields: Vec<Field> = [&columns.before[..], &columns.own[..]].concat();
    fields.extend(columns.is_rescuing.then(TableColumns::rescue_column));
    let start = (
        evolver.notes.clone(),
        evolver.last_id,
        evolver.taken.clone(),
    );
    let fitted = evolver.fit_struct(base.as_struct().fields(), &mut fields, &Place::default())?;
    if evolver.is_lossy && !columns.is_rescuing {
        (evolver.notes, evolver.last_id, evolver.taken) = start;
        (evolver.warnings, evolver.converted) = Default::default();
        columns.is_rescuing = true;
        return fit_columns(evolver, base, columns);
    }
    for field in fields[..before].iter().chain(&fields[before + own..]) {
        let is_within = |path: &String| path.split('.').next() == Some(&field.key);
        if evolver.converted.iter().any(is_within) {
            return Err(Error::config(format!(
                "The table's column {} has another type than the connector gives it. Rename or \
                 drop that column.",
                field.column
            )));
        }
    }
    let schema = build_schema(fitted, Some(base))?;
    push_ids(&fields, schema.as_struct(), &mut columns.ids.all);
    columns.own = fields.drain(before..before + own).collect();
    columns.before = fields.drain(..before).collect();
    Ok((columns, schema))
}

/// Keeps the identifier fields of `base`, if all of them are still required.
fn build_schema(columns: Vec<NestedFieldRef>, base: Option<&Schema>) -> Result<Schema> {
    let builder = || Schema::builder().with_fields(columns.clone());
    let identifiers: Vec<i32> = base
        .into_iter()
        .flat_map(Schema::identifier_field_ids)
        .collect();
    let with_identifiers = builder().with_identifier_field_ids(identifiers).build();
    with_identifiers
        .or_else(|_| builder().build())
        .explained("The stream's columns make no Iceberg schema")
}

/// A spec must fit the current schema too, so that gets the sources which only an overwrite's has.
fn with_sources(current: &Schema, of_rows: &Schema, terms: &[Term]) -> Result<Schema> {
    let mut columns = current.as_struct().fields().to_vec();
    for chain in terms
        .iter()
        .filter_map(|term| chain_to(of_rows, term.column.id))
    {
        add_chain(&mut columns, &chain);
    }
    build_schema(columns, Some(current))
}

/// Adds what is missing of a column and of the structs around it.
fn add_chain(columns: &mut Vec<NestedFieldRef>, chain: &[NestedFieldRef]) {
    let [column, inner @ ..] = chain else { return };
    let place = columns.iter().position(|other| other.id == column.id);
    let place = place.unwrap_or_else(|| {
        let is_taken = |name: &str| {
            let mut others = columns.iter();
            others.any(|other| other.name.to_lowercase() == name.to_lowercase())
        };
        let mut added = NestedField::clone(column);
        if is_taken(&added.name) {
            added.name = names::with_suffix(&added.name, is_taken);
        }
        if !inner.is_empty() {
            *added.field_type = Type::Struct(StructType::new(Vec::new()));
        }
        added.required = false;
        columns.push(Arc::new(added));
        columns.len() - 1
    });
    if let Type::Struct(members) = &mut *Arc::make_mut(&mut columns[place]).field_type {
        let mut fields = members.fields().to_vec();
        add_chain(&mut fields, inner);
        *members = StructType::new(fields);
    }
}

/// Finds the columns that settings name.
struct Finder<'a> {
    schema: &'a Schema,
    notes: &'a ColumnNotes,
    request: &'a TableRequest,
    written: &'a [i32],
}

impl Finder<'_> {
    /// `None` if the stream may yet bring the column.
    fn find(
        &self,
        path: &FieldPath,
        missing: impl FnOnce() -> String,
    ) -> Result<Option<&NestedFieldRef>> {
        let column = self.notes.find(self.schema, path);
        let is_written = column.is_some_and(|column| self.written.contains(&column.id));
        if !is_written && self.request.knowledge == SchemaKnowledge::Whole {
            return Err(Error::config(missing()));
        }
        Ok(column)
    }

    fn single(&self, path: &FieldPath, role: &str, setting: &str) -> Result<Option<i32>> {
        let name = path.join(".");
        let column = self.find(path, || {
            format!(
                "Its {role} has the field {name}, which its schema does not declare. Add the field \
                 with column_types, or set {setting}, both in stream_overrides."
            )
        })?;
        match column {
            Some(column) if chain_to(self.schema, column.id).is_none() => {
                // One odd message must not stop the others, so each record is refused for itself.
                if self.request.knowledge == SchemaKnowledge::Inferred {
                    return Ok(None);
                }
                Err(Error::config(format!(
                    "Its {role} has the field {name}, which is a {} and not a single value. Set \
                     {setting} in stream_overrides.",
                    short_name(&column.field_type)
                )))
            }
            column => Ok(column.map(|column| column.id)),
        }
    }

    fn terms(&self, warnings: &mut Vec<String>) -> Result<Vec<Term>> {
        let mut terms = Vec::new();
        for term in partition_by(self.request) {
            let column = self.find(&term.path, || {
                format!(
                    "The setting partition_by has {term}, but the stream does not declare that \
                     field outside a list. Correct the name, or give the stream its own \
                     partition_by in stream_overrides."
                )
            })?;
            match column {
                Some(column) => terms.push(Term::new(term, column, self.schema)?),
                None => warnings.push(format!(
                    "partition_by has {term}, but no record has had that field yet. Until one \
                     does, files are not partitioned by it."
                )),
            }
        }
        Ok(terms)
    }
}

struct Update<'a> {
    metadata: &'a TableMetadata,
    builder: TableMetadataBuilder,
    is_needed: bool,
}

impl Update<'_> {
    fn change(
        self,
        change: impl FnOnce(TableMetadataBuilder) -> iceberg::Result<TableMetadataBuilder>,
    ) -> Result<Self> {
        Ok(Self {
            builder: change(self.builder).explained(INVALID_CHANGE)?,
            is_needed: true,
            ..self
        })
    }

    /// Adding the schema of the rows reserves its ids, even while it is not the current one.
    fn schemas(mut self, of_rows: &Schema, current: &Schema) -> Result<Self> {
        let is_known = self
            .metadata
            .schemas_iter()
            .any(|known| known.as_struct() == of_rows.as_struct());
        if !is_known && of_rows.as_struct() != current.as_struct() {
            self = self.change(|builder| builder.add_schema(of_rows.clone()))?;
        }
        if current.as_struct() != self.metadata.current_schema().as_struct() {
            // A REST catalog does not count what the table has already as the last one added.
            let is_same = |known: &&SchemaRef| {
                let identifiers =
                    |schema: &Schema| schema.identifier_field_ids().collect::<HashSet<_>>();
                known.as_struct() == current.as_struct()
                    && identifiers(known) == identifiers(current)
            };
            let known = self.metadata.schemas_iter().find(is_same);
            self = self.change(|builder| match known {
                Some(known) => builder.set_current_schema(known.schema_id()),
                None => builder.add_current_schema(current.clone()),
            })?;
        }
        Ok(self)
    }

    /// Without `partition_by`, a spec that another engine has set stays.
    fn partitions(
        mut self,
        request: &TableRequest,
        schemas: [&Schema; 2],
        terms: &[Term],
    ) -> Result<Self> {
        let is_set = !partition_by(request).is_empty();
        let was_set = self
            .metadata
            .properties()
            .contains_key(properties::PARTITIONED);
        if (is_set || was_set) && !partitioning::is_default(self.metadata, terms) {
            let spec = partitioning::spec(self.metadata, schemas, terms)?;
            let mut specs = self.metadata.partition_specs_iter();
            let known =
                specs.find(|known| known.as_ref().clone().into_unbound().fields() == spec.fields());
            self = self.change(|builder| match known {
                Some(known) => builder.set_default_partition_spec(known.spec_id()),
                None => builder.add_default_partition_spec(spec),
            })?;
        }
        let name = properties::PARTITIONED.to_owned();
        match (was_set, is_set) {
            (false, true) => {
                self.change(|builder| builder.set_properties([(name, "true".to_owned())].into()))
            }
            (true, false) => self.change(|builder| builder.remove_properties(&[name])),
            _ => Ok(self),
        }
    }
}
