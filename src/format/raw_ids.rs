//! The values of `_airbyte_raw_id`: version 7 UUIDs that count up from a random one (RFC 9562,
//! section 6.2). That is cheaper than fresh random bits for each row, compresses better, and lets a
//! query tell which of two rows came later.

/// A range of ids. Fewer than 2^32 may be taken from it.
#[derive(Default, Clone, Copy)]
pub struct RawIds {
    next: u128,
}

/// Gives out ranges, each above those before it, even if the clock goes back.
#[derive(Default)]
pub struct RawIdRanges {
    lowest_free: u128,
}

impl RawIdRanges {
    pub fn take(&mut self, now_millis: i64) -> RawIds {
        let mut random = [0; 10];
        // Bytes 6 and 8 of a version 4 UUID are partly fixed, so they are passed over.
        let source = uuid::Uuid::new_v4().into_bytes();
        random[..4].copy_from_slice(&source[..4]);
        random[4..].copy_from_slice(&source[10..]);
        let seed = uuid::Builder::from_unix_timestamp_millis(now_millis.max(0) as u64, &random)
            .into_uuid()
            .as_u128();
        // A zero bit keeps the count from carrying into the variant.
        let next = (seed & !(1 << 61)).max(self.lowest_free);
        self.lowest_free = next + (1 << 32);
        RawIds { next }
    }
}

impl RawIds {
    #[inline]
    pub(super) fn next(&mut self) -> [u8; 36] {
        let mut text = [0; 36];
        uuid::Uuid::from_u128(self.next)
            .hyphenated()
            .encode_lower(&mut text);
        self.next += 1;
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_rise_while_the_clock_stands_still_or_goes_back() {
        let mut ranges = RawIdRanges::default();
        let times = [5000; 200].into_iter().chain([4000, 0, 5001, 5001]);
        let ids: Vec<[u8; 36]> = times
            .map(|now| ranges.take(now))
            .flat_map(|mut range| [range.next(), range.next()])
            .collect();
        assert!(ids.is_sorted_by(|earlier, later| earlier < later));
        for id in ids {
            let id = uuid::Uuid::try_parse_ascii(&id).unwrap();
            assert_eq!(id.get_version_num(), 7);
            assert_eq!(id.get_variant(), uuid::Variant::RFC4122);
        }
    }
}
