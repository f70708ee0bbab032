//! A converter's options, by their short names.

use crate::error::Result;
use crate::kafka::settings::flat::Flat;

pub struct Options<'a> {
    pub converter: &'a str,
    pub given: &'a mut Flat,
}

impl Options<'_> {
    /// The option's full name. Java also takes each with `schema.registry.` in front.
    pub fn key(&self, name: &str) -> String {
        let plain = format!("{}.{name}", self.converter);
        let long = format!("{}.schema.registry.{name}", self.converter);
        if self.given.has(&long) && !self.given.has(&plain) {
            long
        } else {
            plain
        }
    }

    /// Takes the option under both of its names.
    pub fn take(&mut self, name: &str) -> Result<Option<String>> {
        let plain = self.given.take(&format!("{}.{name}", self.converter))?;
        let long = format!("{}.schema.registry.{name}", self.converter);
        Ok(plain.or(self.given.take(&long)?))
    }
}
