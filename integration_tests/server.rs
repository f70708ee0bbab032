//! An S3 server on loopback, whose one bucket is a folder that tests read directly.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use s3s::S3Result;
use s3s::access::{S3Access, S3AccessContext};
use s3s::auth::SimpleAuth;
use s3s::service::S3ServiceBuilder;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

const BUCKET: &str = "lake";
const KEY: &str = "integration";
const SECRET: &str = "integration-secret";

pub struct Server {
    _runtime: Runtime,
    root: TempDir,
    url: String,
    operations: Operations,
}

/// The name of every signed request, such as `PutObject`.
#[derive(Clone, Default)]
struct Operations(Arc<Mutex<Vec<String>>>);

#[async_trait::async_trait]
impl S3Access for Operations {
    async fn check(&self, request: &mut S3AccessContext<'_>) -> S3Result<()> {
        request
            .credentials()
            .ok_or_else(|| s3s::s3_error!(AccessDenied))?;
        self.0
            .lock()
            .unwrap()
            .push(request.s3_op().name().to_owned());
        Ok(())
    }
}

impl Server {
    pub fn start() -> Self {
        let (root, operations) = (TempDir::new().unwrap(), Operations::default());
        fs::create_dir(root.path().join(BUCKET)).unwrap();
        let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(root.path()).unwrap());
        service.set_auth(SimpleAuth::from_single(KEY, SECRET));
        service.set_access(operations.clone());
        let service = service.build();

        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let service = service.clone();
                tokio::spawn(async move {
                    Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(socket), service)
                        .await
                });
            }
        });
        Self {
            _runtime: runtime,
            root,
            url,
            operations,
        }
    }

    /// Plain, flattened JSON Lines under `data/STREAM/`, with `settings` laid over it.
    pub fn config(&self, settings: Value) -> Value {
        let mut config = json!({
            "s3_endpoint": self.url,
            "access_key_id": KEY,
            "secret_access_key": SECRET,
            "s3_bucket_name": BUCKET,
            "s3_bucket_region": "us-east-1",
            "s3_bucket_path": "data",
            "s3_path_format": "${STREAM_NAME}/",
            "format": {
                "format_type": "JSONL",
                "flattening": "Root level flattening",
                "compression": {"compression_type": "No Compression"},
            },
        });
        config
            .as_object_mut()
            .unwrap()
            .extend(settings.as_object().unwrap().clone());
        config
    }

    pub fn count(&self, operation: &str) -> usize {
        self.operations
            .0
            .lock()
            .unwrap()
            .iter()
            .filter(|name| **name == operation)
            .count()
    }

    pub fn path(&self, key: &str) -> PathBuf {
        self.root.path().join(BUCKET).join(key)
    }

    pub fn keys(&self) -> Vec<String> {
        files_under(&self.path(""))
    }

    pub fn ids(&self, key: &str) -> Vec<u64> {
        ids_in(&self.path(key))
    }
}

/// Sorted, and relative to `folder`.
pub fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(
                files_under(&entry.path())
                    .iter()
                    .map(|file| format!("{name}/{file}")),
            );
        } else {
            files.push(name);
        }
    }
    files.sort();
    files
}

/// The `id` of each row of a JSON Lines file.
pub fn ids_in(file: &Path) -> Vec<u64> {
    let id = |line| {
        serde_json::from_str::<Value>(line).unwrap()["id"]
            .as_u64()
            .unwrap()
    };
    fs::read_to_string(file).unwrap().lines().map(id).collect()
}
