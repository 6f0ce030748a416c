//! Admission: a ranking, live counts, and the rule that joins them.

use std::ops::Range;

use super::attempt::{Attempt, Limit};
use super::fleet::{BackendLoad, Fleet};
use super::keys::{Demand, Keys, most_connections};
use super::pick::{Pick, Picked};
use super::ranking::Scratch;
use super::{
    Admission, BackendId, Condition, KeyHash, Lease, Mode, Placed, Ranking, Reconfiguration,
    Refusal, Rules,
};

/// A backend's counts, and the limits that the next connection would meet.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// Open connections.
    pub active: u32,
    /// Its share, with `min_share` and slow start. 0 while it is draining, or down while another is
    /// up. In pinned mode it is for comparison only.
    pub share: f64,
    /// Its cap, or its hard maximum if that is lower. 0 where no cap applies: the share is 0, or the
    /// mode is pinned and there is no hard maximum.
    pub cap: u32,
}

/// Places connections and counts them. Threads share it behind one lock, which makes checking and
/// counting a single step.
#[derive(Debug)]
pub struct Balancer {
    pub(super) ranking: Ranking,
    pub(super) rules: Rules,
    pub(super) fleet: Fleet,
    keys: Keys,
    attempts: u64,
    scratch: Scratch,
    pub(super) pending: Option<Box<Reconfiguration>>,
}

impl Balancer {
    /// A balancer with no connections, and every backend in the default [`Condition`].
    pub fn new(ranking: Ranking, rules: Rules) -> Self {
        let mut fleet = Fleet::new(&ranking, 0);
        (0..ranking.members().len()).for_each(|index| fleet.identify_if_new(index));
        Self {
            ranking,
            rules,
            fleet,
            keys: Keys::default(),
            attempts: 0,
            scratch: Scratch::default(),
            pending: None,
        }
    }

    /// The current ranking.
    pub fn ranking(&self) -> &Ranking {
        &self.ranking
    }

    /// The current rules.
    pub fn rules(&self) -> Rules {
        self.rules
    }

    /// Records a backend's condition. An index past the last member is ignored.
    pub fn set_condition(&mut self, index: usize, condition: Condition) {
        self.fleet.set_condition(index, condition);
    }

    /// A member's condition, as last recorded.
    pub fn condition(&self, index: usize) -> Option<Condition> {
        self.fleet.member(index).map(|backend| backend.condition)
    }

    /// The backend's index in the current ranking, unless it has been removed.
    pub fn index_of(&self, backend: BackendId) -> Option<usize> {
        self.fleet.index_of(backend)
    }

    /// Picks a backend, other than those `tried` for this connection, and counts the connection.
    pub fn admit(
        &mut self,
        key: KeyHash,
        tried: &[BackendId],
        rng: &mut fastrand::Rng,
    ) -> Result<Admission, Refusal> {
        let home = self.ranking.home(key).ok_or(Refusal::NoBackend)?;
        self.admit_with_home(key, home, tried, rng)
    }

    /// [`Self::admit`] for a caller that has found the key's home before taking its lock.
    #[doc(hidden)]
    pub fn admit_with_home(
        &mut self,
        key: KeyHash,
        home: usize,
        tried: &[BackendId],
        rng: &mut fastrand::Rng,
    ) -> Result<Admission, Refusal> {
        self.fleet.member(home).ok_or(Refusal::NoBackend)?;
        self.attempts += 1;
        let attempt = Attempt::new(
            self.rules,
            self.fleet.exclude(tried, self.attempts),
            self.attempts,
        );
        let Picked { index, overflowed } = match self.rules.mode {
            Mode::Pinned => {
                attempt.check_pinned(&self.fleet.backends[home])?;
                Picked {
                    index: home,
                    overflowed: false,
                }
            }
            Mode::Bounded => {
                let pick = Pick {
                    ranking: &self.ranking,
                    fleet: &self.fleet,
                    attempt: &attempt,
                    key,
                    demand: self.keys.demand(key),
                    scratch: &mut self.scratch,
                    rng,
                };
                pick.run(home).ok_or(Refusal::NoBackend)?
            }
        };
        let placed = if index == home {
            Placed::Home
        } else if attempt.is_candidate(&self.fleet.backends[home]) {
            Placed::Overflow
        } else {
            Placed::Failover
        };
        self.count(index, 1);
        let backend = self.fleet.backends[index].id;
        self.keys.open(key, overflowed.then_some(backend));
        let lease = Lease { key, backend };
        Ok(Admission {
            lease,
            index,
            placed,
        })
    }

