//! Tells what a line of Airbyte's protocol means.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use super::catalog::StreamIndex;
use super::coverage::Coverage;
use crate::error::{Error, Result};
use crate::json::{Json, Kind, MAX_DEPTH, Scanner, SyntaxError, SyntaxErrorKind, text};
use crate::pipeline::{Scope, StreamId};
use crate::telemetry::shortened;
use crate::value::{Change, Record, epoch_nanos, integer};

pub enum Message<'a> {
    Record {
        stream: StreamId,
        record: Record<'a>,
        /// In socket mode, it ties the record to its STATE.
        partition_id: Option<Json<'a>>,
        /// Its `emitted_at`, as it was written.
        time: Option<Json<'a>>,
        file: Option<Box<FileReference>>,
    },
    Other(Notice),
    Blank,
}

/// A line that is no record.
pub enum Notice {
    State(State),
    /// `None` is a stream that is not in the catalog.
    Status(Option<StreamId>, Status),
    /// With the source's own message.
    SourceFailed(String),
    /// What a source prints for this command, in place of records.
    OtherCommand(&'static str),
    /// A message that means nothing to a destination, such as a log line.
    Ignored,
    /// It may be a message of a later version of the protocol.
    UnknownType,
    /// Text that is no message.
    Stray,
}

pub struct State {
    pub scope: Scope,
    /// The STATE as a compact JSON object, without its `destinationStats`.
    pub object: Vec<u8>,
    pub coverage: Box<Coverage>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Running,
    Complete,
    Incomplete,
}

/// A staged file that goes to the bucket byte for byte.
pub struct FileReference {
    pub staged: PathBuf,
    pub relative_path: String,
    /// Whether its record is written too.
    pub has_row: bool,
}

impl StreamIndex {
    pub fn decode<'a>(
        &self,
        line: &'a str,
        scanner: &'a mut Scanner,
        now_millis: i64,
    ) -> Result<Message<'a>> {
        let line = if line.starts_with('{') {
            line
        } else {
            line.trim_start_matches(|first: char| first.is_whitespace() || first == '\u{feff}')
        };
        if !line.starts_with('{') {
            return not_a_message(line);
        }
        let scanned = scanner
            .scan(line, MAX_DEPTH)
            .map_err(|error| malformed(line, error))?;
        let [kind, record] = pick(scanned.root, |key| match key {
            b"type" => Some(0),
            b"record" => Some(1),
            _ => None,
        });
        match &*kind.map(Json::name).unwrap_or_default() {
            b"RECORD" => self.record(
                required(record, "record")?,
                scanned.has_non_finite,
                now_millis,
            ),
            b"STATE" => Ok(Message::Other(
                self.state(required(scanned.root.get("state"), "state")?),
            )),
            b"TRACE" => {
                let trace = scanned.root.get("trace");
                Ok(Message::Other(
                    trace.map_or(Notice::UnknownType, |trace| self.trace(trace)),
                ))
            }
            // Skipping it as an unknown message would lose a row.
            other if record.is_some() && is_like_record(other) => Err(bad(
                "the message holds a record, but its \"type\" is not \"RECORD\"",
            )),
            other => Ok(Message::Other(other_message(other, scanned.root))),
        }
    }

    #[inline]
    fn record<'a>(
        &self,
        record: Json<'a>,
        has_non_finite: bool,
        now_millis: i64,
    ) -> Result<Message<'a>> {
        let [
            name,
            namespace,
            data,
            time,
            meta,
            reference,
            legacy_file,
            partition_id,
        ] = pick(record, |key| match key {
            b"stream" => Some(0),
            b"namespace" => Some(1),
            b"data" => Some(2),
            b"emitted_at" => Some(3),
            b"meta" => Some(4),
            b"file_reference" => Some(5),
            b"file" => Some(6),
            b"partition_id" => Some(7),
            _ => None,
        });
        let name = name
            .filter(|name| name.kind() == Kind::String)
            .ok_or_else(|| bad("the record names no \"stream\""))?;
        let stream = self
            .named(namespace, name)
            .ok_or_else(|| unknown_stream(namespace, name))?;
        let file = match (reference.filter(|_| stream.includes_files), legacy_file) {
            (Some(file), _) => Some(file_reference(
                file,
                "staging_file_url",
                "source_file_relative_path",
                true,
            )?),
            (None, Some(file)) => Some(file_reference(
                file,
                "file_url",
                "file_relative_path",
                false,
            )?),
            (None, None) => None,
        };
        let emitted_at = match time {
            None => now_millis,
            Some(time) => emitted_millis(time).ok_or_else(|| {
                bad("the record's \"emitted_at\" is not a number of milliseconds")
            })?,
        };
        // A legacy transfer writes no row, so it needs no data.
        let data = required(data.or(legacy_file), "data")?;
        let changes = meta
            .and_then(|meta| meta.get("changes"))
            .map(read_changes)
            .unwrap_or_default();
        Ok(Message::Record {
            stream: stream.id,
            partition_id,
            time,
            record: Record {
                is_delete: false,
                data,
                emitted_at,
                changes,
                has_non_finite,
                row: None,
            },
            file,
        })
    }

    fn state(&self, state: Json) -> Notice {
        let scope = match state.get("type") {
            Some(kind) if kind.is("STREAM") => self
                .described(state.get("stream"))
                .map_or(Scope::Unknown, Scope::Stream),
            _ => Scope::All,
        };
        let mut object = Vec::with_capacity(state.raw_bytes().len());
        object.push(b'{');
        for (key, value) in state
            .members()
            .filter(|(key, _)| !key.is("destinationStats"))
        {
            text::push_member(key, value, &mut object);
        }
        text::close(b'}', &mut object);
        Notice::State(State {
            scope,
            object,
            coverage: Box::new(Coverage::of(state)),
        })
    }

    fn trace(&self, trace: Json) -> Notice {
        let word = |parent: Option<Json<'_>>, key| {
            parent
                .and_then(|parent| parent.get(key))
                .map(|word| word.name().into_owned())
                .unwrap_or_default()
        };
        match &word(Some(trace), "type")[..] {
            b"ERROR" => Notice::SourceFailed(error_message(trace)),
            b"STREAM_STATUS" => {
                let body = trace.get("stream_status");
                let status = match &word(body, "status")[..] {
                    b"COMPLETE" => Status::Complete,
                    b"INCOMPLETE" => Status::Incomplete,
                    _ => Status::Running,
                };
                Notice::Status(self.described(body), status)
            }
            _ => Notice::Ignored,
        }
    }
}

