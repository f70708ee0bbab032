//! What a stream's keys depend on.

use crate::config::StreamSettings;

#[derive(Clone, Copy)]
pub struct KeyInputs<'a> {
    pub bucket_path: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub sync_id: i64,
    /// The steps to the stream's cursor field, if that is declared as a date or a timestamp.
    pub time_cursor: Option<&'a [String]>,
    pub settings: &'a StreamSettings,
    /// Such as `.csv.gz`.
    pub extension: &'a str,
    pub started_at: jiff::Timestamp,
}
