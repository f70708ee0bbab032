//! Finds date patterns that are valid, and probably not what was meant.

use super::template::{self, Segment};
use super::time_pattern::from_strftime;

const HOURS: &str = "HhKk";
const MONTHS: &str = "ML";
const YEARS: &str = "yYu";
const NOT_STRFTIME: &str = "strftime's % codes are not understood, and stay in the key as text";

#[derive(Debug, PartialEq, Eq)]
pub struct Slip {
    pub pattern: String,
    pub likely: String,
    pub reasons: Vec<&'static str>,
}

/// A run of one pattern letter, or text.
struct PatternPiece {
    /// Which of the template's patterns it is in.
    pattern: usize,
    text: String,
    letter: Option<char>,
    reason: Option<&'static str>,
}

/// The slips in the date patterns of a path, and then in those of a file name.
pub fn find(path: &str, file_name: &str) -> Vec<Slip> {
    let variables = letters_of_variables(path);
    let path_patterns = patterns(path);
    let mut slips = bare_strftime(path);
    slips.extend(find_together(&path_patterns, &variables));
    let path_pieces = path_patterns.iter().flat_map(|pattern| split(0, pattern));
    let in_path: String = path_pieces
        .filter_map(|piece| piece.letter)
        .chain(variables.chars())
        .collect();
    slips.extend(find_together(&patterns(file_name), &in_path));
    slips
}

fn segments(template: &str) -> impl Iterator<Item = Segment<'_>> {
    template::split(template).into_iter().flatten()
}

/// The arguments of the `${TIME:...}` or `{date:...}` variables.
fn patterns(template: &str) -> Vec<&str> {
    let pattern = |segment| match segment {
        Segment::Variable {
            name: "TIME" | "date",
            argument,
            ..
        } => argument,
        _ => None,
    };
    segments(template).filter_map(pattern).collect()
}

/// The pattern letters for which a path has a variable of their own.
fn letters_of_variables(path: &str) -> String {
    let letter = |segment| match segment {
        Segment::Variable { name: "HOUR", .. } => Some('H'),
        Segment::Variable { name: "MONTH", .. } => Some('M'),
        _ => None,
    };
    segments(path).filter_map(letter).collect()
}

/// A strftime format that stands in the path's text, outside any variable.
fn bare_strftime(path: &str) -> Vec<Slip> {
    let slip = |segment| {
        let Segment::Text(text) = segment else {
            return None;
        };
        // Without a year, the % is more likely that of an escape such as %20.
        text.find("%Y")
            .or_else(|| text.find("%y"))
            .or_else(|| text.find("%F"))?;
        let (start, last) = (text.find('%')?, text.rfind('%')?);
        let pattern = text.get(start..last + 2)?;
        let likely = format!("${{TIME:{}}}", from_strftime(pattern)?);
        Some(Slip {
            pattern: pattern.to_owned(),
            likely,
            reasons: vec![NOT_STRFTIME],
        })
    };
    segments(path).filter_map(slip).collect()
}

/// Reads a template's patterns as one. `elsewhere` has the letters of the rest of the key.
fn find_together(patterns: &[&str], elsewhere: &str) -> Vec<Slip> {
    let mut pieces: Vec<PatternPiece> = patterns
        .iter()
        .enumerate()
        .flat_map(|(index, pattern)| split(index, pattern))
        .collect();
    correct(&mut pieces, elsewhere);
    let slip = |(index, &pattern): (usize, &&str)| {
        let own = || pieces.iter().filter(|piece| piece.pattern == index);
        let mut reasons: Vec<_> = own().filter_map(|piece| piece.reason).collect();
        reasons.dedup();
        (!reasons.is_empty()).then(|| Slip {
            pattern: pattern.to_owned(),
            likely: own().map(|piece| &*piece.text).collect(),
            reasons,
        })
    };
    patterns.iter().enumerate().filter_map(slip).collect()
}

fn split(index: usize, pattern: &str) -> Vec<PatternPiece> {
    let translated = from_strftime(pattern);
    let mut rest = translated.as_deref().unwrap_or(pattern);
    let mut pieces = Vec::new();
    let mut push = |text: String, letter, reason| {
        pieces.push(PatternPiece {
            pattern: index,
            text,
            letter,
            reason,
        })
    };
    if translated.is_some() {
        push(String::new(), None, Some(NOT_STRFTIME));
    }
    while let Some(first) = rest.chars().next() {
        let word = rest
            .find(|character: char| !character.is_ascii_alphabetic())
            .unwrap_or(rest.len());
        let is_label = word > 0 && rest[word..].starts_with('=');
        let length = match first {
            '\'' => rest[1..].find('\'').map_or(rest.len(), |end| end + 2),
            _ if is_label => word,
            _ => rest.len() - rest.trim_start_matches(first).len(),
        };
        let text = &rest[..length];
        if is_label {
            push(
                format!("'{text}'"),
                None,
                Some("a word without quotes is read as pattern letters"),
            );
        } else {
            push(
                text.to_owned(),
                first.is_ascii_alphabetic().then_some(first),
                None,
            );
        }
        rest = &rest[length..];
    }
    pieces
}

