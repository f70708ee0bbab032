//! The real S3 client, pointed at a scripted server.

use serde_json::{Value, json};

use super::http_server::Server;
use crate::config::{Config, Environment, Proxy};
use crate::store::{self, Bucket};

/// The server is also the proxy, so that the environment's proxy variables do not count.
pub fn config(server: &Server, changes: Value) -> Config {
    let mut json = json!({
        "s3_bucket_name": "b", "s3_bucket_path": "p", "s3_bucket_region": "us-east-1",
        "s3_endpoint": server.url, "access_key_id": "id", "secret_access_key": "key",
        "format": {"format_type": "CSV"}, "retry_backoff_ms": 1,
    });
    let changes = changes.as_object().unwrap().clone();
    json.as_object_mut().unwrap().extend(changes);
    let mut config = Config::parse(&json, &Environment::default()).unwrap();
    config.access.proxy = Some(Proxy::new("proxy", &server.url, None, None).unwrap());
    config
}

pub async fn bucket(config: &Config) -> Bucket {
    let store = store::connect(config, &Environment::default()).await;
    Bucket::new(store.unwrap(), config.retries)
}

/// The answer to a write that worked, or to a HEAD of an object.
pub fn stored() -> String {
    "HTTP/1.1 200 OK\r\netag: \"e\"\r\nconnection: close\r\ncontent-length: 0\r\n\r\n".to_owned()
}
