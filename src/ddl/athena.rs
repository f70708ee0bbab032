//! An external table in Athena, with partition projection where the folders are times.

use super::columns::Columns;
use super::partitions::{Content, Partition, time_pattern};
use super::sql::{Engine, Script, backticked, hive_literal, is_plain};
use super::table::Table;
use super::{current, hive};
use crate::config::Format;
use crate::layout::{DEFAULT_PARTITION, Piece};

const ENGINE: Engine = Engine::Athena;
/// A record's own time can be any, and the time of a sync cannot be long ago. Athena looks into
/// each folder of the range that a query does not rule out.
const FIRST_YEAR_OF_RECORDS: i16 = 1970;
const FIRST_YEAR_OF_SYNCS: i16 = 2020;

type Properties = Vec<(String, String)>;

pub fn write(table: &Table, script: &mut Script) {
    let projection = projection(table);
    let partitions = match projection {
        Some(_) => table.partitions().collect(),
        None => table.hive_partitions(),
    };
    let columns = Columns::new(ENGINE, table, &partitions, script);
    if !hive::has_columns(table, &columns, script) {
        return;
    }
    hive::note_trinos_limits(ENGINE, table, script);
    note_names(table, &columns, script);
    let name = backticked(&table.name);
    let mut statement = format!(
        "CREATE EXTERNAL TABLE IF NOT EXISTS {name} (\n{}\n)",
        hive::column_list(ENGINE, columns.stored.iter())
    );
    if !partitions.is_empty() {
        statement += &format!(
            "\nPARTITIONED BY (\n{}\n)",
            hive::column_list(ENGINE, columns.partitions.iter())
        );
    }
    statement += &format!(
        "\n{}\nLOCATION {}",
        storage(table, &columns),
        hive_literal(&table.location)
    );
    let mut properties = projection.clone().unwrap_or_default();
    if matches!(table.format, Format::Csv { options, .. } if options.include_header) {
        properties.push((
            "skip.header.line.count".to_owned(),
            hive::header_lines(table).to_string(),
        ));
    }
    if !properties.is_empty() {
        statement += &format!("\nTBLPROPERTIES (\n{}\n)", hive::properties(&properties));
    }
    script.add(statement);
    current::write(ENGINE, table, &columns, script);
    if projection.is_some() {
        note_projection(table, script);
    } else if !partitions.is_empty() {
        script.note(
            "These partitions cannot be projected. Run MSCK REPAIR TABLE again after each sync \
             that adds one.",
        );
        if partitions
            .iter()
            .any(|partition| partition.name.contains(char::is_uppercase))
        {
            script.note(
                "Warning: MSCK REPAIR TABLE finds only folders whose labels are in lower case.",
            );
        }
        script.add(format!("MSCK REPAIR TABLE {name}"));
    }
}

fn storage(table: &Table, columns: &Columns) -> String {
    let serde = |class: &str, properties: &[(&str, String)], stored_as: &str| {
        let settings = match properties {
            [] => String::new(),
            _ => format!(
                "\nWITH SERDEPROPERTIES (\n{}\n)",
                hive::properties(properties)
            ),
        };
        format!("ROW FORMAT SERDE '{class}'{settings}\nSTORED AS {stored_as}")
    };
    match table.format {
        Format::Parquet(_) => "STORED AS PARQUET".to_owned(),
        Format::Avro(_) => {
            let schema = [(
                "avro.schema.literal",
                hive::avro_reader_schema(table, columns),
            )];
            serde(
                "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
                &schema,
                "AVRO",
            )
        }
        Format::Json { .. } => serde("org.openx.data.jsonserde.JsonSerDe", &[], "TEXTFILE"),
        Format::Csv { options, .. } => {
            let characters = [
                ("separatorChar", char::from(options.delimiter).to_string()),
                ("escapeChar", hive::CSV_ESCAPE.to_string()),
            ];
            serde(
                "org.apache.hadoop.hive.serde2.OpenCSVSerde",
                &characters,
                "TEXTFILE",
            )
        }
    }
}

