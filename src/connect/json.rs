//! Writes a value as JSON text.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::decimal;
use super::decoder::{Dialect, Notes, check_row_size};
use super::logical::Logical;
use super::outcome::Outcome;
use super::schema::{Kind, Schema};
use super::times::Time;
use super::value::Value;
use crate::json::text;
use crate::value::{Finding, Path};

/// Our own JSON has ISO times and exact decimals. Confluent's has numbers for times, and a union is
/// an object with a member for each branch.
#[derive(Debug, Clone, Copy, Default)]
pub struct JsonStyle {
    pub dialect: Dialect,
    /// In Confluent's JSON, a decimal is otherwise the base64 of its bytes.
    pub has_numeric_decimals: bool,
}

pub struct JsonWriter<'a> {
    pub style: JsonStyle,
    pub notes: &'a mut Notes,
    pub out: &'a mut Vec<u8>,
}

impl JsonWriter<'_> {
    pub fn push(&mut self, schema: Option<&Schema>, value: &Value, path: &Path) -> Outcome<()> {
        let logical = schema.and_then(|schema| self.style.dialect.logical_of(schema));
        if let Some(logical) = logical
            && self.try_logical(logical, value, path)?
        {
            return Ok(());
        }
        let kind = schema.map(|schema| &schema.kind);
        match value {
            Value::Null => self.out.extend_from_slice(b"null"),
            Value::Bool(true) => self.out.extend_from_slice(b"true"),
            Value::Bool(false) => self.out.extend_from_slice(b"false"),
            Value::Int(number) => text::push_integer(*number, self.out),
            Value::Float(number) if number.is_finite() => self.push_finite(number)?,
            Value::Double(number) if number.is_finite() => self.push_finite(number)?,
            Value::Float(number) => self.push_non_finite((*number).into()),
            Value::Double(number) => self.push_non_finite(*number),
            Value::Number(digits) => self.out.extend_from_slice(digits.as_bytes()),
            Value::Text(own) => text::push_quoted(own, self.out),
            Value::Bytes(bytes) => text::push_quoted(&BASE64_STANDARD.encode(bytes), self.out),
            Value::Array(items) => {
                let schema = match kind {
                    Some(Kind::Array(items)) => Some(&**items),
                    _ => None,
                };
                self.out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    check_row_size(self.out.len(), index)?;
                    self.push(schema, item, &Path::Index(path, index))?;
                    self.out.push(b',');
                }
                text::close(b']', self.out);
            }
            Value::Struct(members) => {
                let fields = schema.map_or(&[][..], Schema::fields);
                self.out.push(b'{');
                for (place, (name, member)) in members.iter().enumerate() {
                    let schema = fields.get(place).map(|field| &*field.schema);
                    self.push_member(name, schema, member, path)?;
                }
                text::close(b'}', self.out);
            }
            Value::Map(entries) => self.push_map(kind, entries, path)?,
            Value::Branch(chosen, value) => self.push_branch(kind, *chosen, value, path)?,
            Value::Logical(logical, value) => {
                if !self.try_logical(*logical, value, path)? {
                    self.push(None, value, path)?;
                }
            }
        }
        Ok(())
    }

    /// Appends `"name":value,`.
    pub fn push_member(
        &mut self,
        name: &str,
        schema: Option<&Schema>,
        value: &Value,
        parent: &Path,
    ) -> Outcome<()> {
        text::push_quoted(name, self.out);
        self.out.push(b':');
        self.push(schema, value, &Path::Field(parent, name))?;
        self.out.push(b',');
        Ok(())
    }

    /// Returns false, with nothing written, if the value is to be written as it is.
    fn try_logical(&mut self, logical: Logical, value: &Value, path: &Path) -> Outcome<bool> {
        let is_own = self.style.dialect == Dialect::Own;
        let number = match (logical, value) {
            (Logical::Decimal { scale, .. }, Value::Bytes(unscaled)) => {
                Some((&**unscaled, scale)).filter(|_| is_own || self.style.has_numeric_decimals)
            }
            (Logical::VariableDecimal, _) if is_own => decimal::variable(value),
            _ => None,
        };
        if let Some((unscaled, scale)) = number {
            let digits = decimal::to_text(unscaled, scale);
            let digits = digits.map_err(|problem| format!("its field {path} {problem}"))?;
            self.out.extend_from_slice(digits.as_bytes());
            return Ok(true);
        }
        let text = match (logical, value) {
            _ if !is_own => None,
            (Logical::Uuid, Value::Bytes(bytes)) => {
                uuid::Uuid::from_slice(bytes).ok().map(String::from)
            }
            _ => Time::read(logical, value).and_then(|(time, is_clamped)| {
                if is_clamped {
                    self.notes.add(Finding::Clamped, path);
                }
                time.to_text()
            }),
        };
        if let Some(text) = &text {
            text::push_quoted(text, self.out);
        }
        Ok(text.is_some())
    }

    fn push_finite(&mut self, number: &impl serde::Serialize) -> Outcome<()> {
        serde_json::to_writer(&mut *self.out, number).map_err(|error| error.to_string())
    }

    fn push_non_finite(&mut self, number: f64) {
        let name = match number {
            f64::INFINITY => "Infinity",
            f64::NEG_INFINITY => "-Infinity",
            _ => "NaN",
        };
        text::push_quoted(name, self.out);
    }

    /// A map whose keys are not text is a list of pairs. Ours name their two parts, as in a column.
    fn push_map(
        &mut self,
        kind: Option<&Kind>,
        entries: &[(Value, Value)],
        path: &Path,
    ) -> Outcome<()> {
        let (keys, values) = match kind {
            Some(Kind::Map { keys, values }) => (Some(&**keys), Some(&**values)),
            _ => (None, None),
        };
        let is_object = keys.is_none_or(Schema::is_plain_text)
            && entries.iter().all(|(key, _)| matches!(key, Value::Text(_)));
        self.out.push(if is_object { b'{' } else { b'[' });
        for (index, (key, value)) in entries.iter().enumerate() {
            check_row_size(self.out.len(), index)?;
            let entry = Path::Index(path, index);
            match key {
                Value::Text(name) if is_object => self.push_member(name, values, value, path)?,
                _ if self.style.dialect == Dialect::Own => {
                    self.out.push(b'{');
                    self.push_member("key", keys, key, &entry)?;
                    self.push_member("value", values, value, &entry)?;
                    text::close(b'}', self.out);
                    self.out.push(b',');
                }
                _ => {
                    self.out.push(b'[');
                    self.push(keys, key, &entry)?;
                    self.out.push(b',');
                    self.push(values, value, &entry)?;
                    self.out.extend_from_slice(b"],");
                }
            }
        }
        text::close(if is_object { b'}' } else { b']' }, self.out);
        Ok(())
    }

    fn push_branch(
        &mut self,
        kind: Option<&Kind>,
        chosen: usize,
        value: &Value,
        path: &Path,
    ) -> Outcome<()> {
        let Some(Kind::Union(branches)) = kind else {
            return self.push(None, value, path);
        };
        if self.style.dialect == Dialect::Own {
            return self.push(
                branches.get(chosen).map(|branch| &*branch.schema),
                value,
                path,
            );
        }
        self.out.push(b'{');
        for (place, branch) in branches.iter().enumerate() {
            let value = if place == chosen { value } else { &Value::Null };
            self.push_member(&branch.name, Some(&branch.schema), value, path)?;
        }
        text::close(b'}', self.out);
        Ok(())
    }
}
