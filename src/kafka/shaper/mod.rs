//! Makes the rows of one kind of file from the values of one schema.

mod spec;

use std::sync::{Arc, LazyLock};

use self::spec::Encoding;
pub use self::spec::{Role, ShaperSpec};
use crate::connect::avro::AvroDecoder;
use crate::connect::{
    Dialect, Field, JsonStyle, JsonWriter, Notes, Outcome, RowWriter, Schema, Value,
};
use crate::format::RowForm;
use crate::json::{Document, Json, MAX_DEPTH, Scanner, text};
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
    /// The places of the fields that the format needs as JSON text beside an encoded row: those
    /// that the path reads, and those that are pinned, which have the flag.
    text_fields: Vec<(usize, bool)>,
    /// Whether the JSON text that a value came as can stand for its row.
    pub takes_original: bool,
    pub form: RowForm,
}

/// Room for one row.
#[derive(Default)]
pub struct RowRoom {
    row: Vec<u8>,
    gaps: Vec<(usize, usize)>,
    text: Vec<u8>,
    scanner: Scanner,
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
        let is_pinned = |place| match &encoding {
            Encoding::PinnedColumns(_, sources) => sources.contains(&(place, true)),
            _ => false,
        };
        let fields = schema.fields().iter().enumerate();
        let text_fields = fields
            .filter(|&(place, field)| is_read(field) || is_pinned(place))
            .map(|(place, _)| (place, is_pinned(place)));
        Self {
            text_fields: text_fields.collect(),
            takes_original: matches!(encoding, Encoding::Json(_))
                && !is_wrapped
                && spec.can_take_originals(),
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
        let RowRoom {
            row,
            gaps,
            text,
            scanner,
        } = room;
        gaps.clear();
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
            counts = Some(self.encode(&value, out, gaps, notes)?);
            if let Value::Struct(members) = &value {
                let values = self
                    .text_fields
                    .iter()
                    .map_while(|&(place, _)| Some(&members.get(place)?.1));
                self.push_text_fields(values, text, notes)?;
            }
        }
        Ok(Record {
            row: counts.map(|counts| EncodedRow {
                bytes: out,
                gaps,
                counts,
            }),
            ..Record::new(scan_own(text, scanner)?, emitted_at)
        })
    }

    /// As [`Shaper::record`], straight from an Avro message. `None` if it must be decoded instead.
    pub fn transcode<'r>(
        &self,
        decoder: &AvroDecoder,
        body: &[u8],
        emitted_at: i64,
        room: &'r mut RowRoom,
        notes: &mut Notes,
    ) -> Option<Record<'r>> {
        let Encoding::Columns(columns) = &self.encoding else {
            return None;
        };
        if self.is_wrapped || self.has_added_fields {
            return None;
        }
        let (out, text) = (text::cleared(&mut room.row), text::cleared(&mut room.text));
        let mut writer = RowWriter {
            out,
            notes,
            style: self.style,
            counts: ValueCounts::default(),
        };
        let wanted = self.text_fields.iter().map(|&(place, _)| place);
        let values = decoder.transcode(body, columns, &self.schema, wanted, &mut writer)?;
        let counts = writer.counts;
        self.push_text_fields(values.iter(), text, notes).ok()?;
        Some(Record {
            row: Some(EncodedRow {
                bytes: out,
                gaps: &[],
                counts,
            }),
            ..Record::new(scan_own(text, &mut room.scanner).ok()?, emitted_at)
        })
    }

    fn encode(
        &self,
        value: &Value,
        out: &mut Vec<u8>,
        gaps: &mut Vec<(usize, usize)>,
        notes: &mut Notes,
    ) -> Outcome<ValueCounts> {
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
            (Encoding::PinnedColumns(columns, sources), Value::Struct(members)) => {
                for (number, (column, &(place, is_pinned))) in
                    columns.iter().zip(sources).enumerate()
                {
                    if is_pinned {
                        gaps.push((number, writer.out.len()));
                    } else {
                        let (_, value) = members.get(place).ok_or("it does not fit its schema")?;
                        let (schema, path) = (
                            &self.schema.fields()[place].schema,
                            Path::Field(&Path::Root, &column.key),
                        );
                        writer.slot(&column.slot, schema, value, &path)?;
                    }
                }
            }
            (Encoding::Bare(slot), _) => writer.slot(slot, &self.schema, value, &Path::Root)?,
            (Encoding::Writer(schema), _) => schema
                .encode(value, self.style.dialect, writer.notes, writer.out)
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

    fn push_text_fields<'v>(
        &self,
        values: impl Iterator<Item = &'v Value<'v>>,
        out: &mut Vec<u8>,
        notes: &mut Notes,
    ) -> Outcome<()> {
        if self.text_fields.is_empty() {
            return Ok(());
        }
        out.push(b'{');
        for (&(place, is_pinned), value) in self.text_fields.iter().zip(values) {
            // Only our own JSON can be read back into columns. The row has the other fields' notes.
            let (style, notes) = match is_pinned {
                true => (JsonStyle::default(), &mut *notes),
                false => (self.style, &mut Notes::default()),
            };
            let field = &self.schema.fields()[place];
            let mut writer = JsonWriter { style, notes, out };
            writer.push_member(&field.name, Some(&field.schema), value, &Path::Root)?;
        }
        text::close(b'}', out);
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
