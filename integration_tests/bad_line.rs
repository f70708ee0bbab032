use serde_json::json;

use crate::connector::Connector;
use crate::messages::{appended, record, state};
use crate::server::Server;

#[test]
fn the_sync_fails_at_the_line_and_honours_only_the_states_before_it() {
    let server = Server::start();
    let cut_short = record("users", 2, "b")[..60].to_owned();
    let lines = [
        record("users", 1, "a"),
        state("users"),
        cut_short,
        record("users", 3, "c"),
        state("users"),
    ];
    let outcome = Connector::new().write(&server.config(json!({})), &[appended("users")], &lines);

    assert!(outcome.failure().contains("line 3"), "{outcome:#?}");
    assert_eq!(outcome.states(), [("users", 1.0)]);
    assert_eq!(server.keys(), ["data/users/0.jsonl"]);
    assert_eq!(server.ids("data/users/0.jsonl"), [1]);
}
