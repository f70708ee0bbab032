//! The least and the greatest value of a page or a column chunk.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::column::{PREFIX_LENGTH, Values, text_prefix};
use super::leaf::LeafKind;

/// Longer values are cut, so that a column of documents does not fill the footer.
const MAX_LENGTH: usize = 64;

/// The most that a minimum or a maximum takes in a file, with its length.
pub fn stored_length_bound(kind: LeafKind) -> usize {
    kind.width()
        .map_or(MAX_LENGTH + 3, |width| width.min(MAX_LENGTH) + 1)
}

/// Both values are in PLAIN encoding, without a length. One byte past [`MAX_LENGTH`] is kept to
/// show a cut.
#[derive(Debug, Clone, Default)]
pub struct Bounds {
    pub min: Vec<u8>,
    pub max: Vec<u8>,
}

impl Bounds {
    /// Returns `None` if there are no values. A NaN does not count as one.
    pub fn of(plain: &[u8], kind: LeafKind) -> Option<Self> {
        match kind {
            LeafKind::Boolean => numbers(plain, u8::from_le_bytes, u8::to_le_bytes),
            LeafKind::Int32 => numbers(plain, i32::from_le_bytes, i32::to_le_bytes),
            LeafKind::Int64 => numbers(plain, i64::from_le_bytes, i64::to_le_bytes),
            LeafKind::Float => numbers(plain, f32::from_le_bytes, f32::to_le_bytes),
            LeafKind::Double => numbers(plain, f64::from_le_bytes, f64::to_le_bytes),
            LeafKind::Text | LeafKind::Binary => texts(plain),
            // A value of a fixed size cannot be cut.
            LeafKind::Fixed(size) | LeafKind::Decimal(size) if size > MAX_LENGTH => None,
            LeafKind::Fixed(_) | LeafKind::Decimal(_) => {
                let in_order = |a: &&[u8], b: &&[u8]| compare(a, b, kind);
                let min = Values::new(plain, kind).min_by(in_order)?;
                Some(Self::cut(min, Values::new(plain, kind).max_by(in_order)?))
            }
        }
    }

    fn cut(min: &[u8], max: &[u8]) -> Self {
        let kept = |value: &[u8]| value[..value.len().min(MAX_LENGTH + 1)].to_vec();
        Self {
            min: kept(min),
            max: kept(max),
        }
    }

    /// The bounds of several pages together.
    pub fn enclosing<'a>(
        parts: impl Iterator<Item = &'a Self> + Clone,
        kind: LeafKind,
    ) -> Option<Self> {
        let in_order = |a: &&Vec<u8>, b: &&Vec<u8>| compare(a, b, kind);
        let min = parts.clone().map(|part| &part.min).min_by(in_order)?;
        let max = parts.map(|part| &part.max).max_by(in_order)?;
        Some(Self {
            min: min.clone(),
            max: max.clone(),
        })
    }

    /// The bounds as a file holds them, if it can.
    pub fn stored(&self, kind: LeafKind) -> Option<Cow<'_, Self>> {
        match kind {
            LeafKind::Float | LeafKind::Double => {
                Some(Cow::Owned(self.clone().with_signed_zeros()))
            }
            _ if self.is_exact() => Some(Cow::Borrowed(self)),
            _ => self.shortened(kind).map(Cow::Owned),
        }
    }

    /// Cuts the bounds to about [`MAX_LENGTH`] bytes. They still enclose every value, and text
    /// stays valid. Returns `None` if no shorter maximum exists.
    fn shortened(&self, kind: LeafKind) -> Option<Self> {
        let min = if self.min.len() > MAX_LENGTH {
            prefix(&self.min, kind).to_vec()
        } else {
            self.min.clone()
        };
        if self.max.len() <= MAX_LENGTH {
            return Some(Self {
                min,
                max: self.max.clone(),
            });
        }
        let start = prefix(&self.max, kind);
        let max = if kind == LeafKind::Text {
            let text = str::from_utf8(start).ok()?;
            let (at, next) = text
                .char_indices()
                .rev()
                .find_map(|(at, last)| Some((at, (last..=char::MAX).nth(1)?)))?;
            format!("{}{next}", &text[..at]).into_bytes()
        } else {
            let at = start.iter().rposition(|&byte| byte < u8::MAX)?;
            [&start[..at], &[start[at] + 1]].concat()
        };
        Some(Self { min, max })
    }

    /// Zeros of both signs compare as equal, so the format requires a minimum of zero to be written
    /// as -0.0, and a maximum of zero as +0.0.
    fn with_signed_zeros(mut self) -> Self {
        // The sign is the top bit of the last byte, in both widths.
        for (bound, sign) in [(&mut self.min, 0x80), (&mut self.max, 0)] {
            if let [rest @ .., last @ (0 | 0x80)] = &mut bound[..]
                && rest.iter().all(|&byte| byte == 0)
            {
                *last = sign;
            }
        }
        self
    }

    pub fn memory(&self) -> usize {
        /// The allocator's least block.
        const SMALLEST: usize = 32;
        2 * SMALLEST + self.min.len() + self.max.len()
    }

    pub fn is_exact(&self) -> bool {
        self.min.len().max(self.max.len()) <= MAX_LENGTH
    }
}

