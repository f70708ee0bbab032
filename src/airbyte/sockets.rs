//! The Unix sockets of Airbyte's socket mode. The source listens, and we connect and only read.

use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use tracing::{debug, warn};

use super::lines::Transport;
use super::stdio::read_within;
use crate::config::SocketSettings;
use crate::error::{Error, Result};

/// As long as Airbyte's own connector waits, since the source's container may start much later.
const CONNECT_TIME: Duration = Duration::from_secs(15 * 60);
const WARN_AFTER: Duration = Duration::from_secs(60);

pub struct Socket {
    pub path: String,
    stream: Option<UnixStream>,
    created: Instant,
    has_warned: bool,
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
                 List the sockets there, parted by commas, or set DATA_CHANNEL_MEDIUM to STDIO to \
                 read stdin.",
            ));
        }
        let socket = |path: &str| Self {
            path: path.to_owned(),
            stream: None,
            created: Instant::now(),
            has_warned: false,
        };
        Ok(paths.into_iter().map(socket).collect())
    }

    /// Fails only if there is no use in trying again.
    fn try_connect(&mut self) -> Result<()> {
        let path = &self.path;
        match UnixStream::connect(path) {
            Ok(stream) => {
                debug!("Connected to the socket {path}.");
                self.stream = Some(stream);
            }
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                let message = format!(
                    "The socket {path} cannot be used: {error}. Correct DATA_CHANNEL_SOCKET_PATHS."
                );
                return Err(Error::config(message).caused_by(error));
            }
            Err(error) if self.created.elapsed() >= CONNECT_TIME => {
                return Err(self.failure("did not open within 15 minutes", error));
            }
            Err(error) if self.created.elapsed() >= WARN_AFTER && !self.has_warned => {
                warn!("Still waiting for the source to open the socket {path}: {error}.");
                self.has_warned = true;
            }
            Err(_) => {}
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
        read_within(stream, buffer, timeout)
            .map_err(|error| self.failure("could not be read", error))
    }
}
