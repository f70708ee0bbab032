//! Finds a record's partition: the values of the path's `${FIELD}` and `${TIME}` variables.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use pure_rust_locales::Locale;

use super::hive::{self, Position};
use super::inputs::KeyInputs;
use super::path::{EMPTY_VALUE, PathTemplate, Token, VALUE_END};
use super::time_pattern::TimeField;
use crate::config::{Extractor, TimestampUnit};
use crate::error::{Error, Result};
use crate::json::{Json, Kind};
use crate::value::temporal::{Moment, civil};
use crate::value::{
    Change, CoercionError, Finding, LIKELY_MILLIS, Path, Record, RowChanges, epoch_nanos,
};

pub struct Partitioner {
    variables: Vec<Variable>,
    time_source: TimeSource,
    unit: TimestampUnit,
    zone: TimeZone,
    locale: Locale,
    duration_ms: Option<i64>,
    drops_fields: bool,
    is_confluent: bool,
}

enum Variable {
    Field { path: FieldPath, position: Position },
    Time(TimeField),
}

enum TimeSource {
    EmittedAt,
    Field(FieldPath),
    Wallclock,
}

/// `a.b` is the field `b` of the object `a`, or failing that a field with a dot in its name.
struct FieldPath {
    name: String,
    steps: Vec<String>,
}

impl FieldPath {
    fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            steps: name.split('.').map(str::to_owned).collect(),
        }
    }

    fn as_path(&self) -> Path<'_> {
        Path::Field(&Path::Root, &self.name)
    }

    fn find<'a>(&self, data: Json<'a>) -> Option<Json<'a>> {
        let nested = self
            .steps
            .iter()
            .try_fold(data, |parent, step| parent.get(step));
        nested.or_else(|| data.get(&self.name).filter(|_| self.steps.len() > 1))
    }
}

impl Partitioner {
    pub(super) fn new(path: &PathTemplate, inputs: &KeyInputs) -> Option<Self> {
        let variable = |(index, token): (usize, &Token)| match token {
            Token::Time(field) => Some(Variable::Time(*field)),
            Token::Field(name) => {
                let before = index.checked_sub(1).map(|before| &path.tokens[before]);
                let position = match before {
                    None => Position::Start,
                    Some(Token::Text(text)) if text.ends_with('/') => Position::Start,
                    Some(Token::Text(text)) if !text.ends_with('.') => Position::Labelled,
                    _ => Position::Unlabelled,
                };
                Some(Variable::Field {
                    path: FieldPath::new(name),
                    position,
                })
            }
            _ => None,
        };
        let variables: Vec<Variable> = path
            .tokens
            .iter()
            .enumerate()
            .filter_map(variable)
            .collect();
        let settings = inputs.settings;
        (!variables.is_empty()).then(|| Self {
            variables,
            time_source: match (settings.extractor, &settings.timestamp_field) {
                (Extractor::RecordField, Some(name)) => TimeSource::Field(FieldPath::new(name)),
                (Extractor::Cursor, _) if let Some(steps) = inputs.time_cursor => {
                    TimeSource::Field(FieldPath {
                        name: steps.join("."),
                        steps: steps.to_vec(),
                    })
                }
                (Extractor::Wallclock, _) => TimeSource::Wallclock,
                _ => TimeSource::EmittedAt,
            },
            unit: settings.timestamp_unit,
            zone: settings.timezone.clone(),
            locale: settings.locale,
            duration_ms: settings.partition_duration_ms,
            drops_fields: settings.drop_partition_fields,
            is_confluent: settings.has_confluent_folders,
        })
    }

    pub fn uses_time(&self) -> bool {
        self.variables
            .iter()
            .any(|variable| matches!(variable, Variable::Time(_)))
    }

    /// Whether the time comes from a field, which a record may lack.
    pub fn reads_time_from_field(&self) -> bool {
        self.uses_time() && matches!(self.time_source, TimeSource::Field(_))
    }

    #[cfg(feature = "kafka")]
    pub fn reads_emitted_at(&self) -> bool {
        self.uses_time() && matches!(self.time_source, TimeSource::EmittedAt)
    }

    pub fn reads_data(&self) -> bool {
        self.reads_time_from_field() || self.fields().next().is_some()
    }

