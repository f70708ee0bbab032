//! Reads Avro's binary encoding.

use std::borrow::Cow;
use std::sync::Arc;

use super::mapping::connect_schema;
use super::nodes::{NodeId, RecordField, Shape, Union, WriterSchema};
use crate::connect::decoder::{Allowance, Decoder, Notes, SchemaSource};
use crate::connect::outcome::Outcome;
use crate::connect::record::Data;
use crate::connect::schema::{Field, Kind, Schema};
use crate::connect::value::Value;
use crate::json::Scanner;
use crate::value::Path;
use crate::value::wire::RowReader;

pub struct AvroDecoder {
    pub writer: Arc<WriterSchema>,
    pub schema: Arc<Schema>,
}

impl AvroDecoder {
    pub fn new(source: &SchemaSource) -> Outcome<Self> {
        let writer = WriterSchema::parse(source)?;
        let mut schema = connect_schema(&writer);
        schema.version = source.version.or(schema.version);
        Ok(Self {
            writer: Arc::new(writer),
            schema: Arc::new(schema),
        })
    }
}

impl Decoder for AvroDecoder {
    fn decode<'a>(
        &'a self,
        body: &'a [u8],
        _: &'a mut Scanner,
        _: &mut Notes,
    ) -> Outcome<Data<'a>> {
        let writer = &*self.writer;
        let value = if matches!(writer.nodes[writer.root].shape, Shape::Bytes) {
            // Confluent's serializers give these no length.
            Value::Bytes(body.into())
        } else {
            let mut reader = AvroReader::new(writer, body);
            let value = reader.value(writer.root, Some(&self.schema), &Path::Root)?;
            if !reader.is_at_end() {
                return Err("it goes on after its last field".to_owned());
            }
            value
        };
        Ok(Data {
            schema: Some(self.schema.clone()),
            value,
        })
    }
}

pub(super) struct AvroReader<'a> {
    pub writer: &'a WriterSchema,
    pub input: RowReader<'a>,
    pub allowance: Allowance,
}

#[cold]
fn problem(what: &str, path: &Path) -> String {
    match path {
        Path::Root => format!("it {what}"),
        _ => format!(
            "its field {} {what}",
            crate::value::cut_to(200, format_args!("{path}"))
        ),
    }
}

const CUT_SHORT: &str = "is cut short";

impl<'a> AvroReader<'a> {
    pub fn new(writer: &'a WriterSchema, body: &'a [u8]) -> Self {
        Self {
            writer,
            input: RowReader(body),
            allowance: Allowance::for_message(body),
        }
    }

    /// Some producers send a whole buffer. Anything but zeros means that the id is wrong.
    pub fn is_at_end(&self) -> bool {
        self.input.0.iter().all(|&byte| byte == 0)
    }

    /// `schema` is `None` under [`Kind::Any`], where a value must say what it stands for.
    #[inline(always)]
    pub fn value(
        &mut self,
        mut id: NodeId,
        schema: Option<&Schema>,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        if let Shape::Union(union) = &self.writer.nodes[id].shape {
            let Some(branch) = self.branch(union, path)? else {
                return Ok(Value::Null);
            };
            if union.branches.len() > 1 {
                return self.chosen(union, branch, schema, path);
            }
            id = union.branches[branch];
        }
        let node = &self.writer.nodes[id];
        let fits = |number: &i64| match schema {
            Some(schema) if schema.kind != Kind::Any => schema.kind.holds(*number),
            _ => i32::try_from(*number).is_ok(),
        };
        let value = match &node.shape {
            Shape::Null => Some(Value::Null),
            Shape::Boolean => self
                .input
                .byte()
                .filter(|&byte| byte < 2)
                .map(|byte| Value::Bool(byte == 1)),
            Shape::Int => self.input.long().filter(fits).map(Value::Int),
            Shape::Long => self.input.long().map(Value::Int),
            Shape::Float => self.array_of().map(f32::from_le_bytes).map(Value::Float),
            Shape::Double => self.array_of().map(f64::from_le_bytes).map(Value::Double),
            Shape::Bytes => self.input.bytes().map(|bytes| Value::Bytes(bytes.into())),
            Shape::Fixed(size) => self
                .input
                .fixed(*size)
                .map(|bytes| Value::Bytes(bytes.into())),
            Shape::String => Some(self.text(path)?),
            Shape::Enum(symbols) => {
                let symbol = self
                    .input
                    .long()
                    .and_then(|place| symbols.get(place as usize));
                symbol.map(|symbol| Value::Text(symbol.into()))
            }
            nested => return self.nested(nested, schema, path),
        };
        let value =
            value.ok_or_else(|| problem("is cut short, or is out of its type's range", path))?;
        Ok(match node.logical {
            Some(logical) if schema.is_none_or(|schema| schema.logical.is_none()) => {
                Value::Logical(logical, Box::new(value))
            }
            _ => value,
        })
    }

