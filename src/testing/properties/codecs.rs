//! What our own deflate and snappy write, zlib and the `snap` crate read back.

use std::io::Read;

use crate::format::Compressors;

pub fn check(input: &[u8]) {
    check_deflate(input);
    let mut block = Vec::new();
    Compressors::default()
        .snappy_of_rows(input, &mut block)
        .unwrap();
    // The size limit of files relies on this.
    assert!(block.len() <= snap::raw::max_compress_len(input.len()));
    assert!(snap::raw::Decoder::new().decompress_vec(&block).unwrap() == input);
}

/// The input is compressed in two pieces, and its first byte says where they part.
fn check_deflate(input: &[u8]) {
    let first = input
        .first()
        .map_or(0, |&byte| input.len() * usize::from(byte) / 255);
    let (mut compressors, mut stream) = (Compressors::default(), Vec::new());
    for (piece, is_last) in [(&input[..first], false), (&input[first..], true)] {
        let start = stream.len();
        compressors.deflate(1, piece, is_last, &mut stream).unwrap();
        // The size limit of files relies on this.
        assert!(stream.len() - start <= piece.len() + piece.len() / 1000 + 16);
    }
    let (mut inflater, mut text) = (flate2::read::DeflateDecoder::new(&stream[..]), Vec::new());
    inflater.read_to_end(&mut text).unwrap();
    assert!(text == input);
    assert_eq!(inflater.total_in(), stream.len() as u64);
}
