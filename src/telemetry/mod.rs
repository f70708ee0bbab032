//! Logs and progress, and the secrets that must stay out of them.

mod logs;
mod progress;
mod secrets;
mod wording;

pub use logs::start_logging;
#[cfg(test)]
pub use logs::subscriber;
pub use progress::{Bottleneck, Progress};
pub use secrets::{hide_secret, hide_token, redact};
pub use wording::{Examples, counted, listed, on_one_line, shortened};
