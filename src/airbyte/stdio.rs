//! Standard input and output, unbuffered. Either may be a pipe that was left non-blocking.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::lines::Transport;
use crate::error::{Error, Result};

pub struct Stdin(io::Stdin);

impl Stdin {
    pub fn new() -> Self {
        let stdin = io::stdin();
        // A larger pipe lets the source run on while we are busy. If stdin is no pipe, this fails
        // harmlessly.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&stdin, 1 << 20);
        Self(stdin)
    }
}

impl Transport for Stdin {
    fn read(&mut self, buffer: &mut [u8], timeout: Duration) -> Result<Option<usize>> {
        read_within(&self.0, buffer, timeout).map_err(|error| {
            let message = format!(
                "the input could not be read: {error}. Check what feeds the connector's stdin."
            );
            Error::system(message).caused_by(error)
        })
    }
}

/// Reads as [`Transport::read`] does.
pub fn read_within(
    file: impl AsFd,
    buffer: &mut [u8],
    timeout: Duration,
) -> io::Result<Option<usize>> {
    let timeout = Timespec::try_from(timeout).ok();
    let outcome = match poll(&mut [PollFd::new(&file, PollFlags::IN)], timeout.as_ref()) {
        Ok(0) => return Ok(None),
        Ok(_) => rustix::io::read(&file, buffer),
        Err(error) => Err(error),
    };
    unless_retryable(outcome)
}

/// `None` if nothing could be read just now.
pub fn unless_retryable(outcome: rustix::io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Ok(count) => Ok(Some(count)),
        Err(Errno::INTR | Errno::AGAIN) => Ok(None),
        Err(error) => Err(error.into()),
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
