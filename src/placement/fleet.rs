//! Live counts for each backend, and their sums over the candidates.

use std::num::NonZeroU64;

use ahash::AHashMap;

use super::{BackendId, Ranking};

/// The whole fleet's weight in fixed point. Integer sums cannot drift, however often backends come
/// and go, and this leaves 32 bits to spare.
const WEIGHT_UNITS: f64 = (1u128 << 96) as f64;

/// The identity of a member of a fleet that is still being built.
const UNIDENTIFIED: BackendId = BackendId(NonZeroU64::MAX);

/// What the caller knows about a backend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Condition {
    /// Whether it is healthy. One that is down is a candidate only when no healthy one is.
    pub up: bool,
    /// A draining backend takes no new connections.
    pub draining: bool,
    /// A hard limit on its connections, in both modes.
    pub max_connections: Option<u32>,
    /// Slow start's factor on its weight and `min_share`, above 0 and at most 1. Ranking ignores it.
    pub ramp: f64,
}

impl Default for Condition {
    fn default() -> Self {
        Self {
            up: true,
            draining: false,
            max_connections: None,
            ramp: 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BackendLoad {
    pub id: BackendId,
    pub active: u32,
    pub condition: Condition,
    /// Its weight in `WEIGHT_UNITS`, before the ramp.
    pub full_weight: f64,
    /// After the ramp, as it is summed.
    pub units: u128,
    /// The number of the last attempt that listed it as tried.
    pub tried_in: u64,
}

impl BackendLoad {
    pub fn is_full(&self) -> bool {
        self.condition
            .max_connections
            .is_some_and(|max| self.active >= max)
    }

    pub fn is_open(&self) -> bool {
        !self.condition.draining && !self.is_full()
    }

    pub fn set_condition(&mut self, condition: Condition) {
        let ramp = if condition.ramp < 1.0 {
            condition.ramp.max(1e-9)
        } else {
            1.0
        };
        self.condition = Condition { ramp, ..condition };
        self.units = ((self.full_weight * ramp) as u128).max(1);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub live: u64,
    pub units: u128,
}

/// Sums over the backends that are open: those that are down, then those that are up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums([Sum; 2]);

impl Sums {
    pub fn of(&self, up: bool) -> Sum {
        self.0[usize::from(up)]
    }

    pub fn add(&mut self, backend: &BackendLoad) {
        if backend.is_open() {
            let sum = &mut self.0[usize::from(backend.condition.up)];
            sum.live += u64::from(backend.active);
            sum.units += backend.units;
        }
    }

    pub fn subtract(&mut self, backend: &BackendLoad) {
        if backend.is_open() {
            let sum = &mut self.0[usize::from(backend.condition.up)];
            sum.live -= u64::from(backend.active);
            sum.units -= backend.units;
        }
    }
}

#[derive(Debug)]
pub(super) struct Fleet {
    /// The ranking's members in its order, and then the removed backends that had connections left.
    pub backends: Vec<BackendLoad>,
    pub sums: Sums,
    /// The largest `full_weight`.
    pub heaviest: f64,
    pub last_id: u64,
    members: usize,
    positions: AHashMap<BackendId, usize>,
    removed_names: Vec<String>,
}

impl Fleet {
    /// The members of `ranking`, with no identities or counts yet, and room for `removed` more.
    pub fn new(ranking: &Ranking, removed: usize) -> Self {
        let members = ranking.members().len();
        let mut fleet = Self {
            backends: Vec::with_capacity(members + removed),
            sums: Sums::default(),
            heaviest: 0.0,
            last_id: 0,
            members,
            positions: AHashMap::with_capacity(members + removed),
            removed_names: Vec::with_capacity(removed),
        };
        for share in ranking.shares() {
            let mut backend = BackendLoad {
                id: UNIDENTIFIED,
                active: 0,
                condition: Condition::default(),
                full_weight: share * WEIGHT_UNITS,
                units: 0,
                tried_in: 0,
            };
            backend.set_condition(backend.condition);
            fleet.sums.add(&backend);
            fleet.heaviest = fleet.heaviest.max(backend.full_weight);
            fleet.backends.push(backend);
        }
        fleet
    }

    /// Gives a backend the identity and count that it has in the previous fleet.
    pub fn adopt(&mut self, index: usize, old: &BackendLoad) {
        self.update(index, |new| (new.id, new.active) = (old.id, old.active));
        self.positions.insert(old.id, index);
    }

    pub fn identify_if_new(&mut self, index: usize) {
        if self.backends[index].id == UNIDENTIFIED {
            let id = self.next_id();
            self.backends[index].id = id;
            self.positions.insert(id, index);
        }
    }

    fn next_id(&mut self) -> BackendId {
        self.last_id += 1;
        BackendId(NonZeroU64::MIN.saturating_add(self.last_id))
    }

    /// Remembers the count of a backend that has left the ranking, in case it returns. It is marked as
    /// draining, which keeps it out of the sums.
    pub fn keep_removed(&mut self, name: &str, old: &BackendLoad) {
        let mut removed = *old;
        removed.condition.draining = true;
        self.positions.insert(old.id, self.backends.len());
        self.backends.push(removed);
        self.removed_names.push(name.into());
    }

    /// Where the removed backend with this name is in `backends`. It is added if it is not there.
    pub fn removed_position(&mut self, name: &str) -> usize {
        if let Some(removed) = self.removed_names.iter().position(|known| known == name) {
            return self.members + removed;
        }
        let backend = BackendLoad {
            id: self.next_id(),
            active: 0,
            condition: Condition::default(),
            full_weight: 0.0,
            units: 0,
            tried_in: 0,
        };
        self.keep_removed(name, &backend);
        self.backends.len() - 1
    }

    pub fn name<'a>(&'a self, ranking: &'a Ranking, position: usize) -> &'a str {
        match position.checked_sub(self.members) {
            None => &ranking.members()[position].name,
            Some(removed) => &self.removed_names[removed],
        }
    }

    pub fn member(&self, index: usize) -> Option<&BackendLoad> {
        self.backends[..self.members].get(index)
    }

    /// Where a backend is in `backends`, whether or not it is still a member.
    pub fn position(&self, id: BackendId) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    pub fn index_of(&self, id: BackendId) -> Option<usize> {
        self.position(id).filter(|&index| index < self.members)
    }

    pub fn set_condition(&mut self, index: usize, condition: Condition) {
        if index < self.members {
            self.update(index, |backend| backend.set_condition(condition));
        }
    }

    /// Changes one backend and keeps the sums true.
    pub fn update(&mut self, index: usize, change: impl FnOnce(&mut BackendLoad)) {
        if let Some(backend) = self.backends.get_mut(index) {
            self.sums.subtract(backend);
            change(backend);
            self.sums.add(backend);
        }
    }

    /// The sums without the `tried` backends, which are marked with `attempt` so that a search can
    /// skip them without going through the list.
    pub fn exclude(&mut self, tried: &[BackendId], attempt: u64) -> Sums {
        let mut sums = self.sums;
        for index in tried.iter().filter_map(|id| self.positions.get(id)) {
            let backend = &mut self.backends[*index];
            if backend.tried_in != attempt {
                backend.tried_in = attempt;
                sums.subtract(backend);
            }
        }
        sums
    }
}
