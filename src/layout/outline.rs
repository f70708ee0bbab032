//! The keys of all of a stream's runs, folder by folder, for those who describe them to a reader.

use super::file_name::FileName;
use super::inputs::KeyInputs;
use super::path::{self, PathTemplate, Token, Unresolved};
use super::piece::Piece;
use super::time_pattern;

/// A folder's name, or last of all the file's.
pub struct KeySegment {
    /// No two neighbours are both text.
    pub pieces: Vec<Piece>,
    /// The same for a record that has no time, whose marker can stand for several pieces.
    pub timeless: Vec<Piece>,
}

pub(super) fn segments(
    path: Vec<Unresolved>,
    file_name: &FileName,
    inputs: &KeyInputs,
) -> Vec<KeySegment> {
    // Each sync has another id, as it has another start.
    let of_any_sync = |token| match token {
        Unresolved::SyncId => Unresolved::Ready(Token::Epoch),
        other => other,
    };
    let path: Vec<Unresolved> = path.into_iter().map(of_any_sync).collect();
    let template = PathTemplate::new(&path, inputs, |name| {
        path::spell_name(name, inputs.settings.spelling())
    });
    let cut = |tokens: &[Token]| split(tokens.iter().map(piece).chain(file_name.pieces()));
    let pairs = cut(&template.tokens)
        .into_iter()
        .zip(cut(template.timeless()));
    pairs
        .map(|(pieces, timeless)| KeySegment { pieces, timeless })
        .collect()
}

fn piece(token: &Token) -> Piece {
    match token {
        Token::Text(text) => Piece::Text(text.clone()),
        Token::Field(name) => Piece::Field(name.clone()),
        Token::Time(field) => Piece::RecordTime(field.to_string()),
        Token::Date(format, _) => {
            time_pattern::from_strftime(format).map_or(Piece::Other, Piece::RunTime)
        }
        Token::Epoch | Token::Uuid | Token::TopicPartition => Piece::Other,
    }
}

fn split(pieces: impl Iterator<Item = Piece>) -> Vec<Vec<Piece>> {
    let (mut segments, mut open) = (Vec::new(), Vec::new());
    for piece in pieces {
        let Piece::Text(text) = piece else {
            open.push(piece);
            continue;
        };
        for (index, part) in text.split('/').enumerate() {
            if index > 0 {
                segments.push(std::mem::take(&mut open));
            }
            match open.last_mut() {
                Some(Piece::Text(earlier)) => earlier.push_str(part),
                _ if part.is_empty() => {}
                _ => open.push(Piece::Text(part.to_owned())),
            }
        }
    }
    segments.push(open);
    segments
}
