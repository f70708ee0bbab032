//! The units that settings are given in.

/// The bytes in a megabyte, as every `_mb` setting counts them.
pub const MB: u64 = 1 << 20;
