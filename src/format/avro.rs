//! Avro's object container: a header, then one compressed block for each block of rows.

use std::io;

use bytes::Bytes;

use super::codec::{self, Compressors};
use super::encoder::{Block, Overhead, Sizes};
use super::parts::{Container, STREAMED_BLOCK_SIZE};
use crate::config::AvroCodec;
use crate::spool::Spool;
use crate::value::wire;

type Marker = [u8; 16];

pub struct AvroContainer {
    /// The header without its last part, the sync marker, which differs from file to file.
    header: Bytes,
    codec: AvroCodec,
}

pub struct AvroFile {
    marker: Marker,
    has_header: bool,
}

impl AvroContainer {
    pub fn new(schema: &str, codec: AvroCodec) -> Self {
        let codec_name = match codec {
            AvroCodec::None => "null",
            AvroCodec::Deflate(_) => "deflate",
            AvroCodec::Bzip2 => "bzip2",
            AvroCodec::Xz(_) => "xz",
            AvroCodec::Zstandard { .. } => "zstandard",
            AvroCodec::Snappy => "snappy",
        };
        let mut header = b"Obj\x01".to_vec();
        wire::push_long(2, &mut header);
        for text in ["avro.schema", schema, "avro.codec", codec_name] {
            wire::push_bytes(text.as_bytes(), &mut header);
        }
        header.push(0);
        Self {
            header: header.into(),
            codec,
        }
    }

    fn overhead(&self) -> Overhead {
        let (per_block, per_byte) = if self.codec == AvroCodec::None {
            (36, 1.0)
        } else {
            (700, 1.17)
        };
        Overhead {
            per_file: (self.header.len() + size_of::<Marker>()) as u64,
            per_block,
            per_byte,
        }
    }

    fn worker_memory(&self) -> usize {
        match self.codec {
            AvroCodec::Bzip2
            | AvroCodec::Xz(_)
            | AvroCodec::Zstandard {
                level: codec::FIRST_HEAVY_ZSTD_LEVEL..,
                ..
            } => codec::HEAVY_MEMORY,
            _ => codec::LIGHT_MEMORY,
        }
    }

    fn compress(
        &self,
        rows: &[u8],
        count: u64,
        marker: &Marker,
        compressors: &mut Compressors,
    ) -> io::Result<Bytes> {
        let mut compressed = Vec::new();
        match self.codec {
            AvroCodec::None => {}
            AvroCodec::Deflate(level) => compressors.deflate(level, rows, true, &mut compressed)?,
            AvroCodec::Bzip2 => codec::bzip2(rows, &mut compressed)?,
            AvroCodec::Xz(level) => codec::xz(level, rows, &mut compressed)?,
            AvroCodec::Zstandard { level, checksum } => {
                compressors.zstd(level, checksum, rows, &mut compressed)?
            }
            AvroCodec::Snappy => compressors.snappy_of_rows(rows, &mut compressed)?,
        }
        let body = if self.codec == AvroCodec::None {
            rows
        } else {
            &compressed
        };
        let checksum =
            (self.codec == AvroCodec::Snappy).then(|| crc32fast::hash(rows).to_be_bytes());
        let checksum = checksum.as_ref().map_or(&[][..], |bytes| bytes);
        let mut sizes = Vec::new();
        wire::push_long(count as i64, &mut sizes);
        wire::push_long((body.len() + checksum.len()) as i64, &mut sizes);
        Ok([&sizes, body, checksum, marker].concat().into())
    }
}

impl Default for AvroFile {
    fn default() -> Self {
        Self {
            marker: uuid::Uuid::new_v4().into_bytes(),
            has_header: false,
        }
    }
}

impl Container for AvroContainer {
    type File = AvroFile;
    /// The number of rows, and the file's marker.
    type Task = (u64, Marker);
    type Encoded = Bytes;

    fn sizes(&self) -> Sizes {
        Sizes {
            overhead: self.overhead(),
            // Snappy looks back only 64 KB, so a small block loses little. One frame's rows then
            // fill it, and need not be joined with another's.
            block_size: match self.codec {
                AvroCodec::Snappy => STREAMED_BLOCK_SIZE / 2,
                _ => STREAMED_BLOCK_SIZE,
            },
            block_memory: 0,
            worker_memory: self.worker_memory(),
            encoder_memory: self.header.len(),
        }
    }

    fn prepare(&self, file: &mut AvroFile, block: Block) -> Self::Task {
        (block.rows, file.marker)
    }

    fn encode(
        &self,
        (count, marker): Self::Task,
        rows: Spool,
        compressors: &mut Compressors,
    ) -> io::Result<Bytes> {
        if count == 0 {
            return Ok(Bytes::new());
        }
        self.compress(&rows.into_bytes()?, count, &marker, compressors)
    }

    fn append(&self, file: &mut AvroFile, encoded: Bytes, out: &mut Spool) -> io::Result<()> {
        if !file.has_header {
            file.has_header = true;
            out.push(self.header.clone());
            out.extend_from_slice(&file.marker);
        }
        out.push(encoded);
        Ok(())
    }
}
