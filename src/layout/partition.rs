//! Finds a record's partition: the values of the path's `${FIELD}` and `${TIME}` variables.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use pure_rust_locales::Locale;

use super::path::{PathTemplate, Token, VALUE_END};
use super::time_pattern::TimeField;
use super::{KeyInputs, hive};
use crate::config::Extractor;
use crate::record::temporal::{Moment, civil};
use crate::record::{Change, Json, Kind, Losses, Misfit, Record, epoch_millis};
use crate::schema;

pub struct Partitioner {
    variables: Vec<Variable>,
    time_source: TimeSource,
    zone: TimeZone,
    locale: Locale,
    duration_ms: Option<i64>,
    drops_fields: bool,
}

enum Variable {
    Field { path: FieldPath, is_whole_segment: bool },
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
        Self { name: name.to_owned(), steps: name.split('.').map(str::to_owned).collect() }
    }

    fn find<'a>(&self, data: Json<'a>) -> Option<Json<'a>> {
        let nested = self.steps.iter().try_fold(data, |parent, step| parent.get(step));
        nested.or_else(|| data.get(&self.name).filter(|_| self.steps.len() > 1))
    }
}

impl Partitioner {
    pub(super) fn new(path: &PathTemplate, inputs: &KeyInputs) -> Option<Self> {
        let variable = |(index, token): (usize, &Token)| match token {
            Token::Time(field) => Some(Variable::Time(*field)),
            Token::Field(name) => {
                let before = index.checked_sub(1).map(|before| &path.tokens[before]);
                let has_label = matches!(before, Some(Token::Text(text)) if !text.ends_with(['/', '.']));
                Some(Variable::Field { path: FieldPath::new(name), is_whole_segment: !has_label })
            }
            _ => None,
        };
        let variables: Vec<Variable> = path.tokens.iter().enumerate().filter_map(variable).collect();
        let settings = inputs.settings;
        (!variables.is_empty()).then(|| Self {
            variables,
            time_source: match (settings.extractor, &settings.timestamp_field) {
                (Extractor::RecordField, Some(name)) => TimeSource::Field(FieldPath::new(name)),
                (Extractor::Cursor, _) if schema::is_temporal_field(inputs.schema, inputs.cursor_field) => {
                    TimeSource::Field(FieldPath {
                        name: inputs.cursor_field.join("."),
                        steps: inputs.cursor_field.to_vec(),
                    })
                }
                (Extractor::Wallclock, _) => TimeSource::Wallclock,
                _ => TimeSource::EmittedAt,
            },
            zone: settings.timezone.clone(),
            locale: settings.locale,
            duration_ms: settings.partition_duration_ms,
            drops_fields: settings.drop_partition_fields,
        })
    }

    pub fn uses_time(&self) -> bool {
        self.variables.iter().any(|variable| matches!(variable, Variable::Time(_)))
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

    /// Appends the record's partition, and tells whether every value was there. A missing one is
    /// left empty, for the path to fill in.
    pub fn push(&self, record: &Record, now: Timestamp, losses: &mut Losses, out: &mut String) -> bool {
        let (mut time, mut is_complete) = (None, true);
        for variable in &self.variables {
            let start = out.len();
            match variable {
                Variable::Field { path, is_whole_segment } => {
                    if let Some(value) = path.find(record.data) {
                        self.push_field(path, value, *is_whole_segment, losses, out);
                    }
                }
                Variable::Time(field) => {
                    if let Some(time) = time.get_or_insert_with(|| self.time_of(record, now)) {
                        field.push(time, self.locale, out);
                    }
                }
            }
            is_complete &= out.len() > start;
            out.push(VALUE_END);
        }
        is_complete
    }

    fn push_field(&self, path: &FieldPath, value: Json, is_whole_segment: bool, losses: &mut Losses, out: &mut String) {
        let change = match value.kind() {
            Kind::Null | Kind::NonFinite => None,
            Kind::Array | Kind::Object => Some(Change::nulled(path.name.clone(), Misfit::Unreadable)),
            _ => {
                let text = value.text().unwrap_or_else(|| value.raw().into());
                hive::push_escaped(&text, is_whole_segment, out).then(|| Change::truncated(path.name.clone()))
            }
        };
        if let Some(change) = change.filter(|_| self.is_dropped(path)) {
            losses.changed(change, value);
        }
    }

    fn time_of(&self, record: &Record, now: Timestamp) -> Option<ZonedDateTime> {
        let time = match &self.time_source {
            TimeSource::Wallclock => now,
            TimeSource::EmittedAt => Timestamp::from_millisecond(record.emitted_at).ok()?,
            TimeSource::Field(path) => self.read_time(path.find(record.data)?)?,
        };
        let Some(duration) = self.duration_ms else { return Some(time.to_zoned_datetime(self.zone.clone())) };
        // Rounding is on the local clock, so that a day starts at local midnight.
        let local = time.as_microsecond().div_euclid(1000) + i64::from(self.zone.to_offset(time).seconds()) * 1000;
        self.zone.to_zoned_datetime(civil((local - local.rem_euclid(duration)) * 1000)?).ok()
    }

    fn read_time(&self, value: Json) -> Option<Timestamp> {
        match Moment::parse(&value.name()) {
            // A date alone names a day, and should land in that day's folder in any zone.
            Ok(date @ Moment { clock: None, .. }) => self.zone.to_timestamp(civil(date.local_micros().ok()?)?).ok(),
            Ok(moment) => Timestamp::from_microsecond(moment.utc_micros().ok()?).ok(),
            Err(_) => Timestamp::from_millisecond(epoch_millis(value)?).ok(),
        }
    }
}
