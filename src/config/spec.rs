//! The connector's spec, which is both Airbyte's settings form and the schema of a config.

use std::sync::LazyLock;

use serde_json::Value;

use crate::error::{Error, Result};

/// The contents of `spec/spec.json`. A test checks that it lists exactly the settings that are
/// read.
pub fn spec() -> Result<&'static Value> {
    static PARSED: LazyLock<Result<Value>> = LazyLock::new(|| {
        serde_json::from_str(include_str!("../../spec/spec.json"))
            .map_err(|error| Error::system("The built-in spec is not valid JSON.").caused_by(error))
    });
    PARSED.as_ref().map_err(Error::clone)
}

/// The JSON Schema of a whole config.
pub fn config_schema() -> Result<&'static Value> {
    Ok(&spec()?["connectionSpecification"])
}
