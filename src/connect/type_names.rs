//! The names by which Connect and Debezium mark a logical type.

use super::logical::{Logical, TimeUnit};
use super::schema::Kind;

/// What one of Connect's or Debezium's names means on a schema of `kind`.
pub fn logical_named(
    name: &str,
    kind: &Kind,
    parameter: impl Fn(&str) -> Option<i32>,
) -> Option<Logical> {
    use {Kind::*, TimeUnit::*};
    if let Some(name) = name.strip_prefix("org.apache.kafka.connect.data.") {
        return Some(match (name, kind) {
            ("Decimal", Bytes | Fixed(_)) => Logical::Decimal {
                precision: parameter("connect.decimal.precision")
                    .and_then(|digits| digits.try_into().ok()),
                scale: parameter("scale")?,
            },
            ("Date", Int32) => Logical::Date,
            ("Time", Int32) => Logical::TIME,
            ("Timestamp", Int64) => Logical::TIMESTAMP,
            _ => return None,
        });
    }
    Some(match (name.strip_prefix("io.debezium.")?, kind) {
        ("time.Date", Int32) => Logical::Date,
        ("time.Time", Int32) => Logical::Time(Millis),
        ("time.MicroTime", Int64) => Logical::Time(Micros),
        ("time.NanoTime", Int64) => Logical::Time(Nanos),
        ("time.Timestamp", Int64) => Logical::local(Millis),
        ("time.MicroTimestamp", Int64) => Logical::local(Micros),
        ("time.NanoTimestamp", Int64) => Logical::local(Nanos),
        ("time.IsoDate", String) => Logical::IsoDate,
        ("time.IsoTime" | "time.ZonedTime", String) => Logical::IsoTime,
        ("time.IsoTimestamp", String) => Logical::IsoTimestamp { is_local: true },
        ("time.ZonedTimestamp", String) => Logical::IsoTimestamp { is_local: false },
        ("data.Uuid", String) => Logical::Uuid,
        ("data.VariableScaleDecimal", Struct(fields))
            if matches!(&fields[..], [scale, value]
                    if scale.schema.kind == Int32 && value.schema.kind == Bytes) =>
        {
            Logical::VariableDecimal
        }
        _ => return None,
    })
}
