//! The settings of one transform or predicate.

use std::collections::BTreeMap;

use regex_lite::Regex;

use crate::connect::outcome::Outcome;

/// Reading a setting removes it, so those that are left at the end are unknown.
pub struct Options<'a> {
    /// Such as `transforms.mask.`.
    pub prefix: String,
    pub settings: &'a mut BTreeMap<String, String>,
    pub warnings: &'a mut Vec<String>,
}

impl Options<'_> {
    /// The setting's full name.
    pub fn name(&self, option: &str) -> String {
        format!("{}{option}", self.prefix)
    }

    /// A sentence about the setting that ends with `problem`.
    pub fn says(&self, option: &str, problem: &str) -> String {
        format!("The setting {} {problem}.", self.name(option))
    }

    pub fn warn(&mut self, option: &str, problem: &str) {
        self.warnings.push(self.says(option, problem));
    }

    /// Connect trims every setting.
    pub fn text(&mut self, option: &str) -> Option<String> {
        let text = self.settings.remove(&self.name(option))?;
        Some(text.trim().to_owned())
    }

    pub fn non_empty(&mut self, option: &str) -> Option<String> {
        self.text(option).filter(|text| !text.is_empty())
    }

    pub fn required(&mut self, option: &str, wanted: &str) -> Outcome<String> {
        self.non_empty(option)
            .ok_or_else(|| self.missing(option, wanted))
    }

    pub fn missing(&self, option: &str, wanted: &str) -> String {
        self.says(option, &format!("is missing or empty. Set it to {wanted}"))
    }

    pub fn list(&mut self, option: &str) -> Vec<String> {
        let text = self.text(option).unwrap_or_default();
        let items = text.split(',').map(str::trim);
        items
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// Upper and lower case are alike.
    pub fn choice<T: Copy>(&mut self, option: &str, choices: &[(&str, T)]) -> Outcome<Option<T>> {
        let text = self.text(option);
        text.map(|text| self.choose(option, &text, choices))
            .transpose()
    }

    pub fn choose<T: Copy>(&self, option: &str, text: &str, choices: &[(&str, T)]) -> Outcome<T> {
        let chosen = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen.map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            self.says(
                option,
                &format!("has {text:?}. Use one of {}", names.join(", ")),
            )
        })
    }

    pub fn flag(&mut self, option: &str) -> Outcome<Option<bool>> {
        self.choice(option, &[("true", true), ("false", false)])
    }

    /// The pattern as it was written, and one that matches only a whole text.
    pub fn regex(&mut self, option: &str) -> Outcome<(Regex, Regex)> {
        let pattern = self.required(option, "a regular expression")?;
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| {
                let problem = format!(
                    "is not a regular expression that can be used here ({error}). Write it \
                     without look-around, back-references, \\Q or \\p"
                );
                self.says(option, &problem)
            })
        };
        Ok((compile(&pattern)?, compile(&format!(r"\A(?:{pattern})\z"))?))
    }
}
