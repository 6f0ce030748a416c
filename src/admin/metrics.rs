//! `/metrics`. A new series takes one line here and one in `telemetry::series`.

use std::sync::atomic::Ordering::Relaxed;

use crate::placement::Mode;
use crate::pool::{Pool, Snapshot};
use crate::proxy::Proxy;
use crate::telemetry::process::COUNTERS;
use crate::telemetry::{Labels, MembershipFingerprint, Scrape, series};

type PoolRow<'a> = (Labels, (&'a Pool, Snapshot));

pub fn render(proxy: &Proxy) -> String {
    let topology = proxy.topology.load_full();
    let pools: Vec<PoolRow> = (topology.pools.iter())
        .map(|pool| (Labels::new("pool", &pool.name), (&**pool, pool.snapshot())))
        .collect();
    let listeners: Vec<_> = (topology.counted_listeners())
        .map(|listener| (Labels::new("listener", &listener.name), listener))
        .collect();

    let mut out = Scrape::default();
    add_backends(&mut out, &pools);
    add_pools(&mut out, &pools);
    out.counters_by(series::REJECTED, &listeners, "reason", |listener| {
        listener.rejected.counts()
    });
    add_connections(&mut out, proxy);
    COUNTERS.add_to(&mut out);
    out.finish()
}

fn add_backends(out: &mut Scrape, pools: &[PoolRow]) {
    let rows = pools.iter().flat_map(|(labels, (_, snapshot))| {
        let backends = snapshot.backends();
        backends.map(|backend| (labels.and("backend", &backend.0.member.name), backend))
    });
    let rows = &rows.collect::<Vec<_>>();
    out.gauges(series::BACKEND_ACTIVE, rows, |(_, state)| {
        state.load.active.into()
    });
    out.gauges(series::BACKEND_SHARE, rows, |(_, state)| state.load.share);
    out.gauges(series::BACKEND_CAP, rows, |(_, state)| {
        state.load.cap.into()
    });
    out.gauges(series::BACKEND_AWAY, rows, |(_, state)| state.away.into());
    out.gauges(series::BACKEND_WEIGHT, rows, |(settings, _)| {
        settings.member.weight.get()
    });
    out.gauges(series::BACKEND_UP, rows, |(_, state)| state.up.into());
    out.gauges(series::BACKEND_DRAINING, rows, |(settings, _)| {
        settings.drain.into()
    });
    out.counters_by(series::BACKEND_CONNECTIONS, rows, "placed", |(_, state)| {
        state.counters.connections.counts()
    });
    out.counters_by(series::BACKEND_BYTES, rows, "direction", |(_, state)| {
        state.counters.bytes()
    });
    out.counters(series::BACKEND_REQUESTS, rows, |(_, state)| {
        state.counters.requests()
    });
    out.counters_by(series::BACKEND_ERRORS, rows, "kind", |(_, state)| {
        state.counters.errors.counts()
    });
}

fn add_pools(out: &mut Scrape, rows: &[PoolRow]) {
    out.gauges(series::POOL_ACTIVE, rows, |(_, now)| now.connections as f64);
    out.gauges(series::POOL_KEYS, rows, |(_, now)| now.keys as f64);
    out.gauges(series::POOL_BACKENDS, rows, |(_, now)| {
        now.backends().len() as f64
    });
    out.gauges(series::POOL_MEMBERSHIP, rows, |(_, now)| {
        now.membership().sample()
    });
    out.gauges(series::POOL_ADDRESSES, rows, |(pool, _)| {
        let view = pool.view();
        let backends =
            (view.backends()).map(|backend| (&*backend.live.name, &backend.addresses[..]));
        MembershipFingerprint::of_addresses(backends).sample()
    });
    out.gauges(series::POOL_PINNED, rows, |(_, now)| {
        (now.mode == Mode::Pinned).into()
    });
    out.counters_by(series::POOL_CLOSED, rows, "reason", |(pool, _)| {
        pool.closed.counts()
    });
    out.counters_by(series::POOL_FAILED_REQUESTS, rows, "reason", |(pool, _)| {
        pool.failed_requests.counts()
    });
    out.histograms(rows.iter().map(|(_, (pool, _))| &pool.connect_timing));
    out.histograms(rows.iter().map(|(_, (pool, _))| &pool.connection_timing));
}

fn add_connections(out: &mut Scrape, proxy: &Proxy) {
    let counts = proxy.limiter.counts();
    out.gauge(series::OPEN, counts.open as f64);
    out.gauge(series::MAX_OPEN, counts.max_open as f64);
    out.gauge(series::WAITING, counts.waiting as f64);
    out.gauge(series::LINKS, proxy.usage.links() as f64);
    out.gauge(series::MAX_LINKS, proxy.usage.max_links() as f64);
    out.gauge(series::QUEUED_BYTES, proxy.usage.queued_bytes() as f64);
    out.gauge(series::DRAINING, proxy.draining.load(Relaxed).into());

    let pipes = || proxy.workers.iter().map(|worker| &worker.pipes);
    let open: u64 = pipes().map(|pipes| pipes.open.load(Relaxed)).sum();
    let spliced = pipes().map(|pipes| pipes.spliced_bytes.load(Relaxed));
    out.gauge(series::PIPES, open as f64);
    out.counter(series::SPLICED_BYTES, spliced.sum());

    let workers: Vec<_> = (proxy.workers.iter())
        .map(|worker| (Labels::new("worker", &worker.index.to_string()), worker))
        .collect();
    out.gauges(series::WORKER_CONNECTIONS, &workers, |worker| {
        worker.connections.load(Relaxed) as f64
    });
}
