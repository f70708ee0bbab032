//! Warns of values that were nulled, dropped or misplaced: by stream and column, with counts and a remedy.

use indexmap::IndexMap;
use tracing::warn;

use super::plan::{Plan, StreamPlan};
use crate::format::{META, RESCUED};
use crate::layout::DEFAULT_PARTITION;
use crate::telemetry::counted;
use crate::value::{ColumnCount, Finding};

/// For each stream and finding.
const MAX_COLUMNS: usize = 100;
/// An object with ids as keys must not use up the names that its stream's other columns need.
const MAX_PER_NESTED_OBJECT: usize = 20;
/// Past this many names in all, each stream and finding gets only a few.
const MANY_NAMES: usize = 20_000;
const FEW_COLUMNS: usize = 5;

#[derive(Default)]
pub struct ValueWarnings {
    by_stream: IndexMap<(usize, Finding), Columns>,
    names: usize,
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
    pub fn add(
        &mut self,
        ColumnCount {
            stream,
            finding,
            column,
            count,
        }: ColumnCount,
    ) {
        let columns = self.by_stream.entry((stream, finding)).or_default();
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

    /// Warns of the columns that are new since the last call.
    pub fn report_new(&mut self, plan: &Plan) {
        for (&(stream, finding), columns) in &mut self.by_stream {
            if columns.reported_columns < columns.named.len() {
                report(plan, stream, finding, columns, false);
            }
        }
    }

    /// Warns of all columns whose counts have not been given in full.
    pub fn report_totals(&mut self, plan: &Plan) {
        for (&(stream, finding), columns) in &mut self.by_stream {
            if columns.reported_total < columns.total() {
                report(plan, stream, finding, columns, true);
            }
        }
    }
}

fn report(plan: &Plan, stream: usize, finding: Finding, columns: &mut Columns, is_final: bool) {
    let skipped = if is_final {
        0
    } else {
        columns.reported_columns
    };
    let mut list: Vec<String> = columns
        .named
        .iter()
        .skip(skipped)
        .map(|(column, count)| format!("{column} ({count})"))
        .collect();
    if columns.others > 0 {
        list.push(format!("other fields ({})", columns.others));
    }
    columns.reported_columns = columns.named.len();
    columns.reported_total = columns.total();
    let stream = &plan.streams[stream];
    let (problem, remedy) = describe(finding, stream, plan.can_rescue);
    let (values, so_far) = (
        counted(columns.reported_total, "value"),
        if is_final { "" } else { " so far" },
    );
    let lead = if skipped > 0 { ", now also" } else { "" };
    warn!(
        "Stream {}: {values}{so_far} {problem}{lead}: {}. {remedy}",
        stream.name,
        list.join(", ")
    );
}

/// What happened to the values, and what to do about it.
fn describe(finding: Finding, stream: &StreamPlan, can_rescue: bool) -> (String, String) {
    let settings = &stream.settings;
    let is_supplied = settings.avro_schema.is_some();
    let originals = match (can_rescue, settings.rescue_column) {
        (false, _) => String::new(),
        (true, true) => format!(" The originals are in {RESCUED}."),
        (true, false) => " Set rescue_column to keep the originals.".to_owned(),
    };
    let entries = if settings.metadata_columns {
        format!(" {META}.changes marks the rows.")
    } else {
        String::new()
    };
    let (problem, remedy) = match finding {
        Finding::Unfit => {
            let schema = if is_supplied { "avro_schema" } else { "the source's schema" };
            ("did not fit the column's type and had to be nulled", format!("Correct the values, or the type in {schema}.{entries}{originals}"))
        }
        Finding::NotFinite => {
            ("came as NaN or Infinity and had to be nulled", format!("Have the source send text in their place to keep them.{entries}{originals}"))
        }
        Finding::Undeclared if is_supplied => {
            ("got no column, in fields that avro_schema does not declare", format!("Add the fields to avro_schema.{originals}"))
        }
        Finding::Undeclared => {
            ("got no column, in fields that its schema does not declare", format!("Refresh the source's schema.{originals}"))
        }
        Finding::LostInKey => (
            "had to be nulled or cut, since a key cannot hold a long text, an empty one, an object or an array",
            format!("Unset drop_partition_fields to keep them in the files.{entries}{originals}"),
        ),
        Finding::NoPartition => {
            let remedy = "If these records do have a value, check the name in ${FIELD:...} or timestamp_field.";
            return (format!("for the path came missing, empty or unreadable, and went to {DEFAULT_PARTITION}"), remedy.to_owned());
        }
        Finding::UnlikelyPartitionTime => (
            "for ${TIME:...} landed before 1973 or after 9999",
            "Set timestamp_unit to the unit of these numbers: s, ms, us or ns.".to_owned(),
        ),
        Finding::UnlikelyTimestamp => (
            "in timestamp columns landed before 1973 or after 9999",
            "A number is read in the unit of its type in avro_schema. If the source sends another, make the field a long.".to_owned(),
        ),
        Finding::UnlikelyEmittedAt => ("landed after 9999", "Have the source send milliseconds since 1970.".to_owned()),
    };
    (problem.to_owned(), remedy)
}
