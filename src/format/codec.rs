//! Compressors. Each call appends one self-contained stream to `out`.

use std::io::{self, Write};

use flate2::{Compress, Compression, FlushCompress, Status};
use zstd::zstd_safe::CParameter;

use super::deflate::FastDeflate;
use super::snappy::RowSnappy;

/// What a thread needs for any codec but bzip2, xz and zstd's high levels.
pub const LIGHT_MEMORY: usize = 2 << 20;
/// What a thread needs for bzip2, xz or zstd's high levels, on blocks of about a megabyte.
pub const HEAVY_MEMORY: usize = 32 << 20;
pub const FIRST_HEAVY_ZSTD_LEVEL: i32 = 9;

/// This header gives no file name, no time and an unknown operating system.
pub const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// Keeps each codec's tables from block to block.
#[derive(Default)]
pub struct Compressors {
    fast_deflate: Option<FastDeflate>,
    deflate: Option<(u32, Compress)>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    snappy: Option<Box<snap::raw::Encoder>>,
    row_snappy: Option<RowSnappy>,
    /// Some codecs write to a slice, which need not be zeroed again for each block.
    room: Vec<u8>,
}

impl Compressors {
    /// Appends raw deflate data. Unless `last` is set, more can follow in the same stream.
    pub fn deflate(
        &mut self,
        level: u32,
        mut input: &[u8],
        last: bool,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        if level == 1 {
            let deflater = self.fast_deflate.get_or_insert_default();
            deflater.compress(input, last, out);
            return Ok(());
        }
        if self
            .deflate
            .as_ref()
            .is_some_and(|(kept, _)| *kept != level)
        {
            self.deflate = None;
        }
        let (_, deflater) = self
            .deflate
            .get_or_insert_with(|| (level, Compress::new(Compression::new(level), false)));
        deflater.reset();
        let flush = if last {
            FlushCompress::Finish
        } else {
            FlushCompress::Sync
        };
        loop {
            out.reserve(input.len() / 3 + 1024);
            let before = deflater.total_in();
            let status = deflater.compress_vec(input, out, flush)?;
            input = &input[(deflater.total_in() - before) as usize..];
            if status == Status::StreamEnd
                || (!last && input.is_empty() && out.len() < out.capacity())
            {
                return Ok(());
            }
        }
    }

    pub fn gzip(&mut self, level: u32, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        out.extend_from_slice(&GZIP_HEADER);
        self.deflate(level, input, true, out)?;
        out.extend_from_slice(&gzip_trailer(crc32fast::hash(input), input.len() as u64));
        Ok(())
    }

    pub fn zstd(
        &mut self,
        level: i32,
        checksum: bool,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let compressor = match &mut self.zstd {
            Some(compressor) => compressor,
            empty => empty.insert(zstd::bulk::Compressor::new(level)?),
        };
        compressor.set_parameter(CParameter::CompressionLevel(level))?;
        compressor.set_parameter(CParameter::ChecksumFlag(checksum))?;
        let bound = zstd::zstd_safe::compress_bound(input.len());
        compress_via_room(&mut self.room, bound, out, |room| {
            compressor.compress_to_buffer(input, room)
        })
    }

    pub fn snappy(&mut self, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let encoder = self
            .snappy
            .get_or_insert_with(|| Box::new(snap::raw::Encoder::new()));
        compress_via_room(
            &mut self.room,
            snap::raw::max_compress_len(input.len()),
            out,
            |room| Ok(encoder.compress(input, room)?),
        )
    }

    pub fn snappy_of_rows(&mut self, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        u32::try_from(input.len()).map_err(|_| io::Error::other("snappy takes less than 4 GB"))?;
        let encoder = self.row_snappy.get_or_insert_default();
        let bound = RowSnappy::room_for(input.len());
        compress_via_room(&mut self.room, bound, out, |room| {
            Ok(encoder.compress(input, room))
        })
    }

    /// Appends LZ4 blocks, each after its two sizes, as Hadoop frames them.
    pub fn hadoop_lz4(&mut self, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        // Hadoop's reader has a buffer of 256 KB for a block, compressed or not.
        const BLOCK: usize = 254 << 10;
        for block in input.chunks(BLOCK) {
            compress_via_room(
                &mut self.room,
                8 + lz4_flex::block::get_maximum_output_size(block.len()),
                out,
                |room| {
                    let size = lz4_flex::block::compress_into(block, &mut room[8..])
                        .map_err(io::Error::other)?;
                    room[..4].copy_from_slice(&(block.len() as u32).to_be_bytes());
                    room[4..8].copy_from_slice(&(size as u32).to_be_bytes());
                    Ok(8 + size)
                },
            )?;
        }
        Ok(())
    }
}

/// Lets `compress` fill up to `bound` bytes of `room`, and appends what it used.
fn compress_via_room(
    room: &mut Vec<u8>,
    bound: usize,
    out: &mut Vec<u8>,
    compress: impl FnOnce(&mut [u8]) -> io::Result<usize>,
) -> io::Result<()> {
    const KEPT_BYTES: usize = 4 << 20;
    if room.len() < bound {
        *room = vec![0; bound.max((room.len() * 2).min(KEPT_BYTES))];
    }
    let size = compress(&mut room[..bound])?;
    out.extend_from_slice(&room[..size]);
    if room.len() > KEPT_BYTES {
        *room = Vec::new();
    }
    Ok(())
}

pub fn gzip_trailer(crc: u32, length: u64) -> [u8; 8] {
    (u64::from(crc) | length << 32).to_le_bytes()
}

pub fn bzip2(input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::best());
    encoder.write_all(input)?;
    encoder.try_finish()
}

pub fn xz(level: u32, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    use liblzma::stream::{Check, Filters, LzmaOptions, Stream};
    // A dictionary larger than the block finds nothing more, and level 9's would take 674 MB.
    let largest = if level == 0 { 256 << 10 } else { 1 << 20 };
    let mut options = LzmaOptions::new_preset(level)?;
    options.dict_size(input.len().clamp(4096, largest) as u32);
    let stream = Stream::new_stream_encoder(Filters::new().lzma2(&options), Check::Crc64)?;
    let mut encoder = liblzma::write::XzEncoder::new_stream(out, stream);
    encoder.write_all(input)?;
    encoder.try_finish()
}

pub fn brotli(mut input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    // Higher qualities cost many times the CPU for a few percent.
    let parameters = brotli::enc::BrotliEncoderParams {
        quality: 2,
        lgwin: 18,
        size_hint: input.len(),
        ..Default::default()
    };
    brotli::BrotliCompress(&mut input, out, &parameters).map(drop)
}
