use crate::airbyte::Output;
use crate::config::SPEC;
use crate::error::{Error, Result};

pub fn run(output: &Output) -> Result<()> {
    output.spec(serde_json::from_str(SPEC).map_err(|error| {
        Error::system(format!("The built-in spec is not valid JSON: {error}."))
    })?);
    Ok(())
}
