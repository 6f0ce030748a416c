//! Versioned values through a pool with a protocol, while its real caches are killed, frozen and
//! restarted, clients vanish, the fleet changes and the binary is upgraded. [`history`] has the rules.
//!
//! A run is made of rounds. Each has keys of its own, strikes with every kind of fault, lets the pool
//! recover, and is judged before the next begins.

mod client;
mod faults;
mod history;
mod request;
mod tally;
mod timeline;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::rig::{Launch, Proxy, eventually, setting};
use crate::routed::Protocol::{self, Memcached, Redis};
use client::Traffic;
use faults::{Faults, Storm};
use history::History;
use request::CLIENTS;

/// The allocator keeps some of what a burst of large values made it take.
const MEMORY_SLACK_BYTES: usize = 12 << 20;

#[derive(Clone, Copy, Debug)]
struct Setup {
    protocol: Protocol,
    is_pinned: bool,
    /// Otherwise each connection has a header with its tenant.
    by_request: bool,
}

type Totals = BTreeMap<&'static str, usize>;

macro_rules! setups {
    ($($name:ident: $protocol:ident, $mode:literal, $key:literal;)*) => {$(
        #[test]
        fn $name() {
            check(Setup {
                protocol: $protocol,
                is_pinned: $mode == "pinned",
                by_request: $key == "request",
            });
        }
    )*};
}

setups! {
    redis_pinned_by_request: Redis, "pinned", "request";
    redis_bounded_by_request: Redis, "bounded", "request";
    redis_pinned_by_connection: Redis, "pinned", "header";
    redis_bounded_by_connection: Redis, "bounded", "header";
    memcached_pinned_by_request: Memcached, "pinned", "request";
    memcached_bounded_by_request: Memcached, "bounded", "request";
    memcached_pinned_by_connection: Memcached, "pinned", "header";
    memcached_bounded_by_connection: Memcached, "bounded", "header";
}

fn check(setup: Setup) {
    let (seed, seconds) = (setting("CHAOS_SEED", 1), setting("CHAOS_SECONDS", 0));
    let half = Duration::from_secs(seconds) / 2;
    let mut run = Run::start(setup, seed);
    let descriptors = run.proxy.open_descriptors();

    run.rounds(2, half, true);
    // From here on one process serves, so that whatever it leaks adds up.
    run.rounds(0, half / 5, false);
    let warm = run.settle(descriptors);
    run.rounds(1, half * 4 / 5, false);
    let last = run.settle(descriptors);

    let mut totals = run.totals;
    totals.extend(run.faults.totals);
    let lines = (totals.iter()).map(|(what, count)| format!("{count:>14} {what}\n"));
    let lines: String = lines.collect();
    println!("{setup:?}, seed {seed}, {seconds} s\n{lines}resident bytes: {warm}, then {last}");
    assert!(last <= warm + MEMORY_SLACK_BYTES, "memory grew");
    for what in ["hits", "writes acknowledged", "counters found", "upgrades"] {
        assert!(totals.get(what) > Some(&0), "the run had no {what}");
    }
}

struct Run {
    setup: Setup,
    seed: u64,
    proxy: Proxy,
    faults: Faults,
    rounds: u64,
    totals: Totals,
}

impl Run {
    fn start(setup: Setup, seed: u64) -> Self {
        let faults = Faults::new(setup, seed);
        let proxy = Launch::config(faults.config_without_probes()).spawn();
        // Asking the admin port would leave it a descriptor to close.
        proxy.wait_for_log("ready");
        Self {
            setup,
            seed,
            proxy,
            faults,
            rounds: 0,
            totals: Totals::new(),
        }
    }

    fn rounds(&mut self, least: usize, length: Duration, upgrades: bool) {
        let until = Instant::now() + length;
        for _ in (0..).take_while(|&done| done < least || Instant::now() < until) {
            // The first two have every kind of fault between them, and four have every mixture.
            let [has_short_timeouts, changes_fleet] =
                [[false, true], [true, false], [false, false], [true, true]]
                    [self.rounds as usize % 4];
            self.round(Storm {
                has_short_timeouts,
                changes_fleet,
                upgrades,
            });
            self.rounds += 1;
        }
    }

    fn round(&mut self, storm: Storm) {
        let (proxy, faults) = (&self.proxy, &mut self.faults);
        let traffic = &Traffic::new(self.setup, proxy.address, self.seed, self.rounds);
        faults.begin_round(proxy);
        let records = thread::scope(|scope| {
            // The clients go on for as long as this is held, so a panic stops them too.
            let running = Arc::new(());
            let start = |client| {
                let running = Arc::downgrade(&running);
                scope.spawn(move || traffic.run_client(client, || running.strong_count() > 0))
            };
            let clients: Vec<_> = (0..CLIENTS).map(start).collect();
            traffic.wait_for_pipelines(3);
            faults.strike(proxy, storm, traffic);
            faults.recover(proxy, traffic);
            traffic.wait_for_pipelines(3);
            drop(running);
            let records = clients.into_iter().map(|client| client.join());
            (records.flat_map(|records| records.expect("a client has failed"))).collect()
        });
        proxy.wait_until_idle();
        let (timeline, tally) = faults.end_round(traffic);
        let history = History::new(self.setup, records, timeline, tally);
        let violations = history.judge(&mut self.totals);
        assert!(
            violations.is_empty(),
            "seed {}, round {}, {storm:?}: {} violations, such as\n{}\n{}",
            self.seed,
            self.rounds,
            violations.len(),
            violations[..violations.len().min(3)].join("\n"),
            history.describe_faults(),
        );
    }

    /// Waits until the proxy holds no more than a new one, and returns its resident bytes.
    fn settle(&mut self, descriptors: usize) -> usize {
        self.proxy.reload(self.faults.config_without_probes());
        // Idle links are kept for a minute unless their servers close them.
        self.faults.restart_all();
        self.proxy.wait_for_metric("hrw_links", &[], 0.0);
        self.proxy.wait_for_metric("hrw_queued_bytes", &[], 0.0);
        eventually("the descriptors are given back", || {
            self.proxy.open_descriptors() <= descriptors
        });
        self.proxy.resident_bytes()
    }
}
