//! Joins blocks of text into one file: plain, one gzip member, or zstd frames.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use crc32fast::Hasher;

use super::codec::{self, Compressors};
use super::{Block, Ends, Overhead, Packer, Piece, PieceKind};
use crate::config::TextCodec;
use crate::spool::{Spool, tight};

pub struct TextPlan {
    pub frame: Frame,
    pub codec: TextCodec,
}

/// What stands around the rows.
pub enum Frame {
    Header(Vec<u8>),
    /// Brackets. Every row starts with a comma, and the first one's becomes the opening bracket.
    Array,
}

pub struct TextFile {
    codec: TextCodec,
    has_started: bool,
    checksum: Hasher,
    length: u64,
}

pub struct TextPiece {
    bytes: Bytes,
    /// Of the text before compression; for gzip only.
    checksum: Hasher,
    length: u64,
    is_last: bool,
}

impl TextPlan {
    pub fn frame_size(&self) -> usize {
        match &self.frame {
            Frame::Header(header) => header.len(),
            Frame::Array => 3,
        }
    }

    pub fn overhead(&self) -> Overhead {
        let frame = self.frame_size() as u64;
        match self.codec {
            TextCodec::None => Overhead { per_file: frame, per_block: 0, per_weight: 1.0 },
            // At its fastest level, deflate spends up to nine bits on a byte.
            _ => Overhead { per_file: frame * 2 + 128, per_block: 96, per_weight: 1.13 },
        }
    }

    pub fn packer_memory(&self) -> usize {
        match self.codec {
            TextCodec::Zstd(codec::FIRST_HEAVY_ZSTD_LEVEL..) => codec::HEAVY_MEMORY,
            _ => codec::LIGHT_MEMORY,
        }
    }

    fn framed(&self, rows: Bytes, is_first: bool, is_last: bool) -> Bytes {
        match &self.frame {
            Frame::Header(header) if is_first && !header.is_empty() => [header, &rows[..]].concat().into(),
            Frame::Array if is_first || is_last => {
                let (start, rows): (&[u8], _) =
                    if is_first { (b"[", rows.get(1..).unwrap_or_default()) } else { (b"", &rows[..]) };
                [start, rows, if is_last { b"\n]\n" } else { b"" }].concat().into()
            }
            _ => rows,
        }
    }

    fn pack(&self, rows: Bytes, is_first: bool, is_last: bool, compressors: &mut Compressors) -> io::Result<TextPiece> {
        let text = self.framed(rows, is_first, is_last);
        let (mut out, mut checksum, length) = (Vec::new(), Hasher::new(), text.len() as u64);
        match self.codec {
            TextCodec::None => return Ok(TextPiece { bytes: text, checksum, length, is_last }),
            TextCodec::Zstd(_) if text.is_empty() => {}
            TextCodec::Zstd(level) => compressors.zstd(level, true, &text, &mut out)?,
            TextCodec::Gzip(level) => {
                if is_first {
                    out.extend_from_slice(&codec::GZIP_HEADER);
                }
                compressors.deflate(level, &text, is_last, &mut out)?;
                checksum.update(&text);
            }
        }
        Ok(TextPiece { bytes: tight(out), checksum, length, is_last })
    }
}

impl TextFile {
    pub fn new(codec: TextCodec) -> Self {
        Self { codec, has_started: false, checksum: Hasher::new(), length: 0 }
    }

    pub fn packer(&mut self, plan: &Arc<TextPlan>, block: Block) -> Packer {
        let (plan, is_first) = (plan.clone(), !std::mem::replace(&mut self.has_started, true));
        Box::new(move |rows, scratch| {
            let piece = plan.pack(rows, is_first, block.ends == Ends::File, &mut scratch.compressors)?;
            Ok(Piece(PieceKind::Text(piece)))
        })
    }

    pub fn accept(&mut self, piece: TextPiece, out: &mut Spool) {
        out.push(piece.bytes);
        if let TextCodec::Gzip(_) = self.codec {
            self.checksum.combine(&piece.checksum);
            self.length += piece.length;
            if piece.is_last {
                out.extend_from_slice(&codec::gzip_trailer(self.checksum.clone().finalize(), self.length));
            }
        }
    }
}
