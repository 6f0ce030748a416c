//! What is done to the caches and to the proxy during a round, and when.

use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::client::Traffic;
use super::tally::Tally;
use super::timeline::{CACHES, Timeline, Weights, name};
use super::{Setup, Totals};
use crate::rig::{Cache, Config, Proxy, RedisClient, Wire, connect, eventually};
use crate::routed::Protocol::Redis;

#[derive(Clone, Copy, Debug)]
pub struct Storm {
    /// With them, frozen caches go down and requests time out, but so may any on a busy machine. Without
    /// them, nothing but a kill, a cut or a drain excuses an error.
    pub has_short_timeouts: bool,
    pub changes_fleet: bool,
    pub upgrades: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Freeze,
    Revive,
    CutLinks,
    ToggleDrain,
    ChangeFleet,
    Upgrade,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Running,
    Frozen,
    Killed,
}

pub struct Faults {
    setup: Setup,
    rng: Rng,
    caches: [(Cache, Condition); CACHES],
    weights: Weights,
    draining: Option<usize>,
    has_short_timeouts: bool,
    timeline: Timeline,
    tally: Tally,
    pub totals: Totals,
}

impl Faults {
    pub fn new(setup: Setup, seed: u64) -> Self {
        Self {
            setup,
            rng: Rng::with_seed(seed),
            caches: [(); CACHES].map(|()| (setup.protocol.cache(), Condition::Running)),
            weights: [1; CACHES],
            draining: None,
            has_short_timeouts: false,
            timeline: Timeline::new([1; CACHES]),
            tally: Tally::default(),
            totals: Totals::new(),
        }
    }

    fn config(&self) -> Config {
        let Setup {
            protocol,
            is_pinned,
            by_request,
        } = self.setup;
        let timeout = if self.has_short_timeouts {
            "80ms"
        } else {
            "1m"
        };
        let config = (if is_pinned {
            Config::pinned()
        } else {
            Config::bounded()
        })
        .listener(if by_request {
            "key = 'request'"
        } else {
            "key = 'header'"
        })
        .pool(format!("protocol = '{}'", protocol.name()))
        .pool(format!("request_timeout = '{timeout}'"))
        .pool("connect_timeout = '20s'")
        .health(format!("timeout = '{timeout}'"))
        .health("interval = '20ms'")
        .health("fall = 1")
        .health("rise = 1");
        let members = (0..CACHES).filter(|&cache| self.weights[cache] > 0);
        members.fold(config, |config, cache| {
            let (weight, drain) = (self.weights[cache], self.draining == Some(cache));
            let fields = format!("weight = {weight}, drain = {drain}");
            config.backend_with(&name(cache), self.caches[cache].0.address, fields)
        })
    }

    /// Probes would disturb a count of descriptors.
    pub fn config_without_probes(&self) -> Config {
        self.config().health("interval = '100h'")
    }

    pub fn begin_round(&mut self, proxy: &Proxy) {
        proxy.reload(self.config());
        wait_for_service(proxy);
        self.timeline = Timeline::new(self.weights);
    }

    /// Brings about each of the storm's faults, in a random order.
    pub fn strike(&mut self, proxy: &Proxy, storm: Storm, traffic: &Traffic) {
        use Fault::*;
        let mut faults = vec![
            Kill,
            Freeze,
            Freeze,
            Revive,
            Revive,
            ToggleDrain,
            ToggleDrain,
        ];
        faults.extend(
            (self.setup.protocol == Redis)
                .then_some([CutLinks; 2])
                .into_iter()
                .flatten(),
        );
        faults.extend(
            storm
                .changes_fleet
                .then_some([ChangeFleet; 2])
                .into_iter()
                .flatten(),
        );
        faults.extend(storm.upgrades.then_some(Upgrade));
        self.rng.shuffle(&mut faults);
        if storm.has_short_timeouts {
            (0..CACHES).for_each(|cache| self.timeline.begin_outage(cache));
            self.has_short_timeouts = true;
            proxy.reload(self.config());
        }
        // The others are only frozen, so their keys have no excuse.
        let victims = [(); 2].map(|()| self.rng.usize(..CACHES));
        for fault in faults {
            let victim = victims[self.rng.usize(..2)];
            self.bring_about(fault, victim, proxy, traffic);
            thread::sleep(Duration::from_millis(self.rng.u64(..100)));
            // Without timeouts, every client is soon waiting for a frozen cache.
            if !self.has_short_timeouts && fault != Freeze {
                self.revive(Condition::Frozen);
            }
        }
    }