/// What an ERROR trace says, to end a sentence such as "the source failed with".
pub fn error_message(trace: Json) -> String {
    const MAX_CHARACTERS: usize = 2000;
    let text = |key| {
        trace
            .get("error")?
            .get(key)?
            .text()
            .filter(|text| !text.trim().is_empty())
    };
    match text("message").or_else(|| text("internal_message")) {
        Some(message) => format!("\"{}\"", shortened(message.trim(), MAX_CHARACTERS)),
        None => "an error that has no message".to_owned(),
    }
}

/// A line of plain JSON may have a `type` too, so a message must also have the member that its type
/// calls for.
fn other_message(kind: &[u8], line: Json) -> Notice {
    let (member, message) = match kind {
        b"LOG" => ("log", Notice::Ignored),
        b"CONTROL" => ("control", Notice::Ignored),
        b"SPEC" => ("spec", Notice::OtherCommand("spec")),
        b"CONNECTION_STATUS" => ("connectionStatus", Notice::OtherCommand("check")),
        b"CATALOG" => ("catalog", Notice::OtherCommand("discover")),
        [_, ..]
            if kind
                .iter()
                .all(|byte| byte.is_ascii_uppercase() || *byte == b'_') =>
        {
            return Notice::UnknownType;
        }
        _ => return Notice::Stray,
    };
    if line.get(member).is_some() {
        message
    } else {
        Notice::UnknownType
    }
}

#[inline]
fn emitted_millis(time: Json) -> Option<i64> {
    /// PyAirbyte's cached route sends seconds. As milliseconds, these would be in early 1970.
    const SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;
    let in_millis =
        |unit_nanos| i64::try_from(epoch_nanos(time, unit_nanos)?.div_euclid(1_000_000)).ok();
    let millis = integer(time).ok().or_else(|| in_millis(1_000_000))?;
    if SECONDS.contains(&millis) {
        in_millis(1_000_000_000)
    } else {
        Some(millis)
    }
}

