//! Finds the values of an object's declared keys, in whatever order they came.

use super::change::Path;
use super::row_changes::RowChanges;
use crate::json::Json;
use crate::schema::KeyIndex;

pub struct Locator<'a> {
    pub index: &'a KeyIndex,
    pub path: &'a Path<'a>,
    /// Keys that are not to be reported as undeclared.
    pub left_out: &'a [String],
}

impl Locator<'_> {
    /// Gives each declared key the offset of its last value. `found` starts as zeros, which stand
    /// for absent keys.
    #[inline(always)]
    pub fn locate(&self, object: Json, found: &mut [u32], row_changes: &mut RowChanges) {
        let mut expected = 0;
        for (key, value) in object.members() {
            let offset = object.offset_of(value);
            let place = if self.index.is_at(expected, key.onward()) {
                Some(expected)
            } else {
                self.search(&object, offset, found, row_changes)
            };
            if let Some(place) = place {
                found[place] = offset;
                expected = place + 1;
            }
        }
    }

    /// Finds the place for the value at `offset`, whose key is not the expected one.
    #[inline(never)]
    fn search(
        &self,
        object: &Json,
        offset: u32,
        found: &[u32],
        row_changes: &mut RowChanges,
    ) -> Option<usize> {
        let key = object.descendant(offset - 1);
        let name = key.name();
        if let Some(place) = self.index.find(&name) {
            return Some(place);
        }
        if self.index.keeps_other_keys || self.left_out.iter().any(|field| key.is(field)) {
            return None;
        }
        // `first name` fills the field `first_name`, unless that has a value of its own.
        let is_free = |(name, place): &(String, usize)| {
            found[*place] == 0 && !object.members().any(|(key, _)| key.is(name))
        };
        let respelled = self.index.find_respelled(&name).filter(is_free);
        if respelled.is_none() {
            row_changes.dropped(self.path, key, object.descendant(offset));
        }
        respelled.map(|(_, place)| place)
    }
}
