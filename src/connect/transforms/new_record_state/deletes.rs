//! What becomes of a delete event, and of the tombstone that follows it.

use crate::connect::outcome::Outcome;
use crate::connect::transforms::options::Options;

#[derive(Clone, Copy, PartialEq)]
pub enum OnDelete {
    Drop,
    /// It becomes a null that keeps the row's schema.
    Null,
    /// It becomes a null with no schema.
    Tombstone,
    /// It becomes the old row. Every row gets the field `__deleted`.
    Rewrite,
}

const MODE: &str = "delete.tombstone.handling.mode";
const MODES: [(&str, (OnDelete, bool)); 5] = [
    ("drop", (OnDelete::Drop, false)),
    ("tombstone", (OnDelete::Null, false)),
    ("rewrite", (OnDelete::Rewrite, false)),
    ("rewrite-with-tombstone", (OnDelete::Rewrite, true)),
    ("delete-to-tombstone", (OnDelete::Tombstone, false)),
];
const OLDER_MODES: [(&str, OnDelete); 3] = [
    ("drop", OnDelete::Drop),
    ("none", OnDelete::Null),
    ("rewrite", OnDelete::Rewrite),
];

/// Also tells whether tombstones are kept.
pub fn read(options: &mut Options) -> Outcome<(OnDelete, bool)> {
    let older_mode = options.choice("delete.handling.mode", &OLDER_MODES)?;
    let drops_tombstones = options.flag("drop.tombstones")?;
    let has_older = older_mode.is_some() || drops_tombstones.is_some();
    Ok(match options.choice(MODE, &MODES)? {
        Some(mode) => {
            if has_older {
                options.warn(
                    MODE,
                    "overrides delete.handling.mode and drop.tombstones. Remove those",
                );
            }
            mode
        }
        None if has_older => (
            older_mode.unwrap_or(OnDelete::Drop),
            drops_tombstones == Some(false),
        ),
        None => (OnDelete::Null, false),
    })
}
