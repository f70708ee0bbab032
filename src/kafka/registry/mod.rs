//! Fetches schemas from Schema Registry.