fn note_names(table: &Table, columns: &Columns, script: &mut Script) {
    let names = columns
        .all()
        .map(|column| &column.name)
        .chain([&table.name]);
    let odd = crate::telemetry::listed(names.filter(|name| !is_plain(name)));
    if !odd.is_empty() {
        script.note(format!(
            "Warning: Athena supports only letters, digits and _ in a name, and may refuse these: \
             {odd}."
        ));
    }
}

fn first_year(table: &Table) -> i16 {
    if table.may_lack_time {
        FIRST_YEAR_OF_RECORDS
    } else {
        FIRST_YEAR_OF_SYNCS
    }
}

fn note_projection(table: &Table, script: &mut Script) {
    script.note(format!(
        "Partition projection finds the folders from {} to a year from now, and no others. Queries \
         that do not filter by partition are faster with a narrower range.",
        first_year(table)
    ));
    if table.may_lack_time {
        script.note(format!(
            "Warning: it does not find {DEFAULT_PARTITION}, where rows with no time go, such as \
             deletes that hold only their key. If the stream has those, label each folder like \
             dt=..., set projection.enabled to false, and run MSCK REPAIR TABLE after each sync."
        ));
    }
}

/// `None` unless Athena can count through the values of every partition.
fn projection(table: &Table) -> Option<Properties> {
    let last = table
        .folders
        .iter()
        .rposition(|folder| folder.partition.is_some())?;
    let mut properties = vec![("projection.enabled".to_owned(), "true".to_owned())];
    let mut template = table.location.clone();
    for folder in &table.folders[..=last] {
        match (&folder.partition, &folder.pieces[..]) {
            (None, [Piece::Text(fixed)]) => template += fixed,
            (None, _) => return None,
            (Some(partition), _) => {
                let name = partition.name.to_lowercase();
                let values = projected_values(partition, first_year(table))?.into_iter();
                properties
                    .extend(values.map(|(key, value)| (format!("projection.{name}.{key}"), value)));
                template.extend(partition.label.as_ref().map(|label| format!("{label}=")));
                template += &format!("${{{name}}}");
            }
        }
        template.push('/');
    }
    properties.push(("storage.location.template".to_owned(), template));
    Some(properties)
}

fn projected_values(partition: &Partition, first_year: i16) -> Option<Vec<(&'static str, String)>> {
    let Content::Time(pieces) = &partition.content else {
        return None;
    };
    let pattern = time_pattern(pieces)?;
    let range = match pattern.as_str() {
        "M" | "MM" => "1,12",
        "d" | "dd" => "1,31",
        "H" | "HH" => "0,23",
        _ => return projected_dates(pieces, pattern, first_year),
    };
    Some(vec![
        ("type", "integer".to_owned()),
        ("range", range.to_owned()),
        ("digits", pattern.len().to_string()),
    ])
}

/// Only a pattern that runs from the year down, with no gap, has one folder for each interval.
fn projected_dates(
    pieces: &[Piece],
    pattern: String,
    first_year: i16,
) -> Option<Vec<(&'static str, String)>> {
    let year = first_year.to_string();
    let mut fields = [
        ("yyyy", &*year, "YEARS"),
        ("MM", "01", "MONTHS"),
        ("dd", "01", "DAYS"),
        ("HH", "00", "HOURS"),
    ]
    .into_iter();
    let (mut first, mut unit) = (String::new(), "");
    for piece in pieces {
        if let Piece::Text(text) = piece {
            first += text;
            continue;
        }
        let (letters, lowest, interval) = fields.next()?;
        if time_pattern(std::slice::from_ref(piece))? != letters {
            return None;
        }
        first += lowest;
        unit = interval;
    }
    // A comma would end the range's first date.
    (!first.contains(',')).then(|| {
        vec![
            ("type", "date".to_owned()),
            ("format", pattern),
            ("range", format!("{first},NOW+1YEARS")),
            ("interval", "1".to_owned()),
            ("interval.unit", unit.to_owned()),
        ]
    })
}
