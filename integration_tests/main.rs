//! The connector as a process, against an S3 server that runs inside the test.
