//! Live counts for each backend, and their sums over the candidates.

use ahash::AHashMap;

use super::{BackendId, Ranking};

/// The whole fleet's weight in fixed point. Integer sums cannot drift, however often backends come
/// and go, and this leaves 32 bits to spare.
const WEIGHT_UNITS: f64 = (1u128 << 96) as f64;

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

#[derive(Debug, Default)]
pub(super) struct Fleet {
    /// Parallel to the ranking's members.
    pub backends: Vec<BackendLoad>,
    pub sums: Sums,
    /// The largest `full_weight`.
    pub heaviest: f64,
    indexes: AHashMap<BackendId, usize>,
    /// Backends that left the ranking, kept by name until their last lease is back.
    removed: AHashMap<BackendId, (String, BackendLoad)>,
    next_id: u64,
}

impl Fleet {
    /// Lines the backends up with `ranking`. `old_names` are those of the present ones, in order.
    pub fn rebuild(&mut self, old_names: impl Iterator<Item = String>, ranking: &Ranking) {
        let removed = std::mem::take(&mut self.removed).into_values();
        let mut known: AHashMap<String, BackendLoad> = old_names
            .zip(std::mem::take(&mut self.backends))
            .chain(removed)
            .collect();
        (self.sums, self.heaviest, self.indexes) = Default::default();
        for (member, share) in ranking.members().iter().zip(ranking.shares()) {
            let mut backend = known
                .remove(&member.name)
                .unwrap_or_else(|| self.newcomer());
            backend.full_weight = share * WEIGHT_UNITS;
            backend.set_condition(backend.condition);
            self.sums.add(&backend);
            self.heaviest = self.heaviest.max(backend.full_weight);
            self.indexes.insert(backend.id, self.backends.len());
            self.backends.push(backend);
        }
        for (name, mut backend) in known.into_iter().filter(|(_, backend)| backend.active > 0) {
            backend.condition = Condition::default();
            self.removed.insert(backend.id, (name, backend));
        }
    }

    fn newcomer(&mut self) -> BackendLoad {
        self.next_id += 1;
        BackendLoad {
            id: BackendId(self.next_id),
            active: 0,
            condition: Condition::default(),
            full_weight: 0.0,
            units: 0,
            tried_in: 0,
        }
    }

    pub fn index_of(&self, id: BackendId) -> Option<usize> {
        self.indexes.get(&id).copied()
    }

    /// Changes one backend and keeps the sums true.
    pub fn update(&mut self, index: usize, change: impl FnOnce(&mut BackendLoad)) {
        if let Some(backend) = self.backends.get_mut(index) {
            self.sums.subtract(backend);
            change(backend);
            self.sums.add(backend);
        }
    }

    pub fn release(&mut self, id: BackendId) {
        let uncount = |backend: &mut BackendLoad| backend.active = backend.active.saturating_sub(1);
        if let Some(index) = self.index_of(id) {
            self.update(index, uncount);
        } else if let Some((_, backend)) = self.removed.get_mut(&id) {
            uncount(backend);
            if backend.active == 0 {
                self.removed.remove(&id);
            }
        }
    }

    /// The sums without the `tried` backends, which are marked with `attempt` so that a search can
    /// skip them without going through the list.
    pub fn exclude(&mut self, tried: &[BackendId], attempt: u64) -> Sums {
        let mut sums = self.sums;
        for index in tried.iter().filter_map(|id| self.indexes.get(id)) {
            let backend = &mut self.backends[*index];
            if backend.tried_in != attempt {
                backend.tried_in = attempt;
                sums.subtract(backend);
            }
        }
        sums
    }
}
