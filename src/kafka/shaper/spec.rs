//! Decides how the values of one schema become the rows of one kind of file.

use std::sync::Arc;

use crate::config::{Format, StreamSettings};
use crate::connect::avro::WriterSchema;
use crate::connect::{ColumnRules, Dialect, Field, JsonStyle, Kind, Logical, Schema};
use crate::format::RowForm;
use crate::kafka::settings::FileKind;
use crate::layout::Partitioner;
use crate::schema::avro::SchemaWriter;
use crate::schema::{self, Slot, Style, Target};

pub enum Encoding {
    /// The format makes its row of JSON text, in this style.
    Json(JsonStyle),
    Columns(Arc<[schema::Field]>),
    /// As `Columns`, but the format fills those that `column_types` names, from JSON text. Each
    /// column has the place of its field, and whether it is one of those.
    PinnedColumns(Arc<[schema::Field]>, Vec<(usize, bool)>),
    /// Avro under the writer's own schema.
    Writer(Arc<WriterSchema>),
    /// Avro of a value that need not be a record.
    Bare(Slot),
    /// The value's bytes, and this after them.
    Raw(Vec<u8>),
}

pub struct ShaperSpec<'a> {
    pub schema: &'a Arc<Schema>,
    pub writer: Option<&'a Arc<WriterSchema>>,
    pub files: &'a FileKind,
    pub settings: &'a StreamSettings,
    pub partitioner: Option<&'a Partitioner>,
    pub style: JsonStyle,
    /// The name of the stream, which an Avro record gets.
    pub name: &'a str,
    pub role: Role<'a>,
    /// The values came as JSON text, and no transform changes them.
    pub has_originals: bool,
    /// The fields whose columns in a table have other types.
    pub converted: &'a [String],
}

type AddFields<'a> = &'a dyn Fn(&mut Vec<Field>);

pub enum Role<'a> {
    /// It may add Kafka's columns to a row's fields.
    Value(Option<AddFields<'a>>),
    Key,
    Headers,
}

impl ShaperSpec<'_> {
    /// Whether a setting changes the columns of Avro and Parquet, or their types.
    fn is_retyped(&self) -> bool {
        let settings = self.settings;
        settings.rescue_column
            || settings.avro_schema.is_some()
            || !settings.column_types.is_empty()
    }

    /// Whether the JSON text that a value came as says the same as the value, so that it can be
    /// the row. It also has the fields that the schema lacks.
    pub fn can_take_originals(&self) -> bool {
        let is_encoded = |schema: &Schema| {
            use Logical::{IsoDate, IsoTime, IsoTimestamp, Uuid};
            !matches!(
                schema.logical,
                None | Some(IsoDate | IsoTime | IsoTimestamp { .. } | Uuid)
            )
        };
        self.has_originals
            && self.style.dialect == Dialect::Own
            && matches!(self.role, Role::Value(None))
            && !self.schema.contains(&is_encoded)
    }

    /// Whether `column_types` names the field, or something in it, or a table has decided its type.
    fn is_pinned(&self, name: &str) -> bool {
        self.converted.iter().any(|field| field == name)
            || self.settings.column_types.iter().any(|column| {
                let rest = column.path.strip_prefix(name);
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
    }

    /// Whether a row is the value and nothing else.
    fn is_bare(&self) -> bool {
        let is_changed = self.settings.metadata_columns || self.settings.drop_partition_fields;
        let is_retyped = self.files.format.is_typed() && self.is_retyped();
        !(is_changed || is_retyped || matches!(self.role, Role::Value(Some(_))))
    }

    fn rules(&self, is_coerced: bool) -> ColumnRules {
        let target = if matches!(self.files.format, Format::Avro(_)) {
            Target::Avro
        } else {
            self.settings.parquet_target()
        };
        ColumnRules {
            dialect: self.style.dialect,
            style: Style {
                target,
                spelling: self.settings.spelling(),
            },
            is_coerced,
        }
    }

    /// The encodings that need no struct.
    pub fn whole(&self) -> Option<(Encoding, RowForm)> {
        if let Some(separator) = &self.files.separator {
            return Some((Encoding::Raw(separator.clone()), RowForm::Raw));
        }
        match self.files.format {
            _ if !self.is_bare() => None,
            Format::Json { .. } if !matches!(self.role, Role::Headers) => {
                Some((Encoding::Json(self.style), RowForm::Json))
            }
            Format::Avro(_) => {
                if let Some(writer) = self.writer
                    && let Some(text) = writer.to_text(self.style.dialect)
                {
                    return Some((Encoding::Writer(writer.clone()), RowForm::Avro(text.into())));
                }
                (self.style.dialect == Dialect::Confluent).then(|| {
                    let slot = self.rules(false).root(self.schema);
                    let (namespace, name) = match self.schema.name.as_deref() {
                        Some(name) => name.rsplit_once('.').unwrap_or(("", name)),
                        None => ("", self.name),
                    };
                    let text = SchemaWriter::new(Some(namespace), name, self.settings.spelling())
                        .value(&slot);
                    (Encoding::Bare(slot), RowForm::Avro(text.into()))
                })
            }
            _ => None,
        }
    }

    /// The schema of a row that must be a struct, and whether the value is one field of it.
    pub fn as_struct(&self) -> (Schema, bool) {
        let column = match self.role {
            Role::Value(_)
                if matches!(self.schema.kind, Kind::Struct(_)) && self.schema.logical.is_none() =>
            {
                None
            }
            Role::Value(_) => Some("value"),
            Role::Key => Some("key"),
            Role::Headers => Some("headers"),
        };
        let mut fields = match column {
            Some(name) => vec![Field::new(name, self.schema.clone())],
            None => self.schema.fields().to_vec(),
        };
        if let Role::Value(Some(add)) = self.role {
            add(&mut fields);
        }
        (Schema::required(Kind::Struct(fields)), column.is_some())
    }

    pub fn by_fields(&self, schema: &Schema) -> (Encoding, RowForm) {
        let format = &self.files.format;
        // Only our own JSON can be read back into columns.
        let style = if matches!(format, Format::Json { .. }) {
            self.style
        } else {
            JsonStyle::default()
        };
        if !format.is_typed() {
            return (Encoding::Json(style), RowForm::Json);
        }
        let left_out = self
            .partitioner
            .map(Partitioner::dropped_fields)
            .unwrap_or_default();
        // JSON text does not say which branch of a union a value has, so it is used only where it
        // must be.
        let is_all_coerced =
            self.settings.avro_schema.is_some() || (self.is_retyped() && self.can_take_originals());
        let [direct, coerced] = [false, true].map(|flag| self.rules(flag).fields(schema.fields()));
        let (mut fields, mut sources) = (Vec::new(), Vec::new());
        for (place, (direct, coerced)) in direct.into_iter().zip(coerced).enumerate() {
            if !left_out.contains(&direct.key) {
                let is_coerced = is_all_coerced || self.is_pinned(&direct.key);
                fields.push(if is_coerced { coerced } else { direct });
                sources.push((place, is_coerced));
            }
        }
        let fields: Arc<[_]> = fields.into();
        let encoding = if is_all_coerced || fields.is_empty() {
            Encoding::Json(style)
        } else if sources.iter().any(|(_, is_coerced)| *is_coerced) {
            Encoding::PinnedColumns(fields.clone(), sources)
        } else {
            Encoding::Columns(fields.clone())
        };
        (encoding, RowForm::Fields(fields))
    }
}