    /// Counts a connection that is open already: to the member with an index, or to the removed
    /// backend with a name.
    #[doc(hidden)]
    pub fn adopt(&mut self, key: KeyHash, backend: Result<usize, &str>, overflowed: bool) -> Lease {
        let position = backend.unwrap_or_else(|name| self.fleet.removed_position(name));
        self.count(position, 1);
        let backend = self.fleet.backends[position].id;
        self.keys.open(key, overflowed.then_some(backend));
        Lease { key, backend }
    }

    /// Ends the count of a connection.
    pub fn release(&mut self, lease: Lease) {
        if let Some(position) = self.fleet.position(lease.backend) {
            self.count(position, -1);
        }
        self.keys.close(lease.key);
    }

    fn count(&mut self, position: usize, change: i32) {
        self.fleet.update(position, |backend| {
            backend.active = backend.active.saturating_add_signed(change);
        });
        if let Some(next) = &mut self.pending {
            next.follow((&self.ranking, &self.fleet), position);
        }
    }

    /// Whether, were this lease released, a new connection with its key would be admitted to its home.
    pub fn home_has_room(&self, lease: &Lease) -> bool {
        (self.ranking.home(lease.key)).is_some_and(|home| self.has_room_at_home(lease, home))
    }

    /// [`Self::home_has_room`] for a caller that knows the key's home.
    #[doc(hidden)]
    pub fn has_room_at_home(&self, lease: &Lease, home_index: usize) -> bool {
        let Some(mut home) = self.fleet.member(home_index).copied() else {
            return false;
        };
        let mut sums = self.fleet.sums;
        if let Some(index) = self.index_of(lease.backend) {
            let holder = &self.fleet.backends[index];
            let released = BackendLoad {
                active: holder.active.saturating_sub(1),
                ..*holder
            };
            sums.subtract(holder);
            sums.add(&released);
            if index == home_index {
                home = released;
            }
        }
        let attempt = Attempt::new(self.rules, sums, Attempt::UNTRIED);
        let demand = self.keys.demand(lease.key);
        let demand = Demand {
            connections: demand.connections.saturating_sub(1),
            ..demand
        };
        match self.rules.mode {
            Mode::Pinned => attempt.check_pinned(&home).is_ok(),
            Mode::Bounded => attempt.has_room(&home, attempt.limit_for(&home, demand), 0.0),
        }
    }

    /// A backend's counts and limits, in O(1). All zero for an index past the last member.
    pub fn load(&self, index: usize) -> Load {
        let Some(backend) = self.fleet.member(index) else {
            return Load::default();
        };
        let (active, condition) = (backend.active, backend.condition);
        // One at its hard maximum is in no sum. Count it in, so that its share does not jump.
        let mut sums = self.fleet.sums;
        if backend.is_full() {
            sums.add(&BackendLoad {
                condition: Condition {
                    max_connections: None,
                    ..condition
                },
                ..*backend
            });
        }
        let attempt = Attempt::new(self.rules, sums, Attempt::UNTRIED);
        let bounded = self.rules.mode == Mode::Bounded;
        if condition.draining || (!condition.up && (attempt.among_up || !bounded)) {
            return Load {
                active,
                ..Load::default()
            };
        }
        let cap = bounded.then(|| attempt.limit(backend, Limit::Cap).ceil() as u32);
        let cap = cap
            .into_iter()
            .chain(condition.max_connections)
            .min()
            .unwrap_or(0);
        Load {
            active,
            share: attempt.share(backend),
            cap,
        }
    }

    /// The key's open connections, on all backends.
    pub fn key_connections(&self, key: KeyHash) -> u32 {
        self.keys.demand(key).connections
    }

    /// How many keys have an open connection.
    pub fn tracked_keys(&self) -> usize {
        self.keys.len()
    }

    /// Up to `count` keys with the most open connections, most first. Reads every tracked key.
    pub fn hottest(&self, count: usize) -> Vec<(KeyHash, u32)> {
        most_connections(self.keys.counts(0..usize::MAX).collect(), count)
    }

    /// The connections of some of the tracked keys. A caller that goes from the last positions to the
    /// first meets every key that stays open meanwhile, some perhaps twice.
    #[doc(hidden)]
    pub fn key_counts(&self, positions: Range<usize>) -> impl Iterator<Item = (KeyHash, u32)> {
        self.keys.counts(positions)
    }
}
