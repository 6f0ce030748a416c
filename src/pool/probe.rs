//! Active health checks.

use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Addresses, LiveBackend, Pool};
use crate::config::{self, Probe};
use crate::net::{DialError, Endpoint, dial_fresh};
use crate::telemetry::outcome::BackendError;

/// Keeps a large pool's healthy backends to 500 probes a second in all. Failed connects find a dead
/// one sooner than that.
const SPACING: Duration = Duration::from_millis(2);
const MAX_REPLY_BYTES: usize = 256;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Dial(DialError),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("no answer within the probe's timeout")]
    TimedOut,
    #[error("it answered \"{}\"", .0.escape_ascii())]
    Answered(Vec<u8>),
}

impl From<DialError> for Failure {
    /// The dial's own message for a timeout names `connect_timeout`, which probes do not use.
    fn from(error: DialError) -> Self {
        match error {
            DialError::TimedOut => Self::TimedOut,
            error => Self::Dial(error),
        }
    }
}

fn healthy_interval(rules: &config::Health, backends: usize) -> Duration {
    rules.interval.max(SPACING * backends as u32)
}

/// `chance` is from 0 to 1, and spreads a pool's probes over time.
pub fn first_delay(rules: &config::Health, backends: usize, chance: f64) -> Duration {
    rules.interval + healthy_interval(rules, backends).mul_f64(chance)
}

pub async fn keep_probing(pool: Weak<Pool>, backend: Arc<LiveBackend>, mut delay: Duration) {
    loop {
        tokio::time::sleep(delay).await;
        let Some(pool) = pool.upgrade() else { return };
        // Boxed, so that ten thousand sleeping tasks do not each hold a probe's state.
        delay = Box::pin(probe_once(&pool, &backend)).await;
    }
}

/// Returns the time until the next probe.
async fn probe_once(pool: &Pool, backend: &LiveBackend) -> Duration {
    let _slot = pool.context.probe_slots.acquire().await;
    let view = pool.view();
    let (rules, backends) = (&view.settings.health, view.backends().len());
    let Some(addresses) = view.find(&backend.name).map(|found| found.addresses) else {
        return rules.interval;
    };
    let result = ask(backend, addresses, &view.settings).await;
    match &result {
        Err(Failure::Dial(error)) if error.is_local() => return rules.interval,
        Err(_) => backend.errors.add(BackendError::Probe, 1),
        Ok(()) => backend.mark_answered(),
    }
    let updated = pool.update_health(&mut pool.control.lock(), &backend.name, |health| {
        health.record_probe(result.is_ok(), rules);
    });
    let (pool, backend) = (&pool.name, &*backend.name);
    match (updated, result) {
        (Some((_, true)), Ok(())) => tracing::info!(pool, backend, "backend is up"),
        (Some((_, true)), Err(error)) => {
            tracing::warn!(pool, backend, %error, "backend is down: its probes fail");
        }
        _ => {}
    }
    match updated {
        Some((health, _)) if health.is_settled_up() => healthy_interval(rules, backends),
        _ => rules.interval,
    }
}

async fn ask(
    backend: &LiveBackend,
    addresses: &Addresses,
    settings: &config::Pool,
) -> Result<(), Failure> {
    let config::Health { probe, timeout, .. } = settings.health;
    let (request, signs_of_life): (&[u8], &[&[u8]]) = match probe {
        Probe::Tcp => (b"", &[]),
        // A server that wants a password is alive.
        Probe::Memcached => (
            b"version\r\n",
            &[b"VERSION ", b"CLIENT_ERROR unauthenticated"],
        ),
        Probe::Redis => (b"*1\r\n$4\r\nPING\r\n", &[b"+PONG", b"-NOAUTH", b"-NOPERM"]),
    };
    let mut preamble = settings.preamble;
    preamble.header = preamble.header.filter(|_| probe != Probe::Tcp);
    // For a backend that is a proxy. With one key for ever, a pinned proxy would be down whenever
    // that key's home is, so each failure moves on to another.
    let key = format!(
        "hrw-proxy-probe-{}",
        backend.errors.get(BackendError::Probe)
    );
    let request = preamble.before(request, key.as_bytes(), None);
    // A new socket always has room for so few bytes.
    let endpoint = dial_fresh(addresses, &request, timeout).await?.endpoint;
    if probe != Probe::Tcp {
        let reply = tokio::time::timeout(timeout, first_line(&endpoint)).await;
        let reply = reply.map_err(|_| Failure::TimedOut)??;
        if !signs_of_life.iter().any(|sign| reply.starts_with(sign)) {
            return Err(Failure::Answered(reply));
        }
    }
    endpoint.finish();
    Ok(())
}

async fn first_line(endpoint: &Endpoint) -> io::Result<Vec<u8>> {
    let (mut reply, mut length) = ([0; MAX_REPLY_BYTES], 0);
    while length < reply.len() && !reply[..length].contains(&b'\n') {
        match poll_fn(|cx| endpoint.poll_recv(cx, &mut reply[length..])).await? {
            0 => break,
            more => length += more,
        }
    }
    Ok(reply[..length].trim_ascii_end().to_vec())
}
