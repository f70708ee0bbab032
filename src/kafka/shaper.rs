//! Decides how the values of one schema become the rows of one kind of file, and makes the rows.

use std::sync::{Arc, LazyLock};

use super::settings::FileKind;
use crate::config::{Format, StreamSettings};
use crate::connect::avro::WriterSchema;
use crate::connect::{
    ColumnRules, Dialect, Field, JsonStyle, JsonWriter, Kind, Notes, Outcome, RowWriter, Schema,
    Value,
};
use crate::format::RowForm;
use crate::json::{Document, Json, MAX_DEPTH, Scanner, text};
use crate::layout::Partitioner;
use crate::schema::avro::SchemaWriter;
use crate::schema::{self, Slot, Style, Target};
use crate::value::{EncodedRow, Path, Record, ValueCounts};

static NO_FIELDS: LazyLock<Option<Document>> =
    LazyLock::new(|| Document::parse("{}".to_owned()).ok());

pub struct Shaper {
    /// The schema of a row: the value's own, or that of a struct which holds it.
    schema: Arc<Schema>,
    is_wrapped: bool,
    has_added_fields: bool,
    encoding: Encoding,
    style: JsonStyle,
    /// The places of the fields that the path reads.
    path_fields: Vec<usize>,
    pub form: RowForm,
}

enum Encoding {
    /// The format makes its row of JSON text, in this style.
    Json(JsonStyle),
    Columns(Arc<[schema::Field]>),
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
}

type AddFields<'a> = &'a dyn Fn(&mut Vec<Field>);

pub enum Role<'a> {
    /// It may add Kafka's columns to a row's fields.
    Value(Option<AddFields<'a>>),
    Key,
    Headers,
}

/// Room for one row.
#[derive(Default)]
pub struct RowRoom {
    row: Vec<u8>,
    text: Vec<u8>,
    scanner: Scanner,
}

