//! When a file is full or old. The clock is an argument.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::batch::Row;
use crate::config::Rotation;
use crate::format::Overhead;

/// From this share of its size, the next checkpoint closes a file.
const NEARLY_FULL: f64 = 0.8;
/// From this share, filling the rest would take many small blocks.
const FULL: f64 = 0.94;

/// What is known of a file's size. Rows count at their size bound until they are encoded.
#[derive(Debug, Clone, Copy, Default)]
pub struct FileSize {
    pub rows: u64,
    /// The size bound of the rows that have been encoded.
    pub encoded_bound: u64,
    /// What those rows came to.
    pub encoded_bytes: u64,
    /// What those rows may yet add, at worst.
    pub margin: u64,
    /// The size bound of the rows that wait, or are being encoded.
    pub unencoded_bound: u64,
    pub blocks_in_flight: u64,
}

impl FileSize {
    /// How many of `rows` are sure to fit, up to a size bound of about `most_bytes`.
    pub fn fitting(
        &self,
        rows: &[Row],
        rotation: &Rotation,
        overhead: &Overhead,
        most_bytes: usize,
    ) -> usize {
        let blocks = (self.blocks_in_flight + 1) * overhead.per_block;
        let taken = self.encoded_bytes + self.margin + overhead.per_file + blocks;
        let room = (rotation.max_bytes.saturating_sub(taken) as f64 / overhead.per_byte) as u64;
        let room = room.saturating_sub(self.unencoded_bound) as usize;
        let most_rows = rotation
            .max_rows
            .map_or(usize::MAX, |most| (most - self.rows) as usize);
        let (mut count, mut bytes) = (0, 0);
        for row in rows.iter().take(most_rows) {
            if bytes >= most_bytes || bytes + row.size_bound > room {
                break;
            }
            bytes += row.size_bound;
            count += 1;
        }
        // A row that is too large for any file gets one to itself.
        if self.rows == 0 { count.max(1) } else { count }
    }

    pub fn has_all_its_rows(&self, rotation: &Rotation) -> bool {
        Some(self.rows) == rotation.max_rows
    }

    pub fn is_full(&self, rotation: &Rotation) -> bool {
        (self.encoded_bytes + self.margin) as f64 >= rotation.max_bytes as f64 * FULL
    }

    /// Judges the unencoded rows by the encoded ones, so it is exact only when there are none.
    pub fn seems_nearly_full(&self, rotation: &Rotation) -> bool {
        let ratio = if self.encoded_bound == 0 {
            1.0
        } else {
            self.encoded_bytes as f64 / self.encoded_bound as f64
        };
        self.encoded_bytes as f64 + self.unencoded_bound as f64 * ratio
            >= rotation.max_bytes as f64 * NEARLY_FULL
    }
}

/// When a file that opens `now` must close, in milliseconds since 1970.
pub fn deadline(rotation: &Rotation, zone: &TimeZone, now: Timestamp) -> i64 {
    let by_age = now.as_millisecond() + rotation.max_age_ms;
    rotation
        .schedule_ms
        .and_then(|interval| next_on_schedule(interval, zone, now))
        .map_or(by_age, |scheduled| scheduled.min(by_age))
}

/// The next multiple of `interval` since local midnight, or the next midnight if that is sooner.
fn next_on_schedule(interval: i64, zone: &TimeZone, now: Timestamp) -> Option<i64> {
    let today = zone.to_datetime(now).date();
    let start_of =
        |date: jiff::civil::Date| Some(zone.to_timestamp(date.into()).ok()?.as_millisecond());
    let (midnight, next_midnight) = (start_of(today)?, start_of(today.tomorrow().ok()?)?);
    Some(
        next_midnight.min(
            midnight + ((now.as_millisecond() - midnight).div_euclid(interval) + 1) * interval,
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    fn closes_at(now: &str, zone: &str, schedule_ms: i64, max_age_ms: i64) -> String {
        let rotation = Rotation {
            max_bytes: 1,
            max_rows: None,
            max_age_ms,
            schedule_ms: Some(schedule_ms),
        };
        Timestamp::from_millisecond(deadline(
            &rotation,
            &TimeZone::get(zone).unwrap(),
            now.parse().unwrap(),
        ))
        .unwrap()
        .to_string()
    }

    #[test]
    fn the_schedule_counts_from_local_midnight_and_stops_at_the_next() {
        assert_eq!(
            closes_at("2024-03-05T00:10:00Z", "Asia/Kolkata", HOUR, 99 * HOUR),
            "2024-03-05T00:30:00Z"
        );
        assert_eq!(
            closes_at("2024-03-05T22:00:00Z", "UTC", 7 * HOUR, 99 * HOUR),
            "2024-03-06T00:00:00Z"
        );
        assert_eq!(
            closes_at(
                "2024-03-10T20:00:00Z",
                "America/Los_Angeles",
                24 * HOUR,
                99 * HOUR
            ),
            "2024-03-11T07:00:00Z"
        );
        assert_eq!(
            closes_at("2024-03-05T01:00:00Z", "UTC", HOUR, 99 * HOUR),
            "2024-03-05T02:00:00Z"
        );
    }

    #[test]
    fn age_wins_when_it_comes_first() {
        assert_eq!(
            closes_at("2024-03-05T01:00:00Z", "UTC", HOUR, 60_000),
            "2024-03-05T01:01:00Z"
        );
    }
}
