//! Cuts a template into text and variables.

/// A regular expression for the value of `${UUID}` and `{uuid}`.
pub const UUID_PATTERN: &str = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";

pub enum Segment<'a> {
    Text(&'a str),
    Variable {
        /// As it was typed, for messages.
        source: &'a str,
        name: &'a str,
        /// What follows the first colon.
        argument: Option<&'a str>,
        /// `${NAME}` or `$<NAME>`, as opposed to `{name}`.
        has_dollar: bool,
    },
}

pub fn split(mut rest: &str) -> Result<Vec<Segment<'_>>, String> {
    if rest.chars().any(char::is_control) {
        return Err("holds a line break or another control character. Remove it".to_owned());
    }
    let mut segments = Vec::new();
    while let Some((start, opener)) = ["${", "$<", "{"]
        .iter()
        .filter_map(|opener| Some((rest.find(opener)?, *opener)))
        .min()
    {
        let closer = if opener == "$<" { '>' } else { '}' };
        let length = rest[start..]
            .find(closer)
            .ok_or_else(|| format!("has a {opener} that no {closer} closes"))?;
        let source = &rest[start..=start + length];
        let inside = &source[opener.len()..length];
        let (name, argument) = inside
            .split_once(':')
            .map_or((inside, None), |(name, argument)| (name, Some(argument)));
        segments.extend([
            Segment::Text(&rest[..start]),
            Segment::Variable {
                source,
                name,
                argument,
                has_dollar: opener != "{",
            },
        ]);
        rest = &rest[start + source.len()..];
    }
    segments.push(Segment::Text(rest));
    Ok(segments)
}

/// Turns each run of slashes into one.
pub fn collapse_slashes(text: &str) -> String {
    let mut previous = '\0';
    text.chars()
        .filter(|&character| std::mem::replace(&mut previous, character) != '/' || character != '/')
        .collect()
}
