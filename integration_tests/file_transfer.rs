use std::fs;
use std::path::Path;

use serde_json::json;

use crate::connector::{Connector, Outcome};
use crate::messages::{appended, state};
use crate::server::Server;

fn transfer(server: &Server, connector: &Connector, file: &Path) -> Outcome {
    let reference =
        json!({"staging_file_url": file, "source_file_relative_path": "docs/report.bin"});
    let record =
        json!({"stream": "users", "emitted_at": 1, "data": {"id": 1}, "file_reference": reference});
    let mut stream = appended("users");
    stream["include_files"] = json!(true);
    let lines = [
        json!({"type": "RECORD", "record": record}).to_string(),
        state("users"),
    ];
    connector.write(&server.config(json!({})), &[stream], &lines)
}

#[test]
fn a_staged_file_goes_up_whole_and_a_newer_copy_replaces_it() {
    let (server, connector) = (Server::start(), Connector::new());
    let staged = connector.path("staging/report.bin");
    for content in [Vec::from_iter(0..=u8::MAX), b"newer".to_vec()] {
        fs::write(&staged, &content).unwrap();
        assert_eq!(
            transfer(&server, &connector, &staged).succeeded().states(),
            [("users", 1.0)]
        );
        assert_eq!(
            fs::read(server.path("data/users/docs/report.bin")).unwrap(),
            content
        );
        assert!(!staged.exists());
    }
    assert_eq!(
        server.keys(),
        [
            "data/users/0.jsonl",
            "data/users/1.jsonl",
            "data/users/docs/report.bin"
        ]
    );
}

#[test]
fn a_file_outside_the_staging_folder_is_refused_and_left() {
    let (server, connector) = (Server::start(), Connector::new());
    let outside = connector.path("private.txt");
    fs::write(&outside, "mine").unwrap();

    assert!(
        transfer(&server, &connector, &outside)
            .failure()
            .contains("staging folder")
    );
    assert!(outside.exists() && server.keys().is_empty());
}
