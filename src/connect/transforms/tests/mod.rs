mod comparison;
mod records;
mod settings;

use std::collections::BTreeMap;

use super::Transforms;
use crate::connect::Outcome;
use crate::testing::properties::messages::fits;

/// From `name=value` pairs with spaces between them. Also gives the warnings.
fn configured(settings: &str) -> Outcome<(Transforms, Vec<String>)> {
    let pairs = settings
        .split_whitespace()
        .map(|pair| pair.split_once('=').unwrap());
    let settings: BTreeMap<_, _> = pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let mut warnings = Vec::new();
    Ok((Transforms::new(settings, &mut warnings)?, warnings))
}

/// One step, with the alias `x`.
fn step(class: &str, options: &str) -> Outcome<(Transforms, Vec<String>)> {
    let options: Vec<_> = options
        .split_whitespace()
        .map(|option| format!("transforms.x.{option}"))
        .collect();
    configured(&format!(
        "transforms=x transforms.x.type={class} {}",
        options.join(" ")
    ))
}
