use serde_json::json;

use crate::connector::Connector;
use crate::server::Server;

#[test]
fn makes_the_calls_of_a_sync_and_leaves_nothing() {
    let server = Server::start();
    assert_eq!(
        Connector::new().check(&server.config(json!({}))),
        json!({"status": "SUCCEEDED"})
    );
    let writes = [
        "PutObject",
        "UploadPart",
        "CompleteMultipartUpload",
        "AbortMultipartUpload",
    ];
    for operation in writes
        .into_iter()
        .chain(["ListObjectsV2", "HeadObject", "DeleteObjects"])
    {
        assert!(server.count(operation) > 0, "no {operation}");
    }
    assert_eq!(server.keys(), [""; 0]);
}

#[test]
fn names_the_setting_at_fault() {
    let server = Server::start();
    for (setting, value) in [
        ("secret_access_key", "mistyped"),
        ("s3_path_format", "${NOPE}/"),
        ("session_token", "a\nb"),
    ] {
        let answer = Connector::new().check(&server.config(json!({setting: value})));
        assert!(
            answer["status"] == "FAILED" && answer["message"].as_str().unwrap().contains(setting),
            "{answer}"
        );
    }
}
