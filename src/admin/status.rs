//! `/status`. `docs/metrics.md` shows its shape.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use crate::config::{self, Choice};
use crate::pool::traffic::{BackendRates, BusyKey, PoolRates};
use crate::pool::{BackendSnapshot, HotKey, Pool, Snapshot, View};
use crate::proxy::Proxy;
use crate::telemetry::outcome::Placement;
use crate::telemetry::process::{COUNTERS, VERSION};
use crate::telemetry::resolved_addresses;

const HOTTEST_KEYS: usize = 10;

#[derive(Serialize)]
struct Status<'a> {
    version: &'a str,
    pid: u32,
    uptime_seconds: f64,
    draining: bool,
    open_connections: u64,
    max_connections: u64,
    listeners: Vec<ListenerStatus<'a>>,
    pools: Vec<PoolStatus<'a>>,
}

#[derive(Serialize)]
struct ListenerStatus<'a> {
    address: &'a str,
    pool: String,
    key: &'a str,
}

#[derive(Serialize)]
struct PoolStatus<'a> {
    name: &'a str,
    mode: &'a str,
    protocol: &'a str,
    membership: String,
    active_connections: u64,
    active_keys: usize,
    #[serde(flatten)]
    rates: PoolRates,
    hottest_keys: Vec<HotKey>,
    keys_by_bytes: Vec<BusyKey>,
    keys_by_requests: Vec<BusyKey>,
    refused_commands: BTreeMap<&'static str, u64>,
    backends: Vec<BackendStatus<'a>>,
}

#[derive(Serialize)]
struct BackendStatus<'a> {
    name: &'a str,
    address: String,
    resolved: Vec<String>,
    tier: Option<&'a str>,
    weight: f64,
    up: bool,
    draining: bool,
    covered: bool,
    ramp: f64,
    active: u32,
    away: u32,
    share: f64,
    cap: u32,
    home: u64,
    overflow: u64,
    failover: u64,
    errors: u64,
    #[serde(flatten)]
    rates: BackendRates,
}

pub fn render(proxy: &Proxy) -> String {
    let (topology, counts) = (proxy.topology.load_full(), proxy.limiter.counts());
    let snapshots: Vec<_> = topology.pools.iter().map(|pool| pool.snapshot()).collect();
    let listeners = topology.listeners.iter().map(|listener| {
        let settings = &listener.route.load().settings;
        ListenerStatus {
            address: &listener.name,
            pool: settings.pool.clone(),
            key: settings.key.name(),
        }
    });
    let pools = topology.pools.iter().zip(&snapshots);
    let status = Status {
        version: VERSION,
        pid: std::process::id(),
        uptime_seconds: COUNTERS.uptime().as_secs_f64(),
        draining: proxy.draining.load(Relaxed),
        open_connections: counts.open,
        max_connections: counts.max_open,
        listeners: listeners.collect(),
        pools: pools
            .map(|(pool, snapshot)| describe_pool(proxy, pool, snapshot))
            .collect(),
    };
    serde_json::to_string(&status).expect("plain structs always serialize") + "\n"
}

fn describe_pool<'a>(proxy: &Proxy, pool: &'a Pool, snapshot: &'a Snapshot) -> PoolStatus<'a> {
    let (view, show_keys) = (pool.view(), proxy.show_keys.load(Relaxed));
    let backends = (snapshot.backends()).map(|backend| describe_backend(pool, &view, backend));
    PoolStatus {
        name: &pool.name,
        mode: snapshot.mode.word(),
        protocol: (view.settings.routing.map(|routing| routing.protocol)).word(),
        membership: snapshot.membership().to_string(),
        active_connections: snapshot.connections,
        active_keys: snapshot.keys,
        rates: pool.traffic.rates(),
        hottest_keys: pool.hottest_keys(HOTTEST_KEYS, show_keys),
        keys_by_bytes: pool.keys_by_bytes(HOTTEST_KEYS, show_keys),
        keys_by_requests: pool.keys_by_requests(HOTTEST_KEYS, show_keys),
        refused_commands: pool.traffic.refused(),
        backends: backends.collect(),
    }
}

fn describe_backend<'a>(
    pool: &Pool,
    view: &View,
    (settings, state): (&'a config::Backend, &BackendSnapshot),
) -> BackendStatus<'a> {
    let placed = |placement| state.counters.connections.get(placement);
    let resolved = (view.find(&settings.member.name).into_iter())
        .flat_map(|backend| resolved_addresses(backend.addresses));
    BackendStatus {
        name: &settings.member.name,
        address: settings.address.to_string(),
        resolved: resolved.map(|address| address.to_string()).collect(),
        tier: settings.member.tier.as_deref(),
        weight: settings.member.weight.get(),
        up: state.up,
        draining: settings.drain,
        covered: pool.failover.is_covered(&settings.member.name),
        ramp: state.ramp,
        active: state.load.active,
        away: state.away,
        share: state.load.share,
        cap: state.load.cap,
        home: placed(Placement::Home),
        overflow: placed(Placement::Overflow),
        failover: placed(Placement::Failover),
        errors: state.counters.errors.counts().map(|(_, count)| count).sum(),
        rates: state.counters.meter.rates(),
    }
}
