//! Resolves the placeholders of Kafka's config providers, which keep secrets out of a config.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value};

use super::file::SettingsFile;
use crate::config::JsonFile;
use crate::error::{Error, Result};

/// A worker names its providers as it likes. This gives each the usual name of its class.
pub fn rename_aliases(
    config: &mut Map<String, Value>,
    worker: &mut Map<String, Value>,
) -> Result<()> {
    let class_of = |(key, class): (&String, &Value)| {
        let alias = key
            .strip_prefix("config.providers.")?
            .strip_suffix(".class")?;
        Some((
            format!("${{{alias}:"),
            (key.clone(), class.as_str()?.trim().to_owned()),
        ))
    };
    let aliases: BTreeMap<_, _> = worker.iter().chain(&*config).filter_map(class_of).collect();
    for (key, value) in config.iter_mut().chain(worker) {
        let Value::String(text) = value else { continue };
        for (start, (setting, class)) in aliases
            .iter()
            .filter(|(start, _)| text.contains(*start))
            .collect::<Vec<_>>()
        {
            let usual = match class.rsplit('.').next().unwrap_or_default() {
                "FileConfigProvider" => "${file:",
                "DirectoryConfigProvider" => "${directory:",
                "EnvVarConfigProvider" => "${env:",
                _ => {
                    return Err(Error::config(format!(
                        "The setting {key} needs the provider of {setting}, {class}, which this \
                         release lacks. Give the value as ${{env:NAME}} or ${{file:PATH:KEY}}."
                    )));
                }
            };
            *text = text.replace(start, usual);
        }
    }
    Ok(())
}

/// Resolves every text in `value`, which belongs to the setting `key`.
pub fn resolve(key: &str, value: &mut Value) -> Result<()> {
    match value {
        Value::String(text) => {
            let resolved = resolve_text(text);
            *text = resolved.map_err(|error| error.at(format!("In the setting {key}")))?;
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| resolve(key, item))?,
        Value::Object(members) => members
            .values_mut()
            .try_for_each(|member| resolve(key, member))?,
        _ => {}
    }
    Ok(())
}

/// Other placeholders, such as `${FIELD:name}`, stay as they are.
fn resolve_text(mut rest: &str) -> Result<String> {
    let mut resolved = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        let Some((placeholder, after)) = after.split_once('}') else {
            break;
        };
        resolved.push_str(before);
        match look_up(placeholder)? {
            Some(value) => resolved.push_str(&value),
            None => resolved.push_str(&format!("${{{placeholder}}}")),
        }
        rest = after;
    }
    Ok(resolved + rest)
}

fn look_up(placeholder: &str) -> Result<Option<String>> {
    let unresolved = |problem: String| Error::config(format!("${{{placeholder}}} {problem}."));
    let path_and_name = |rest| {
        let parts = str::rsplit_once(rest, ':');
        parts.ok_or_else(|| unresolved("must have a path, a colon and a name".to_owned()))
    };
    let value = match placeholder.split_once(':') {
        Some(("env", name)) => std::env::var(name.trim_start_matches(':'))
            .map_err(|_| unresolved("names a variable that is not set. Set it".to_owned()))?,
        Some(("file", rest)) => {
            let (path, name) = path_and_name(rest)?;
            let file = JsonFile {
                role: "provider's",
                named_by: "${file:",
                path: Path::new(path),
            };
            match SettingsFile::read(&file)?.settings.shift_remove(name) {
                Some(Value::String(text)) => text,
                Some(other) => other.to_string(),
                None => {
                    return Err(unresolved(format!(
                        "names {name}, which {path} lacks. Add it"
                    )));
                }
            }
        }
        Some(("directory", rest)) => {
            let (folder, name) = path_and_name(rest)?;
            let path = Path::new(folder).join(name);
            let file = JsonFile {
                role: "provider's",
                named_by: "${directory:",
                path: &path,
            };
            file.read_text()?.trim_end_matches(['\r', '\n']).to_owned()
        }
        // Our own placeholders are in upper case.
        Some((provider, _))
            if provider.starts_with(|first: char| first.is_ascii_lowercase())
                && provider.chars().all(|next| next.is_ascii_alphanumeric()) =>
        {
            return Err(Error::config(format!(
                "{provider} is a config provider that this release lacks. Give the value as \
                 ${{env:NAME}} or ${{file:PATH:KEY}}."
            )));
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}
