//! Warns of values that were nulled, dropped or misplaced: by stream and column, with counts and a
//! remedy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use tracing::warn;

use crate::format::{META, RESCUED};
use crate::layout::DEFAULT_PARTITION;
use crate::pipeline::ids::StreamId;
use crate::pipeline::plan::Plan;
use crate::pipeline::plans::Plans;
use crate::telemetry::counted;
use crate::value::{ColumnCount, Finding};

/// For each stream and finding.
const MAX_COLUMNS: usize = 100;
/// An object with ids as keys must not use up the names that its stream's other columns need.
const MAX_PER_NESTED_OBJECT: usize = 20;
/// Past this many names in all, each stream and finding gets only a few.
const MANY_NAMES: usize = 20_000;
const FEW_COLUMNS: usize = 5;
/// New columns that come within this time share a warning.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// A long run says this often that values are still being changed.
const REMINDER_INTERVAL: Duration = Duration::from_secs(3600);

pub struct ValueWarnings {
    plans: Arc<Plans>,
    /// Each with one of the stream's plans, whose settings decide the remedy.
    by_stream: IndexMap<(StreamId, Finding), (Arc<Plan>, Columns)>,
    /// How many columns are named in all, and how many of them have been warned of.
    names: usize,
    reported_names: usize,
    last_report: Option<Instant>,
    last_reminder: Instant,
}

#[derive(Default)]
struct Columns {
    named: IndexMap<String, u64>,
    /// The values in columns that were too many to name.
    others: u64,
    /// How many columns, and how many values, the last warning had.
    reported_columns: usize,
    reported_total: u64,
}

impl Columns {
    fn total(&self) -> u64 {
        self.named.values().sum::<u64>() + self.others
    }

    fn has_room_for(&self, column: &str, most: usize) -> bool {
        let parent = column.rsplit_once('.').map(|(parent, _)| parent);
        let is_sibling =
            |other: &&String| other.rsplit_once('.').map(|(parent, _)| parent) == parent;
        self.named.len() < most
            && (parent.is_none()
                || self.named.keys().filter(is_sibling).count() < MAX_PER_NESTED_OBJECT)
    }
}

impl ValueWarnings {
    pub fn new(plans: Arc<Plans>) -> Self {
        Self {
            plans,
            by_stream: IndexMap::new(),
            last_reminder: Instant::now(),
            names: 0,
            reported_names: 0,
            last_report: None,
        }
    }

    pub fn add(
        &mut self,
        ColumnCount {
            stream: plan,
            finding,
            column,
            count,
        }: ColumnCount,
    ) {
        let plan = self.plans.get(plan);
        let entry = self.by_stream.entry((plan.stream, finding));
        let (_, columns) = entry.or_insert_with(|| (plan, Columns::default()));
        let most = if self.names < MANY_NAMES {
            MAX_COLUMNS
        } else {
            FEW_COLUMNS
        };
        match column {
            Some(column) if let Some(known) = columns.named.get_mut(&column) => *known += count,
            Some(column) if columns.has_room_for(&column, most) => {
                columns.named.insert(column, count);
                self.names += 1;
            }
            _ => columns.others += count,
        }
    }

    /// Warns of the columns that have not been named yet. It may be called often.
    pub fn report_new(&mut self) {
        if !self.by_stream.is_empty() && self.last_reminder.elapsed() >= REMINDER_INTERVAL {
            self.last_reminder = Instant::now();
            self.report_totals();
        }
        if self.reported_names == self.names {
            return;
        }
        // A short run gives only its totals.
        let since = *self.last_report.get_or_insert_with(Instant::now);
        if since.elapsed() < REPORT_INTERVAL {
            return;
        }
        self.reported_names = self.names;
        self.last_report = None;
        for (&(_, finding), (plan, columns)) in &mut self.by_stream {
            if columns.reported_columns < columns.named.len() {
                report(plan, finding, columns, false);
            }
        }
    }

    /// Warns of all columns whose counts have not been given in full.
    pub fn report_totals(&mut self) {
        for (&(_, finding), (plan, columns)) in &mut self.by_stream {
            if columns.reported_total < columns.total() {
                report(plan, finding, columns, true);
            }
        }
    }
}

fn report(plan: &Plan, finding: Finding, columns: &mut Columns, is_final: bool) {
    let skipped = if is_final {
        0
    } else {
        columns.reported_columns
    };
    let named = columns.named.iter().skip(skipped);
    let mut list: Vec<String> = named
        .map(|(column, count)| format!("{column} ({count})"))
        .collect();
    if columns.others > 0 {
        list.push(format!("other fields ({})", columns.others));
    }
    columns.reported_columns = columns.named.len();
    columns.reported_total = columns.total();
    warn!(
        "Stream {}: {}{} {}{}: {}. {}",
        plan.name,
        counted(columns.reported_total, "value"),
        if is_final { "" } else { " so far" },
        problem(finding, plan),
        if skipped > 0 { ", now also" } else { "" },
        list.join(", "),
        remedy(finding, plan)
    );
}