    /// The names of the fields that the path reads.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().filter_map(|variable| match variable {
            Variable::Field { path, .. } => Some(path.name.as_str()),
            Variable::Time(_) => None,
        })
    }

    /// Whether the path may read the top-level field `name`, or something inside it.
    pub fn reads(&self, name: &str) -> bool {
        let time = match &self.time_source {
            TimeSource::Field(path) if self.uses_time() => Some(path.name.as_str()),
            _ => None,
        };
        let is_inside = |path: &str| {
            path.strip_prefix(name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.fields().chain(time).any(is_inside)
    }

    /// The top-level fields that go in the path instead of the files.
    pub fn dropped_fields(&self) -> Vec<String> {
        let dropped = |variable: &Variable| match variable {
            Variable::Field { path, .. } if self.is_dropped(path) => Some(path.name.clone()),
            _ => None,
        };
        self.variables.iter().filter_map(dropped).collect()
    }

    fn is_dropped(&self, path: &FieldPath) -> bool {
        self.drops_fields && path.steps.len() == 1
    }

    /// Appends the record's partition, and returns its time if the path uses one. A missing value
    /// is left empty, for the path to fill in. Only Confluent's rules refuse a record.
    pub fn push(
        &self,
        record: &Record,
        now: Timestamp,
        row_changes: &mut RowChanges,
        out: &mut String,
    ) -> Result<Option<Timestamp>> {
        let mut times = None;
        for variable in &self.variables {
            match variable {
                Variable::Field { path, position } => {
                    let (start, value) = (out.len(), path.find(record.data));
                    if let Some(value) = value {
                        self.push_field(path, value, *position, row_changes, out);
                    }
                    if out.len() == start {
                        self.on_no_value(path, value, *position, row_changes, out)?;
                    }
                }
                Variable::Time(field) => {
                    match times.get_or_insert_with(|| self.time_of(record, now, row_changes)) {
                        Some((_, rounded)) => field.push(rounded, self.locale, out),
                        None if self.is_confluent => return Err(self.no_time()),
                        None => {}
                    }
                }
            }
            out.push(VALUE_END);
        }
        Ok(times.flatten().map(|(time, _)| time))
    }

    #[cold]
    fn on_no_value(
        &self,
        path: &FieldPath,
        value: Option<Json>,
        position: Position,
        row_changes: &mut RowChanges,
        out: &mut String,
    ) -> Result<()> {
        match value.map(Json::kind) {
            _ if !self.is_confluent => {}
            Some(Kind::Array | Kind::Object) => {
                return Err(Error::config(format!(
                    "its field {} is a list or an object, which cannot name a folder.",
                    path.name
                )));
            }
            Some(Kind::String) if position == Position::Labelled => {
                out.push_str(EMPTY_VALUE);
                return Ok(());
            }
            _ => out.push_str("null"),
        }
        row_changes
            .findings
            .note(Finding::NoPartition, &path.as_path());
        Ok(())
    }

    fn no_time(&self) -> Error {
        Error::config(match &self.time_source {
            TimeSource::Field(path) => format!(
                "its field {} is missing, or holds no time for its folder.",
                path.name
            ),
            _ => "its timestamp lies after the year 9999.".to_owned(),
        })
    }

    /// The partition of a record of `time` whose fields all hold `example`.
    pub(super) fn sample(&self, time: Timestamp) -> String {
        let mut partition = String::new();
        for variable in &self.variables {
            match (variable, self.on_local_clock(time)) {
                (Variable::Time(field), Some(time)) => {
                    field.push(&time, self.locale, &mut partition)
                }
                _ => partition.push_str("example"),
            }
            partition.push(VALUE_END);
        }
        partition
    }

    fn push_field(
        &self,
        path: &FieldPath,
        value: Json,
        position: Position,
        row_changes: &mut RowChanges,
        out: &mut String,
    ) {
        let nulled = |path: &Path| Change::nulled(path, CoercionError::Unreadable);
        let change: Option<fn(&Path) -> Change> = match value.kind() {
            Kind::Null | Kind::NonFinite => None,
            Kind::Array | Kind::Object => Some(nulled),
            _ => match value.text().unwrap_or_else(|| value.raw().into()) {
                text if text.is_empty() => Some(nulled),
                text => hive::push_escaped(&text, position, out).then_some(Change::truncated),
            },
        };
        if let Some(change) = change.filter(|_| self.is_dropped(path)) {
            row_changes.changed(Finding::LostInKey, &path.as_path(), value, change);
        }
    }

    fn time_of(
        &self,
        record: &Record,
        now: Timestamp,
        row_changes: &mut RowChanges,
    ) -> Option<(Timestamp, ZonedDateTime)> {
        let (time, source) = match &self.time_source {
            TimeSource::Wallclock => (Some(now), Path::Root),
            TimeSource::EmittedAt => (
                Timestamp::from_millisecond(record.emitted_at).ok(),
                Path::Field(&Path::Root, "emitted_at"),
            ),
            TimeSource::Field(path) => (
                path.find(record.data)
                    .and_then(|value| self.read_time(path, value, row_changes)),
                path.as_path(),
            ),
        };
        let time = time.and_then(|time| Some((time, self.on_local_clock(time)?)));
        if time.is_none() && !self.is_confluent {
            row_changes.findings.note(Finding::NoPartition, &source);
        }
        time
    }

    fn on_local_clock(&self, time: Timestamp) -> Option<ZonedDateTime> {
        let Some(duration) = self.duration_ms else {
            return Some(time.to_zoned_datetime(self.zone.clone()));
        };
        // Rounding is on the local clock, so that a day starts at local midnight.
        let local = time.as_microsecond().div_euclid(1000)
            + i64::from(self.zone.to_offset(time).seconds()) * 1000;
        let excess = if self.is_confluent {
            local % duration
        } else {
            local.rem_euclid(duration)
        };
        self.zone
            .to_zoned_datetime(civil((local - excess) * 1000)?)
            .ok()
    }

    fn read_time(
        &self,
        path: &FieldPath,
        value: Json,
        row_changes: &mut RowChanges,
    ) -> Option<Timestamp> {
        let text = value.name();
        let is_count = self.is_confluent && text.iter().all(u8::is_ascii_digit);
        match Moment::parse(&text).ok().filter(|_| !is_count) {
            // A date alone names a day, and should land in that day's folder in any zone.
            Some(date @ Moment { clock: None, .. }) if !self.is_confluent => self
                .zone
                .to_timestamp(civil(date.local_micros().ok()?)?)
                .ok(),
            Some(moment) => Timestamp::from_microsecond(moment.utc_micros().ok()?).ok(),
            None => {
                let millis = epoch_nanos(value, self.unit.nanos())?.div_euclid(1_000_000);
                if !LIKELY_MILLIS.contains(&millis) {
                    row_changes
                        .findings
                        .note(Finding::UnlikelyPartitionTime, &path.as_path());
                }
                Timestamp::from_millisecond(millis.try_into().ok()?).ok()
            }
        }
    }
}
