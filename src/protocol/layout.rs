//! Where keys live.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::placement::{KeyHash, Ranking};

/// One membership of a pool. A backend is its index in the ranking.
pub struct Layout {
    ranking: Rc<Ranking>,
    /// Whether each backend is passed over. It is empty if none is.
    skipped: Box<[bool]>,
    scan_order: OnceCell<ScanOrder>,
}

/// The same in every worker and replica that has the same members, in whatever order they are listed.
pub(super) struct ScanOrder {
    pub backends: Vec<usize>,
    pub fingerprint: u64,
}

impl Layout {
    /// `skipped` says which backends' keys go to their next choices. It may be empty.
    pub fn new(ranking: Rc<Ranking>, skipped: Box<[bool]>) -> Self {
        Self {
            ranking,
            skipped: if skipped.contains(&true) {
                skipped
            } else {
                [].into()
            },
            scan_order: OnceCell::new(),
        }
    }

    pub fn ranking(&self) -> &Rc<Ranking> {
        &self.ranking
    }

    pub fn is_failing_over(&self) -> bool {
        !self.skipped.is_empty()
    }

    fn is_skipped(&self, backend: usize) -> bool {
        self.skipped.get(backend) == Some(&true)
    }

    /// An empty pool still has a backend 0, to which every request fails.
    pub fn backends(&self) -> Range<usize> {
        0..self.ranking.members().len().max(1)
    }

    /// Each backend's part of all keys.
    pub fn parts(&self) -> Vec<f64> {
        let mut parts = self.ranking.shares();
        (0..parts.len())
            .filter(|&index| self.is_skipped(index))
            .for_each(|index| parts[index] = 0.0);
        let total: f64 = parts.iter().sum();
        parts.into_iter().map(|part| part / total).collect()
    }

    /// The key's first backend that is not skipped, or its first of all if every one is.
    #[inline]
    pub fn home(&self, key: KeyHash) -> usize {
        let first = self.ranking.home(key).unwrap_or(0);
        match self.is_skipped(first) {
            true => self.fail_over(key).map_or(first, |(backend, _)| backend),
            false => first,
        }
    }

    /// The skipped backends that rank above the key's [`home`](Self::home).
    pub fn passed_over(&self, key: KeyHash) -> Vec<usize> {
        let first = self
            .ranking
            .home(key)
            .filter(|&first| self.is_skipped(first));
        let found = first.and_then(|_| self.fail_over(key));
        found.map(|(_, above)| above).unwrap_or_default()
    }

    /// The key's first backend that is not skipped, and those above it.
    #[cold]
    fn fail_over(&self, key: KeyHash) -> Option<(usize, Vec<usize>)> {
        let mut order: Vec<_> = self.ranking.rank(key).iter().map(|it| it.index).collect();
        let place = order.iter().position(|&index| !self.is_skipped(index))?;
        let backend = order[place];
        order.truncate(place);
        Some((backend, order))
    }

    pub(super) fn scan_order(&self) -> &ScanOrder {
        self.scan_order.get_or_init(|| {
            let members = self.ranking.members();
            let mut backends: Vec<_> = self.backends().collect();
            backends.sort_unstable_by_key(|&index| members.get(index).map(|member| &member.name));
            let places = backends.iter().zip(0u64..);
            let skipped = places.filter(|(backend, _)| self.is_skipped(**backend));
            let fingerprint = skipped.fold(self.ranking.fingerprint(), |so_far, (_, place)| {
                xxh3_64_with_seed(&place.to_le_bytes(), so_far)
            });
            ScanOrder {
                backends,
                fingerprint,
            }
        })
    }
}
