//! Writes an Avro message as a row with no decoded record between.
//!
//! The row form is Avro too, so most values only have to be checked and copied. Any other value is
//! decoded and written alone. The row is the one that the decoded record would give.

use super::decode::{AvroDecoder, AvroReader};
use super::nodes::{NodeId, RecordField, Shape};
use crate::connect::columns::RowWriter;
use crate::connect::schema::{Kind, Schema};
use crate::connect::value::Value;
use crate::schema::{Field, Slot, Type};
use crate::value::Path;

/// A value's schema as it is decoded, and as it is stored, which may have fewer logical types.
#[derive(Clone, Copy)]
struct Schemas<'s> {
    decoded: &'s Schema,
    stored: &'s Schema,
}

impl<'s> Schemas<'s> {
    fn part(self, of: impl Fn(&'s Schema) -> Option<&'s Schema>) -> Option<Self> {
        Some(Self {
            decoded: of(self.decoded)?,
            stored: of(self.stored)?,
        })
    }

    fn field(self, place: usize) -> Option<Self> {
        self.part(|schema| Some(&schema.fields().get(place)?.schema))
    }

    fn item(self) -> Option<Self> {
        self.part(|schema| match &schema.kind {
            Kind::Array(items) => Some(items),
            _ => None,
        })
    }
}

impl AvroDecoder {
    /// `columns` are those of `stored`. Returns the values of the fields at the `wanted` places,
    /// which ascend. After `None`, only decoding can tell whether the message is bad, and why.
    pub fn transcode<'a>(
        &'a self,
        body: &'a [u8],
        columns: &[Field],
        stored: &Schema,
        wanted: impl Iterator<Item = usize>,
        rows: &mut RowWriter,
    ) -> Option<Vec<Value<'a>>> {
        let Shape::Record(fields) = &self.writer.nodes[self.writer.root].shape else {
            return None;
        };
        let schemas = Schemas {
            decoded: &self.schema,
            stored,
        };
        let mut transcoder = Transcoder {
            reader: AvroReader::new(&self.writer, body),
            unwritten: body,
            rows,
        };
        let (mut wanted, mut values) = (wanted.peekable(), Vec::new());
        transcoder.record(fields, columns, schemas, &Path::Root, |place, rest| {
            if wanted.next_if_eq(&place).is_some() {
                let schema = schemas.field(place)?.decoded;
                let value = AvroReader::new(&self.writer, rest).value(
                    fields[place].node,
                    Some(schema),
                    &Path::Root,
                );
                values.push(value.ok()?);
            }
            Some(())
        })?;
        transcoder.flush(transcoder.reader.input.0);
        transcoder.reader.is_at_end().then_some(values)
    }
}

struct Transcoder<'a, 'r, 'w> {
    reader: AvroReader<'a>,
    /// The message, from the first byte that the row still lacks.
    unwritten: &'a [u8],
    rows: &'r mut RowWriter<'w>,
}

/// A value whose tag has been read.
#[derive(Clone, Copy)]
struct Opened<'a> {
    shape: &'a Shape,
    /// Set if the row has another tag: the message before its tag and after it, and the row's.
    retag: Option<(&'a [u8], &'a [u8], Option<u8>)>,
}

impl<'a> Transcoder<'a, '_, '_> {
    /// `before` gets each field's place, and the message from that field on.
    #[inline(always)]
    fn record(
        &mut self,
        fields: &[RecordField],
        columns: &[Field],
        schemas: Schemas,
        path: &Path,
        mut before: impl FnMut(usize, &'a [u8]) -> Option<()>,
    ) -> Option<()> {
        if fields.len() != columns.len() {
            return None;
        }
        self.reader.allowance.descend().ok()?;
        self.reader.allowance.take(fields.len()).ok()?;
        for (place, (field, column)) in fields.iter().zip(columns).enumerate() {
            before(place, self.reader.input.0)?;
            if !self.try_plain(field.node, &column.slot) {
                let path = Path::Field(path, &column.key);
                self.other(field.node, &column.slot, schemas.field(place)?, &path)?;
            }
        }
        self.reader.allowance.ascend();
        Some(())
    }

    /// Writes what has been checked, up to where `rest` starts.
    #[inline(always)]
    fn flush(&mut self, rest: &[u8]) {
        let checked = &self.unwritten[..self.unwritten.len() - rest.len()];
        self.rows.out.extend_from_slice(checked);
    }

    /// `None` unless it is in its shortest form, which every reader takes.
    #[inline(always)]
    fn long(&mut self) -> Option<i64> {
        let start = self.reader.input.0;
        let number = self.reader.input.long()?;
        let length = start.len() - self.reader.input.0.len();
        (length == 1 || (length < 10 && start[length - 1] != 0)).then_some(number)
    }

    /// Reads the tag of an optional value, and returns the shape of the value, which may be
    /// [`Shape::Null`]. `None` for a union of several types.
    #[inline(always)]
    fn open(&mut self, id: NodeId, slot: &Slot) -> Option<Opened<'a>> {
        let (nodes, start) = (&self.reader.writer.nodes, self.reader.input.0);
        let (shape, tag) = match &nodes[id].shape {
            Shape::Union(union) => {
                let ([branch], Some(null)) = (&union.branches[..], union.null) else {
                    return None;
                };
                let tag = self
                    .reader
                    .input
                    .byte()
                    .filter(|tag| matches!(tag, 0 | 2))?;
                let is_null = usize::from(tag / 2) == null;
                (
                    if is_null {
                        &Shape::Null
                    } else {
                        &nodes[*branch].shape
                    },
                    Some(tag),
                )
            }
            shape => (shape, None),
        };
        let row_tag = match shape {
            Shape::Null => slot.null_branch.map(|_| Some(0))?,
            _ => slot.tagged.then(|| 2 * slot.branch_of(0) as u8),
        };
        let retag = (tag != row_tag).then_some((start, self.reader.input.0, row_tag));
        Some(Opened { shape, retag })
    }

