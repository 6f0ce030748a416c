//! `/metrics`. A new series takes one line here and one in `telemetry::series`.

use std::sync::atomic::Ordering::Relaxed;

use crate::config;
use crate::placement::Mode;
use crate::pool::traffic::KeyCount;
use crate::pool::{BackendSnapshot, Pool, Snapshot};
use crate::proxy::Proxy;
use crate::telemetry::process::COUNTERS;
use crate::telemetry::{Labels, MembershipFingerprint, Scrape, series};

type PoolRow<'a> = (Labels, (&'a Pool, Snapshot));
type BackendRow<'a> = (Labels, (&'a config::Backend, &'a BackendSnapshot));

pub fn render(proxy: &Proxy) -> String {
    let topology = proxy.topology.load_full();
    let mut pools: Vec<PoolRow> = (topology.pools.iter())
        .map(|pool| (Labels::new("pool", &pool.name), (&**pool, pool.snapshot())))
        .collect();
    let listeners: Vec<_> = (topology.counted_listeners())
        .map(|listener| (Labels::new("listener", &listener.name), listener))
        .collect();

    let mut out = Scrape::default();
    add_backends(&mut out, &backend_rows(&pools));
    add_pools(&mut out, &pools);
    // On the relay these would always be zero.
    pools.retain(|(_, (pool, _))| pool.settings().routing.is_some());
    add_requests(&mut out, &pools);
    out.counters_by(series::REJECTED, &listeners, "reason", |listener| {
        listener.rejected.counts()
    });
    add_connections(&mut out, proxy);
    COUNTERS.add_to(&mut out);
    out.finish()
}

fn backend_rows<'a>(pools: &'a [PoolRow]) -> Vec<BackendRow<'a>> {
    let rows = pools.iter().flat_map(|(labels, (_, snapshot))| {
        let backends = snapshot.backends();
        backends.map(|backend| (labels.and("backend", &backend.0.member.name), backend))
    });
    rows.collect()
}

fn add_backends(out: &mut Scrape, rows: &[BackendRow]) {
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
    out.gauges(series::BACKEND_TRAFFIC_SHARE, rows, |(_, state)| {
        state.counters.meter.rates().traffic_share.into()
    });
    out.counters(series::BACKEND_ANSWERS, rows, |(_, state)| {
        state.counters.meter.answers()
    });
    out.fractional_counters(series::BACKEND_ANSWER_TIME, rows, |(_, state)| {
        state.counters.meter.answer_time().as_secs_f64()
    });
    out.gauges(series::BACKEND_SLOWEST, rows, |(_, state)| {
        let slowest = state.counters.meter.rates().slowest_answer_seconds;
        slowest.unwrap_or(0.0).into()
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
    out.histograms(rows.iter().map(|(_, (pool, _))| &pool.connect_timing));
    out.histograms(rows.iter().map(|(_, (pool, _))| &pool.connection_timing));
}

fn add_requests(out: &mut Scrape, rows: &[PoolRow]) {
    let backends = &backend_rows(rows);
    out.counters(series::BACKEND_REQUESTS, backends, |(_, state)| {
        state.counters.requests()
    });
    out.counters(series::BACKEND_ASKED_KEYS, backends, |(_, state)| {
        state.counters.meter.asked_keys()
    });
    out.counters(series::BACKEND_SENT_KEYS, backends, |(_, state)| {
        state.counters.meter.sent_keys()
    });
    out.counters_by(series::POOL_FAILED_REQUESTS, rows, "reason", |(pool, _)| {
        pool.failed_requests.counts()
    });
    out.counters_by(
        series::POOL_REFUSED_COMMANDS,
        rows,
        "command",
        |(pool, _)| pool.traffic.refused(),
    );
    let mut add_keys = |series, by, kinds: [(&'static str, KeyCount); 2]| {
        out.counters_by(series, rows, by, |(pool, _)| {
            kinds.map(|(label, kind)| (label, pool.traffic.keys.get(kind)))
        });
    };
    let operations = [("read", KeyCount::Reads), ("write", KeyCount::Writes)];
    add_keys(series::POOL_REQUESTED_KEYS, "operation", operations);
    let results = [("hit", KeyCount::Hits), ("miss", KeyCount::Misses)];
    add_keys(series::POOL_LOOKUPS, "result", results);
    let answers = [("shared", KeyCount::Shared), ("copy", KeyCount::Copied)];
    add_keys(series::POOL_SPARED_READS, "answer", answers);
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
