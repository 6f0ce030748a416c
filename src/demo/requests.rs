//! The last part: clients that keep their connections, before a proxy that routes by request.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use fastrand::Rng;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::sleep;
use toml::toml;

use super::cache::Cache;
use super::child::ChildProxy;
use super::traffic::{choose_key, read_through};
use super::{CACHES, start_caches};

pub const CLIENTS: u64 = 8;

/// Keys that were read, by the clients' count and by each cache's own.
#[derive(Clone, Copy, Default)]
pub struct Reads {
    pub asked: u64,
    pub served: [u64; CACHES.len()],
}

impl Reads {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            asked: self.asked - earlier.asked,
            served: std::array::from_fn(|index| self.served[index] - earlier.served[index]),
        }
    }

    /// Each cache's reads over its share of those that clients asked for.
    pub fn loads(self) -> [f64; CACHES.len()] {
        let weights: f64 = CACHES.iter().map(|(_, weight)| weight).sum();
        let share = |index: usize| self.asked.max(1) as f64 * CACHES[index].1 / weights;
        std::array::from_fn(|index| self.served[index] as f64 / share(index))
    }
}

/// A proxy with caches and clients of its own. The proxy and the clients end when it is dropped.
pub struct Scene {
    clients: JoinSet<anyhow::Result<()>>,
    caches: Vec<Cache>,
    asked: Arc<AtomicU64>,
    _proxy: ChildProxy,
}

impl Scene {
    pub async fn start(is_capped: bool, viral_key: &str) -> anyhow::Result<Self> {
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let mut pool = toml! { protocol = "memcached" };
        if !is_capped {
            pool.extend(toml! { max_stale = "0s" });
        }
        let caches = start_caches().await?;
        let mut proxy = ChildProxy::start([any_port; 2], &caches, "request", pool)?;
        proxy.status().await?;
        let (asked, mut clients) = (Arc::default(), JoinSet::new());
        for seed in 0..CLIENTS {
            let stream = TcpStream::connect(proxy.address).await?;
            clients.spawn(client(
                stream,
                seed,
                viral_key.to_owned(),
                Arc::clone(&asked),
            ));
        }
        Ok(Self {
            clients,
            caches,
            asked,
            _proxy: proxy,
        })
    }

    /// The counts so far, or the error of a client that has failed.
    pub fn reads(&mut self) -> anyhow::Result<Reads> {
        if let Some(ended) = self.clients.try_join_next() {
            ended?.context("a client that kept its connection failed")?;
        }
        Ok(Reads {
            asked: self.asked.load(Relaxed),
            served: std::array::from_fn(|index| self.caches[index].reads()),
        })
    }
}

async fn client(
    stream: TcpStream,
    seed: u64,
    viral_key: String,
    asked: Arc<AtomicU64>,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let (mut stream, mut rng) = (BufReader::new(stream), Rng::with_seed(seed));
    loop {
        asked.fetch_add(1, Relaxed);
        read_through(&mut stream, &choose_key(Some(&viral_key), &mut rng)).await?;
        // A short pause now and then, so that the demo does not take whole cores.
        if rng.u8(..4) == 0 {
            sleep(Duration::from_millis(1)).await;
        }
    }
}
