//! A piece of a key, as a reader of the files sees it.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// The value of the record's field of this name.
    Field(String),
    /// One run of a date pattern's letters, such as `yyyy`.
    RecordTime(String),
    RunTime(String),
    /// A number or an id that says nothing of the records.
    Other,
}
