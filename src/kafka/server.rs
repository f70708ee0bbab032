//! The read-only HTTP routes of `--listen`.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::sync::Semaphore;
use tracing::{debug, warn};

use super::metrics::Metrics;
use super::shutdown::Shutdown;
use crate::error::{Error, Result};
use crate::store::Bucket;

/// Idle clients must not use up the descriptors that uploads need.
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIME: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Routes {
    pub name: String,
    pub metrics: Arc<Metrics>,
    pub bucket: Arc<Bucket>,
    pub memory_limit: u64,
    pub shutdown: Arc<Shutdown>,
}

/// `:PORT` listens on every interface.
pub fn bind(address: &str) -> Result<TcpListener> {
    let host = if address.starts_with(':') {
        "0.0.0.0"
    } else {
        ""
    };
    let bound = TcpListener::bind(format!("{host}{address}")).and_then(|listener| {
        listener.set_nonblocking(true)?;
        Ok(listener)
    });
    bound.map_err(|error| {
        Error::config(format!(
            "The address {address} of --listen cannot be used: {error}. Give a free one, such as \
             127.0.0.1:8080 or :8080."
        ))
    })
}

impl Routes {
    pub async fn serve(self, listener: TcpListener) {
        let worker = listener
            .local_addr()
            .map(|address| address.to_string())
            .unwrap_or_default();
        let listener = match tokio::net::TcpListener::from_std(listener) {
            Ok(listener) => listener,
            Err(error) => {
                return self
                    .shutdown
                    .fail(Error::system(format!("--listen could not start: {error}.")));
            }
        };
        let (shared, room) = (
            Arc::new((self, worker)),
            Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        );
        while let Ok(permit) = room.clone().acquire_owned().await {
            let socket = match listener.accept().await {
                Ok((socket, _)) => socket,
                Err(error) => {
                    warn!("A connection to --listen could not be accepted: {error}.");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            let shared = shared.clone();
            tokio::spawn(async move {
                let (routes, worker) = &*shared;
                let service = service_fn(|request| {
                    std::future::ready(Ok::<_, Infallible>(routes.answer(&request, worker)))
                });
                let serving = http1::Builder::new()
                    .keep_alive(false)
                    .serve_connection(TokioIo::new(socket), service);
                if let Ok(Err(error)) = tokio::time::timeout(CONNECTION_TIME, serving).await {
                    debug!("A request to --listen failed: {error}.");
                }
                drop(permit);
            });
        }
    }

    fn answer<B>(&self, request: &Request<B>, worker: &str) -> Response<String> {
        let problem = |status: StatusCode, message: &str| {
            respond(
                status,
                "application/json",
                json!({"error_code": status.as_u16(), "message": message}).to_string(),
            )
        };
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return problem(
                StatusCode::METHOD_NOT_ALLOWED,
                "These routes are read-only.",
            );
        }
        let failure = self.shutdown.outcome().err();
        let state = if failure.is_some() {
            "FAILED"
        } else {
            "RUNNING"
        };
        let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
        let (status, body) = match path.trim_end_matches('/') {
            "/metrics" => {
                return respond(
                    StatusCode::OK,
                    OPEN_METRICS,
                    self.metrics.render(&self.bucket, self.memory_limit),
                );
            }
            "/health" if failure.is_some() => {
                (StatusCode::SERVICE_UNAVAILABLE, json!({"status": "failed"}))
            }
            "/health" => (StatusCode::OK, json!({"status": "healthy"})),
            "/connectors" => (StatusCode::OK, json!([self.name])),
            path if path == format!("/connectors/{}/status", self.name) => {
                let connector = json!({"state": state, "worker_id": worker});
                let task = json!({"id": 0, "state": state, "worker_id": worker});
                (
                    StatusCode::OK,
                    json!({"name": self.name, "connector": connector, "tasks": [task], "type": "sink"}),
                )
            }
            _ => {
                let routes = format!(
                    "The routes are /health, /metrics and /connectors/{}/status.",
                    self.name
                );
                return problem(StatusCode::NOT_FOUND, &routes);
            }
        };
        respond(status, "application/json", body.to_string())
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        header::HeaderValue::from_static(content_type),
    );
    response
}
