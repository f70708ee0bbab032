//! The Unix sockets of Airbyte's socket mode. The source listens, and we connect and only read.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use tracing::{debug, warn};

use super::lines::Transport;
use super::stdio::{read_within, unless_retryable};
use crate::config::SocketSettings;
use crate::error::{Error, Result};
use crate::sync::lock;

/// As long as Airbyte's own connector waits, since the source's container may start much later.
const CONNECT_TIME: Duration = Duration::from_secs(15 * 60);
/// A source opens all its sockets at its start, so one that has closed the others has stopped.
const STRAGGLER_TIME: Duration = Duration::from_secs(60);
const WARN_AFTER: Duration = Duration::from_secs(60);

pub struct Socket {
    pub path: String,
    stream: Option<UnixStream>,
    connections: Arc<Mutex<Connections>>,
    has_warned: bool,
}

/// What all sockets together have seen of the source.
struct Connections {
    started: Instant,
    open: usize,
    last_closed: Option<Instant>,
}

impl Connections {
    /// Says why a socket that has not opened by `now` never will.
    fn reason_to_give_up(&self, now: Instant) -> Option<&'static str> {
        let all_closed = self.last_closed.filter(|_| self.open == 0);
        if all_closed.is_some_and(|closed| now - closed >= STRAGGLER_TIME) {
            return Some("had not opened a minute after its other sockets closed");
        }
        (now - self.started >= CONNECT_TIME).then_some("did not open within 15 minutes")
    }
}

impl Socket {
    /// Each connects on its first read.
    pub fn all(settings: &SocketSettings) -> Result<Vec<Self>> {
        let format = settings.format.as_deref().map_or("JSONL", str::trim);
        if !format.eq_ignore_ascii_case("JSONL") {
            return Err(Error::config(format!(
                "DATA_CHANNEL_FORMAT is {format}, but this connector reads its sockets only as \
                 JSONL. List JSONL alone in the definition's supportedSerialization, or turn \
                 socket mode off."
            )));
        }
        let paths: IndexSet<&str> = settings
            .paths
            .split(',')
            .map(str::trim)
            .filter(|path| !path.is_empty())
            .collect();
        if paths.is_empty() {
            return Err(Error::config(
                "DATA_CHANNEL_MEDIUM is SOCKET, but DATA_CHANNEL_SOCKET_PATHS names no socket. \
                 List the sockets there, separated by commas, or set DATA_CHANNEL_MEDIUM to STDIO \
                 to read stdin.",
            ));
        }
        let connections = Arc::new(Mutex::new(Connections {
            started: Instant::now(),
            open: 0,
            last_closed: None,
        }));
        let socket = |path: &str| Self {
            path: path.to_owned(),
            stream: None,
            connections: connections.clone(),
            has_warned: false,
        };
        Ok(paths.into_iter().map(socket).collect())
    }

    /// Fails only if there is no use in trying again.
    fn try_connect(&mut self) -> Result<()> {
        let path = &self.path;
        let connected = UnixStream::connect(path)
            .and_then(|stream| stream.set_nonblocking(true).map(|()| stream));
        match connected {
            Ok(stream) => {
                debug!("Connected to the socket {path}.");
                self.stream = Some(stream);
                lock(&self.connections).open += 1;
            }
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                let message = format!(
                    "The socket {path} cannot be used: {error}. Correct DATA_CHANNEL_SOCKET_PATHS."
                );
                return Err(Error::config(message).caused_by(error));
            }
            Err(error) => {
                let connections = lock(&self.connections);
                if let Some(reason) = connections.reason_to_give_up(Instant::now()) {
                    return Err(self.failure(reason, error));
                }
                if connections.started.elapsed() >= WARN_AFTER && !self.has_warned {
                    warn!("Still waiting for the source to open the socket {path}: {error}.");
                    self.has_warned = true;
                }
            }
        }
        Ok(())
    }

    fn failure(&self, what: &str, error: io::Error) -> Error {
        let message = format!(
            "The source's socket {} {what}: {error}. Look for the cause in the source's log, and \
             run the sync again.",
            self.path
        );
        Error::transient(message).caused_by(error)
    }
}

impl Transport for Socket {
    fn read(&mut self, buffer: &mut [u8], timeout: Duration) -> Result<Option<usize>> {
        if self.stream.is_none() {
            self.try_connect()?;
        }
        let Some(stream) = &self.stream else {
            std::thread::sleep(timeout);
            return Ok(None);
        };
        // A socket holds a fraction of a frame, so a poll before each read would add many calls.
        let count = match unless_retryable(rustix::io::read(stream, &mut *buffer)) {
            Ok(None) => read_within(stream, buffer, timeout),
            outcome => outcome,
        };
        let count = count.map_err(|error| self.failure("could not be read", error))?;
        if count == Some(0) {
            let mut connections = lock(&self.connections);
            connections.open -= 1;
            connections.last_closed = Some(Instant::now());
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_socket_is_given_up_a_minute_after_all_that_opened_have_closed() {
        let folder = tempfile::tempdir().unwrap();
        let [opened, missing] = ["a", "b"].map(|name| folder.path().join(name));
        let listener = UnixListener::bind(&opened).unwrap();
        let settings = SocketSettings {
            paths: format!("{},{}", opened.display(), missing.display()),
            ..SocketSettings::default()
        };
        let mut sockets = Socket::all(&settings).unwrap();
        let connections = sockets[0].connections.clone();
        let reason_after = |seconds| {
            lock(&connections).reason_to_give_up(Instant::now() + Duration::from_secs(seconds))
        };
        let mut read = || sockets[0].read(&mut [0], Duration::ZERO).unwrap();

        assert_eq!(read(), None);
        assert_eq!(reason_after(120), None);
        assert!(reason_after(15 * 60).unwrap().contains("15 minutes"));

        drop(listener.accept().unwrap());
        assert_eq!(read(), Some(0));
        assert_eq!(reason_after(0), None);
        assert!(reason_after(60).unwrap().contains("other sockets closed"));
    }
}