/// No type, or `RECORD` in another case or with stray characters around it.
fn is_like_record(kind: &[u8]) -> bool {
    let letters: Vec<u8> = kind
        .iter()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .map(u8::to_ascii_uppercase)
        .collect();
    matches!(&letters[..], b"" | b"RECORD")
}

/// The last value of each key that `place` knows, in one pass. Null counts as absent.
#[inline(always)]
fn pick<const N: usize>(
    object: Json<'_>,
    place: impl Fn(&[u8]) -> Option<usize>,
) -> [Option<Json<'_>>; N] {
    let mut values = [None; N];
    for (key, value) in object.members() {
        if let Some(place) = place(&key.name()) {
            values[place] = (!value.is_null()).then_some(value);
        }
    }
    values
}

#[inline]
fn required<'a>(value: Option<Json<'a>>, key: &str) -> Result<Json<'a>> {
    value
        .filter(|value| value.kind() == Kind::Object)
        .ok_or_else(|| {
            bad(&format!(
                "the message's \"{key}\" is missing, or is not an object"
            ))
        })
}

fn read_changes(changes: Json) -> Vec<Change> {
    let read = |change: Json| {
        let text = |key| {
            change
                .get(key)
                .and_then(Json::text)
                .map(Cow::into_owned)
                .unwrap_or_default()
        };
        Change {
            field: text("field"),
            change: text("change").into(),
            reason: text("reason").into(),
        }
    };
    changes
        .children()
        .filter(|change| change.kind() == Kind::Object)
        .map(read)
        .collect()
}

fn file_reference(
    file: Json,
    staged: &str,
    relative: &str,
    has_row: bool,
) -> Result<Box<FileReference>> {
    let text = |key| {
        file.get(key)
            .and_then(Json::text)
            .ok_or_else(|| bad(&format!("the record's file has no \"{key}\"")))
    };
    let staged = text(staged)?;
    let staged = staged.strip_prefix("file://").unwrap_or(&staged).into();
    Ok(Box::new(FileReference {
        staged,
        relative_path: text(relative)?.into_owned(),
        has_row,
    }))
}

/// A line that does not start with `{`.
fn not_a_message<'a>(line: &str) -> Result<Message<'a>> {
    if line.contains("\"RECORD\"") {
        return Err(bad(
            "other text stands in front of a RECORD. Each line must be one message, with no list \
             or print around it",
        ));
    }
    if is_utf_16(line) {
        return Err(utf_16());
    }
    // The first bytes of gzip and zstd, after the repair of invalid UTF-8.
    if line.starts_with("\u{1f}\u{fffd}\u{8}") || line.starts_with("(\u{fffd}/\u{fffd}") {
        return Err(Error::system(
            "the input is compressed. Decompress it on its way to the connector.",
        ));
    }
    Ok(if line.is_empty() {
        Message::Blank
    } else {
        Message::Other(Notice::Stray)
    })
}

fn is_utf_16(line: &str) -> bool {
    line.contains("\"\0t\0y\0p\0e\0\"")
}

fn utf_16() -> Error {
    Error::system("the input is UTF-16, as PowerShell's > writes it. Save it as UTF-8.")
}

/// Never quotes the line, which may hold personal data or a secret.
fn malformed(line: &str, error: SyntaxError) -> Error {
    if is_utf_16(line) {
        return utf_16();
    }
    let hint = if error.kind == SyntaxErrorKind::Cut {
        "; the source may have stopped in mid-line, or spread a message over several lines"
    } else {
        ""
    };
    bad(&format!(
        "the line is not valid JSON: {}, at byte {}{hint}",
        error.kind,
        error.offset + 1
    ))
}

#[cold]
fn bad(problem: &str) -> Error {
    Error::system(format!(
        "{problem}. Fix the source's output, and run the sync again."
    ))
}

fn unknown_stream(namespace: Option<Json>, name: Json) -> Error {
    let namespace = namespace.map_or("no namespace".to_owned(), |namespace| {
        format!("the namespace {}", namespace.raw())
    });
    Error::system(format!(
        "the record is of the stream {} with {namespace}, which matches no one stream of the \
         catalog. Add it to the catalog or refresh the connection's schema; if several have that \
         name, the record needs its namespace.",
        name.raw()
    ))
}
