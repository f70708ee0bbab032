//! The result of work on a message or a schema.

/// An error ends a sentence that the caller starts, with the place of the message or the setting.
pub type Outcome<T> = Result<T, String>;
