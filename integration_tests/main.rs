//! The connector as a process, against an S3 server that runs inside the test.

mod connector;
mod messages;
mod server;

mod bad_line;
mod check;
#[cfg(feature = "kafka")]
mod consume;
mod file_transfer;
mod local_folder;
mod multipart;
mod overwrite;
mod text_sync;