fn correct(pieces: &mut [PatternPiece], elsewhere: &str) {
    let mut fields: Vec<&mut PatternPiece> = pieces
        .iter_mut()
        .filter(|piece| piece.letter.is_some())
        .collect();
    let mut letters: String = fields.iter().filter_map(|field| field.letter).collect();
    // Minutes go first, since a month that they turn into bears on the other letters.
    for rules in [minute_slip, other_slip] {
        for (index, field) in fields.iter_mut().enumerate() {
            let context = Context {
                before: &letters[..index],
                after: &letters[index + 1..],
                elsewhere,
            };
            if let Some((meant, reason)) = rules(
                char::from(letters.as_bytes()[index]),
                field.text.len(),
                &context,
            ) {
                letters.replace_range(index..=index, &meant[..1]);
                field.text = meant;
                field.reason = Some(reason);
            }
        }
    }
}

/// The other pattern letters of the template, one for each field.
struct Context<'a> {
    before: &'a str,
    after: &'a str,
    elsewhere: &'a str,
}

impl Context<'_> {
    fn has(&self, letters: &str) -> bool {
        self.before
            .chars()
            .chain(self.after.chars())
            .any(|letter| letters.contains(letter))
    }

    fn follows(&self, letters: &str) -> bool {
        self.before.ends_with(|letter| letters.contains(letter))
    }
}

type Correction = Option<(String, &'static str)>;

fn minute_slip(letter: char, count: usize, context: &Context) -> Correction {
    let has_hour =
        context.elsewhere.contains(|letter| HOURS.contains(letter)) || context.has(HOURS);
    let is_in_a_date = !context.follows(HOURS)
        && (context.follows(YEARS) || context.after.starts_with(['y', 'Y', 'd', 'D']));
    match letter {
        'm' if !has_hour || is_in_a_date => Some(("M".repeat(count), "m is the minute")),
        'M' if count <= 2 && context.follows(HOURS) && !context.after.starts_with('d') => {
            Some(("m".repeat(count), "M is the month"))
        }
        _ => None,
    }
}

fn other_slip(letter: char, count: usize, context: &Context) -> Correction {
    match letter {
        // Three letters show that the day of the year is meant.
        'D' if count <= 2 && (context.has(MONTHS) || context.elsewhere.contains('M')) => {
            Some(("d".repeat(count), "D is the day of the year"))
        }
        'h' | 'K' if !context.has("a") => Some((
            "H".repeat(count),
            "without a, a 12-hour clock mixes morning and evening",
        )),
        'S' if count == 2 && context.follows("m") => {
            Some(("ss".to_owned(), "S is the fraction of a second"))
        }
        'y' | 'Y' | 'u' if context.has("w") && !context.has("MLdDx") => Some((
            "x".repeat(count),
            "around New Year, a week's year is not the calendar year",
        )),
        'x' if context.has(MONTHS) && !context.has("w") => {
            Some(("y".repeat(count), "x is the year of the ISO week"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn likely(source: &str) -> Vec<String> {
        find(source, "")
            .into_iter()
            .map(|slip| slip.likely)
            .collect()
    }

    #[test]
    fn each_kind_of_slip_is_corrected() {
        for (pattern, meant) in [
            ("%Y-%m-%d", "yyyy-MM-dd"),
            ("day=%F", "'day'=yyyy-MM-dd"),
            ("YYYY-MM-DD", "YYYY-MM-dd"),
            ("yyyy-mm-DD", "yyyy-MM-dd"),
            ("yyyy-mm-dd/HH:mm", "yyyy-MM-dd/HH:mm"),
            ("dd.mm.yyyy HH", "dd.MM.yyyy HH"),
            ("yyyy/MM/dd/hh", "yyyy/MM/dd/HH"),
            ("yyyyMMddHHMMSS", "yyyyMMddHHmmss"),
            ("mm-dd-yyyy/HH", "MM-dd-yyyy/HH"),
            ("day=dd", "'day'=dd"),
            ("yyyy-'W'ww", "xxxx-'W'ww"),
            ("xxxx-MM", "yyyy-MM"),
        ] {
            assert_eq!(likely(&format!("a/${{TIME:{pattern}}}/")), [meant]);
        }
        assert_eq!(likely("m=${TIME:MM}/d=${TIME:DD}"), ["dd"]);
        assert_eq!(likely("${MONTH}/${TIME:DD}"), ["dd"]);
        assert_eq!(likely("d/%Y/%m/%d/"), ["${TIME:yyyy/MM/dd}"]);
        assert_eq!(likely("{date:yyyy_mm}"), ["yyyy_MM"]);
    }

    #[test]
    fn a_right_pattern_has_no_slip() {
        for source in [
            "${TIME:'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH}",
            "${TIME:yyyy/DDD}${TIME:'mm DD hh'}",
            "${TIME:yyyy-MM-dd'T'HH:mm:ss.SSS}",
            "h=${TIME:HH}/m=${TIME:mm}",
            "${TIME:hh a}/${TIME:xxxx-ww}/${TIME:h 'o''clock'}",
            "{date}{date:yyyy_MM}",
        ] {
            assert_eq!(likely(source), [""; 0], "{source}");
        }
        assert_eq!(find("${HOUR}/", "{date:mm}"), []);
        assert_eq!(find("${TIME:yyyy/MM/dd/HH}/", "{date:mm}"), []);
        assert_eq!(likely("a%20b/${TIME:HH/MM-dd}"), [""; 0]);
    }
}
