//! A store's error or a panic may quote a credential, so every message passes through [`redact`].

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::{LazyLock, Mutex};

use secrecy::{ExposeSecret, SecretString};

use crate::sync::lock;

/// Hiding a shorter secret would garble every message that has the same letters in it.
const MIN_LENGTH: usize = 8;

/// A run of months renews its tokens every hour or so, and an expired one opens nothing.
const MAX_TOKENS: usize = 64;

#[derive(Default)]
struct Secrets {
    permanent: Vec<SecretString>,
    /// Oldest first.
    tokens: VecDeque<SecretString>,
}

static SECRETS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);

impl Secrets {
    fn all(&self) -> impl Iterator<Item = &str> {
        let all = self.permanent.iter().chain(&self.tokens);
        all.map(ExposeSecret::expose_secret)
    }

    fn lacks(&self, secret: &str) -> bool {
        secret.len() >= MIN_LENGTH && self.all().all(|known| known != secret)
    }
}

/// Keeps `secret` out of every later message of the process.
pub fn hide_secret(secret: &str) {
    let mut secrets = lock(&SECRETS);
    if secrets.lacks(secret) {
        secrets.permanent.push(secret.into());
    }
}

/// Keeps a secret that expires out of messages, until many newer ones have come.
pub fn hide_token(token: &str) {
    let mut secrets = lock(&SECRETS);
    if secrets.lacks(token) {
        if secrets.tokens.len() == MAX_TOKENS {
            secrets.tokens.pop_front();
        }
        secrets.tokens.push_back(token.into());
    }
}

pub fn redact(message: &str) -> String {
    let secrets = lock(&SECRETS);
    let mut quoted: Vec<&str> = secrets
        .all()
        .filter(|secret| message.contains(secret))
        .collect();
    // Longest first, since one secret may contain another.
    quoted.sort_by_key(|secret| Reverse(secret.len()));
    let hide = |text: String, secret| text.replace(secret, "***");
    quoted.into_iter().fold(message.to_owned(), hide)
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
