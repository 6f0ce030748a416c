//! Which path gives what.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::{metrics, page, status};
use crate::proxy::Proxy;

type Response = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub async fn respond(proxy: Arc<Proxy>, request: Request<Incoming>) -> Response {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let mut response = reply(
            StatusCode::METHOD_NOT_ALLOWED,
            TEXT,
            "this port is read-only\n",
        );
        response
            .headers_mut()
            .insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    match request.uri().path() {
        "/metrics" => render(proxy, PROMETHEUS, metrics::render).await,
        "/status" => render(proxy, "application/json", status::render).await,
        "/healthz" => reply(StatusCode::OK, TEXT, "ok\n"),
        "/readyz" if proxy.draining.load(Relaxed) => {
            reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
        }
        "/readyz" => reply(StatusCode::OK, TEXT, "ready\n"),
        path => match page::file(path) {
            Some((content_type, content)) => reply(StatusCode::OK, content_type, content),
            None => reply(
                StatusCode::NOT_FOUND,
                TEXT,
                "try /, /metrics, /status, /healthz or /readyz\n",
            ),
        },
    }
}

/// On another thread: with thousands of backends it takes long enough to delay probes and signals.
async fn render(
    proxy: Arc<Proxy>,
    content_type: &'static str,
    body: fn(&Proxy) -> String,
) -> Response {
    match tokio::task::spawn_blocking(move || body(&proxy)).await {
        Ok(body) => reply(StatusCode::OK, content_type, body),
        Err(error) => reply(
            StatusCode::INTERNAL_SERVER_ERROR,
            TEXT,
            format!("{error}\n"),
        ),
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, page::POLICY),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
