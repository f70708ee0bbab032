mod access;
mod schemas;

use serde_json::{Value, json};

use super::*;
use crate::kafka::settings::RegistrySettings;
use crate::testing::http_server::{Server, reply};

fn client_with(url: &str, mut options: Value) -> RegistryClient {
    options["schema.registry.url"] = url.into();
    let (settings, _) = RegistrySettings::from_options(options, json!({})).unwrap();
    RegistryClient::new(&settings).unwrap()
}

fn client(server: &Server) -> RegistryClient {
    client_with(&server.url, json!({}))
}

fn a_schema() -> String {
    reply(200, json!({"schema": "\"int\""}))
}

fn failure(status: u16, code: u32) -> String {
    reply(status, json!({"error_code": code, "message": "no"}))
}

/// The kind of the outcome, and its message.
fn outcome(client: &RegistryClient) -> String {
    match client.fetch(SchemaId::Number(7), "t-value", false) {
        Ok(_) => "ok".to_owned(),
        Err(FetchError::BadRecord(phrase)) => format!("bad: {phrase}"),
        Err(FetchError::Outage(message)) => format!("outage: {message}"),
        Err(FetchError::Refused(error)) => format!("refused: {error}"),
    }
}

#[track_caller]
fn assert_outcome(client: &RegistryClient, kind: &str, words: &str) {
    let outcome = outcome(client);
    assert!(
        outcome.starts_with(kind) && outcome.contains(words),
        "{outcome}"
    );
}
