//! Clients that read through the caches, and what they saw.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::CACHES;
use crate::key::header::{self, LengthBytes};
use crate::placement::{KeyHash, Ranking};

pub const ORDINARY_KEYS: u32 = 1000;
pub const VIRAL_PERCENT: u32 = 40;
const MEAN_HOLD_MS: u64 = 700;

#[derive(Clone, Default)]
pub struct Tally {
    pub caches: [CacheTally; CACHES.len()],
    pub served: u32,
    pub failed: u32,
    pub ordinary: u32,
    pub ordinary_at_home: u32,
    pub first_error: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct CacheTally {
    /// Open connections whose key has this cache as its home, wherever they were placed.
    pub homed_open: u32,
    /// Its open connections for the viral key.
    pub viral_open: u32,
    pub has_viral: bool,
}

pub struct Traffic {
    pub viral_key: String,
    proxy: SocketAddr,
    ranking: Ranking,
    viral: AtomicBool,
    mean_hold_ms: AtomicU64,
    tally: Mutex<Tally>,
}

impl Traffic {
    /// Each client keeps one connection open, so the fleet's load is steady and only its keys change.
    pub fn start(proxy: SocketAddr, ranking: Ranking, clients: usize) -> Arc<Self> {
        let viral_key = (1..)
            .map(|number| format!("video:{number}"))
            .find(|key| ranking.home(KeyHash::of(key.as_bytes())) == Some(0));
        let traffic = Arc::new(Self {
            viral_key: viral_key.unwrap_or_default(),
            proxy,
            ranking,
            viral: false.into(),
            mean_hold_ms: MEAN_HOLD_MS.into(),
            tally: Mutex::default(),
        });
        for seed in 0..clients as u64 {
            tokio::spawn(Arc::clone(&traffic).client(Rng::with_seed(seed)));
        }
        traffic
    }

    pub fn set_viral(&self, viral: bool) {
        self.viral.store(viral, Relaxed);
    }

    /// For a long run, in which closed connections would otherwise use up the local ports.
    pub fn slow_down(&self) {
        self.mean_hold_ms.store(MEAN_HOLD_MS * 3, Relaxed);
    }

    pub fn tally(&self) -> Tally {
        self.tally.lock().clone()
    }

    async fn client(self: Arc<Self>, mut rng: Rng) {
        sleep(Duration::from_millis(rng.u64(..MEAN_HOLD_MS))).await;
        loop {
            let key = choose_key(
                self.viral.load(Relaxed).then_some(&self.viral_key),
                &mut rng,
            );
            let mean_ms = self.mean_hold_ms.load(Relaxed);
            let hold = Duration::from_millis(rng.u64(mean_ms / 2..mean_ms * 3 / 2));
            if let Err(error) = self.run_connection(&key, hold).await {
                self.count_failure(&error);
                sleep(hold).await;
            }
        }
    }

    fn count_failure(&self, error: &anyhow::Error) {
        let mut tally = self.tally.lock();
        tally.failed += 1;
        tally.first_error.get_or_insert_with(|| error.to_string());
    }

    async fn run_connection(&self, key: &str, hold: Duration) -> anyhow::Result<()> {
        let mut stream = BufReader::new(TcpStream::connect(self.proxy).await?);
        let reached = greet(&mut stream, key).await?;
        read_through(&mut stream, key).await?;
        let home = (self.ranking.home(KeyHash::of(key.as_bytes()))).context("no home")?;
        let viral = key == self.viral_key;
        {
            let mut tally = self.tally.lock();
            tally.served += 1;
            tally.ordinary += u32::from(!viral);
            tally.ordinary_at_home += u32::from(!viral && reached == home);
            tally.caches[home].homed_open += 1;
            tally.caches[reached].viral_open += u32::from(viral);
            tally.caches[reached].has_viral |= viral;
        }
        sleep(hold).await;
        // Waits for the close to come back, so that the next connection does not overlap this one.
        if stream.shutdown().await.is_ok() {
            let _ = stream.fill_buf().await;
        }
        let mut tally = self.tally.lock();
        tally.caches[home].homed_open -= 1;
        tally.caches[reached].viral_open -= u32::from(viral);
        Ok(())
    }
}

pub fn choose_key(viral_key: Option<&str>, rng: &mut Rng) -> String {
    match viral_key {
        Some(key) if rng.u32(..100) < VIRAL_PERCENT => key.to_owned(),
        _ => format!("page:{}", rng.u32(..ORDINARY_KEYS)),
    }
}

/// Sends the connection's key, and returns the index of the cache that answers.
async fn greet(stream: &mut BufReader<TcpStream>, key: &str) -> anyhow::Result<usize> {
    let mut request = Vec::new();
    header::write(key.as_bytes(), LengthBytes::Two, &mut request);
    request.extend(b"version\r\n");
    stream.write_all(&request).await?;
    let version = line(stream).await?;
    let reached = CACHES.iter().position(|(name, _)| version.ends_with(name));
    reached.with_context(|| format!("{version:?} instead of a version"))
}

/// Gets the key's item, and stores it on a miss.
pub async fn read_through(stream: &mut BufReader<TcpStream>, key: &str) -> anyhow::Result<()> {
    stream
        .write_all(format!("get {key}\r\n").as_bytes())
        .await?;
    let value = format!("the content of {key}");
    let expected: &[&str] = if line(stream).await? == "END" {
        let request = format!("set {key} 0 0 {}\r\n{value}\r\n", value.len());
        stream.write_all(request.as_bytes()).await?;
        &["STORED"]
    } else {
        &[&value, "END"]
    };
    for expected in expected {
        let reply = line(stream).await?;
        ensure!(reply == *expected, "{reply:?} instead of {expected:?}");
    }
    Ok(())
}

async fn line(stream: &mut BufReader<TcpStream>) -> anyhow::Result<String> {
    let line = stream.lines().next_line().await?;
    line.context("an early close")
}
