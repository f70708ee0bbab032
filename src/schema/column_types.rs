//! The `column_types` setting, which changes some columns of a stream's type tree.

use super::names::{self, sanitise};
use super::types::{Field, JsonShape, MAX_PRECISION, Slot, Source, Type, Unit};
use super::union::Style;

const TYPES: &str =
    "string, json, boolean, int, long, float, double, decimal(P,S), date, time and timestamp";
/// Keeps an added column within the depth that Parquet's readers take.
const MAX_STEPS: usize = 30;

#[derive(Debug, Clone)]
pub struct ColumnType {
    pub path: String,
    pub kind: Type,
}

impl ColumnType {
    /// Reads `path=type`. The error ends a sentence that quotes the entry.
    pub fn parse(entry: &str) -> Result<Self, String> {
        let (path, kind) = entry
            .rsplit_once('=')
            .ok_or("each entry must be text like total=decimal(12,2)")?;
        let path = path.trim();
        if path.split('.').any(str::is_empty) || path.split('.').count() > MAX_STEPS {
            return Err(format!(
                "a path must be 1 to {MAX_STEPS} names with a dot between each two"
            ));
        }
        if ["[]", "[*]", "[0]", ".["]
            .iter()
            .any(|index| path.contains(index))
        {
            return Err(
                "a path steps into an array with a dot alone, as in lines.price".to_owned(),
            );
        }
        Ok(Self {
            path: path.to_owned(),
            kind: parse_type(kind.trim())?,
        })
    }
}

fn parse_type(name: &str) -> Result<Type, String> {
    let unit = Unit::Micros;
    Ok(match name.to_ascii_lowercase().as_str() {
        "string" => Type::Text,
        "json" => Type::Json(JsonShape::Unknown),
        "boolean" => Type::Boolean,
        "int" => Type::Int,
        "long" => Type::Long,
        "float" => Type::Float,
        "double" => Type::Double,
        "date" => Type::Date,
        "time" => Type::Time { zoned: true, unit },
        // Nothing says in which unit a number would count, so only text is read, as for a catalog.
        "timestamp" => Type::Timestamp {
            zoned: true,
            unit,
            source: Source::Catalog,
        },
        other => match other.strip_prefix("decimal") {
            Some(arguments) => parse_decimal(arguments).ok_or(format!(
                "a decimal is written decimal(P,S), with P digits in all, from 1 to \
                 {MAX_PRECISION}, of which S come after the point"
            ))?,
            None => return Err(format!("{name:?} is no type. The types are {TYPES}")),
        },
    })
}

fn parse_decimal(arguments: &str) -> Option<Type> {
    let inside = arguments.trim().strip_prefix('(')?.strip_suffix(')')?;
    let (precision, scale) = inside.split_once(',')?;
    let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
    ((1..=MAX_PRECISION).contains(&precision) && scale <= precision).then(|| Type::Decimal {
        precision,
        scale,
        size: Type::decimal_size(precision),
        fixed: false,
    })
}

/// Applies one entry to a stream's fields.
pub struct Retyper<'a> {
    pub column: &'a ColumnType,
    pub style: Style,
    pub warnings: &'a mut Vec<String>,
}

