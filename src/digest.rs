//! Hashes as text, for keys, metadata and file names.

use sha2::{Digest, Sha256};

/// The first `digits` hexadecimal digits of the SHA-256, of which there are 64.
pub fn sha256_hex(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    Sha256::digest(bytes)
        .iter()
        .take(digits / 2)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Stands for `parts` in a set, in less memory than they take.
pub fn fingerprint(parts: &[&str]) -> [u8; 16] {
    let digest = Sha256::digest(parts.join("\0"));
    std::array::from_fn(|index| digest[index])
}
