use serde_json::json;

use crate::connector::Connector;
use crate::messages::{appended, record, state};
use crate::server::Server;

#[test]
fn a_file_of_two_parts_is_one_object_in_order() {
    let (server, text) = (Server::start(), "x".repeat(10_000));
    let lines: Vec<String> = (0..600)
        .map(|id| record("users", id, &text))
        .chain([state("users")])
        .collect();
    let config = server.config(json!({"part_size_mb": 5}));
    let outcome = Connector::new()
        .write(&config, &[appended("users")], &lines)
        .succeeded();

    assert_eq!(outcome.states(), [("users", 600.0)]);
    assert_eq!(
        ["PutObject", "UploadPart", "CompleteMultipartUpload"].map(|name| server.count(name)),
        [0, 2, 1]
    );
    assert_eq!(server.ids("data/users/0.jsonl"), Vec::from_iter(0..600));
}
