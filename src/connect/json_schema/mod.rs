//! Decodes the registry's JSON Schema messages.
