//! The one way in which memory is counted: whatever holds bytes holds a reservation of a share.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::sync::lock;

/// One stage's part of the memory limit.
pub struct Share {
    limit: usize,
    used: AtomicUsize,
    /// Most shares are never waited for, so a release takes the lock only if this is not zero.
    waiters: AtomicUsize,
    wake_lock: Mutex<()>,
    freed: Condvar,
}

/// Gives its bytes back when it is dropped.
pub struct Reservation {
    share: Arc<Share>,
    bytes: usize,
}

impl Share {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            waiters: AtomicUsize::new(0),
            wake_lock: Mutex::new(()),
            freed: Condvar::new(),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    /// Whether `bytes` more fit. More than the whole share fits once nothing else is reserved, so
    /// that one large record cannot stop a run.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.fits(self.used(), bytes)
    }

    fn fits(&self, used: usize, bytes: usize) -> bool {
        used == 0 || used + bytes <= self.limit
    }

    /// Counts bytes that are in use already, whether they fit or not.
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.used.fetch_add(bytes, SeqCst);
        Reservation {
            share: self.clone(),
            bytes,
        }
    }

    /// Waits up to `timeout` for room. With a timeout of zero it never blocks.
    pub fn try_reserve(self: &Arc<Self>, bytes: usize, timeout: Duration) -> Option<Reservation> {
        let deadline = Instant::now() + timeout;
        let mut guard = lock(&self.wake_lock);
        self.waiters.fetch_add(1, SeqCst);
        while !self.has_room_for(bytes) && Instant::now() < deadline {
            let left = deadline.saturating_duration_since(Instant::now());
            (guard, _) = self
                .freed
                .wait_timeout(guard, left)
                .unwrap_or_else(PoisonError::into_inner);
        }
        self.waiters.fetch_sub(1, SeqCst);
        self.has_room_for(bytes).then(|| self.reserve(bytes))
    }

    fn release(&self, bytes: usize) {
        self.used.fetch_sub(bytes, SeqCst);
        if self.waiters.load(SeqCst) > 0 {
            // A waiter holds the lock from its look at `used` until it sleeps, so it cannot miss
            // this.
            let _guard = lock(&self.wake_lock);
            self.freed.notify_all();
        }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) {
        if bytes > self.bytes {
            self.share.used.fetch_add(bytes - self.bytes, SeqCst);
        } else if bytes < self.bytes {
            self.share.release(self.bytes - bytes);
        }
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_share_refuses_at_once_and_grants_when_bytes_come_back() {
        let share = Share::new(100);
        let mut first = share.try_reserve(500, Duration::ZERO).unwrap();
        assert!(share.try_reserve(1, Duration::ZERO).is_none());
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| share.try_reserve(40, Duration::from_secs(60)));
            first.resize(60);
            let second = waiter.join().unwrap();
            assert_eq!((second.is_some(), share.used()), (true, 100));
        });
        drop(first);
        assert_eq!(share.used(), 0);
    }
}
