//! What the pool's lock guards.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use tokio_util::task::AbortOnDropHandle;

use super::health::{Health, Ramp};
use super::{LiveBackend, Pool, probe};
use crate::config;
use crate::discovery::MemberList;
use crate::placement::{Balancer, Condition, KeyHash, Ranking, Rules};

pub struct Members {
    pub balancer: Balancer,
    pub member_list: Arc<MemberList>,
    /// In the order of the member list and of the balancer's ranking.
    pub states: Vec<State>,
    indexes: AHashMap<Arc<str>, usize>,
    pub connections: u64,
    /// The keys of open connections, kept only where the operator wants to see them.
    pub plain_keys: AHashMap<KeyHash, Box<[u8]>>,
    pub rng: fastrand::Rng,
    /// When the next connection may be reset to send it home.
    pub next_rebalance: Instant,
}

pub struct State {
    pub backend: Arc<LiveBackend>,
    pub health: Health,
    pub ramp: Option<Ramp>,
    probe: Option<AbortOnDropHandle<()>>,
}

impl State {
    pub fn ramp_level(&self) -> f64 {
        self.ramp.map_or(1.0, |ramp| ramp.level)
    }
}

impl Members {
    pub fn new(rules: Rules) -> Self {
        let member_list = MemberList::default();
        Self {
            balancer: Balancer::new(member_list.ranking.clone(), rules),
            member_list: Arc::new(member_list),
            states: Vec::new(),
            indexes: AHashMap::new(),
            connections: 0,
            plain_keys: AHashMap::new(),
            // Replicas must not jitter in step, so the seed comes from the system.
            rng: fastrand::Rng::with_seed(ahash::RandomState::new().hash_one(0)),
            next_rebalance: Instant::now(),
        }
    }

    pub fn home(&self, key: KeyHash) -> Option<&Arc<LiveBackend>> {
        self.balancer
            .ranking()
            .home(key)
            .map(|index| &self.states[index].backend)
    }

    /// Changes the membership. Whoever keeps their name keeps their counters, health and probe.
    pub fn replace(
        &mut self,
        pool: &Arc<Pool>,
        member_list: Arc<MemberList>,
        ranking: Ranking,
        new_probes: bool,
    ) {
        let (settings, now) = (pool.settings(), Instant::now());
        let old_list = std::mem::replace(&mut self.member_list, Arc::clone(&member_list));
        let mut old_states: Vec<_> = self.states.drain(..).map(Some).collect();
        let old_index =
            |backend: &config::Backend| self.indexes.get(&*backend.member.name).copied();
        // For each backend that stays, its old weight as a part of its new one.
        let ratios = member_list.backends.iter().filter_map(|backend| {
            Some(weight_ratio(
                &old_list.backends[old_index(backend)?],
                backend,
            ))
        });
        let highest_ratio = ratios.reduce(f64::max);
        // Growth that they all share moves no key, and a ramp would only shrink their `min_share`.
        let shared_ratio = highest_ratio.map_or(1.0, |ratio| ratio.min(1.0));
        // Slow start protects the backends that stay. In a pool that is all new there are none.
        let slow_start = if highest_ratio.is_some() {
            settings.slow_start
        } else {
            Duration::ZERO
        };

        for (backend, addresses) in member_list.backends.iter().zip(&member_list.addresses) {
            let old = old_index(backend)
                .and_then(|index| Some((old_states[index].take()?, &old_list.backends[index])));
            let mut state = match old {
                Some((mut state, before)) => {
                    let kept = weight_ratio(before, backend) / shared_ratio;
                    if before.drain && !backend.drain {
                        state.ramp = Ramp::starting(0.0, now, slow_start);
                    } else if kept < 1.0 {
                        state.ramp = Ramp::starting(state.ramp_level() * kept, now, slow_start);
                    }
                    state
                }
                None => State {
                    backend: Arc::new(LiveBackend::new(&backend.member.name, pool.context.workers)),
                    health: Health::UP,
                    ramp: Ramp::starting(0.0, now, slow_start),
                    probe: None,
                },
            };
            if **state.backend.addresses.load() != **addresses {
                state.backend.addresses.store(Arc::clone(addresses));
            }
            if new_probes || state.probe.is_none() {
                let first = probe::first_delay(
                    &settings.health,
                    member_list.backends.len(),
                    self.rng.f64(),
                );
                let task =
                    probe::keep_probing(Arc::downgrade(pool), Arc::clone(&state.backend), first);
                state.probe = Some(AbortOnDropHandle::new(tokio::spawn(task)));
            }
            self.states.push(state);
        }

        let names = self
            .states
            .iter()
            .map(|state| Arc::clone(&state.backend.name));
        self.indexes = names.zip(0..).collect();
        self.balancer.reconfigure(ranking, settings.rules);
        (0..self.states.len()).for_each(|index| self.publish(index));
    }

    pub fn stop_probes(&mut self) {
        self.states.iter_mut().for_each(|state| state.probe = None);
    }

    /// Lets `change` alter a backend's health, and returns the result and whether `up` changed.
    /// `None` if the backend has left the pool.
    pub fn update_health(
        &mut self,
        backend: &LiveBackend,
        slow_start: Duration,
        change: impl FnOnce(&mut Health),
    ) -> Option<(Health, bool)> {
        let index = *self.indexes.get(&backend.name)?;
        let state = &mut self.states[index];
        let was_up = state.health.up;
        change(&mut state.health);
        let health = state.health;
        if health.up != was_up {
            backend.failed_connects_in_a_row.store(0, Relaxed);
            state.ramp = Ramp::starting(0.0, Instant::now(), slow_start).filter(|_| health.up);
            self.publish(index);
        }
        Some((health, health.up != was_up))
    }

    pub fn advance_ramps(&mut self, now: Instant, slow_start: Duration) {
        for index in 0..self.states.len() {
            if let Some(ramp) = self.states[index].ramp {
                self.states[index].ramp = ramp.at(now, slow_start);
                self.publish(index);
            }
        }
    }

    /// Tells the balancer how a backend is.
    fn publish(&mut self, index: usize) {
        let (state, backend) = (&self.states[index], &self.member_list.backends[index]);
        let condition = Condition {
            up: state.health.up,
            draining: backend.drain,
            max_connections: backend.max_connections,
            ramp: state.ramp_level(),
        };
        self.balancer.set_condition(index, condition);
    }
}

fn weight_ratio(before: &config::Backend, after: &config::Backend) -> f64 {
    before.member.weight.get() / after.member.weight.get()
}
