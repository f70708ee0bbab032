use std::fs::File;
use std::io::read_to_string;

use flate2::read::GzDecoder;
use serde_json::json;

use crate::connector::Connector;
use crate::messages::{appended, record, state};
use crate::server::Server;

#[test]
fn each_stream_gets_a_file_and_its_states_back() {
    let server = Server::start();
    let lines = [
        record("users", 1, "a"),
        record("orders", 10, "b"),
        record("users", 2, "c"),
        state("users"),
        record("users", 3, "d"),
        state("users"),
        state("orders"),
    ];
    let streams = [appended("users"), appended("orders"), appended("empty")];
    let outcome = Connector::new()
        .write(&server.config(json!({})), &streams, &lines)
        .succeeded();

    // Only the states of one stream keep their order.
    let mut states = outcome.states();
    states.sort_by_key(|(stream, _)| *stream);
    assert_eq!(states, [("orders", 1.0), ("users", 2.0), ("users", 1.0)]);
    assert_eq!(server.keys(), ["data/orders/0.jsonl", "data/users/0.jsonl"]);
    assert_eq!(server.ids("data/users/0.jsonl"), [1, 2, 3]);
    assert_eq!(server.ids("data/orders/0.jsonl"), [10]);
}

#[test]
fn a_second_sync_takes_the_next_number() {
    let server = Server::start();
    for id in [1, 2] {
        Connector::new()
            .write(
                &server.config(json!({})),
                &[appended("users")],
                &[record("users", id, "")],
            )
            .succeeded();
    }
    assert_eq!(
        [
            server.ids("data/users/0.jsonl"),
            server.ids("data/users/1.jsonl")
        ],
        [[1], [2]]
    );
}

#[test]
fn csv_is_gzipped_and_quoted() {
    let server = Server::start();
    let format = json!({"format_type": "CSV", "flattening": "Root level flattening", "compression": {"compression_type": "GZIP"}});
    let config = server.config(json!({"format": format, "metadata_columns": false}));
    Connector::new()
        .write(
            &config,
            &[appended("users")],
            &[record("users", 1, "say \"hi\", Zoë")],
        )
        .succeeded();

    let text = read_to_string(GzDecoder::new(
        File::open(server.path("data/users/0.csv.gz")).unwrap(),
    ))
    .unwrap();
    assert_eq!(text, "\"id\",\"text\"\r\n1,\"say \"\"hi\"\", Zoë\"\r\n");
}
