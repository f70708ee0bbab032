//! Reads the folders below a table's location as its partition columns.

use crate::format::{FileColumns, StreamShape};
use crate::layout::{KeySegment, Piece};
use crate::schema::names::sanitise;
use crate::schema::{Field, Type};

pub struct Folder {
    pub pieces: Vec<Piece>,
    pub timeless: Vec<Piece>,
    pub partition: Option<Partition>,
}

pub struct Partition {
    pub name: String,
    /// What stands before `=` in the folder's name.
    pub label: Option<String>,
    pub kind: Type,
    pub content: Content,
    /// The files have the same field under this name, and a table cannot have both.
    pub replaces_column: bool,
}

pub enum Content {
    Field(String),
    /// Text, and runs of a date pattern's letters.
    Time(Vec<Piece>),
    Other,
}

impl Partition {
    pub fn is_hive_style(&self) -> bool {
        self.label.as_ref() == Some(&self.name)
    }

    pub fn field(&self) -> Option<&str> {
        match &self.content {
            Content::Field(name) => Some(name),
            _ => None,
        }
    }
}

pub struct FolderReader<'a> {
    columns: &'a FileColumns,
    shape: &'a StreamShape,
    /// In lower case.
    taken_names: Vec<String>,
}

impl<'a> FolderReader<'a> {
    pub fn new(columns: &'a FileColumns, shape: &'a StreamShape) -> Self {
        Self {
            columns,
            shape,
            taken_names: Vec::new(),
        }
    }

    pub fn read(mut self, segments: &[KeySegment]) -> Vec<Folder> {
        let folder = |segment: &KeySegment| Folder {
            partition: self.partition(&segment.pieces),
            pieces: segment.pieces.clone(),
            timeless: segment.timeless.clone(),
        };
        segments.iter().map(folder).collect()
    }

    fn partition(&mut self, pieces: &[Piece]) -> Option<Partition> {
        let (label, value) = split_label(pieces);
        let content = match &value[..] {
            [Piece::Field(name)] => Content::Field(name.clone()),
            _ if time_pattern(&value).is_some() => Content::Time(value),
            _ => Content::Other,
        };
        let wanted = match (&label, &content) {
            (Some(label), _) => label.clone(),
            (None, Content::Field(name)) if self.shape.left_out.contains(name) => name.clone(),
            (None, Content::Time(value)) => time_name(&time_pattern(value)?).to_owned(),
            (None, _) => return None,
        };
        let kind = match &content {
            Content::Field(name) => self.field_type(name),
            Content::Time(value) if time_pattern(value)? == "yyyy-MM-dd" => Some(Type::Date),
            _ => None,
        };
        // Hive's catalogs take no other names for a partition.
        let is_plain = |character: char| character.is_alphanumeric() || character == '_';
        let mut name = if wanted.chars().all(is_plain) {
            wanted
        } else {
            sanitise(&wanted)
        };
        let is_its_field =
            |column: &Field| matches!(&content, Content::Field(field) if *field == column.key);
        let replaces_column = kind.is_some() && self.column_named(&name).is_some_and(is_its_field);
        while self.taken_names.contains(&name.to_lowercase())
            || (self.column_named(&name).is_some() && !replaces_column)
        {
            name += "_partition";
        }
        self.taken_names.push(name.to_lowercase());
        Some(Partition {
            replaces_column: replaces_column && self.column_named(&name).is_some(),
            name,
            label,
            kind: kind.unwrap_or(Type::Text),
            content,
        })
    }

    fn column_named(&self, name: &str) -> Option<&Field> {
        let name = name.to_lowercase();
        self.columns
            .stored
            .iter()
            .find(|field| field.column.to_lowercase() == name)
    }

    /// `None` unless every engine reads the source's spelling of a value as that type.
    fn field_type(&self, name: &str) -> Option<Type> {
        let steps: Vec<String> = name.split('.').map(str::to_owned).collect();
        let find = |fields| type_at(fields, &steps).or_else(|| type_at(fields, &[name.to_owned()]));
        let chosen = self
            .shape
            .settings
            .column_types
            .iter()
            .find(|column| column.path == name);
        let kind = find(&self.columns.stored)
            .or(chosen.map(|column| &column.kind))
            .or_else(|| find(&self.columns.declared))?;
        let is_plain = matches!(
            kind,
            Type::Text
                | Type::Long
                | Type::Int
                | Type::Boolean
                | Type::Date
                | Type::Double
                | Type::Decimal {
                    precision: ..=crate::schema::MAX_PRECISION,
                    ..
                }
        );
        is_plain.then(|| kind.clone())
    }
}

/// The type of the value that `steps` lead to, unless it is a union.
pub fn type_at<'a>(fields: &'a [Field], steps: &[String]) -> Option<&'a Type> {
    let (first, rest) = steps.split_first()?;
    let field = fields.iter().find(|field| field.key == *first)?;
    match (&field.slot.options[..], rest) {
        ([kind], []) => Some(kind),
        ([Type::Record(record)], _) => type_at(&record.fields, rest),
        _ => None,
    }
}

fn split_label(pieces: &[Piece]) -> (Option<String>, Vec<Piece>) {
    if let [Piece::Text(first), rest @ ..] = pieces
        && let Some((label, start)) = first.split_once('=').filter(|(label, _)| !label.is_empty())
    {
        let start = (!start.is_empty()).then(|| Piece::Text(start.to_owned()));
        return (
            Some(label.to_owned()),
            start.into_iter().chain(rest.to_vec()).collect(),
        );
    }
    (None, pieces.to_vec())
}

/// The pieces as a pattern for Java's `DateTimeFormatter`; `None` unless they are a time.
pub fn time_pattern(pieces: &[Piece]) -> Option<String> {
    let spell = |piece: &Piece| match piece {
        Piece::RecordTime(letters) | Piece::RunTime(letters) => {
            Some(letters.replace(['Y', 'u'], "y"))
        }
        Piece::Text(text) if text.chars().all(|character| "-_.: ".contains(character)) => {
            Some(text.clone())
        }
        Piece::Text(text) => Some(format!("'{}'", text.replace('\'', "''"))),
        Piece::Field(_) | Piece::Other => None,
    };
    let has_variable = pieces.iter().any(|piece| !matches!(piece, Piece::Text(_)));
    pieces
        .iter()
        .map(spell)
        .collect::<Option<String>>()
        .filter(|_| has_variable)
}

fn time_name(pattern: &str) -> &'static str {
    match pattern {
        "yyyy" => "year",
        "MM" | "M" => "month",
        "dd" | "d" => "day",
        "HH" | "H" => "hour",
        _ => "dt",
    }
}

/// One segment of a key, with `*` for each run of variables.
pub fn glob(pieces: &[Piece], escape: fn(&str) -> String) -> String {
    let mut glob = String::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) => glob += &escape(text),
            // `**` would reach into folders.
            _ if glob.ends_with('*') => {}
            _ => glob.push('*'),
        }
    }
    glob
}
