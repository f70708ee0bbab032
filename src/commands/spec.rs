use serde_json::Value;

use super::console::print_result;
use super::reporter::Reporter;
use crate::config::SPEC;
use crate::error::{Error, Result};

pub fn run(reporter: &Reporter) -> Result<()> {
    let spec: Value = serde_json::from_str(SPEC)
        .map_err(|error| Error::system(format!("The built-in spec is not valid JSON: {error}.")))?;
    match reporter {
        Reporter::Airbyte(output) => output.spec(spec),
        Reporter::Text(_) => print_result(&describe("", &spec["connectionSpecification"]))?,
    }
    Ok(())
}

/// A paragraph for each setting of an object, and for each inside those.
fn describe(prefix: &str, object: &Value) -> String {
    let mut text = String::new();
    for (key, setting) in object["properties"].as_object().into_iter().flatten() {
        let is_required = object["required"]
            .as_array()
            .is_some_and(|keys| keys.iter().any(|name| name == key));
        let mut heading = format!("{prefix}{key}");
        heading.extend(is_required.then_some(" (required)"));
        heading.extend(
            setting
                .get("enum")
                .map(|choices| format!(", one of {choices}")),
        );
        heading.extend(
            setting
                .get("default")
                .filter(|value| *value != "")
                .map(|value| format!(", by default {value}")),
        );
        let description = setting
            .get("description")
            .unwrap_or(&setting["title"])
            .as_str()
            .unwrap_or_default();
        text += &format!(
            "{heading}\n    {}\n",
            description.replace("<code>", "").replace("</code>", "")
        );
        for option in setting["oneOf"].as_array().into_iter().flatten() {
            text += &describe(&format!("{prefix}{key}."), option);
        }
        text += &describe(&format!("{prefix}{key}[]."), &setting["items"]);
    }
    text
}
