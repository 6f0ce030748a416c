//! The answer to each path.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};

use super::download::Download;
use super::page;
use super::renderer::{Renderer, Report};
use crate::proxy::Proxy;

type Body = Either<Full<Bytes>, Download>;
type Response = hyper::Response<Body>;

const TEXT: &str = "text/plain; charset=utf-8";
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Routes {
    proxy: Arc<Proxy>,
    renderer: Renderer,
}

impl Routes {
    pub fn new(proxy: Arc<Proxy>) -> Self {
        let renderer = Renderer::new(Arc::clone(&proxy));
        Self { proxy, renderer }
    }

    pub async fn respond(&self, request: Request<Incoming>) -> Response {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "this port is read-only\n");
            let allowed = HeaderValue::from_static("GET, HEAD");
            response.headers_mut().insert(header::ALLOW, allowed);
            return response;
        }
        match request.uri().path() {
            "/metrics" => self.report(Report::Metrics, PROMETHEUS).await,
            "/status" => self.report(Report::Status, "application/json").await,
            "/history" => self.report(Report::History, "application/json").await,
            "/healthz" => text(StatusCode::OK, "ok\n"),
            "/readyz" => self.readiness(),
            path => match page::file(path) {
                Some((content_type, content)) => {
                    reply(StatusCode::OK, content_type, Either::Left(content.into()))
                }
                None => text(
                    StatusCode::NOT_FOUND,
                    "try /, /metrics, /status, /history, /healthz or /readyz\n",
                ),
            },
        }
    }

    async fn report(&self, report: Report, content_type: &'static str) -> Response {
        match self.renderer.render(report).await {
            Ok(download) => reply(StatusCode::OK, content_type, Either::Right(download)),
            Err(error) => text(
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("the thread that renders this is not running: {error}\n"),
            ),
        }
    }

    fn readiness(&self) -> Response {
        if self.proxy.draining.load(Relaxed) {
            return text(StatusCode::SERVICE_UNAVAILABLE, "draining\n");
        }
        let topology = self.proxy.topology.load();
        let mut required =
            (topology.pools.iter()).filter(|pool| pool.settings().required_for_ready);
        match required.find(|pool| !pool.has_live_backend()) {
            Some(pool) => text(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("no backend of pool {:?} is up\n", pool.name),
            ),
            None => text(StatusCode::OK, "ready\n"),
        }
    }
}

fn text(status: StatusCode, text: impl Into<Bytes>) -> Response {
    reply(status, TEXT, Either::Left(Full::new(text.into())))
}

fn reply(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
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
