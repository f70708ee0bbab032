//! Splits Protobuf's wire format into fields, with no knowledge of their types.

/// What is wrong, in words that can follow "its field x".
pub type WireResult<T> = Result<T, &'static str>;

const CUT: &str = "is cut short";
const MAX_GROUP_DEPTH: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WireType {
    Varint,
    Fixed64,
    Delimited,
    Group,
    GroupEnd,
    Fixed32,
}

/// What follows a tag. A number has `bits`, and anything else has `bytes`. The default is every
/// type's zero value.
#[derive(Debug, Clone, Copy, Default)]
pub struct Payload<'a> {
    pub bits: u64,
    pub bytes: &'a [u8],
}

/// The bytes that are still to be read.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn varint(&mut self) -> WireResult<u64> {
        let mut number = 0;
        for (place, &byte) in self.0.iter().enumerate() {
            if place == 9 && byte > 1 {
                return Err("has a number of over 64 bits");
            }
            number |= u64::from(byte & 0x7f) << (7 * place);
            if byte < 0x80 {
                self.0 = &self.0[place + 1..];
                return Ok(number);
            }
        }
        Err(CUT)
    }

    /// A field's number and its wire type.
    #[inline]
    pub fn tag(&mut self) -> WireResult<(u32, WireType)> {
        const INVALID: &str = "has an invalid tag";
        let tag = u32::try_from(self.varint()?).map_err(|_| INVALID)?;
        let wire_type = match tag & 7 {
            _ if tag >> 3 == 0 => return Err(INVALID),
            0 => WireType::Varint,
            1 => WireType::Fixed64,
            2 => WireType::Delimited,
            3 => WireType::Group,
            4 => WireType::GroupEnd,
            5 => WireType::Fixed32,
            _ => return Err(INVALID),
        };
        Ok((tag >> 3, wire_type))
    }

    #[inline]
    pub fn payload(&mut self, number: u32, wire_type: WireType) -> WireResult<Payload<'a>> {
        let mut payload = Payload::default();
        match wire_type {
            WireType::Varint => payload.bits = self.varint()?,
            WireType::Fixed64 => payload.bits = u64::from_le_bytes(self.fixed()?),
            WireType::Fixed32 => payload.bits = u32::from_le_bytes(self.fixed()?).into(),
            WireType::Delimited => {
                let length = usize::try_from(self.varint()?).map_err(|_| CUT)?;
                (payload.bytes, self.0) = self.0.split_at_checked(length).ok_or(CUT)?;
            }
            WireType::Group => payload.bytes = self.group(number)?,
            WireType::GroupEnd => return Err("ends a group that never began"),
        }
        Ok(payload)
    }

    fn fixed<const SIZE: usize>(&mut self) -> WireResult<[u8; SIZE]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(CUT)?;
        self.0 = rest;
        Ok(*bytes)
    }

    /// The fields up to the tag that ends the group.
    fn group(&mut self, number: u32) -> WireResult<&'a [u8]> {
        let start = self.0;
        let mut open = vec![number];
        loop {
            let length = start.len() - self.0.len();
            match self.tag()? {
                (_, WireType::Group) if open.len() == MAX_GROUP_DEPTH => {
                    return Err("nests too many groups");
                }
                (number, WireType::Group) => open.push(number),
                (number, WireType::GroupEnd) if open.last() == Some(&number) => {
                    open.pop();
                    if open.is_empty() {
                        return Ok(&start[..length]);
                    }
                }
                (number, wire_type) => _ = self.payload(number, wire_type)?,
            }
        }
    }
}

pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1).cast_signed() ^ -(bits & 1).cast_signed()
}
