//! `spec`: prints the settings, as Airbyte's message or as a list for a person.

use serde_json::Value;

use super::console::print_result;
use super::reporter::Reporter;
use crate::config;
use crate::error::Result;

const INDENT: &str = "    ";

pub fn run(reporter: &Reporter) -> Result<()> {
    match reporter {
        Reporter::Airbyte(output) => output.spec(config::spec()?),
        Reporter::Text(_) => print_result(&describe("", config::config_schema()?, None))?,
    }
    Ok(())
}

/// A paragraph for each setting of an object apart from `tag`, and for each inside those.
fn describe(prefix: &str, object: &Value, tag: Option<&str>) -> String {
    let mut text = String::new();
    let settings = object["properties"].as_object().into_iter().flatten();
    for (key, setting) in settings.filter(|(key, _)| Some(key.as_str()) != tag) {
        let name = format!("{prefix}{key}");
        let is_required = list(&object["required"]).any(|required| required == key);
        text += &paragraph(&name, setting, is_required);
        for branch in list(&setting["oneOf"]) {
            text += &describe_branch(&format!("{name}."), branch);
        }
        text += &describe(&format!("{name}[]."), &setting["items"], None);
    }
    text
}

/// One branch of a `oneOf`: the value of the tag that picks it, and below that its settings.
fn describe_branch(prefix: &str, branch: &Value) -> String {
    let tag = branch["required"][0].as_str().unwrap_or_default();
    let choice = &branch["properties"][tag]["enum"][0];
    let mut text = format!("{INDENT}{prefix}{tag} = {choice}\n");
    for line in describe(prefix, branch, Some(tag)).lines() {
        text += &format!("{INDENT}{INDENT}{line}\n");
    }
    text
}

fn paragraph(name: &str, setting: &Value, is_required: bool) -> String {
    let mut heading = name.to_owned();
    if is_required {
        heading += " (required)";
    }
    if let Some(choices) = setting.get("enum") {
        heading += &format!(", one of {choices}");
    }
    if let Some(default) = setting.get("default").filter(|value| *value != "") {
        heading += &format!(", by default {default}");
    }
    let html = setting.get("description").unwrap_or(&setting["title"]);
    let html = html.as_str().unwrap_or_default();
    let description = html.replace("<code>", "").replace("</code>", "");
    format!("{heading}\n{INDENT}{description}\n")
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
