//! What is done to the backends and to the proxy while traffic runs.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::backend::Backend;
use super::exchange::Condition;
use super::ledger::Ledger;
use crate::rig::{Config, Proxy};

const BACKENDS: usize = 5;
/// This one is only ever frozen, so there is never a reason to refuse a client.
const SURVIVOR: usize = 0;
/// A backend that is frozen or dead comes back within this many faults.
const LONGEST_OUTAGE: u32 = 12;

pub struct Faults {
    rng: Rng,
    ledger: Arc<Ledger>,
    /// Each with the number of faults until it runs again.
    backends: Vec<(Backend, u32)>,
}

impl Faults {
    pub fn new(ledger: &Arc<Ledger>) -> Self {
        Self {
            rng: Rng::with_seed(ledger.seed),
            ledger: Arc::clone(ledger),
            backends: (0..BACKENDS).map(|_| (Backend::start(ledger), 0)).collect(),
        }
    }

    /// Every backend, and no probes to disturb a count of descriptors.
    pub fn calm_config(&self) -> Config {
        // A deadline that passed would be a fault that the ledger knows nothing of.
        let config = Config::bounded()
            .process("drain_timeout = '10m'")
            .pool("connect_timeout = '20s'")
            .pool("slow_start = '500ms'")
            .health("probe = 'memcached'");
        (self.backends.iter().enumerate()).fold(config, |config, (index, (backend, _))| {
            config.backend(&name(index), backend.address)
        })
    }

    fn random_config(&mut self) -> Config {
        let mut config = (self.calm_config())
            .pool(format!("min_share = {}", self.rng.u8(..8)))
            .pool(["overflow = 'hot-first'", "overflow = 'classic'"][self.rng.usize(..2)])
            .health("interval = '50ms'")
            .health("timeout = '100ms'");
        for (index, (backend, _)) in self.backends.iter().enumerate() {
            let fields = match self.rng.u8(..8) {
                _ if index == SURVIVOR => continue,
                0 => {
                    config = config.without(&name(index));
                    continue;
                }
                1 => "drain = true".to_owned(),
                2 => "max_connections = 2".to_owned(),
                _ => format!("weight = {}", self.rng.u8(1..5)),
            };
            config = config.backend_with(&name(index), backend.address, fields);
        }
        config
    }

    /// Pauses, then kills, freezes or reloads. The three take turns, so a short run has them all.
    pub fn strike(&mut self, proxy: &Proxy, turn: usize) {
        std::thread::sleep(Duration::from_millis(self.rng.u64(..120)));
        for (backend, outage) in &mut self.backends {
            *outage = outage.saturating_sub(1);
            if *outage == 0 {
                backend.set(Condition::Running);
            }
        }
        match turn % 3 {
            0 => self.reload(proxy),
            1 => self.stop_one(SURVIVOR + 1, Condition::Killed, "kills"),
            _ => self.stop_one(SURVIVOR, Condition::Frozen, "freezes"),
        }
    }

    fn stop_one(&mut self, first: usize, condition: Condition, counted_as: &'static str) {
        let (backend, outage) = &mut self.backends[self.rng.usize(first..BACKENDS)];
        let turns = self.rng.u32(1..=LONGEST_OUTAGE);
        if backend.condition() == Condition::Running {
            *outage = turns;
        }
        if ![condition, Condition::Killed].contains(&backend.condition()) {
            backend.set(condition);
            self.ledger.count(counted_as);
        }
    }

    fn reload(&mut self, proxy: &Proxy) {
        if self.rng.u8(..4) == 0 {
            assert!(!proxy.try_reload(self.random_config().pool("mode = 'none'")));
            self.ledger.count("reloads refused");
        }
        proxy.reload(self.random_config());
        self.ledger.count("reloads");
    }

    /// Upgrades to a proxy that relays this way.
    pub fn upgrade(&mut self, proxy: &Proxy, relay: &str) {
        proxy.rewrite(self.random_config().process(format!("relay = '{relay}'")));
        proxy.upgrade();
        self.ledger.count("upgrades");
    }

    /// Lets every backend run again.
    pub fn relent(&mut self) {
        for (backend, _) in &mut self.backends {
            backend.set(Condition::Running);
        }
    }

    /// Once the clients have gone, waits for the backends to follow.
    pub fn wait_until_idle(&mut self) {
        for (backend, _) in &mut self.backends {
            backend.wait_until_idle();
        }
    }
}

fn name(index: usize) -> String {
    format!("cache-{index}")
}
