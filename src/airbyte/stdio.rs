//! Standard input and output, unbuffered. Either may be a pipe that was left non-blocking.

use std::io::{self, Read, Write};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::pipeline::Input;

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
        poll(
            &mut [PollFd::new(&self.0, PollFlags::IN)],
            Timespec::try_from(limit).ok().as_ref(),
        )
        .is_ok_and(|ready| ready > 0)
    }
}

pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let stdout = io::stdout();
        loop {
            match rustix::io::write(&stdout, bytes) {
                Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None)?,
                outcome => return Ok(outcome?),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
