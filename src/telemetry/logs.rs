//! Turns the connector's `tracing` events into lines of text.

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::secrets::redact;

/// Sends every later event at `LOG_LEVEL` or above to `sink`, without secrets.
pub fn start_logging(sink: impl Fn(Level, &str) + Send + Sync + 'static) {
    let name = std::env::var("LOG_LEVEL").unwrap_or_default();
    let level = parse_level(&name);
    // A program that embeds the connector may have a subscriber already, which then gets the
    // events.
    let _ = tracing::subscriber::set_global_default(subscriber(
        level.unwrap_or(LevelFilter::INFO),
        sink,
    ));
    if level.is_none() {
        tracing::warn!(
            "LOG_LEVEL is {name:?}, which is none of ERROR, WARN, INFO and DEBUG, so INFO is used."
        );
    }
}

/// Leaves out the events of libraries: the AWS SDK's hold credentials and signed headers.
pub fn subscriber(
    level: LevelFilter,
    sink: impl Fn(Level, &str) + Send + Sync + 'static,
) -> impl Subscriber {
    let own_events = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry()
        .with(own_events)
        .with(Lines(sink))
}

/// Takes the names of Airbyte's levels, and of Python's.
fn parse_level(name: &str) -> Option<LevelFilter> {
    match name.trim().to_ascii_uppercase().as_str() {
        "FATAL" | "CRITICAL" => Some(LevelFilter::ERROR),
        "WARNING" => Some(LevelFilter::WARN),
        "" => Some(LevelFilter::INFO),
        other => other.parse().ok(),
    }
}

struct Lines<F>(F);

impl<S: Subscriber, F: Fn(Level, &str) + 'static> Layer<S> for Lines<F> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| {
            // Writing to a `String` cannot fail.
            let _ = write!(line, "{value:?}");
        });
        (self.0)(*event.metadata().level(), &redact(&line));
    }
}