    fn bring_about(&mut self, fault: Fault, victim: usize, proxy: &Proxy, traffic: &Traffic) {
        let (any, condition) = (self.rng.usize(..CACHES), self.caches[victim].1);
        let counted_as = match fault {
            Fault::Kill => {
                self.read_counters(traffic);
                self.timeline.begin_outage(victim);
                self.timeline.empty(victim, || self.caches[victim].0.kill());
                self.caches[victim].1 = Condition::Killed;
                "kills"
            }
            Fault::Freeze if self.caches[any].1 == Condition::Running => {
                self.caches[any].0.freeze();
                self.caches[any].1 = Condition::Frozen;
                "freezes"
            }
            Fault::Revive => {
                self.revive(Condition::Frozen);
                self.revive(Condition::Killed);
                // Before failover deletes what was written at two backends.
                return self.read_counters(traffic);
            }
            Fault::CutLinks if condition == Condition::Running => {
                self.timeline.begin_outage(victim);
                RedisClient(connect(self.caches[victim].0.address)).call("CLIENT KILL TYPE normal");
                "cuts of every link"
            }
            Fault::ToggleDrain => {
                self.timeline.begin_outage(victim);
                self.draining = self.draining.xor(Some(victim));
                proxy.reload(self.config());
                "changes of drain"
            }
            Fault::ChangeFleet => {
                let can_leave = self.weights.iter().filter(|&&weight| weight > 0).count() > 2;
                self.weights[any] = (self.weights[any] + self.rng.u8(1..3)) % 3;
                self.weights[any] = self.weights[any].max(u8::from(!can_leave));
                let config = self.config();
                self.timeline
                    .change_fleet(self.weights, || proxy.reload(config));
                "changes of the fleet"
            }
            Fault::Upgrade => {
                // An upgrade waits for the requests in flight, which need a timeout or a reply.
                let (delay, has_timeouts) = (self.rng.u64(..400), self.has_short_timeouts);
                thread::scope(|scope| {
                    scope.spawn(|| proxy.upgrade());
                    if !has_timeouts && self.caches.iter().any(|it| it.1 == Condition::Frozen) {
                        thread::sleep(Duration::from_millis(delay));
                        self.revive(Condition::Frozen);
                    }
                });
                "upgrades"
            }
            Fault::Freeze | Fault::CutLinks => return,
        };
        *self.totals.entry(counted_as).or_default() += 1;
    }

    fn revive(&mut self, from: Condition) {
        for (cache, condition) in self.caches.iter_mut().filter(|it| it.1 == from) {
            match std::mem::replace(condition, Condition::Running) {
                Condition::Killed => cache.restart(),
                _ => cache.thaw(),
            }
        }
    }

    fn read_counters(&mut self, traffic: &Traffic) {
        let counters = traffic.counters();
        for (cache, _) in self.caches.iter().filter(|it| it.1 == Condition::Running) {
            self.tally.read(self.setup.protocol, cache, &counters);
        }
    }

    /// Ends every fault, and waits until the proxy is over them.
    pub fn recover(&mut self, proxy: &Proxy, traffic: &Traffic) {
        self.bring_about(Fault::Revive, 0, proxy, traffic);
        (self.draining, self.has_short_timeouts) = (None, false);
        proxy.reload(self.config());
        // A probe or request that met a fault may be reported after that has ended.
        let failures = || {
            let metrics = proxy.metrics();
            ["hrw_backend_errors_total", "hrw_pool_failed_requests_total"]
                .map(|name| metrics.get(name, &[]))
        };
        eventually("nothing fails any more", || {
            let before = failures();
            wait_for_service(proxy);
            traffic.wait_for_pipelines(2);
            failures() == before
        });
        self.timeline.end_outages();
    }

    pub fn end_round(&mut self, traffic: &Traffic) -> (Timeline, Tally) {
        self.read_counters(traffic);
        for (cache, _) in &self.caches {
            let mut direct = connect(cache.address);
            direct.send(self.setup.protocol.either("FLUSHALL\r\n", "flush_all\r\n"));
            assert!(direct.line().ends_with("OK"));
        }
        let timeline = std::mem::replace(&mut self.timeline, Timeline::new(self.weights));
        (timeline, std::mem::take(&mut self.tally))
    }

    pub fn restart_all(&mut self) {
        self.caches.iter_mut().for_each(|it| it.0.restart());
    }
}

fn wait_for_service(proxy: &Proxy) {
    eventually("every backend serves its keys", || {
        let status = proxy.status();
        let backends = status["pools"][0]["backends"].as_array().expect("backends");
        (backends.iter()).all(|backend| backend["up"] == true && backend["covered"] == false)
    });
}
