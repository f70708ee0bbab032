//! Turns a schema into the type tree that Avro and Parquet share.

use foldhash::HashSet;

use crate::connect::decoder::Dialect;
use crate::connect::logical::{Logical, TimeUnit};
use crate::connect::schema::{self, Kind, Schema};
use crate::schema::{
    Field, JsonShape, MAX_PRECISION, Slot, Source, Style, Target, Type, Unit, names,
};

/// pyarrow refuses a schema of 100 levels, and a list of pairs takes three.
const MAX_DEPTH: usize = 30;
/// What Confluent's sink gives a decimal that has none.
const CONFLUENT_PRECISION: u32 = 64;
/// PostgreSQL's limit.
const MOST_DIGITS: u32 = 1000;
/// pyarrow refuses a whole file for one wider column.
const MOST_PARQUET_DIGITS: u32 = 76;
const JSON_TEXT: Type = Type::Json(JsonShape::Unknown);

#[derive(Debug, Clone, Copy)]
pub struct ColumnRules {
    pub dialect: Dialect,
    pub style: Style,
    /// The rows will be coerced from JSON text, which cannot fill every type.
    pub is_coerced: bool,
}

impl ColumnRules {
    pub fn fields(self, fields: &[schema::Field]) -> Vec<Field> {
        self.fields_at(fields, 1)
    }

    /// For a file of bare values, in which the outermost struct is never JSON text.
    pub fn root(self, schema: &Schema) -> Slot {
        match &schema.kind {
            Kind::Struct(fields) => Slot::required(Type::record(self.fields(fields))),
            _ => self.slot(schema, 0),
        }
    }

    fn fields_at(self, fields: &[schema::Field], depth: usize) -> Vec<Field> {
        let keys: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
        let columns = names::distinct(&keys, &[], |key| self.style.spell(key));
        let field = |(field, column): (&schema::Field, String)| Field {
            column,
            ..Field::new(&field.name, self.slot(&field.schema, depth))
        };
        fields.iter().zip(columns).map(field).collect()
    }

    fn slot(self, schema: &Schema, depth: usize) -> Slot {
        let options = match &schema.kind {
            Kind::Union(branches) if depth <= MAX_DEPTH => self.union(branches, depth + 1),
            _ => vec![self.kind(schema, depth)],
        };
        let is_tagged = schema.is_optional || options.len() > 1;
        Slot::new(options, schema.is_optional.then_some(0), is_tagged)
    }

    /// A union that a format cannot hold is a struct with a field for each branch.
    fn union(self, branches: &[schema::Field], depth: usize) -> Vec<Type> {
        let options: Vec<Type> = branches
            .iter()
            .map(|branch| self.kind(&branch.schema, depth))
            .collect();
        let mut bases = HashSet::default();
        let is_distinct = |option: &Type| {
            matches!(option, Type::Record(_) | Type::Enum(_) | Type::Fixed(_))
                || bases.insert(option.avro_base())
        };
        let is_union = match self.style.target {
            Target::Avro => options.iter().all(is_distinct),
            Target::Parquet => self.dialect == Dialect::Own,
            Target::Iceberg => return vec![JSON_TEXT],
        };
        if is_union {
            return options;
        }
        if self.is_coerced {
            return vec![JSON_TEXT];
        }
        let member =
            |(place, option)| Field::new(&format!("member{place}"), Slot::nullable(vec![option]));
        vec![Type::record(
            options.into_iter().enumerate().map(member).collect(),
        )]
    }

    fn kind(self, schema: &Schema, depth: usize) -> Type {
        if let Some(logical) = self.dialect.logical_of(schema) {
            return self.logical(logical);
        }
        let inner = |schema| self.slot(schema, depth + 1);
        match &schema.kind {
            Kind::Boolean => Type::Boolean,
            Kind::Int8 | Kind::Int16 | Kind::Int32 => Type::Int,
            Kind::Int64 => Type::Long,
            Kind::Float32 => Type::Float,
            Kind::Float64 => Type::Double,
            Kind::Enum(symbols) if are_symbols(symbols) => Type::Enum(symbols.clone()),
            Kind::String | Kind::Enum(_) => Type::Text,
            Kind::Fixed(size @ 1..=0xffff) if !self.is_coerced => Type::Fixed(*size),
            Kind::Bytes | Kind::Fixed(_) => Type::Bytes,
            _ if depth > MAX_DEPTH => JSON_TEXT,
            Kind::Array(items) => Type::Array(Box::new(inner(items))),
            Kind::Map { keys, values } if keys.is_plain_text() => {
                Type::Map(Box::new(inner(values)))
            }
            Kind::Map { keys, values } => {
                let pair = vec![
                    Field::new("key", inner(keys)),
                    Field::new("value", inner(values)),
                ];
                Type::Array(Box::new(Slot::required(Type::record(pair))))
            }
            // Parquet has no group without a column.
            Kind::Struct(fields) if !fields.is_empty() => {
                Type::record(self.fields_at(fields, depth + 1))
            }
            Kind::Struct(_) | Kind::Union(_) | Kind::Any => JSON_TEXT,
        }
    }

    fn logical(self, logical: Logical) -> Type {
        let stored = |unit| match unit {
            TimeUnit::Millis => Unit::Millis,
            TimeUnit::Micros | TimeUnit::Nanos => Unit::Micros,
        };
        let time = |unit| Type::Time { zoned: true, unit };
        let timestamp = |unit, is_local: bool| Type::Timestamp {
            zoned: !is_local,
            unit,
            source: Source::Supplied,
        };
        match logical {
            Logical::Decimal { precision, scale } => {
                self.decimal(precision, scale).unwrap_or(Type::Text)
            }
            Logical::VariableDecimal => Type::Text,
            Logical::Date | Logical::IsoDate => Type::Date,
            Logical::Time(unit) => time(stored(unit)),
            Logical::IsoTime => time(Unit::Micros),
            Logical::Timestamp { unit, is_local } => timestamp(stored(unit), is_local),
            Logical::IsoTimestamp { is_local } => timestamp(Unit::Micros, is_local),
            Logical::Uuid => Type::Text,
        }
    }

    /// `None` if no format has such a decimal, as with a negative scale.
    fn decimal(self, precision: Option<u32>, scale: i32) -> Option<Type> {
        let scale = u32::try_from(scale).ok()?;
        let precision = precision
            .filter(|&digits| digits > 0)
            .unwrap_or(match self.dialect {
                Dialect::Own => MAX_PRECISION,
                Dialect::Confluent => CONFLUENT_PRECISION,
            });
        let most = match self.style.target {
            Target::Avro => MOST_DIGITS,
            Target::Parquet => MOST_PARQUET_DIGITS,
            Target::Iceberg => MAX_PRECISION,
        };
        let precision = Some(precision.max(scale)).filter(|&digits| digits <= most)?;
        Some(Type::Decimal {
            precision,
            scale,
            size: Type::decimal_size(precision),
            fixed: false,
        })
    }
}

/// Readers refuse an Avro file whose enum has any others.
fn are_symbols(symbols: &[String]) -> bool {
    let mut seen = HashSet::default();
    let is_valid = |symbol| seen.insert(symbol) && names::sanitise(symbol) == symbol;
    !symbols.is_empty() && symbols.iter().map(String::as_str).all(is_valid)
}