    #[inline(always)]
    fn array_of<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.input.fixed(N)?.try_into().ok()
    }

    #[inline(always)]
    fn text(&mut self, path: &Path) -> Outcome<Value<'a>> {
        let bytes = self.input.bytes().ok_or_else(|| problem(CUT_SHORT, path))?;
        let text =
            simdutf8::basic::from_utf8(bytes).map_err(|_| problem("is not UTF-8 text", path))?;
        Ok(Value::Text(Cow::Borrowed(text)))
    }

    /// `None` is the null branch.
    #[inline(always)]
    fn branch(&mut self, union: &Union, path: &Path) -> Outcome<Option<usize>> {
        let tag = self.input.long().ok_or_else(|| problem(CUT_SHORT, path))? as usize;
        if union.null == Some(tag) {
            return Ok(None);
        }
        match tag - usize::from(union.null.is_some_and(|null| null < tag)) {
            branch if branch < union.branches.len() => Ok(Some(branch)),
            _ => Err(problem("names a branch that its union lacks", path)),
        }
    }

    #[inline(never)]
    fn chosen(
        &mut self,
        union: &Union,
        branch: usize,
        schema: Option<&Schema>,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        let schema = match schema.map(|schema| &schema.kind) {
            Some(Kind::Union(branches)) => branches.get(branch).map(|field| &*field.schema),
            _ => None,
        };
        let value = self.value(union.branches[branch], schema, path)?;
        Ok(Value::Branch(branch, Box::new(value)))
    }

    #[inline(never)]
    fn nested(
        &mut self,
        shape: &'a Shape,
        schema: Option<&Schema>,
        path: &Path,
    ) -> Outcome<Value<'a>> {
        self.allowance.descend()?;
        let inner = match schema.map(|schema| &schema.kind) {
            Some(Kind::Array(inner) | Kind::Map { values: inner, .. }) => Some(&**inner),
            _ => None,
        };
        let value = match shape {
            Shape::Record(fields) => {
                self.record(fields, schema.map_or(&[], Schema::fields), path)?
            }
            Shape::Array(items) => {
                Value::Array(self.blocks(path, |reader, path| reader.value(*items, inner, path))?)
            }
            Shape::Map(values) => Value::Map(self.blocks(path, |reader, path| {
                Ok((reader.text(path)?, reader.value(*values, inner, path)?))
            })?),
            _ => Value::Null,
        };
        self.allowance.ascend();
        Ok(value)
    }

    fn record(
        &mut self,
        fields: &'a [RecordField],
        schemas: &[Field],
        path: &Path,
    ) -> Outcome<Value<'a>> {
        self.allowance.take(fields.len())?;
        let mut members = Vec::with_capacity(fields.len());
        for (place, field) in fields.iter().enumerate() {
            let schema = schemas.get(place).map(|field| &*field.schema);
            let value = self.value(field.node, schema, &Path::Field(path, &field.name))?;
            members.push((Cow::Borrowed(field.name.as_str()), value));
        }
        Ok(Value::Struct(members))
    }

    fn blocks<T>(
        &mut self,
        path: &Path,
        item: impl Fn(&mut Self, &Path) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        /// A count is only a claim, until its items have been read.
        const MOST_RESERVED: usize = 256;
        let mut items = Vec::new();
        loop {
            let count = self.input.long().ok_or_else(|| problem(CUT_SHORT, path))?;
            // The block's size in bytes follows a negative count.
            if count < 0 && self.input.long().is_none() {
                return Err(problem(CUT_SHORT, path));
            }
            let count = count.unsigned_abs() as usize;
            if count == 0 {
                return Ok(items);
            }
            self.allowance.take(count)?;
            items.reserve(count.min(MOST_RESERVED));
            for _ in 0..count {
                items.push(item(self, &Path::Index(path, items.len()))?);
            }
        }
    }
}
