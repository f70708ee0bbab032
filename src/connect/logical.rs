//! What a number, a text or some bytes stand for.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    /// Bytes that hold the unscaled number, in big-endian two's complement.
    Decimal {
        precision: Option<u32>,
        scale: i32,
    },
    /// A struct of `scale` and `value`.
    VariableDecimal,
    /// Days since 1970.
    Date,
    /// A count since midnight.
    Time(TimeUnit),
    /// A count since 1970. A local one is a clock's reading in an unknown zone.
    Timestamp {
        unit: TimeUnit,
        is_local: bool,
    },
    /// This and the next two are ISO 8601 text.
    IsoDate,
    IsoTime,
    IsoTimestamp {
        is_local: bool,
    },
    /// Text, or 16 bytes.
    Uuid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    pub fn nanos(self) -> i128 {
        match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1000,
            Self::Nanos => 1,
        }
    }
}

impl Logical {
    /// Connect's own `Time` and `Timestamp`.
    pub const TIME: Self = Self::Time(TimeUnit::Millis);
    pub const TIMESTAMP: Self = Self::instant(TimeUnit::Millis);

    pub const fn instant(unit: TimeUnit) -> Self {
        Self::Timestamp {
            unit,
            is_local: false,
        }
    }

    pub const fn local(unit: TimeUnit) -> Self {
        Self::Timestamp {
            unit,
            is_local: true,
        }
    }

    pub fn connect_name(self) -> Option<&'static str> {
        Some(match self {
            Self::Decimal { .. } => "org.apache.kafka.connect.data.Decimal",
            Self::Date => "org.apache.kafka.connect.data.Date",
            Self::TIME => "org.apache.kafka.connect.data.Time",
            Self::TIMESTAMP => "org.apache.kafka.connect.data.Timestamp",
            _ => return None,
        })
    }
}