pub fn count_nans(plain: &[u8], kind: LeafKind) -> u32 {
    let count = match kind {
        LeafKind::Float => plain
            .as_chunks()
            .0
            .iter()
            .filter(|&&bytes| f32::from_le_bytes(bytes).is_nan())
            .count(),
        LeafKind::Double => plain
            .as_chunks()
            .0
            .iter()
            .filter(|&&bytes| f64::from_le_bytes(bytes).is_nan())
            .count(),
        _ => 0,
    };
    count as u32
}

fn prefix(value: &[u8], kind: LeafKind) -> &[u8] {
    let start = &value[..MAX_LENGTH];
    if kind == LeafKind::Text {
        start
            .utf8_chunks()
            .next()
            .map_or(&[], |chunk| chunk.valid().as_bytes())
    } else {
        start
    }
}

fn numbers<T: Copy + PartialOrd, const N: usize>(
    plain: &[u8],
    read: impl Fn([u8; N]) -> T,
    write: impl Fn(T) -> [u8; N],
) -> Option<Bounds> {
    let mut values = plain.as_chunks().0.iter().map(|&bytes| read(bytes));
    // A NaN is not ordered even against itself. Once the first value is a number, the comparisons
    // below ignore every NaN.
    let first = values.find(|value| value.partial_cmp(value).is_some())?;
    let (min, max) = values.fold((first, first), |(min, max), value| {
        (
            if value < min { value } else { min },
            if value > max { value } else { max },
        )
    });
    Some(Bounds {
        min: write(min).into(),
        max: write(max).into(),
    })
}

/// A value's key is its prefix and then its length. That shows most values to lie within the bounds
/// so far, which saves two calls of `memcmp`.
fn texts(mut plain: &[u8]) -> Option<Bounds> {
    let mut bounds: Option<(&[u8], &[u8])> = None;
    // No key lies within these at first.
    let (mut low, mut high) = (u128::MAX, 0);
    while let Some((length, onward)) = plain.split_first_chunk() {
        let value;
        (value, plain) = onward.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let key = text_prefix(value.len(), onward) | value.len().min(PREFIX_LENGTH + 1) as u128;
        if (low <= key) & (key <= high) {
            continue;
        }
        // Values that differ only past their keys have the same one, so it proves nothing.
        let doubt = u128::from(value.len() > PREFIX_LENGTH);
        let (min, max) = bounds.get_or_insert((value, value));
        if value >= *max {
            (*max, high) = (value, key - doubt);
        }
        if key <= low && value <= *min {
            (*min, low) = (value, key + doubt);
        }
    }
    bounds.map(|(min, max)| Bounds::cut(min, max))
}

fn compare(a: &[u8], b: &[u8], kind: LeafKind) -> Ordering {
    match kind {
        LeafKind::Int32 => i32::from_le_bytes(array(a)).cmp(&i32::from_le_bytes(array(b))),
        LeafKind::Int64 => i64::from_le_bytes(array(a)).cmp(&i64::from_le_bytes(array(b))),
        LeafKind::Float => f32::from_le_bytes(array(a)).total_cmp(&f32::from_le_bytes(array(b))),
        LeafKind::Double => f64::from_le_bytes(array(a)).total_cmp(&f64::from_le_bytes(array(b))),
        LeafKind::Decimal(_) => {
            (i8::from_be_bytes(array(a)), a).cmp(&(i8::from_be_bytes(array(b)), b))
        }
        _ => a.cmp(b),
    }
}

fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.first_chunk().copied().unwrap_or([0; N])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_bound_is_valid_text_and_still_encloses_the_value() {
        for value in [
            "é".repeat(50),
            format!("a{}", "日".repeat(30)),
            format!("z{}", char::MAX.to_string().repeat(20)),
        ] {
            let plain = [&(value.len() as u32).to_le_bytes(), value.as_bytes()].concat();
            let bounds = Bounds::of(&plain, LeafKind::Text)
                .unwrap()
                .shortened(LeafKind::Text)
                .unwrap();
            assert!(str::from_utf8(&bounds.min).unwrap() < value.as_str());
            assert!(str::from_utf8(&bounds.max).unwrap() > value.as_str());
        }
    }

    #[test]
    fn texts_that_share_their_start_or_end_in_zeros_are_told_apart() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let shared = random.usize(..20);
            let mut text = || {
                let mut text = vec![0; shared];
                text.extend((0..random.usize(..4)).map(|_| [0, 1, 255][random.usize(..3)]));
                text
            };
            let texts = [(); 6].map(|()| text());
            let sized = |text: &Vec<u8>| [&(text.len() as u32).to_le_bytes()[..], text].concat();
            let bounds =
                Bounds::of(&texts.each_ref().map(sized).concat(), LeafKind::Binary).unwrap();
            assert_eq!(Some(&bounds.min), texts.iter().min());
            assert_eq!(Some(&bounds.max), texts.iter().max());
        }
    }

    #[test]
    fn decimals_are_ordered_by_sign() {
        let plain: Vec<u8> = [300i16, -2, 5]
            .iter()
            .flat_map(|value| value.to_be_bytes())
            .collect();
        let bounds = Bounds::of(&plain, LeafKind::Decimal(2)).unwrap();
        assert_eq!(
            (bounds.min, bounds.max),
            ((-2i16).to_be_bytes().into(), 300i16.to_be_bytes().into())
        );
    }
}
