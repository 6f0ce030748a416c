//! Clients that each wait for one reply before they send the next request.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hrw_proxy::simulate::{Drawn, RequestWorkload};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use crate::cases::{Case, Traffic};
use crate::process::{STEP_TIMEOUT, prepare};
use crate::protocol::Protocol;
use crate::proxy::Proxy;

const MOST_KEYS_A_SECOND: f64 = 50_000.0;
const HOT_VALUE: &str = "The value of the key that is hot.";
const OTHER_VALUE: &str = "The value of any of the others.";

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub keys: u64,
    pub hot_reads: u64,
    pub hot_misses: u64,
}

pub struct Clients {
    /// A client of HAProxy's keeps none.
    connections: Vec<Option<TcpStream>>,
    common: Common,
}

struct Common {
    protocol: Protocol,
    proxy: SocketAddr,
    traffic: Traffic,
    hot_key: String,
    requests: RefCell<Box<dyn Iterator<Item = Drawn>>>,
    rng: RefCell<fastrand::Rng>,
    tally: RefCell<Tally>,
}

async fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = prepare(TcpStream::connect(address).await?.into_std()?)?;
    stream.set_nonblocking(true)?;
    Ok(TcpStream::from_std(stream)?)
}

impl Clients {
    /// Also stores the hot key, through the proxy.
    pub async fn connect(
        case: &Case,
        protocol: Protocol,
        seed: u64,
        proxy: SocketAddr,
    ) -> Result<Self> {
        let workload = RequestWorkload {
            keys: 1_000_000,
            zipf: case.traffic.zipf,
            viral_share: 0.0,
            write_share: case.traffic.write_share,
            seed,
        };
        let common = Common {
            protocol,
            proxy,
            traffic: case.traffic,
            hot_key: workload.viral_key(),
            requests: RefCell::new(Box::new(workload.requests())),
            rng: fastrand::Rng::with_seed(!seed).into(),
            tally: RefCell::default(),
        };
        let store = protocol.set(&common.hot_key, HOT_VALUE);
        common.call(&mut None, &store, 1).await?;
        let mut connections = Vec::new();
        for _ in 0..case.connections {
            connections.push(match case.proxy {
                Proxy::Haproxy => None,
                _ => Some(connect(proxy).await?),
            });
        }
        Ok(Self {
            connections,
            common,
        })
    }

    /// Returns once every request has its reply, so that the caches' counters can be compared.
    pub async fn run_for_a_second(&mut self, is_viral: bool) -> Result<Tally> {
        let (common, start) = (&self.common, Instant::now());
        let clients = (self.connections.iter_mut()).map(|kept| common.run(kept, start, is_viral));
        let finished = timeout(STEP_TIMEOUT, try_join_all(clients)).await;
        finished.context("a request had no reply")??;
        Ok(common.tally.take())
    }
}

impl Common {
    async fn run(
        &self,
        kept: &mut Option<TcpStream>,
        start: Instant,
        is_viral: bool,
    ) -> Result<()> {
        while start.elapsed() < Duration::from_secs(1) {
            let allowed = start.elapsed().as_secs_f64() * MOST_KEYS_A_SECOND;
            if self.tally.borrow().keys as f64 > allowed {
                sleep(Duration::from_millis(1)).await;
                continue;
            }
            let (keys, is_write) = self.draw(is_viral);
            self.tally.borrow_mut().keys += keys.len() as u64;
            let is_hot = keys.contains(&self.hot_key);
            let request = match is_write {
                true => (self.protocol).set(&keys[0], if is_hot { HOT_VALUE } else { OTHER_VALUE }),
                false => self.protocol.get(&keys),
            };
            let reply = self.call(kept, &request, keys.len()).await?;
            if is_hot && !is_write {
                let mut tally = self.tally.borrow_mut();
                tally.hot_reads += 1;
                tally.hot_misses += u64::from(!str::from_utf8(&reply)?.contains(HOT_VALUE));
            }
        }
        Ok(())
    }

    /// The keys of the next request, and whether it writes.
    fn draw(&self, is_viral: bool) -> (Vec<String>, bool) {
        let (mut requests, mut rng) = (self.requests.borrow_mut(), self.rng.borrow_mut());
        let drawn: Vec<_> = requests
            .by_ref()
            .take(self.traffic.keys_in_a_read)
            .collect();
        let is_write = drawn[0].is_write;
        let mut keys: Vec<_> = drawn.into_iter().map(|drawn| drawn.key).collect();
        if is_viral && rng.f64() < self.traffic.viral_share {
            let position = rng.usize(..keys.len());
            keys[position].clone_from(&self.hot_key);
        }
        (keys, is_write)
    }

    async fn call(
        &self,
        kept: &mut Option<TcpStream>,
        request: &[u8],
        keys: usize,
    ) -> Result<Vec<u8>> {
        let stream = match kept {
            Some(stream) => stream,
            None => &mut connect(self.proxy).await?,
        };
        stream.write_all(request).await?;
        let mut reply = Vec::with_capacity(512);
        while !self.protocol.is_whole(&reply, keys)? {
            ensure!(
                stream.read_buf(&mut reply).await? > 0,
                "the proxy closed a connection"
            );
        }
        Ok(reply)
    }
}
