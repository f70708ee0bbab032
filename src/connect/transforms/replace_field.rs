//! ReplaceField: drops and renames fields.

use foldhash::{HashMap, HashSet};

use super::edit::{Edit, Metadata};
use super::options::Options;
use super::structs;
use crate::connect::outcome::Outcome;
use crate::connect::schema::Schema;
use crate::connect::value::Value;

pub struct ReplaceField {
    excluded: HashSet<String>,
    /// If it is empty, every field is included.
    included: HashSet<String>,
    renames: HashMap<String, String>,
}

impl ReplaceField {
    pub fn new(options: &mut Options) -> Outcome<Self> {
        let mut renames = HashMap::default();
        for pair in options.list("renames") {
            match pair.split(':').collect::<Vec<_>>()[..] {
                [old, new] if !new.is_empty() => renames.insert(old.to_owned(), new.to_owned()),
                _ => {
                    let problem = format!("has {pair:?}. Write each rename as old:new");
                    return Err(options.says("renames", &problem));
                }
            };
        }
        Ok(Self {
            excluded: names(options, "exclude", "blacklist"),
            included: names(options, "include", "whitelist"),
            renames,
        })
    }

    fn keeps(&self, name: &str) -> bool {
        !self.excluded.contains(name) && (self.included.is_empty() || self.included.contains(name))
    }
}

fn names(options: &mut Options, option: &str, older: &str) -> HashSet<String> {
    let (names, older_names) = (options.list(option), options.list(older));
    if names.is_empty() {
        return older_names.into_iter().collect();
    }
    if !older_names.is_empty() {
        options.warn(
            older,
            &format!("is ignored, since {option} is set. Remove it"),
        );
    }
    names.into_iter().collect()
}

impl Edit for ReplaceField {
    fn schema(&self, input: &Schema) -> Outcome<Schema> {
        let mut fields = structs::fields(input)?;
        fields.retain(|field| self.keeps(&field.name));
        for field in &mut fields {
            if let Some(new) = self.renames.get(&field.name) {
                field.name.clone_from(new);
            }
        }
        structs::rebuilt(input, fields)
    }

    fn value<'a>(
        &'a self,
        input: Option<&Schema>,
        value: Value<'a>,
        _: &Metadata<'_, 'a>,
    ) -> Outcome<Value<'a>> {
        let mut members = structs::members(input, value)?;
        members.retain(|(name, _)| self.keeps(name));
        for (name, _) in &mut members {
            if let Some(new) = self.renames.get(&**name) {
                *name = new.into();
            }
        }
        if input.is_none() && !self.renames.is_empty() {
            structs::refuse_repeats(members.iter().map(|(name, _)| &**name))?;
        }
        Ok(Value::Struct(members))
    }
}