impl Retyper<'_> {
    /// An added field gets no name from `reserved`. The error ends a sentence about the entry.
    pub fn apply(&mut self, fields: &mut Vec<Field>, reserved: &[&str]) -> Result<(), String> {
        let path = &self.column.path;
        self.in_fields(fields, path, reserved)
    }

    fn in_fields(
        &mut self,
        fields: &mut Vec<Field>,
        path: &str,
        reserved: &[&str],
    ) -> Result<(), String> {
        if let Some((place, rest)) = find(fields, path) {
            let Field { key, slot, .. } = &mut fields[place];
            return self.in_slot(slot, key, rest);
        }
        let (key, rest) = path
            .split_once('.')
            .map_or((path, None), |(key, rest)| (key, Some(rest)));
        if let Some(similar) = fields.iter().find(|field| resembles(&field.key, key)) {
            self.warnings.push(format!(
                "column_types adds the column {key}, which the stream lacks. If you meant its \
                 field {:?}, correct the path {}.",
                similar.key, self.column.path
            ));
        }
        let mut slot = Slot::nullable(Vec::new());
        self.in_slot(&mut slot, key, rest)?;
        let columns = fields.iter().map(|field| field.column.as_str());
        let taken: Vec<&str> = columns.chain(reserved.iter().copied()).collect();
        let column = names::distinct(&[key], &taken, |key| self.style.spell(key)).concat();
        fields.push(Field {
            column,
            ..Field::new(key, slot)
        });
        Ok(())
    }

    /// `rest` is what the path has after `key`, the name of the slot.
    fn in_slot(&mut self, slot: &mut Slot, key: &str, rest: Option<&str>) -> Result<(), String> {
        let mut options = std::mem::take(&mut slot.options);
        match rest {
            None => options = vec![self.retyped(options)],
            Some(rest) => self.step_into(&mut options, key, rest)?,
        }
        *slot = Slot::nullable(options);
        Ok(())
    }

    /// An array of plain values stays an array, since none of them would fit a column of one value.
    fn retyped(&self, options: Vec<Type>) -> Type {
        let kind = &self.column.kind;
        let array_of = |items| Type::Array(Box::new(Slot::nullable(vec![items])));
        match (&options[..], kind) {
            (_, Type::Json(_)) | ([Type::Json(_)], Type::Text) => kind.clone(),
            ([Type::Json(JsonShape::Array)], _) => array_of(kind.clone()),
            ([Type::Array(items)], _) if !holds_record(items) => {
                array_of(self.retyped(items.options.clone()))
            }
            _ => kind.clone(),
        }
    }

    fn step_into(&mut self, options: &mut Vec<Type>, key: &str, rest: &str) -> Result<(), String> {
        let is_record = |option: &Type| matches!(option, Type::Record(_));
        let is_array = |option: &Type| matches!(option, Type::Array(_));
        if !options
            .iter()
            .any(|option| is_record(option) || is_array(option))
        {
            self.make_record(options, key)?;
        }
        let has_record = options.iter().any(is_record);
        for option in options {
            match option {
                Type::Record(record) => {
                    let mut fields = std::mem::take(&mut record.fields);
                    self.in_fields(&mut fields, rest, &[])?;
                    *option = Type::record(fields);
                }
                Type::Array(items) if !has_record || holds_record(items) => {
                    self.in_slot(items, key, Some(rest))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Makes a record, or an array of records, of a value that has no declared fields.
    fn make_record(&mut self, options: &mut Vec<Type>, key: &str) -> Result<(), String> {
        let path = &self.column.path;
        if options.is_empty() {
            options.push(Type::record(Vec::new()));
            return Ok(());
        }
        let json = options
            .iter_mut()
            .find(|option| matches!(option, Type::Json(_)));
        let json = json.ok_or(format!(
            "{key} is neither an object nor an array. Correct the path"
        ))?;
        *json = match json {
            Type::Json(JsonShape::Array) => Type::Array(Box::new(Slot::nullable(Vec::new()))),
            _ => Type::record(Vec::new()),
        };
        self.warnings.push(format!(
            "{path} in column_types turns {key} from JSON text into a record, which has only the \
             fields that column_types names. Set rescue_column to keep the others."
        ));
        Ok(())
    }
}

fn holds_record(slot: &Slot) -> bool {
    slot.options.iter().any(|option| match option {
        Type::Array(items) => holds_record(items),
        other => matches!(other, Type::Record(_)),
    })
}

/// The place of the field that `path` starts with, and the rest of the path. `a.b` is the field `b`
/// of the object `a`, or failing that a field with a dot in its name.
fn find<'a>(fields: &[Field], path: &'a str) -> Option<(usize, Option<&'a str>)> {
    let cuts = path
        .match_indices('.')
        .map(|(dot, _)| (&path[..dot], Some(&path[dot + 1..])));
    let found: Vec<(usize, Option<&str>)> = cuts
        .chain([(path, None)])
        .filter_map(|(key, rest)| Some((fields.iter().position(|field| field.key == key)?, rest)))
        .collect();
    let is_declared = |(place, rest): &&(usize, Option<&str>)| {
        rest.is_none_or(|rest| declares(&fields[*place].slot, rest))
    };
    found.iter().find(is_declared).or(found.last()).copied()
}

fn declares(slot: &Slot, path: &str) -> bool {
    slot.options.iter().any(|option| match option {
        Type::Record(record) => find(&record.fields, path).is_some(),
        Type::Array(items) => declares(items, path),
        _ => false,
    })
}

/// A slip of one letter, another letter case, or the column's name in place of the field's.
fn resembles(field: &str, given: &str) -> bool {
    let (field, given) = (sanitise(field).to_lowercase(), given.to_lowercase());
    let is_numbered = |name: &str| name.ends_with(|last: char| last.is_ascii_digit());
    let may_be_slip = given.len() > 3 && !is_numbered(&given);
    field == given || (may_be_slip && strsim::damerau_levenshtein(&field, &given) == 1)
}
