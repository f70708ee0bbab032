//! The view of each key's latest row.

use super::columns::{Column, Columns, SqlType, UNION_TAG};
use super::partitions::type_at;
use super::sql::{Engine, Script, indented};
use super::table::Table;
use crate::config::Format;
use crate::format::{DATA, EXTRACTED_AT, RAW_ID};
use crate::schema::Type;

const DELETED_AT: &str = "_ab_cdc_deleted_at";
/// The view's own columns, which it does not show.
const RANK: &str = "_airbyte_rank";
const VERSION: &str = "_airbyte_version";

/// Returns whether there is a view.
pub fn write(engine: Engine, table: &Table, columns: &Columns, script: &mut Script) -> bool {
    if table.identity.primary_key.is_empty() {
        return false;
    }
    let values = Values {
        engine,
        table,
        columns,
    };
    let [table_name, view_name] =
        [&table.name, &table.current_name].map(|name| engine.name(&engine.catalog_name(name)));
    let mut key = Vec::new();
    for steps in &table.identity.primary_key {
        let Some(value) = values.find(steps) else {
            let field = steps.join(".");
            script.note(format!(
                "Warning: there is no view {view_name}, since the table lacks {field} of the \
                 primary key."
            ));
            return false;
        };
        key.push(value.sql);
    }
    // Nothing shows that two rows with no key are the same one.
    let has_no_key: Vec<String> = key.iter().map(|value| format!("{value} IS NULL")).collect();
    let key = key.join(", ");
    let (cursor, arrival) = (values.cursor(script), values.arrival(script));
    let deleted = values.deleted_at();

    let (mut rows, mut order, mut own_columns) =
        (table_name.clone(), Vec::new(), vec![engine.name(RANK)]);
    match (cursor, &deleted) {
        // A delete may hold only its key. It must still come after the rows that it deletes, and
        // before one that brings the key back.
        (Some(cursor), Some(deleted)) if !arrival.is_empty() => {
            let (version, arrival) = (engine.name(VERSION), arrival.join(", "));
            rows = format!(
                "(\n    SELECT *, CASE WHEN {cursor} IS NULL AND {deleted} IS NOT NULL\n      \
                 THEN max({cursor}) OVER (PARTITION BY {key} ORDER BY {arrival})\n      \
                 ELSE {cursor} END AS {version}\n    FROM {table_name}\n  ) AS versioned"
            );
            order.push(version.clone());
            own_columns.push(version);
        }
        (cursor, _) => order.extend(cursor),
    }
    order.extend(arrival);
    if order.is_empty() {
        script.note(format!(
            "Warning: nothing orders the rows, so {view_name} shows any one of a key's."
        ));
        order.push(key.clone());
    }
    let order: Vec<String> = order
        .iter()
        .map(|value| format!("{value} DESC NULLS LAST"))
        .collect();
    let shown = match engine {
        Engine::Duckdb => format!(" * EXCLUDE ({})", own_columns.join(", ")),
        _ => format!(
            "\n{}",
            indented(columns.all().map(|column| engine.name(&column.name)))
        ),
    };
    let is_alive = deleted
        .map(|deleted| format!(" AND {deleted} IS NULL"))
        .unwrap_or_default();
    script.add(format!(
        "CREATE OR REPLACE VIEW {view_name} AS\nSELECT{shown}\nFROM (\n  \
         SELECT *, row_number() OVER (\n    PARTITION BY {key}\n    ORDER BY {}\n  ) AS {rank}\n  \
         FROM {rows}\n) AS ranked\nWHERE ({rank} = 1 OR {}){is_alive}",
        order.join(", "),
        has_no_key.join(" AND "),
        rank = engine.name(RANK),
    ));
    true
}

/// Text with no zone is in UTC, whatever the session's zone is. A second zone fails the first cast.
pub fn duckdb_instant(text: &str) -> String {
    let endings = [" || '+00'", " || ' 00:00:00+00'", ""];
    let casts = endings.map(|ending| format!("TRY_CAST({text}{ending} AS TIMESTAMPTZ)"));
    format!("coalesce({})", casts.join(", "))
}

/// Finds a record's fields in a table's rows.
struct Values<'a> {
    engine: Engine,
    table: &'a Table<'a>,
    columns: &'a Columns,
}

struct Value {
    sql: String,
    is_text: bool,
}

