//! Standard input, unbuffered, with a way to notice that the source has paused.

use std::io::{self, Read};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::engine::Input;

pub struct Stdin(io::Stdin);

impl Stdin {
    pub fn new() -> Self {
        let stdin = io::stdin();
        // A larger pipe lets the source run on while we are busy. If stdin is no pipe, this fails harmlessly.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&stdin, 1 << 20);
        Self(stdin)
    }
}

impl Read for Stdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }
}

impl Input for Stdin {
    fn is_ready(&self, limit: Duration) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Timespec::try_from(limit).ok().as_ref())
            .is_ok_and(|ready| ready > 0)
    }
}
