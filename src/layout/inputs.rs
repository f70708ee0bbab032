//! What a stream's keys depend on.

use crate::config::StreamSettings;

#[derive(Clone, Copy)]
pub struct KeyInputs<'a> {
    pub bucket_path: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub sync_id: i64,
    /// Set if the records come from Kafka, whose variables the templates may then use.
    pub topic: Option<&'a str>,
    /// The steps to the stream's cursor field, if that is declared as a date or a timestamp.
    pub time_cursor: Option<&'a [String]>,
    pub settings: &'a StreamSettings,
    /// Such as `.csv.gz`.
    pub extension: &'a str,
    /// What `${YEAR}`, `${EPOCH}`, `{date}` and their like show. With `None`, which suits a run
    /// that never ends, each file shows the time at which it opens.
    pub date: Option<jiff::Timestamp>,
}

/// Where in a Kafka topic a file starts.
#[derive(Debug, Clone, Copy, Default)]
pub struct FileStart {
    pub partition: i32,
    pub offset: i64,
}

impl<'a> KeyInputs<'a> {
    /// The names of the stream that Airbyte's connector checks with.
    pub const SAMPLE_NAMESPACE: &'static str = "testing";
    pub const SAMPLE_NAME: &'static str = "test";

    /// A made-up stream.
    pub fn sample(
        bucket_path: &'a str,
        settings: &'a StreamSettings,
        extension: &'a str,
        date: Option<jiff::Timestamp>,
    ) -> Self {
        Self {
            bucket_path,
            namespace: Some(Self::SAMPLE_NAMESPACE),
            name: Self::SAMPLE_NAME,
            sync_id: 1,
            topic: None,
            time_cursor: None,
            settings,
            extension,
            date,
        }
    }
}