/// What happened to the values.
fn problem(finding: Finding, plan: &Plan) -> String {
    match finding {
        Finding::Unfit => "did not fit the column's type and had to be nulled".to_owned(),
        Finding::NotFinite => "came as NaN or Infinity and had to be nulled".to_owned(),
        Finding::Undeclared => format!(
            "had to be dropped, since {} does not declare these fields",
            schema_name(plan)
        ),
        Finding::LostInKey => {
            "had to be nulled or cut, since a key cannot hold a long text, an empty one, an \
             object or an array"
                .to_owned()
        }
        Finding::NoPartition if plan.settings.has_confluent_folders => {
            "became null in the path, being null or missing".to_owned()
        }
        Finding::NoPartition => {
            format!("became {DEFAULT_PARTITION} in the path, being missing, empty or unreadable")
        }
        Finding::UnlikelyPartitionTime => {
            "for ${TIME:...} landed before 1973 or after 9999".to_owned()
        }
        Finding::UnlikelyTimestamp => {
            "in timestamp columns landed before 1973 or after 9999".to_owned()
        }
        Finding::UnlikelyEmittedAt => "landed after 9999".to_owned(),
        Finding::Clamped => {
            "came as an infinite time or as 24:00, and became the nearest time in the years 1 to \
             9999 or in the day"
                .to_owned()
        }
        Finding::Projected => {
            "had to be dropped, since schema.compatibility put their records in a file of another \
             version"
                .to_owned()
        }
        Finding::NotInSchema => {
            "had to be dropped, since the message's schema does not declare these fields".to_owned()
        }
        Finding::NoTimestamp => {
            "for ${TIME:...} became the time of reading, being missing".to_owned()
        }
        Finding::Rounded => "lost the last digits of their fraction of a second".to_owned(),
    }
}

fn schema_name(plan: &Plan) -> &'static str {
    if plan.settings.avro_schema.is_some() {
        "avro_schema"
    } else {
        "the source's schema"
    }
}

fn remedy(finding: Finding, plan: &Plan) -> String {
    let settings = &plan.settings;
    let of_table = plan
        .table
        .as_ref()
        .map(|table| table.binding.columns().is_rescuing);
    let originals = match (plan.can_rescue, of_table.unwrap_or(settings.rescue_column)) {
        (false, _) => String::new(),
        (true, true) => format!(" The originals are in {RESCUED}."),
        (true, false) => " Set rescue_column to keep the originals.".to_owned(),
    };
    let entries = if settings.metadata_columns {
        format!(" {META}.changes marks the rows.")
    } else {
        String::new()
    };
    match finding {
        Finding::Unfit if settings.avro_schema.is_none() => format!(
            "Correct the values, or the type in the source's schema or in \
             column_types.{entries}{originals}"
        ),
        Finding::Unfit => {
            format!("Correct the values, or the type in avro_schema.{entries}{originals}")
        }
        Finding::NotFinite => {
            format!("Have the source send text in their place to keep them.{entries}{originals}")
        }
        Finding::Undeclared if settings.avro_schema.is_some() => {
            format!("Add the fields to avro_schema.{originals}")
        }
        Finding::Undeclared => format!("Refresh the source's schema.{originals}"),
        Finding::LostInKey => {
            format!("Unset drop_partition_fields to keep them in the files.{entries}{originals}")
        }
        Finding::NoPartition if settings.has_confluent_folders => {
            "If these records do have a value, check the name in partition.field.name.".to_owned()
        }
        Finding::NoPartition => {
            "If these records do have a value, check the name in ${FIELD:...} or timestamp_field."
                .to_owned()
        }
        Finding::UnlikelyPartitionTime => {
            "Set timestamp_unit to the unit of these numbers: s, ms, us or ns.".to_owned()
        }
        Finding::UnlikelyTimestamp => {
            "A number is read in the unit of its type in avro_schema. If the source sends \
             another, make the field a long."
                .to_owned()
        }
        Finding::UnlikelyEmittedAt => "Have the source send milliseconds since 1970.".to_owned(),
        Finding::Clamped => "Queries that look for them must compare with that time.".to_owned(),
        Finding::Projected => "Set schema.compatibility to NONE to keep them.".to_owned(),
        Finding::Rounded => {
            "Unless they come from Protobuf, a string in column_types keeps them.".to_owned()
        }
        Finding::NotInSchema => "Have the producer add them to its schema.".to_owned(),
        Finding::NoTimestamp => "Have the producer set a timestamp.".to_owned(),
    }
}
