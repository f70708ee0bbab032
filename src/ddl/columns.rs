//! A table's columns, in the types as which one engine reads one format rightly.

use foldhash::HashSet;

use super::partitions::Partition;
use super::sql::{Engine, Script};
use super::table::Table;
use crate::config::Format;
use crate::schema::names::{distinct, sanitise, with_suffix};
use crate::schema::{Field, JsonShape, MAX_PRECISION, Slot, Source, Type, Unit};
use crate::telemetry::listed;

/// The member of a Parquet union that names the one that is set.
pub const UNION_TAG: &str = "type";

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// The key in the record.
    pub key: String,
    pub kind: SqlType,
}

impl Column {
    pub fn is_union_member(&self) -> bool {
        self.key.is_empty()
    }
}

#[derive(Clone)]
pub enum SqlType {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal(u32, u32),
    Text,
    /// An object or an array as text.
    Json,
    Binary,
    Date,
    Time,
    Instant,
    LocalTimestamp,
    Array(Box<SqlType>),
    Map(Box<SqlType>),
    Struct(Vec<Column>),
}

pub struct Columns {
    pub stored: Vec<Column>,
    pub partitions: Vec<Column>,
}

impl Columns {
    /// `partitions` are those that the engine can read.
    pub fn new(
        engine: Engine,
        table: &Table,
        partitions: &[&Partition],
        script: &mut Script,
    ) -> Self {
        let mut mapper = Mapper {
            engine,
            format: table.format,
            path: Vec::new(),
            in_time_units: Vec::new(),
            time_texts: Vec::new(),
            script,
        };
        let mut stored = mapper.columns(&table.columns.stored);
        mapper.note_times();
        let partition_column = |partition: &&Partition| Column {
            name: partition.name.clone(),
            key: partition.field().unwrap_or_default().to_owned(),
            kind: plain_type(&partition.kind),
        };
        for partition in partitions
            .iter()
            .filter(|partition| partition.replaces_column)
        {
            give_way(&mut stored, partition, engine, table.format, script);
        }
        let is_hidden = |field: &&String| {
            partitions
                .iter()
                .all(|partition| partition.field() != Some(field))
        };
        let hidden = listed(table.dropped_fields.iter().filter(is_hidden));
        if !hidden.is_empty() {
            script.note(format!(
                "Warning: the table lacks {hidden}, which only the keys hold. Give each such field \
                 a folder like name=${{FIELD:name}}/, before any other kind of folder."
            ));
        }
        Self {
            stored,
            partitions: partitions.iter().map(partition_column).collect(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Column> {
        self.stored.iter().chain(&self.partitions)
    }
}

/// A reader that goes by position needs every column of a file, under whatever name.
fn is_positional(engine: Engine, format: &Format) -> bool {
    match format {
        Format::Csv { options, .. } => engine != Engine::Duckdb || !options.include_header,
        _ => false,
    }
}

/// Takes the file's column out of the table, in favour of the partition of its name.
fn give_way(
    stored: &mut Vec<Column>,
    partition: &Partition,
    engine: Engine,
    format: &Format,
    script: &mut Script,
) {
    let is_replaced = |column: &Column| partition.field() == Some(&column.key);
    if is_positional(engine, format) {
        for column in stored.iter_mut().filter(|column| is_replaced(column)) {
            column.name += "_in_file";
        }
    } else {
        stored.retain(|column| !is_replaced(column));
    }
    let difference = match partition.kind {
        Type::Text => "empty text is null and text over 200 bytes is cut",
        _ => {
            "a value is as the source spelled it. One that is not in its type's usual form, such \
             as 20240305 for a date, is misread"
        }
    };
    script.note(format!(
        "The column {} is read from the folder's name, where {difference}.",
        partition.name
    ));
}

struct Mapper<'a> {
    engine: Engine,
    format: &'a Format,
    /// The names down to the present column.
    path: Vec<String>,
    /// The times and timestamps that are declared as numbers, and those that are declared as text.
    in_time_units: Vec<String>,
    time_texts: Vec<String>,
    script: &'a mut Script,
}

impl Mapper<'_> {
    fn columns(&mut self, fields: &[Field]) -> Vec<Column> {
        let (mut columns, mut names) = (Vec::new(), HashSet::default());
        let has_twins = has_twins(fields);
        for field in fields {
            self.path.push(field.column.clone());
            if let Some(name) = self.name(field, fields, has_twins, &names)
                && let Some(kind) = self.slot(&field.slot)
            {
                names.insert(name.to_lowercase());
                columns.push(Column {
                    name,
                    key: field.key.clone(),
                    kind,
                });
            }
            self.path.pop();
        }
        columns
    }

    fn name(
        &mut self,
        field: &Field,
        siblings: &[Field],
        has_twins: bool,
        taken: &HashSet<String>,
    ) -> Option<String> {
        let name = &field.column;
        let is_twin = |other: &Field| {
            other.column != *name && other.column.to_lowercase() == name.to_lowercase()
        };
        let problem = if taken.contains(&name.to_lowercase())
            || (has_twins && self.confuses_twins() && siblings.iter().any(is_twin))
        {
            "its name differs from another's only in letter case"
        } else if !self.is_valid(name, self.path.len() > 1) {
            "its name has a character that the statement cannot hold"
        } else {
            return Some(name.clone());
        };
        if self.path.len() > 1 || !is_positional(self.engine, self.format) {
            return self.leave_out(problem);
        }
        let is_taken = |name: &str| {
            taken.contains(&name.to_lowercase())
                || siblings
                    .iter()
                    .any(|other| other.column.eq_ignore_ascii_case(name))
        };
        let renamed = with_suffix(&sanitise(name), is_taken);
        self.script.note(format!(
            "The column {name} is named {renamed}, since {problem}."
        ));
        Some(renamed)
    }

    /// Whether a query of one of two columns that differ only in case fails, or reads the other.
    fn confuses_twins(&self) -> bool {
        match self.format {
            Format::Parquet(_) => self.engine != Engine::Duckdb,
            Format::Avro(_) => self.engine == Engine::Spark,
            Format::Json { .. } => self.engine.is_trino(),
            Format::Csv { .. } => false,
        }
    }

    /// A line break is refused everywhere, since scripts are cut into statements by their lines.
    fn is_valid(&self, name: &str, is_nested: bool) -> bool {
        let is_valid_in_hive = match self.engine {
            Engine::Duckdb => true,
            Engine::Spark => is_nested || !name.contains(','),
            _ if is_nested => name
                .chars()
                .all(|character| character.is_alphanumeric() || character == '_'),
            // Trino's own hidden columns start with a dollar.
            _ => !name.contains(',') && !name.starts_with('$') && name.trim() == name,
        };
        is_valid_in_hive && !name.is_empty() && !name.contains(char::is_control)
    }

    fn leave_out<T>(&mut self, reason: &str) -> Option<T> {
        let column = self.path.join(".");
        self.script.note(format!(
            "Warning: the column {column} is not declared, since {reason}."
        ));
        None
    }

    fn slot(&mut self, slot: &Slot) -> Option<SqlType> {
        match (&slot.options[..], self.format) {
            (_, Format::Csv { .. }) if self.engine.is_trino() => Some(SqlType::Text),
            (_, Format::Parquet(_)) if self.engine.is_trino() && holds_twins(slot) => {
                self.leave_out("two fields in it differ only in letter case")
            }
            ([kind], _) => self.single(kind),
            ([], Format::Avro(_) | Format::Parquet(_)) => None,
            (options, Format::Parquet(_)) => {
                let labels: Vec<&str> = options.iter().map(Type::member_name).collect();
                let members = self.members(distinct(&labels, &[], str::to_owned), options)?;
                let tag = member(UNION_TAG.to_owned(), SqlType::Text);
                Some(SqlType::Struct([tag].into_iter().chain(members).collect()))
            }
            (options, Format::Avro(_)) => self.avro_union(options),
            ([Type::Long, Type::Double] | [Type::Double, Type::Long], _) => Some(SqlType::Double),
            _ => Some(SqlType::Text),
        }
    }

    fn avro_union(&mut self, options: &[Type]) -> Option<SqlType> {
        match (self.engine, options) {
            (Engine::Spark, [Type::Int, Type::Long] | [Type::Long, Type::Int]) => {
                Some(SqlType::Long)
            }
            (Engine::Spark, [Type::Float, Type::Double] | [Type::Double, Type::Float]) => {
                Some(SqlType::Double)
            }
            (Engine::Spark, _) => {
                let names = (0..options.len()).map(|number| format!("member{number}"));
                self.members(names.collect(), options).map(SqlType::Struct)
            }
            _ => {
                self.leave_out("it is an Avro union. To read it, give it one type in column_types")
            }
        }
    }

    fn members(&mut self, names: Vec<String>, options: &[Type]) -> Option<Vec<Column>> {
        let pairs = names.into_iter().zip(options);
        pairs
            .map(|(name, option)| Some(member(name, self.single(option)?)))
            .collect()
    }

    fn single(&mut self, kind: &Type) -> Option<SqlType> {
        let is_nested = matches!(kind, Type::Record(_) | Type::Array(_) | Type::Map(_));
        Some(match kind {
            _ if is_nested
                && self.engine != Engine::Duckdb
                && matches!(self.format, Format::Csv { .. }) =>
            {
                SqlType::Json
            }
            Type::Record(record) => return self.record(&record.fields),
            Type::Array(items) => SqlType::Array(Box::new(self.slot(items)?)),
            Type::Map(values) => SqlType::Map(Box::new(self.slot(values)?)),
            Type::Time {
                unit: Unit::Millis, ..
            } if self.engine.is_trino() && matches!(self.format, Format::Parquet(_)) => {
                return self.leave_out(
                    "a Hive table cannot read Parquet's time-millis. Make it time-micros in \
                     avro_schema",
                );
            }
            Type::Timestamp { .. } | Type::Time { .. } => self.time(kind),
            Type::Decimal { precision, .. } if *precision > MAX_PRECISION => {
                return self.leave_out("it has more than 38 digits");
            }
            _ => plain_type(kind),
        })
    }

    fn record(&mut self, fields: &[Field]) -> Option<SqlType> {
        let is_declarable = !has_twins(fields)
            && fields
                .iter()
                .all(|field| self.is_valid(&field.column, true));
        if !is_declarable && !self.format.is_typed() {
            return Some(SqlType::Json);
        }
        let columns = self.columns(fields);
        (!columns.is_empty()).then_some(SqlType::Struct(columns))
    }

    fn time(&mut self, kind: &Type) -> SqlType {
        let (is_trino, is_avro) = (
            self.engine.is_trino(),
            matches!(self.format, Format::Avro(_)),
        );
        let path = self.path.join(".");
        match *kind {
            Type::Time { .. } if !self.format.is_typed() => SqlType::Text,
            Type::Time { .. } if self.engine == Engine::Duckdb => SqlType::Time,
            Type::Time { unit, .. } => {
                let (name, number) = match unit {
                    Unit::Millis => ("milliseconds", SqlType::Int),
                    Unit::Micros => ("microseconds", SqlType::Long),
                };
                self.in_time_units
                    .push(format!("{path} ({name} since midnight)"));
                number
            }
            _ if is_trino && !self.format.is_typed() => {
                self.time_texts.push(path);
                SqlType::Text
            }
            Type::Timestamp {
                unit: Unit::Micros, ..
            } if is_trino && is_avro => {
                self.script.note(format!(
                    "{} would take the microseconds of an Avro timestamp for milliseconds, and \
                     read 2024 as the year 56145.",
                    self.engine
                ));
                self.in_time_units
                    .push(format!("{path} (microseconds since 1970)"));
                SqlType::Long
            }
            Type::Timestamp {
                zoned: false,
                source,
                ..
            } if source == Source::Supplied || !self.format.is_typed() => SqlType::LocalTimestamp,
            _ => SqlType::Instant,
        }
    }

    fn note_times(&mut self) {
        if !self.in_time_units.is_empty() {
            self.script.note(format!(
                "These times are declared as numbers: {}.",
                listed(&self.in_time_units)
            ));
        }
        if !self.time_texts.is_empty() {
            self.script.note(format!(
                "{} cannot read every spelling of a timestamp, so these are text, for \
                 from_iso8601_timestamp: {}.",
                self.engine,
                listed(&self.time_texts)
            ));
        }
    }
}

/// Whether two of the fields differ only in letter case.
fn has_twins(fields: &[Field]) -> bool {
    let mut names = HashSet::default();
    !fields
        .iter()
        .all(|field| names.insert(field.column.to_lowercase()))
}

fn holds_twins(slot: &Slot) -> bool {
    slot.options.iter().any(|option| match option {
        Type::Record(record) => {
            has_twins(&record.fields) || record.fields.iter().any(|field| holds_twins(&field.slot))
        }
        Type::Array(inner) | Type::Map(inner) => holds_twins(inner),
        _ => false,
    })
}

fn member(name: String, kind: SqlType) -> Column {
    Column {
        key: String::new(),
        name,
        kind,
    }
}

/// A type that is read alike whatever the engine and the format.
fn plain_type(kind: &Type) -> SqlType {
    match *kind {
        Type::Boolean => SqlType::Boolean,
        Type::Int => SqlType::Int,
        Type::Long => SqlType::Long,
        Type::Float => SqlType::Float,
        Type::Double => SqlType::Double,
        Type::Decimal {
            precision, scale, ..
        } => SqlType::Decimal(precision, scale),
        Type::Json(JsonShape::Object | JsonShape::Array) => SqlType::Json,
        Type::Bytes | Type::Fixed(_) => SqlType::Binary,
        Type::Date => SqlType::Date,
        _ => SqlType::Text,
    }
}
