//! Avro's binary encoding, in which typed rows wait for their block.

/// The second branch of `["null", T]`.
pub const PRESENT: u8 = 2;
/// The top bit of each of eight bytes, which says that another byte follows.
const MORE: u64 = 0x8080_8080_8080_8080;

#[inline(always)]
pub fn push_long(value: i64, out: &mut Vec<u8>) {
    push_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

/// Lengths vary from value to value, so up to eight bytes are made at once, with no branch for
/// each.
#[inline(always)]
pub fn push_varint(value: u64, out: &mut Vec<u8>) {
    if value < 0x80 {
        out.push(value as u8);
        return;
    }
    if value >> 56 != 0 {
        push_long_varint(value, out);
        return;
    }
    let mut spread = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
    spread = spread & 0x0000_3fff_0000_3fff | (spread & 0x0fff_c000_0fff_c000) << 2;
    spread = spread & 0x007f_007f_007f_007f | (spread & 0x3f80_3f80_3f80_3f80) << 1;
    let last = spread.ilog2() / 8;
    let end = out.len() + last as usize + 1;
    out.extend_from_slice(&(spread | MORE & ((1 << (8 * last)) - 1)).to_le_bytes());
    out.truncate(end);
}

#[cold]
fn push_long_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends the first `length` bytes. Copying a fixed number and dropping the rest is faster than a
/// call to `memcpy`.
#[inline(always)]
pub fn push_first(length: usize, bytes: &[u8], out: &mut Vec<u8>) {
    match bytes.first_chunk::<48>() {
        Some(more) if length <= more.len() => {
            let end = out.len() + length;
            out.extend_from_slice(more);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[..length]),
    }
}

#[inline]
pub fn push_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    push_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Starts a list or a map, which a zero byte must end.
#[inline]
pub fn start_block(count: usize, out: &mut Vec<u8>) {
    if count > 0 {
        push_long(count as i64, out);
    }
}

/// Reads rows back. Every method gives `None` if the bytes run out.
pub struct RowReader<'a>(pub &'a [u8]);

impl<'a> RowReader<'a> {
    #[inline(always)]
    pub fn long(&mut self) -> Option<i64> {
        let value = match self.0.first_chunk().map(|&bytes| u64::from_le_bytes(bytes)) {
            Some(word) if word & 0x80 == 0 => {
                self.0 = &self.0[1..];
                word & 0x7f
            }
            Some(word) if word & MORE != MORE => {
                let top_bit = (!word & MORE).trailing_zeros();
                self.0 = &self.0[top_bit as usize / 8 + 1..];
                let mut value = word & ((1 << top_bit) - 1);
                value = value & 0x007f_007f_007f_007f | (value & 0x7f00_7f00_7f00_7f00) >> 1;
                value = value & 0x0000_3fff_0000_3fff | (value & 0x3fff_0000_3fff_0000) >> 2;
                value & 0x0fff_ffff | (value & 0x0fff_ffff_0000_0000) >> 4
            }
            _ => {
                let length = 1 + self.0.iter().take(10).position(|&byte| byte < 0x80)?;
                self.fixed(length)?
                    .iter()
                    .rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
            }
        };
        Some((value >> 1) as i64 ^ -((value & 1) as i64))
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    pub fn fixed(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.long()?;
        self.fixed(length as usize)
    }
}

#[cfg(test)]
mod tests {
    use apache_avro::Schema;
    use apache_avro::writer::datum::GenericDatumWriter;

    use super::*;

    #[test]
    fn longs_of_every_length_are_written_as_avro_says_and_read_back() {
        let schema = Schema::Long;
        let avro = GenericDatumWriter::builder(&schema).build().unwrap();
        let edges =
            (0..64).flat_map(|bits| [-1, 0, 1].map(|step| (1i64 << bits).wrapping_add(step)));
        for value in edges.flat_map(|value| {
            [
                value,
                !value,
                value ^ 0x0123_4567_89ab_cdef >> value.leading_zeros().min(63),
            ]
        }) {
            let mut bytes = Vec::new();
            push_long(value, &mut bytes);
            assert_eq!(bytes, avro.write_value_to_vec(value).unwrap(), "{value}");
            for following in [&[][..], &[0xff; 9]] {
                let row = [&bytes, following].concat();
                let mut reader = RowReader(&row);
                assert_eq!((reader.long(), reader.0), (Some(value), following));
            }
        }
    }
}
