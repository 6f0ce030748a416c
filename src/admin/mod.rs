//! The read-only HTTP port: metrics, health, status and the page.

mod download;
mod history;
mod metrics;
mod page;
mod renderer;
mod routes;
mod status;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::Socket;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::net::Acceptor;
use crate::proxy::{Proxy, Stop};
use routes::Routes;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// Left to itself, the kernel would buffer megabytes for each client that does not read.
const SEND_BUFFER_BYTES: usize = 256 << 10;
/// How long the answers under way have to finish once the port closes.
const CLOSING_TIMEOUT: Duration = Duration::from_millis(500);

struct Client {
    task: JoinHandle<()>,
    has_asked: Arc<AtomicBool>,
}

/// Serves until told to stop. At `max_clients` a new client replaces the oldest that has sent no
/// request, or else the oldest, so slow clients cannot keep a scrape out.
pub async fn serve(
    proxy: Arc<Proxy>,
    acceptor: Acceptor,
    mut stop: oneshot::Receiver<Stop>,
    max_clients: usize,
) {
    let routes = Arc::new(Routes::new(proxy));
    let mut clients = VecDeque::<Client>::new();
    loop {
        let (socket, _) = tokio::select! {
            biased;
            _ = &mut stop => break,
            client = acceptor.accept() => client,
        };
        clients.retain(|client| !client.task.is_finished());
        if clients.len() >= max_clients {
            let silent = clients
                .iter()
                .position(|client| !client.has_asked.load(Relaxed));
            clients
                .remove(silent.unwrap_or(0))
                .inspect(|client| client.task.abort());
        }
        let has_asked = Arc::<AtomicBool>::default();
        let task = tokio::spawn(answer(Arc::clone(&routes), socket, Arc::clone(&has_asked)));
        clients.push_back(Client { task, has_asked });
        // Lets its request be read before the next client can replace it.
        tokio::task::yield_now().await;
    }
    drop(acceptor);
    let answers = futures_util::future::join_all(clients.into_iter().map(|client| client.task));
    let _ = tokio::time::timeout(CLOSING_TIMEOUT, answers).await;
}

async fn answer(routes: Arc<Routes>, socket: Socket, has_asked: Arc<AtomicBool>) {
    // The default size works too.
    let _ = socket.set_send_buffer_size(SEND_BUFFER_BYTES);
    let Ok(stream) = TcpStream::from_std(socket.into()) else {
        return;
    };
    let service = service_fn(|request| {
        has_asked.store(true, Relaxed);
        let response = routes.respond(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let exchange = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .half_close(true)
        // A scraper that kept its connection would go on reading the old process after an upgrade.
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    // A client that fails or stalls harms only itself.
    let _ = tokio::time::timeout(EXCHANGE_TIMEOUT, exchange).await;
}
