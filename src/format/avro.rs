//! Avro's object container: a header, then one compressed block for each block of rows.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::codec::{self, Compressors};
use super::{Block, Overhead, Packer, Piece, PieceKind};
use crate::config::AvroCodec;
use crate::record::wire;

type Marker = [u8; 16];

pub struct AvroPlan {
    /// Up to the file's own marker.
    header: Bytes,
    codec: AvroCodec,
}

pub struct AvroFile {
    marker: Marker,
    has_header: bool,
}

impl AvroPlan {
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
        Self { header: header.into(), codec }
    }

    pub fn overhead(&self) -> Overhead {
        let (per_block, per_weight) = if self.codec == AvroCodec::None { (36, 1.0) } else { (700, 1.17) };
        Overhead { per_file: (self.header.len() + size_of::<Marker>()) as u64, per_block, per_weight }
    }

    pub fn memory(&self) -> usize {
        self.header.len()
    }

    pub fn packer_memory(&self) -> usize {
        match self.codec {
            AvroCodec::Bzip2
            | AvroCodec::Xz(_)
            | AvroCodec::Zstandard { level: codec::FIRST_HEAVY_ZSTD_LEVEL.., .. } => codec::HEAVY_MEMORY,
            _ => codec::LIGHT_MEMORY,
        }
    }

    fn pack(&self, rows: &[u8], count: u64, marker: &Marker, compressors: &mut Compressors) -> io::Result<Bytes> {
        let mut packed = Vec::new();
        match self.codec {
            AvroCodec::None => {}
            AvroCodec::Deflate(level) => compressors.deflate(level, rows, true, &mut packed)?,
            AvroCodec::Bzip2 => codec::bzip2(rows, &mut packed)?,
            AvroCodec::Xz(level) => codec::xz(level, rows, &mut packed)?,
            AvroCodec::Zstandard { level, checksum } => compressors.zstd(level, checksum, rows, &mut packed)?,
            AvroCodec::Snappy => compressors.snappy(rows, &mut packed)?,
        }
        let body = if self.codec == AvroCodec::None { rows } else { &packed };
        let checksum = (self.codec == AvroCodec::Snappy).then(|| crc32fast::hash(rows).to_be_bytes());
        let checksum = checksum.as_ref().map_or(&[][..], |bytes| bytes);
        let mut sizes = Vec::new();
        wire::push_long(count as i64, &mut sizes);
        wire::push_long((body.len() + checksum.len()) as i64, &mut sizes);
        Ok([&sizes, body, checksum, marker].concat().into())
    }
}

impl AvroFile {
    pub fn new() -> Self {
        Self { marker: uuid::Uuid::new_v4().into_bytes(), has_header: false }
    }

    pub fn packer(&mut self, plan: &Arc<AvroPlan>, block: Block) -> Packer {
        let (plan, marker, is_first) = (plan.clone(), self.marker, !self.has_header);
        self.has_header = true;
        Box::new(move |rows, scratch| {
            let mut segments = Vec::new();
            if is_first {
                segments.extend([plan.header.clone(), Bytes::copy_from_slice(&marker)]);
            }
            if block.rows > 0 {
                segments.push(plan.pack(&rows, block.rows, &marker, &mut scratch.compressors)?);
            }
            Ok(Piece(PieceKind::Avro(segments)))
        })
    }
}
