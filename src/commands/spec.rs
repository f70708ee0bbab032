use crate::config::SPEC;
use crate::failure::{Failure, Result};
use crate::protocol::Output;

pub fn run(output: &Output) -> Result<()> {
    output.spec(
        serde_json::from_str(SPEC)
            .map_err(|error| Failure::system(format!("The built-in spec is not valid JSON: {error}.")))?,
    );
    Ok(())
}
