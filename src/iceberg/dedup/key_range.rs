//! Bounds on the new keys, by which files and row groups that can have none of them are passed
//! over.

use std::cmp::Ordering::{Greater, Less};

use iceberg::spec::{DataFile, Datum};
use parquet::file::statistics::Statistics;

use crate::iceberg::rows::Scalar;

/// What the new rows have in one column of the key.
pub struct KeyRange {
    id: i32,
    has_null: bool,
    values: Values,
}

enum Values {
    None,
    Between(Datum, Datum),
    Any,
}

impl KeyRange {
    pub fn new(id: i32) -> Self {
        Self {
            id,
            has_null: false,
            values: Values::None,
        }
    }

    pub fn widen(&mut self, file: &DataFile) {
        let nulls = file.null_value_counts().get(&self.id);
        self.has_null |= nulls != Some(&0);
        if nulls == Some(&file.record_count()) {
            return;
        }
        let bounds = file
            .lower_bounds()
            .get(&self.id)
            .zip(file.upper_bounds().get(&self.id));
        self.values = match (std::mem::replace(&mut self.values, Values::Any), bounds) {
            (Values::None, Some((least, greatest))) => {
                Values::Between(least.clone(), greatest.clone())
            }
            (Values::Between(own_least, own_greatest), Some((least, greatest))) => {
                let compare = |one, other| Scalar::of_bound(one)?.compare(Scalar::of_bound(other)?);
                match (compare(least, &own_least), compare(greatest, &own_greatest)) {
                    (Some(below), Some(above)) => Values::Between(
                        if below == Less {
                            least.clone()
                        } else {
                            own_least
                        },
                        if above == Greater {
                            greatest.clone()
                        } else {
                            own_greatest
                        },
                    ),
                    _ => Values::Any,
                }
            }
            _ => Values::Any,
        };
    }

    pub fn may_be_in_file(&self, file: &DataFile) -> bool {
        let least = file.lower_bounds().get(&self.id).and_then(Scalar::of_bound);
        let greatest = file.upper_bounds().get(&self.id).and_then(Scalar::of_bound);
        self.overlaps(
            file.null_value_counts().get(&self.id).copied(),
            least.zip(greatest),
        )
    }

    pub fn may_be_in_group(&self, statistics: &Statistics) -> bool {
        let bounds = match statistics {
            Statistics::Int32(own) => {
                own.min_opt().zip(own.max_opt()).map(|(&least, &greatest)| {
                    (Scalar::Int(least.into()), Scalar::Int(greatest.into()))
                })
            }
            Statistics::Int64(own) => own
                .min_opt()
                .zip(own.max_opt())
                .map(|(&least, &greatest)| (Scalar::Int(least), Scalar::Int(greatest))),
            // The old fields compare bytes as if they had a sign.
            Statistics::ByteArray(own) if !statistics.is_min_max_deprecated() => own
                .min_bytes_opt()
                .zip(own.max_bytes_opt())
                .map(|(least, greatest)| (Scalar::Bytes(least), Scalar::Bytes(greatest))),
            _ => None,
        };
        self.overlaps(statistics.null_count_opt(), bounds)
    }

    /// Whatever is not known may overlap.
    fn overlaps(&self, nulls: Option<u64>, bounds: Option<(Scalar, Scalar)>) -> bool {
        let is_apart = |own: &Datum, other, side| {
            Scalar::of_bound(own).and_then(|own| own.compare(other)) == Some(side)
        };
        match (&self.values, bounds) {
            _ if self.has_null && nulls != Some(0) => true,
            (Values::None, _) => false,
            (Values::Between(own_least, own_greatest), Some((least, greatest))) => {
                !is_apart(own_least, greatest, Greater) && !is_apart(own_greatest, least, Less)
            }
            _ => true,
        }
    }
}
