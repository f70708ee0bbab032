//! Joins blocks of text into one file: plain, one gzip member, or zstd frames.

use std::io;

use bytes::Bytes;
use crc32fast::Hasher;

use super::codec::{self, Compressors};
use super::encoder::{Block, Ends, Overhead, Sizes};
use super::parts::{Container, STREAMED_BLOCK_SIZE};
use crate::config::TextCodec;
use crate::spool::{Spool, tight};

pub struct TextContainer {
    pub frame: Frame,
    pub codec: TextCodec,
}

/// What stands around the rows.
pub enum Frame {
    Header(Vec<u8>),
    /// The rows stand in brackets. Every row starts with a comma, and the first one's becomes the
    /// opening bracket.
    Array,
}

#[derive(Default)]
pub struct TextFile {
    has_started: bool,
    checksum: Hasher,
    length: u64,
}

/// Where a block stands in its file.
pub struct BlockPosition {
    is_first: bool,
    is_last: bool,
}

pub struct EncodedText {
    bytes: Bytes,
    /// The checksum and length of the text before compression, which gzip's trailer needs.
    checksum: Hasher,
    length: u64,
    is_last: bool,
}

impl TextContainer {
    fn frame_size(&self) -> usize {
        match &self.frame {
            Frame::Header(header) => header.len(),
            Frame::Array => 3,
        }
    }

    fn overhead(&self) -> Overhead {
        let frame = self.frame_size() as u64;
        match self.codec {
            TextCodec::None => Overhead {
                per_file: frame,
                per_block: 0,
                per_byte: 1.0,
            },
            // Deflate's fixed code spends up to nine bits on a byte.
            _ => Overhead {
                per_file: frame * 2 + 128,
                per_block: 96,
                per_byte: 1.13,
            },
        }
    }

    fn worker_memory(&self) -> usize {
        match self.codec {
            TextCodec::Zstd(codec::FIRST_HEAVY_ZSTD_LEVEL..) => codec::HEAVY_MEMORY,
            _ => codec::LIGHT_MEMORY,
        }
    }

    fn framed(&self, rows: Bytes, is_first: bool, is_last: bool) -> Bytes {
        match &self.frame {
            Frame::Header(header) if is_first && !header.is_empty() => {
                [header, &rows[..]].concat().into()
            }
            Frame::Array if is_first || is_last => {
                let (start, rows): (&[u8], _) = if is_first {
                    (b"[", rows.get(1..).unwrap_or_default())
                } else {
                    (b"", &rows[..])
                };
                [start, rows, if is_last { b"\n]\n" } else { b"" }]
                    .concat()
                    .into()
            }
            _ => rows,
        }
    }
}

impl Container for TextContainer {
    type File = TextFile;
    type Task = BlockPosition;
    type Encoded = EncodedText;

    fn sizes(&self) -> Sizes {
        Sizes {
            overhead: self.overhead(),
            block_size: STREAMED_BLOCK_SIZE,
            block_memory: self.frame_size(),
            worker_memory: self.worker_memory(),
            encoder_memory: self.frame_size(),
        }
    }

    fn prepare(&self, file: &mut TextFile, block: Block) -> Self::Task {
        let is_first = !file.has_started;
        file.has_started = true;
        BlockPosition {
            is_first,
            is_last: block.ends == Ends::File,
        }
    }

    fn encode(
        &self,
        BlockPosition { is_first, is_last }: BlockPosition,
        rows: Spool,
        compressors: &mut Compressors,
    ) -> io::Result<EncodedText> {
        let text = self.framed(rows.into_bytes()?, is_first, is_last);
        let (mut out, mut checksum, length) = (Vec::new(), Hasher::new(), text.len() as u64);
        match self.codec {
            TextCodec::None => {
                return Ok(EncodedText {
                    bytes: text,
                    checksum,
                    length,
                    is_last,
                });
            }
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
        Ok(EncodedText {
            bytes: tight(out),
            checksum,
            length,
            is_last,
        })
    }

    fn append(&self, file: &mut TextFile, encoded: EncodedText, out: &mut Spool) -> io::Result<()> {
        out.push(encoded.bytes);
        if let TextCodec::Gzip(_) = self.codec {
            file.checksum.combine(&encoded.checksum);
            file.length += encoded.length;
            if encoded.is_last {
                out.extend_from_slice(&codec::gzip_trailer(
                    file.checksum.clone().finalize(),
                    file.length,
                ));
            }
        }
        Ok(())
    }
}
