//! The thread that renders `/metrics`, `/status` and `/history`.
//!
//! With thousands of backends a render takes long enough to delay probes and signals, so it has a
//! thread of its own. Requests that arrive during one render share the next, so each sees the state
//! after it was made, and any number of them cost two renders. An exit does not wait for the thread.

use std::io;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::download::{Document, Documents, Download};
use super::{history, metrics, status};
use crate::proxy::Proxy;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    Metrics,
    Status,
    History,
}

struct Request {
    report: Report,
    reply: oneshot::Sender<Arc<Document>>,
}

/// The thread starts at the first request, and ends when this is dropped.
pub struct Renderer {
    proxy: Arc<Proxy>,
    requests: Mutex<Option<mpsc::Sender<Request>>>,
}

impl Renderer {
    pub fn new(proxy: Arc<Proxy>) -> Self {
        Self {
            proxy,
            requests: Mutex::default(),
        }
    }

    pub async fn render(&self, report: Report) -> io::Result<Download> {
        let (reply, document) = oneshot::channel();
        self.send(Request { report, reply })?;
        document.await.map(Download::new).map_err(io::Error::other)
    }

    /// After a failure the next request starts a new thread.
    fn send(&self, request: Request) -> io::Result<()> {
        let mut requests = self.requests.lock();
        let sender = requests.take().map_or_else(|| self.start_thread(), Ok)?;
        sender.send(request).map_err(io::Error::other)?;
        *requests = Some(sender);
        Ok(())
    }

    fn start_thread(&self) -> io::Result<mpsc::Sender<Request>> {
        let ((sender, requests), proxy) = (mpsc::channel(), Arc::clone(&self.proxy));
        std::thread::Builder::new()
            .name("admin".into())
            .spawn(move || answer_requests(&proxy, &requests))?;
        Ok(sender)
    }
}

fn answer_requests(proxy: &Proxy, requests: &mpsc::Receiver<Request>) {
    let (mut waiting, mut documents) = (Vec::new(), Documents::default());
    loop {
        waiting.extend(requests.try_iter());
        waiting.retain(|request: &Request| !request.reply.is_closed());
        let Some(report) = waiting.first().map(|oldest| oldest.report) else {
            match requests.recv() {
                Ok(request) => waiting.push(request),
                Err(mpsc::RecvError) => return,
            }
            continue;
        };
        let document = documents.add(|| match report {
            Report::Metrics => metrics::render(proxy),
            Report::Status => status::render(proxy),
            Report::History => history::render(proxy),
        });
        for request in waiting.extract_if(.., |request| request.report == report) {
            // The client may have gone meanwhile.
            let _ = request.reply.send(Arc::clone(&document));
        }
    }
}
