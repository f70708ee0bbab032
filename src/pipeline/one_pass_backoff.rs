//! Keeps the reading of records in one pass from costing time in a stream that it does not suit.

/// Leaves a shortcut out for longer and longer while it fails, since each try is wasted work.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
    pause: u32,
}

impl Backoff {
    /// Whether the last try succeeded.
    #[inline]
    pub fn is_working(&self) -> bool {
        self.failures == 0
    }

    #[inline]
    pub fn attempt<T>(&mut self, take: impl FnOnce() -> Option<T>) -> Option<T> {
        const MOST_FAILURES: u32 = 8;
        if self.pause > 0 {
            self.pause -= 1;
            return None;
        }
        let outcome = take();
        if outcome.is_some() {
            self.failures = 0;
        } else {
            self.pause = (1 << self.failures) - 1;
            self.failures = MOST_FAILURES.min(self.failures + 1);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortcut_that_fails_is_tried_seldom_and_one_that_works_again_always() {
        let (mut backoff, mut tries) = (Backoff::default(), 0);
        for _ in 0..1000 {
            backoff.attempt(|| {
                tries += 1;
                None::<()>
            });
        }
        assert_eq!(tries, 11);
        let outcomes: Vec<_> = (0..1000).map(|_| backoff.attempt(|| Some(()))).collect();
        assert!(outcomes[256..].iter().all(Option::is_some));
    }
}