    #[inline(always)]
    fn accept(&mut self, opened: Opened<'a>, slot: &Slot) {
        if let Some((before, after, tag)) = opened.retag {
            self.flush(before);
            self.rows.out.extend(tag);
            self.unwritten = after;
        }
        match opened.shape {
            Shape::Null => self.rows.counts.nulls += slot.columns,
            _ => self.rows.counts.values += 1,
        }
    }

    /// Checks a null, or a scalar that is stored as it is. If it is neither, nothing is read.
    #[inline(always)]
    fn try_plain(&mut self, id: NodeId, slot: &Slot) -> bool {
        let start = self.reader.input.0;
        let is_plain = self.plain(id, slot).is_some();
        if !is_plain {
            self.reader.input.0 = start;
        }
        is_plain
    }

    #[inline(always)]
    fn plain(&mut self, id: NodeId, slot: &Slot) -> Option<()> {
        let opened = self.open(id, slot)?;
        match (opened.shape, slot.options.first()?) {
            (Shape::Null, _) => {}
            (Shape::String, Type::Text) => {
                let length = self.long()?;
                let bytes = self.reader.input.fixed(length as usize)?;
                if !bytes.is_ascii() {
                    simdutf8::basic::from_utf8(bytes).ok()?;
                }
            }
            (Shape::Long, Type::Long) => _ = self.long()?,
            (Shape::Double, Type::Double) => _ = self.reader.input.fixed(8)?,
            (Shape::Float, Type::Float) => _ = self.reader.input.fixed(4)?,
            (Shape::Boolean, Type::Boolean) => {
                _ = self.reader.input.byte().filter(|&byte| byte < 2)?
            }
            _ => return None,
        }
        self.accept(opened, slot);
        Some(())
    }

    #[inline(never)]
    fn other(&mut self, id: NodeId, slot: &Slot, schemas: Schemas, path: &Path) -> Option<()> {
        let start = self.reader.input.0;
        if let Some(opened) = self.open(id, slot) {
            match (opened.shape, slot.options.first()?) {
                (Shape::Record(fields), Type::Record(columns)) => {
                    self.accept(opened, slot);
                    return self.record(fields, &columns.fields, schemas, path, |_, _| Some(()));
                }
                (Shape::Array(items), Type::Array(item_slot)) => {
                    self.accept(opened, slot);
                    return self.array(*items, item_slot, schemas.item()?, path);
                }
                _ => {}
            }
        }
        self.reader.input.0 = start;
        self.flush(start);
        let value = self.reader.value(id, Some(schemas.decoded), path).ok()?;
        self.unwritten = self.reader.input.0;
        self.rows.slot(slot, schemas.stored, &value, path).ok()
    }

    /// A row's list is one block, as nearly every message's is.
    fn array(&mut self, id: NodeId, slot: &Slot, schemas: Schemas, path: &Path) -> Option<()> {
        let count = usize::try_from(self.long()?).ok()?;
        self.reader.allowance.descend().ok()?;
        self.reader.allowance.take(count).ok()?;
        for index in 0..count {
            self.rows.check_size(index).ok()?;
            if !self.try_plain(id, slot) {
                self.other(id, slot, schemas, &Path::Index(path, index))?;
            }
        }
        self.reader.allowance.ascend();
        if count == 0 {
            self.rows.start_block(0, slot);
            return Some(());
        }
        if self.long()? != 0 {
            return None;
        }
        Some(())
    }
}