impl ShaperSpec<'_> {
    /// The settings ask for what only the coercion of JSON can do.
    fn is_coerced(&self) -> bool {
        let settings = self.settings;
        settings.rescue_column
            || settings.avro_schema.is_some()
            || !settings.column_types.is_empty()
    }

    /// Whether a row is the value and nothing else.
    fn is_bare(&self) -> bool {
        let is_changed = self.settings.metadata_columns || self.settings.drop_partition_fields;
        let is_coerced = self.files.format.is_typed() && self.is_coerced();
        !(is_changed || is_coerced || matches!(self.role, Role::Value(Some(_))))
    }

    fn rules(&self) -> ColumnRules {
        let target = if matches!(self.files.format, Format::Avro(_)) {
            Target::Avro
        } else {
            Target::Parquet
        };
        ColumnRules {
            dialect: self.style.dialect,
            style: Style {
                target,
                spelling: self.settings.spelling(),
            },
            is_coerced: self.is_coerced(),
        }
    }

    /// The encodings that need no struct.
    fn whole(&self) -> Option<(Encoding, RowForm)> {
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
                    let slot = self.rules().root(self.schema);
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
    fn as_struct(&self) -> (Schema, bool) {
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

    fn by_fields(&self, schema: &Schema) -> (Encoding, RowForm) {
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
        let mut fields = self.rules().fields(schema.fields());
        fields.retain(|field| !left_out.contains(&field.key));
        let fields: Arc<[_]> = fields.into();
        if self.is_coerced() || fields.is_empty() {
            (Encoding::Json(style), RowForm::Fields(fields))
        } else {
            (Encoding::Columns(fields.clone()), RowForm::Fields(fields))
        }
    }
}

impl Shaper {
    pub fn new(spec: &ShaperSpec) -> Self {
        let (schema, is_wrapped, (encoding, form)) = match spec.whole() {
            Some(whole) => (spec.schema.clone(), false, whole),
            None => {
                let (mut schema, is_wrapped) = spec.as_struct();
                if spec.style.dialect == Dialect::Confluent {
                    schema = schema.with_native_types();
                }
                let chosen = spec.by_fields(&schema);
                (Arc::new(schema), is_wrapped, chosen)
            }
        };
        let is_read = |field: &Field| {
            spec.partitioner
                .is_some_and(|partitioner| partitioner.reads(&field.name))
        };
        let places = schema
            .fields()
            .iter()
            .enumerate()
            .filter(|(_, field)| is_read(field));
        Self {
            path_fields: places.map(|(place, _)| place).collect(),
            has_added_fields: matches!(spec.role, Role::Value(Some(_))),
            style: spec.style,
            schema,
            is_wrapped,
            encoding,
            form,
        }
    }

    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.schema.fields().iter().map(|field| field.name.as_str())
    }

    /// Whether the JSON text that a value came as can stand for its row.
    pub fn takes_original(&self) -> bool {
        let is_own_json =
            matches!(self.encoding, Encoding::Json(_)) && self.style.dialect == Dialect::Own;
        is_own_json && !self.is_wrapped && !self.has_added_fields
    }

    /// `added` has the values of the fields that the spec added.
    pub fn record<'r, 'v>(
        &'v self,
        mut value: Value<'v>,
        added: impl IntoIterator<Item = Value<'v>>,
        emitted_at: i64,
        room: &'r mut RowRoom,
        notes: &mut Notes,
    ) -> Outcome<Record<'r>> {
        if self.is_wrapped || self.has_added_fields {
            let own = match value {
                Value::Struct(members) if !self.is_wrapped => {
                    members.into_iter().map(|(_, value)| value).collect()
                }
                whole => vec![whole],
            };
            let names = self.column_names().map(Into::into);
            value = Value::Struct(names.zip(own.into_iter().chain(added)).collect());
        }
        let RowRoom { row, text, scanner } = room;
        let (out, text) = (text::cleared(row), text::cleared(text));
        let mut counts = None;
        if let Encoding::Json(style) = self.encoding {
            JsonWriter {
                style,
                notes,
                out: text,
            }
            .push(Some(&self.schema), &value, &Path::Root)?;
        } else {
            counts = Some(self.encode(&value, out, notes)?);
            self.push_path_fields(&value, text)?;
        }
        Ok(Record {
            data: scan_own(text, scanner)?,
            emitted_at,
            changes: Vec::new(),
            has_non_finite: false,
            row: counts.map(|counts| EncodedRow { bytes: out, counts }),
        })
    }

    fn encode(&self, value: &Value, out: &mut Vec<u8>, notes: &mut Notes) -> Outcome<ValueCounts> {
        let mut writer = RowWriter {
            out,
            notes,
            style: self.style,
            counts: ValueCounts::default(),
        };
        match (&self.encoding, value) {
            (Encoding::Columns(fields), _) => {
                writer.members(fields, &self.schema, value, &Path::Root)?
            }
            (Encoding::Bare(slot), _) => writer.slot(slot, &self.schema, value, &Path::Root)?,
            (Encoding::Writer(schema), _) => schema
                .encode(value, writer.out)
                .ok_or("its value no longer fits the writer's Avro schema")?,
            (Encoding::Raw(end), Value::Bytes(bytes)) => writer.out.extend(bytes.iter().chain(end)),
            (Encoding::Raw(end), Value::Text(text)) => {
                writer.out.extend(text.as_bytes().iter().chain(end))
            }
            _ => {
                return Err(
                    "a transform has left it neither bytes nor text, which ByteArrayFormat needs"
                        .to_owned(),
                );
            }
        }
        Ok(writer.counts)
    }

    fn push_path_fields(&self, value: &Value, out: &mut Vec<u8>) -> Outcome<()> {
        let Value::Struct(members) = value else {
            return Ok(());
        };
        if self.path_fields.is_empty() {
            return Ok(());
        }
        // The row has noted what there is to note.
        let mut writer = JsonWriter {
            style: self.style,
            notes: &mut Notes::default(),
            out,
        };
        writer.out.push(b'{');
        for &place in &self.path_fields {
            if let (Some(field), Some((_, value))) =
                (self.schema.fields().get(place), members.get(place))
            {
                writer.push_member(&field.name, Some(&field.schema), value, &Path::Root)?;
            }
        }
        text::close(b'}', writer.out);
        Ok(())
    }
}

/// No text stands for an object with no fields.
fn scan_own<'a>(text: &'a [u8], scanner: &'a mut Scanner) -> Outcome<Json<'a>> {
    if let Some(empty) = NO_FIELDS.as_ref().filter(|_| text.is_empty()) {
        return Ok(empty.root());
    }
    let text = simdutf8::basic::from_utf8(text).map_err(|error| error.to_string())?;
    let scanned = scanner
        .scan(text, MAX_DEPTH)
        .map_err(|error| format!("its row is not JSON: {error}"))?;
    Ok(scanned.root)
}
