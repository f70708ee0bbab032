use std::fs;

use serde_json::json;

use crate::connector::{Connector, Outcome};
use crate::messages::{overwritten, record, status};
use crate::server::Server;

/// Writes one row, whose id is the generation.
fn sync(server: &Server, stream: &str, generation: u64, ending: &str) -> Outcome {
    let lines = [record(stream, generation, ""), status(stream, ending)];
    Connector::new().write(
        &server.config(json!({})),
        &[overwritten(stream, generation)],
        &lines,
    )
}

#[test]
fn a_finished_stream_replaces_its_own_files_only() {
    let server = Server::start();
    sync(&server, "users", 2, "COMPLETE").succeeded();
    sync(&server, "users_archive", 2, "COMPLETE").succeeded();
    fs::write(server.path("data/users/notes.txt"), "mine").unwrap();

    sync(&server, "users", 3, "COMPLETE").succeeded();
    assert_eq!(
        server.keys(),
        [
            "data/users/1.jsonl",
            "data/users/notes.txt",
            "data/users_archive/0.jsonl"
        ]
    );
    assert_eq!(server.ids("data/users/1.jsonl"), [3]);
}

#[test]
fn an_incomplete_stream_fails_and_keeps_the_old_files() {
    let server = Server::start();
    sync(&server, "users", 2, "COMPLETE").succeeded();

    assert!(
        sync(&server, "users", 3, "INCOMPLETE")
            .failure()
            .contains("users")
    );
    assert_eq!(server.ids("data/users/0.jsonl"), [2]);
}
