//! `catalog`: turns a source's `discover` output into a configured catalog.

use std::io::{self, IsTerminal, Read};

use tracing::warn;

use super::arguments::CatalogArguments;
use super::console::print_result;
use crate::airbyte::configure_catalog;
use crate::config::decode_text;
use crate::error::{Error, Result};

pub fn run(arguments: &CatalogArguments) -> Result<()> {
    if io::stdin().is_terminal() {
        warn!(
            "Waiting for a source's discover output on stdin. Pipe it in, or paste it and press \
             Ctrl-D."
        );
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|error| {
        Error::system(format!("Stdin could not be read: {error}.")).caused_by(error)
    })?;
    let input = decode_text(bytes).map_err(|before| {
        let line = before.matches('\n').count() + 1;
        Error::config(format!(
            "The input is not UTF-8 text, at line {line}. Save it as UTF-8."
        ))
    })?;
    print_result(&configure_catalog(&input, &arguments.streams)?)
}
