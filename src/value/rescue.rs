//! The column `_airbyte_rescued`: the values that a row lost, by their paths.

use super::change::{Path, cut_to};
use crate::json::{Json, Kind, text};

/// The column may take this many times the record's size, and a little more.
const MAX_GROWTH: usize = 3;
const MIN_ROOM: usize = 4096;

#[derive(Default)]
pub struct Rescue {
    /// The object's members, each followed by a comma. Nothing is added once they pass `room`.
    members: Vec<u8>,
    room: usize,
    /// Where each lost value starts in the record's text.
    starts: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Mark {
    members: usize,
    starts: usize,
}

impl Rescue {
    pub fn start_row(&mut self, data: Json) {
        text::cleared(&mut self.members);
        self.starts.clear();
        self.room = MAX_GROWTH * data.raw_bytes().len() + MIN_ROOM;
    }

    pub fn add(&mut self, path: &Path, value: Json) {
        self.starts.push(value.range().start);
        if self.members.len() <= self.room {
            text::push_quoted(
                &cut_to(self.room, format_args!("{path}")),
                &mut self.members,
            );
            self.members.push(b':');
            if value.kind() == Kind::NonFinite {
                text::push_quoted(value.raw(), &mut self.members);
            } else {
                text::push_compact(value, &mut self.members);
            }
            self.members.push(b',');
        }
    }

    /// Returns the column as JSON text, or `None` if the row lost nothing.
    ///
    /// Where the paths would outgrow the record, it holds each top-level field that lost something,
    /// whole.
    pub fn object(&mut self, data: Json) -> Option<Vec<u8>> {
        let (_comma, members) = self.members.split_last()?;
        if self.members.len() <= self.room {
            return Some([b"{", members, b"}"].concat());
        }
        self.starts.sort_unstable();
        let has_loss = |(_, value): &(Json, Json)| {
            let first = self
                .starts
                .partition_point(|&start| start < value.range().start);
            self.starts
                .get(first)
                .is_some_and(|start| value.range().contains(start))
        };
        let mut object = Vec::new();
        push_object(data.members().filter(has_loss), &mut object);
        Some(object)
    }

    pub fn mark(&self) -> Mark {
        Mark {
            members: self.members.len(),
            starts: self.starts.len(),
        }
    }

    pub fn rewind(&mut self, mark: Mark) {
        self.members.truncate(mark.members);
        self.starts.truncate(mark.starts);
    }
}

fn push_object<'a>(members: impl Iterator<Item = (Json<'a>, Json<'a>)>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (key, value) in members {
        text::push_compact(key, out);
        out.push(b':');
        push_whole(value, out);
        out.push(b',');
    }
    text::close(b'}', out);
}

/// Appends compact JSON in which a `NaN` is kept, as a string.
fn push_whole(value: Json, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::NonFinite => text::push_quoted(value.raw(), out),
        Kind::Object => push_object(value.members(), out),
        Kind::Array => {
            out.push(b'[');
            for item in value.children() {
                push_whole(item, out);
                out.push(b',');
            }
            text::close(b']', out);
        }
        _ => text::push_compact(value, out),
    }
}
