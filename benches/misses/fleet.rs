//! The backends behind a proxy, and an implementation that only records which one each connection reaches.

use std::io::{ErrorKind, Read};
use std::net::{SocketAddr, TcpStream};
use std::task::Poll;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::process::{STEP_TIMEOUT, prepare};
use crate::proxy::Proxy;

/// A connection through the proxy.
pub struct Connection {
    /// The backend that it reached.
    pub index: usize,
    pub client: TcpStream,
    /// The backend's end, if it is in this process.
    pub server: Option<TcpStream>,
}

pub trait Fleet {
    fn addresses(&self) -> Vec<SocketAddr>;
    /// Returns once the connection has reached a backend.
    fn open(&mut self, proxy: &Proxy, key: &str) -> Result<Connection>;
    /// Returns once the close has come back through the proxy, so that its counts are current.
    fn close(&mut self, connection: Connection) -> Result<()>;
    fn fail(&mut self, index: usize);
    /// Misses and hits so far, if the backends are caches that count them.
    fn counters(&self) -> Result<Option<(u64, u64)>>;
}

pub struct Listeners {
    listeners: Vec<Option<TcpListener>>,
    addresses: Vec<SocketAddr>,
    runtime: Runtime,
}

impl Listeners {
    pub fn start(count: usize) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
            addresses.push(listener.local_addr()?);
            listeners.push(Some(listener));
        }
        Ok(Self {
            listeners,
            addresses,
            runtime,
        })
    }

    fn accept(&self) -> Result<(usize, TcpStream)> {
        let any = std::future::poll_fn(|context| {
            for (index, listener) in self.listeners.iter().enumerate() {
                if let Some(Poll::Ready(accepted)) = listener
                    .as_ref()
                    .map(|listener| listener.poll_accept(context))
                {
                    return Poll::Ready(accepted.map(|(stream, _)| (index, stream)));
                }
            }
            Poll::Pending
        });
        let accepted = self
            .runtime
            .block_on(async { tokio::time::timeout(STEP_TIMEOUT, any).await });
        let (index, stream) = accepted.context("the connection reached no backend")??;
        Ok((index, prepare(stream.into_std()?)?))
    }
}

impl Fleet for Listeners {
    fn addresses(&self) -> Vec<SocketAddr> {
        self.addresses.clone()
    }

    fn open(&mut self, proxy: &Proxy, key: &str) -> Result<Connection> {
        let client = proxy.connect(key, b"?")?;
        loop {
            // A health probe sends nothing. HAProxy's connection starts with the header, unread here.
            let (index, mut server) = self.accept()?;
            if server.read_exact(&mut [0]).is_ok() {
                return Ok(Connection {
                    index,
                    client,
                    server: Some(server),
                });
            }
        }
    }

    fn close(
        &mut self,
        Connection {
            mut client, server, ..
        }: Connection,
    ) -> Result<()> {
        drop(server);
        match client.read_exact(&mut [0]).map_err(|error| error.kind()) {
            Err(ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof) => Ok(()),
            other => bail!("the backend's close reached the client as {other:?}"),
        }
    }

    fn fail(&mut self, index: usize) {
        self.listeners[index] = None;
    }

    fn counters(&self) -> Result<Option<(u64, u64)>> {
        Ok(None)
    }
}