impl Values<'_> {
    fn find(&self, steps: &[String]) -> Option<Value> {
        let (first, rest) = steps.split_first()?;
        let with_key = |key: &str| self.columns.all().find(|column| column.key == key);
        match with_key(first) {
            Some(column) => self.descend(self.column(column), column, rest),
            None => {
                let data = with_key(DATA).filter(|_| !self.table.dropped_fields.contains(first))?;
                self.descend(self.column(data), data, steps)
            }
        }
    }

    fn column(&self, column: &Column) -> String {
        let name = self.engine.name(&column.name);
        match (self.table.format, &column.kind) {
            (Format::Csv { options, .. }, SqlType::Text) if self.engine.is_trino() => {
                let null = self
                    .engine
                    .literal(options.null_text.as_deref().unwrap_or_default());
                format!("nullif({name}, {null})")
            }
            _ => name,
        }
    }

    fn descend(&self, sql: String, column: &Column, steps: &[String]) -> Option<Value> {
        let is_text = matches!(column.kind, SqlType::Text | SqlType::Json);
        match (&column.kind, steps) {
            (SqlType::Struct(members), []) if members.iter().all(Column::is_union_member) => {
                self.union_text(&sql, members)
            }
            (_, []) => Some(Value { sql, is_text }),
            (SqlType::Struct(fields), [first, rest @ ..]) => {
                let field = fields.iter().find(|field| field.key == *first)?;
                self.descend(
                    format!("{sql}.{}", self.engine.name(&field.name)),
                    field,
                    rest,
                )
            }
            _ if is_text => Some(Value {
                sql: self.in_json(&sql, steps)?,
                is_text,
            }),
            _ => None,
        }
    }

    /// The member of a union that is set, as text.
    fn union_text(&self, union: &str, members: &[Column]) -> Option<Value> {
        let is_plain = |member: &&Column| {
            member.name != UNION_TAG
                && !matches!(
                    member.kind,
                    SqlType::Struct(_) | SqlType::Array(_) | SqlType::Map(_)
                )
        };
        let text =
            |member: &Column| self.as_text(&format!("{union}.{}", self.engine.name(&member.name)));
        let texts: Vec<String> = members.iter().filter(is_plain).map(text).collect();
        (!texts.is_empty()).then(|| Value {
            sql: format!("coalesce({}, NULL)", texts.join(", ")),
            is_text: true,
        })
    }

    fn as_text(&self, sql: &str) -> String {
        match self.engine {
            Engine::Spark => format!("cast({sql} AS string)"),
            _ => format!("cast({sql} AS varchar)"),
        }
    }

    /// `None` if the engine has no way to write one of the steps.
    fn in_json(&self, json: &str, steps: &[String]) -> Option<String> {
        let step = |step: &String| match self.engine {
            _ if step.contains(char::is_control) => None,
            Engine::Spark => (!step.contains(['\'', '?'])).then(|| format!("['{step}']")),
            Engine::Duckdb => Some(format!(".{}", serde_json::Value::from(step.as_str()))),
            Engine::Athena | Engine::Trino => {
                Some(format!("[{}]", serde_json::Value::from(step.as_str())))
            }
        };
        let path = format!("${}", steps.iter().map(step).collect::<Option<String>>()?);
        let function = match self.engine {
            Engine::Spark => "get_json_object",
            Engine::Duckdb => "json_extract_string",
            Engine::Athena | Engine::Trino => "json_extract_scalar",
        };
        let value = |path: &str| format!("{function}({json}, {})", self.engine.literal(path));
        // Athena's guide says that its JSON reader puts keys in lower case. Trino's does not.
        let may_lose_case = self.engine == Engine::Athena
            && matches!(self.table.format, Format::Json { .. })
            && path.contains(char::is_uppercase);
        Some(if may_lose_case {
            format!(
                "coalesce({}, {})",
                value(&path),
                value(&path.to_lowercase())
            )
        } else {
            value(&path)
        })
    }

    /// As text, 10 would come before 9, and a time's zone would not count.
    fn comparable(&self, Value { sql, is_text }: Value, declared: Option<&Type>) -> String {
        match (declared, self.engine) {
            _ if !is_text => sql,
            // It may be a number or not. Zeros in front make numbers sort rightly as text.
            (None | Some(Type::Json(_)), _) => {
                let number = self.as_text(&format!("try_cast({sql} AS decimal(38,12))"));
                format!("coalesce(lpad({number}, 39, '0'), {})", self.as_text(&sql))
            }
            (Some(Type::Long), _) => format!("try_cast({sql} AS decimal(38,0))"),
            // A log position has more digits than a double holds.
            (Some(Type::Double), _) => format!("try_cast({sql} AS decimal(38,12))"),
            (Some(Type::Timestamp { .. }), Engine::Duckdb) => duckdb_instant(&sql),
            (Some(Type::Timestamp { .. }), Engine::Spark) => {
                format!("try_cast({sql} AS timestamp)")
            }
            (Some(Type::Timestamp { .. }), _) => {
                format!("try_cast(replace({sql}, 'T', ' ') AS timestamp(6) with time zone)")
            }
            _ => sql,
        }
    }

    fn cursor(&self, script: &mut Script) -> Option<String> {
        let steps = &self.table.identity.cursor;
        let value = self.find(steps);
        if value.is_none() && !steps.is_empty() {
            script.note(format!(
                "Warning: the table lacks the cursor {}, so a key's latest row is the one that \
                 came last.",
                steps.join(".")
            ));
        }
        // A column that column_types has made text still holds what the source declares.
        Some(self.comparable(value?, type_at(&self.table.columns.declared, steps)))
    }

    /// The order in which rows were extracted.
    fn arrival(&self, script: &mut Script) -> Vec<String> {
        if !self.table.has_metadata {
            script.note(
                "Without metadata_columns, it is left to chance which of two rows with the same \
                 key and cursor is the latest.",
            );
            return Vec::new();
        }
        let value = |(name, declared): (&str, Type)| {
            Some(self.comparable(self.find(&[name.to_owned()])?, Some(&declared)))
        };
        [(EXTRACTED_AT, Type::Long), (RAW_ID, Type::Text)]
            .into_iter()
            .filter_map(value)
            .collect()
    }

    /// `None` unless the stream is change data.
    fn deleted_at(&self) -> Option<String> {
        let columns = &self.table.columns;
        let is_declared = columns
            .declared
            .iter()
            .chain(&columns.stored)
            .any(|field| field.key == DELETED_AT);
        let value = self
            .find(&[DELETED_AT.to_owned()])
            .filter(|_| is_declared || columns.declared.is_empty())?;
        Some(match value {
            Value { sql, is_text: true } => format!("nullif({sql}, '')"),
            Value { sql, .. } => sql,
        })
    }
}
