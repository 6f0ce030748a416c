//! `/metrics`.

use std::sync::atomic::Ordering::Relaxed;

use crate::config;
use crate::pool::{BackendSnapshot, Pool, Snapshot};
use crate::proxy::Proxy;
use crate::telemetry::process::COUNTERS;
use crate::telemetry::series::{self, Series};
use crate::telemetry::{Exposition, labels};

/// A gauge, and how to read it from a `T`.
type Gauge<T> = (Series, fn(&T) -> f64);

struct PoolRow<'a> {
    labels: String,
    pool: &'a Pool,
    snapshot: Snapshot,
}

struct BackendRow<'a> {
    labels: String,
    settings: &'a config::Backend,
    state: &'a BackendSnapshot,
}

pub fn render(proxy: &Proxy) -> String {
    let topology = proxy.topology.load_full();
    let pools = topology.pools.iter().map(|pool| PoolRow {
        labels: labels(&[("pool", &pool.name)]),
        pool,
        snapshot: pool.snapshot(),
    });
    let pools: Vec<_> = pools.collect();

    let mut out = Exposition::default();
    write_backends(&mut out, &pools);
    write_pools(&mut out, &pools);
    out.family(series::REJECTED);
    for listener in &topology.listeners {
        out.counts(
            &labels(&[("listener", &listener.name)]),
            "reason",
            listener.rejected.counts(),
        );
    }
    write_connections(&mut out, proxy);
    COUNTERS.expose(&mut out);
    out.finish()
}

fn write_backends(out: &mut Exposition, pools: &[PoolRow]) {
    let rows = pools.iter().flat_map(|row| {
        row.snapshot.backends().map(|(settings, state)| BackendRow {
            labels: labels(&[("pool", &row.pool.name), ("backend", &settings.member.name)]),
            settings,
            state,
        })
    });
    let rows: Vec<_> = rows.collect();
    let gauges: [Gauge<BackendRow>; _] = [
        (series::BACKEND_ACTIVE, |row| row.state.load.active.into()),
        (series::BACKEND_SHARE, |row| row.state.load.share),
        (series::BACKEND_CAP, |row| row.state.load.cap.into()),
        (series::BACKEND_AWAY, |row| row.state.away.into()),
        (series::BACKEND_WEIGHT, |row| {
            row.settings.member.weight.get()
        }),
        (series::BACKEND_UP, |row| row.state.up.into()),
        (series::BACKEND_DRAINING, |row| row.settings.drain.into()),
    ];
    for (series, read) in gauges {
        out.family(series);
        rows.iter()
            .for_each(|row| out.sample(&row.labels, read(row)));
    }
    let counters = || rows.iter().map(|row| (&row.labels, &row.state.counters));
    out.family(series::BACKEND_CONNECTIONS);
    counters()
        .for_each(|(labels, backend)| out.counts(labels, "placed", backend.connections.counts()));
    out.family(series::BACKEND_BYTES);
    counters().for_each(|(labels, backend)| out.counts(labels, "direction", backend.bytes()));
    out.family(series::BACKEND_ERRORS);
    counters().for_each(|(labels, backend)| out.counts(labels, "kind", backend.errors.counts()));
}

fn write_pools(out: &mut Exposition, rows: &[PoolRow]) {
    let gauges: [Gauge<Snapshot>; _] = [
        (series::POOL_ACTIVE, |pool| pool.connections as f64),
        (series::POOL_KEYS, |pool| pool.keys as f64),
        (series::POOL_BACKENDS, |pool| pool.backends().len() as f64),
        (series::POOL_MEMBERSHIP, |pool| pool.membership().sample()),
    ];
    for (series, read) in gauges {
        out.family(series);
        rows.iter()
            .for_each(|row| out.sample(&row.labels, read(&row.snapshot)));
    }
    out.family(series::POOL_CLOSED);
    rows.iter()
        .for_each(|row| out.counts(&row.labels, "reason", row.pool.closed.counts()));
    out.family(series::CONNECT_DURATION);
    rows.iter()
        .for_each(|row| out.histogram(&row.pool.connect_timing));
    out.family(series::CONNECTION_DURATION);
    rows.iter()
        .for_each(|row| out.histogram(&row.pool.connection_timing));
}

fn write_connections(out: &mut Exposition, proxy: &Proxy) {
    let counts = proxy.limiter.counts();
    let pipes = || proxy.workers.iter().map(|worker| &worker.pipes);
    for (series, value) in [
        (series::OPEN, counts.open),
        (series::MAX_OPEN, counts.max_open),
        (series::WAITING, counts.waiting),
        (series::DRAINING, proxy.draining.load(Relaxed).into()),
        (
            series::PIPES,
            pipes().map(|pipes| pipes.open.load(Relaxed)).sum(),
        ),
        (
            series::SPLICED_BYTES,
            pipes().map(|pipes| pipes.spliced_bytes.load(Relaxed)).sum(),
        ),
    ] {
        out.family(series).sample("", value);
    }
    out.family(series::WORKER_CONNECTIONS);
    for worker in &proxy.workers {
        let labels = labels(&[("worker", &worker.index.to_string())]);
        out.sample(&labels, worker.connections.load(Relaxed));
    }
}
