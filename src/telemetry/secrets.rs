//! A store's error or a panic may quote a credential, so every message passes through [`redact`].

use std::cmp::Reverse;
use std::sync::Mutex;

use secrecy::{ExposeSecret, SecretString};

use crate::sync::lock;

/// Hiding a shorter secret would garble every message that has the same letters in it.
const MIN_LENGTH: usize = 8;

/// Longest first, since one secret may contain another.
static SECRETS: Mutex<Vec<SecretString>> = Mutex::new(Vec::new());

/// Keeps `secret` out of every later message of the process.
pub fn hide_secret(secret: &str) {
    let mut secrets = lock(&SECRETS);
    if secret.len() >= MIN_LENGTH && secrets.iter().all(|known| known.expose_secret() != secret) {
        secrets.push(secret.into());
        secrets.sort_by_key(|secret| Reverse(secret.expose_secret().len()));
    }
}

pub fn redact(message: &str) -> String {
    lock(&SECRETS)
        .iter()
        .fold(message.to_owned(), |text, secret| {
            text.replace(secret.expose_secret(), "***")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_holds_another_is_hidden_whole() {
        for secret in ["inner-secret", "the-inner-secret-and-more", "short"] {
            hide_secret(secret);
        }
        assert_eq!(
            redact("short: the-inner-secret-and-more, inner-secret"),
            "short: ***, ***"
        );
    }
}
